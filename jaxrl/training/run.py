"""A training run in its folder: resuming, checkpoints, milestones and logs."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import json
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.checkpoint import save_agent
from jaxrl.audit.bias import value_bias
from jaxrl.envs import ArraySpec, Discrete, EnvSpec
from jaxrl.envs.atari import RECIPES, AtariSpec
from jaxrl.envs.naming import EnvName
from jaxrl.envs.spec import Unnamed
from jaxrl.errors import require, unknown
from jaxrl.evaluation.run import evaluate_agent
from jaxrl.importers.load import load_agent
from jaxrl.lanes import Lanes
from jaxrl.rollout.execution import Execution
from jaxrl.settings import to_plain
from jaxrl.training import logs, model
from jaxrl.training.collector import open_games
from jaxrl.training.driver import STATE_NAME, Advanced, Run
from jaxrl.training.plan import FORMAT, SCHEDULE_NAME, Plan, nearest_preset, plan_run, upgraded
from jaxrl.training.settings import PRESETS, Precision, TrainSettings
from jaxrl.training.state import sync
from jaxrl.training.trainer import Trainer, TrainState

AGENT_NAME = "agent.safetensors"


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """The trained agent, and the contents of the run's `summary.json`."""

    agent: Agent
    summary: dict[str, Any]  # What `summary.json` holds.


def train(
    game: EnvName | Lanes,
    output: files.PathLike,
    settings: TrainSettings | None = None,
    *,
    env_options: Mapping[str, Any] | None = None,
    samples: int | None = None,
    milestones: Sequence[int] | None = None,
    backend: str = "auto",
    device: str = "auto",
    precision: Precision = "tf32",
    workers: int | None = None,
    progress: bool = False,
) -> TrainResult:
    """Train an agent with PPO. Calling again resumes, and what is left out comes from the folder.

    Args:
        game: An Atari game, an id such as `Hopper-v5`, or anything else that `envs.env_spec`
            takes. It may also be `settings.num_envs` lanes of your own, which are not scored.
        output: The run's folder.
        settings: One of `PRESETS`, perhaps changed with `dataclasses.replace`. The default is
            `small` on Atari, and `control` elsewhere.
        env_options: The environment's own settings, as `--env-option` gives them.
        samples: Episodes to score the agent on, at each milestone and at the end. Default: 20.
        milestones: The steps at which to keep and score a checkpoint.
        backend: The simulator, where there is a choice.
        device: `cpu`, `gpu`, `tpu` or `gpu:N`. The default takes an accelerator if JAX has one.
        precision: Of the products in gradients. On a CPU, `tf32` is the same as `float32`.
        workers: Cores for simulating. The default is all of them.
        progress: Show progress on standard error.

    Returns:
        The trained agent, and the run's summary.
    """
    lanes, env = (game, None) if isinstance(game, Lanes) else (None, game)
    require(env is not None or not env_options, "env_options cannot change lanes of your own")
    require(
        settings is None or isinstance(settings, TrainSettings),
        f"settings must be a TrainSettings, such as PRESETS['control'], not {settings!r}",
    )
    scoring = {"samples": samples, "milestones": None if milestones is None else tuple(milestones)}
    scoring = {name: value for name, value in scoring.items() if value is not None}
    plan = plan_run(env, output, settings, env_options=env_options or {}, scoring=scoring)
    machine = Machine(Execution(device=device, workers=workers), backend, precision)
    return carry_out(plan, output, machine, lanes=lanes, progress=progress)


class Machine(NamedTuple):
    """How a run is computed. A resumed run may do so differently."""

    execution: Execution
    backend: str = "auto"
    precision: Precision = "tf32"


def carry_out(
    plan: Plan,
    output: files.PathLike,
    machine: Machine,
    *,
    lanes: Lanes | None = None,
    progress: bool = False,
) -> TrainResult:
    """Start or resume a run. A plan with no environment plays on `lanes`."""
    settings, (execution, backend, precision) = plan.settings, machine
    if precision not in get_args(Precision):
        raise unknown("precision", precision, get_args(Precision))
    if plan.env is None:
        env = _describe_lanes(lanes, settings)
        plan = dataclasses.replace(plan, scoring=dataclasses.replace(plan.scoring, samples=0))
    else:
        env, backend = plan.env, plan.env.choose_backend(backend)
    agent = model.new_agent(settings, env)
    if settings.start_from is not None and not Path(output, STATE_NAME).exists():
        agent = model.started_from(load_agent(settings.start_from), agent)
    # A resumed run keeps its name, though a later release might name its rules otherwise.
    name = next((log.name for log in Path(output).glob("tensorboard/*/")), name_run(env, settings))
    trainer = Trainer(dataclasses.replace(agent, name=name), settings, execution, precision)

    fixed = plan.fixed()

    def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
        return {"fingerprint": fixed["fingerprint"]} | upgraded(stored)  # Format 1 had none.

    with (
        files.claim_folder(output, fixed, upgrade=upgrade) as folder,
        contextlib.ExitStack() as stack,
    ):
        run = _resume(folder, trainer, plan)
        files.write_json(folder / SCHEDULE_NAME, plan.schedule())
        sync(*folder.glob("*.json"))
        if run.state.steps < settings.steps:
            opened = open_games(env, settings.num_envs, execution, backend)
            games = stack.enter_context(opened) if lanes is None else [lanes]
            run.state = trainer.begin(run.state, games)
        keep = functools.partial(_keep_milestone, run, trainer, plan.scoring.samples, execution)
        _play_out(run, trainer, settings, plan.scoring.milestones, keep, progress)
        agent = trainer.agent(run.state)
        summary = {
            "format": FORMAT,
            "name": agent.name,
            "game": agent.game,
            "checkpoint": AGENT_NAME,
            "steps": run.state.steps,
            "episodes": run.state.episodes,
            "milestones": run.notes["milestones"],
            "seconds": dict(trainer.watch.seconds),
            "notices": list(env.notices(machine.backend)),
        }
        save_agent(agent, folder / AGENT_NAME)
        files.write_json(folder / "summary.json", summary)
        sync(folder / AGENT_NAME, folder / "summary.json")
        return TrainResult(agent, summary)


def _describe_lanes(lanes: Lanes | None, settings: TrainSettings) -> EnvSpec:
    assert lanes is not None
    require(
        len(lanes) == settings.num_envs,
        f"got {len(lanes)} lanes, and num_envs is {settings.num_envs}",
    )
    seen = ArraySpec(lanes.observations.shape[1:], lanes.observations.dtype.name)
    return Unnamed(observation=seen, actions=Discrete(lanes.num_actions))


def _resume(folder: Path, trainer: Trainer, plan: Plan) -> Run[TrainState]:
    settings, scoring = plan.settings, plan.scoring
    run = Run(folder, trainer.init(), free_field="games")
    require(
        run.resumed or not (folder / AGENT_NAME).exists(),
        f"{folder} has lost its {STATE_NAME}, so it cannot resume; choose another folder",
    )
    steps, before = run.state.steps, run.state.steps - settings.batch_size
    require(
        settings.steps > before,
        f"{folder} was made with other settings: it has already taken {steps:,} steps, "
        f"not {settings.steps:,}",
    )
    trainer.watch.seconds.update(run.notes.get("seconds", {}))
    run.notes["seconds"] = trainer.watch.seconds
    # The command may ask for other milestones, or more samples, than it did when it stopped.
    scored = {row["step"]: row["samples"] for row in run.notes.setdefault("milestones", [])}
    reached = any(before < step <= steps for step in (*scoring.milestones, settings.steps))
    run.notes["milestone_due"] = reached and scored.get(steps, -1) < scoring.samples
    return run


def _play_out(
    run: Run[TrainState],
    trainer: Trainer,
    settings: TrainSettings,
    milestones: Sequence[int],
    on_milestone: Callable[[TrainState, int], None],
    progress: bool,
) -> None:
    scores: collections.deque[float] = collections.deque(maxlen=32)

    def advance(state: TrainState, step: int) -> Advanced:
        started = time.perf_counter()
        state, scalars = trainer.iterate(state)
        speed = settings.batch_size / (time.perf_counter() - started)
        scores.extend(trainer.latest_scores)
        score = f", score {statistics.fmean(scores):.1f}" if scores else ""
        status = f"{state.steps:,} steps{score}, {speed:,.0f} steps/s"
        return Advanced(state, state.steps, {**scalars, "Other/sps": speed}, status)

    def save_checkpoint(state: TrainState) -> None:
        save_agent(trainer.agent(state), run.folder / AGENT_NAME)
        trainer.watch.lap("saving")

    agent = trainer.agent(run.state)
    try:
        run.train(
            advance,
            step=run.state.steps,
            total=settings.steps,
            label=agent.game or "train",
            progress=progress,
            milestones=sorted(milestones),
            on_milestone=on_milestone,
            on_save=save_checkpoint,
            events=f"tensorboard/{agent.name}",
        )
    except FloatingPointError as error:
        raise FloatingPointError(
            f"{error}; {run.folder / AGENT_NAME} is the last good checkpoint, from step "
            f"{run.state.steps:,}. Try a lower --learning-rate in a new folder"
        ) from None


def _keep_milestone(
    run: Run[TrainState],
    trainer: Trainer,
    samples: int,
    execution: Execution,
    state: TrainState,
    step: int,
) -> None:
    agent, path = trainer.agent(state), f"milestones/step-{step:010d}.safetensors"
    save_agent(agent, run.folder / path)
    sync(run.folder / path)
    row: dict[str, Any] = {"step": step, "checkpoint": path, "samples": samples}
    if samples:
        result = evaluate_agent(
            agent, samples=samples, device=execution.device, workers=execution.workers
        )
        row |= {key: result.summary[key] for key in ("mean", "stderr", "ci95", "warnings")}
        # The values are those of the sampled policy, so greedy play says nothing of their bias.
        bias = value_bias(result) if agent.temperature == 1 else None
        row |= {"scores": result.scores.tolist(), "value_bias": bias}
        run.log.scalars(step, {"Performance/milestone": row["mean"]})
    run.notes["milestones"] = [*(r for r in run.notes["milestones"] if r["step"] != step), row]
    trainer.watch.lap("evaluating")


def name_run(env: EnvSpec, settings: TrainSettings) -> str:
    """The environment, the nearest preset, and the settings that differ from it."""
    is_atari = isinstance(env, AtariSpec)
    preset = nearest_preset(settings, is_atari)
    names = {recipe: name for name, recipe in RECIPES.items()}
    return logs.run_name(
        settings,
        PRESETS[preset],
        comment=f"{env.id}_{preset}" if env.id else preset,
        tags={
            "protocol": lambda rules: f"protocol={rules.name or _digest(rules)}",
            "recipe": lambda recipe: f"recipe={names.get(recipe) or _digest(recipe)}",
        },
        skip=["steps"] if is_atari else ["steps", "protocol", "recipe"],
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(to_plain(value)).encode()).hexdigest()[:6]
