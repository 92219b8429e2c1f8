"""Going on from a stored result: finding its weights, and taking over its episodes."""

import contextlib
import dataclasses
import shutil
from pathlib import Path

from jaxrl import files, own_code
from jaxrl.agents.agent import Agent
from jaxrl.data.episode_files import EpisodeReader
from jaxrl.data.result import Result
from jaxrl.data.setup import claim_result
from jaxrl.errors import InputError, require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.importers.load import bundled_agents, load_agent
from jaxrl.settings import differences, to_plain, with_unstored


def find_agent(result: Result) -> Agent:
    """The agent that a result names, if it can be read without running or fetching anything."""
    source, name = result.parts.played.agent.source, result.parts.played.agent.name
    advice = "name its checkpoint with --agent"
    # A built-in agent is known by its weights, since `--name` may have renamed it.
    built_in = [*bundled_agents(), "random"] if source is None else []
    for candidate in sorted(built_in, key=lambda each: each != name):
        with contextlib.suppress(InputError):  # It does not suit this environment.
            agent = load_agent(candidate, env=result.setup.env)
            if agent.sha256 == result.setup.agent_sha256:
                return agent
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
    return load_agent(source, env=result.setup.env)


def plan_again(result: Result, agent: Agent, *, samples: int, backend: str) -> Plan:
    """The plan that gave `result`. Refuses an agent other than the one that played it."""
    setup = result.setup
    other = f"{agent.name} is not the agent that played {result.folder}"
    advice = "name the right checkpoint with --agent"
    require(agent.sha256 == setup.agent_sha256, f"{other}: its weights differ; {advice}")
    settings = EvaluationSettings(
        samples=samples,
        seed=setup.seed,
        env=with_unstored(setup.env, agent.env),
        temperature=setup.temperature,
        epsilon=setup.epsilon,
        values=setup.value_meaning is not None,
        eval_horizons=result.parts.played.eval_horizons,
        backend=backend,
        precision=setup.precision,
        agent_from_file=True,
    )
    plan = plan_evaluation(agent, settings, output=result.folder)
    again = dataclasses.replace(plan.setup, own_settings_crc32=setup.own_settings_crc32)
    changed = differences(to_plain(setup), to_plain(again))
    require(not changed, f"{other} (the result's {'; '.join(changed[:4])}); {advice}")
    return plan


def copy_episodes(result: Result, plan: Plan, output: Path) -> None:
    with claim_result(output, plan.setup) as folder:
        for source in EpisodeReader(result.folder, result.setup).paths(plan.samples):
            if not (folder / source.name).exists():
                with files.atomic_path(folder / source.name) as temporary:
                    shutil.copyfile(source, temporary)
