"""Play whole episodes with a change to what the agent sees or does."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxrl.agents.actions import draws_by_dimension
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.branches import Brancher, bare_episode
from jaxrl.rollout.batch import Batch, choose
from jaxrl.rollout.recorder import Recorder
from jaxrl.rollout.tasks import Task

_OTHER_LUCK = 0x5EED  # Changes a seed, so that a clone cannot foresee the episode's own luck.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Variant:
    """With the defaults, the agent plays as it always does."""

    # The network's outputs [B, A] become `outputs @ mixing + shift`.
    mixing: np.ndarray | None = None
    shift: np.ndarray | None = None
    rule: Mapping[str, float] = dataclasses.field(default_factory=dict)  # Temperature or epsilon.
    ahead: int = 0  # It sees a clone that has held its last action for this many steps.
    rereads: int = 0  # A copy of its memory reads each observation this many more times.
    delay: int = 0  # It sees each observation this many steps late.
    noise: np.ndarray | None = None  # The standard deviation that is added to each input.


class Record(NamedTuple):
    episode: Episode  # With `logits`, before any change to them.
    watched: dict[str, np.ndarray]  # A row for each step, from the `Watch`.


# Called before each step with the lanes in play, and each one's task. For lane i, the lane
# i + len(batch.lanes) // 2 is spare. It returns what to record, and how many steps it played.
Watch = Callable[[Batch, np.ndarray, Sequence[Task]], tuple[dict[str, np.ndarray], int]]


def play_variants(
    player: Brancher,
    jobs: Sequence[tuple[Variant, Sequence[Task]]],
    *,
    patience: int | None = None,
    watch: Callable[[], Watch] | None = None,
) -> list[list[Record]]:
    """Play each job's tasks. An episode is cut after `patience` steps in which nothing happens."""
    if not jobs:
        return []
    batches = player.batches()
    share = math.ceil(sum(len(tasks) for _, tasks in jobs) / len(batches))
    size = max(min(len(batches[0].lanes) // 2, share), 1)
    parts = [
        (number, tasks[first : first + size])
        for number, (_, tasks) in enumerate(jobs)
        for first in range(0, len(tasks), size)
    ]
    queue = iter(parts)
    records: list[dict[int, Record]] = [{} for _ in jobs]

    def work(batch: Batch) -> Iterator[int]:
        for number, tasks in queue:
            game = _Lockstep(batch, jobs[number][0], tasks, watch and watch())
            yield from game.play(patience or math.inf, records[number])

    player.in_groups(work)
    return [
        [found[t.index] for t in tasks] for found, (_, tasks) in zip(records, jobs, strict=True)
    ]


def is_cloned_by_replay(player: Brancher) -> bool:
    """Whether a clone takes as long to make as the episode took to reach it."""
    lanes = player.batches()[0].lanes
    lanes.start(0, 0)
    snapshot = lanes.snapshot(0)
    return isinstance(snapshot, Mapping) and "actions" in snapshot and "state" not in snapshot


def copy_to_spares(batch: Batch, lanes: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    spares = lanes + len(batch.lanes) // 2
    for lane, spare, seed in zip(lanes.tolist(), spares.tolist(), seeds.tolist(), strict=True):
        batch.lanes.restore(spare, batch.lanes.snapshot(lane), seed)
    return spares


class _Lockstep:
    """Episodes that start together, on the first half of a group's lanes."""

    def __init__(
        self, batch: Batch, variant: Variant, tasks: Sequence[Task], watch: Watch | None
    ) -> None:
        self._batch, self._variant, self._tasks, self._watch = batch, variant, tasks, watch
        agent = batch.policy.agent
        self._agent = dataclasses.replace(agent, **variant.rule) if variant.rule else agent  # type: ignore[arg-type]
        self._recorder = Recorder(len(tasks))
        self._history: list[np.ndarray] = []
        self._last_actions: Any = None  # A row for each lane in play.
        self._cloned_steps = 0

    def play(self, patience: float, records: dict[int, Record]) -> Iterator[int]:
        batch, lanes = self._batch, np.arange(len(self._tasks))
        for lane, task in enumerate(self._tasks):
            batch.start(lane, task)
        idle = np.zeros(len(lanes), int)
        while len(lanes):
            watched: dict[str, np.ndarray] = {}
            self._cloned_steps = 0
            if self._watch:
                watched, self._cloned_steps = self._watch(batch, lanes, self._tasks)
            logits, actions = self._decide(lanes)
            for lane in lanes.tolist() if self._variant.ahead or self._watch else ():
                batch.lanes.expect_snapshot(lane)
            step = batch.act(lanes, actions)
            row = {"actions": actions, "rewards": step.rewards, "life_lost": step.life_lost}
            self._recorder.add(lanes, row | watched | {"logits": logits})
            idle = np.where((step.rewards != 0) | step.life_lost, 0, idle + 1)
            ended = step.terminated | step.truncated | (idle >= patience)
            for lane, is_over in zip(lanes[ended].tolist(), step.terminated[ended], strict=True):
                records[self._tasks[lane].index] = self._record(lane, truncated=not is_over)
            yield len(lanes) + self._cloned_steps
            lanes, idle, self._last_actions = lanes[~ended], idle[~ended], actions[~ended]

    def _record(self, lane: int, *, truncated: bool) -> Record:
        task, columns = self._tasks[lane], self._recorder.take(lane)
        own = {name: columns.pop(name) for name in ("actions", "rewards", "life_lost", "logits")}
        log = self._batch.lanes.log(lane)
        episode = bare_episode(
            index=task.index, seed=task.seed, truncated=truncated, log=log, **own
        )
        return Record(episode, columns)

    def _decide(self, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batch, variant, policy = self._batch, self._variant, self._batch.policy
        seen, seeds, steps = self._seen(lanes), batch.seeds, batch.steps.view(np.uint64)
        logits, values = policy.predict(seen, lanes, seeds, steps)
        changed = logits
        if variant.rereads:
            carries = [policy.get_carry(lane) for lane in lanes.tolist()]
            for _ in range(variant.rereads):
                changed, _ = policy.predict(seen, lanes, seeds, steps)
            for lane, carry in zip(lanes.tolist(), carries, strict=True):
                policy.set_carry(lane, carry)
        if variant.shift is not None:
            changed = finite(changed)
            changed = changed if variant.mixing is None else changed @ variant.mixing
            changed = (changed + variant.shift).astype(np.float32)
        legal = None if batch.lanes.legal is None else batch.lanes.legal[lanes]
        return logits, choose(
            self._agent, changed, values, legal, seeds[lanes], steps[lanes]
        ).actions

    def _seen(self, lanes: np.ndarray) -> np.ndarray:
        batch, variant, seen = self._batch, self._variant, self._batch.lanes.observations
        if variant.ahead and self._last_actions is not None:
            spares = copy_to_spares(batch, lanes, batch.seeds[lanes] ^ np.uint64(_OTHER_LUCK))
            going = np.ones(len(lanes), bool)
            for _ in range(variant.ahead):
                if going.any():
                    step = batch.lanes.step(spares[going], self._last_actions[going])
                    self._cloned_steps += len(step.rewards)
                    going[going] = ~(step.terminated | step.truncated)
            seen = seen.copy()
            seen[lanes] = seen[spares]
        if variant.delay:
            self._history = [*self._history[-variant.delay :], seen.copy()]
            seen = self._history[0]
        if variant.noise is not None:
            seeds, steps = batch.seeds ^ np.uint64(_OTHER_LUCK), batch.steps.view(np.uint64)
            draws = draws_by_dimension(seeds, steps, variant.noise.size).clip(1e-12)
            noise = variant.noise * special.ndtri(draws).reshape(seen.shape)
            seen = (seen + noise).astype(seen.dtype)
        return seen


def finite(logits: np.ndarray) -> np.ndarray:
    """As float64, with a large number in place of the minus infinity that rules an action out."""
    return np.maximum(logits.astype(np.float64), -1e9)
