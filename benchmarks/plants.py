"""Agents with a planted weakness, for `benchmarks.causes` and the tests of the diagnosis."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxrl
from jaxrl import Agent

_CHICKEN_HEIGHT, _CARS = 14, 108  # Addresses in Freeway's RAM.


def _wrapped(agent: Agent, name: str, function: Callable[..., Any], carry: Any = None) -> Agent:
    """`function(outputs, observations, *carry)`, where `outputs` is the agent's own function."""

    def apply(params: Any, observations: Any, *memory: Any) -> Any:
        return function(lambda seen: agent.apply(params, seen, ())[0].logits, observations, *memory)

    kept = {name: getattr(agent, name) for name in ("env", "outputs", "bounds", "temperature")}
    name = f"{agent.name}, {name}"
    return Agent.from_function(apply, agent.params, initial_carry=carry, name=name, **kept)


def _counter(size: int) -> Any:
    return jnp.zeros(size, jnp.int32)


def shunning(agent: Agent, actions: Sequence[int], by: float = 1e9) -> Agent:
    """With the default, as with a mask, nothing is left of those actions' own logits."""
    shift = by * np.isin(np.arange(agent.num_actions), actions).astype(np.float32)
    return _wrapped(agent, "shunning", lambda outputs, seen: outputs(seen) - shift)


def weak(agent: Agent, dimension: int, scale: float) -> Agent:
    def function(outputs: Any, seen: Any) -> Any:
        return outputs(seen).at[:, dimension].multiply(scale)

    return _wrapped(agent, "weak", function)


def blind(agent: Agent, where: Any, value: float = 0) -> Agent:
    hidden = np.zeros(agent.observation_shape, bool)
    hidden[where] = True
    fill = np.array(value, agent.env.observation.dtype)
    return _wrapped(agent, "blind", lambda outputs, seen: outputs(jnp.where(hidden, fill, seen)))


def erratic(agent: Agent, start: int, stop: int) -> Agent:
    """It plays at random from step `start` up to `stop`."""

    def function(outputs: Any, seen: Any, step: Any) -> Any:
        own = outputs(seen)
        noise = 2 * jnp.sin(1e3 * own + step[:, None]) * (agent.temperature == 0)
        return jnp.where(((start <= step) & (step < stop))[:, None], noise, own), step + 1

    return _wrapped(agent, "erratic", function, _counter)


def delayed(agent: Agent, steps: int) -> Agent:
    """Its outputs wait in its memory."""
    size = agent.apply(
        agent.params, np.zeros((1, *agent.observation_shape), agent.env.observation.dtype), ()
    )[0].logits.shape[1]

    def function(outputs: Any, seen: Any, queue: Any) -> Any:
        return queue[:, 0], jnp.concatenate([queue[:, 1:], outputs(seen)[:, None]], axis=1)

    return _wrapped(agent, "delayed", function, lambda count: jnp.zeros((count, steps, size)))


def stale(agent: Agent) -> Agent:
    """It has no memory, and sees its stack of four pictures without the newest."""
    return _wrapped(agent, "stale", lambda outputs, seen: outputs(seen[:, np.array([0, 0, 1, 2])]))


def idle(agent: Agent, start: int) -> Agent:
    """It does nothing from step `start` on."""

    def function(outputs: Any, seen: Any, step: Any) -> Any:
        nothing = -1e9 * (jnp.arange(agent.num_actions) > 0)
        return jnp.where((step >= start)[:, None], nothing, outputs(seen)), step + 1

    return _wrapped(agent, "idle", function, _counter)


def standing(hopper: Agent) -> Agent:
    """A Hopper that holds its joints still, until something sets it moving."""

    def function(outputs: Any, seen: Any, moving: Any) -> Any:
        own, joints, speeds = outputs(seen), seen[:, 2:5], seen[:, 8:11]
        stand = own.at[:, :3].set(-3 * (joints + jnp.array([0.03, 0.03, -0.03])) - 0.05 * speeds)
        moving |= jnp.abs(speeds).max(axis=1) > 2
        return jnp.where(moving[:, None], own, stand), moving

    return _wrapped(hopper, "standing", function, lambda count: jnp.zeros(count, bool))


def freeway() -> Agent:
    """A script that reads RAM. It goes up, and waits while a car is near in the next lane."""

    def logits(params: Any, ram: Any) -> Any:
        ram = ram.reshape(len(ram), -1).astype(jnp.float32)
        lane = jnp.clip((ram[:, _CHICKEN_HEIGHT] - 6) // 16, 0, 9).astype(jnp.int32)
        car = ram[jnp.arange(len(ram)), _CARS + lane]
        danger = jnp.abs(car - jnp.where(lane < 5, 38, 54)) < 12
        return jnp.stack([8.0 * danger, jnp.full(len(ram), 4.0), jnp.zeros(len(ram))], axis=1)

    return jaxrl.Agent.from_function(
        logits, {}, game="Freeway", recipe="ram", outputs="logits", name="freeway-script"
    )
