"""Small files in other libraries' formats, made without those libraries."""

import flax.serialization
import numpy as np


def layer(rng, *shape):
    """It leans positive, or in so narrow a network the ReLUs could all be off."""
    inputs = np.prod(shape[:-1])
    kernel = rng.normal(0, inputs**-0.5, (inputs, shape[-1]))
    kernel += 0.5 / inputs - kernel.mean(axis=0)
    return {
        "kernel": kernel.reshape(shape).astype(np.float32),
        "bias": rng.uniform(0.5, 1, shape[-1]).astype(np.float32),
    }


def flax_dqn(outputs=4, seed=0):
    """The parameters of CleanRL's `dqn_atari_jax`, with very few features."""
    rng = np.random.default_rng(seed)
    shapes = {
        "Conv_0": (8, 8, 4, 2),
        "Conv_1": (4, 4, 2, 2),
        "Conv_2": (3, 3, 2, 2),
        "Dense_0": (98, 8),
        "Dense_1": (8, outputs),
    }
    return {"params": {name: layer(rng, *shape) for name, shape in shapes.items()}}


def write_flax(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(flax.serialization.to_bytes(content))
    return path
