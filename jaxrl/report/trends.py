"""How scores change: with training, and with a rule of the protocol."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxrl import stats
from jaxrl.report.grouping import Agents
from jaxrl.report.protocols import value_text
from jaxrl.report.runs import NOT_RECORDED, Curve, Run, grouped
from jaxrl.report.scales import Scale
from jaxrl.report.settings import ReportSettings

CURVE_RESAMPLES = 2_000  # The most that curves, profiles and comparisons use.
_GAME_POINTS, _AGGREGATE_POINTS = 100, 30


def _common_steps(runs: Sequence[Run], most: int) -> list[float]:
    """Logged steps from when every run has a score; none unless all have curves in one unit."""
    curves = [run.curves[0] for run in runs if run.curves]
    if len(curves) < len(runs) or len({curve.unit for curve in curves}) != 1:
        return []
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[steps >= max(curve.steps[0] for curve in curves)]
    if len(steps) > most:
        steps = np.unique(steps[np.searchsorted(steps, np.linspace(steps[0], steps[-1], most))])
    return steps.tolist() if len(steps) > 1 else []


def _sample(curves: Sequence[Curve], step: float, by_episode: bool) -> np.ndarray:
    if by_episode and curves[0].played:
        return curves[0].sample(step)
    return np.array([curve.sample(step).mean() for curve in curves])


def game_curve(runs: list[Run]) -> dict[str, Any] | None:
    """One agent's score and value bias on one game against steps, with Student-t intervals."""
    steps = _common_steps(runs, _GAME_POINTS)
    if not steps:
        return None
    curves, points = [run.curves[0] for run in runs], []
    for step in steps:
        found = stats.sample_mean(_sample(curves, step, len(runs) == 1))
        ci95 = found.ci95 and list(found.ci95)
        if len(runs) == 1 and (margins := curves[0].margins) is not None:
            half = float(margins[np.searchsorted(curves[0].steps, step)])
            ci95 = [found.mean - half, found.mean + half] if half >= 0 else None
        points.append({"step": step, "mean": found.mean, "ci95": ci95})
    return {
        "agent": runs[0].agent,
        "game": runs[0].game,
        "unit": curves[0].unit,
        "resampled": "runs" if len(runs) > 1 else "episodes",
        "checkpoints": all(run.folder and not run.curves[0].training for run in runs),
        "scores": points,
        "value_bias": list(_biases(runs)),
    }


def _biases(runs: list[Run]) -> Iterator[dict[str, Any]]:
    for step in sorted({bias["step"] for run in runs for bias in run.biases}):
        found = [bias for run in runs for bias in run.biases if bias["step"] == step]
        over_runs = stats.sample_mean([bias["bias"] for bias in found])
        ci95 = found[0]["ci95"] if len(runs) == 1 else over_runs.ci95
        point = {"step": step, "mean": over_runs.mean, "ci95": ci95 and list(ci95)}
        if all(bias.get("true") for bias in found):
            point |= {name: _over([bias[name] for bias in found]) for name in ("predicted", "true")}
            point["normalised"] = _over([bias["bias"] / abs(bias["true"]) for bias in found])
            if len(runs) == 1 and ci95:
                point["normalised"]["ci95"] = [end / abs(found[0]["true"]) for end in ci95]
        yield point


def _over(values: Sequence[float]) -> dict[str, Any]:
    found = stats.sample_mean(values)
    return {"mean": found.mean, "ci95": found.ci95 and list(found.ci95)}


def aggregate_curve(
    cells: dict[str, list[Run]], scale: Scale, settings: ReportSettings
) -> dict[str, Any] | None:
    """The aggregate that the report would give had every log ended at each step."""
    runs = [run for cell in cells.values() for run in cell]
    steps = _common_steps(runs, _AGGREGATE_POINTS)
    if not steps:
        return None
    by_episode, metric = len(runs) == len(cells), "iqm" if len(cells) > 1 else "mean"
    curves = {game: [run.curves[0] for run in cell] for game, cell in cells.items()}
    points, resampled = [], None
    for step in steps:
        found = stats.aggregates(
            {game: scale(game, _sample(each, step, by_episode)) for game, each in curves.items()},
            resampled="episodes" if by_episode else "runs",
            resamples=min(settings.resamples, CURVE_RESAMPLES),
            seed=settings.seed,
        )[metric]
        points.append({"step": step, "mean": found.value, "ci95": found.ci95 and list(found.ci95)})
        resampled = resampled or found.resampled
    unit = runs[0].curves[0].unit
    return {"metric": metric, "unit": unit, "resampled": resampled, "scores": points}


def robustness(agents: Agents, scores: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each set of scores of one method on one game that differ in a single rule."""
    score_of = {(row["agent"], row["game"]): row for row in scores}
    firsts = [cell[0] for cells in agents.values() for cell in cells.values() if cell[0].protocol]
    found = []
    for (method, game), runs in grouped(firsts, lambda run: (run.method, run.game)).items():
        values = {run: run.settings | (run.protocol or {}) for run in runs}
        texts = {run: {k: value_text(v) for k, v in values[run].items()} for run in runs}
        keys = dict.fromkeys(key for run in runs for key in texts[run])
        varying = [key for key in keys if len({texts[run].get(key) for run in runs}) > 1]
        rules = {*(runs[0].protocol or ()), "epsilon", "temperature"} - {"name", "episodes", "id"}
        for rule in (key for key in varying if key in rules):
            series: dict[str, list[dict[str, Any]]] = {}
            for run in (r for r in runs if texts[r].get(rule, NOT_RECORDED) != NOT_RECORDED):
                rest = ", ".join(f"{key} {texts[run].get(key)}" for key in varying if key != rule)
                row = score_of[run.agent, game]
                point = {key: row[key] for key in ("agent", "mean", "ci95", "resampled")}
                name = f"{method} [{rest}]" if rest else method
                series.setdefault(name, []).append({"value": values[run][rule], **point})
            lines = {name: sorted(own, key=by_value) for name, own in series.items() if own[1:]}
            found += [
                {"name": name if len(lines) > 1 else method, "game": game, "rule": rule}
                | {"scores": points}
                for name, points in lines.items()
            ]
    return found


def by_value(point: dict[str, Any]) -> tuple[bool, bool, Any]:
    """Orders a rule's values: the default first, then numbers, then words."""
    value = point["value"]
    number = isinstance(value, int | float)
    return value is not None, not number, value if number else str(value)
