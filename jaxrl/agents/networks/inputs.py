"""What trainers do to an observation before a network's first layer."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks import Network
from jaxrl.agents.prediction import Prediction


class Flatten(nn.Module):
    """The encoder of a network that has only dense layers."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return x.reshape(len(x), -1)


class Prepared(Network):
    """A network whose observations are first transposed, normalised, or both.

    With `clip`, the collection `statistics` holds a `mean` and a `scale` for each of an
    observation's numbers, flattened after any transposing.
    """

    network: nn.Module
    transpose: bool = False  # From [H, W, C] to [C, H, W].
    clip: float | None = None  # The bound of a normalised number.
    # If a stack of this many frames was made after normalising, its blank ones stay at zero.
    frames: int = 1

    @property
    def key_steps(self) -> int:
        return getattr(self.network, "key_steps", 1)

    @nn.nowrap
    def initial_carry(self, batch_size: int) -> Any:
        return self.network.initial_carry(batch_size)

    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        return self.network(self._prepare(observations), carry)

    def _prepare(self, observations: jax.Array) -> jax.Array:
        x = jnp.moveaxis(observations, -1, 1) if self.transpose else observations
        if self.clip is None:
            return x
        mean, scale = (self.variables["statistics"][name] for name in ("mean", "scale"))
        normalised = jnp.clip((x.reshape(len(x), -1) - mean) * scale, -self.clip, self.clip)
        if self.frames > 1:
            is_filled = x.reshape(len(x), self.frames, -1).any(axis=-1, keepdims=True)
            normalised = jnp.where(is_filled, normalised.reshape(len(x), self.frames, -1), 0)
        return normalised.reshape(x.shape)


class PreparedWithCritic(Prepared):
    """The same, for a network that has a critic of state and action."""

    def critic(self, observations: jax.Array, actions: jax.Array) -> Any:
        return self.network.critic(self._prepare(observations), actions)
