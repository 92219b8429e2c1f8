"""The Nature and small trunks as matrix products, whose gradients XLA does quickly on a CPU.

Both take pictures that are already cut into blocks, and have the parameters of the plain trunks.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.networks import encoders, small


class Small(small.Small):
    cut = staticmethod(small.blocks)
    samples_in_cache = 64  # How many samples' activations stay in a core's cache.

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.from_blocks(x, lambda x, weights, *_, **__: _product(x, weights), _convolution)


class Nature(encoders.Nature):
    cut = staticmethod(encoders.blocks)
    samples_in_cache = 32

    def __call__(self, x: jax.Array) -> jax.Array:
        def layer(name: str, x: jax.Array, arrange: Any = lambda kernel: kernel) -> jax.Array:
            weights: Any = self.get_variable("params", name)
            return nn.relu(_convolution(x, arrange(weights["kernel"])) + weights["bias"])

        x = layer("conv1", x, encoders.kernel_over_blocks)
        x = layer("conv2", _in_pairs(x), lambda k: _in_pairs(k[None]).reshape(2, 2, -1, k.shape[3]))
        x = layer("conv3", x)
        x = layer("dense", x.reshape(len(x), 1, 1, -1), lambda kernel: kernel[None, None])
        return x[:, 0, 0]


def _in_pairs(x: jax.Array) -> jax.Array:
    """[B, H, W, ...] as [B, H // 2, W // 2, the rest], over which a stride of 2 is one of 1."""
    batch, rows, columns = len(x), x.shape[1] // 2, x.shape[2] // 2
    x = x[:, : 2 * rows, : 2 * columns].reshape(batch, rows, 2, columns, 2, -1)
    return x.swapaxes(2, 3).reshape(batch, rows, columns, -1)


def _convolution(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """A convolution of stride 1 with no padding, as one matrix product."""
    rows, columns = np.subtract(x.shape[1:3], kernel.shape[:2]) + 1
    windows = [x[:, i : i + rows, j : j + columns] for i, j in np.ndindex(kernel.shape[:2])]
    size = math.prod(kernel.shape[:3])
    y = _product(jnp.concatenate(windows, axis=-1).reshape(-1, size), kernel.reshape(size, -1))
    return y.reshape(len(x), rows, columns, -1)


@jax.custom_vjp
def _product(x: jax.Array, weights: jax.Array) -> jax.Array:
    """`x @ weights`, for an x with very many rows."""
    return x @ weights


def _product_gradients(inputs: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, ...]:
    # XLA would fold the transposes into the products, and its quick kernels do not take those.
    keep = jax.lax.optimization_barrier
    x, weights = inputs
    return dy @ keep(weights.T), keep(keep(dy.T) @ x).T


_product.defvjp(lambda x, weights: (x @ weights, (x, weights)), _product_gradients)
