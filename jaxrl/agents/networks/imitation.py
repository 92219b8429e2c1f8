"""The policies that the imitation study trains."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks import Network
from jaxrl.agents.networks.imitation_layers import Dense, nearest_codes, new_codebook
from jaxrl.agents.prediction import Prediction


class Head(nn.Module):
    """From feature maps [..., h, w, D] to logits [..., A]."""

    num_actions: int
    hidden_units: int = 256

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x = jnp.moveaxis(features, -1, -3).reshape(*features.shape[:-3], -1)
        x = Dense(self.hidden_units, name="trunk")(x)  # As in the original, it has no activation.
        x = nn.relu(Dense(self.hidden_units, name="hidden")(x))
        return Dense(self.num_actions, name="logits")(x)


class Clone(Network):
    """An encoder and a head. With `num_codes`, the head sees each cell's nearest code."""

    encoder: nn.Module
    head: nn.Module
    num_codes: int = 0

    @nn.compact
    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        features = self.encoder(observations / 255)
        if self.num_codes:
            codebook = self.param("codebook", new_codebook, (self.num_codes, features.shape[-1]))
            features = jnp.asarray(codebook)[nearest_codes(features, codebook)]
        return Prediction(self.head(features)), carry


class LatentHead(nn.Module):
    """From latents [B, D] to logits."""

    num_actions: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return Dense(self.num_actions, name="logits")(nn.relu(Dense(50, name="hidden")(x)))


def masked(latents: jax.Array, mask: jax.Array) -> jax.Array:
    """CCIL's input: the latents that the mask keeps, and then the mask."""
    return jnp.concatenate([latents * mask, jnp.broadcast_to(mask, latents.shape)], -1)


class MaskedClone(Network):
    """CCIL's policy, which sees the β-VAE's means through a fixed mask."""

    encoder: nn.Module
    head: nn.Module

    @nn.compact
    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        means, _ = self.encoder(observations / 255)
        mask = self.param("mask", nn.initializers.ones, means.shape[1:])
        return Prediction(self.head(masked(means, mask))), carry


class CodeClone(Network):
    """CRLR's policy, which is linear in the one-hot codes of the cells."""

    encoder: nn.Module
    num_codes: int
    num_actions: int

    @nn.compact
    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        features = self.encoder(observations / 255)
        codebook = self.param("codebook", new_codebook, (self.num_codes, features.shape[-1]))
        codes = nearest_codes(features, codebook).reshape(len(features), -1)
        cells, zeros = codes.shape[1], nn.initializers.zeros
        table = self.param("coefficients", zeros, (cells, self.num_codes, self.num_actions))
        logits = jnp.asarray(table)[jnp.arange(cells), codes].sum(axis=1)
        return Prediction(logits + self.param("intercept", zeros, (self.num_actions,))), carry
