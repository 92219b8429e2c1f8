"""Small multilayer perceptrons, as plain lists of (weights, biases)."""

import itertools
from collections.abc import Callable, Sequence

import jax
import numpy as np

Layers = list[tuple[jax.Array, jax.Array]]


def init_layers(
    rng: np.random.Generator, copies: int, sizes: Sequence[int], *, output_gain: float = 1.0
) -> Layers:
    """`copies` independent networks, stacked on a first axis, with orthogonal weights.

    Drawn in NumPy, since compiling the decomposition would take longer than a short run.
    """
    gains = [2**0.5] * (len(sizes) - 2) + [output_gain]
    layers = []
    for gain, shape in zip(gains, itertools.pairwise(sizes), strict=True):
        u, _, vt = np.linalg.svd(rng.normal(size=(copies, *shape)), full_matrices=False)
        weights, biases = gain * u @ vt, np.zeros((copies, shape[1]))
        layers.append(jax.device_put((weights.astype(np.float32), biases.astype(np.float32))))
    return layers


def forward(
    layers: Layers, inputs: jax.Array, activation: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    """One network, on inputs [..., features]."""
    for weights, biases in layers[:-1]:
        inputs = activation(inputs @ weights + biases)
    weights, biases = layers[-1]
    return inputs @ weights + biases
