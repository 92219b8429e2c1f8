"""Read a Weights & Biases chart: a column of steps, and three columns for each run and tag."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd

from jaxrl.errors import require
from jaxrl.media.words import clean_name, listing
from jaxrl.report import headings, logs, tags
from jaxrl.report.layout import find_column
from jaxrl.report.numbers import MISSING, read_numbers
from jaxrl.report.settings import ReportSettings
from jaxrl.report.spreadsheet import Sheet
from jaxrl.report.tidy import Reading

_HEADING = re.compile(r"(.+) - (.+?)(__MIN|__MAX)?")  # The run's name, and then the tag.
_GROUP = re.compile(r"[\w./]+: ")  # A group of runs is named like `exp_name: ppo`.


def is_chart(sheet: Sheet) -> bool:
    """Whether its columns are headed like `RUN - TAG`, beside their ranges or only the steps."""
    others = [name for name in sheet.headings if name and not _HEADING.fullmatch(name[:500])]
    if any(name.endswith("__MAX") and name not in others for name in sheet.headings):
        return True
    return len(others) == 1 < len(list(filter(None, sheet.headings))) and _is_step(others[0])


def _is_step(heading: str) -> bool:
    return (headings.role(heading) or "-")[0] == "step"


def read_chart(sheet: Sheet, path: Path, settings: ReportSettings) -> list[Reading]:
    """A reading for each line of the chart."""
    matches = [_HEADING.fullmatch(name[:500]) for name in sheet.headings]
    columns = {match.groups(""): i for i, match in enumerate(matches) if match}
    require(len(columns) == sum(map(bool, matches)), "two runs have the same name")
    named = [find_column(name, sheet) for role, name in settings.named_columns if role == "step"]
    steps = [i for i in named if i is not None] or [
        i for i, name in enumerate(sheet.headings) if not matches[i] and _is_step(name)
    ]
    require(len(steps) == 1, "name its column of steps, as in --columns step=1")
    step, axis = steps[0], sheet.headings[steps[0]]
    charted = list(dict.fromkeys(tag for _, tag, _ in columns))
    tag = logs.named_score(settings, charted) or tags.choose_score(charted) or ""
    require(tag, f"it charts {listing(charted)}, and no score; choose with --columns score=NAME")

    lines = {name: i for (name, own, end), i in columns.items() if own == tag and not end}
    rows, which = np.nonzero(~np.isin(sheet.cells[:, list(lines.values())], list(MISSING)))
    require(len(rows), "it holds no scores")
    cells = sheet.cells[rows, np.array(list(lines.values()))[which]]
    numbers = read_numbers(
        np.concatenate([sheet.cells[rows, step], cells]),
        lambda index: f"line {sheet.lines[rows[index % len(rows)]]}",
        decimal=settings.decimal,
        points_are_usual=sheet.points_are_usual,
    )
    points = pd.DataFrame({"step": numbers[: len(rows)], "score": numbers[len(rows) :]})
    readings, origin, runs = [], logs.file_origin(path), list(lines)
    for number, own in points.groupby(which):
        name = runs[number]
        low, high = (columns.get((name, tag, end), lines[name]) for end in ("__MIN", "__MAX"))
        averaged = bool(_GROUP.match(name)) or (sheet.cells[:, low] != sheet.cells[:, high]).any()
        kind = (
            "each line a mean of several runs or episodes" if averaged else "a column for each run"
        )
        reading = logs.from_scalars(
            own,
            (*origin, _GROUP.sub("", name)),
            tag,
            f"a Weights & Biases chart with {kind}, step in {clean_name(axis)!r}",
            settings,
            averaged=averaged,
        )
        readings.append(
            dataclasses.replace(
                reading,
                place=f"{path}, {name}",
                left_out=("the __MIN and __MAX columns, and any other tag",),
                # Their `Step` counts calls to `wandb.log`.
                unit="logging steps" if axis.lower() in ("step", "_step") else "steps",
            )
        )
    return readings
