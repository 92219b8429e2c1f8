"""Continuous actions: a Gaussian's spread, and an actor with critics of state and action.

A spread takes the last features and the means, and packs them as `Prediction.logits` describes.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks import Network
from jaxrl.agents.networks.heads import ActionValues, hidden_layers
from jaxrl.agents.prediction import Prediction


class ConstantSpread(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array, means: jax.Array) -> jax.Array:
        log_std = self.param("log_std", nn.initializers.zeros, means.shape[1:])
        return jnp.hstack([means, jnp.broadcast_to(log_std, means.shape)])


class LearnedSpread(nn.Module):
    """A dense layer gives the log deviations, as in SAC."""

    @nn.compact
    def __call__(self, features: jax.Array, means: jax.Array) -> jax.Array:
        log_std = nn.Dense(means.shape[1], name="log_std")(features)
        return jnp.hstack([means, jnp.clip(log_std, -20, 2)])


class HeldNoise(nn.Module):
    """gSDE (Raffin et al. 2021): the noise is the features times a random matrix.

    The matrix depends only on the key, which the rollout holds for `key_steps` steps.
    """

    key_steps: int

    @nn.compact
    def __call__(self, features: jax.Array, means: jax.Array) -> jax.Array:
        std = self.param("std", nn.initializers.ones, (features.shape[1], means.shape[1]))
        noise = features @ (std * jax.random.normal(self.make_rng("noise"), std.shape))
        deviations = jnp.sqrt(features**2 @ std**2 + 1e-6)
        return jnp.hstack([means, jnp.log(deviations), noise / deviations])


class ActorAndCritics(Network):
    """SAC, TQC, TD3 and DDPG. Its outputs come before the tanh, and it gives no value in play."""

    encoder: nn.Module
    critic_encoder: nn.Module
    action_size: int
    actor_units: tuple[int, ...]
    critic_units: tuple[int, ...]
    num_critics: int
    num_quantiles: int = 1
    spread: nn.Module | None = None
    max_mean: float | None = None
    activation: str = "relu"
    pixel_divisor: float = 1.0
    # If the critics take actions from -1 to 1, the bounds that those stand for.
    low: tuple[float, ...] = (-1.0,)
    high: tuple[float, ...] = (1.0,)

    @property
    def key_steps(self) -> int:
        return getattr(self.spread, "key_steps", 1)

    @nn.compact
    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        x = self.encoder(observations.astype(jnp.float32) / self.pixel_divisor)
        x = hidden_layers("actor", self.actor_units, self.activation)(x)
        means = nn.Dense(self.action_size, name="mean")(x)
        if self.max_mean is not None:
            means = jnp.clip(means, -self.max_mean, self.max_mean)
        return Prediction(means if self.spread is None else self.spread(x, means)), carry

    @nn.compact
    def critic(self, observations: jax.Array, actions: jax.Array) -> ActionValues:
        """`actions` are [B, D], as the environment gets them."""
        low, high = jnp.array(self.low), jnp.array(self.high)
        features = self.critic_encoder(observations.astype(jnp.float32) / self.pixel_divisor)
        x = jnp.hstack([features, 2 * (actions - low) / (high - low) - 1])
        members = []
        for number in range(self.num_critics):
            hidden = hidden_layers(f"critic{number}_", self.critic_units, self.activation)(x)
            members.append(nn.Dense(self.num_quantiles, name=f"q{number}")(hidden))
        outcomes = jnp.stack(members, axis=1)
        # TQC's actor follows the mean of all quantiles; the others' targets take the lesser twin.
        value = outcomes.mean((1, 2)) if self.num_quantiles > 1 else outcomes.min((1, 2))
        return ActionValues.equally_likely(value, outcomes)
