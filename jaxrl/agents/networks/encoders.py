"""Convolutional trunks: float [B, C, H, W] to features [B, D], after a ReLU."""

from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.agents.networks import orthogonal

BLOCK = 4
_PAD_ONE = ((1, 1), (1, 1))  # Unlike SAME, this pads both sides at any stride, as torch does.


def kernel_over_blocks(kernel: Any) -> Any:
    """[8, 8, C, F] as [2, 2, 16 C, F], in NumPy or JAX."""
    channels, features = kernel.shape[2:]
    kernel = kernel.reshape(2, BLOCK, 2, BLOCK, channels, features).transpose(0, 2, 4, 1, 3, 5)
    return kernel.reshape(2, 2, -1, features)


def blocks(x: jax.Array, patch_width: int = BLOCK) -> jax.Array:
    """Pictures [B, C, H, W] as [B, H // 4, W // 4, 16 C].

    `patch_width` is 1 if each element holds four pixels.
    """
    batch, channels, rows, columns = *x.shape[:2], x.shape[2] // BLOCK, x.shape[3] // patch_width
    x = x[:, :, : BLOCK * rows, : patch_width * columns]
    x = x.reshape(batch, channels, rows, BLOCK, columns, patch_width)
    return x.transpose(0, 2, 4, 1, 3, 5).reshape(batch, rows, columns, -1)


class BlockConv(nn.Module):
    """An unpadded 8×8 convolution of stride 4, from [B, C, H, W] to [B, h, w, features].

    It runs as a 2×2 convolution over 4×4 blocks of pixels, which is much faster on a CPU than a
    wide kernel over few channels. Its parameters are those of the plain `nn.Conv`.
    """

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", orthogonal(self), (8, 8, x.shape[1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        kernel = kernel_over_blocks(kernel)
        return bias + jax.lax.conv_general_dilated(
            blocks(x), kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )


class Nature(nn.Module):
    """The trunk of Mnih et al. 2015. Its dense layer reads features in H, W, C order."""

    hidden_units: int = 512
    channels: tuple[int, int, int] = (32, 64, 64)

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        first, second, third = self.channels
        x = nn.relu(BlockConv(first, name="conv1")(x))
        x = nn.relu(
            nn.Conv(second, (4, 4), 2, "VALID", kernel_init=orthogonal(self), name="conv2")(x)
        )
        x = nn.relu(
            nn.Conv(third, (3, 3), 1, "VALID", kernel_init=orthogonal(self), name="conv3")(x)
        )
        dense = nn.Dense(self.hidden_units, kernel_init=orthogonal(self), name="dense")
        return nn.relu(dense(x.reshape(len(x), -1)))


class Impala(nn.Module):
    """The residual trunk of Espeholt et al. 2018. Its dense layer reads H, W, C order."""

    hidden_units: int = 256
    channels: tuple[int, ...] = (16, 32, 32)
    num_blocks: int = 2
    pool_padding: Literal["both_sides", "same"] = "both_sides"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = jnp.moveaxis(x, 1, -1)
        padding = _PAD_ONE if self.pool_padding == "both_sides" else "SAME"
        for stack, features in enumerate(self.channels):
            x = nn.Conv(features, (3, 3), name=f"stack{stack}_conv")(x)
            x = nn.max_pool(x, (3, 3), (2, 2), padding)
            for block in range(self.num_blocks):
                name = f"stack{stack}_block{block}"
                inner = nn.Conv(features, (3, 3), name=f"{name}_conv0")(nn.relu(x))
                x = x + nn.Conv(features, (3, 3), name=f"{name}_conv1")(nn.relu(inner))
        dense = nn.Dense(self.hidden_units, name="dense")
        return nn.relu(dense(nn.relu(x).reshape(len(x), -1)))


class Mlp(nn.Module):
    """Dense layers over the flattened input, for RAM and other small observations."""

    hidden_units: tuple[int, ...] = (256, 256)
    activation: Literal["relu", "tanh"] = "relu"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x, activation = x.reshape(len(x), -1), nn.tanh if self.activation == "tanh" else nn.relu
        for layer, units in enumerate(self.hidden_units):
            x = activation(nn.Dense(units, kernel_init=orthogonal(self), name=f"dense{layer}")(x))
        return x
