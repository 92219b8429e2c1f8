"""Distributions over actions. They are pytrees, and work under `jit`, `vmap` and `grad`."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Categorical:
    """One of A actions, with chances softmax(logits). A logit of -inf rules an action out."""

    logits: Any  # [..., A]

    def sample(self, key: jax.Array) -> jax.Array:
        """Draw actions.

        Args:
            key: A random key.

        Returns:
            int32 [...].
        """
        return jax.random.categorical(key, self.logits)

    def log_prob(self, actions: Any) -> jax.Array:
        """The log of each action's chance.

        Args:
            actions: [...].

        Returns:
            [...].
        """
        return jnp.take_along_axis(self._log_chances(), actions[..., None], axis=-1)[..., 0]

    def entropy(self) -> jax.Array:
        """The entropy in nats, [...]."""
        log_chances = self._log_chances()
        return -jnp.sum(jnp.exp(log_chances) * log_chances, axis=-1)

    def kl(self, other: Self) -> jax.Array:
        """KL(self ‖ other).

        Args:
            other: Of the same shape.

        Returns:
            [...], in nats.
        """
        ours, theirs = self._log_chances(), other._log_chances()
        return jnp.sum(jnp.exp(ours) * (ours - theirs), axis=-1)

    def _log_chances(self) -> jax.Array:
        """Finite even for an action that is ruled out, since 0 × inf would be NaN."""
        return jax.nn.log_softmax(jnp.maximum(self.logits, -1e30))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Gaussian:
    """D independent normal numbers. With `squash`, the action is their tanh.

    A sample is taken before any tanh, since tanh rounds to ±1 and could not be undone.
    """

    mean: Any  # [..., D]
    log_std: Any  # [..., D], or [D].
    squash: bool = dataclasses.field(default=False, metadata={"static": True})

    def sample(self, key: jax.Array) -> jax.Array:
        """Draw samples.

        Args:
            key: A random key.

        Returns:
            [..., D], before any tanh.
        """
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def log_prob(self, samples: Any) -> jax.Array:
        """The log density of the action that each sample gives.

        Args:
            samples: [..., D], before any tanh.

        Returns:
            [...].
        """
        inputs = samples, self.mean, self.log_std
        xp = np if all(isinstance(each, np.ndarray) for each in inputs) else jnp  # No compiling.
        noise = (samples - self.mean) * xp.exp(-self.log_std)
        terms = -0.5 * noise**2 - self.log_std - _HALF_LOG_2PI
        if self.squash:  # log(1 − tanh²), in a form that stays finite.
            terms -= 2 * (math.log(2) - samples - xp.logaddexp(0, -2 * samples))
        return xp.sum(terms, axis=-1)

    def entropy(self) -> jax.Array:
        """The entropy in nats before any tanh, [...]. After one it has no closed form."""
        log_std = jnp.broadcast_to(self.log_std, self.mean.shape)
        return jnp.sum(0.5 + _HALF_LOG_2PI + log_std, axis=-1)

    def kl(self, other: Self) -> jax.Array:
        """KL(self ‖ other), which a tanh leaves unchanged.

        Args:
            other: Of the same shape.

        Returns:
            [...], in nats.
        """
        log_ratio = self.log_std - other.log_std
        gap = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return jnp.sum(0.5 * (jnp.exp(2 * log_ratio) + gap**2 - 1) - log_ratio, axis=-1)
