"""Collecting rollouts, with the step that evaluation uses."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np

from jaxrl.agents.actions import sample_actions
from jaxrl.agents.agent import Agent
from jaxrl.envs import Box, EnvSpec
from jaxrl.lanes import Lanes, aligned_zeros
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.networks import Networks
from jaxrl.rollout.policy import NotFiniteError, Policy
from jaxrl.timing import Stopwatch
from jaxrl.training import model
from jaxrl.training.games import Games, packed, unpacked
from jaxrl.training.learner import Rollout
from jaxrl.training.settings import TrainSettings

T = TypeVar("T")

_LEAST_GROUP = 4


@contextlib.contextmanager
def open_games(
    env: EnvSpec, num_lanes: int, execution: Execution, backend: str = "auto"
) -> Iterator[list[Lanes]]:
    """A run's lanes, in two groups where one can simulate while the other's network runs.

    The cores play no part in the choice, since a batch's size can move the last bits of its logits.
    """
    pays = execution.is_split(execution.find_device()) or model.is_picture(env.observation)
    count = 2 if pays and num_lanes % 2 == 0 and num_lanes >= 2 * _LEAST_GROUP else 1
    threads = max(execution.cores // count, 1)
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(env.open(num_lanes // count, threads=threads, backend=backend))
            for _ in range(count)
        ]


class Collector:
    """Plays equal groups of lanes side by side. Call `restore` or `warm_up`, and `play_with`."""

    def __init__(
        self, agent: Agent, games: Sequence[Lanes], settings: TrainSettings, execution: Execution
    ) -> None:
        # PPO learns from samples of the policy, however the agent acts when it is scored.
        sampling: Any = {"temperature": 1.0, "epsilon": 0.0}
        self._agent = dataclasses.replace(agent, **sampling)
        self._settings, self._networks, self._device = settings, Networks(), execution.find_device()
        self._split = execution.is_split(self._device)
        self._threaded = len(games) > 1 and (execution.cores > 1 or self._split)
        self._groups = [
            Games(
                Batch(lanes, policy, Stopwatch()),
                agent.env.actions.array,
                seed=settings.seed,
                first=number * len(lanes),
            )
            for number, (lanes, policy) in enumerate(
                zip(games, self._policies(self._agent, games), strict=True)
            )
        ]
        seen = games[0].observations
        shape = settings.rollout_steps, settings.num_envs, *seen.shape[1:]
        self._observations = aligned_zeros(shape, seen.dtype)

    @property
    def finished(self) -> list[tuple[float, int]]:
        """The score and length of each episode that ended in the last rollout."""
        return [episode for games in self._groups for episode in games.finished]

    def warm_up(self, run_steps: int) -> np.ndarray:
        """Start the games and put them out of step. Returns a rollout of what they showed."""
        settings = self._settings
        rng = np.random.default_rng([settings.seed, run_steps])
        counts = rng.integers(1, settings.warmup_steps, settings.num_envs, endpoint=True)
        # Each row of the buffer is filled at one of these evenly spread steps.
        moments = np.linspace(1, counts.max(), len(self._observations)).astype(int)
        for games in self._groups:
            for lane in games.lanes.tolist():
                games.start(lane)
        for t in range(1, counts.max() + 1):
            for games in self._groups:
                if len(lanes := games.lanes[counts[_columns(games)] >= t]):
                    step = games.step(lanes, self._random_actions(games.batch.lanes, lanes, rng))
                    games.restart(lanes[step.terminated | step.truncated])
                self._observations[moments == t, _columns(games)] = games.batch.lanes.observations
        return self._observations

    def save(self) -> dict[str, np.ndarray]:
        """Copies of all that the next rollout depends on, beside the weights."""
        return packed([episode for games in self._groups for episode in games.in_play()])

    def restore(self, saved: Mapping[str, np.ndarray]) -> bool:
        """Go on from `save`. Returns False if there is nothing saved, or it does not replay."""
        episodes = unpacked(dict(saved))
        return bool(episodes) and all(self._each(lambda g: g.replay(episodes[_columns(g)])))

    def play_with(self, params: Any) -> None:
        """Take the weights for the next rollout. Any that give NaN are refused now."""
        agent = dataclasses.replace(self._agent, params=params)
        policies = self._policies(agent, [games.batch.lanes for games in self._groups])
        for games, policy in zip(self._groups, policies, strict=True):
            games.batch.policy = policy
        self._each(lambda games: games.batch.decide(games.lanes))

    def collect(self) -> Rollout:
        """Rewards are raw points. The observations' buffer is reused by the next call."""
        seen, *parts = zip(*self._each(self._play), strict=True)
        columns = (None if part[0] is None else np.concatenate(part, axis=1) for part in parts)
        if not self._split:
            return Rollout(self._observations, *columns)
        return Rollout(jnp.concatenate([jnp.stack(steps) for steps in seen], axis=1), *columns)

    def _play(self, games: Games) -> Rollout:
        """One group's rollout, whose observations are in the buffer, or a list on the device."""
        batch, lanes, settings = games.batch, games.lanes, self._settings
        heads = slice(1 if settings.tvf else 0, None)  # The truncated heads follow the value.
        games.finished, rows, sent = [], [], []
        for observations in self._observations[:, _columns(games)]:
            decision = batch.decide(lanes)
            if self._split:  # The learner takes them from where acting left them.
                sent.append(batch.policy.seen)
            else:
                observations[:] = batch.lanes.observations
            step, values = games.step(lanes, decision.actions), decision.values[:, heads]
            stopped = step.terminated | step.life_lost & settings.life_loss_ends
            cut, final_values = step.truncated & ~stopped, np.zeros_like(values)
            if settings.bootstrap_time_limits and cut.any():
                final_values[cut] = batch.decide(lanes[cut]).values[:, heads]
            played = decision.samples, decision.logits, values, step.rewards.copy()
            rows.append((*played, stopped | cut, cut, final_values))
            games.restart(lanes[step.terminated | step.truncated])
        rollout = Rollout(sent, *map(np.stack, zip(*rows, strict=True)))
        last_values = batch.decide(lanes).values[None, :, heads]
        rollout = rollout._replace(values=np.concatenate([rollout.values, last_values]))
        if settings.bootstrap_time_limits:
            return rollout
        return rollout._replace(truncated=None, final_values=None)

    def _each(self, work: Callable[[Games], T]) -> list[T]:
        try:
            if not self._threaded:
                return [work(games) for games in self._groups]
            with ThreadPoolExecutor(len(self._groups)) as threads:
                return list(threads.map(work, self._groups))
        except NotFiniteError:
            raise FloatingPointError("the network's output became NaN or infinite") from None

    def _policies(self, agent: Agent, games: Sequence[Lanes]) -> list[Policy]:
        options: Any = {"device": self._device, "values": True, "split": self._split}
        options["new_planes"] = games[0].new_planes
        return self._networks.policies(agent, games[0].observations, len(games), **options)

    def _random_actions(self, games: Lanes, lanes: np.ndarray, rng: np.random.Generator) -> Any:
        space = self._agent.env.actions
        if isinstance(space, Box):
            centres, scales = model.action_ranges(space)
            actions = centres + scales * rng.uniform(-1, 1, (len(lanes), space.size))
            return np.clip(actions, space.low, space.high).astype(np.float32)
        legal = np.ones((len(lanes), space.size)) if games.legal is None else games.legal[lanes]
        return sample_actions(legal, rng.random(len(lanes))).astype(np.int32)


def _columns(games: Games) -> slice:
    """Where a group's lanes are among the run's."""
    return slice(games.first, games.first + len(games.lanes))
