"""What PPO scores with a plain value, and with truncated heads."""

import dataclasses
import itertools
import math
from pathlib import Path

import numpy as np

from jaxrl import files
from jaxrl.studies.experiment import Summary, difference, estimate
from jaxrl.studies.tvf import plots, tables
from jaxrl.studies.tvf.config import ScoreDesign
from jaxrl.training.logs import read_log
from jaxrl.training.run import train

_CURVE_POINTS = 30


def run(output: files.PathLike, design: ScoreDesign, *, progress: bool = False) -> Summary:
    """Train and score whatever `output` lacks. Every agent is scored on the same games."""
    with design.claim(output, design.name) as folder:
        rows = []
        for game in design.games:
            home = folder / game if len(design.games) > 1 else folder
            rows += _compare(game, design, home, progress)
        return design.publish(folder, {"rows": rows}, tables.scores, plots.scores)


def _compare(game: str, design: ScoreDesign, folder: Path, progress: bool) -> list[Summary]:
    """A row for each variant, with its gain over the first."""
    scores: dict[str, list[float]] = {name: [] for name in design.variants}
    curves: dict[str, list[list[tuple[float, float]]]] = {name: [] for name in design.variants}
    for seed, (name, variant) in itertools.product(design.seeds, design.variants.items()):
        place = folder / name / f"seed{seed}"
        settings = dataclasses.replace(
            variant, steps=design.steps, seed=seed, scale_heads=design.scale_heads
        )
        trained = train(
            game, place, settings, samples=design.samples, milestones=(), progress=progress
        )
        scores[name].append(trained.summary["milestones"][-1]["mean"])
        curves[name].append(_learning_curve(place, design.steps))
    rows: list[Summary] = [
        {"game": game, "variant": name, "score": estimate(scores[name]), "curves": curves[name]}
        for name in design.variants
    ]
    for row in rows[1:]:
        row["gain"] = difference(row["score"], rows[0]["score"])
    return rows


def _learning_curve(run: Path, steps: int) -> list[tuple[float, float]]:
    """The mean step and score of the training games that ended in each stretch of a run."""
    rows = [row for row in read_log(run) if "Performance/train" in row]
    games = np.diff([0, *(row["Other/episodes"] for row in rows)])
    table = np.array([(row["step"], row["Performance/train"]) for row in rows]).reshape(-1, 2)
    stretch = np.minimum(table[:, 0] // math.ceil(steps / _CURVE_POINTS), _CURVE_POINTS - 1)
    return [
        tuple(np.average(table[stretch == each], axis=0, weights=games[stretch == each]))
        for each in np.unique(stretch)
    ]
