"""Sums and minima over an array of masses, for drawing an index in proportion to its mass.

The tree is wide, so a million leaves are four levels deep: XLA pays for each operation, and far
less for each element. A parent is always recomputed from its children, so rounding never drifts.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

WIDTH = 32


class SumTree(NamedTuple):
    """Each level is float32 [rows, WIDTH]; its i-th entry stands for row i of the level below."""

    sums: tuple[jax.Array, ...]  # The leaves first; the last level has one row.
    minima: tuple[jax.Array, ...]  # Of positive masses. As `sums`, but without the leaves.


def init(size: int) -> SumTree:
    rows = [-(-size // WIDTH)]
    while rows[-1] > 1 or len(rows) < 2:
        rows.append(-(-rows[-1] // WIDTH))
    return SumTree(
        sums=tuple(jnp.zeros((count, WIDTH), jnp.float32) for count in rows),
        minima=tuple(jnp.full((count, WIDTH), jnp.inf, jnp.float32) for count in rows[1:]),
    )


def assign(tree: SumTree, indices: jax.Array, masses: jax.Array) -> SumTree:
    """Set the masses [B] of the leaves `indices` [B]. One value wins where an index repeats."""
    sums, minima = [_put(tree.sums[0], indices, masses)], list[jax.Array]()
    for level_sums, level_minima in zip(tree.sums[1:], tree.minima, strict=True):
        indices = indices // WIDTH
        children = _rows(sums[-1], indices)
        least = _rows(minima[-1], indices) if minima else jnp.where(children > 0, children, jnp.inf)
        sums.append(_put(level_sums, indices, children.sum(axis=1)))
        minima.append(_put(level_minima, indices, least.min(axis=1)))
    return SumTree(tuple(sums), tuple(minima))


def smallest(tree: SumTree) -> jax.Array:
    return tree.minima[-1].min()


def find(tree: SumTree, quantiles: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The index and mass of the leaf at each quantile [B] of cumulative mass.

    It is never a leaf without mass, unless the whole tree has none.
    """
    column = jnp.arange(WIDTH)
    # One product gives each child's start and its mass. Read straight from the tree, the mass
    # could be fetched after a later `assign`, and XLA would copy the tree to allow for that.
    measure = np.hstack([np.triu(np.ones((WIDTH, WIDTH)), 1), np.eye(WIDTH)]).astype(np.float32)
    indices = jnp.zeros(quantiles.shape, jnp.int32)
    target = quantiles * tree.sums[-1].sum()
    for level in reversed(tree.sums):
        starts, masses = jnp.hsplit(jnp.dot(_rows(level, indices), measure, precision="highest"), 2)
        # The last child with mass that starts by the target: safe if rounding overshoots the row.
        child = jnp.where((starts <= target[:, None]) & (masses > 0), column, 0).max(axis=1)
        target -= _pick(starts, child)
        indices = indices * WIDTH + child
    return indices, _pick(masses, child)


def _pick(rows: jax.Array, columns: jax.Array) -> jax.Array:
    return jnp.take_along_axis(rows, columns[:, None], axis=1, mode="promise_in_bounds")[:, 0]


def _rows(level: jax.Array, rows: jax.Array) -> jax.Array:
    return level.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _put(level: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    cells = level.at[indices // WIDTH, indices % WIDTH]
    return cells.set(values, mode="promise_in_bounds", wrap_negative_indices=False)
