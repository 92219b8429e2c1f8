"""Does planning help under shift, and does the bottleneck? Paired differences over seeds."""

import statistics
from pathlib import Path

from jaxrl import files
from jaxrl.media import figures
from jaxrl.studies.experiment import Summary, difference, estimate, over_seeds, with_interval
from jaxrl.studies.shift.config import PlanningDesign
from jaxrl.studies.shift.family import DIFFICULTIES, Family
from jaxrl.studies.shift.oracle import GAMMA
from jaxrl.studies.shift.planning import arms
from jaxrl.studies.shift.planning.runs import SeedRun
from jaxrl.studies.shift.runs import PUBLISHED
from jaxrl.terminal import format_table

_SHIFTED = [arms.label(kind) for kind in DIFFICULTIES]
_MARKS = {"move": "Move right", "termination": "Ending right", "grid": "Whole grid right"}
_CP, _UP = (str(arms.Search(model, 5, True)) for model in arms.SLOTS)


def run(output: files.PathLike, design: PlanningDesign, *, progress: bool = False) -> Summary:
    """Train and measure whatever `output` lacks."""
    with design.claim(output, "planning") as folder:
        seeds = [SeedRun(folder / f"seed{s}", design, s, progress).measure() for s in design.seeds]
        return design.publish(folder, summarise(seeds, design), table, plot)


def summarise(seeds: list[Summary], design: PlanningDesign) -> Summary:
    """`shifted` is the mean success over the difficulties, and `gain` its lead over the control.

    `return` and `return_gain` are the same for the discounted return, which dithering lowers.
    """
    rows = {}
    for name in seeds[0]["success"]:
        each = [seed["success"][name] for seed in seeds]
        rows[name] = {"success": _gather(each)}
        if all(kind in each[0] for kind in _SHIFTED):
            rows[name]["shifted"] = _over_difficulties(each)
            rows[name]["return"] = _over_difficulties([seed["return"][name] for seed in seeds])
    for name, row in rows.items():
        if name != arms.NOISY and "shifted" in row:
            row["gain"] = difference(row["shifted"], rows[arms.NOISY]["shifted"])
            row["return_gain"] = difference(row["return"], rows[arms.NOISY]["return"])
    published = {**arms.PUBLISHED_PLANNERS, "model-free": PUBLISHED[Family()]}
    return {
        "rows": rows,
        "bottleneck": difference(rows[_CP]["shifted"], rows[_UP]["shifted"]),
        "accuracy": _gather([seed["accuracy"] for seed in seeds]),
        "noise": [seed["noise"] for seed in seeds],
        "noise_for_return": [seed["noise_for_return"] for seed in seeds],
        "published": published if design.size == Family().width else {},
    }


def _over_difficulties(seeds: list[Summary]) -> Summary:
    means = [statistics.fmean(seed[kind] for kind in _SHIFTED) for seed in seeds]
    return estimate(means, share=True)


def _gather(seeds: list[Summary]) -> Summary:
    """Nested shares, one set for each seed, as one set of estimates."""
    columns = {key: [seed[key] for seed in seeds] for key in seeds[0]}
    return {
        key: _gather(values) if isinstance(values[0], dict) else estimate(values, share=True)
        for key, values in columns.items()
    }


def table(summary: Summary) -> str:
    kinds, design = [arms.label(kind) for kind in arms.KINDS], summary["design"]
    success = [
        (
            name,
            *(f"{row['success'][k]['mean']:.1%}" if k in row["success"] else "" for k in kinds),
            with_interval(row["shifted"], ".1%") if "shifted" in row else "",
            with_interval(row["gain"], "+.1%") if "gain" in row else "",
        )
        for name, row in summary["rows"].items()
    ]
    success += [
        (f"Published {name}", "", *(f"{s:.0%}" for s in (*scores, statistics.fmean(scores))), "")
        for name, scores in summary["published"].items()
    ]
    header = ("Success", "Training kind", *_SHIFTED, "Shifted mean", "Less noisy")
    returns = [
        (
            name,
            with_interval(row["return"], ".3f"),
            with_interval(row["return_gain"], "+.3f") if "return_gain" in row else "",
        )
        for name, row in summary["rows"].items()
        if "return" in row
    ]
    return_header = f"Return, γ = {GAMMA}", "Shifted mean", "Less noisy"
    accuracy = [
        (model, kind, *(with_interval(share, ".1%") for share in map(shares.get, _MARKS)))
        for model, by_kind in summary["accuracy"].items()
        for kind, shares in by_kind.items()
    ]
    marks = "Model", "Worlds", *_MARKS.values()
    return "\n\n".join(
        [
            format_table(header, success, markdown=True),
            format_table(return_header, returns, markdown=True),
            format_table(marks, accuracy, left=(0, 1), markdown=True),
            f"{over_seeds(design['seeds'])}, on {design['samples']} worlds of each kind.\n"
            f"With random search, CP less UP is {with_interval(summary['bottleneck'], '+.1%')}.\n"
            "Our Q-network is centred on the player by hand, so it is not the paper's baseline.",
        ]
    )


def plot(summary: Summary, path: Path) -> None:
    rows = {name: row for name, row in summary["rows"].items() if "shifted" in row}
    colours = dict(zip(rows, (*figures.COLORS, "#882255"), strict=True))
    with figures.saved(path, size=(11, 4.2)) as figure:
        lines, gains = figure.subplots(1, 2)
        for place, (name, row) in enumerate(rows.items()):
            shares = [100 * row["success"][kind]["mean"] for kind in _SHIFTED]
            lines.plot(DIFFICULTIES, shares, "o-", color=colours[name])
            gain = row.get("gain", {"mean": 0, "ci95": None, "values": []})
            figures.draw_estimate(gains, place, gain, colours[name])
        for name, scores in summary["published"].items():
            lines.plot(DIFFICULTIES, [100 * score for score in scores], ":", color=figures.MUTED)
            lines.text(0.558, 100 * scores[-1], f"paper's {name}", size=8, va="center")
        lines.set(title="Success on shifted worlds (%)", xlabel="Share of lava", ylim=(0, 100))
        lines.set(xticks=DIFFICULTIES, xlim=(0.23, 0.66))
        gains.set(title="Lead over the noisy control", xlabel="Seeds, mean and 95% interval")
        gains.set_yticks(range(len(rows)), rows)
        gains.set_ylim(len(rows) - 0.5, -0.5)
        gains.xaxis.set_major_formatter(lambda share, _: f"{share:+.0%}")
        gains.axvline(0, color=figures.MUTED, linewidth=1)
        gains.grid(False, axis="y")
