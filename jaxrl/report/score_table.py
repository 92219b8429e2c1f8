"""Turn a sheet of scores, long or wide, into the tidy table."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl.errors import InputError, require
from jaxrl.media.words import clean_name, counted, listing
from jaxrl.report import headings, logs, pooling, tags
from jaxrl.report.games import atari_games, atari_version, game_in_names
from jaxrl.report.layout import Layout, read_layout
from jaxrl.report.names import agents_of_runs
from jaxrl.report.numbers import MISSING, read_numbers
from jaxrl.report.repeats import settle_repeats
from jaxrl.report.settings import ReportSettings
from jaxrl.report.spreadsheet import Sheet
from jaxrl.report.tidy import EPISODE_RULE, Reading, tidy

MAX_SCORES = 10_000_000
_MAX_NAMES = 2_000  # Of agents or games, that are searched for rows such as `Median`.


def read_scores(
    sheet: Sheet, path: Path, settings: ReportSettings, kind: str = "a table"
) -> Reading:
    """The scores of a sheet from the file `path`. `kind` is what to call that file."""
    layout = read_layout(sheet, settings)
    sheet = _without_rows(sheet, pooling.unfinished(sheet), "runs that did not finish")
    sheet = _without_summaries(sheet, layout)
    points, rows, warnings = _melt(sheet, layout, settings)
    origin, how = logs.file_origin(path), []
    if "game" not in points:
        points["game"], points["version"], phrase = game_in_names(origin, settings.game)
        how.append(phrase)
        if layout.tag.lower() == "value":
            layout.tag = logs.downloaded_tag(path) or layout.tag
    is_log = bool(how) and "step" in points
    episodes_of_training = settle_repeats(points, rows, sheet, layout, is_log, warnings)
    if "step" in points and points["step"].nunique() > 1:
        how.append(EPISODE_RULE if episodes_of_training else "the last step gives a run's score")
    if "agent" not in points:
        how.append("the agent is named after the path")

    ignored = sorted([*layout.beside, *layout.unknown])
    columns = listing((clean_name(sheet.headings[i]) for i in ignored if sheet.headings[i]), 8)
    lengths = [i for i in ignored if is_log and tags.is_length(sheet.headings[i])]
    meaning = tags.meaning(layout.tag)
    return Reading(
        points=tidy(**{name: points[name].to_numpy() for name in points}),
        place=str(path),
        read_as="; ".join([f"{kind} with {_roles(sheet, layout)}", *how]),
        left_out=(*[f"the columns {columns}"] * bool(columns), *sheet.left_out),
        warnings=tuple(f"{path}: {text}." for text in warnings),
        unit=_unit(sheet, layout),
        training=episodes_of_training or (is_log and meaning.played_in == "training"),
        lengths=_first_numbers(sheet.cells[:100, lengths[0]]) if lengths else None,
        facts={
            "origin": logs.run_origin(origin) if is_log else origin,
            "clipped": is_log and meaning.clipped,
        },
    )


def _first_numbers(cells: np.ndarray) -> np.ndarray:
    return pd.to_numeric(pd.Series(cells), errors="coerce").dropna().to_numpy()


def _without_rows(sheet: Sheet, dropped: np.ndarray, what: str) -> Sheet:
    if not dropped.any():
        return sheet
    left_out = (*sheet.left_out, f"{counted(int(dropped.sum()), 'row')} of {what}")
    cells, lines = sheet.cells[~dropped], sheet.lines[~dropped]
    return dataclasses.replace(sheet, cells=cells, lines=lines, left_out=left_out)


def _without_summaries(sheet: Sheet, layout: Layout) -> Sheet:
    """Drop rows such as `Median`, `std` and `DQN (std)`."""
    numbering = [i for role in ("run", "episode") for i in layout.keys.get(role, ())]
    keys = [*layout.keys.get("agent", ()), *layout.keys.get("game", ()), *numbering]
    dropped = np.zeros(len(sheet.cells), bool)
    for column in keys:
        names = pd.unique(sheet.cells[:, column])[-_MAX_NAMES:]
        games = atari_games(names) if [column] == layout.keys.get("game") else {}
        stems = {headings.words(headings.stem(name)) for name in names}
        summaries = [
            name
            for name in names
            if name not in games and (headings.is_summary(name) or _is_spread(name, stems))
        ]
        if column in numbering and len(names) > 1:
            summaries += [name for name in names if name.lower() in ("all", "best", "worst")]
        dropped |= pd.Series(sheet.cells[:, column]).isin(summaries).to_numpy()
    for row in np.flatnonzero((sheet.cells[:, keys] == "").any(axis=1))[-_MAX_NAMES:]:
        dropped[row] |= any(map(headings.is_summary, sheet.cells[row]))  # It may stand anywhere.
    return _without_rows(sheet, dropped, "totals, averages or spreads")


def _is_spread(name: str, stems: set[tuple[str, ...]]) -> bool:
    """As the name of a row, `best` or `PPO-SE` is more likely an agent than a figure."""
    kind, base = headings.beside(name, stems) or ("", ())
    if base:
        return kind in ("spread", "count", "length") and "-" not in name
    return kind in ("spread", "count", "length") or name.lower() in ("min", "max")


def _melt(
    sheet: Sheet, layout: Layout, settings: ReportSettings
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """One row for each score, the sheet's row that it is from, and warnings of missing scores."""
    columns = np.array(list(layout.scores))
    block = sheet.cells[:, columns]
    present = ~pd.Series(block.ravel()).isin(MISSING).to_numpy().reshape(block.shape)
    rows, which = np.nonzero(present)
    require(len(rows), "it holds no scores")
    require(len(rows) <= MAX_SCORES, f"it has more than {MAX_SCORES:,} scores")
    lines, warnings = sheet.lines[rows], []
    # A log has empty cells wherever another tag was logged.
    if not present.all() and ("step" not in layout.keys or "game" in layout.keys):
        gaps = pd.unique(sheet.lines[~present.all(axis=1)])
        where = f" (line {listing(gaps)})" if gaps.any() else ""
        warnings.append(f"{counted(int((~present).sum()), 'score')} missing{where}")

    found: dict[str, Any] = {}
    for role in dict.fromkeys(role for added in layout.scores.values() for role in added):
        added = [each.get(role, "") for each in layout.scores.values()]
        found[role] = np.array(added, object)[which]
    for role, keys in layout.keys.items():
        parts = [sheet.cells[rows, key] for key in keys] + ([found[role]] if role in found else [])
        found[role] = functools.reduce(lambda a, b: a + " " + b, parts) if keys else rows
        is_needed = keys and role != "protocol" and not headings.is_plural(sheet.headings[keys[0]])
        if is_needed and len(blank := lines[found[role] == ""]):
            raise InputError(f"{f'line {blank[0]}' if blank[0] else 'an entry'} has no {role}")

    def where_is(index: int) -> str:
        line, is_step = lines[index % len(rows)], index >= len(rows)
        column = "step" if is_step else f"column {sheet.headings[columns[which[index]]][:40]!r}"
        return f"line {line}, {column}" if line else column

    numbers = read_numbers(
        np.concatenate([block[rows, which], found.get("step", [])]),
        where_is,
        decimal=settings.decimal,
        points_are_usual=sheet.points_are_usual,
        others=sheet.cells[:100, list(layout.beside)].ravel().tolist(),
    )
    found |= {"score": numbers[: len(rows)], "line": lines}
    if "step" in found:
        found["step"] = numbers[len(rows) :]
    if "agent" in found:  # An apostrophe is a spreadsheet's escape.
        found["agent"] = _renamed(found["agent"], lambda n: re.sub(r"^'(?=[-=+@])", "", n))
    if "game" in found:
        found["version"] = _renamed(found["game"], atari_version)
        found["game"] = game_ids(found["game"])
        if "agent" in found and not found.keys() & {"step", "episode"}:
            found["agent"] = agents_of_runs(found["agent"], found["game"])
    return pd.DataFrame(found), rows, warnings


def _renamed(names: np.ndarray, rename: Callable[[str], str]) -> np.ndarray:
    codes, distinct = pd.factorize(names)
    return np.array([clean_name(rename(name)) for name in distinct], object)[codes]


def game_ids(names: np.ndarray) -> np.ndarray:
    """ROM ids for Atari games. Another task keeps the first of its spellings in any letter case."""
    games, others = atari_games(pd.unique(names)), dict[str, str]()
    return _renamed(names, lambda name: games.get(name) or others.setdefault(name.lower(), name))


def _roles(sheet: Sheet, layout: Layout) -> str:
    """Which column is what, such as `game in 'env', score in 'return'`."""

    def names(columns: Any) -> str:
        return listing(repr(clean_name(sheet.headings[i])) for i in columns)

    parts = [
        f"{role} in {names(columns)}" if columns else f"one {role} a row"
        for role, columns in layout.keys.items()
    ]
    added = " and ".join(dict.fromkeys(role for each in layout.scores.values() for role in each))
    scores = f"a column for each {added} ({names(layout.scores)})"
    return ", ".join([*parts, scores if added else f"score in {names(layout.scores)}"])


def _unit(sheet: Sheet, layout: Layout) -> str:
    heading = "".join(sheet.headings[i].lower() for i in layout.keys.get("step", ()))
    units = (unit for unit in ("frame", "iteration", "epoch", "episode") if unit in heading)
    return next((f"{unit}s" for unit in units), layout.unit)
