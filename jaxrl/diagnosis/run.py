"""`diagnose`: evaluate an agent, find the causes of its failures, and write the page."""

import dataclasses
import os
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.audit.failures import Failure, Rule, Stakes
from jaxrl.data.diagnosis_summary import FORMAT, DiagnosisSummary
from jaxrl.data.result import Result, load_result
from jaxrl.data.setup import is_result
from jaxrl.data.summary import SUMMARY, held_episodes, write_summary
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes.search import COST, Causes, default_trials, find_causes, stored_causes
from jaxrl.diagnosis.findings import findings
from jaxrl.diagnosis.investigation import Investigation, describe_failures
from jaxrl.diagnosis.robustness import measure_robustness, variations
from jaxrl.diagnosis.settings import BUDGET_PER_ACTION, DEFAULT_SAMPLES, DiagnosisSettings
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
    """A result whose summary also says why the agent failed. `print` it for the findings."""

    def __repr__(self) -> str:
        texts = [cause["text"] for cause in self.causes]
        return "\n".join([*texts, *self.summary["diagnosis"]["findings"]])

    @property
    def causes(self) -> list[dict[str, Any]]:
        """The confirmed ones, most costly first. Each has `kind`, `text` and `evidence`."""
        return self.summary["diagnosis"]["causes"]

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
    failure: Rule = DiagnosisSettings.failure,
    trials: int | None = None,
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
    """Find why an agent fails, and the last moment at which each failure could be avoided.

    Args:
        subject: An agent or its checkpoint, or a stored result or its folder.
        output: A folder for the result, its page and its figures. A diagnosis resumes from it.
            Without one, a temporary folder lasts as long as the diagnosis does.
        agent: A stored result's weights, where it does not name a file that is safe to read.
        samples: Episodes whose failures are searched. By default 8, or all that are stored.
        failure: What counts as one: `end`, `penalised-end`, `penalty` or `lost-return`. By default
            it is the environment's own rule, or else lost return.
        trials: Episodes in which to seek causes. By default four for each sample, up to 32, or up
            to four times as many if they are short. 0 skips that.
        look_back: How many steps before a failure to search.
        budget: Steps of play for each failure's search. By default 5,000 for each action.
        futures: The agent's own futures that tell luck from habit.
        clips: How many of the worst failures to film. With 0, no cause is filmed either.
        robustness: Episodes to play under each of the other rules. 0 skips that.
        backend: The emulator, as in `evaluate_agent`.
        device: Where the network runs, as in `evaluate_agent`.
        workers: How many cores to use. It changes no finding.
        envs: Games per worker.
        progress: Print an estimate, and show progress.
        evaluation: `seed`, `env`, `max_steps`, `temperature`, `epsilon` and the other settings of
            `evaluate_agent`. A stored result has its own.

    Returns:
        A `Result` that also has `causes`, `failures`, and the path of its `page`.
    """
    settings = DiagnosisSettings(
        failure=failure,
        trials=trials,
        look_back=look_back,
        budget=budget,
        futures=futures,
        clips=clips,
        robustness=robustness,
    )
    execution = Execution(device=device, workers=workers, envs=envs)
    folder = None if output is None else Path(output).expanduser()
    plan = _plan(subject, agent, folder, samples, backend, evaluation)
    plan.cloning_lanes  # noqa: B018  # It refuses an environment that cannot be cloned.
    if progress:
        for note in notes_on(plan.agent):
            print(f"{plan.agent.name}: {note}", file=sys.stderr)
    with Engine(execution) as engine, evaluated(plan, engine, folder, progress=progress) as result:
        result = _diagnose_result(result, plan, settings, engine, progress)
        return Diagnosis(result.folder, result.setup, result.parts, result._owner)


def load_for(checkpoint: files.PathLike, evaluation: Mapping[str, Any]) -> Agent:
    """Load an agent for the environment that the keywords of an evaluation name."""
    return load_agent(checkpoint, evaluation.get("game"), env=evaluation.get("env"))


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
    held = held_episodes(output)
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
        chosen = load_for(chosen, evaluation)
    samples = held or DEFAULT_SAMPLES if samples is None else samples
    settings = EvaluationSettings.of(samples=samples, backend=backend, **evaluation)
    return plan_evaluation(chosen, settings, output=output)


def _diagnose_result(
    result: Result, plan: Plan, settings: DiagnosisSettings, engine: Engine, progress: bool
) -> Result:
    started, episodes = time.perf_counter(), result.episodes
    stakes = Stakes.of(episodes, plan.setup.env, settings.failure)
    failures = [failure for episode in episodes for failure in stakes.failures(episode)]
    player = Brancher.of(plan, engine, stakes)
    trials = default_trials(result.lengths) if settings.trials is None else settings.trials
    settings = dataclasses.replace(
        settings,
        trials=trials,
        budget=settings.budget or BUDGET_PER_ACTION * len(player.controls.choices),
        robustness=min(settings.robustness, plan.samples),
    )
    investigation = make_investigation(result, player, settings)
    causes_file = investigation.folder / f"causes-{trials}.json"
    causes = stored_causes(causes_file) if trials else Causes()
    if progress:
        _print_estimate(investigation, failures, result, plan, settings, causes is None)
    if causes is None:
        causes = find_causes(plan, player, trials, result, progress=progress)
        files.write_json(causes_file, causes)
    found = investigation.run(failures, progress=progress)
    rows = describe_failures(found, episodes, plan.setup.value_meaning)
    robustness = []
    if settings.robustness:
        robustness = measure_robustness(
            result, plan, player, samples=settings.robustness, progress=progress
        )
    summary = DiagnosisSummary(
        format=FORMAT,
        causes=[each.cause for each in causes.found],
        findings=findings(
            rows, robustness, result.scores.tolist(), stakes, deterministic=plan.is_deterministic
        ),
        settings=to_plain(settings),
        stakes=to_plain(stakes),
        deterministic=plan.is_deterministic,
        steps_played=player.steps_played,
        seconds=round(time.perf_counter() - started, 2),
        repairs=causes.repairs if trials else None,
        untested=causes.untested,
        robustness=robustness,
    )
    result = dataclasses.replace(
        result, parts=result.parts.adding(failures=rows, diagnosis=summary)
    )

    from jaxrl.diagnosis.illustrating import illustrate
    from jaxrl.diagnosis.page import as_page

    exhibits = illustrate(result, causes.found, player, settings.clips, progress=progress)
    with_clips = [
        msgspec.structs.replace(
            cause,
            evidence=msgspec.structs.replace(
                cause.evidence, clip=exhibit.clip and f"clips/{exhibit.clip.name}"
            ),
        )
        for cause, exhibit in zip(summary.causes or (), exhibits.causes, strict=True)
    ]
    parts = result.parts.adding(diagnosis=msgspec.structs.replace(summary, causes=with_clips))
    result = dataclasses.replace(result, parts=parts)
    write_summary(result.folder, parts)
    files.write_text(result.folder / PAGE, as_page(result, stakes, exhibits))
    return result


def make_investigation(
    result: Result, player: Brancher, settings: DiagnosisSettings
) -> Investigation:
    assert settings.budget is not None
    env, stakes = result.setup.env, player.stakes
    # What is stored holds for one meaning of failure, and lost return's depends on the episodes.
    name = "failures" if settings.failure == "auto" else f"failures-{settings.failure}"
    if stakes.window:
        name += f"-{stakes.window}x{stakes.floor:.6g}"
    return Investigation(
        episodes=result.episodes,
        player=player,
        folder=result.folder / name,
        look_back=settings.look_back,
        budget=settings.budget,
        futures=settings.futures,
        cap=None if env.ends_at_limit else env.max_steps,
    )


def _print_estimate(
    investigation: Investigation,
    failures: Sequence[Failure],
    result: Result,
    plan: Plan,
    settings: DiagnosisSettings,
    seeks_causes: bool,
) -> None:
    work = {}
    if seeks_causes and settings.trials:
        work["causes"] = COST * settings.trials * result.lengths.mean()
    if steps := investigation.steps_left(failures, investigation.stored(failures)):
        work[counted(len(failures), "failure")] = steps
    if settings.robustness and not (result.folder / "robustness").exists():
        count = len(list(variations(plan)))
        work[f"{count} other sets of rules"] = count * result.lengths[: settings.robustness].sum()
    if work:
        total, ips = sum(work.values()), result.parts.speed.ips
        cost = f"{round(total, -3):,.0f} steps" + (f" ({duration(total / ips)})" if ips else "")
        print(f"To study: {', '.join(work)}. That takes about {cost}.", file=sys.stderr)
