"""Put an agent under another's rules, and hand it a moment of the other's episode."""

import dataclasses
from typing import Any

from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.envs import EnvSpec
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.evaluation.plan import plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.tasks import State, Task


def under_rules(agent: Agent, env: EnvSpec) -> Agent:
    """The agent in this environment, with the observations that it was made for."""
    own: Any = agent.env
    require(
        own.family == env.family and own.id in ("", env.id),
        f"{agent.name} plays {own.id or 'Atari'}, and not {env.id}",
    )
    if isinstance(env, AtariSpec):
        if env.protocol.full_action_space and own.id:
            agent = with_every_action(agent)
        return dataclasses.replace(agent, env=env.with_options({"recipe": own.recipe}))
    features = {"features": own.features} if hasattr(own, "features") else {}
    return dataclasses.replace(agent, env=dataclasses.replace(env, **features))  # type: ignore[type-var]


def with_every_action(agent: Agent) -> Agent:
    """An Atari agent that plays as before, in the full set of actions."""
    if agent.protocol.full_action_space:
        return agent
    names = agent.env.action_names
    chosen = [names[a] if isinstance(a, int) else a for a in agent.action_map or range(len(names))]
    full = agent.env.with_options({"full_action_space": True})
    return dataclasses.replace(agent, env=full, action_map=tuple(chosen))


def take_over(
    agent: Agent,
    episode: Episode,
    step: int,
    *,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Episode:
    """Let an agent play on from a moment of a stored episode, which may be another agent's.

    It plays under the episode's rules, and sees the game in its own way. If it has a memory, it
    first watches all that came before.

    Args:
        agent: The one that takes over.
        episode: One of a result's `episodes`.
        step: The first step at which the agent chooses the action.
        seed: Decides the luck and the agent's draws from there on. By default, the episode's own.
        max_steps: Stop after this many steps.

    Returns:
        What followed. Its row 0 is `step`.

    Example:
        >>> import jaxrl
        >>> first = jaxrl.load_agent("demo-breakout")
        >>> stored = jaxrl.evaluate_agent(first, samples=1, max_steps=40)
        >>> jaxrl.take_over(jaxrl.load_agent("tvf-breakout"), stored.episodes[0], 30).length
        10
    """
    if episode.setup is None:
        raise InputError("this episode does not say which environment it is of")
    require(
        0 <= step < episode.length,
        f"the episode has steps 0 to {episode.length - 1}, so no step {step}",
    )
    require(max_steps is None or max_steps >= 1, f"max_steps must be at least 1, got {max_steps}")
    require(seed is None or 0 <= seed < 2**63, f"seed must be from 0 to 2^63 - 1, got {seed}")
    episode.setup.check_fingerprint()
    plan = plan_evaluation(under_rules(agent, episode.setup.env), EvaluationSettings(samples=1))
    with Engine(Execution(workers=1)) as engine:
        player, state = plan.player(engine), State(episode.index, step)
        origin = player.reach({episode.index: episode}, [state])[state]
        chosen = episode.seed if seed is None else seed
        task = Task(index=episode.index, seed=chosen, origin=origin, max_steps=max_steps)
        (played,) = player.play([task], 1, plan.detail)
    return played.episode
