"""The other ways in which an agent may have been meant to play."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxrl.agents.agent import Agent
from jaxrl.agents.trials import real_observations
from jaxrl.envs import Box
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.atari_readings import other_readings
from jaxrl.errors import InputError
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings

_USUAL_EPSILON = 0.05  # DQN's, which frees a greedy agent from loops.
_BOUNDS = {
    "clip": "actions clipped to their bounds",
    "stretch": "actions stretched from ±1 onto their bounds",
    "tanh": "actions squashed by tanh",
}


class Reading(NamedTuple):
    kind: str  # What differs, such as `frame skip`.
    description: str
    setting: str  # How a user asks for it: flags, or keywords of `Agent`.
    changes: dict[str, Any]  # For `dataclasses.replace`.


def other_plans(plan: Plan) -> Iterator[tuple[Reading, Plan]]:
    """Each reading that can be played, and is not the same as an earlier one."""
    known = [_identity(plan)]
    for reading in _readings(plan.agent):
        try:
            other = changed(plan, **reading.changes)
        except InputError:  # The network does not fit it, so that is not how it was trained.
            continue
        if (identity := _identity(other)) not in known:
            known.append(identity)
            yield reading, other


def changed(plan: Plan, **changes: Any) -> Plan:
    settings = EvaluationSettings(seed=plan.setup.seed, precision=plan.setup.precision)
    other = plan_evaluation(dataclasses.replace(plan.agent, **changes), settings)
    if "env" in changes:  # Another backend may be needed.
        return other
    return dataclasses.replace(other, backend=plan.backend)


def _identity(plan: Plan) -> Any:
    """Recipes that make the same pictures of a game count as one."""
    env = plan.setup.env
    if not isinstance(env, AtariSpec) or env.recipe.preprocess:
        return plan.setup
    any_pixels = dataclasses.replace(env, recipe=AtariSpec().recipe)
    return dataclasses.replace(plan.setup, env=any_pixels), real_observations(env).tobytes()


def _readings(agent: Agent) -> Iterator[Reading]:
    """Those that need the network to be compiled anew come last."""
    yield from _action_rules(agent)
    if isinstance(agent.env, AtariSpec):
        for kind, description, env, setting in other_readings(agent.env):
            yield Reading(kind, description, setting, {"env": env})
        if agent.is_recurrent:
            clears = not agent.life_clears_carry
            description = f"the carry {'cleared' if clears else 'kept'} at a lost life"
            yield _by_keywords("memory", description, life_clears_carry=clears)
    if isinstance(agent.env.actions, Box):
        for bounds, description in _BOUNDS.items():
            is_unit = {*agent.env.actions.low, *agent.env.actions.high} == {-1, 1}
            if bounds != "stretch" or not is_unit:
                yield _by_keywords("bounds", description, bounds=bounds)
    observation = agent.env.observation
    if observation.dtype == "uint8":
        if agent.divide_by not in (None, 1):
            yield _by_keywords("pixel scale", "pixels from 0 to 255", divide_by=1)
        yield _by_keywords("pixel scale", "pixels from 0 to 1", divide_by=255)
    if sum(size > 1 for size in observation.shape) == 3:
        last = not agent.channels_last
        description = f"channels {'last' if last else 'first'}"
        yield _by_keywords("channel order", description, channels_last=last)
    if agent.module_mode is not None:
        mode = "train" if agent.module_mode == "eval" else "eval"
        yield _by_keywords("module mode", f"the module in {mode} mode", module_mode=mode)


def _by_keywords(kind: str, description: str, **changes: Any) -> Reading:
    setting = ", ".join(f"{name}={value!r}" for name, value in changes.items())
    return Reading(kind, description, setting, changes)


def _action_rules(agent: Agent) -> Iterator[Reading]:
    rules: dict[str, tuple[float, float]] = {"the best action": (0, 0)}
    is_continuous = isinstance(agent.env.actions, Box)
    width = agent.checked.runner.shapes.prediction.logits.shape[-1]
    has_spread = width > agent.num_actions if is_continuous else agent.checked.outputs != "action"
    if has_spread:
        rules["sampled actions"] = 1, 0
    if not is_continuous and agent.temperature == 0:
        rules[f"the best action, with ε = {_USUAL_EPSILON}"] = 0, _USUAL_EPSILON
    for description, (temperature, epsilon) in rules.items():
        changes = {"temperature": temperature, "epsilon": epsilon}
        flags = (f"--{name} {to}" for name, to in changes.items() if getattr(agent, name) != to)
        yield Reading("action rule", description, " ".join(flags), changes)
