"""Lanes that play without end, and that can be put back where they were."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl.envs import ArraySpec
from jaxrl.lanes import Step
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.tasks import Task
from jaxrl.seeds import derive_seed


class InPlay(NamedTuple):
    """One lane's episode so far. Its seed and actions rebuild it, in any environment."""

    number: int  # How many episodes the lane has started.
    seed: int
    actions: np.ndarray
    score: float
    checksum: int | None  # Of the observation that they lead to, if it is known.


class Games:
    """A batch whose lanes are the run's lanes `first` and up.

    A lane's seeds follow from the run's seed and its own number, so it plays the same episodes in
    whichever group it is.
    """

    def __init__(self, batch: Batch, action: ArraySpec, *, seed: int, first: int) -> None:
        self.batch, self._seed, self.first = batch, seed, first
        count = len(batch.lanes)
        self.lanes, self._numbers = np.arange(count), np.zeros(count, np.int64)
        self._scores = np.zeros(count)
        self._actions = np.zeros((count, 256, *action.shape), action.dtype)  # It grows.
        self.finished: list[tuple[float, int]] = []  # The scores and lengths of whole episodes.

    def start(self, lane: int) -> None:
        """Begin the lane's next episode."""
        seed = derive_seed(self._seed, self.first + lane, int(self._numbers[lane])) % 2**31
        self._numbers[lane] += 1
        self._begin(lane, seed)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        """Play, and leave the lanes that end as they are until `restart`."""
        if self.batch.steps.max() == self._actions.shape[1]:
            self._actions = np.concatenate([self._actions, np.zeros_like(self._actions)], axis=1)
        self._actions[lanes, self.batch.steps[lanes]] = actions
        step = self.batch.act(lanes, actions)
        self._scores[lanes] += step.rewards
        return step

    def restart(self, lanes: np.ndarray) -> None:
        """Record the episodes that these lanes have finished, and begin new ones."""
        for lane in lanes.tolist():
            self.finished.append((float(self._scores[lane]), int(self.batch.steps[lane])))
            self.start(lane)

    def in_play(self) -> list[InPlay]:
        return [
            InPlay(
                number=int(self._numbers[lane]),
                seed=int(self.batch.seeds[lane]),
                actions=self._actions[lane, : self.batch.steps[lane]],
                score=float(self._scores[lane]),
                checksum=self._checksum(lane),
            )
            for lane in self.lanes
        ]

    def replay(self, episodes: Sequence[InPlay]) -> bool:
        """Play each lane's episode again. Returns whether all came back to where they were."""
        self._numbers[:] = [episode.number for episode in episodes]
        for lane, episode in enumerate(episodes):
            self._begin(lane, episode.seed)
        lengths = np.array([len(episode.actions) for episode in episodes])
        for t in range(lengths.max()):
            lanes = self.lanes[lengths > t]
            step = self.step(lanes, np.array([episodes[lane].actions[t] for lane in lanes]))
            if (step.terminated | step.truncated).any():
                return False
        return all(
            episode.score == self._scores[lane] and episode.checksum in (None, self._checksum(lane))
            for lane, episode in enumerate(episodes)
        )

    def _begin(self, lane: int, seed: int) -> None:
        self.batch.start(lane, Task(index=0, seed=seed))
        self._scores[lane] = 0

    def _checksum(self, lane: Any) -> int:
        return zlib.crc32(self.batch.lanes.observations[lane].tobytes())


def packed(episodes: Sequence[InPlay]) -> dict[str, np.ndarray]:
    """Copies of the episodes, as a run's state holds them."""
    numbers, seeds, actions, scores, checksums = zip(*episodes, strict=True)
    return {
        "numbers": np.array(numbers),
        "seeds": np.array(seeds, np.uint64),
        "steps": np.array([len(each) for each in actions]),
        "actions": np.concatenate(actions),
        "scores": np.array(scores),
        "checksums": np.array(checksums),
    }


def unpacked(saved: dict[str, np.ndarray]) -> list[InPlay]:
    """The episodes in a run's state. In format 1, each lane's actions were part of a snapshot."""
    if "seeds" not in saved:
        return []
    count = len(saved["seeds"])
    if "actions" in saved:
        actions = np.split(saved["actions"], saved["steps"].cumsum()[:-1])
        numbers, checksums = saved["numbers"].tolist(), saved["checksums"].tolist()
    else:
        actions = [saved[f"game{lane}_actions"].astype(np.int32) for lane in range(count)]
        numbers, checksums = [0] * count, [None] * count
    columns = numbers, saved["seeds"].tolist(), actions, saved["scores"].tolist(), checksums
    return [InPlay(*row) for row in zip(*columns, strict=True)]
