"""Does a clone get confused once its expert repeats itself, and do the remedies mend it?"""

import dataclasses
from pathlib import Path

from jaxrl import files
from jaxrl.importers.load import load_agent
from jaxrl.studies.experiment import Summary, difference
from jaxrl.studies.imitation import plots, tables
from jaxrl.studies.imitation.comparison import compare
from jaxrl.studies.imitation.config import PRESETS, STICKY_PROBABILITY, ConfusionDesign
from jaxrl.studies.imitation.dataset import load_dataset
from jaxrl.studies.imitation.experts import demonstrate

_SWEPT = ("bc:clean", "bc:confounded", "oreo:confounded")


def run(output: files.PathLike, design: ConfusionDesign, *, progress: bool = False) -> Summary:
    """Sweep the inertia, then train the other methods where the digit costs BC the most score."""
    with design.claim(output, "confusion") as folder:
        levels = [_level(folder, design, each, _SWEPT, progress) for each in design.inertias]
        clearest = min(levels, key=lambda level: level["confusion"]["mean"])
        arms = (*_SWEPT, *(f"{method}:confounded" for method in design.methods))
        clearest |= _level(folder, design, clearest["inertia"], arms, progress)
        findings = {"levels": levels, "clearest": clearest["inertia"]}
        return design.publish(folder, findings, tables.confusion, plots.plot_confusion)


def _level(
    folder: Path, design: ConfusionDesign, inertia: float, arms: tuple[str, ...], progress: bool
) -> Summary:
    folder = folder / f"inertia-{inertia}"
    expert = demonstrate(
        load_agent("demo-pong"),
        folder / "expert",
        inertia=inertia,
        steps=design.demo_steps,
        sticky_probability=STICKY_PROBABILITY,
        progress=progress,
    )
    found = compare(
        load_dataset(expert.folder, steps=design.demo_steps, progress=progress),
        folder / "clones",
        methods=arms,
        config=dataclasses.replace(PRESETS["cpu"], epochs=design.epochs),
        seeds=design.seeds,
        samples=design.samples,
        progress=progress,
    )
    clean, confounded, *_ = rows = found["rows"]
    for row in rows[2:]:
        row["gain"] = difference(row["score"], confounded["score"])
    return {
        "inertia": inertia,
        "confusion": difference(confounded["score"], clean["score"]),
        **{name: found[name] for name in ("rows", "baselines", "warnings")},
    }
