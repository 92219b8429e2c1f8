"""A small convolutional network with a GRU, as in Sam Greydanus's baby-a3c."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks import Network
from jaxrl.agents.prediction import Prediction


class ConvGru(Network):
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
