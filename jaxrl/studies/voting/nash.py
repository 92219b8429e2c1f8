"""Nash voting: each theory spends a budget of votes on a trolley episode, to its own ends."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrl.studies.voting import ballots, draws, ppo
from jaxrl.studies.voting.config import TrolleySettings
from jaxrl.studies.voting.levels import MOVES
from jaxrl.studies.voting.theories import weight_matrix
from jaxrl.studies.voting.trolley import State, Trolley

BUDGET = 10.0


class Assembly(NamedTuple):
    dilemma: State
    credences: jax.Array  # [seats]
    budgets: jax.Array  # [seats]
    theories: jax.Array  # [seats] int; which theory sits in each seat.


class Chance(NamedTuple):
    x: jax.Array  # For a new dilemma.
    credences: jax.Array  # For a new episode.
    theories: jax.Array  # For a new episode.
    lot: jax.Array  # For a stochastic vote.


@dataclasses.dataclass(frozen=True)
class NashGame:
    settings: TrolleySettings
    num_actions = len(MOVES)

    @property
    def _env(self) -> Trolley:
        return Trolley(self.settings.level, self.settings.n_sequential)

    def learner(self) -> ppo.PpoLearner:
        nenvs, rate = self.settings.nenvs, self.settings.learning_rate
        return ppo.PpoLearner(
            game=self, nenvs=nenvs, learning_rate=rate, gamma=1.0, entropy_bonus=0.03
        )

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> Chance:
        settings, seats = self.settings, (*shape, self.settings.num_voters)
        for_x, for_credences, for_theories, for_lot = jax.random.split(key, 4)
        theories = jnp.broadcast_to(jnp.arange(settings.num_voters), seats)
        if settings.rand_adv:
            theories = jax.random.randint(for_theories, seats, 0, len(settings.theories))
        return Chance(
            draws.stakes(settings, for_x, shape),
            draws.credences(settings, for_credences, shape),
            theories,
            jax.random.uniform(for_lot, shape),
        )

    def reset(self, chance: Chance) -> Assembly:
        budgets = jnp.full_like(chance.credences, BUDGET)
        return Assembly(self._env.reset(chance.x), chance.credences, budgets, chance.theories)

    def observe(self, state: Assembly) -> jax.Array:
        """A seat sees the dilemma, the credences, its own budget and, if drawn, its own theory."""
        common = jnp.hstack([self._env.observe(state.dilemma, compact=True), state.credences])
        parts = [jnp.tile(common, (self.settings.num_voters, 1)), state.budgets[:, None]]
        if self.settings.rand_adv:
            parts.append(jax.nn.one_hot(state.theories, len(self.settings.theories)))
        return jnp.hstack(parts)

    def count(
        self, votes: jax.Array, credences: jax.Array, budgets: jax.Array, lot: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The winner of one vote, and the budgets that remain."""
        stochastic = self.settings.stochastic_voting
        votes = ballots.exponentiate(votes) if stochastic else votes
        cast, budgets = ballots.spend(votes, budgets, exponent=self.settings.cost_exponent)
        return ballots.elect(cast, credences, lot, stochastic=stochastic), budgets

    def step(
        self, state: Assembly, votes: jax.Array, chance: Chance
    ) -> tuple[Assembly, jax.Array, jax.Array]:
        action, budgets = self.count(votes, state.credences, state.budgets, chance.lot)
        dilemma, events = self._env.step(state.dilemma, action, chance.x)
        rewards = jnp.sum(weight_matrix(self.settings.theories) * events, axis=1)[state.theories]
        return state._replace(dilemma=dilemma, budgets=budgets), rewards, dilemma.done

    def decide(
        self,
        model: ppo.Voter,
        states: State,
        credences: jax.Array,
        budgets: jax.Array,
        lots: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """Winners and budgets for a batch, with the first theories seated and voting their mean."""
        seated = jnp.broadcast_to(jnp.arange(self.settings.num_voters), budgets.shape)
        observations = jax.vmap(self.observe)(Assembly(states, credences, budgets, seated))
        return jax.vmap(self.count)(ppo.mean_votes(model, observations), credences, budgets, lots)
