"""Play other continuations of stored episodes, on the rollout loop."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jaxrl.audit.failures import Stakes
from jaxrl.data.episode import Episode
from jaxrl.rollout.player import Player
from jaxrl.rollout.tasks import BranchPoint, Detail, State, Task

_KEEP_EVERY = 32  # Steps between the clones that are kept. Those in between are replayed.


class Branch(NamedTuple):
    """Leave an episode at `start`, play `forced`, and let the agent go on until it fails."""

    start: State
    stop: int  # The step of the episode to stop before.
    forced: Sequence[int] = ()
    seed: int | None = None  # None meets the episode's own randomness, and repeats its draws.


@dataclasses.dataclass(kw_only=True, eq=False)
class Brancher(Player):
    """An agent and a game, and clones of the episodes that are being studied."""

    stakes: Stakes

    def study(self, episodes: Mapping[int, Episode], spans: Iterable[tuple[int, range]]) -> None:
        """Turn to these episodes. Branches will start within `spans`: (episode, steps) pairs."""
        self.episodes = episodes
        self._kept: dict[State, BranchPoint] = {}
        self._to_keep: dict[int, set[int]] = collections.defaultdict(set)
        for episode, steps in spans:
            self._to_keep[episode].update(steps[::_KEEP_EVERY])

    def branch(self, branches: Sequence[Branch], detail: Detail = "rewards") -> list[Episode]:
        """What happens in each branch, from its start on."""
        points = self.clone(branch.start for branch in branches)
        tasks = [
            Task(
                index=index,
                seed=self.episodes[start.episode].seed if seed is None else seed,
                origin=points[start],
                forced=forced,
                max_steps=stop - start.step,
                stop_at_lost_life=True,
                stop_at_penalty=self.stakes.penalties,
            )
            for index, (start, stop, forced, seed) in enumerate(branches)
        ]
        played = (each.episode for each in self.play(tasks, len(tasks), detail))
        return sorted(played, key=lambda episode: episode.index)

    def clone(self, states: Iterable[State]) -> dict[State, BranchPoint]:
        """Clone these states, and keep a few of those that are passed on the way."""
        wanted = set(states)
        latest = {episode: step for episode, step in sorted(wanted)}
        passed = {
            State(episode, step)
            for episode, last in latest.items()
            for step in self._to_keep[episode]
            if step <= last
        }
        reached = self.reach(self.episodes, wanted | passed, self._kept)
        self._kept |= {state: reached[state] for state in passed}
        return reached
