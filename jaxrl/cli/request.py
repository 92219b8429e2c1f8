"""One whole run of the evaluate command: load, evaluate, audit, and write files or videos."""

import argparse
import dataclasses
import re
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl import files
from jaxrl.audit.store import audited_futures
from jaxrl.cli import flags
from jaxrl.cli.agent_flags import agent_from
from jaxrl.data.result import Result, load_result
from jaxrl.data.setup import is_result, read_setup
from jaxrl.errors import require
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.process import set_up_own_process

if TYPE_CHECKING:
    from jaxrl.evaluation.plan import Plan

Outcome = tuple[Result, list[Path]]  # With what was written.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    checkpoint: str
    output: Path | None
    mode: str | None  # eval, video, video_nt, or None for no mode word.
    samples: int | None
    episode: int | None
    fps: float
    steps: slice | None  # Of the video.
    exact_name: bool
    audit: bool
    args: argparse.Namespace  # With the flags of `flags.add_play`.
    auditing: Mapping[str, Any]  # For `plan_audit`.

    @property
    def films(self) -> bool:
        return self.mode in ("video", "video_nt")

    @property
    def branches(self) -> bool:
        return any(self.auditing[name] for name in ("mv_return_samples", "mv_states", "blunders"))

    @property
    def asks_for_audit(self) -> bool:
        return self.audit or self.branches or bool(self.auditing["rediscount"])

    @property
    def num_episodes(self) -> int:
        default = max(self.episode or 0, 0) + 1 if self.films else 64
        return default if self.samples is None else self.samples


def run_request(request: Request, execution: Execution) -> Outcome:
    require(request.films or request.episode is None, "--episode is for video and video_nt")
    require(request.films or not request.steps, "--steps is for video and video_nt")
    require(request.films or not request.exact_name, "--exact-name is for video and video_nt")
    require(
        not request.exact_name or request.episode is not None or request.num_episodes == 1,
        "--exact-name names one video; choose it with --episode",
    )
    if is_result(request.checkpoint):
        return _film_stored(request)
    started_at = time.perf_counter()
    set_up_own_process(execution)
    from jaxrl.audit.run import audit_result, plan_audit
    from jaxrl.evaluation.run import evaluated
    from jaxrl.rollout.engine import Engine

    with Engine(execution) as engine:
        engine.started_at = started_at
        plan = _plan(request)
        audit = None
        if request.asks_for_audit or (plan.setup.value_meaning and not request.films):
            audit = plan_audit(plan, **request.auditing)
        folder, video = _destinations(request, plan)
        with evaluated(plan, engine, folder, progress=True) as result:
            # A stored multiverse audit says more than the one that we would make unasked.
            stored = "audited_states" in (result.parts.additions.audit or ())
            if audit and (request.asks_for_audit or not stored):
                found = audit_result(result, plan, audit, engine, plots=bool(folder), progress=True)
                result = found.result
            engine.close()
            written = [folder] if folder else []
            if request.mode == "eval" and folder:
                written += _write_legacy(result, folder)
            if video:
                written += _film(request, result, video, range(plan.samples))
            return result, written


def _plan(request: Request) -> "Plan":
    from jaxrl.evaluation.plan import plan_evaluation
    from jaxrl.evaluation.settings import EvaluationSettings

    args, output = request.args, request.output
    if (
        request.checkpoint == "random"
        and not (args.game or args.env)
        and output
        and is_result(output)
    ):
        args.env = read_setup(output).env.id
    agent = agent_from(args, request.checkpoint)
    keywords = flags.play_keywords(args, agent)
    if request.mode == "video_nt" and agent.recipe and agent.recipe.time_limit:
        agent = dataclasses.replace(agent, recipe=dataclasses.replace(agent.recipe, hide_time=True))
        keywords["agent_from_file"] = False
    elif request.mode == "video_nt":
        agent = dataclasses.replace(agent, notes=(*agent.notes, "It has no time channel to zero."))
    # A dual agent's values take a second network, so it runs only if someone will see them.
    values = True if request.asks_for_audit else None
    if getattr(agent.network, "dual", False) and not (output or request.films or values):
        values = False
    settings = EvaluationSettings.of(
        samples=request.num_episodes, values=values, eval_horizons=args.eval_horizons, **keywords
    )
    plan = plan_evaluation(agent, settings, output=None if request.films else output)
    require(
        0 <= (request.episode or 0) < plan.samples,
        f"--episode must be from 0 to {plan.samples - 1}, got {request.episode}",
    )
    return plan


def _destinations(request: Request, plan: "Plan") -> tuple[Path | None, Path | None]:
    """The result's folder and the video's name, with every place checked before any play."""
    from jaxrl.evaluation.summary import notes_on

    if request.films:
        from jaxrl.audit.video.film import check_video_name, check_video_place

        video = check_video_name(request.output or _video_stem(plan.setup.env.id), request.fps)
        # A multiverse is costly, so it is kept beside the video, where it can resume.
        folder, made = video.with_suffix("") if request.branches else None, []
        check_video_place(video, request.exact_name)
    else:
        from jaxrl.evaluation.legacy import legacy_paths

        folder, video = request.output, None
        made = list(legacy_paths(folder)) if request.mode == "eval" and folder else []
    for path in made:
        files.check_writable(path)
    for note in notes_on(plan.agent):
        print(f"{plan.agent.name}: {note}", file=sys.stderr)
    return folder, video


def _film_stored(request: Request) -> Outcome:
    from jaxrl.audit.video.film import check_video_name, check_video_place

    source = request.checkpoint
    require(
        request.films,
        f"{source} is a stored result, not a checkpoint; film it with `video`, summarise it with "
        "`jaxrl report`, or give it as OUTPUT to extend it",
    )
    result = load_result(source, env=request.args.env)
    require(not request.branches, "new futures need the agent: give its checkpoint")
    require(
        not flags.changes_play(request.args) and request.args.seed in (None, result.setup.seed),
        f"{source} has been played already, so its settings cannot change; choose with --episode",
    )
    recipe = getattr(result.setup.env, "recipe", None)
    require(
        request.mode == "video" or not recipe or recipe.hide_time or not recipe.time_limit,
        "video_nt changes how the agent plays, so it needs the checkpoint, not a stored result",
    )
    video = check_video_name(request.output or _video_stem(result.setup.env.id), request.fps)
    check_video_place(video, request.exact_name)
    return result, _film(request, result, video, range(request.num_episodes))


def _video_stem(env_id: str) -> Path:
    return Path(re.sub(r"[^-\w]", "-", env_id))


def _film(request: Request, result: Result, video: Path, episodes: range) -> list[Path]:
    from jaxrl.audit.video.film import write_video

    chosen = episodes if request.episode is None else [request.episode]
    return [
        write_video(
            result,
            index,
            video,
            fps=request.fps,
            rediscount=request.auditing["rediscount"],
            steps=request.steps or slice(None),
            exact_name=request.exact_name,
            numbered=index > 0 or len(chosen) > 1,
            progress=True,
        )
        for index in chosen
    ]


def _write_legacy(result: Result, output: Path) -> tuple[Path, Path]:
    from jaxrl.evaluation.legacy import legacy_paths, write_legacy_files

    meaning = result.setup.value_meaning
    horizons = np.arange(1, min(result.setup.env.max_steps, 27_000) + 1)

    def return_samples(index: int) -> dict[int, np.ndarray]:
        if meaning is None:
            return {}
        return {
            step: futures.returns(None, meaning.gamma, horizons).astype(np.float32)
            for step, futures in audited_futures(result, index).items()
        }

    write_legacy_files(result, output, return_samples)
    return legacy_paths(output)
