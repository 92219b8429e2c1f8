"""Reach states by replaying their episodes, and play many futures from each."""

import collections
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxrl.audit.store import FutureStore
from jaxrl.audit.truth import Futures
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.progress import Progress, duration
from jaxrl.rollout.player import Player
from jaxrl.rollout.tasks import Played, State, Task, derive_seed

# A state, and its futures' first action; None leaves that to the agent.
Bundle = tuple[State, int | None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Multiverse:
    """The episodes to branch from, and the means to do it."""

    player: Player
    meaning: ValueMeaning
    episodes: Sequence[Episode]
    deterministic: bool = False  # No luck and no draw affects play, so all futures are one.
    known_ips: float | None = None
    progress: bool = False

    def grow(self, bundles: Sequence[Bundle], store: FutureStore) -> dict[str, float | None]:
        """Play and store the bundles that `store` lacks. Returns figures about the work."""
        missing = [bundle for bundle in bundles if not store.has(*bundle)]
        copies = 1 if self.deterministic else store.branches
        if missing and self.progress:
            self._print_estimate(missing, copies, store.branch_steps)
        origins = self.player.reach(self.episodes, (state for state, _ in missing))
        seeds = {index: self.episodes[index].seed for index in {s.episode for s in origins}}

        def tasks() -> Iterator[Task]:
            for number, (state, action) in enumerate(missing):
                episode_seed, origin = seeds[state.episode], origins[state]
                for branch in range(copies):
                    yield Task(
                        index=number * copies + branch,
                        # The same for every first action: common random numbers.
                        seed=derive_seed(episode_seed, state.step, branch),
                        origin=origin,
                        forced=() if action is None else (action,),
                        max_steps=min(store.branch_steps, self._steps_left(state.step)),
                        stop_at_lost_life=self.meaning.life_ends_sum,
                    )

        unfinished: dict[int, dict[int, Episode]] = collections.defaultdict(dict)
        for played in self._play(tasks(), len(missing) * copies):
            number, branch = divmod(played.episode.index, copies)
            unfinished[number][branch] = played.episode
            if len(unfinished[number]) == copies:
                branches = unfinished.pop(number)
                state, action = missing[number]
                ordered = [branches[branch % copies] for branch in range(store.branches)]
                store.write(state, action, self._futures(ordered, state.step))
        return {
            "steps_played": self.player.engine.meter.steps,
            "ips": self.player.engine.meter.ips,
            "branches_copied": len(missing) * (store.branches - copies),
        }

    def _steps_left(self, step: int) -> int:
        """Until the time limit that the values were trained with, if it is still ahead."""
        limit = self.meaning.time_limit
        return limit - step if limit is not None and step < limit else sys.maxsize

    def _futures(self, branches: list[Episode], step: int) -> Futures:
        lengths = np.array([branch.length for branch in branches])
        points = np.zeros((len(branches), lengths.max()))
        for row, branch in zip(points, branches, strict=True):
            row[: branch.length] = branch.rewards
        ended = np.array(
            [not b.truncated or (self.meaning.life_ends_sum and b.life_lost[-1]) for b in branches]
        )
        return Futures(points, lengths, ended | (lengths == self._steps_left(step)))

    def _play(self, tasks: Iterable[Task], count: int) -> Iterator[Played]:
        done, engine = 0, self.player.engine
        with Progress("futures", count, show=self.progress) as bar:

            def show() -> None:
                bar.update(done, f"{done:,}/{count:,}, {engine.meter.ips or 0:,.0f} IPS")

            for played in dataclasses.replace(self.player, on_steps=show).play(tasks, count):
                done += 1
                yield played

    def _print_estimate(self, missing: list[Bundle], copies: int, branch_steps: int) -> None:
        """Each future is taken to last as long as the one that really happened."""
        steps = 0
        by_episode = collections.defaultdict(list)
        for state, _ in missing:
            by_episode[state.episode].append(state.step)
        for index, starts in by_episode.items():
            episode = self.episodes[index]
            ends = np.flatnonzero(episode.life_lost & self.meaning.life_ends_sum)
            ends = np.append(ends, episode.length - 1)
            left = ends[np.searchsorted(ends, starts)] + 1 - starts
            steps += max(starts) + copies * int(np.minimum(left, branch_steps).sum())
        time = f", or {duration(steps / self.known_ips)}" if self.known_ips else ""
        print(
            f"Multiverse: {len(missing) * copies:,} futures of up to {branch_steps:,} steps to "
            f"play; about {steps:,} steps{time}.",
            file=sys.stderr,
        )
