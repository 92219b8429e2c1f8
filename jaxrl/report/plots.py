"""A report's figures. Draw them inside `figures.style()`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from jaxrl.media import figures
from jaxrl.report.grouping import Agents
from jaxrl.report.runs import Curve
from jaxrl.report.tables import METRICS, SCALES

MAX_AGENTS, MAX_PANELS = 16, 60
_WIDTH, _CURVE_POINTS = 11.0, 60
Styles = dict[str, dict[str, Any]]  # Each drawn agent's colour and line style.


class Plot(NamedTuple):
    key: str
    title: str
    caption: str
    figure: Figure


def make_plots(summary: dict[str, Any], agents: Agents) -> Iterator[Plot]:
    ranked = sorted(
        summary["agents"], key=lambda row: -row["aggregates"].get("iqm", {"value": 0})["value"]
    )
    leaders = {row["name"] for row in ranked[:MAX_AGENTS]}
    rows = [row for row in summary["agents"] if row["name"] in leaders]
    colors = figures.COLORS
    styles: Styles = {
        row["name"]: {
            "color": colors[i % len(colors)],
            "linestyle": "--" if i >= len(colors) else "-",
        }
        for i, row in enumerate(rows)
    }
    note = f" Only the {MAX_AGENTS} agents with the highest IQM are drawn." * (
        len(ranked) > len(rows)
    )
    scale = SCALES[summary["settings"]["normalise"]].capitalize()
    plots = []
    if rows := [row for row in rows if row["aggregates"]]:
        plots += [_intervals(rows, styles, scale), _profiles(rows, styles, scale)]
    drawn = {name: agents[name] for name in styles}
    for plot in (*plots, _curves(drawn, styles), _histograms(drawn, styles)):
        if plot:
            yield plot._replace(caption=plot.caption + note)


def _short(name: str) -> str:
    return name if len(name) <= 44 else f"{name[:20]}...{name[-21:]}"


def _resampling(rows: list[dict[str, Any]]) -> str:
    units = sorted({row["resampled"] for row in rows} - {None})
    if not units:
        return "one score per game, so no intervals"
    return f"95% intervals, resampling {' or '.join(units)}"


def _intervals(rows: list[dict[str, Any]], styles: Styles, scale: str) -> Plot:
    figure = figures.new((_WIDTH, 1.1 + 0.32 * len(rows)))
    for axes, (metric, title) in zip(
        figure.subplots(1, 4, sharey=True), METRICS.items(), strict=True
    ):
        for y, row in enumerate(rows):
            found, color = row["aggregates"][metric], styles[row["name"]]["color"]
            if found["ci95"]:
                low, high = found["ci95"]
                axes.barh(y, high - low, left=low, height=0.6, color=color, alpha=0.75)
            axes.plot(
                [found["value"]] * 2, [y - 0.3, y + 0.3], "-", color=figures.INK, linewidth=1.2
            )
        axes.use_sticky_edges = False
        axes.set(title=title, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), [_short(row["name"]) for row in rows])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(False, axis="y")
    figure.supxlabel(f"{scale} ({_resampling(rows)})")
    return Plot(
        "intervals", "Intervals", "A line marks each estimate, and a bar its interval.", figure
    )


def _profiles(rows: list[dict[str, Any]], styles: Styles, scale: str) -> Plot:
    figure = figures.new((_WIDTH * 0.75, 4.0))
    axes = figure.subplots()
    for row in rows:
        profile, style = row["profile"], styles[row["name"]]
        axes.plot(profile["thresholds"], profile["value"], **style)
        if profile["ci95"]:
            band = {"color": style["color"], "alpha": 0.15, "linewidth": 0}
            axes.fill_between(profile["thresholds"], *profile["ci95"], **band)
    axes.set(xlabel=f"{scale} τ ({_resampling(rows)})", ylabel="Share of runs above τ")
    axes.set(ylim=(0, 1.02), xlim=(profile["thresholds"][0], profile["thresholds"][-1]))
    handles = [Line2D([], [], **styles[row["name"]]) for row in rows]
    figure.legend(handles, [_short(row["name"]) for row in rows], loc="outside right upper")
    caption = "The share of runs that score above each threshold. Every game weighs the same."
    return Plot("profiles", "Performance profiles", caption, figure)


def _tick(value: float, _: Any) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}".replace("-", "−")
    return f"{round(value, 9):g}".replace("-", "−")


def _panels(
    games: Sequence[str], legend: dict[str, Line2D], xlabel: str, ylabel: str
) -> tuple[Figure, dict[str, Axes]]:
    """One panel per game. Margins are set in inches: solving for them takes seconds."""
    columns = len(games) if len(games) <= 3 else 5 if len(games) > 8 else 4 - (len(games) in (5, 6))
    rows, width = math.ceil(len(games) / columns), _WIDTH if columns > 1 else _WIDTH * 0.6
    entries = [0.7 + 0.07 * len(_short(name)) for name in legend]
    per_line = len(legend) if sum(entries) < width else max(int(width / max(entries)), 1)
    top, panel = 0.45 + 0.21 * math.ceil(len(legend) / per_line), 2.05 if columns > 3 else 2.8
    height = top + panel * rows
    figure = figures.new((width, height), layout=None)
    grid = figure.add_gridspec(rows, columns, wspace=0.27, hspace=0.62 / (panel - 0.62))
    grid.update(left=0.8 / width, right=1 - 0.2 / width, top=1 - top / height, bottom=0.62 / height)
    panels = {game: figure.add_subplot(grid[i]) for i, game in enumerate(games)}
    for game, axes in panels.items():
        axes.set_title(_short(game), y=1)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_tick))
    figure.legend(legend.values(), map(_short, legend), loc="upper center", ncols=per_line)
    figure.supxlabel(xlabel, y=0.08 / height)
    figure.supylabel(ylabel, x=0.08 / width)
    return figure, panels


def _smoothed(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Means of consecutive points, in at most `_CURVE_POINTS` groups."""
    starts = np.linspace(0, len(curve.steps), min(len(curve.steps), _CURVE_POINTS) + 1).astype(int)
    sums = (np.add.reduceat(values, starts[:-1]) for values in (curve.steps, curve.scores))
    steps, scores = (total / np.diff(starts) for total in sums)
    return steps, scores


def _draw_curves(axes: Axes, curves: list[Curve], style: dict[str, Any]) -> None:
    """The mean and range of the runs that reach each step."""
    smooth = list(map(_smoothed, curves))
    grid = np.unique(np.concatenate([steps for steps, _ in smooth]))
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, 2 * _CURVE_POINTS).astype(int))]
    scores = np.array([np.interp(grid, *curve, left=np.nan, right=np.nan) for curve in smooth])
    axes.plot(
        grid, np.nanmean(scores, axis=0), linewidth=1.4, marker="o" * (len(grid) == 1), **style
    )
    if len(curves) > 1:
        low, high = np.nanmin(scores, axis=0), np.nanmax(scores, axis=0)
        axes.fill_between(grid, low, high, color=style["color"], alpha=0.15, linewidth=0)


def _curves(agents: Agents, styles: Styles) -> Plot | None:
    logged = [
        run for cells in agents.values() for cell in cells.values() for run in cell if run.curves
    ]
    if not logged:
        return None
    cross: dict[str, Any] = {"marker": "X", "markersize": 10, "markeredgecolor": figures.INK}
    legend = {run.agent: Line2D([], [], **styles[run.agent]) for run in logged}
    if any(curve.training for run in logged for curve in run.curves):
        legend["training episodes"] = Line2D([], [], color=figures.MUTED, linestyle=":")
    if any(run.stopped_early for run in logged):
        legend["stopped early"] = Line2D([], [], color=figures.MUTED, linestyle="", **cross)
    games = sorted({run.game for run in logged})
    figure, panels = _panels(games[:MAX_PANELS], legend, "Training steps", "Score")
    for name, cells in agents.items():
        for game in cells.keys() & panels.keys():
            for training, style in (
                (False, styles[name]),
                (True, styles[name] | {"linestyle": ":"}),
            ):
                curves = [c for run in cells[game] for c in run.curves if c.training == training]
                if curves:
                    _draw_curves(panels[game], curves, style)
            for run in (run for run in cells[game] if run.stopped_early):
                end = (values[-1] for values in _smoothed(run.curves[0]))
                panels[game].plot(*end, color=styles[name]["color"], zorder=5, **cross)
    caption = f"Each log is averaged into at most {_CURVE_POINTS} points."
    if any(len(agents[run.agent][run.game]) > 1 for run in logged):
        caption += " A line is the mean of the runs that reach a step, and a band is their range."
    return Plot("curves", "Learning curves", caption + _cut_short(games), figure)


def _histograms(agents: Agents, styles: Styles) -> Plot | None:
    by_game: dict[str, dict[str, np.ndarray]] = {}
    units = set()
    for name, cells in agents.items():
        for game, runs in cells.items():
            played = [run.episodes for run in runs if run.episodes is not None]
            scores = np.concatenate(played) if played else np.array([run.score for run in runs])
            if len(scores) > 1:
                by_game.setdefault(game, {})[name] = scores
                units.add("episodes" if played else "runs")
    if not by_game:
        return None
    games, what = sorted(by_game), " or ".join(sorted(units))
    names = [name for name in agents if any(name in each for each in by_game.values())]
    legend = {name: Line2D([], [], **styles[name]) for name in names}
    figure, panels = _panels(games[:MAX_PANELS], legend, "Score", f"Share of {what}")
    for game, axes in panels.items():
        edges = _bin_edges(np.concatenate(list(by_game[game].values())))
        for name, scores in by_game[game].items():
            shares = np.histogram(scores, edges)[0] / len(scores)
            axes.stairs(shares, edges, fill=True, color=styles[name]["color"], alpha=0.12)
            axes.stairs(shares, edges, linewidth=1.3, **styles[name])
    caption = f"The {what} behind each mean score."
    return Plot("histograms", "Score histograms", caption + _cut_short(games), figure)


def _bin_edges(scores: np.ndarray) -> np.ndarray:
    """Bins of whole points for whole scores, which would otherwise fall unevenly between them."""
    low, high = scores.min(), scores.max()
    bins = int(np.clip(np.sqrt(len(scores)) * 1.5, 8, 24))
    if (scores == scores.round()).all():
        step = math.ceil((high - low + 1) / bins)
        return low - 0.5 + step * np.arange((high - low) // step + 2)
    margin = 1e-6 * max(abs(low), abs(high))
    return np.linspace(low - margin, high + margin, bins + 1)


def _cut_short(games: Sequence[str]) -> str:
    return f" Only the first {MAX_PANELS} games are drawn." if len(games) > MAX_PANELS else ""
