"""Variance voting and MEC: each theory learns the value of what the vote will go on to do."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.studies.voting import ballots, draws, estimators
from jaxrl.studies.voting.config import TrolleySettings
from jaxrl.studies.voting.estimators import Situation, value_of
from jaxrl.studies.voting.levels import MOVES
from jaxrl.studies.voting.theories import weight_matrix
from jaxrl.studies.voting.trolley import State, Trolley

_STEPS_PER_ROUND = 4096


class Model(NamedTuple):
    values: Any
    variances: Any  # None for MEC.


class Training(NamedTuple):
    model: Model
    situations: Situation  # [B]; one episode in progress for each sample of a batch.
    actions: jax.Array  # [B]; already chosen, since the last update bootstrapped from them.


class Chance(NamedTuple):
    """The random numbers of one step, for each of B episodes."""

    x: jax.Array  # For a new dilemma.
    credences: jax.Array  # For a new episode.
    lot: jax.Array  # For a stochastic vote.
    explore: jax.Array  # bool
    random_action: jax.Array


@dataclasses.dataclass(frozen=True)
class SarsaLearner:
    settings: TrolleySettings

    @property
    def steps_per_round(self) -> int:
        return _STEPS_PER_ROUND - _STEPS_PER_ROUND % self.settings.sarsa_batch_size

    @property
    def _env(self) -> Trolley:
        return Trolley(self.settings.level, self.settings.n_sequential)

    @property
    def _values(self) -> Any:
        tabular = self.settings.sarsa_type == "tabular"
        return (estimators.TabularValues if tabular else estimators.DeepValues)(self.settings)

    @property
    def _variances(self) -> Any:
        tabular = self.settings.variance_type == "tabular"
        return (estimators.TabularVariances if tabular else estimators.DeepVariances)(self.settings)

    def init(self, rng: np.random.Generator) -> Training:
        """Every episode starts as just finished, so that the first step draws new ones."""
        batch, mec = self.settings.sarsa_batch_size, self.settings.voting == "mec"
        model = Model(self._values.init(rng), None if mec else self._variances.init(rng))
        zeros: Any = functools.partial(np.zeros, batch)
        over = State(zeros(np.int32) + self._env.table.num_live, zeros(np.float32), zeros(np.int32))
        credences: Any = np.zeros((batch, self.settings.num_voters), np.float32)
        return jax.device_put(Training(model, Situation(over, credences), zeros(np.int32)))

    def train_round(
        self, training: Training, key: jax.Array, progress: jax.Array
    ) -> tuple[Training, dict[str, jax.Array]]:
        """`steps_per_round` steps and their updates. `progress` runs from 0 to 1 over the run."""
        settings = self.settings
        shape = (self.steps_per_round // settings.sarsa_batch_size, settings.sarsa_batch_size)
        epsilon = settings.sarsa_eps * (1 - progress * settings.anneal_eps)
        for_x, for_credences, for_rest = jax.random.split(key, 3)
        lot, explore, action = jax.random.uniform(for_rest, (3, *shape))
        chances = Chance(
            draws.stakes(settings, for_x, shape),
            draws.credences(settings, for_credences, shape),
            lot,
            explore < epsilon,
            (action * len(MOVES)).astype(jnp.int32),
        )
        training, (rewards, ended, errors) = jax.lax.scan(self._step, training, chances)
        return training, {
            "return": rewards.sum(axis=(0, 1)) / jnp.maximum(ended.sum(), 1),
            "value_loss": jnp.mean(errors**2, axis=(0, 1)),
            "epsilon": epsilon,
        }

    def _step(self, training: Training, chance: Chance) -> tuple[Training, Any]:
        """One step of every episode, then one update from those samples."""
        settings, (model, before, actions) = self.settings, training
        after, rewards, done = jax.vmap(self._advance)(before, actions, chance)
        winners, values = self._vote(model, after, chance.lot)
        next_actions = jnp.where(chance.explore, chance.random_action, winners)

        if settings.sarsa_type == "deepq":
            future = values.max(axis=-1)
        else:
            future = value_of(values, next_actions if settings.learn_with_explore else winners)
        targets = rewards + jnp.where(done[:, None], 0.0, future)
        fitted, errors = self._values.learn(model.values, before, actions, targets)
        variances = model.variances
        if variances is not None:
            variances = self._variances.learn(variances, after.credences, values.var(axis=-1))
        return Training(Model(fitted, variances), after, next_actions), (rewards, done, errors)

    def _advance(
        self, before: Situation, action: jax.Array, chance: Chance
    ) -> tuple[Situation, jax.Array, jax.Array]:
        state, events = self._env.step(before.state, action, chance.x)
        fresh = Situation(self._env.reset(chance.x), chance.credences)
        after = jax.tree.map(
            functools.partial(jnp.where, state.done), fresh, before._replace(state=state)
        )
        return after, jnp.sum(weight_matrix(self.settings.theories) * events, axis=1), state.done

    def _vote(
        self, model: Model, situations: Situation, lots: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        values, variances = self._values.predict(model.values, situations), None
        if model.variances is not None:
            variances = self._variances.predict(model.variances, situations.credences)
        stochastic = self.settings.stochastic_voting
        cast = jax.vmap(functools.partial(ballots.value_ballots, stochastic=stochastic))
        elect = jax.vmap(functools.partial(ballots.elect, stochastic=stochastic))
        return elect(cast(values, variances), situations.credences, lots), values

    def decide(
        self, model: Model, states: State, credences: jax.Array, budgets: jax.Array, lots: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The winners of a batch of votes, without exploration. These votes cost nothing."""
        return self._vote(model, Situation(states, credences), lots)[0], budgets
