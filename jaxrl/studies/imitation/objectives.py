"""What the training loop minimises.

Each is a Flax module, `(batch, key, progress) -> (loss, figures)`, with `progress` from 0 to 1.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks.imitation import masked
from jaxrl.agents.networks.imitation_layers import new_codebook
from jaxrl.studies.imitation import regularisers
from jaxrl.studies.imitation.losses import cloning_loss, quantise, vae_terms

Batch = dict[str, jax.Array]
Outcome = tuple[jax.Array, dict[str, jax.Array]]

_AUGMENTATIONS = {"cutout": regularisers.cutout, "random-shift": regularisers.random_shift}


class Cloning(nn.Module):
    """Behavioural cloning, and the methods that disturb its pictures or its features."""

    encoder: nn.Module
    head: nn.Module
    method: str = "bc"
    probability: float = 0.0  # Of dropping a feature, a block or a code.
    num_codes: int = 0
    num_masks: int = 1

    def __call__(self, batch: Batch, key: jax.Array, progress: jax.Array) -> Outcome:
        observations = batch["observations"]
        if self.method in _AUGMENTATIONS:
            observations = _AUGMENTATIONS[self.method](key, observations)
        features = self.encoder(observations / 255)
        if self.method == "dropout":
            features = regularisers.dropout(key, features, self.probability)
        elif self.method == "dropblock":
            rate = self.probability * jnp.minimum(2 * progress, 1)
            features = regularisers.drop_blocks(key, features, rate)
        elif self.method == "oreo":
            drop = functools.partial(regularisers.drop_codes, num_codes=self.num_codes)
            features = jax.vmap(drop, (0, None, None, None))(
                jax.random.split(key, self.num_masks),
                features,
                batch["codes"],
                self.probability,
            )
        loss, accuracy = cloning_loss(self.head(features), batch["actions"])
        return loss, {"accuracy": accuracy}


class MaskedCloning(nn.Module):
    """CCIL: one head learns to clone the expert through every mask of the latents."""

    head: nn.Module
    drop_probability: float

    def __call__(self, batch: Batch, key: jax.Array, progress: jax.Array) -> Outcome:
        means = batch["means"]
        masks = jax.random.bernoulli(key, 1 - self.drop_probability, means.shape)
        loss, accuracy = cloning_loss(self.head(masked(means, masks)), batch["actions"])
        return loss, {"accuracy": accuracy}


class VqVae(nn.Module):
    encoder: nn.Module
    decoder: nn.Module
    num_codes: int
    pixel_variance: float

    @nn.compact
    def __call__(self, batch: Batch, key: jax.Array, progress: jax.Array) -> Outcome:
        pictures = batch["observations"] / 255
        features = self.encoder(pictures)
        codebook = self.param("codebook", new_codebook, (self.num_codes, features.shape[-1]))
        quantised = quantise(features, codebook)
        decoded = self.decoder(quantised.features, pictures)
        error = jnp.mean((decoded - pictures) ** 2) / self.pixel_variance
        return error + quantised.loss.mean(), {"error": error, "perplexity": quantised.perplexity}


class BetaVae(nn.Module):
    encoder: nn.Module
    decoder: nn.Module
    head: nn.Module  # Predicts the action from the sampled latents.
    beta: float
    kl_tolerance: float
    action_loss_weight: float

    def __call__(self, batch: Batch, key: jax.Array, progress: jax.Array) -> Outcome:
        pictures = batch["observations"] / 255
        means, log_variances = self.encoder(pictures)
        latents = means + jnp.exp(log_variances / 2) * jax.random.normal(key, means.shape)
        target = self.encoder.seen(pictures)
        decoded = self.decoder(latents, target)
        error, kl = vae_terms(target, decoded, means, log_variances, tolerance=self.kl_tolerance)
        entropy, accuracy = cloning_loss(self.head(latents), batch["actions"])
        loss = error + self.beta * kl + self.action_loss_weight * entropy
        return loss, {"error": error, "kl": kl, "accuracy": accuracy}
