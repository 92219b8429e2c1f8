"""Demonstrations by an expert that is made to repeat itself, so that copying pays."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.translating import in_jax_if_possible
from jaxrl.data.result import Result
from jaxrl.errors import require
from jaxrl.evaluation.run import evaluate_agent
from jaxrl.settings import check_range
from jaxrl.studies.imitation.config import check_inertia

MAX_STEPS = 10**7
_FIRST_EPISODES = 8


def with_inertia(expert: Agent, inertia: float) -> Agent:
    """The greedy expert, with `inertia` added to the logit of the action that it last chose."""
    check_inertia(inertia)
    expert = dataclasses.replace(expert, temperature=0.0, epsilon=0.0, value_meaning=None)
    if not inertia:
        return expert
    expert = in_jax_if_possible(expert)
    require(
        not (expert.on_host or expert.needs_keys),
        f"inertia needs a network that runs in JAX and draws no noise, unlike {expert.name}'s",
    )
    kept = {name: getattr(expert, name) for name in ("game", "protocol", "recipe", "warnings")}
    return Agent.from_function(
        functools.partial(_choose, expert, inertia),
        expert.params,
        # Before the first step there is no last action, and -1 has no one-hot.
        initial_carry=lambda size: (expert.initial_carry(size), jnp.full(size, -1, jnp.int32)),
        name=f"{expert.name} with inertia {inertia:g}",
        temperature=0.0,
        **kept,
    )


def _choose(
    expert: Agent, inertia: float, params: Any, observations: jax.Array, carry: Any
) -> tuple[jax.Array, Any]:
    memory, last = carry
    prediction, memory = expert.apply(params, observations, memory)
    logits = prediction.logits + inertia * jax.nn.one_hot(last, prediction.logits.shape[1])
    return logits, (memory, logits.argmax(axis=1).astype(jnp.int32))


def demonstrate(
    expert: Agent, output: files.PathLike, *, inertia: float, steps: int, **evaluation: Any
) -> Result:
    """Play whole episodes, into an ordinary result, until they hold `steps` steps."""
    check_range("steps", steps, least=1, most=MAX_STEPS)
    agent, samples = with_inertia(expert, inertia), _FIRST_EPISODES
    while True:
        result = evaluate_agent(agent, samples=samples, output=output, **evaluation)
        if result.lengths.sum() >= steps:
            return result
        samples = max(math.ceil(steps / result.lengths.mean()), samples + 1)
