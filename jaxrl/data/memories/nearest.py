"""The compiled searches behind `matching`."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

# Queries × targets × numbers compared at a time, which bounds the memory used.
BLOCK = 2**21
POSITION_TOLERANCE = 0.001
MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)], np.float32)

Cost = Callable[[jax.Array, jax.Array], jax.Array]


def absolute_difference(query: jax.Array, targets: jax.Array) -> jax.Array:
    """[N]: summed over the last axis. Bytes are summed exactly, so that ties are real ties."""
    if query.dtype == targets.dtype == jnp.uint8:
        gaps = jnp.maximum(query, targets) - jnp.minimum(query, targets)
        return gaps.sum(axis=-1, dtype=jnp.uint32)
    total = jnp.abs(query.astype(jnp.float32) - targets.astype(jnp.float32)).sum(axis=-1)
    return jnp.where(jnp.isnan(total), jnp.inf, total)


def elsewhere(position: jax.Array, positions: jax.Array) -> jax.Array:
    """[N]: 0 for the same place, and 1 for another."""
    return jnp.where(absolute_difference(position, positions) / 2 < POSITION_TOLERANCE, 0, 1)


@functools.partial(jax.jit, static_argnums=2)
def search(queries: jax.Array, targets: jax.Array, cost: Cost) -> tuple[jax.Array, jax.Array]:
    """For each query [Q, D], the first target [N, ...] with the least cost, and that cost."""
    (count, width), size = queries.shape, len(targets)
    batch = min(count, max(min(BLOCK // width, 64), 1))
    block = min(size, max(BLOCK // (batch * width), 1))

    def least_in(query: jax.Array, first: jax.Array) -> tuple[jax.Array, jax.Array]:
        costs = cost(query, jax.lax.dynamic_slice_in_dim(targets, first, block).reshape(-1, width))
        return first + costs.argmin().astype(jnp.int32), costs.min()

    def one(query: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(number: int, best: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            # The last block overlaps the one before, so that all have one size.
            found = least_in(query, jnp.int32(jnp.minimum(number * block, size - block)))
            return jax.tree.map(functools.partial(jnp.where, found[1] < best[1]), found, best)

        return jax.lax.fori_loop(1, -(-size // block), step, least_in(query, jnp.int32(0)))

    return jax.lax.map(one, queries, batch_size=batch)


@jax.jit
def walk(
    envs: jax.Array,  # [N], and the next three: the places.
    positions: jax.Array,
    done: jax.Array,
    images: jax.Array,
    starts: jax.Array,  # [B] indices of places; negative for none.
    actions: jax.Array,  # [B, T]
) -> tuple[jax.Array, jax.Array]:
    def one(row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        start, moves = row
        valid = (start >= 0) & jnp.isin(moves, jnp.arange(len(MOVES))).all()

        def step(place: jax.Array, move: jax.Array) -> tuple[jax.Array, jax.Array]:
            wanted = positions[place] + jnp.asarray(MOVES)[move]
            there = (elsewhere(wanted, positions) == 0) & (envs == envs[start])
            place = jnp.where(there.any(), there.argmax().astype(place.dtype), place)
            return place, place

        path = jax.lax.scan(step, start, moves.astype(jnp.int32))[1]
        ended = done[path] != 0
        shown = valid & (jnp.cumsum(ended) - ended == 0)
        frames = jnp.where(jnp.expand_dims(shown, range(1, images.ndim)), images[path], False)
        return jnp.where(valid, envs[start].astype(jnp.int32), -1), frames

    return jax.lax.map(one, (starts, actions), batch_size=max(BLOCK // len(envs), 1))
