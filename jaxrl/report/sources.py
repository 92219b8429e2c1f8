"""Find and read everything under the paths that a user names."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxrl import files
from jaxrl.data.setup import SETTINGS, is_result
from jaxrl.data.summary import SUMMARY
from jaxrl.errors import InputError, require
from jaxrl.evaluation.sweep import settings as sweeps
from jaxrl.files import PathLike
from jaxrl.media.words import clean_name, counted, listing, printable
from jaxrl.report import (
    charts,
    containers,
    json_scores,
    logs,
    own,
    saved_settings,
    spreadsheet,
    tags,
    zoo,
)
from jaxrl.report.layout import ROW
from jaxrl.report.runs import Run
from jaxrl.report.score_table import read_scores
from jaxrl.report.settings import ReportSettings
from jaxrl.report.tidy import Reading, to_runs
from jaxrl.training.logs import LOG_NAME

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def split_label(argument: PathLike) -> tuple[str, Path]:
    """Split `NAME=PATH`. Either side may hold `=`; a path that exists is taken whole."""
    text = os.fspath(argument)
    for cut in (-1, *(i for i, char in enumerate(text) if char == "=")):
        path = os.path.expanduser(text[cut + 1 :])
        if os.path.exists(path):
            return clean_name(text[: max(cut, 0)]), Path(path)
    raise InputError(f"{text.partition('=')[2] or text} does not exist")


def read_sources(
    arguments: Sequence[PathLike], settings: ReportSettings
) -> tuple[list[Run], list[str]]:
    """The runs, and warnings. Of several runs in a folder, an unreadable one is only reported."""
    runs: list[Run] = []
    warnings: list[str] = []
    seen: set[tuple[str, Path]] = set()
    columns = {ROW}
    for label, path in map(split_label, arguments):
        if _stands_for_its_folder(path):
            path = path.parent
        places = _places(path, warnings) if path.is_dir() else [path]
        places = [place for place in places if (label, place.resolve()) not in seen]
        seen.update((label, place.resolve()) for place in places)
        found, problems = [], []
        for place in places:
            try:
                readings, headings = _read(place, settings)
                own_runs = [
                    run for each in readings for run in to_runs(each, str(path), settings.protocol)
                ]
                own_runs = [saved_settings.added(run, place) for run in own_runs]
            except (ValueError, OSError) as error:
                cause = printable(str(error)[:600])
                problems.append(cause if cause.startswith(str(place)) else f"{place}: {cause}")
                continue
            found += own_runs
            columns.update(name.lower() for name in headings)
            warnings += [text for reading in readings for text in reading.warnings]
        require(found or not problems, listing(problems, limit=1))
        warnings += [f"Left out: {problem}." for problem in problems]
        runs += _labelled(found, label) if label else found
    columns.update(key.lower() for run in runs for key in run.settings)
    ignored = {name.lower() for role, name in settings.named_columns if role == "ignore"}
    for _, name in settings.named_columns:
        require(
            name.lower() in columns or name.isdecimal(),
            f"--columns names {name!r}, but no table has such a column, and no log such a tag",
        )
    if settings.game and (others := {run.game for run in runs} - {settings.game}):
        used = any("--game" in source.read_as for run in runs for source in run.readings)
        if not used:
            named = listing(sorted(others))
            warnings.append(f"--game was not used, since every source names its game: {named}.")
    return [saved_settings.without(run, ignored) for run in runs], warnings


def _stands_for_its_folder(path: Path) -> bool:
    ours = path.name in (SUMMARY, LOG_NAME) and (path.parent / SETTINGS).exists()
    return path.is_file() and (ours or logs.EVENTS in path.name or _is_zoo_run([path.name]))


def _read(place: Path, settings: ReportSettings) -> tuple[list[Reading], list[str]]:
    """What a file or a run's folder holds, and the columns and tags that `--columns` may name."""
    if place.is_dir():
        if _may_be_result(place):
            return [own.read_result(place)], []
        if own.is_training_run(place):
            return [own.read_training_run(place)], []
        if _is_zoo_run(os.listdir(place)):
            return [zoo.read_zoo_run(place, settings)], []
        readings, headings = [logs.read_events(place, settings)], []
    elif place.suffix.lower() == ".npz":
        return [zoo.read_zoo_run(place.parent, settings, place.name)], []
    else:
        content = _content(place)
        if isinstance(content, str) and json_scores.is_json(place, content):
            return json_scores.read_json_scores(content, place, settings)
        named = [name for _, name in settings.named_columns]
        sheet = spreadsheet.read_sheet(content, named=named, table=settings.table)
        headings = sheet.headings
        if charts.is_chart(sheet):
            readings = charts.read_chart(sheet, place, settings)
        else:
            readings = [read_scores(sheet, place, settings)]
    return readings, [*headings, *(r.facts.get("settings", {}).get("tag", "") for r in readings)]


def _content(path: Path) -> str | list[containers.Part]:
    if path.is_file():  # A pipe can be read only once.
        with path.open("rb") as file:
            start = file.read(4)
        require(start != _OLD_WORKBOOK, "it is an old .xls workbook; save it as .xlsx or CSV")
        if start == _ZIP:
            return containers.workbook_sheets(path)
    text = files.read_text(path, max_bytes=spreadsheet.MAX_BYTES)
    if path.name in tags.BARE_LOGS and logs.is_log_file(path) and text[:1].isdigit():
        return [containers.Part(f"{tags.BARE_LOGS[path.name]}\n{text}", "", first_line=0)]
    return text


def _labelled(runs: list[Run], label: str) -> list[Run]:
    several = len({run.agent for run in runs}) > 1
    return [
        dataclasses.replace(run, agent=f"{label} {run.agent}" if several else label) for run in runs
    ]


def _places(root: Path, warnings: list[str]) -> list[Path]:
    """The runs below a folder. Logs are read only where they cannot be the same runs again."""
    runs, logged = [], []
    for folder, held in _walk(root, warnings):
        if _is_zoo_run(held) or _may_be_result(folder) or own.is_training_run(folder):
            runs.append(folder)
        elif tables := [folder / name for name in sorted(held) if logs.is_log_file(folder / name)]:
            logged.append(tables[0])
        elif any(logs.EVENTS in name for name in held) and not logs.holds_only_hparams(folder):
            logged.append(folder)
    homes = set(runs)
    if apart := [path for path in logged if runs and homes.isdisjoint(path.parents)]:
        warnings.append(
            f"Left out: {counted(len(apart), 'log')} that may repeat the other runs in {root} "
            f"({listing(apart, 2)}). Name their paths to read them."
        )
    places = (
        runs or logged or sorted(p for p in root.iterdir() if json_scores.SUFFIX.search(p.name))
    )
    require(
        places,
        f"{root} holds no jaxrl result or training run, no rl-zoo run ({zoo.EVALUATIONS} or "
        f"{zoo.MONITOR}), no TensorBoard log and no JSON; to read a score table, name its file",
    )
    return places


def _walk(root: Path, warnings: list[str]) -> Iterator[tuple[Path, list[str]]]:
    """A cell that failed in its sweep's latest run may hold an earlier run's result: skip it."""
    visited, failed = set(), set()
    for folder, subfolders, held in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        shown = (
            name for name in subfolders if name[0] != "." or name == saved_settings.SAMPLE_FACTORY
        )
        subfolders[:] = [] if real in visited else sorted(shown)
        if real not in visited and Path(folder) not in failed:
            if sweeps.TABLE in held:
                cells, notes = _sweep_failures(Path(folder))
                failed.update(cells)
                warnings += notes
            yield Path(folder), held
        visited.add(real)


def _sweep_failures(folder: Path) -> tuple[list[Path], list[str]]:
    """The folders of a sweep's failed cells, and all that the sweep warned of."""
    try:
        table = files.read_json(folder / sweeps.TABLE)
        files.check_format(table.get("format"), sweeps.FORMAT, folder / sweeps.TABLE)
        failed = [cell for cell in table["cells"] if cell["status"] == "failed"]
        notes = [f"Left out: {cell['checkpoint']} failed: {cell['error']}." for cell in failed]
        notes += [f"The sweep in {folder} warned: {text}" for text in table["warnings"]]
        return [folder / cell["folder"] for cell in failed if cell["folder"]], notes
    except (ValueError, OSError, KeyError, TypeError):
        return [], [f"{folder / sweeps.TABLE} cannot be read, so failed cells are not known."]


def _is_zoo_run(held: Sequence[str]) -> bool:
    return any(name == zoo.EVALUATIONS or name.endswith(zoo.MONITOR) for name in held)


def _may_be_result(folder: Path) -> bool:
    try:
        return is_result(folder)
    except (ValueError, OSError):
        return True  # Reading it will say what is wrong.
