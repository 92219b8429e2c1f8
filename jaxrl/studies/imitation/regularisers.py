"""Random changes to pictures [B, C, H, W] and feature maps [B, h, w, D] during training."""

import flax.linen as nn
import jax
import jax.numpy as jnp

BLOCK_SIDE = 3
CUTOUT_SIDES = 10, 30
MAX_SHIFT = 4


def dropout(key: jax.Array, features: jax.Array, probability: float) -> jax.Array:
    return features * jax.random.bernoulli(key, 1 - probability, features.shape) / (1 - probability)


def drop_blocks(key: jax.Array, features: jax.Array, rate: jax.Array | float) -> jax.Array:
    """Zero 3×3 blocks of cells, and rescale the rest so that the batch keeps its mean."""
    centres = jax.random.bernoulli(key, rate / BLOCK_SIDE**2, (*features.shape[:3], 1))
    kept = 1 - nn.max_pool(centres.astype(float), (BLOCK_SIDE, BLOCK_SIDE), padding="SAME")
    return features * kept * kept.size / jnp.maximum(kept.sum(), 1)


def drop_codes(
    key: jax.Array, features: jax.Array, codes: jax.Array, probability: float, *, num_codes: int
) -> jax.Array:
    """OREO: each sample drops codes at random, and with them every cell of `codes` [B, h × w]."""
    kept = jax.random.bernoulli(key, 1 - probability, (len(codes), num_codes))
    cells = jnp.take_along_axis(kept, codes, axis=1).reshape(*features.shape[:3], 1)
    return features * cells / (1 - probability)


def cutout(key: jax.Array, pictures: jax.Array) -> jax.Array:
    """Zero one square in each sample, in all of its frames."""
    batch, _, height, width = pictures.shape
    side_key, *corner_keys = jax.random.split(key, 3)
    sides = jax.random.randint(side_key, (batch, 1), CUTOUT_SIDES[0], CUTOUT_SIDES[1] + 1)

    def covered(key: jax.Array, size: int) -> jax.Array:
        offsets = jnp.arange(size) - jax.random.randint(key, (batch, 1), 0, size - sides + 1)
        return (offsets >= 0) & (offsets < sides)

    rows, columns = map(covered, corner_keys, (height, width))
    return jnp.where(rows[:, None, :, None] & columns[:, None, None, :], 0, pictures)


def random_shift(key: jax.Array, pictures: jax.Array) -> jax.Array:
    """Move each sample by up to four pixels each way, repeating the edge."""
    padded = jnp.pad(pictures, [(0, 0)] * 2 + [(MAX_SHIFT, MAX_SHIFT)] * 2, mode="edge")
    corners = jax.random.randint(key, (len(pictures), 2), 0, 2 * MAX_SHIFT + 1)

    def crop(picture: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(picture, (0, corner[0], corner[1]), pictures.shape[1:])

    return jax.vmap(crop)(padded, corners)
