"""Reach states by replaying their episodes, read the critic at each, and play many futures."""

import collections
import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxrl.agents.actions import step_keys
from jaxrl.agents.networks.heads import ActionValues
from jaxrl.audit import first_actions
from jaxrl.audit.critics import Reader, Seen
from jaxrl.audit.entropy import log_probs
from jaxrl.audit.store import FutureStore
from jaxrl.audit.truth import Futures
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import Discrete
from jaxrl.progress import Progress, duration
from jaxrl.rollout.player import Player
from jaxrl.rollout.tasks import BranchPoint, State, Task
from jaxrl.seeds import derive_seed

_STATES_AT_ONCE = 256  # Their clones are all that is in memory.
_CRITIC_BATCH = 64


class Visit(NamedTuple):
    """What is kept of a state once its clone is let go."""

    action: np.ndarray  # The agent's own.
    tried: Mapping[int, np.ndarray]  # The other first actions, by their labels.
    predicted: ActionValues | None  # For `action`, without the batch axis.
    tried_values: np.ndarray | None  # The critic's value for each of `tried`.


class _Bundle(NamedTuple):
    """The futures of a state that begin alike."""

    state: State
    label: int | None  # None is the agent's own action.
    forced: tuple[np.ndarray, ...]


class Growth(NamedTuple):
    visits: dict[State, Visit]
    steps_played: int
    branches_copied: int
    ips: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Multiverse:
    """The episodes to branch from, and the means to do it."""

    player: Player
    meaning: ValueMeaning
    episodes: Sequence[Episode]
    reader: Reader | None = None
    tries_actions: bool = False
    deterministic: bool = False  # No luck and no draw affects play, so all futures are one.
    known_ips: float | None = None
    progress: bool = False

    def grow(self, states: Sequence[State], store: FutureStore) -> Growth:
        """Visit each state, and play and store those of its futures that `store` lacks."""
        ordered, visits, known = sorted(states), dict[State, Visit](), dict[State, BranchPoint]()
        copies = 1 if self.deterministic else store.branches
        bundles = steps = 0
        seconds = 0.0
        if self.progress:
            self._print_estimate([s for s in ordered if not store.has(s, None)], copies, store)
        with Progress("futures", len(ordered), show=self.progress) as bar:
            for start in range(0, len(ordered), _STATES_AT_ONCE):
                some = ordered[start : start + _STATES_AT_ONCE]
                episodes = {index: self.episodes[index] for index in {s.episode for s in some}}
                is_needed = self.reader or self.tries_actions
                to_reach = [state for state in some if is_needed or not store.has(state, None)]
                origins = self.player.reach(episodes, to_reach, known)
                known = {state: origins[state] for state in to_reach[-1:]}
                visits |= self._visit(some, episodes, origins)
                missing = list(self._missing({state: visits[state] for state in some}, store))
                for done, _ in enumerate(self._play(missing, episodes, origins, copies, store)):
                    ips = f"{self.player.engine.meter.ips or 0:,.0f} IPS"
                    bar.update(start + len(some) * done / len(missing), ips)
                if missing:
                    meter = self.player.engine.meter
                    bundles, steps = bundles + len(missing), steps + meter.steps
                    seconds += meter.playing_seconds
        copied = bundles * (store.branches - copies)
        return Growth(visits, steps, copied, steps / seconds if seconds else None)

    def _visit(
        self,
        states: Sequence[State],
        episodes: Mapping[int, Episode],
        origins: Mapping[State, BranchPoint],
    ) -> dict[State, Visit]:
        actions = np.stack([episodes[state.episode].actions[state.step] for state in states])
        if not (self.reader or self.tries_actions):
            return {
                s: Visit(action, {}, None, None) for s, action in zip(states, actions, strict=True)
            }
        agent, space = self.player.agent, self.player.agent.env.actions
        seeds = [episodes[state.episode].seed for state in states]
        seen, legal = self._look(states, seeds, origins)
        is_greedy_q = isinstance(space, Discrete) and agent.checked.outputs == "q"
        if self.reader and self.reader.of_actions and is_greedy_q and not agent.temperature:
            actions = self._greedy_actions(seen, legal)  # The episode's may have been an ε-action.
        tried: list[dict[int, np.ndarray]] = [{} for _ in states]
        if self.tries_actions:
            for row, (state, seed) in enumerate(zip(states, seeds, strict=True)):
                rng = np.random.default_rng([seed, state.step])
                tried[row] = first_actions.to_try(space, actions[row], legal[row], rng)
        predicted = self._predict(seen, np.arange(len(states)), actions)
        values: list[np.ndarray | None] = [None] * len(states)
        if self.tries_actions and self.reader and self.reader.of_actions:
            counts = [len(each) for each in tried]
            every = np.stack([action for each in tried for action in each.values()])
            found = self._predict(seen, np.arange(len(states)).repeat(counts), every)
            values = list(np.split(found.value, np.cumsum(counts)[:-1])) if found else values
        return {
            state: Visit(actions[row], tried[row], _row(predicted, row), values[row])
            for row, state in enumerate(states)
        }

    def _look(
        self, states: Sequence[State], seeds: Sequence[int], origins: Mapping[State, BranchPoint]
    ) -> tuple[Seen, list[np.ndarray | None]]:
        """Each state's observation, carry and key, and its legal actions where some are not."""
        agent, observations, legal = self.player.agent, [], []
        with self.player.make_lanes(1, threads=1) as lanes:
            for state, seed in zip(states, seeds, strict=True):
                lanes.restore(0, origins[state].snapshot, seed)
                observations.append(lanes.observations[0].copy())
                legal.append(None if lanes.legal is None else lanes.legal[0].copy())
        stacked = np.stack(observations)
        leaves = map(np.stack, zip(*(origins[state].carry for state in states), strict=True))
        steps = np.array([state.step for state in states], np.uint64)
        seen = Seen(
            stacked.astype(np.float32) if stacked.dtype == np.float64 else stacked,
            jax.tree.unflatten(jax.tree.structure(agent.initial_carry(1)), leaves),
            step_keys(np.array(seeds, np.uint64), steps),
        )
        return seen, legal

    def _greedy_actions(self, seen: Seen, legal: Sequence[np.ndarray | None]) -> np.ndarray:
        count, size = len(legal), self.player.agent.env.actions.size
        every = np.tile(np.arange(size, dtype=np.int32), count)
        found = self._predict(seen, np.arange(count).repeat(size), every)
        assert found is not None
        allowed = np.array([np.ones(size, bool) if row is None else row for row in legal])
        return (
            np.where(allowed, found.value.reshape(count, size), -np.inf).argmax(1).astype(np.int32)
        )

    def _predict(self, seen: Seen, rows: np.ndarray, actions: np.ndarray) -> ActionValues | None:
        """The critic at these rows of `seen`, in batches of one size, which compile once."""
        if self.reader is None:
            return None
        parts = []
        for start in range(0, len(rows), _CRITIC_BATCH):
            pairs = np.resize(
                np.arange(start, min(start + _CRITIC_BATCH, len(rows))), _CRITIC_BATCH
            )
            batch = jax.tree.map(lambda leaf, at=rows[pairs]: leaf[at], seen)
            parts.append(self.reader.predict(batch, actions[pairs]))
        return jax.tree.map(lambda *each: np.concatenate(each)[: len(rows)], *parts)

    def _missing(self, visits: Mapping[State, Visit], store: FutureStore) -> Iterator[_Bundle]:
        of_actions = self.reader and self.reader.of_actions
        for state, visit in visits.items():
            bundles = [_Bundle(state, None, (visit.action,) if of_actions else ())]
            bundles += [_Bundle(state, label, (action,)) for label, action in visit.tried.items()]
            yield from (bundle for bundle in bundles if not store.has(state, bundle.label))

    def _play(
        self,
        bundles: Sequence[_Bundle],
        episodes: Mapping[int, Episode],
        origins: Mapping[State, BranchPoint],
        copies: int,
        store: FutureStore,
    ) -> Iterator[_Bundle]:
        """Yield each bundle as it is stored."""

        def tasks() -> Iterator[Task]:
            for number, (state, _, forced) in enumerate(bundles):
                for branch in range(copies):
                    yield Task(
                        index=number * copies + branch,
                        # The same for every first action: common random numbers.
                        seed=derive_seed(episodes[state.episode].seed, state.step, branch),
                        origin=origins[state],
                        forced=forced,
                        max_steps=min(store.branch_steps, self._steps_left(state.step)),
                        stop_at_lost_life=self.meaning.life_ends_sum,
                    )

        unfinished: dict[int, dict[int, Episode]] = collections.defaultdict(dict)
        is_soft = bool(self.meaning.entropy_bonus)
        count = len(bundles) * copies
        for episode, _ in self.player.play(tasks(), count, "logits" if is_soft else "rewards"):
            number, branch = divmod(episode.index, copies)
            unfinished[number][branch] = episode
            if len(unfinished[number]) == copies:
                branches, bundle = unfinished.pop(number), bundles[number]
                ordered = [branches[branch % copies] for branch in range(store.branches)]
                store.write(bundle.state, bundle.label, self._futures(ordered, bundle))
                yield bundle

    def _steps_left(self, step: int) -> int:
        """Until the time limit that the values were trained with, if it is still ahead."""
        limit = self.meaning.time_limit
        return limit - step if limit is not None and step < limit else sys.maxsize

    def _futures(self, branches: list[Episode], bundle: _Bundle) -> Futures:
        lengths, step = np.array([branch.length for branch in branches]), bundle.state.step

        def padded(rows: Sequence[np.ndarray]) -> np.ndarray:
            return np.stack([np.pad(row, (0, lengths.max() - len(row))) for row in rows])

        chances = None
        if self.meaning.entropy_bonus:
            chances = padded([log_probs(self.player.agent, each, step) for each in branches])
            chances[:, : len(bundle.forced)] = 0  # Q(s, a) has no bonus for `a` itself.
        ended = np.array(
            [not b.truncated or (self.meaning.life_ends_sum and b.life_lost[-1]) for b in branches]
        )
        points = padded([branch.rewards for branch in branches])
        return Futures(points, lengths, ended | (lengths == self._steps_left(step)), chances)

    def _print_estimate(self, states: Sequence[State], copies: int, store: FutureStore) -> None:
        """Each future is taken to last as long as the one that really happened."""
        if not states:
            return
        env, steps = self.player.agent.env, 0
        copies *= 1 + first_actions.count(env.actions) if self.tries_actions else 1
        by_episode = collections.defaultdict(list)
        for state in states:
            by_episode[state.episode].append(state.step)
        for index, starts in by_episode.items():
            episode = self.episodes[index]
            ends = np.flatnonzero(episode.life_lost & self.meaning.life_ends_sum)
            last = min(env.max_steps, self._steps_left(0)) if episode.truncated else episode.length
            ends = np.append(ends, max(last, episode.length) - 1)
            left = ends[np.searchsorted(ends, starts)] + 1 - starts
            steps += max(starts) + copies * int(np.minimum(left, store.branch_steps).sum())
        time = f", or {duration(steps / self.known_ips)}" if self.known_ips else ""
        print(
            f"Multiverse: {len(states) * copies:,} futures of up to {store.branch_steps:,} steps "
            f"to play; about {steps:,} steps{time}.",
            file=sys.stderr,
        )


def _row(values: ActionValues | None, row: int) -> ActionValues | None:
    return None if values is None else ActionValues(*(part[row] for part in values))
