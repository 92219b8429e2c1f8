"""The experiments' summaries as figures."""

from pathlib import Path

import numpy as np

from jaxrl.media import figures
from jaxrl.studies.experiment import Summary


def scores(summary: Summary, path: Path) -> None:
    games = list(dict.fromkeys(row["game"] for row in summary["rows"]))
    with figures.saved(path, size=(10, 3.4 * len(games))) as figure:
        panels = figure.subplots(len(games), 2, width_ratios=(3, 2), squeeze=False)
        for game, (curves, final) in zip(games, panels, strict=True):
            rows = [row for row in summary["rows"] if row["game"] == game]
            for place, (row, colour) in enumerate(zip(rows, figures.COLORS, strict=False)):
                for seed, curve in enumerate(row["curves"]):
                    steps, means = np.reshape(curve, (-1, 2)).T
                    label = None if seed else row["variant"]
                    curves.plot(steps, means, "-", color=colour, lw=1.2, label=label)
                figures.draw_estimate(final, place, row["score"], colour)
            title = f"{game.title()}, sticky actions: each seed"
            curves.set(title=title, xlabel="Steps", ylabel="Score")
            curves.xaxis.set_major_formatter(figures.counts())
            curves.legend()
            final.set(title="Final score", xlabel="Seeds, mean and 95% interval")
            final.set_yticks(range(len(rows)), [row["variant"] for row in rows])
            final.set_ylim(len(rows) - 0.5, -0.5)
            final.locator_params(axis="x", nbins=5)
            final.grid(False, axis="y")


def rediscounting(summary: Summary, path: Path) -> None:
    rows = [row for row in summary["rows"] if row["discount"] != "1"]
    sources = {"heads": "Undiscounted heads, rediscounted", "value": "A value for this discount"}
    with figures.saved(path, size=(3 * len(rows), 3.7)) as figure:
        panels = figure.subplots(1, len(rows))
        for axes, row in zip(panels, rows, strict=True):
            for (source, label), colour in zip(sources.items(), figures.COLORS, strict=False):
                if source in row:
                    predicted = row[source]["predicted"]
                    axes.scatter(row["true"], predicted, 9, colour, alpha=0.6, lw=0, label=label)
            axes.axline((0, 0), slope=1, color=figures.MUTED, linestyle=":", linewidth=1.2)
            name = row["discount"]
            axes.set(title=name.title() if name.isalpha() else f"γ = {name}")
        panels[0].set_ylabel("Predicted, by the first seed")
        figure.supxlabel("Mean return of a state's futures")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
