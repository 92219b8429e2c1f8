"""The training loop's one step: collect a rollout, and learn from it."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.data.meaning import ValueMeaning
from jaxrl.lanes import Lanes
from jaxrl.rollout.execution import Execution
from jaxrl.timing import Stopwatch
from jaxrl.training.collector import Collector
from jaxrl.training.learner import Learner, LearnerState, Rollout, merge_moments
from jaxrl.training.settings import Precision, TrainSettings

_RUNNING_RETURNS = "running_returns"


class TrainState(NamedTuple):
    """All that resuming needs."""

    learner: LearnerState
    steps: int = 0
    episodes: int = 0
    return_moments: tuple[float, float] = (0.0, 1.0)  # Mean and variance, for the reward scale.
    games: Mapping[str, np.ndarray] = {}  # The episodes in play. Empty before the first rollout.


class Trainer:
    """It gives back only states whose losses and outputs were finite."""

    def __init__(
        self,
        agent: Agent,
        settings: TrainSettings,
        execution: Execution = Execution(),  # noqa: B008  # It is frozen.
        precision: Precision = "tf32",
    ) -> None:
        self._untrained, self._settings, self._execution = agent, settings, execution
        self._device, self._precision = execution.find_device(), precision
        self._learner = Learner(
            agent.network,
            settings,
            platform=self._device.platform,
            bfloat16=precision == "bfloat16",
        )
        self.watch = Stopwatch()

    def init(self) -> TrainState:
        with self._on_device():
            key = jax.random.fold_in(jax.random.key(self._settings.seed), 1)
            return TrainState(self._learner.init(jax.device_get(self._untrained.params), key))

    def agent(self, state: TrainState) -> Agent:
        meaning, params = self._meaning(state.return_moments), jax.device_get(state.learner.params)
        return dataclasses.replace(self._untrained, params=params, value_meaning=meaning)

    def begin(self, state: TrainState, games: Sequence[Lanes]) -> TrainState:
        """Restore the games, or start them. A new run takes its first input statistics here."""
        settings, saved = self._settings, dict(state.games)
        self._running_returns = saved.pop(_RUNNING_RETURNS, np.zeros(settings.num_envs))
        self._collector = Collector(self._untrained, games, settings, self._execution)
        with self._on_device():
            if not self._collector.restore(saved):
                self._running_returns = np.zeros(settings.num_envs)
                observations = self._collector.warm_up(state.steps)
                if state.steps == 0:
                    state = state._replace(learner=self._observe(state.learner, observations, 1.0))
            self._play_with(state.learner, state.steps)
        self.watch.lap("starting")
        return state

    def iterate(self, old: TrainState) -> tuple[TrainState, dict[str, float]]:
        """Learn from one more rollout. Returns the new state, and the scalars to log."""
        settings = self._settings
        rollout = self._collector.collect()
        self.watch.lap("playing")
        steps = old.steps + settings.batch_size
        moments = self._return_moments(old.return_moments, rollout, settings.batch_size / steps)
        meaning = self._meaning(moments)
        rewards = meaning.training_rewards(rollout.rewards).astype(np.float32)
        rate = settings.learning_rate * (1 - settings.anneal * old.steps / settings.steps)
        with self._on_device():
            rollout = jax.device_put(rollout._replace(rewards=rewards))
            learner, scalars = self._learner.update(old.learner, rollout, rate)
            # Only now, so that the update saw observations just as the acting policy did.
            share = settings.batch_size / (steps + settings.batch_size)  # The warm-up is one.
            learner = self._observe(learner, rollout.observations, share)
        for name, value in sorted(scalars.items(), reverse=True):
            if not math.isfinite(value):
                raise FloatingPointError(f"{name} became NaN or infinite at step {steps:,}")
        self._play_with(learner, steps)
        self.watch.lap("learning")

        finished = self._collector.finished
        games = {**self._collector.save(), _RUNNING_RETURNS: self._running_returns}
        state = TrainState(learner, steps, old.episodes + len(finished), moments, games)
        if finished:
            scalars["Performance/train"], scalars["Other/length"] = np.mean(finished, axis=0)
        return state, scalars | {
            "Other/episodes": state.episodes,
            "Other/learning_rate": rate,
            "Other/reward_scale": meaning.reward_scale,
        }

    @property
    def latest_scores(self) -> list[float]:
        """Of the games that ended in the last rollout."""
        return [score for score, _ in self._collector.finished]

    @contextlib.contextmanager
    def _on_device(self) -> Iterator[None]:
        # JAX's `high` is TF32 on a GPU and three passes of bfloat16 on a TPU. A CPU ignores it.
        inexact = self._precision != "float32" and self._device.platform != "cpu"
        with (
            jax.default_device(self._device),
            jax.default_matmul_precision("high" if inexact else "highest"),
        ):
            yield

    def _play_with(self, learner: LearnerState, steps: int) -> None:
        # A last gradient step can ruin the weights after every loss has been computed.
        try:
            self._collector.play_with(learner.params)
        except FloatingPointError as error:
            raise FloatingPointError(f"{error} at step {steps:,}") from None

    def _observe(self, learner: LearnerState, observations: Any, share: float) -> LearnerState:
        # Weights that were trained elsewhere expect the statistics that they came with.
        if not self._settings.normalise_observations or self._settings.start_from is not None:
            return learner
        return learner._replace(params=self._learner.observe(learner.params, observations, share))

    def _return_moments(
        self, old: tuple[float, float], rollout: Rollout, share: float
    ) -> tuple[float, float]:
        """The running moments of R ← r + γR, with R cleared when an episode ends."""
        if not self._settings.normalise_rewards:
            return old
        sums = self._meaning(old).transform(rollout.rewards).copy()
        for row, ended in zip(sums, rollout.ended, strict=True):
            row += self._settings.value_gamma * self._running_returns
            self._running_returns = np.where(ended, 0.0, row)
        mean, variance = merge_moments(old, (sums.mean(), sums.var()), share)
        return float(mean), float(variance)

    def _meaning(self, return_moments: tuple[float, float]) -> ValueMeaning:
        meaning = self._untrained.value_meaning
        assert meaning is not None
        if not self._settings.normalise_rewards or not math.isfinite(return_moments[1]):
            return meaning
        return dataclasses.replace(meaning, reward_scale=(return_moments[1] + 0.01) ** -0.5)
