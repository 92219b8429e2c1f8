"""A report's figures. Draw them inside `figures.style()`."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from jaxrl.media import figures
from jaxrl.report.analysis import BULK_THRESHOLDS
from jaxrl.report.games import score_range, title
from jaxrl.report.grouping import Agents
from jaxrl.report.protocols import value_text
from jaxrl.report.runs import Curve, grouped
from jaxrl.report.tables import METRICS, OTHER_RULES, scale_label, shown_metrics
from jaxrl.report.trends import by_value

MAX_AGENTS, MAX_PANELS = 16, 60
_WIDTH, _CURVE_POINTS, _FEW_POINTS = 11.0, 60, 12
_LEVEL: dict[str, Any] = {"linestyle": "-.", "linewidth": 1}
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
    ranked.sort(key=lambda row: row["published"])  # Baselines never crowd out the user's agents.
    leaders = {row["name"] for row in ranked[:MAX_AGENTS]}
    rows = [row for row in summary["agents"] if row["name"] in leaders]
    styles = _styles([row["name"] for row in rows])
    note = f" Only the {MAX_AGENTS} agents with the highest IQM are drawn, your own first." * (
        len(ranked) > len(rows)
    )
    scale = scale_label(summary)
    metrics, plots = shown_metrics(summary), list[Plot | None]()
    if rows := [row for row in rows if row["aggregates"]]:
        plots += [_intervals(rows, metrics, styles, scale), _aggregate_curve(rows, styles, scale)]
        plots += [_profiles(rows, styles, scale)] if len(metrics) > 1 else []
    drawn = {name: agents[name] for name in styles}
    curves = [curve for curve in summary["curves"] if curve["agent"] in styles]
    plots += [_curves(drawn, curves, styles), _values(curves, styles)]
    plots += [_value_bias(curves, styles, normalised=each) for each in (False, True)]
    for plot in (*plots, _histograms(drawn, styles)):
        if plot:
            yield plot._replace(caption=plot.caption + note)
    if summary["robustness"]:
        yield robustness_plot(summary["robustness"])


def _styles(names: Sequence[str]) -> Styles:
    colors = figures.COLORS
    return {
        name: {"color": colors[i % len(colors)], "linestyle": "--" if i >= len(colors) else "-"}
        for i, name in enumerate(names)
    }


def _label(row: dict[str, Any], most: int = 44) -> str:
    """An agent's name beside its normalised scores."""
    name = _marked(_short(row["name"], most), row["other_rules"])
    return f"{name} (truncated games)" if row["truncated"] else name


def _marked(name: str, other_rules: bool) -> str:
    """A figure goes into a paper alone, so its mark explains itself."""
    return f"{name} ({OTHER_RULES} other rules)" if other_rules else name


def _short(name: str, most: int = 44) -> str:
    return name if len(name) <= most else f"{name[: most // 2 - 2]}...{name[1 - most // 2 :]}"


def _resampling(rows: list[dict[str, Any]]) -> str:
    units = sorted({row["resampled"] for row in rows} - {None})
    if not units:
        return "one score per game, so no intervals"
    return f"95% intervals, resampling {' or '.join(units)}"


def _intervals(
    rows: list[dict[str, Any]], metrics: dict[str, str], styles: Styles, scale: str
) -> Plot:
    labels = [_label(row, 80) for row in rows]
    width = _WIDTH * (1 if len(metrics) > 1 else 0.7) + 0.065 * max(max(map(len, labels)) - 20, 0)
    figure = figures.new((width, 1.1 + 0.32 * len(rows)))
    panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, (metric, heading) in zip(panels, metrics.items(), strict=True):
        for y, row in enumerate(rows):
            found, color = row["aggregates"][metric], styles[row["name"]]["color"]
            if found["ci95"]:
                low, high = np.round(found["ci95"], 12)  # Or rounding errors may fill the axis.
                axes.barh(y, high - low, left=low, height=0.6, color=color, alpha=0.75)
            axes.plot(
                [found["value"]] * 2, [y - 0.3, y + 0.3], "-", color=figures.INK, linewidth=1.2
            )
        axes.use_sticky_edges = False
        axes.set(title=heading, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), labels)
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
    caption = "The share of runs that score above each threshold. Every game weighs the same."
    low, bulk, top = (profile["thresholds"][i] for i in (0, BULK_THRESHOLDS - 1, -1))
    if top > 3 * bulk > 0:  # A few huge scores would flatten the rest.
        decades = math.log10(top / bulk)
        axes.set_xscale("symlog", linthresh=bulk, linscale=1.5 * decades)
        even = [t for t in MaxNLocator(5).tick_values(low, bulk) if low <= t <= bulk]
        powers = np.outer(10.0 ** np.arange(-9, 16), [1, 3] if decades < 2 else [1]).ravel()
        axes.set_xticks([*even, *powers[(powers > 1.5 * bulk) & (powers <= top)]])
        axes.xaxis.set_major_formatter(FuncFormatter(_tick))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.axvline(bulk, color=figures.MUTED, linestyle=":", linewidth=1)
        axes.set_title("The axis is logarithmic past the dotted line", fontweight="normal")
    handles = [Line2D([], [], **styles[row["name"]]) for row in rows]
    figure.legend(handles, list(map(_label, rows)), loc="outside right upper")
    return Plot("profiles", "Performance profiles", caption, figure)


def _tick(value: float, _: Any) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}".replace("-", "−")
    return f"{round(value, 9):g}".replace("-", "−")


def _panels(
    titles: Sequence[str],
    legend: dict[str, Line2D],
    xlabel: str,
    ylabel: str,
    least_height: float = 0,
) -> tuple[Figure, dict[str, Axes]]:
    """One panel per title. Margins are set in inches: solving for them takes seconds."""
    count = len(titles := titles[:MAX_PANELS])
    columns = count if count <= 3 else 5 if count > 8 else 4 - (count in (5, 6))
    rows, width = math.ceil(count / columns), _WIDTH if columns > 1 else _WIDTH * 0.6
    entries = [0.7 + 0.07 * len(_short(name)) for name in legend]
    per_line = len(legend) if sum(entries) < width else max(int(width / max(entries)), 1)
    top, panel = 0.45 + 0.21 * math.ceil(len(legend) / per_line), 2.05 if columns > 3 else 2.8
    panel = max(panel, least_height)
    height = top + panel * rows
    figure = figures.new((width, height), layout=None)
    grid = figure.add_gridspec(rows, columns, wspace=0.27, hspace=0.62 / (panel - 0.62))
    grid.update(left=0.8 / width, right=1 - 0.2 / width, top=1 - top / height, bottom=0.62 / height)
    panels = {name: figure.add_subplot(grid[i]) for i, name in enumerate(titles)}
    for name, axes in panels.items():
        axes.set_title(_short(name), y=1)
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


def _draw_curves(axes: Axes, curves: dict[Curve, bool], style: dict[str, Any]) -> None:
    """The mean and range of the runs. `curves` says of each whether it stopped early."""
    smooth = list(map(_smoothed, curves))
    grid = np.unique(np.concatenate([steps for steps, _ in smooth]))
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, 2 * _CURVE_POINTS).astype(int))]
    # Whole runs end a few steps apart, and the mean would jump if they dropped out one by one.
    scores = np.array(
        [
            np.interp(grid, *curve, left=np.nan, right=np.nan if early else None)
            for curve, early in zip(smooth, curves.values(), strict=True)
        ]
    )
    axes.plot(
        grid, np.nanmean(scores, axis=0), linewidth=1.4, marker="o" * (len(grid) == 1), **style
    )
    if len(curves) > 1:
        low, high = np.nanmin(scores, axis=0), np.nanmax(scores, axis=0)
        axes.fill_between(grid, low, high, color=style["color"], alpha=0.15, linewidth=0)


def _draw_points(
    axes: Axes,
    xs: Sequence[float],
    points: list[dict[str, Any]],
    style: dict[str, Any],
    game: str = "",
) -> None:
    """Means with their intervals: bars on a few points, and a band on many.

    The intervals of a `game`'s raw scores are cut to what it can give.
    """
    means = np.array([point["mean"] for point in points])
    low, high = np.array([point["ci95"] or [np.nan] * 2 for point in points]).T
    least, most = score_range(game)
    if least <= means.min() and means.max() <= most:  # If not, it was played under other rules.
        low, high = np.clip((low, high), least, most)
    separate = len(xs) <= _FEW_POINTS or not style["linestyle"]
    axes.plot(xs, means, marker="o" * separate, **style)
    if separate:
        axes.vlines(xs, low, high, color=style["color"], linewidth=1.2)
    else:
        axes.fill_between(xs, low, high, color=style["color"], alpha=0.15, linewidth=0)


def _steps(points: list[dict[str, Any]]) -> list[float]:
    return [point["step"] for point in points]


def _by_unit(keys: Iterable[tuple[str, str]]) -> tuple[dict[tuple[str, str], str], str]:
    """A panel's title for each name and unit, and the axis label. Units never share an axis."""
    keys = sorted(set(keys))
    if len({unit for _, unit in keys}) > 1:
        return {
            key: f"{title(key[0])} ({key[1]})" for key in keys
        }, "Training, in each title's unit"
    unit = keys[0][1]
    label = unit[0].upper() + unit[1:] if " " in unit else f"Training {unit}"
    return {key: title(key[0]) for key in keys}, label


def _aggregate_curve(rows: list[dict[str, Any]], styles: Styles, scale: str) -> Plot | None:
    rows = [row for row in rows if row["curve"]]
    if not rows:
        return None
    keys = [(METRICS[row["curve"]["metric"]], row["curve"]["unit"]) for row in rows]
    titles, xlabel = _by_unit(keys)
    legend = {_label(row): Line2D([], [], **styles[row["name"]]) for row in rows}
    xlabel += f" ({_resampling([row['curve'] for row in rows])})"
    figure, panels = _panels(list(titles.values()), legend, xlabel, scale)
    for row, key in zip(rows, keys, strict=True):
        points = row["curve"]["scores"]
        _draw_points(panels[titles[key]], _steps(points), points, styles[row["name"]])
    caption = (
        "The aggregate had every log ended at each step. A run that has ended keeps its score."
    )
    return Plot("aggregate-curve", "Aggregate learning curve", caption, figure)


def _curves(agents: Agents, summarised: list[dict[str, Any]], styles: Styles) -> Plot | None:
    logged = [
        run for cells in agents.values() for cell in cells.values() for run in cell if run.curves
    ]
    if not logged:
        return None
    cross: dict[str, Any] = {"marker": "X", "markersize": 10, "markeredgecolor": figures.INK}
    legend = {run.agent: Line2D([], [], **styles[run.agent]) for run in logged}
    mixed = len({curve.training for run in logged for curve in run.curves}) > 1
    if mixed:
        legend["training episodes"] = Line2D([], [], color=figures.MUTED, linestyle=":")
    published = [cell for cells in agents.values() for cell in cells.values() if cell[0].published]
    for first, *_ in published:
        legend[_marked(first.agent, first.other_rules)] = Line2D(
            [], [], **styles[first.agent] | _LEVEL
        )
    if any(run.stopped_early for run in logged):
        legend["stopped early"] = Line2D([], [], color=figures.MUTED, linestyle="", **cross)
    titles, xlabel = _by_unit((run.game, run.curves[0].unit) for run in logged)
    figure, panels = _panels(list(titles.values()), legend, xlabel, "Score")
    checkpoints = {(c["agent"], c["game"]): c["scores"] for c in summarised if c["checkpoints"]}
    lines = grouped(logged, lambda run: (run.agent, titles[run.game, run.curves[0].unit]))
    for (name, panel), runs in ((key, runs) for key, runs in lines.items() if key[1] in panels):
        axes, points = panels[panel], checkpoints.get((name, runs[0].game))
        for training in (False, True):
            curves = {
                c: run.stopped_early for run in runs for c in run.curves if c.training == training
            }
            style = styles[name] | ({"linestyle": ":"} if training and mixed else {})
            if points and not training:
                _draw_points(axes, _steps(points), points, style, runs[0].game)
            elif curves:
                _draw_curves(axes, curves, style)
        for run in (run for run in runs if run.stopped_early):
            end = (values[-1] for values in _smoothed(run.curves[0]))
            axes.plot(*end, color=styles[name]["color"], zorder=5, **cross)
    spans = {name: axes.get_ylim() for name, axes in panels.items()}
    for cell, ((game, _), panel) in itertools.product(published, titles.items()):
        if cell[0].game == game and panel in panels:
            level = float(np.mean([run.score for run in cell]))
            low, high = spans[panel]
            if max(low - level, level - high) <= 2 * (high - low):
                panels[panel].axhline(level, **styles[cell[0].agent] | _LEVEL)
    caption = f"Each log is averaged into at most {_CURVE_POINTS} points."
    if published:
        caption += " A level line is a baseline's score, at the end of its own budget."
        caption += " One that would flatten the curves is not drawn."
    if any(len(runs) > 1 for runs in lines.values()):
        caption += " A line is the mean of the runs that reach a step, and a band is their range."
    if checkpoints:
        caption += " Checkpoints have 95% Student-t intervals instead, over runs or else episodes."
    return Plot("curves", "Learning curves", caption + _cut_short(titles), figure)


def _bias_points(curve: dict[str, Any], figure: str | None) -> list[dict[str, Any]]:
    """A curve's biases, or another of the figures that go with them."""
    if figure is None:
        return curve["value_bias"]
    return [
        {"step": each["step"], **each[figure]} for each in curve["value_bias"] if figure in each
    ]


def _values(curves: list[dict[str, Any]], styles: Styles) -> Plot | None:
    curves = [curve for curve in curves if _bias_points(curve, "true")]
    if not curves:
        return None
    titles, xlabel = _by_unit((curve["game"], curve["unit"]) for curve in curves)
    looks: dict[str, dict[str, Any]] = {
        "predicted": {"linestyle": "-"},
        "true": {"linestyle": "--", "markerfacecolor": "white"},
    }
    legend = {
        f"{curve['agent']}, {name}": Line2D([], [], **styles[curve["agent"]] | look)
        for curve in curves
        for name, look in looks.items()
    }
    figure, panels = _panels(list(titles.values()), legend, xlabel, "Value")
    for curve, (name, look) in itertools.product(curves, looks.items()):
        if axes := panels.get(titles[curve["game"], curve["unit"]]):
            points = _bias_points(curve, name)
            _draw_points(axes, _steps(points), points, styles[curve["agent"]] | look)
    caption = (
        "Each checkpoint's mean predicted value, and the mean return that truly follows, in "
        "training units. Several runs have a 95% interval."
    )
    return Plot("values", "Predicted and true value", caption + _cut_short(titles), figure)


def _value_bias(curves: list[dict[str, Any]], styles: Styles, *, normalised: bool) -> Plot | None:
    which = "normalised" if normalised else None
    curves = [curve for curve in curves if _bias_points(curve, which)]
    if not curves:
        return None
    titles, xlabel = _by_unit((curve["game"], curve["unit"]) for curve in curves)
    legend = {curve["agent"]: Line2D([], [], **styles[curve["agent"]]) for curve in curves}
    ylabel = "Bias / |mean return|" if normalised else "Predicted value − return"
    figure, panels = _panels(list(titles.values()), legend, xlabel, ylabel)
    for curve in curves:
        if axes := panels.get(titles[curve["game"], curve["unit"]]):
            axes.axhline(0, color=figures.MUTED, linewidth=0.8)
            points = _bias_points(curve, which)
            _draw_points(axes, _steps(points), points, styles[curve["agent"]])
    units = "as a share of the mean return" if normalised else "in training units"
    caption = (
        f"Each checkpoint's predicted value minus the return that truly follows, {units}, with a "
        "95% interval over runs or else episodes. Above zero, the agent overestimates."
    )
    name, title = (
        ("normalised-bias", "Normalised bias") if normalised else ("value-bias", "Value bias")
    )
    return Plot(name, title, caption + _cut_short(titles), figure)


def robustness_plot(series: list[dict[str, Any]]) -> Plot:
    """Scores against a rule, with a panel for each game and rule.

    Args:
        series: Each has a `name`, `game`, `rule` and `scores`. A score has the rule's `value`, a
            `mean`, and a `ci95` that may be None.
    """
    names = list(dict.fromkeys(each["name"] for each in series))
    styles, rules = _styles(names[:MAX_AGENTS]), {each["rule"] for each in series}
    by_panel: dict[str, list[dict[str, Any]]] = {}
    for each in (each for each in series if each["name"] in styles):
        heading = title(each["game"]) + f": {each['rule']}" * (len(rules) > 1)
        by_panel.setdefault(heading, []).append(each)
    legend = {name: Line2D([], [], **style) for name, style in styles.items()}
    xlabel = min(rules).replace("_", " ").capitalize() if len(rules) == 1 else "Value of the rule"
    figure, panels = _panels(sorted(by_panel), legend, xlabel, "Score")
    for heading, axes in panels.items():
        lines = by_panel[heading]
        points = sorted((point for each in lines for point in each["scores"]), key=by_value)
        values = {value_text(point["value"]): point["value"] for point in points}
        # A mode is a name, and mode 2 does not lie between modes 1 and 3.
        amounts = lines[0]["rule"] not in ("mode", "difficulty") and all(
            type(value) in (int, float) for value in values.values()
        )
        place = values if amounts else {text: i for i, text in enumerate(values)}
        for number, each in enumerate(lines):
            shift = 0 if amounts else 0.4 * ((number + 0.5) / len(lines) - 0.5)
            xs = [place[value_text(point["value"])] + shift for point in each["scores"]]
            style = styles[each["name"]] | ({} if amounts else {"linestyle": ""})
            _draw_points(axes, xs, each["scores"], style, each["game"])
        if amounts and len(values) > 1 and min(gaps := np.diff([*place.values()])) > sum(gaps) / 8:
            axes.set_xticks(list(values.values()))
        elif not amounts:
            labels = ["default" if value is None else text for text, value in values.items()]
            every = math.ceil(len(labels) / 12)
            axes.set_xticks(range(0, len(labels), every), labels[::every])
            axes.set_xlim(-0.5, len(labels) - 0.5)
    caption = "The score against the rule that varies, with 95% Student-t intervals."
    caption += f" Only the first {MAX_AGENTS} agents are drawn." * (len(names) > MAX_AGENTS)
    return Plot("robustness", "Robustness", caption + _cut_short(by_panel), figure)


def _histograms(agents: Agents, styles: Styles) -> Plot | None:
    by_game: dict[str, dict[str, np.ndarray]] = {}
    units = set()
    for name, cells in agents.items():
        for game, runs in cells.items():
            played = [run.episodes for run in runs if run.episodes is not None]
            scores = np.concatenate(played) if played else np.array([run.score for run in runs])
            if len(scores) > 1 and not runs[0].published:
                by_game.setdefault(title(game), {})[name] = scores
                units.add("episodes" if played else "runs")
    if not by_game:
        return None
    games, what = sorted(by_game), " or ".join(sorted(units))
    names = [name for name in agents if any(name in each for each in by_game.values())]
    legend = {name: Line2D([], [], **styles[name]) for name in names}
    figure, panels = _panels(games, legend, "Score", f"Share of {what}", 0.3 * len(names) + 0.62)
    for game, axes in panels.items():
        edges = _bin_edges(np.concatenate(list(by_game[game].values())))
        shares = {n: np.histogram(s, edges)[0] / len(s) for n, s in by_game[game].items()}
        # Several agents get a row each, in the legend's order, so that none hides another.
        spacing = 1.1 * max(map(max, shares.values())) if len(names) > 1 else 0
        for name, heights in shares.items():
            floor = spacing * (len(names) - 1 - names.index(name))
            look: dict[str, Any] = styles[name] | {"baseline": floor}
            axes.stairs(floor + heights, edges, fill=True, alpha=0.5, linewidth=0, **look)
            axes.stairs(floor + heights, edges, linewidth=1, **look)
        if spacing:
            axes.set(yticks=[], ylim=(-0.05 * spacing, len(names) * spacing))
    caption = f"The {what} behind each mean score."
    if len(names) > 1:
        caption += " Each agent has a row, and the rows of a panel share one scale."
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


def _cut_short(titles: Sized) -> str:
    return f" Only the first {MAX_PANELS} panels are drawn." if len(titles) > MAX_PANELS else ""
