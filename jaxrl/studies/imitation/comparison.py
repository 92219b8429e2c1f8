"""Many methods and seeds on one dataset, with intervals over the seeds."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.importers.load import load_agent
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.settings import to_plain
from jaxrl.studies.experiment import estimate
from jaxrl.studies.imitation import tables
from jaxrl.studies.imitation.config import PRESETS, Arm, Config, check_runs, parse_arms
from jaxrl.studies.imitation.dataset import Dataset
from jaxrl.studies.imitation.runs import FORMAT, SUMMARY, Bench


def compare(
    dataset: Dataset,
    output: files.PathLike,
    *,
    methods: Iterable[str] = ("bc", "oreo", "ccil"),
    play_on: str = "same",
    config: Config = PRESETS["cpu"],
    seeds: Sequence[int] = (1, 2, 3),
    samples: int = 20,
    workers: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Train and measure whatever a folder lacks of a comparison, then tabulate and plot it.

    Args:
        dataset: From `load_dataset`.
        output: The comparison's folder. Methods, seeds and samples can be added to it later.
        methods: From `METHODS`. Each is trained clean and confounded, unless it is written like
            `oreo:confounded`.
        play_on: What to score on: `clean`, `confounded`, `both`, or the `same` as in training.
        config: One of `PRESETS`, perhaps changed with `dataclasses.replace`.
        seeds: One run of each method per seed.
        samples: Episodes to score a run on.
        workers: Cores to play them on. The default is all of them.
        progress: Show progress on standard error.

    Returns:
        The contents of the folder's `summary.json`.
    """
    arms = parse_arms(methods)
    check_runs(seeds, samples)
    with Engine(Execution(workers=workers)) as engine:
        bench = Bench(dataset, config, play_on, samples, engine, progress)
        with files.claim_folder(Path(output).expanduser(), bench.settings()) as folder:
            runs: dict[Arm, list[dict[str, Any]]] = {arm: [] for arm in arms}
            for seed in seeds:
                for arm in arms:
                    place = Path(arm.view, f"seed{seed}")
                    run = bench.run(
                        arm, seed, folder / arm.method / place, folder / "autoencoders" / place
                    )
                    runs[arm].append(run)
                    if progress:
                        print(tables.one_line(run), file=sys.stderr, flush=True)
            summary = {
                "format": FORMAT,
                "game": dataset.game,
                "seeds": list(seeds),
                "samples": samples,
                "rows": [row for each in runs.values() for row in summarise(each)],
                "baselines": _baselines(bench, folder),
                "warnings": _warnings([run for each in runs.values() for run in each]),
            }
            return _store(to_plain(summary), folder)


def summarise(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One row per view played, from the runs of one arm. Seeds, not episodes, are independent."""
    return [
        {
            "method": runs[0]["method"],
            "trained_on": runs[0]["trained_on"],
            "played_on": view,
            "accuracy": estimate([run["played"][view]["accuracy"] for run in runs], share=True),
            "score": estimate([run["played"][view]["mean"] for run in runs]),
            "probe": estimate([run["probe"]["follows"] for run in runs], share=True),
        }
        for view in runs[0]["played"]
    ]


def _baselines(bench: Bench, folder: Path) -> dict[str, Any]:
    dataset = bench.dataset
    trained, held_out = dataset.split(bench.config.held_out)
    actions, previous = dataset.samples.actions, dataset.samples.previous_actions
    random = bench.score(load_agent("random", dataset.game), 1, folder / "random")
    return {
        "expert_score": estimate(dataset.expert_scores) if dataset.expert_scores else None,
        "random_score": estimate(random["scores"]),
        "repeat_rate": dataset.repeat_rate,
        "repeat_accuracy": np.mean(actions[held_out] == previous[held_out]),
        "commonest_accuracy": np.mean(actions[held_out] == np.bincount(actions[trained]).argmax()),
        "training_steps": len(trained),
        "held_out_steps": len(held_out),
    }


def _warnings(runs: list[dict[str, Any]]) -> list[str]:
    return [
        f"{run['method']}:{run['trained_on']} seed {run['seed']}, played {view}: {warning}"
        for run in runs
        for view, played in run["played"].items()
        for warning in played["warnings"]
    ]


def _store(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    from jaxrl.studies.imitation.plots import plot

    files.write_json(folder / SUMMARY, summary)
    files.write_text(folder / "comparison.md", tables.comparison(summary) + "\n")
    plot(summary, folder / "comparison.png")
    return summary
