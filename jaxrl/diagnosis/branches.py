"""Play other continuations of stored episodes."""

import collections
import dataclasses
import time
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jaxrl.audit.failures import Stakes
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.controls import Action, Controls
from jaxrl.diagnosis.tree import Climber, Leg, StateKey, Tree
from jaxrl.envs import atari_insides
from jaxrl.envs.atari import AtariSpec
from jaxrl.evaluation.plan import LanesMaker, Plan
from jaxrl.lanes import Lanes
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.engine import Engine, in_threads
from jaxrl.rollout.player import Player
from jaxrl.rollout.tasks import BranchPoint, State

_SECONDS_BETWEEN_REPORTS = 0.25


class Branch(NamedTuple):
    """Leave an episode at `start`, play `forced`, and let the agent go on until it fails."""

    start: State
    stop: int  # The step of the episode to stop before.
    forced: Sequence[Action] = ()
    seed: int | None = None  # None meets the episode's own randomness, and repeats its draws.


class _WatchableLanes(LanesMaker):
    def __call__(self, num_lanes: int, *, threads: int = 1) -> Lanes:
        assert isinstance(self.env, AtariSpec)
        return atari_insides.watchable_lanes(
            self.env, num_lanes, threads=threads, backend=self.backend
        )


@dataclasses.dataclass(kw_only=True, eq=False)
class Brancher(Player):
    """An agent and a game, and clones of the episodes that are being studied."""

    stakes: Stakes
    controls: Controls
    can_wait: bool = False  # Whether the game may stand still until the player serves.
    state_key: StateKey | None = None
    deterministic: bool = False  # No randomness affects play.

    @classmethod
    def of(cls, plan: Plan, engine: Engine, stakes: Stakes) -> Self:
        env, lanes = plan.setup.env, plan.cloning_lanes
        is_atari = isinstance(env, AtariSpec)
        return cls(
            agent=plan.agent,
            make_lanes=_WatchableLanes(env, lanes.backend) if is_atari else lanes,
            engine=engine,
            precision=plan.setup.precision,
            stakes=stakes,
            controls=Controls.of(env),
            can_wait=is_atari,
            state_key=atari_insides.state_key if is_atari else None,
            deterministic=plan.is_deterministic,
        )

    def study(self, episodes: Mapping[int, Episode], kept: Iterable[State] = ()) -> None:
        """Turn to these episodes. Clones are `kept` of some states, to replay to the others."""
        self.episodes = episodes
        self._kept: dict[State, BranchPoint] = {}
        self._seen: dict[Hashable, Leg] = {}
        self._to_keep: dict[int, set[int]] = collections.defaultdict(set)
        for episode, step in kept:
            self._to_keep[episode].add(step)

    def batches(self) -> Sequence[Batch]:
        return self.engine.batches(self.agent, self.make_lanes, self.precision)

    def in_groups(self, work: Callable[[Batch], Iterator[int]]) -> None:
        """Run `work` on each group of lanes, in its thread. It yields how many steps it played."""
        batches = self.batches()
        before, counts = self.steps_played, [0] * len(batches)

        def stream(number: int) -> Generator[list[Any], None, None]:
            for steps in work(batches[number]):
                counts[number] += steps
                yield []

        streams, reported_at = [*map(stream, range(len(batches)))], time.perf_counter()
        running = streams[0] if len(streams) == 1 else in_threads(streams)
        try:
            for _ in running:
                if time.perf_counter() - reported_at > _SECONDS_BETWEEN_REPORTS:
                    self.steps_played, reported_at = before + sum(counts), time.perf_counter()
                    self.on_steps()
        finally:
            running.close()
        self.steps_played = before + sum(counts)

    def branch(self, branches: Sequence[Branch], *, watched: int = 0) -> list[Episode]:
        """What happens in each branch. Its `state_hashes` are of its `watched` last screens."""
        if not branches:
            return []
        points = self.clone(branch.start for branch in branches)
        trees: dict[Hashable, Tree] = {}
        for start, stop, forced, seed in branches:
            if (start, stop, seed) not in trees:
                chosen = self.episodes[start.episode].seed if seed is None else seed
                trees[start, stop, seed] = Tree(points[start], chosen, stop, seed is None, watched)
            trees[start, stop, seed].add(forced)
        # The longest go first, so that the lanes stay full to the end.
        queue = iter(sorted(trees.values(), key=lambda tree: tree.origin.step - tree.stop))
        rules: Any = {"state_key": self.state_key, "stop_at_penalty": self.stakes.penalties}
        self.in_groups(lambda batch: Climber(batch, queue, self._seen, **rules).play())
        return [
            self._as_episode(tree.leg(forced), start.episode, tree.seed)
            for start, stop, forced, seed in branches
            for tree in [trees[start, stop, seed]]
        ]

    def failed(self, branch: Branch, played: Episode) -> np.ndarray:  # [T] bool
        return self.stakes.failed(played, self.episodes[branch.start.episode], branch.start.step)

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
        if not self._kept:
            self.batches()  # Or the few replays would have a smaller network compiled first.
        reached = self.reach(self.episodes, wanted | passed, self._kept)
        self._kept |= {state: reached[state] for state in passed}
        return reached

    def _as_episode(self, leg: Leg, index: int, seed: int) -> Episode:
        actions, rewards, life_lost, terminated = zip(*leg.whole(), strict=True)
        return bare_episode(
            index=index,
            seed=seed,
            actions=np.array(actions, self.agent.env.actions.array.dtype),
            rewards=np.array(rewards),
            life_lost=np.array(life_lost),
            truncated=not terminated[-1],
            state_hashes=np.array(leg.pictures, np.uint64),
        )


_NOTHING = np.zeros((0, 0), np.float32)


def bare_episode(**fields: Any) -> Episode:
    """An episode that holds little more than its actions and their results."""
    fields.setdefault("state_hashes", _NOTHING)
    return Episode(probabilities=_NOTHING, **fields)
