"""The audit's figures: calibration, error against horizon and time, actions, spread, blunders."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxrl.audit import first_actions
from jaxrl.audit.compare import Comparison
from jaxrl.audit.errors import clustered_mean
from jaxrl.data.audit_summary import AuditSummary, Moment, Ranking, Row, Spread
from jaxrl.data.result import Result
from jaxrl.errors import InputError
from jaxrl.media import figures

_NAMES = ("predicted", "errors", "time", "actions", "spread", "blunders", "blunders-chosen")
_MOST_PANELS = 4
_BINS, _FEWEST_IN_BIN = 10, 8
_DPI = 110
_BLUE, _RED, _GREEN = figures.COLORS[:3]


def draw_audit(
    result: Result, comparison: Comparison, audit: AuditSummary, formats: Sequence[str]
) -> None:
    """Write `audit-NAME.png` and so on, in place of an earlier audit's."""
    for name, suffix in itertools.product(_NAMES, ("png", "pdf")):
        (result.folder / f"audit-{name}.{suffix}").unlink(missing_ok=True)
    truth = f"realised returns of {audit.episodes} episodes"
    if audit.method == "multiverse":
        truth = f"{audit.states:,} states × {audit.branches} futures"
    sheet = _Sheet(result.folder, formats, f"{audit.name} on {result.setup.env.title}: {truth}")
    rows, lead = audit.rows, comparison.lead
    heads = [n for n, row in enumerate(rows) if row.states and row.kind in ("head", "value")]
    heads = [n for n in heads if rows[n].member is None]
    with figures.style():
        if len(heads) > 1:
            spaced = np.unique(np.linspace(len(heads) - 1, 0, _MOST_PANELS).round().astype(int))
            _calibration(sheet, comparison, audit, [heads[n] for n in spaced])
            if audit.units.known:
                _errors(sheet, [rows[n] for n in heads])
        elif rows[lead].states:
            _calibration(sheet, comparison, audit, [lead])
        # An unasked audit is drawn at the end of every evaluation, so it stays quick.
        if rows[lead].states and audit.units.known and (len(formats) > 1 or len(heads) < 2):
            _time(sheet, comparison, lead)
        if audit.ranking and audit.units.known:
            _actions(sheet, audit.ranking)
        if audit.spread:
            _spread(sheet, audit.spread)
        for name, groups in ("blunders", [audit]), ("blunders-chosen", audit.chosen or []):
            moments = [m for group in groups if group.blunders for m in group.blunders.moments]
            moments.sort(key=lambda moment: -moment.apparent_regret)
            worst = [
                m for m in moments[:_MOST_PANELS] if m.apparent_regret > 0 or name != "blunders"
            ]
            if worst:
                _blunders(sheet, name, result, worst)


@dataclasses.dataclass(frozen=True)
class _Sheet:
    folder: Path
    formats: Sequence[str]
    title: str

    def new(self, width: float, panels: int = 1) -> tuple[Figure, Sequence[Axes]]:
        """Margins are set in inches, since solving for them is slow."""
        figure = figures.new((width, 3.7), layout=None)
        figure.subplots_adjust(
            left=1.0 / width, right=1 - 0.2 / width, top=0.81, bottom=0.15, wspace=0.27
        )
        return figure, list(figure.subplots(1, panels, squeeze=False)[0])

    def save(self, figure: Figure, name: str, remark: str = "") -> None:
        figure.suptitle(f"{self.title}\n{remark}".strip(), fontsize=11)
        paths = [self.folder / f"audit-{name}.{suffix}" for suffix in self.formats]
        figures.save(figure, *paths, dpi=_DPI)


def _label(row: Row) -> str:
    if row.horizon is not None:
        return f"Horizon {row.horizon:,}"
    name = "Q(s, a)" if row.kind == "q" else "V(s)"
    return f"{name}, the {row.member} of its members" if row.member else name


def _binned(axes: Axes, x: np.ndarray, y: np.ndarray, episodes: np.ndarray, *, slope: int) -> None:
    """The mean of y in bins of x that hold equally many states, with 95% intervals.

    What y should gain within a bin, at this `slope`, is no part of its uncertainty.
    """
    count = int(np.clip(len(x) // _FEWEST_IN_BIN, 1, _BINS))
    bins = np.array_split(np.argsort(x, kind="stable"), count)
    middles, label = [x[b].mean() for b in bins], "mean, with 95% interval"
    found = [clustered_mean(y[b] - slope * (x[b] - x[b].mean()), episodes[b]) for b in bins]
    means = np.array([mean for mean, _ in found])
    axes.plot(middles, means, "-o", color=_RED, markersize=4, label=label)
    bounds = np.array([interval or (np.nan, np.nan) for _, interval in found])
    limits = axes.get_ylim()  # An interval from two episodes may be vast.
    axes.vlines(middles, *bounds.T, color=_RED, alpha=0.45, linewidth=2.5)
    axes.set_ylim(limits)


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    alpha = 0.55 if len(x) <= 300 else 0.2
    axes.plot(
        x, y, "o", color=_BLUE, alpha=alpha, markersize=3.5, markeredgewidth=0, label="a state"
    )


def _calibration(
    sheet: _Sheet, comparison: Comparison, audit: AuditSummary, columns: Sequence[int]
) -> None:
    figure, panels = sheet.new(max(2.9 * len(columns), 6.4), len(columns))
    for axes, column in zip(panels, columns, strict=True):
        seen = np.isfinite(comparison.true[:, column] + comparison.predicted[:, column])
        predicted, true = comparison.predicted[seen, column], comparison.true[seen, column]
        _dots(axes, predicted, true)
        _binned(axes, predicted, true, comparison.places[seen, 0], slope=int(audit.units.known))
        if audit.units.known:
            limits = (*axes.get_xlim(), *axes.get_ylim())
            span = min(limits), max(limits)
            axes.plot(span, span, color=figures.MUTED, linewidth=1, label="calibrated")
            axes.set(xlim=span, ylim=span)
        axes.locator_params(nbins=5)
        axes.set_xlabel("predicted")
        axes.set_title(_label(audit.rows[column]), y=1.0)
    panels[0].set_ylabel("true return" if audit.units.known else "true return, in other units")
    panels[0].legend(fontsize=8)
    sheet.save(figure, "predicted")


def _time(sheet: _Sheet, comparison: Comparison, column: int) -> None:
    figure, (axes,) = sheet.new(6.4)
    errors = comparison.predicted[:, column] - comparison.true[:, column]
    episodes, steps = comparison.places[np.isfinite(errors)].T
    errors = errors[np.isfinite(errors)]
    axes.axhline(0, color=figures.MUTED, linewidth=0.8)
    _dots(axes, steps, errors)
    _binned(axes, steps, errors, episodes, slope=0)
    axes.set(xlabel="step of the episode", ylabel="predicted − true")
    axes.set_title(_label(comparison.rows[column]), y=1.0)
    axes.legend(fontsize=8)
    sheet.save(figure, "time")


def _errors(sheet: _Sheet, rows: Sequence[Row]) -> None:
    # The ordinary value has no horizon. It stands apart, to the right of the heads.
    finite = [row.horizon for row in rows if row.horizon]
    x = np.log10([row.horizon or 4 * max(finite, default=1) for row in rows])
    joined = len(finite)

    def series(axes: Axes, name: str, color: str, label: str) -> None:
        y = np.array([getattr(row, name) for row in rows], float)
        axes.plot(x[:joined], y[:joined], color=color)
        axes.plot(x, y, "o", color=color, label=label, markersize=4 if len(x) < 20 else 2)

    figure, (means, errors, explained) = sheet.new(10.5, 3)
    series(means, "predicted", _BLUE, "predicted")
    series(means, "true", _RED, "true")
    series(errors, "rmse", _GREEN, "RMSE")
    series(errors, "bias", _BLUE, "bias, with 95% interval")
    bounds = np.array([row.bias_ci95 or [np.nan] * 2 for row in rows])
    errors.vlines(x, *bounds.T, color=_BLUE, alpha=0.5, linewidth=3)
    series(explained, "explained_variance", _BLUE, "")
    explained.set_ylim(max(min(explained.get_ylim()[0], -0.05), -1.05), 1.05)
    ticks = np.unique(np.linspace(0, len(x) - 1, min(len(x), 6)).round().astype(int))
    labels = ["∞" if rows[n].horizon is None else f"{rows[n].horizon:,}" for n in ticks]
    titles = ("Mean return, in training units", "Error", "Explained variance")
    for axes, title in zip((means, errors, explained), titles, strict=True):
        axes.axhline(0, color=figures.MUTED, linewidth=0.8)
        axes.set_xticks(x[ticks], labels)
        axes.set_title(title, y=1.0)
        axes.set_xlabel("horizon, in steps")
    means.legend()
    errors.legend()
    sheet.save(figure, "errors")


def _actions(sheet: _Sheet, ranking: Ranking) -> None:
    each = [bias for bias in ranking.by_action if bias.pairs and bias.name != first_actions.OWN]
    shown = [ranking.chosen, ranking.others, *each]
    figure = figures.new((6.4, 1.5 + 0.26 * len(shown)))
    axes = figure.subplots()
    axes.axvline(0, color=figures.MUTED, linewidth=0.8)
    for place, bias in enumerate(shown):
        color = _RED if place < 2 else _BLUE
        if bias.bias is not None:
            low, high = bias.bias_ci95 or (bias.bias, bias.bias)
            axes.hlines(place, low, high, color)
            axes.plot(bias.bias, place, "o", color=color)
    axes.set_yticks(range(len(shown)), [bias.name for bias in shown])
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Q − true return, with 95% interval")
    remark = f"The highest Q is best at {ranking.best_first:.0%} of states"
    sheet.save(figure, "actions", f"{remark} (by chance, {ranking.best_by_chance:.0%})")


def _spread(sheet: _Sheet, spread: Spread) -> None:
    figure, (axes,) = sheet.new(6.4)
    levels = [each.level for each in spread.coverage]
    bounds = np.array([each.covered_ci95 or (np.nan, np.nan) for each in spread.coverage])
    axes.plot((0, 1), (0, 1), color=figures.MUTED, linewidth=1, label="calibrated")
    covered = [each.covered for each in spread.coverage]
    axes.plot(levels, covered, "-o", color=_RED, label="measured, with 95% interval")
    axes.vlines(levels, *bounds.T, color=_RED, alpha=0.45, linewidth=2.5)
    axes.set(xlabel="central interval of the prediction", ylabel="share of returns within it")
    axes.set_title(f"Coverage; CRPS {spread.crps:.3g}", y=1.0)
    axes.legend(fontsize=8)
    sheet.save(figure, "spread")


def _blunders(sheet: _Sheet, name: str, result: Result, moments: Sequence[Moment]) -> None:
    env = result.setup.env.replayable()
    names = first_actions.names(env)
    bars = 0.9 + 0.17 * len(names)
    figure = figures.new((max(2.9 * len(moments), 6.4), 3.9 + bars))
    grid = figure.subplots(2, len(moments), squeeze=False, height_ratios=(3.1, bars))
    for (picture, values), moment in zip(grid.T, moments, strict=True):
        try:
            picture.imshow(env.picture(result.episodes[moment.episode], moment.step))
        except InputError:
            picture.text(0.5, 0.5, "It cannot be drawn", ha="center", color=figures.MUTED)
        picture.set_axis_off()
        interval = moment.regret_ci95
        margin = f" ± {(interval[1] - interval[0]) / 2:.2f}" if interval else ""
        picture.set_title(
            f"Episode {moment.episode}, step {moment.step:,}\nregret {moment.regret:.2f}{margin}"
        )
        for action, value in enumerate(moment.action_values):
            role = {moment.best: _GREEN, moment.chosen: _RED}.get(action, figures.MUTED)
            if value is not None:
                values.hlines(action, *moment.action_values_ci95[action] or [value] * 2, role)
                values.plot(value, action, "o", color=role)
        values.set_yticks(range(len(names)), names)
        values.set(ylim=(len(names) - 0.5, -0.5), xlabel="true value, with 95% interval")
        values.locator_params(axis="x", nbins=4)
    sheet.save(figure, name, "The agent's choice is orange. Green led in half of the futures")
