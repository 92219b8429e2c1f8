"""A small JAX environment with luck at every step, legal actions and both kinds of ending."""

import functools

import jax
import jax.numpy as jnp

from jaxrl.envs import from_functions

EDGE = 4


def reset(key):
    position = jax.random.randint(key, (), -1, 2)
    # `wind` starts as a plain int and becomes a float, and `key` is no plain array.
    state = {"position": position, "wind": 0, "key": key}
    return state, observe(state)


def step(state, action, key):
    wind = jax.random.normal(key)
    position = state["position"] + action - 1 + jnp.round(wind / 2).astype(int)
    state = state | {"position": position, "wind": wind}
    return state, observe(state), wind + 1, jnp.abs(position) >= EDGE


def observe(state):
    return {"position": state["position"], "wind": state["wind"]}


def legal(state):
    """It may not stand still in the middle."""
    return jnp.array([True, state["position"] != 0, True])


@functools.cache
def walk():
    return from_functions(reset, step, actions=3, max_steps=150, name="walk", legal=legal)
