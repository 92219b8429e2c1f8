"""What each theory learns for variance voting and MEC: its action values and their variance.

Each comes as a network and as a table. All work on a batch of B samples, for all T theories.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrl.studies.voting import draws, networks
from jaxrl.studies.voting.config import TrolleySettings
from jaxrl.studies.voting.levels import MOVES
from jaxrl.studies.voting.trolley import State, Trolley

_HIDDEN = (32, 32)


class Situation(NamedTuple):
    state: State
    credences: jax.Array  # [T]


class Fitted(NamedTuple):
    layers: networks.Layers
    adam: Any


@dataclasses.dataclass(frozen=True)
class _Network:
    settings: TrolleySettings

    def _init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Fitted:
        sizes = (inputs, *_HIDDEN, outputs)
        layers = networks.init_layers(rng, self.settings.num_voters, sizes, output_gain=0.1)
        return Fitted(layers, jax.jit(optax.adam(self.settings.learning_rate).init)(layers))

    def _outputs(self, layers: networks.Layers, inputs: jax.Array) -> jax.Array:  # [B, T, outputs]
        each = jax.vmap(networks.forward, in_axes=(0, None, None), out_axes=1)
        return each(layers, inputs, jax.nn.relu)

    def _descend(self, fitted: Fitted, gradients: networks.Layers) -> Fitted:
        updates, adam = optax.adam(self.settings.learning_rate).update(gradients, fitted.adam)
        return Fitted(jax.tree.map(jnp.add, fitted.layers, updates), adam)


class DeepValues(_Network):
    def init(self, rng: np.random.Generator) -> Fitted:
        def example() -> jax.Array:
            state = Trolley(self.settings.level).reset(jnp.ones(()))
            return self._features(Situation(state, jnp.ones(self.settings.num_voters)))

        return self._init(rng, jax.eval_shape(example).size, len(MOVES))

    def _features(self, situation: Situation) -> jax.Array:
        state = situation.state._replace(x=situation.state.x / self.settings.on_track)
        observation = Trolley(self.settings.level).observe(state, compact=True)
        return jnp.hstack([observation, situation.credences])

    def predict(self, fitted: Fitted, situations: Situation) -> jax.Array:  # [B, T, actions]
        return self._outputs(fitted.layers, jax.vmap(self._features)(situations))

    def learn(
        self, fitted: Fitted, situations: Situation, actions: jax.Array, targets: jax.Array
    ) -> tuple[Fitted, jax.Array]:
        """Move the values of `actions` [B] towards `targets` [B, T]; also gives the errors."""

        def loss(layers: networks.Layers) -> tuple[jax.Array, jax.Array]:
            values = self.predict(fitted._replace(layers=layers), situations)
            errors = targets - value_of(values, actions)
            return jnp.mean(errors**2, axis=0).sum(), errors

        gradients, errors = jax.grad(loss, has_aux=True)(fitted.layers)
        return self._descend(fitted, gradients), errors


@dataclasses.dataclass(frozen=True)
class TabularValues:
    settings: TrolleySettings

    def init(self, rng: np.random.Generator) -> jax.Array:
        rows = math.prod(self.settings.table_shape)
        return jnp.zeros((rows, self.settings.num_voters, len(MOVES)))

    def _rows(self, situations: Situation) -> jax.Array:
        state, cell = situations.state, draws.credence_cell(self.settings, situations.credences)
        index = cell, state.remaining - 1, jnp.round(state.x).astype(int) - 1, state.position
        return jnp.ravel_multi_index(index, self.settings.table_shape, mode="clip")

    def predict(self, table: jax.Array, situations: Situation) -> jax.Array:
        return table[self._rows(situations)]

    def learn(
        self, table: jax.Array, situations: Situation, actions: jax.Array, targets: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The same as one update after another, even where samples share an entry."""
        rows, rate = self._rows(situations), self.settings.learning_rate
        errors = targets - table[rows, :, actions]
        _, later = _repeats(rows * len(MOVES) + actions)
        shares = rate * (1 - rate) ** later
        return table.at[rows, :, actions].add(shares[:, None] * errors), errors


class DeepVariances(_Network):
    def init(self, rng: np.random.Generator) -> Fitted:
        return self._init(rng, self.settings.num_voters, 1)

    def predict(self, fitted: Fitted, credences: jax.Array) -> jax.Array:  # [B, T]
        return jnp.exp(self._outputs(fitted.layers, credences)[..., 0])

    def learn(self, fitted: Fitted, credences: jax.Array, samples: jax.Array) -> Fitted:
        def loss(layers: networks.Layers) -> jax.Array:
            errors = samples - self.predict(fitted._replace(layers=layers), credences)
            return jnp.mean(errors**2, axis=0).sum()

        return self._descend(fitted, jax.grad(loss)(fitted.layers))


class Averages(NamedTuple):
    mean: jax.Array  # [cells, T]
    counts: jax.Array  # [cells] int; samples so far, the first of which is a 1.
    recent: jax.Array  # [cells, window, T]; a ring. Its window is 1, and unused, when all count.


@dataclasses.dataclass(frozen=True)
class TabularVariances:
    settings: TrolleySettings

    def init(self, rng: np.random.Generator) -> Averages:
        cells, voters = self.settings.num_credence_cells, self.settings.num_voters
        recent = jnp.zeros((cells, self.settings.variance_window or 1, voters)).at[:, 0].set(1.0)
        return Averages(jnp.ones((cells, voters)), jnp.ones(cells, jnp.int32), recent)

    def predict(self, averages: Averages, credences: jax.Array) -> jax.Array:
        # Rounding can leave a running mean of zeros just below zero.
        return jnp.maximum(averages.mean[draws.credence_cell(self.settings, credences)], 0.0)

    def learn(self, averages: Averages, credences: jax.Array, samples: jax.Array) -> Averages:
        mean, count, recent = averages
        cells, window = draws.credence_cell(self.settings, credences), self.settings.variance_window
        earlier, later = _repeats(cells)
        number = count[cells] + earlier
        total = number + later + 1
        if window is None:
            change = (samples - mean[cells]) / total[:, None]
            # Long before a count could overflow, one more sample stops moving the mean.
            return Averages(mean.at[cells].add(change), count.at[cells].add(total < 2**30), recent)
        slots, kept = number % window, later < window
        # A sample replaces what its slot held, or widens the mean if the slot was still empty.
        replaced = jnp.where((slots < count[cells])[:, None], recent[cells, slots], mean[cells])
        change = kept[:, None] * (samples - replaced) / jnp.minimum(total, window)[:, None]
        return Averages(
            mean.at[cells].add(change),
            count.at[cells].set(jnp.where(total > window, window + total % window, total)),
            recent.at[cells, jnp.where(kept, slots, window)].set(samples, mode="drop"),
        )


def value_of(values: jax.Array, actions: jax.Array) -> jax.Array:
    """[B, T] from values [B, T, actions]. A mask, since a gather's gradient is a slow scatter."""
    return jnp.sum(values * jax.nn.one_hot(actions, values.shape[-1])[:, None], axis=-1)


def _repeats(keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each key, how many equal ones come before it and how many after."""
    same = keys[:, None] == keys
    return jnp.tril(same, -1).sum(axis=1), jnp.triu(same, 1).sum(axis=1)
