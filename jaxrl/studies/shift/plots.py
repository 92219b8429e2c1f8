"""Learning curves, score against difficulty, predicted against true Q-values, and failures."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from jaxrl import files
from jaxrl.media import figures
from jaxrl.studies.shift import rendering, results, runs, worlds
from jaxrl.studies.shift.family import Family

_CURVES = {
    "Performance/train": "While training, with exploration",
    "Performance/evaltraining_kind": "New worlds of the training kind",
    "Performance/eval": "Shifted worlds, difficulty 0.35",
}
_SCORE = "mean score (1 = success)"


def plot(groups: runs.Groups, folder: files.PathLike) -> list[Path]:
    """Draw whichever figures the runs have data for, and return their paths.

    Q-values and failures are those of the first run that has been evaluated.
    """
    every = [run for group in groups.values() for run in group]
    written = []

    def path(name: str) -> Path:
        written.append(Path(folder, f"{name}.png"))
        files.check_writable(written[-1])
        return written[-1]

    if any(run.log for run in every):
        _learning(groups, path("learning"))
    if first := next((run.evaluation for run in every if run.evaluation), None):
        _difficulty(groups, path("difficulty"))
        if first.tests[0].start_q:
            _q_values(first, path("q-values"))
        if any(test.failures for test in first.tests):
            _failures(first, path("failures"))
    return written


def _learning(groups: runs.Groups, path: Path) -> None:
    with figures.saved(path, size=(9.6, 3.2 + 0.2 * len(groups))) as figure:
        panels = figure.subplots(1, len(_CURVES), sharex=True, sharey=True)
        legend = {}
        for axes, (tag, title) in zip(panels, _CURVES.items(), strict=True):
            for (name, group), color in zip(groups.items(), itertools.cycle(figures.COLORS)):
                for run in group:
                    rows = [row for row in run.log if type(row.get(tag)) in (int, float)]
                    steps, scores = [row["step"] for row in rows], [row[tag] for row in rows]
                    style = "-" if len(rows) > 1 else "o"
                    (legend[name],) = axes.plot(steps, scores, style, color=color, lw=1, alpha=0.8)
            axes.set(title=title, xlabel="steps", ylim=(-0.02, 1.02))
            axes.xaxis.set_major_formatter(figures.counts())
        panels[0].set_ylabel(_SCORE)
        labels = [f"{name} (a line per seed)" for name in legend]
        figure.legend(legend.values(), labels, loc="outside lower center")


def _difficulty(groups: runs.Groups, path: Path) -> None:
    reference = runs.published(groups)
    with figures.saved(path, size=(6.4, 3.8 + 0.2 * (len(groups) + len(reference)))) as figure:
        trained, shifted = figure.subplots(1, 2, sharey=True, width_ratios=(1, 4))
        legend: dict[str, Artist] = {}
        ticks: set[float] = set()
        for (name, group), color in zip(groups.items(), itertools.cycle(figures.COLORS)):
            medians = {}
            for kind, tests in runs.by_difficulty(group).items():
                axes, x = (trained, len(legend)) if kind is None else (shifted, kind)
                scores = [test.score.mean for test in tests]
                axes.plot([x] * len(scores), scores, "o", color=color, alpha=0.55, mew=0)
                if len(tests) == 1 and tests[0].score.ci95:
                    axes.vlines(x, *tests[0].score.ci95, color=color, lw=1)
                if kind is not None:
                    medians[kind] = np.median(scores)
            if any(run.evaluation for run in group):
                spread = "median, a dot per seed" if len(group) > 1 else "95% intervals"
                line = shifted.plot([*medians], [*medians.values()], "-", color=color)
                legend[f"{name} ({spread})"] = line[0]
            ticks |= set(medians)
        trained.set(title="Training kind", xticks=[], xlim=(-1, len(legend)), ylim=(0, 1.03))
        for (name, published), marker in zip(reference.items(), "s^D", strict=False):
            style = {"color": figures.MUTED, "marker": marker, "ls": "--"}
            (legend[name],) = shifted.plot([*published], [*published.values()], **style)
        trained.set_ylabel(_SCORE)
        shifted.set(title="Transposed worlds", xlabel="difficulty (share of lava)")
        if len(ticks) < 10:
            shifted.set_xticks(sorted(ticks))
        figure.legend(legend.values(), [*legend], loc="outside lower center")


def _extremes(tests: Sequence[results.Test]) -> list[results.Test]:
    """The training kind, and the easiest and hardest shifts."""
    return [tests[index] for index in sorted({0, min(1, len(tests) - 1), len(tests) - 1})]


def _q_values(evaluation: results.Evaluation, path: Path) -> None:
    tests = _extremes(evaluation.tests)
    with figures.saved(path, size=(0.6 + 3 * len(tests), 3.5)) as figure:
        panels = figure.subplots(1, len(tests), sharex=True, sharey=True, squeeze=False)[0]
        for axes, test in zip(panels, tests, strict=True):
            predicted, true = np.reshape(test.start_q, (-1, 2)).T
            axes.axline((0, 0), slope=1, color=figures.MUTED, lw=1)
            axes.scatter(true, predicted, s=9, alpha=0.4, linewidths=0, color=figures.COLORS[0])
            axes.set(title=test.label.capitalize(), xlabel="optimal Q")
        panels[0].set_ylabel("predicted Q")
        figure.suptitle(f"Each action of the first state, seed {evaluation.seed}")


def _failures(evaluation: results.Evaluation, path: Path) -> None:
    tests = _extremes([test for test in evaluation.tests if test.failures])
    columns = max(len(test.failures) for test in tests)
    with figures.saved(path, size=(max(1.45 * columns + 0.3, 5), 1.6 * len(tests) + 0.3)) as figure:
        panels = figure.subplots(len(tests), columns, squeeze=False)
        for row, test in zip(panels, tests, strict=True):
            for axes, failure in itertools.zip_longest(row, test.failures):
                axes.set(xticks=[], yticks=[], frame_on=False)
                if failure:
                    _draw_failure(axes, evaluation.family, failure)
            row[0].set_ylabel(test.label)
        figure.suptitle(f"The first failures, seed {evaluation.seed}; × is where each ended")


def _draw_failure(axes: Axes, family: Family, failure: results.Failure) -> None:
    observation = np.zeros(family.observation_shape, np.uint8)
    for cell in failure.lava:
        observation[cell] = worlds.LAVA, 0, 0
    observation[failure.goal] = worlds.GOAL, worlds.GREEN, 0
    if failure.key:
        observation[failure.key] = worlds.KEY, worlds.BLUE, 0
    observation[failure.path[0]] = worlds.PLAYER, 0, failure.heading
    pixels = max(256 // max(family.width, family.height), 4)
    extent = (-0.5, family.width - 0.5, family.height - 0.5, -0.5)
    axes.imshow(rendering.render(observation, cell_pixels=pixels), extent=extent)
    axes.plot(*np.transpose(failure.path), "-", color=figures.COLORS[0], lw=1.6)
    axes.plot(*failure.path[-1], "x", color=figures.COLORS[0], ms=7, mew=2)
    axes.set_title(f"world {failure.index}: {failure.outcome}", fontsize=8, fontweight="normal")
