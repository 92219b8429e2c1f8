"""An agent in its environment, and the one way to reach and clone any state of an episode."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.errors import require
from jaxrl.rollout.engine import Engine, MakeLanes
from jaxrl.rollout.tasks import BranchPoint, Detail, Played, State, Task


@dataclasses.dataclass(kw_only=True, eq=False)
class Player:
    agent: Agent
    make_lanes: MakeLanes
    engine: Engine
    precision: str = "float32"
    steps_played: int = 0
    on_steps: Callable[[], None] = lambda: None  # Called a few times a second during play.

    def play(
        self, tasks: Iterable[Task], count: int, detail: Detail = "rewards"
    ) -> Iterator[Played]:
        """Play `count` tasks, and yield each as it finishes."""
        for played in self.engine.play(
            self.agent,
            self.make_lanes,
            tasks,
            count=count,
            detail=detail,
            precision=self.precision,
            on_steps=self.on_steps,
        ):
            self.steps_played += played.episode.length
            yield played

    def reach(
        self,
        episodes: Sequence[Episode] | Mapping[int, Episode],
        states: Iterable[State],
        known: Mapping[State, BranchPoint] | None = None,
    ) -> dict[State, BranchPoint]:
        """Clone states, by replaying each from the nearest `known` clone before it, or its start.

        The episodes may be another agent's. The network runs only if there is a carry to rebuild.
        """
        known, wanted = known or {}, set(states)
        known_steps = collections.defaultdict(list)
        for state in known:
            known_steps[state.episode].append(state.step)
        marks: dict[State, set[int]] = collections.defaultdict(set)  # By where the replay begins.
        for episode, step in wanted - known.keys():
            begin = max((earlier for earlier in known_steps[episode] if earlier < step), default=0)
            marks[State(episode, begin)].add(step)
        longest_first = sorted(marks, key=lambda begin: (begin.step - max(marks[begin]), begin))
        expected: dict[int, np.ndarray] = {}

        def tasks() -> Iterator[Task]:
            for index, begin in enumerate(longest_first):
                episode, passed = episodes[begin.episode], slice(begin.step, max(marks[begin]) + 1)
                expected[index] = np.stack([episode.rewards[passed], episode.life_lost[passed]])
                yield Task(
                    index=index,
                    seed=episode.seed,
                    origin=known.get(begin),
                    forced=episode.actions[passed],
                    marks=marks[begin],
                    max_steps=passed.stop - passed.start,
                )

        reached = {state: known[state] for state in wanted & known.keys()}
        for replayed, points in self.play(tasks(), len(marks)):
            episode = longest_first[replayed.index].episode
            found = np.stack([replayed.rewards, replayed.life_lost])
            require(
                np.array_equal(found, expected.pop(replayed.index)),
                f"episode {episode} does not replay; its file may be damaged",
            )
            reached |= {State(episode, point.step): point for point in points}
        return reached
