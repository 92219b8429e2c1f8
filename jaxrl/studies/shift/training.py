"""One training run: its folder, logs, milestones, resuming and final evaluation."""

import contextlib
import math
import secrets
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.checkpoint import read_checkpoint, save_agent
from jaxrl.errors import require
from jaxrl.rollout.fused.programs import CPU_BATCH
from jaxrl.studies.shift import evaluation, results
from jaxrl.studies.shift.config import Config, run_path
from jaxrl.studies.shift.dqn import Learner, Totals, TrainState
from jaxrl.studies.shift.family import DIFFICULTIES, Family
from jaxrl.studies.shift.layouts import require_complete
from jaxrl.training.driver import STATE_NAME, Advanced, Run
from jaxrl.training.logs import RunLog

MILESTONES = (100_000, 200_000, 500_000, 10**6, 2 * 10**6, *range(5 * 10**6, 51 * 10**6, 5 * 10**6))
_MAIN_DIFFICULTY = 0.35
_UPDATES_BETWEEN_LOGS = 160


def train(
    family: Family,
    config: Config,
    output: files.PathLike,
    *,
    seed: int | None = None,
    comment: str = "",
    samples: int = 1000,
    progress: bool = False,
) -> tuple[Path, results.Evaluation]:
    """Train the DQN baseline, and evaluate it. The same call resumes, to the same weights.

    Args:
        family: The kind of world to train on.
        config: One of `PRESETS`, perhaps changed with `dataclasses.replace`.
        output: The run's folder is `output/game/method/tags/seed`.
        seed: The default is a random one.
        comment: Starts the run's tags.
        samples: Worlds of each kind to evaluate on.
        progress: Show progress on standard error.

    Returns:
        The run's folder, and the evaluation.
    """
    seed = secrets.randbelow(1_000_001) if seed is None else seed
    _check(family, config, seed, samples)
    with claim_run(family, config, output, seed, comment) as folder:
        if progress:
            print(f"Seed {seed}, in {folder}", file=sys.stderr, flush=True)
        if not (folder / results.AGENT_NAME).exists():
            learner = Learner(family, config)
            params = train_until(config.steps, learner, folder, seed, progress).params
            save_agent(learner.agent(params, folder.parent.name), folder / results.AGENT_NAME)
        (folder / STATE_NAME).unlink(missing_ok=True)
        agent = read_checkpoint(folder / results.AGENT_NAME)
        found = evaluation.evaluate(agent, family, samples=samples, seed=seed, progress=progress)
        files.write_json(folder / results.EVALUATION_NAME, found)
    return folder, found


def claim_run(
    family: Family, config: Config, output: files.PathLike, seed: int, comment: str = ""
) -> contextlib.AbstractContextManager[Path]:
    on_cpu = jax.default_backend() == "cpu"
    path = run_path(family, config, seed=seed, comment=comment, on_cpu=on_cpu)
    settings = {"format": results.FORMAT, "family": family, "config": config, "seed": seed}
    return files.claim_folder(Path(output, path), settings, name=results.SETTINGS_NAME)


def _check(family: Family, config: Config, seed: int, samples: int) -> None:
    """Refuse now what would otherwise fail after the folder is made, or after hours."""
    for count in (samples, config.eval_samples):
        evaluation.check_size(family, count)
    cells, batch = family.width * family.height, max(config.batch_size, config.envs, CPU_BATCH)
    most = 2**30 // (3 * cells + 32)
    require(config.capacity <= most, f"on this grid, buffer_size must be at most {most:,} (1 GiB)")
    require(
        config.network != "transformer" or batch * cells**2 <= 2**24,
        f"attention over {cells} cells needs too much memory; use a smaller grid or batch, "
        "or the conv network",
    )
    evaluation.check_worlds(family, samples=samples, seed=seed)


def train_until(
    total: int, learner: Learner, folder: Path, seed: int, progress: bool
) -> TrainState:
    """Bring the run in a claimed folder up to `total` steps."""
    config, monitoring = learner.config, evaluation.seed_key(seed, evaluation.MONITORING_STREAM)
    run = Run(folder, learner.init(evaluation.seed_key(seed, evaluation.TRAINING_STREAM)))
    status = ""

    def advance(state: TrainState, before: int) -> Advanced:
        nonlocal status
        milestone = next((mark for mark in MILESTONES if mark > before), math.inf)
        until = min(before + _UPDATES_BETWEEN_LOGS * config.envs, milestone, total)
        due = (int(state.episodes) // config.eval_period + 1) * config.eval_period
        started = time.monotonic()
        state, totals = learner.advance(state, int(until), due)
        steps, episodes = int(state.steps), int(state.episodes)
        require_complete(learner.family, state.batch.complete)
        speed = (steps - before) / (time.monotonic() - started)
        scalars = _training_scalars(jax.device_get(totals), steps)
        run.log.scalars(steps, {**scalars, "Other/episodes": episodes, "Other/sps": speed})

        # These evaluations take a moment and keep no checkpoint, so they are part of the step.
        agent = learner.agent(state.params, "the learner")
        key = jax.random.fold_in(monitoring, steps)
        if steps >= milestone:
            _monitor(agent, learner, jax.random.fold_in(key, 1), run.log, steps, milestone=True)
        if episodes >= due or steps >= config.steps:
            status = _monitor(agent, learner, key, run.log, steps, milestone=False)
        return Advanced(state, steps, status=status)

    return run.train(advance, step=int(run.state.steps), total=total, progress=progress)


def _training_scalars(totals: Totals, steps: int) -> dict[str, Any]:
    scalars = {"Performance/train": totals.score / totals.episodes} if totals.episodes else {}
    if totals.updates:
        if not np.isfinite(totals.kl):
            raise FloatingPointError(f"training diverged by step {steps:,}; lower learning_rate")
        scalars["Error/TD"] = totals.kl / totals.updates
        scalars["Debug/TD_L1"] = totals.td_error / totals.updates
        scalars["Debug/norm_gradient_TD"] = totals.gradient_norm / totals.updates
    return scalars


def _monitor(
    agent: Agent, learner: Learner, key: jax.Array, log: RunLog, steps: int, *, milestone: bool
) -> str:
    """Log a small evaluation under Conscious-Planning's tags, and return a note on it."""
    count = learner.config.eval_samples
    tests: dict[str, tuple[float | None, int]] = {"": (_MAIN_DIFFICULTY, count)}
    if not milestone:
        tests["training_kind"] = (None, count)
        others = (each for each in DIFFICULTIES if each != _MAIN_DIFFICULTY)
        tests |= {f"diff_{each}": (each, -(-count // 2)) for each in others}
    # A rare world with too little lava is no reason to end a run.
    played = evaluation.play_fresh(agent, learner.family, key, list(tests.values()), exact=False)
    tag, scalars = "Performance/milestone" if milestone else "Performance/eval", {}
    for suffix, (_, episodes) in zip(tests, played, strict=True):
        scores = np.array([episode.score for episode in episodes])
        scalars[tag + suffix] = scores.mean()
        if not milestone:
            agreement = np.mean([episode.agreement for episode in episodes])
            scalars["Debug/quality_modelfree" + suffix] = agreement
        text = (
            f"EVALx{len(scores)} @ step {steps} - "
            f"return_eval_avg: {scores.mean():.2f}, return_eval_std: {scores.std():.2f}"
        )
        log.text(steps, "Text/info_eval" + suffix, text)
    log.scalars(steps, scalars)
    return f"score {scalars.get(tag + 'training_kind', math.nan):.2f}, shifted {scalars[tag]:.2f}"
