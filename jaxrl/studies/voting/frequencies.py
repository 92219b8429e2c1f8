"""Nash voting oscillates, so one map says little. This counts outcomes over many."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.studies.experiment import Summary, estimate, over_seeds, with_interval
from jaxrl.studies.voting import assess, maps, plots, runs
from jaxrl.studies.voting.config import (
    FrequencyDesign,
    MapSettings,
    PreferenceSettings,
    TrolleySettings,
    name_of,
)
from jaxrl.studies.voting.experiments import GROUPS
from jaxrl.studies.voting.levels import OUTCOMES
from jaxrl.terminal import format_table

_RULES = {name: rule for name, rule in GROUPS["compromise"][1].items() if rule.voting == "nash"}
_SHOWN = ("Switch", "Push", "Nothing")
_VIEW = MapSettings(n_credences=100, n_on_track=45)


def run(output: files.PathLike, design: FrequencyDesign, *, progress: bool = False) -> Summary:
    """Train whatever `output` lacks, and map the later half of each run's checkpoints."""
    with design.claim(output, "voting") as folder:

        def trained(settings: Any, steps: int) -> list[Path]:
            places = [folder / name_of(settings) / f"seed{seed}" for seed in design.seeds]
            for seed, place in zip(design.seeds, places, strict=True):
                each = dataclasses.replace(settings, steps=steps, seed=seed)
                runs.train(each, place, progress=progress)
            return places

        rows = [
            {"rule": name, **count(np.array([*map(_late_maps, trained(rule, design.steps))]))}
            for name, rule in _RULES.items()
        ]
        exact = maps.solve(TrolleySettings(voting="variance", level="double"), _VIEW)
        scored = [
            assess.score_preferences(place)
            for place in trained(PreferenceSettings(), design.preference_steps)
        ]
        findings = {
            "rows": rows,
            "credences": exact.grid.credences[:, 0],
            "stakes": exact.grid.stakes,
            "exact_variance": exact.summary()["shares"],
            "preferences": {
                name: estimate([sum(each[name]) / sum(each["best_possible"]) for each in scored])
                for name in ("obtained", "centred_votes")
            },
        }
        return design.publish(folder, findings, table, plots.save_frequencies)


def _late_maps(run: Path) -> list[np.ndarray]:
    found = runs.checkpoints(run)
    return [maps.learned_map(path, _VIEW).outcomes for path in found[len(found) // 2 :]]


def count(outcomes: np.ndarray) -> Summary:
    """How often and where each outcome is chosen, in maps [seeds, checkpoints, rows, columns]."""
    chosen = {name: outcomes == OUTCOMES.index(name) for name in _SHOWN}
    return {
        "shares": {
            n: estimate(each.mean(axis=(1, 2, 3)), share=True) for n, each in chosen.items()
        },
        "frequencies": {n: each.mean(axis=(0, 1)).round(4) for n, each in chosen.items()},
        "switch_by_checkpoint": chosen["Switch"].mean(axis=(2, 3)),
    }


def table(summary: Summary) -> str:
    rows = []
    for row in summary["rows"]:
        each = np.array(row["switch_by_checkpoint"])
        shares = (with_interval(row["shares"][name], ".1%") for name in _SHOWN)
        rows.append((row["rule"], *shares, f"{each.min():.1%} to {each.max():.1%}"))
    exact = summary["exact_variance"]
    rows.append(("Variance, exact", *(f"{exact.get(name, 0):.1%}" for name in _SHOWN), ""))
    header = ("Share of the map of `double`", *_SHOWN, "Switch, in single maps")
    design, totals = summary["design"], summary["preferences"]
    return (
        f"{format_table(header, rows, markdown=True)}\n\n{over_seeds(design['seeds'])}. Each is "
        f"the mean of the last {each.shape[1]} checkpoints in {design['steps']:,} steps.\n"
        f"On preferences, after {design['preference_steps']:,} steps a voter obtains "
        f"{with_interval(totals['obtained'], '.2f')} of the best possible reward; voting centred "
        f"preferences obtains {totals['centred_votes']['mean']:.2f}."
    )
