"""Slow, obvious answers about layouts, in NumPy, and a way to get layouts to ask about."""

import jax
import numpy as np

from jaxrl.studies.shift import layouts


def draw_layouts(family, count):
    return jax.device_get(layouts.draw_layouts(family, jax.random.split(jax.random.key(0), count)))


def distances(lava, source, target):
    """Fewest moves [N] between two cells [N, 2] of each grid [N, W, H]; inf if none."""
    each = np.arange(len(lava))
    reached = np.zeros_like(lava)
    reached[each, source[:, 0], source[:, 1]] = True
    moves = np.full(len(lava), np.inf)
    for count in range(lava[0].size):
        moves[np.isinf(moves) & reached[each, target[:, 0], target[:, 1]]] = count
        if np.isfinite(moves).all():
            break
        old = np.pad(reached & ~lava, ((0, 0), (1, 1), (1, 1)))
        beside = old[:, 2:, 1:-1] | old[:, :-2, 1:-1] | old[:, 1:-1, 2:] | old[:, 1:-1, :-2]
        reached |= beside & ~lava
    return moves


def shortest_routes(layouts):
    """Fewest moves from start to goal, by way of the key if there is one."""
    if (layouts.key < 0).all():
        return distances(layouts.lava, layouts.start, layouts.goal)
    return sum(distances(layouts.lava, end, layouts.key) for end in (layouts.start, layouts.goal))
