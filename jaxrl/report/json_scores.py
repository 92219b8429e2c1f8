"""Read scores in JSON, in the shapes that papers publish. Most become a sheet, like any table."""

import dataclasses
import itertools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl import files
from jaxrl.errors import InputError, require
from jaxrl.media.words import clean_name
from jaxrl.report import headings, tags
from jaxrl.report.analysis import FORMAT
from jaxrl.report.containers import cell_text
from jaxrl.report.games import atari_game, game_in_names
from jaxrl.report.logs import file_origin
from jaxrl.report.score_table import game_ids, read_scores
from jaxrl.report.settings import ReportSettings
from jaxrl.report.spreadsheet import MAX_CELLS, MAX_COLUMNS, Sheet
from jaxrl.report.tidy import EPISODE_RULE, Reading, tidy

SUFFIX = re.compile(r"(?i)\.jsonl?(\.gz)?$")
_SHAPES = (
    "its JSON is not {game: scores}, {game: {agent: scores}}, a list of records, or Dreamer's "
    "list of runs"
)


def is_json(path: Path, text: str) -> bool:
    """Whether a file is meant to be JSON, by its name or its first characters."""
    return bool(SUFFIX.search(path.name) or re.match(r'\s*(\{\s*"|\[\s*\{)', text))


def read_json_scores(
    text: str, path: Path, settings: ReportSettings
) -> tuple[list[Reading], list[str]]:
    """The scores in a JSON or JSON Lines file, and the names of its columns."""
    value = _parse(text)
    if isinstance(value, dict) and {"format", "runs", "scores", "agents"} <= value.keys():
        files.check_format(value["format"], FORMAT, "it")  # An earlier report.
        value = value["runs"]
        require(_is_list_of(value, dict), _SHAPES)
        value = [
            {"run": number, **{key: run.get(key) for key in ("agent", "game", "score")}}
            for number, run in enumerate(value)
        ]
    if (
        isinstance(value, dict)
        and len(value) == 1
        and _is_list_of(next(iter(value.values())), dict)
    ):
        (value,) = value.values()
    if _is_list_of(value, dict) and {"xs", "ys"} <= value[0].keys():
        return [_dreamer(value, path)], []
    if _is_list_of(value, dict) and value[0].keys() == {"Iteration", "Value", "Agent"}:
        return [_dopamine(value, path, settings)], []
    sheet = _sheet(_columns(value, settings))
    reading = read_scores(sheet, path, settings, "JSON")
    if isinstance(value, dict) and sheet.headings[0] not in value:  # We made that column up.
        text = re.sub(r"(\w+) in '\1'", r"a key for each \1", reading.read_as, count=1)
        text = text.replace("run in 'run', score in 'score'", "and a score for each run")
        reading = dataclasses.replace(reading, read_as=text.replace("a column", "a key"))
    return [reading], sheet.headings


def _parse(text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            keys = pd.Index(key for key, _ in pairs)
            raise InputError(f"it gives {keys[keys.duplicated()][0][:40]!r} twice")
        return found

    require(text.count(",") + text.count("[") <= MAX_CELLS, f"it has over {MAX_CELLS:,} values")
    if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):  # JSON Lines.
        text = "[" + re.sub(r"\}(?=[ \t]*\n\s*\{)", "},", text) + "]"
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is kind for item in value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _columns(value: Any, settings: ReportSettings) -> dict[str, list[Any]]:
    """Any of the plain shapes, as columns of one length."""
    if _is_list_of(value, dict):
        names = dict.fromkeys(itertools.chain.from_iterable(value))
        _check_size(len(value), len(names))
        return {name: [record.get(name) for record in value] for name in names}
    if _is_list_of(value, list) and set(map(len, value)) == {3}:  # TensorBoard's download.
        require(all(isinstance(row[0], float) and row[0] > 1e9 for row in value), _SHAPES)
        return {"Step": [row[1] for row in value], "Value": [row[2] for row in value]}
    require(isinstance(value, dict) and value, _SHAPES)
    if any(map(tags.is_score, value)) and any(map(headings.role, value)):
        columns = {
            k: list(v.values()) if isinstance(v, dict) else _listed(v) for k, v in value.items()
        }
        size = max(map(len, columns.values()))
        _check_size(size, len(columns))
        require(
            {len(cells) for cells in columns.values()} <= {1, size}, "its lists differ in length"
        )
        return {name: cells * (size // len(cells)) for name, cells in columns.items() if cells}
    if not _is_list_of(list(value.values()), dict):
        by_agent = settings.game and not _has_games(value)
        rows = [(k, str(i), score) for k, v in value.items() for i, score in enumerate(_listed(v))]
        names = {"agent" if by_agent else "game": None, "run": None, "score": None}
        return {name: [row[i] for row in rows] for i, name in enumerate(names)}
    # One row for each outer key and item of a list, and one column for each inner key.
    inner = dict.fromkeys(itertools.chain.from_iterable(value.values()))
    sizes = [max((len(_listed(v)) for v in each.values()), default=0) for each in value.values()]
    _check_size(sum(sizes), len(inner))
    outer = "agent" if not _has_games(value) and (_has_games(inner) or settings.game) else "game"
    require(outer not in inner, _SHAPES)
    columns = {outer: [key for key, size in zip(value, sizes, strict=True) for _ in range(size)]}
    for name in inner:
        lists = zip((_listed(each.get(name)) for each in value.values()), sizes, strict=True)
        columns[name] = [cell for cells, size in lists for cell in (cells + [None] * size)[:size]]
    return columns


def _has_games(names: Any) -> bool:
    return any(map(atari_game, itertools.islice(names, 20)))


def _check_size(rows: int, columns: int) -> None:
    require(columns <= MAX_COLUMNS, f"it has more than {MAX_COLUMNS:,} columns")
    require(rows * columns <= MAX_CELLS, f"it has more than {MAX_CELLS:,} cells")


def _sheet(columns: dict[str, list[Any]]) -> Sheet:
    cells = np.array([list(map(cell_text, column)) for column in columns.values()], object).T
    require(cells.size, "it holds no scores")
    return Sheet([name.strip() for name in columns], cells, np.zeros(len(cells), int))


def _dopamine(records: list[dict], path: Path, settings: ReportSettings) -> Reading:
    """Dopamine's records have no run, so the nth record of an iteration is the nth run's."""
    table = pd.DataFrame(records, columns=["Iteration", "Value", "Agent"])
    for name in ("Iteration", "Value"):
        require(table[name].dtype.kind in "if", f"some record's {name!r} is not a number")
    steps, (codes, agents) = table["Iteration"], pd.factorize(table["Agent"].astype(str))
    alike = steps.groupby([codes, steps])
    runs = alike.cumcount()
    if (alike.size().groupby(level=0).nunique() > 1).any():
        # Some runs are shorter, so only their order can say which those are.
        rises = steps.groupby(codes).diff()
        begins = ~(rises > 0)
        runs = begins.groupby(codes).cumsum()
        require(
            (steps[begins] <= steps.min() + 1).all() and not (rises == 0).any(),
            "its runs cannot be told apart: they differ in length, and are not listed one by one",
        )
    origin = file_origin(path)
    game, version, phrase = game_in_names(origin, settings.game)
    points = tidy(
        agent=np.array(list(map(clean_name, agents)), object)[codes],
        game=game,
        version=version,
        run=runs,
        step=steps.astype(float),
        score=table["Value"],
    )
    return Reading(
        points=points.dropna(subset=["score"]),
        place=str(path),
        read_as="Dopamine's JSON with agent in 'Agent', score in 'Value', and a record of each "
        f"'Iteration' for each run; {phrase}; the last iteration gives a run's score",
        unit="Dopamine iterations",
        facts={"origin": origin},
    )


def _dreamer(runs: list[dict], path: Path) -> Reading:
    """Dreamer's runs hold the frame and the score of each training episode."""
    xs, ys = [], []
    for number, run in enumerate(runs, 1):
        try:
            x, y = np.array(run["xs"], float), np.array(run["ys"], float)
            valid = x.ndim == 1 and x.shape == y.shape and isinstance(run["task"], str)
        except (KeyError, TypeError, ValueError, OverflowError):
            valid = False
        require(valid, f"its run {number} needs a task, and as many numbers in xs as in ys")
        xs.append(x)
        ys.append(y)
    names = pd.DataFrame(
        {
            key: [clean_name(str(run.get(key, ""))) for run in runs]
            for key in ("method", "task", "seed")
        }
    )
    again = names.groupby(list(names)).cumcount()
    seeds = names["seed"].where(again == 0, names["seed"] + " again " + again.astype(str))
    sizes = list(map(len, xs))
    points = tidy(
        agent=np.repeat(names["method"].to_numpy(), sizes),
        game=np.repeat(game_ids(names["task"].to_numpy()), sizes),
        run=np.repeat(seeds.to_numpy(), sizes),
        step=np.concatenate(xs),
        episode=np.arange(sum(sizes)),
        score=np.concatenate(ys),
    )
    return Reading(
        points=points.dropna(subset=["step", "score"]),
        place=str(path),
        read_as="Dreamer's JSON with agent in 'method', game in 'task', run in 'seed', frames in "
        f"'xs', score in 'ys'; {EPISODE_RULE}",
        unit="frames",
        training=True,
        facts={"origin": file_origin(path)},
    )
