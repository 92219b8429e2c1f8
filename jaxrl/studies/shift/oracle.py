"""Optimal Q-values of a layout, by value iteration."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl.shapes import check_shapes
from jaxrl.studies.shift import worlds
from jaxrl.studies.shift.family import Family
from jaxrl.studies.shift.layouts import Layout

GAMMA = 0.99


def optimal_q(family: Family, layout: Layout, *, gamma: ArrayLike = GAMMA) -> jax.Array:
    """The exact optimal Q-values of one layout, with no time limit.

    Args:
        family: The kind of world. Keep it static under `jit`.
        layout: `state.layout`.
        gamma: The discount.

    Returns:
        Q* at [has key, x, y, heading, action], which is 0 once an episode is over. The first axis
        has length 1 in a world without a key.
    """
    check_shapes(gamma=(gamma, ""))
    shape = (1 + family.with_key, family.width, family.height, 4)
    has_key, x, y, heading = jnp.indices(shape, jnp.int32).reshape(4, -1)
    positions = jnp.stack([x, y], axis=1)
    won = jnp.all(positions == layout.goal, axis=1) & (has_key == family.with_key)
    over = won | layout.lava[x, y]

    @functools.partial(jax.vmap, in_axes=(None, None, None, None, 0))  # Actions.
    @functools.partial(jax.vmap, in_axes=(0, 0, 0, 0, None))  # States.
    def outcome(
        position: jax.Array, heading: jax.Array, has_key: jax.Array, over: jax.Array, a: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        state = worlds.begin(layout)._replace(
            position=position, heading=heading, has_key=has_key == 1, terminated=over
        )
        state, reward = worlds.step(family, state, a)
        return jnp.ravel_multi_index(_index(state), shape, mode="clip"), reward

    actions = jnp.arange(family.num_actions)
    # [A, S]. Ended states lead to themselves and pay nothing, so their values stay 0.
    successors, rewards = outcome(positions, heading, has_key, over, actions)

    def sweep(values: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return jnp.max(rewards + gamma * values[0][successors], axis=0), values[0]

    # Moves are certain and no cycle pays, so the values stop changing, exactly, after as many
    # sweeps as the longest optimal route has steps.
    zeros = jnp.zeros(len(positions), jnp.float32)
    values, _ = jax.lax.while_loop(lambda v: jnp.any(v[0] != v[1]), sweep, (zeros, zeros - 1))
    return (rewards + gamma * values[successors]).T.reshape(*shape, family.num_actions)


def is_optimal(q: jax.Array) -> jax.Array:
    """Which actions of a row [..., A] of Q* are optimal. Rounding does not break a tie."""
    return q >= jnp.max(q, axis=-1, keepdims=True) * (1 - 1e-6)


def _index(state: worlds.State) -> tuple[jax.Array, ...]:
    return state.has_key.astype(jnp.int32), state.position[0], state.position[1], state.heading
