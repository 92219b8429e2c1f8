"""Networks with a carry. A memory takes features and its state, and returns new ones of each."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks import Network
from jaxrl.agents.prediction import Prediction


class Lstm(nn.Module):
    """Stacked LSTM layers. Each has one dense layer, whose gates are in torch's order."""

    units: int
    num_layers: int = 1

    @nn.nowrap
    def initial_carry(self, batch_size: int) -> Any:
        zeros = jnp.zeros((batch_size, self.units), jnp.float32)
        return ((zeros, zeros),) * self.num_layers

    @nn.compact
    def __call__(self, x: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        new_state = []
        for layer, (hidden, cell) in enumerate(state):
            gates = nn.Dense(4 * self.units, name=f"gates{layer}")(jnp.hstack([x, hidden]))
            admit, keep, candidate, show = jnp.split(gates, 4, axis=-1)
            cell = nn.sigmoid(keep) * cell + nn.sigmoid(admit) * nn.tanh(candidate)
            x = nn.sigmoid(show) * nn.tanh(cell)
            new_state.append((x, cell))
        return x, tuple(new_state)


class Gru(nn.Module):
    units: int

    @nn.nowrap
    def initial_carry(self, batch_size: int) -> jax.Array:
        return jnp.zeros((batch_size, self.units), jnp.float32)

    @nn.compact
    def __call__(self, x: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
        state, x = nn.GRUCell(self.units, name="cell")(state, x)
        return x, state


class NoMemory(nn.Module):
    """A dense layer in a memory's place."""

    units: int

    @nn.nowrap
    def initial_carry(self, batch_size: int) -> Any:
        return ()

    @nn.compact
    def __call__(self, x: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        return nn.Dense(self.units, name="dense")(x), state


class ConvGru(Network):
    """A small convolutional network with a GRU, as in Sam Greydanus's baby-a3c."""

    num_actions: int
    hidden_units: int = 256
    channels: tuple[int, ...] = (32, 32, 32, 32)

    @nn.nowrap
    def initial_carry(self, batch_size: int) -> jax.Array:
        return jnp.zeros((batch_size, self.hidden_units), jnp.float32)

    @nn.compact
    def __call__(self, observations: jax.Array, carry: jax.Array) -> tuple[Prediction, jax.Array]:
        x = jnp.moveaxis(observations, 1, -1).astype(jnp.float32) / 255
        for layer, features in enumerate(self.channels, 1):
            x = nn.elu(nn.Conv(features, (3, 3), 2, 1, name=f"conv{layer}")(x))
        carry, hidden = nn.GRUCell(self.hidden_units, name="gru")(carry, x.reshape(len(x), -1))
        logits = nn.Dense(self.num_actions, name="policy")(hidden)
        return Prediction(logits, nn.Dense(1, name="value")(hidden)[:, 0]), carry
