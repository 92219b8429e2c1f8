"""The tree search of Zhao et al. (2021), with fixed shapes, so that it works under jit and vmap."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

Outcome = tuple[Any, jax.Array, jax.Array]  # The next state, the reward, and whether it is the end.
Model = Callable[[Any, jax.Array], Outcome]  # From a state, which is any pytree, and an action.
_ABSENT = -jnp.inf  # The value of an edge that is not open, and of a node that is not a leaf.
_NOWHERE = -1


class _Nodes(NamedTuple):
    """One node, or with a first axis of budget + 1, the tree. Node 0 is the root."""

    state: Any
    reward: jax.Array  # []: the discounted sum along the path from the root.
    discount: jax.Array  # []: gamma to the power of the depth.
    first_actions: jax.Array  # [A]: how the path through each edge leaves the root.
    edge_values: jax.Array  # [A]
    leaf_value: jax.Array  # []
    place: jax.Array  # []


def search(
    root: Any,
    model: Model,
    q_values: Callable[[Any], jax.Array],
    *,
    budget: int,
    gamma: float,
    priorities: jax.Array | None = None,
    place_of: Callable[[Any], jax.Array] | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Choose an action by looking ahead with a model.

    Each node has an open edge for each action. An edge is worth the discounted rewards on the way
    to its node plus the node's discounted Q-value. A step of the search closes one edge and asks
    the model for the node that it leads to. If the episode ends there, that node is a leaf, worth
    the rewards alone. Nothing is backed up.

    Args:
        root: The present state, as any pytree of arrays.
        model: Maps a state and an action to the next state, the reward and the episode's end.
        q_values: Maps a state to its Q-values [A].
        budget: How many times to call the model. With 0, the choice is greedy.
        gamma: The discount.
        priorities: [budget + 1, A], for the edges of each node in the order that nodes are made.
            The open edge of highest priority is closed next, so uniform draws give the paper's
            random search. None is best-first search, where an edge's priority is its value.
        place_of: Maps a state to a whole number from 0, such as its cell. A node whose place the
            search has visited gets no edges. With None, as in the paper, repeats are not noticed.

    Returns:
        The first action [] towards the best open edge or leaf, and the value [] of that edge or
        leaf. An edge wins a tie with a leaf, and otherwise the oldest wins.

    Example:
        action, _ = search(state, model, q_values, budget=5, gamma=0.99)
    """
    root_q = q_values(root)
    chex.assert_rank(root_q, 1)
    (num_actions,) = root_q.shape
    if priorities is not None:
        chex.assert_shape(priorities, (budget + 1, num_actions))

    def place(state: Any) -> jax.Array:
        return jnp.int32(_NOWHERE if place_of is None else place_of(state))

    def expand(tree: _Nodes, index: jax.Array) -> tuple[_Nodes, None]:
        is_open = tree.edge_values > _ABSENT
        order = tree.edge_values if priorities is None else jnp.where(is_open, priorities, _ABSENT)
        row, action = jnp.divmod(jnp.argmax(order), num_actions)
        parent = jax.tree.map(lambda field: field[row], tree)
        state, reward, ended = model(parent.state, action)
        reward, discount = parent.reward + parent.discount * reward, parent.discount * gamma
        # Once every edge is closed, the remaining steps make nodes with no edges and no value.
        exists = is_open.any()
        goes_on = exists & ~ended
        if place_of is not None:
            goes_on &= (tree.place != place(state)).all()
        child = _Nodes(
            state=state,
            reward=reward,
            discount=discount,
            first_actions=jnp.full(num_actions, parent.first_actions[action]),
            edge_values=jnp.where(goes_on, reward + discount * q_values(state), _ABSENT),
            leaf_value=jnp.where(exists & ended, reward, _ABSENT),
            place=jnp.where(goes_on, place(state), _NOWHERE),
        )
        tree = tree._replace(edge_values=tree.edge_values.at[row, action].set(_ABSENT))
        return jax.tree.map(lambda field, new: field.at[index].set(new), tree, child), None

    zero, one, absent = jnp.array([0, 1, _ABSENT], root_q.dtype)
    first = _Nodes(root, zero, one, jnp.arange(num_actions), root_q, absent, place(root))
    tree = jax.tree.map(lambda field: jnp.repeat(jnp.asarray(field)[None], budget + 1, 0), first)
    tree = tree._replace(edge_values=tree.edge_values.at[1:].set(_ABSENT))
    tree, _ = jax.lax.scan(expand, tree, jnp.arange(1, budget + 1))

    values = jnp.append(tree.edge_values, tree.leaf_value)
    actions = jnp.append(tree.first_actions, tree.first_actions[:, 0])
    return actions[jnp.argmax(values)], values.max()
