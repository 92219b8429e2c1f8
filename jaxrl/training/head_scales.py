"""Training each truncated head in units of its own size.

A return over one step is far smaller than one over a thousand. Unscaled, a short head counts for
nothing in the loss, and each of Adam's steps moves it by more than all it has to predict. So head k
is trained as s_k × a linear layer, and its loss is weighted by 1 / s_k².

The network holds the product, so that a change of s_k moves no prediction, and a checkpoint needs
nothing beside its weights. By the chain rule, the inner layer's gradient is s_k × the product's,
and a step in it moves the product s_k times as far.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_MEMORY = 0.95  # Sizes are averaged over about twenty rollouts.
_LEAST_SCALE = 1e-3
# The heads compete for one trunk. At 0 the short ones win, and the longest, which gives PPO its
# advantages, has a third more error. At 0.5 the short ones have half as much again.
_ERROR_POWER = 0.15


class Sizes(NamedTuple):
    """Running mean squares, each [K]. Only their ratios matter, so they can start from zero."""

    targets: jax.Array
    errors: jax.Array


def no_sizes(num_heads: int) -> Sizes:
    return Sizes(jnp.zeros(num_heads, jnp.float32), jnp.zeros(num_heads, jnp.float32))


def observe(old: Sizes, targets: jax.Array, errors: jax.Array) -> Sizes:
    """Mix in one rollout's targets and errors, both [T, N, K]."""
    new = Sizes(jnp.mean(targets**2, axis=(0, 1)), jnp.mean(errors**2, axis=(0, 1)))
    return jax.tree.map(lambda a, b: _MEMORY * a + (1 - _MEMORY) * b, old, new)


def scales(sizes: Sizes, horizons: np.ndarray) -> jax.Array:  # [K]
    """A head's size as a share of the longest head's, moved a little towards its errors' share.

    The longest has scale 1, so the value loss keeps its weight beside the policy's. A head that is
    nearly exact takes its size alone, or its weight in the loss would grow without limit.
    """
    squares = sizes.targets + sizes.errors, sizes.errors  # Targets may all be zero.
    size, error = (jnp.sqrt((each + 1e-20) / (each[-1] + 1e-20)) for each in squares)
    scale = jnp.clip(size * jnp.maximum(error / size, 1) ** _ERROR_POWER, _LEAST_SCALE, 1.0)
    return jnp.where(horizons == 0, 1.0, scale)  # That head has nothing to learn.


def times(tower: Any, scales: jax.Array | None) -> Any:
    """A tower's gradient or step, with each head's part multiplied by its scale."""
    if scales is None:
        return tower
    return {**tower, "horizons": jax.tree.map(lambda part: part * scales, tower["horizons"])}
