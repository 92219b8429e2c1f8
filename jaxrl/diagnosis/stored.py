"""Diagnosing a stored result: finding its weights, and taking over its episodes."""

import dataclasses
import shutil
from pathlib import Path

from jaxrl import files, own_code
from jaxrl.agents.agent import Agent
from jaxrl.data.episode import episode_path
from jaxrl.data.result import SETTINGS, Result
from jaxrl.errors import InputError, require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.importers.load import bundled_agents, load_agent
from jaxrl.settings import differences, to_plain


def find_agent(result: Result) -> Agent:
    """The agent that a result names, if it can be read without running or fetching anything."""
    about = result.summary.get("agent", {})
    source, name = about.get("source"), about.get("name")
    advice = "name its checkpoint with --agent"
    if source is None and name in (*bundled_agents(), "random"):
        return load_agent(name, result.setup.game)
    if not isinstance(source, str):
        raise InputError(
            f"{result.folder} holds no weights and does not say where they are; {advice}"
        )
    require(
        not own_code.is_reference(source),
        f"{result.folder} was played by {source!r}, and a result never causes code to run; "
        + advice,
    )
    require(
        Path(source).is_absolute() and Path(source).is_file(),
        f"{result.folder} holds no weights, and {source!r} is not there; {advice}",
    )
    return load_agent(source, result.setup.game)


def plan_again(result: Result, agent: Agent, *, samples: int, backend: str) -> Plan:
    """The plan that gave `result`. Refuses an agent other than the one that played it."""
    setup = result.setup
    other = f"{agent.name} is not the agent that played {result.folder}"
    advice = "name the right checkpoint with --agent"
    require(agent.sha256 == setup.agent_sha256, f"{other}: its weights differ; {advice}")
    # A stored recipe has only the fingerprint of a user's own preprocessing.
    recipe = agent.recipe if agent.recipe == setup.recipe else setup.recipe
    plan = plan_evaluation(
        dataclasses.replace(agent, recipe=recipe, value_meaning=setup.value_meaning),
        samples=samples,
        seed=setup.seed,
        game=setup.game,
        protocol=setup.protocol,
        temperature=setup.temperature,
        epsilon=setup.epsilon,
        eval_horizons=result.summary.get("eval_horizons", "debug"),
        backend=backend,
        precision=setup.precision,
    )
    changed = differences(to_plain(setup), to_plain(plan.setup))
    require(not changed, f"{other} (the result's {'; '.join(changed[:4])}); {advice}")
    return plan


def copy_episodes(result: Result, plan: Plan, output: Path) -> None:
    with files.claim_folder(output, plan.setup, name=SETTINGS) as folder:
        for index in range(min(plan.samples, len(result.episodes))):
            source, copy = episode_path(result.folder, index), episode_path(folder, index)
            if source.is_file() and not copy.exists():
                with files.atomic_path(copy) as temporary:
                    shutil.copyfile(source, temporary)
