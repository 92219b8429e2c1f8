"""The study's mathematics, as pure functions."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient

from jaxrl.agents.networks.imitation_layers import nearest_codes

COMMITMENT = 0.25


def cloning_loss(logits: jax.Array, actions: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Mean cross-entropy and accuracy of logits [..., B, A] on the expert's actions [B]."""
    actions = jnp.broadcast_to(actions, logits.shape[:-1])
    entropy = optax.softmax_cross_entropy_with_integer_labels(logits, actions)
    return entropy.mean(), jnp.mean(logits.argmax(-1) == actions)


class Quantised(NamedTuple):
    features: jax.Array  # [B, h, w, D]; the codes' values, with the input's gradient.
    codes: jax.Array  # [B, h × w]; row by row.
    loss: jax.Array  # [B]
    perplexity: jax.Array  # []; about how many codes the batch uses.


def quantise(features: jax.Array, codebook: jax.Array) -> Quantised:
    """Replace each cell of `features` [B, h, w, D] by its nearest row of `codebook` [K, D]."""
    chex.assert_rank([features, codebook], [4, 2])
    codes = nearest_codes(features, codebook)
    nearest = codebook[codes]
    errors = (nearest - stop_gradient(features)) ** 2
    errors += COMMITMENT * (stop_gradient(nearest) - features) ** 2
    usage = jnp.bincount(codes.ravel(), length=len(codebook)) / codes.size
    return Quantised(
        features=features + stop_gradient(nearest - features),
        codes=codes.reshape(len(codes), -1),
        loss=errors.mean(axis=(1, 2, 3)),
        perplexity=jnp.exp(-jnp.sum(usage * jnp.log(usage + 1e-10))),
    )


def vae_terms(
    pictures: jax.Array,  # [B, ...]
    reconstructions: jax.Array,  # [B, ...]
    means: jax.Array,  # [B, D]
    log_variances: jax.Array,  # [B, D]
    *,
    tolerance: float = 0.0,
) -> tuple[jax.Array, jax.Array]:
    """A β-VAE's squared error and KL, each summed within a sample and averaged over the batch.

    KL is bounded only from below, so the worst samples keep their gradient.
    """
    chex.assert_equal_shape([pictures, reconstructions])
    kl = 0.5 * jnp.sum(means**2 + jnp.exp(log_variances) - 1 - log_variances, axis=1)
    error = jnp.sum((pictures - reconstructions) ** 2) / len(pictures)
    return error, jnp.maximum(kl, tolerance * means.shape[1]).mean()


def balancing_loss(weights: jax.Array, codes: jax.Array, num_codes: int) -> jax.Array:
    """CRLR's measure of how codes [N, P] at different cells go together, under weights [N].

    It takes one cell at a time, in memory N × P, where one-hot codes would take N × P × K.
    """
    chex.assert_rank([weights, codes], [1, 2])
    cells = jnp.arange(codes.shape[1])

    @jax.checkpoint
    def given(q: jax.Array) -> jax.Array:
        here = codes[:, q]
        # both[c, p] is the weight of the samples that have code c at q and at p.
        both = jax.ops.segment_sum(weights[:, None] * (codes == here[:, None]), here, num_codes)
        # Its gradient squares the divisor, which float32 could not do for 1e-12 or less.
        present = both[:, q, None] > 1e-12
        shares = jnp.where(present, both / jnp.where(present, both[:, q, None], 1), both * 1e12)
        return jnp.where(cells == q, 0, shares).var(axis=1, ddof=1).sum()

    return jax.lax.map(given, cells).sum()
