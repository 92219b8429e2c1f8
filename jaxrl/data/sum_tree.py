"""Sums and minima over an array of masses, for drawing an index in proportion to its mass.

The tree is wide, so a million leaves are five levels deep: XLA pays for each operation, and far
less for each element. A parent is always recomputed from its children, so rounding never drifts.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

BITS = 4
WIDTH = 2**BITS
_NONE = np.iinfo(np.int32).max


class SumTree(NamedTuple):
    """Levels lie end to end, leaves first. A level's i-th entry covers row i of the one below."""

    sums: jax.Array  # float32 [rows, WIDTH]; the last level is one row.
    # As `sums`, without the leaves. Positive floats order as their bits do, and XLA finds the least
    # integer much faster than the least float.
    minima: jax.Array  # int32
    smallest: jax.Array  # The least positive mass.


def init(size: int) -> SumTree:
    firsts = _first_rows(-(-size // WIDTH))
    return SumTree(
        sums=jnp.zeros((firsts[-1], WIDTH), jnp.float32),
        minima=jnp.full((firsts[-1] - firsts[1], WIDTH), _NONE, jnp.int32),
        smallest=jnp.float32(jnp.inf),
    )


def assign(tree: SumTree, indices: jax.Array, masses: jax.Array) -> SumTree:
    """Set the masses [B] of the leaves `indices` [B]. One value wins where an index repeats."""
    leaf_rows = len(tree.sums) - len(tree.minima)
    sums, minima = _put(tree.sums, 0, indices, masses), tree.minima
    for below, above in itertools.pairwise(_first_rows(leaf_rows)[:-1]):
        indices = indices >> BITS
        children = _rows(sums, below + indices)
        if below == 0:
            least = jnp.where(children > 0, children.view(jnp.int32), _NONE)
        else:
            least = _rows(minima, below - leaf_rows + indices)
        sums = _put(sums, above, indices, children.sum(axis=1))
        minima = _put(minima, above - leaf_rows, indices, least.min(axis=1))
    return SumTree(sums, minima, minima[-1].min().view(jnp.float32))


def find(tree: SumTree, quantiles: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The index and mass of the leaf at each quantile [B] of cumulative mass.

    It is never a leaf without mass, unless the whole tree has none.
    """
    column = jnp.arange(WIDTH, dtype=jnp.int32)
    # One product gives each child's start and its mass. Read straight from the tree, the mass
    # could be fetched after a later `assign`, and XLA would copy the tree to allow for that.
    measure = np.hstack([np.triu(np.ones((WIDTH, WIDTH)), 1), np.eye(WIDTH)]).astype(np.float32)
    indices = jnp.zeros(quantiles.shape, jnp.int32)
    target = quantiles * tree.sums[-1].sum()
    for first in reversed(_first_rows(len(tree.sums) - len(tree.minima))[:-1]):
        children = _rows(tree.sums, first + indices)
        starts, masses = jnp.hsplit(jnp.dot(children, measure, precision="highest"), 2)
        # The last child with mass that starts by the target: safe if rounding overshoots the row.
        child = jnp.where((starts <= target[:, None]) & (masses > 0), column, 0).max(axis=1)
        target -= _pick(starts, child)
        indices = indices * WIDTH + child
    return indices, _pick(masses, child)


def _first_rows(leaf_rows: int) -> list[int]:
    """Where each level begins, and where the last one ends."""
    rows = [leaf_rows]
    while rows[-1] > 1 or len(rows) < 2:
        rows.append(-(-rows[-1] // WIDTH))
    return [0, *itertools.accumulate(rows)]


def _pick(rows: jax.Array, columns: jax.Array) -> jax.Array:
    return jnp.take_along_axis(rows, columns[:, None], axis=1, mode="promise_in_bounds")[:, 0]


def _rows(levels: jax.Array, rows: jax.Array) -> jax.Array:
    return levels.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _put(levels: jax.Array, first: int, indices: jax.Array, values: jax.Array) -> jax.Array:
    cells = levels.at[first + (indices >> BITS), indices & (WIDTH - 1)]
    return cells.set(values, mode="promise_in_bounds", wrap_negative_indices=False)
