"""A policy with a value head and truncated value heads, as one network or two."""

from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.networks import Network, orthogonal
from jaxrl.agents.prediction import Prediction

# What is subtracted from pixels / 255, and what the difference is multiplied by.
_SCALINGS = {"scaled": (0.0, 1.0), "centered": (0.5, 1.0), "unit": (0.5, 6.0)}


class Tower(nn.Module):
    """An encoder and its heads, on inputs that are already scaled."""

    encoder: nn.Module
    num_actions: int
    num_horizons: int
    head_bias: bool
    action_centres: tuple[float, ...] = ()
    action_scales: tuple[float, ...] = ()

    @nn.compact
    def __call__(self, x: jax.Array) -> Prediction:
        features = self.encoder(x)

        def head(name: str, size: int, gain: float = 0.1) -> jax.Array:
            init = orthogonal(self, gain)
            return nn.Dense(size, self.head_bias, kernel_init=init, name=name)(features)

        if self.action_scales:
            centres, scales = np.array([self.action_centres, self.action_scales], np.float32)
            mean = centres + scales * head("policy", self.num_actions, gain=0.01)
            log_std = self.param("log_std", lambda _: jnp.log(scales))
            policy = jnp.concatenate([mean, jnp.broadcast_to(log_std, mean.shape)], axis=-1)
        else:
            policy = head("policy", self.num_actions)
        return Prediction(
            policy,
            head("value", 1)[:, 0],
            head("horizons", self.num_horizons) if self.num_horizons else None,
        )


class ActorCritic(Network):
    """A dual network takes its logits from `policy_net` and all its values from `value_net`.

    With `normalise`, the collection `statistics` holds the scaled input's `mean` and `var`.
    With `action_scales` the policy is Gaussian, and its spread is the same in every state.
    """

    encoder: nn.Module
    num_actions: int
    num_horizons: int = 0
    dual: bool = False
    head_bias: bool = True
    value_is_last_head: bool = False  # Report the longest truncated head as the value.
    scaling: Literal["scaled", "centered", "unit", "none"] = "scaled"
    normalise: bool = False
    normalise_epsilon: float = 0.003
    channels_last: bool = False  # Pictures come as [H, W, C].
    action_centres: tuple[float, ...] = ()  # The middle of each continuous action's range.
    action_scales: tuple[float, ...] = ()  # Half of its width, and the first standard deviation.

    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        policy, values = self.towers(observations)
        value = values.value
        if self.value_is_last_head and values.horizon_values is not None:
            value = values.horizon_values[:, -1]
        return Prediction(policy.logits, value, values.horizon_values), carry

    @nn.compact
    def towers(self, observations: jax.Array) -> tuple[Prediction, Prediction]:
        """Every head of both networks, for training. Under jit, unused ones cost nothing."""
        x = self.scale(observations)
        if self.normalise:
            mean = self.variable("statistics", "mean", jnp.zeros, x.shape[1:]).value
            var = self.variable("statistics", "var", jnp.ones, x.shape[1:]).value
            x = self.standardise(x, mean, var)

        def tower(name: str) -> Prediction:
            encoder = self.encoder.clone(parent=None, name=None)
            heads = self.num_actions, self.num_horizons, self.head_bias
            return Tower(encoder, *heads, self.action_centres, self.action_scales, name=name)(x)

        policy = tower("policy_net")
        return policy, tower("value_net") if self.dual else policy

    @nn.nowrap
    def scale(self, observations: Any) -> Any:
        """Observations as the floats that normalisation starts from."""
        if self.channels_last:
            observations = jnp.moveaxis(observations, -1, -3)
        if self.scaling == "none":
            return observations.astype(jnp.float32)
        offset, gain = _SCALINGS[self.scaling]
        return (observations.astype(jnp.float32) / 255 - offset) * gain

    @nn.nowrap
    def standardise(self, x: Any, mean: Any, var: Any) -> Any:
        return jnp.clip((x - mean) * (1 / (jnp.sqrt(var) + self.normalise_epsilon)), -5, 5)
