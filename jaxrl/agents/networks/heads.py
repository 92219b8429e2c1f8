"""An encoder, hidden layers and heads, arranged as other libraries arrange them."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks import Network
from jaxrl.agents.prediction import Prediction

# By torch's class names in lower case, and with torch's default parameters.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": nn.relu,
    "tanh": nn.tanh,
    "elu": nn.elu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "leakyrelu": nn.leaky_relu,
    "mish": jax.nn.mish,
    "selu": nn.selu,
    "sigmoid": nn.sigmoid,
    "silu": nn.silu,
}


def _hidden(x: jax.Array, name: str, widths: tuple[int, ...], activation: str) -> jax.Array:
    for layer, units in enumerate(widths):
        x = ACTIVATIONS[activation](nn.Dense(units, name=f"{name}{layer}")(x))
    return x


class PolicyAndValue(Network):
    """Features pass through the shared layers, and then through each head's own."""

    encoder: nn.Module
    num_actions: int
    value_encoder: nn.Module | None = None  # If the critic has its own.
    shared_units: tuple[int, ...] = ()
    policy_units: tuple[int, ...] = ()
    value_units: tuple[int, ...] = ()
    activation: str = "relu"
    pixel_divisor: float = 255.0

    @nn.compact
    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        x = observations.astype(jnp.float32) / self.pixel_divisor
        actor = critic = _hidden(self.encoder(x), "shared", self.shared_units, self.activation)
        if self.value_encoder is not None:
            critic = self.value_encoder(x)
        actor = _hidden(actor, "policy", self.policy_units, self.activation)
        critic = _hidden(critic, "value", self.value_units, self.activation)
        logits = nn.Dense(self.num_actions, name="policy")(actor)
        return Prediction(logits, nn.Dense(1, name="value")(critic)[:, 0]), carry


class QNetwork(Network):
    """Its logits are Q-values, and its value is their maximum.

    With `atoms`, it predicts each action's distribution over those returns, as C51 does.
    """

    encoder: nn.Module
    num_actions: int
    hidden_units: tuple[int, ...] = ()
    atoms: tuple[float, ...] = ()
    activation: str = "relu"
    pixel_divisor: float = 255.0

    @nn.compact
    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        x = self.encoder(observations.astype(jnp.float32) / self.pixel_divisor)
        x = _hidden(x, "hidden", self.hidden_units, self.activation)
        q = nn.Dense(self.num_actions * max(len(self.atoms), 1), name="q")(x)
        if self.atoms:
            chances = nn.softmax(q.reshape(len(q), self.num_actions, -1))
            q = jnp.sum(chances * jnp.array(self.atoms, jnp.float32), axis=-1)
        return Prediction(q, q.max(axis=-1)), carry
