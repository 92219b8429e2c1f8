"""One rule for pooling a table's runs: only a seed, a time, a trial or the game sets them apart."""

import re
import shlex

import numpy as np
import pandas as pd

from jaxrl.errors import InputError
from jaxrl.media.words import listing
from jaxrl.report import headings, names, tags
from jaxrl.report.layout import Layout
from jaxrl.report.numbers import MISSING, is_number, readings
from jaxrl.report.spreadsheet import Sheet
from jaxrl.report.tidy import rows_of_each

_UNFINISHED = ("crashed", "failed", "killed", "running", "preempted", "error", "aborted", "pending")
_TIMES = ("created", "updated", "started", "finished", "at", "date", "day", "time", "timestamp")
_IDENTIFIERS = ("name", "id", "uuid", "pid", "index", "no")


def unfinished(sheet: Sheet) -> np.ndarray:  # [rows] bool
    """The rows of runs that did not finish. Trackers list them with the last score they logged."""
    found = np.zeros(len(sheet.cells), bool)
    for column, heading in enumerate(sheet.headings):
        if _last_word(heading) in ("state", "status"):
            found |= pd.Series(sheet.cells[:, column]).str.lower().isin(_UNFINISHED).to_numpy()
    return found


def check_runs_are_alike(
    points: pd.DataFrame, rows: np.ndarray, sheet: Sheet, layout: Layout
) -> None:
    """Refuse a table in which some column sets one agent's runs of one game apart.

    Args:
        points: One row for each score, with a column for each role that the table has.
        rows: The row of `sheet` that each point is from.
    """
    columns = [i for i in (*layout.unknown, *layout.beside) if _may_be_setting(i, sheet, layout)]
    if not columns:
        return
    cell, run = (rows_of_each(points, *more).ngroup().to_numpy() for more in ((), ("run",)))
    if not {"run", "step", "episode"} & set(points):
        run = np.arange(len(points))
    firsts = np.unique(run, return_index=True)[1]
    runs, apart = points.iloc[firsts].assign(cell=cell[firsts]), []
    for column in columns:
        cells = sheet.cells[rows, column]
        changes_during_a_run = (cells != cells[firsts][run]).any()
        heading = sheet.headings[column]
        if not changes_during_a_run and _sets_apart(heading, runs.assign(text=cells[firsts])):
            apart.append(heading)
    if apart:
        agent = [sheet.headings[i] for i in layout.keys.get("agent", ())]
        split = shlex.quote(",".join(f"agent={name}" for name in agent + apart))
        pooled = shlex.quote(",".join(f"ignore={name}" for name in apart))
        message = (
            f"an agent's runs of one game differ in {listing(map(repr, apart))}. To name them "
            f"apart say --columns {split}, and to pool them say --columns {pooled}"
        )
        if _counts_steps(apart[0]):
            message += f". If it counts steps of training, say step={apart[0]}"
        raise InputError(message)


def _counts_steps(heading: str) -> bool:
    return bool(re.search("(?i)steps|frames", heading))


def _may_be_setting(column: int, sheet: Sheet, layout: Layout) -> bool:
    """False for a column that holds a seed, a time, or a number that was measured."""
    heading, kind = sheet.headings[column], layout.beside.get(column)
    cells = [cell for cell in sheet.cells[:100, column] if cell not in MISSING]
    is_seed = (headings.role(heading) or "-")[0] == "run" or "seed" in headings.words(heading)
    if not heading or is_seed or kind == "ignored":
        return False
    if not re.search(r"\d", "".join(cells)):
        return True
    if kind == "length" and _counts_steps(heading):  # Round numbers are a budget.
        return all(np.nansum(readings(cell)) % 500 == 0 for cell in cells)
    is_beside = kind not in (None, "setting") and headings.SIZES.isdisjoint(headings.words(heading))
    is_measured = is_beside or tags.is_score(heading) or headings.is_measured(heading)
    return not (is_measured or _last_word(heading) in _TIMES)


def _last_word(heading: str) -> str:
    return "".join(headings.words(heading)[-1:])


def _sets_apart(heading: str, runs: pd.DataFrame) -> bool:
    """Whether a column's `text` differs among the runs of some `cell` in a way that may matter."""
    runs = runs[runs.groupby("cell")["text"].transform("nunique") > 1]
    is_identifier = _last_word(heading) in _IDENTIFIERS and not _is_role(heading)
    if is_identifier and not runs.duplicated(["cell", "text"]).any():
        return False
    left: dict[int, set[object]] = {}
    for run in runs.itertuples():
        if is_number(run.text):
            meaning: object = np.nanmin(readings(run.text))
        else:
            text, version, _ = names.strip((run.text,), run.game)
            if seed := str(getattr(run, "run", "")):  # As in `ppo_3.zip`, of the run 3.
                text = re.sub(rf"(?<=[-_/]){re.escape(seed)}\b", "", text)
            meaning = version, names.remainder(text.lower())
        left.setdefault(run.cell, set()).add(meaning)
        if len(left[run.cell]) > 1:
            return True
    return False


def _is_role(heading: str) -> bool:
    """Whether it is like `env_id` or `model_name`, which name more than the run."""
    return len(headings.words(heading)) > 1 and headings.role(heading) is not None
