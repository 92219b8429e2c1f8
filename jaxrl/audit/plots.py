"""The audit's pictures: error against horizon, predicted against true, and the worst blunders."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxrl.audit.compare import Comparison
from jaxrl.data.result import Result
from jaxrl.media import figures

ERRORS, SCATTER, BLUNDERS = "audit-errors.png", "audit-predicted.png", "audit-blunders.png"
_MOST_PANELS = 4
_DPI = 110
_BLUE, _RED, _GREEN = figures.COLORS[:3]


def draw_audit(result: Result, comparison: Comparison, summary: dict[str, Any]) -> None:
    for stale in (ERRORS, SCATTER, BLUNDERS):  # An earlier audit's, which the summary has replaced.
        (result.folder / stale).unlink(missing_ok=True)
    truth = (
        f"{summary['states']:,} states × {summary['branches']} futures"
        if summary["method"] == "multiverse"
        else f"realised returns of {len(result.scores)} episodes"
    )
    title = f"{result.summary['agent']['name']} on {result.setup.env.id}: {truth}"
    rows = comparison.rows
    direct = [n for n, row in enumerate(rows) if row["states"] and row["kind"] in ("head", "value")]
    if direct:
        _errors(result, [rows[n] for n in direct], title)
        spread = np.unique(np.linspace(len(direct) - 1, 0, _MOST_PANELS).round().astype(int))
        _scatter(result, comparison, [direct[n] for n in spread], title)
    moments = summary.get("blunders", {}).get("moments", [])
    if worst := [moment for moment in moments[:_MOST_PANELS] if moment["apparent_regret"] > 0]:
        _blunders(result, worst, title)


def _label(row: dict[str, Any]) -> str:
    return "∞" if row["horizon"] is None else f"{row['horizon']:,}"


def _errors(result: Result, rows: Sequence[dict[str, Any]], title: str) -> None:
    # The ordinary value has no horizon. It stands apart, to the right of the heads.
    finite = [row["horizon"] for row in rows if row["horizon"]]
    x = np.log10([row["horizon"] or 4 * max(finite, default=1) for row in rows])
    joined = len(finite)

    def series(axes: Axes, name: str, color: str, label: str) -> None:
        y = np.array([row[name] for row in rows], float)
        axes.plot(x[:joined], y[:joined], color=color)
        axes.plot(x, y, "o", color=color, label=label, markersize=4 if len(x) < 20 else 2)

    with figures.style():
        figure = figures.new((10.5, 3.4), layout=None)
        figure.subplots_adjust(left=0.06, right=0.985, top=0.8, bottom=0.15, wspace=0.22)
        means, errors, explained = figure.subplots(1, 3)
        series(means, "predicted", _BLUE, "predicted")
        series(means, "true", _RED, "true")
        series(errors, "rmse", _GREEN, "RMSE")
        series(errors, "bias", _BLUE, "bias, with 95% interval")
        bounds = np.array([row["bias_ci95"] or [np.nan] * 2 for row in rows])
        errors.vlines(x, *bounds.T, color=_BLUE, alpha=0.5, linewidth=3)
        series(explained, "explained_variance", _BLUE, "")
        explained.set_ylim(max(min(explained.get_ylim()[0], -0.05), -1.05), 1.05)
        ticks = np.unique(np.linspace(0, len(x) - 1, min(len(x), 6)).round().astype(int))
        for axes, name in zip(
            (means, errors, explained),
            ("Mean return, in training units", "Error", "Explained variance"),
            strict=True,
        ):
            axes.axhline(0, color=figures.MUTED, linewidth=0.8)
            axes.set_xticks(x[ticks], [_label(rows[n]) for n in ticks])
            axes.set_title(name, y=1.0)
            axes.set_xlabel("horizon, in steps")
        means.legend()
        errors.legend()
        figure.suptitle(title)
        figures.save(figure, result.folder / ERRORS, dpi=_DPI)


def _scatter(result: Result, comparison: Comparison, columns: Sequence[int], title: str) -> None:
    width = max(2.9 * len(columns), 6.0)
    with figures.style():
        figure = figures.new((width, 3.6), layout=None)
        figure.subplots_adjust(left=0.75 / width, right=0.985, top=0.81, bottom=0.14, wspace=0.25)
        panels = figure.subplots(1, len(columns), squeeze=False)[0]
        for axes, column in zip(panels, columns, strict=True):
            true, predicted = comparison.true[:, column], comparison.predicted[:, column]
            alpha = 0.7 if len(true) <= 300 else 0.25
            axes.plot(true, predicted, "o", alpha=alpha, markersize=4, markeredgewidth=0)
            limits = (*axes.get_xlim(), *axes.get_ylim())
            span = min(limits), max(limits)
            axes.plot(span, span, color=figures.MUTED, linewidth=1)
            axes.set(xlim=span, ylim=span, xlabel="true return")
            axes.locator_params(nbins=5)
            axes.set_title(f"Horizon {_label(comparison.rows[column])}", y=1.0)
        panels[0].set_ylabel("predicted")
        figure.suptitle(title)
        figures.save(figure, result.folder / SCATTER, dpi=_DPI)


def _blunders(result: Result, moments: Sequence[dict[str, Any]], title: str) -> None:
    env = result.setup.env
    names = env.action_names
    bars = 0.9 + 0.17 * len(names)
    with figures.style():
        figure = figures.new((max(2.9 * len(moments), 6.0), 3.9 + bars))
        grid = figure.subplots(2, len(moments), squeeze=False, height_ratios=(3.1, bars))
        for (picture, values), moment in zip(grid.T, moments, strict=True):
            replay = env.replayable().moments(result.episodes[moment["episode"]], screens=True)
            picture.imshow(next(itertools.islice(replay, moment["step"], None)).screen)
            picture.set_axis_off()
            interval = moment["regret_ci95"]
            margin = f" ± {(interval[1] - interval[0]) / 2:.2f}" if interval else ""
            picture.set_title(
                f"Episode {moment['episode']}, step {moment['step']:,}\n"
                f"regret {moment['regret']:.2f}{margin}"
            )
            for action, value in enumerate(moment["action_values"]):
                role = {moment["best"]: _GREEN, moment["chosen"]: _RED}.get(action, figures.MUTED)
                values.hlines(action, *moment["action_values_ci95"][action] or [value] * 2, role)
                values.plot(value, action, "o", color=role)
            values.set_yticks(range(len(names)), names)
            values.set(ylim=(len(names) - 0.5, -0.5), xlabel="true value, with 95% interval")
        figure.suptitle(f"{title}\nThe agent's choice is orange. Green led in half of the futures")
        figures.save(figure, result.folder / BLUNDERS, dpi=_DPI)
