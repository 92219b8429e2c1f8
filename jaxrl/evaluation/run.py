"""Play the episodes that a result folder lacks, storing each as it finishes."""

import collections
import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.data.result import Result, TemporaryFolder
from jaxrl.data.setup import claim_result
from jaxrl.data.summary import Speed, write_summary
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.evaluation.tally import Tally
from jaxrl.progress import Progress
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.timing import peak_memory_bytes


def evaluate_agent(
    agent: Agent,
    *,
    output: files.PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    envs: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Score `agent` on episodes 0 to `samples` - 1 of `seed`.

    Args:
        agent: What plays.
        output: A folder to store the result in, or to resume or extend. Without one, episodes go
            to a temporary folder that lasts as long as the result.
        device: cpu, gpu, tpu, or `gpu:1` and so on. `auto` takes a GPU or TPU if JAX has one,
            unless `output` holds episodes that were played on a CPU.
        workers: Cores to use; all of them by default. With 0 or 1, a CPU plays in this thread.
        envs: Copies of the environment for each worker.
        progress: Show progress on standard error.
        **settings: What to play: `samples`, `seed`, `env`, `env_options`, `max_steps`,
            `temperature`, `epsilon` and the other attributes of `EvaluationSettings`. On Atari
            also `game`, `protocol`, and single rules such as `sticky_probability=0.25`.

    Returns:
        The scores, the summary and the episodes.

    Example:
        >>> import jaxrl
        >>> agent = jaxrl.load_agent("demo-pong")
        >>> jaxrl.evaluate_agent(agent, samples=2, max_steps=10, sticky_probability=0.25).lengths
        array([10, 10])
    """
    plan = plan_evaluation(agent, EvaluationSettings.of(**settings), output=output)
    engine = Engine(Execution(device=device, workers=workers, envs=envs))
    with engine, evaluated(plan, engine, output, progress=progress) as result:
        return result


@contextlib.contextmanager
def evaluated(
    plan: Plan, engine: Engine, output: files.PathLike | None, *, progress: bool
) -> Iterator[Result]:
    """Finish the plan's episodes, and keep the folder locked while the caller adds to it."""
    owner = TemporaryFolder() if output is None else None
    path = owner.path if owner else Path(output or ".").expanduser()
    with claim_result(path, plan.setup) as folder:
        tally = Tally(plan, folder)
        summary = tally.summary(_fill(tally, engine, progress=progress))
        write_summary(folder, summary)
        yield Result(folder.absolute(), plan.setup, summary, owner)


def _fill(tally: Tally, engine: Engine, *, progress: bool) -> Speed:
    """Play and store the missing episodes."""
    plan, missing = tally.plan, tally.missing()
    to_play, finished, steps, storing = len(plan.episodes_to_play(missing)), 0, 0, 0.0
    with Progress(plan.setup.env.id, len(missing), show=progress) as bar:

        def show() -> None:
            # Unfinished episodes count by their share of a typical finished one's steps.
            meter, copies = engine.meter, len(missing) / to_play
            running = (meter.steps * copies - steps) * finished / steps if steps else 0.0
            note = f"{len(tally.rows)}/{plan.samples} episodes, {meter.ips or 0:,.0f} IPS"
            bar.update(finished + np.clip(running, 0, 0.9 * (len(missing) - finished)), note)

        try:
            for episode in play_episodes(plan, engine, missing, on_steps=show):
                started = time.perf_counter()
                tally.store(episode)
                storing += time.perf_counter() - started
                finished, steps = finished + 1, steps + episode.length
        finally:
            tally.flush()

    meter, started_at = engine.meter, engine.started_at
    seconds = {"total": time.perf_counter() - started_at, "storing": storing}
    if meter.first_step_at is not None:
        seconds |= {"to_first_step": meter.first_step_at - started_at}
        seconds |= {"playing": meter.playing_seconds, **meter.phases}
    earlier_ips = tally.earlier.speed.ips if tally.earlier else None
    return Speed(
        steps_played=meter.steps,
        episodes_copied=len(missing) - to_play,
        ips=meter.ips if to_play else earlier_ips,  # An audit estimates its cost from this.
        seconds={phase: round(value, 4) for phase, value in seconds.items()},
        peak_memory_bytes=peak_memory_bytes() if meter.steps else None,
    )


def play_episodes(
    plan: Plan, engine: Engine, indices: Sequence[int], **options: Any
) -> Iterator[Episode]:
    """Play these episodes of the plan, yielding each as it finishes."""
    to_play = plan.episodes_to_play(indices)
    alike: dict[Any, list[int]] = collections.defaultdict(list)  # Indices, by their start.
    engine.prefer_cpu = plan.prefer_cpu
    for episode, _ in engine.play(
        plan.agent,
        plan.make_lanes,
        map(plan.task, to_play),
        count=len(to_play),
        detail=plan.detail,
        precision=plan.setup.precision,
        **options,
    ):
        yield episode
        if len(to_play) == len(indices):
            continue
        if not alike:
            for index in map(int, indices):
                alike[plan.duplicate_key(index)].append(index)
        for copy in map(plan.task, alike[plan.duplicate_key(episode.index)][1:]):
            yield dataclasses.replace(episode, index=copy.index, seed=copy.seed)
