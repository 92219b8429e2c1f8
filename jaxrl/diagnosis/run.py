"""`diagnose`: evaluate an agent, study its failures, and write the page."""

import dataclasses
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.uniform import Uniform
from jaxrl.audit.failures import Failure, Stakes
from jaxrl.data.result import Result, load_result
from jaxrl.data.setup import is_result
from jaxrl.data.summary import SUMMARY, stored_summary, write_summary
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.findings import findings
from jaxrl.diagnosis.investigation import FORMAT, Investigation, describe_failures
from jaxrl.diagnosis.robustness import measure_robustness, variations
from jaxrl.diagnosis.settings import BUDGET_PER_ACTION, DEFAULT_SAMPLES, DiagnosisSettings
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.evaluation import stored
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.evaluation.summary import notes_on
from jaxrl.importers.load import load_agent
from jaxrl.media.words import counted
from jaxrl.progress import duration
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.settings import to_plain

PAGE = "diagnosis.html"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
    """A result whose summary also says where the agent failed. `print` it for the findings."""

    def __repr__(self) -> str:
        return "\n".join(self.summary["diagnosis"]["findings"])

    @property
    def failures(self) -> list[dict[str, Any]]:
        """Each has `episode`, `step`, `last_chance` and `rescue`, among other keys."""
        return self.summary["failures"]

    @property
    def page(self) -> Path:
        """The self-contained HTML page."""
        return self.folder / PAGE


def diagnose(
    subject: Agent | Result | files.PathLike | None = None,
    output: files.PathLike | None = None,
    *,
    agent: Agent | files.PathLike | None = None,
    samples: int | None = None,
    look_back: int = DiagnosisSettings.look_back,
    budget: int | None = None,
    futures: int = DiagnosisSettings.futures,
    clips: int = DiagnosisSettings.clips,
    robustness: int = DiagnosisSettings.robustness,
    backend: str = "auto",
    device: str = Execution.device,
    workers: int | None = None,
    envs: int | None = None,
    progress: bool = False,
    **evaluation: Any,
) -> Diagnosis:
    """Find where an agent fails, and the last moment at which each failure could be avoided.

    Args:
        subject: An agent or its checkpoint, or a stored result or its folder.
        output: A folder for the result and its page. A diagnosis resumes from it. Without one, a
            temporary folder lasts as long as the diagnosis does.
        agent: A stored result's weights, where it does not name a file that is safe to read.
        samples: Episodes. By default 8, or all that are stored.
        look_back: How many steps before a failure to search.
        budget: Steps of play for each failure's search. By default 5,000 for each action.
        futures: The agent's own futures that tell luck from habit.
        clips: How many of the worst failures to film.
        robustness: Episodes to play under each of the other rules. 0 skips that.
        backend: The emulator, as in `evaluate_agent`.
        device: Where the network runs, as in `evaluate_agent`.
        workers: How many cores to use. It changes no finding.
        envs: Games per worker.
        progress: Print an estimate, and show progress.
        evaluation: `seed`, `game`, `protocol`, `max_steps`, `temperature`, `epsilon` and
            `precision`, as in `evaluate_agent`. A stored result has its own.

    Returns:
        A `Result` that also has `failures`, and the path of its `page`.
    """
    settings = DiagnosisSettings(
        look_back=look_back, budget=budget, futures=futures, clips=clips, robustness=robustness
    )
    execution = Execution(device=device, workers=workers, envs=envs)
    folder = None if output is None else Path(output).expanduser()
    plan = _plan(subject, agent, folder, samples, backend, evaluation)
    require(plan.agent.recipe, f"diagnose takes Atari games alone, not {plan.setup.env.id}")
    settings = dataclasses.replace(
        settings,
        budget=budget or BUDGET_PER_ACTION * plan.agent.num_actions,
        robustness=min(robustness, plan.samples),
    )
    if progress:
        for note in notes_on(plan.agent):
            print(f"{plan.agent.name}: {note}", file=sys.stderr)
    with (
        Engine(execution) as engine,
        Engine(dataclasses.replace(execution, device="cpu")) as watchers_engine,
        evaluated(plan, engine, folder, progress=progress) as result,
    ):
        result = _diagnose_result(result, plan, settings, (engine, watchers_engine), progress)
        return Diagnosis(result.folder, result.setup, result.parts, result._owner)


def _plan(
    subject: Agent | Result | files.PathLike | None,
    agent: Agent | files.PathLike | None,
    output: Path | None,
    samples: int | None,
    backend: str,
    evaluation: dict[str, Any],
) -> Plan:
    """Settle what is to be played, and give `output` the episodes that are stored already."""
    if isinstance(subject, str | os.PathLike):
        path = Path(subject).expanduser()
        subject = load_result(path) if path.name == SUMMARY or is_result(path) else subject
    earlier = stored_summary(output) if output else None
    held = len(earlier.scores.episodes) if earlier else 0
    require(
        samples is None or not 0 < samples < held,
        f"{output} holds {held} episodes; to diagnose fewer, choose another folder",
    )
    if isinstance(subject, Result):
        given = [name for name, value in evaluation.items() if value not in (None, {})]
        require(
            not given,
            f"{subject.folder} has been played already, so its {', '.join(given)} cannot change",
        )
        if agent is not None and not isinstance(agent, Agent):
            agent = load_agent(agent, env=subject.setup.env)
        samples = max(len(subject.episodes), held) if samples is None else samples
        agent = agent or stored.find_agent(subject)
        plan = stored.plan_again(subject, agent, samples=samples, backend=backend)
        if output:
            stored.copy_episodes(subject, plan, output)
        return plan

    require(subject is None or agent is None, "--agent is for a stored result, not a checkpoint")
    if (chosen := agent if subject is None else subject) is None:
        raise InputError("give an agent or a stored result to diagnose")
    if not isinstance(chosen, Agent):
        chosen = load_agent(chosen, evaluation.get("game"))
    samples = held or DEFAULT_SAMPLES if samples is None else samples
    settings = EvaluationSettings.of(samples=samples, backend=backend, **evaluation)
    return plan_evaluation(chosen, settings, output=output)


def _diagnose_result(
    result: Result,
    plan: Plan,
    settings: DiagnosisSettings,
    engines: tuple[Engine, Engine],
    progress: bool,
) -> Result:
    started, episodes = time.perf_counter(), result.episodes
    stakes = Stakes.of(episodes)
    failures = [failure for episode in episodes for failure in stakes.failures(episode)]
    investigation = make_investigation(result, plan, settings, stakes, engines)
    if progress:
        _print_estimate(investigation, failures, result, plan, settings)
    found = investigation.run(failures, progress=progress)
    described = describe_failures(found, episodes, plan.setup.value_meaning)
    diagnosis = {
        "format": FORMAT,
        "settings": to_plain(settings),
        "stakes": to_plain(stakes),
        "deterministic": plan.is_deterministic,
        "steps_played": investigation.player.steps_played,
        "seconds": round(time.perf_counter() - started, 2),
        "robustness": [],
    }
    if settings.robustness:
        diagnosis["robustness"] = measure_robustness(
            result, plan, engines[0], samples=settings.robustness, progress=progress
        )
    parts = result.parts.adding(failures=to_plain(described), diagnosis=to_plain(diagnosis))
    parts = parts.adding(diagnosis=to_plain(diagnosis | {"findings": findings(parts.as_json())}))
    result = dataclasses.replace(result, parts=parts)
    write_summary(result.folder, parts)

    from jaxrl.diagnosis.exhibits import make_exhibits
    from jaxrl.diagnosis.page import as_page

    exhibits = make_exhibits(result, investigation.player, settings.clips, progress=progress)
    files.write_text(result.folder / PAGE, as_page(result, exhibits))
    return result


def make_investigation(
    result: Result,
    plan: Plan,
    settings: DiagnosisSettings,
    stakes: Stakes,
    engines: tuple[Engine, Engine],
) -> Investigation:
    setup, agent = plan.setup, plan.agent
    assert isinstance(setup.env, AtariSpec)
    screen = setup.env.seen_as(
        "dopamine", stack=1
    )  # An agent's input may hide it, or hold a clock.
    watching = dataclasses.replace(plan, setup=dataclasses.replace(setup, env=screen))
    onlooker = Agent(network=Uniform(agent.num_actions), params={}, env=screen)
    assert settings.budget is not None
    return Investigation(
        episodes=result.episodes,
        player=Brancher(
            agent=agent,
            make_lanes=plan.cloning_lanes,
            engine=engines[0],
            stakes=stakes,
            precision=setup.precision,
        ),
        watcher=Brancher(
            agent=onlooker,
            make_lanes=watching.cloning_lanes,
            engine=engines[1],
            stakes=stakes,
        ),
        folder=result.folder / "failures",
        look_back=settings.look_back,
        budget=settings.budget,
        futures=settings.futures,
        deterministic=plan.is_deterministic,
        max_steps=setup.env.max_steps,
    )


def _print_estimate(
    investigation: Investigation,
    failures: Sequence[Failure],
    result: Result,
    plan: Plan,
    settings: DiagnosisSettings,
) -> None:
    ips = result.summary.get("ips")

    def cost(steps: float) -> str:
        return f"{round(steps, -3):,.0f} steps" + (f" ({duration(steps / ips)})" if ips else "")

    found = investigation.stored(failures)
    if left := len(failures) - len(found):
        usual = investigation.steps_left(failures, found)
        most = investigation.steps_left(failures, found, share=1)
        print(
            f"{counted(left, 'failure')} to study: about {cost(usual)}, or {cost(most)} if no "
            "rescue is found.",
            file=sys.stderr,
        )
    if settings.robustness and not (result.folder / "robustness").exists():
        count = len(list(variations(plan)))
        steps = count * int(result.lengths[: settings.robustness].sum())
        print(f"Then {count} other sets of rules: about {cost(steps)}.", file=sys.stderr)
