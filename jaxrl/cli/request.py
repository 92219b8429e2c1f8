"""One whole run of `evaluate`, `audit` or `video`: load, play, audit, and write files or videos."""

import argparse
import contextlib
import dataclasses
import functools
import re
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxrl import files
from jaxrl.audit.settings import AuditSettings
from jaxrl.cli import flags
from jaxrl.cli.agent_flags import agent_keywords
from jaxrl.data.result import Result, load_result
from jaxrl.data.setup import is_result, read_setup
from jaxrl.data.summary import SUMMARY, held_episodes
from jaxrl.errors import require
from jaxrl.evaluation.settings import DEFAULT_SAMPLES, EvaluationSettings
from jaxrl.rollout.process import set_up_own_process

if TYPE_CHECKING:
    from jaxrl.agents.agent import Agent
    from jaxrl.audit.plan import AuditPlan
    from jaxrl.evaluation.plan import Plan


@dataclasses.dataclass(frozen=True, kw_only=True)
class Film:
    path: Path | None  # By default it is named after the environment.
    episode: int | None  # By default, each.
    fps: float
    steps: slice
    exact_name: bool
    hide_time: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    args: argparse.Namespace  # With the flags of `flags.add_play`, and `eval_horizons`.
    subject: str  # A checkpoint, or a stored result.
    output: Path | None = None  # The result's folder.
    samples: int | None = None
    default_samples: int = DEFAULT_SAMPLES  # Unless the folder holds some.
    audit: AuditSettings | None = None  # Without it, there is only an audit that costs no play.
    film: Film | None = None
    legacy_files: bool = False
    agent: str | None = None  # A stored result's weights.

    @property
    def stored(self) -> Path | None:
        path = Path(self.subject).expanduser()
        path = path.parent if path.name == SUMMARY else path
        return path if is_result(path) else None


class Outcome(NamedTuple):
    result: Result
    written: list[Path]
    remarks: list[str]  # On the audit: why it was left out, or was not stored.


def run_request(request: Request) -> Outcome:
    with contextlib.redirect_stdout(sys.stderr):  # A user's environment may print.
        return _run(request)


def _run(request: Request) -> Outcome:
    if request.stored and not request.audit:
        assert request.film is not None
        result = _open_stored(request)
        _check_stored_film(request.film, result)
        return Outcome(
            result, _film(request, result, _video_path(request.film, result.setup.env.id)), []
        )
    started_at, machine = time.perf_counter(), flags.machine_from(request.args)
    set_up_own_process(machine)
    from jaxrl.audit.run import audit_result
    from jaxrl.evaluation.legacy import legacy_paths, write_legacy_files
    from jaxrl.evaluation.run import evaluated
    from jaxrl.evaluation.summary import notes_on
    from jaxrl.rollout.engine import Engine

    with Engine(machine) as engine:
        engine.started_at = started_at
        plan, settings = _plan_stored(request) if request.stored else _plan_checkpoint(request)
        audit, remarks = _plan_audit(request, plan, settings)
        folder, video = request.output or request.stored, None
        if request.film:
            last = plan.samples - 1
            episode = request.film.episode or 0
            require(0 <= episode <= last, f"--episode must be from 0 to {last}, got {episode}")
            video = _video_path(request.film, plan.setup.env.id)
            if audit and audit.branches and not folder:
                folder = video.with_suffix("")  # A multiverse is costly, so it can resume there.
        for path in legacy_paths(folder) if request.legacy_files and folder else ():
            files.check_writable(path)
        for note in notes_on(plan.agent):
            print(f"{plan.agent.name}: {note}", file=sys.stderr)

        with evaluated(plan, engine, folder, progress=True) as result:
            earlier = result.parts.additions.audit
            # A stored multiverse says more than the audit that we would make unasked.
            if audit and (request.audit or not earlier or earlier.method == "realised"):
                formats = () if not folder else ("png", "pdf") if request.audit else ("png",)
                found = audit_result(result, plan, audit, engine, formats=formats, progress=True)
                result = found.result
                if request.audit and not found.is_stored:
                    remarks.append(
                        f"{folder} holds a larger audit, which this one does not replace."
                    )
            elif earlier:
                remarks = []
            engine.close()
            written = [folder] if folder else []
            if request.legacy_files and folder:
                write_legacy_files(result, folder, functools.partial(_return_samples, result))
                written += legacy_paths(folder)
            if video:
                written += _film(request, result, video)
            return Outcome(result, written, remarks)


def _plan_checkpoint(request: Request) -> tuple["Plan", AuditSettings | None]:
    from jaxrl.audit.run import without_values_for
    from jaxrl.evaluation.plan import plan_evaluation

    args, output, audit = request.args, request.output, request.audit
    resumed = read_setup(output) if output and is_result(output) else None
    if request.subject == "random" and resumed and not (args.game or args.env):
        args.env = resumed.env.id
    agent, keywords = _load(request)
    if audit:
        agent, audit = without_values_for(audit, agent)
    if request.film and request.film.hide_time:
        agent, keywords["agent_from_file"] = _without_time(agent), False
    # A dual agent's values take a second network, so it runs only if someone will see them.
    is_unseen = not (output or request.film or audit)
    samples = request.samples
    if samples is None:
        samples = held_episodes(output) or request.default_samples
    settings = EvaluationSettings.of(
        samples=samples,
        values=False if is_unseen and getattr(agent.network, "dual", False) else None,
        eval_horizons=args.eval_horizons or "debug",
        **keywords,
    )
    return plan_evaluation(agent, settings, output=output), audit


def _load(request: Request) -> tuple["Agent", dict]:
    """The agent, and its keywords for `EvaluationSettings`.

    An audit applies the flags for units itself, so that they can change within one folder.
    """
    from jaxrl.importers.load import load_agent

    args, loading = request.args, agent_keywords(request.args)
    units = loading.pop("value_units")
    agent = load_agent(request.subject, **loading, value_units=None if request.audit else units)
    if request.audit and units and not (agent.value_meaning or request.audit.critic):
        agent = load_agent(request.subject, **loading, value_units=units)
    keywords = flags.play_keywords(args, agent, with_units=not request.audit)
    return (dataclasses.replace(agent, name=args.name) if args.name else agent), keywords


def _without_time(agent: "Agent") -> "Agent":
    if agent.recipe and agent.recipe.time_limit:
        recipe = dataclasses.replace(agent.recipe, hide_time=True)
        return dataclasses.replace(agent, recipe=recipe)  # type: ignore[call-arg]
    return dataclasses.replace(agent, notes=(*agent.notes, "It has no time channel to zero."))


def _open_stored(request: Request) -> Result:
    args = request.args
    result = load_result(request.subject, env=args.env)
    require(
        not flags.changes_play(args) and args.seed in (None, result.setup.seed),
        f"{request.subject} has been played already, so its settings cannot change",
    )
    return result


def _plan_stored(request: Request) -> tuple["Plan", AuditSettings | None]:
    from jaxrl.evaluation import stored
    from jaxrl.importers.load import load_agent

    args, result = request.args, _open_stored(request)
    if request.film:
        _check_stored_film(request.film, result)
    if request.agent:
        agent = load_agent(request.agent, env=result.setup.env)
    else:
        agent = stored.find_agent(result)
    agent = dataclasses.replace(agent, name=args.name or result.parts.played.agent.name)
    samples = len(result.scores) if request.samples is None else request.samples
    plan = stored.plan_again(result, agent, samples=samples, backend=args.backend)
    if request.output:
        stored.copy_episodes(result, plan, request.output)
    horizons = args.eval_horizons or plan.eval_horizons
    return dataclasses.replace(plan, eval_horizons=horizons), request.audit


def _plan_audit(
    request: Request, plan: "Plan", settings: AuditSettings | None
) -> tuple["AuditPlan | None", list[str]]:
    """The audit that was asked for; or one that costs no play, if that would be right."""
    from jaxrl.audit.plan import is_realisable, plan_audit

    if settings:
        units = agent_keywords(request.args)["value_units"] | dict(settings.value_units)
        return plan_audit(plan, dataclasses.replace(settings, value_units=units)), []
    if request.film or not plan.agent.value_meaning:
        return None, []
    if is_realisable(plan):
        return plan_audit(plan, AuditSettings(futures=0)), []
    return None, ["To see whether its value predictions are true, use `jaxrl audit`."]


def _check_stored_film(film: Film, result: Result) -> None:
    recipe = getattr(result.setup.env, "recipe", None)
    require(
        not (film.hide_time and recipe and recipe.time_limit and not recipe.hide_time),
        "hiding the time changes how the agent plays, so it needs the checkpoint, not a result",
    )


def _video_path(film: Film, env_id: str) -> Path:
    from jaxrl.audit.video.film import check_video_name, check_video_place

    path = check_video_name(film.path or Path(re.sub(r"[^-\w]", "-", env_id)), film.fps)
    check_video_place(path, film.exact_name)
    return path


def _film(request: Request, result: Result, path: Path) -> list[Path]:
    from jaxrl.audit.video.film import write_video

    film = request.film
    assert film is not None
    chosen = range(request.samples or 1) if film.episode is None else [film.episode]
    return [
        write_video(
            result,
            index,
            path,
            fps=film.fps,
            rediscount=request.args.rediscount,
            steps=film.steps,
            exact_name=film.exact_name,
            numbered=index > 0 or len(chosen) > 1,
            progress=True,
        )
        for index in chosen
    ]


def _return_samples(result: Result, index: int) -> dict[int, np.ndarray]:
    """The audit's futures of one episode, as the original script's files have them."""
    from jaxrl.audit.store import audited_futures

    meaning = result.setup.value_meaning
    if meaning is None:
        return {}
    horizons = np.arange(1, min(result.setup.env.max_steps, 27_000) + 1)
    return {
        step: futures.returns(None, meaning.gamma, horizons).astype(np.float32)
        for step, futures in audited_futures(result, index).items()
    }
