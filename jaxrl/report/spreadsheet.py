"""Find the header and the cells of a table, as people save or type one."""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd

from jaxrl.errors import InputError, require
from jaxrl.media.words import counted
from jaxrl.report import headings, tags
from jaxrl.report.containers import Part, page_tables, without_markup
from jaxrl.report.games import atari_game
from jaxrl.report.numbers import is_number

MAX_BYTES, MAX_LINES, MAX_CELLS, MAX_COLUMNS = 2**28, 5_000_000, 30_000_000, 1_000
_HEADER_LINES = 60
_DELIMITERS = ("\t", ";", ",", "|", "  ", " ")
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # Full-width forms of ASCII.
_RULE = re.compile(r"(?m)^[-=:+|,; \t]++$")
# In a table without delimiters, one space parts the cells, or else it takes two.
_SPACED = (
    re.compile(r'"[^"]*"|\S+(?: (?:±|\+/?-) \S+| \([\d.,]+\))?'),
    re.compile(r'"[^"]*"|\S+(?: \S+)*'),
)


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet:
    """A header and the rows below it, as trimmed text."""

    headings: list[str]
    cells: np.ndarray  # [rows, columns] of str
    lines: np.ndarray  # [rows]; where each is in its file, or 0.
    points_are_usual: bool = True  # Where commas part the cells, `1.234` is a fraction.
    left_out: tuple[str, ...] = ()


def read_sheet(text: str | list[Part], *, named: Collection[str], table: int | None) -> Sheet:
    """The table in delimited or aligned columns, a Markdown page, or a workbook's sheets.

    Args:
        named: The columns that the user has named, which show where the header is.
        table: Which of several tables to read, from 1. By default, the one with scores.
    """
    if isinstance(text, str):
        require(text.count("\n") <= MAX_LINES, f"it has more than {MAX_LINES:,} lines")
        text = page_tables(text := _plain_characters(text)) or [Part(text, "")]
    parts, named = dict(enumerate(text, 1)), {name.lower() for name in named}
    if table is None and len(parts) > 1:
        found = [n for n, part in parts.items() if _find_header(part.text, named)]
        cells = {n: re.split("[|,\n]", parts[n].text, maxsplit=200)[:200] for n in found}
        found = [n for n in found if any(map(atari_game, map(without_markup, cells[n])))] or found
        require(found, f"none of its {len(parts)} tables has a header above rows of scores")
        choices = ", ".join(f"{number} ({parts[number].place})" for number in found[:8])
        require(len(found) == 1, f"its tables {choices} all hold scores; choose one with --table")
        table = found[0]
    is_plain = len(parts) == 1 and not parts[1].place  # `table` may be meant for another source.
    part = parts.get(1 if table is None or is_plain else table)
    if part is None:
        raise InputError(f"it has no table {table}; it has {len(parts)}")
    sheet = _delimited(_plain_characters(part.text), named, part.first_line)
    others = ("its other tables",) if len(parts) > 1 else ()
    return dataclasses.replace(sheet, left_out=sheet.left_out + others)


def _plain_characters(text: str) -> str:
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text.translate(_NARROW)).replace("\u200b", "")
    return re.sub(r"[^\S\n\t ]", " ", text)


def _with_header(text: str, named: Collection[str]) -> tuple[str, str, int]:
    """For a table that has none: the text with a header put in, its delimiter, and its line."""
    numbers = [int(name[:4]) for name in named if name.isdecimal()]
    opening = text[: 2**18].split("\n")[:_HEADER_LINES]
    for delimiter in _DELIMITERS if numbers else ():
        for skip, row in _opening_rows(opening, delimiter):
            if len(row) >= max(*numbers, 2) and any(map(is_number, row)) and not _is_comment(row):
                lines = text.split("\n", skip)
                lines.insert(skip, delimiter.join(f"c{i + 1}" for i in range(len(row))))
                return "\n".join(lines), delimiter, skip
    raise InputError(
        "found no header above rows of scores; expected columns such as agent, game, run and "
        "score, a column for each agent, or a column for each game. --columns names others, by "
        "their headings or numbers, as in step=2,score=3"
    )


def _delimited(text: str, named: Collection[str], first_line: int) -> Sheet:
    text = _RULE.sub("", text)
    if found := _find_header(text, named):
        delimiter, skip = found
    else:
        (text, delimiter, skip), first_line = _with_header(text, named), first_line - 1
    body, first_line = text.split("\n", skip)[-1], first_line + skip
    if not delimiter.strip(" "):
        body, delimiter = "\n".join(_align(body.split("\n"), first_line)), "\x1f"
    cells, lines = _split(body, delimiter, first_line)
    above = [line for line in text.split("\n", skip)[:skip] if line.strip(",; \t")]
    upper = _opening_rows([text.split("\n", skip)[skip - 1]], delimiter) if skip else []
    if len(cells) > 2 and not cells[1, 0] and (names := _joined(list(cells[0]), list(cells[1]))):
        cells, lines = cells[1:], lines[1:]
        cells[0] = names
    elif upper and (names := _joined(upper[0][1], list(cells[0]))):
        cells[0], above = names, above[:-1]
    sheet = _without_remarks(cells, lines, delimiter)
    titles = (f"{counted(len(above), 'line')} above the header",) if above else ()
    return dataclasses.replace(sheet, left_out=titles + sheet.left_out)


def _joined(upper: list[str], lower: list[str]) -> list[str] | None:
    """Join a header of two rows, such as `DQN` and `PPO` over a `mean` and a `std` each."""
    upper = upper + [""] * (len(lower) - len(upper))
    groups = [group for group, name in zip(upper[1:], lower[1:], strict=False) if name]
    # The names of the rows stand in one of the two, and merged cells are saved as gaps or repeats.
    is_spanned = "" in groups or len(set(groups)) < len(groups) or not upper[0]
    if len(upper) > len(lower) or bool(upper[0]) == bool(lower[0]) or not is_spanned:
        return None
    if sum(map(bool, upper)) < 2 or (upper[0] and any(map(is_number, lower))):
        return None
    above: Iterator[str] = itertools.accumulate(upper, lambda left, group: group or left)
    return [
        f"{group} {name}".strip() if name and not headings.role(name) else name or own
        for own, group, name in zip(upper, above, lower, strict=True)
    ]


def _find_header(text: str, named: Collection[str]) -> tuple[str, int] | None:
    """The delimiter, and how many lines of titles, comments and blanks are above the header."""
    opening = _RULE.sub("", text[: 2**18]).split("\n", _HEADER_LINES)[:_HEADER_LINES]
    candidates = []
    for order, delimiter in enumerate(_DELIMITERS):
        rows = _opening_rows(opening, delimiter)
        for index, (skip, row) in enumerate(rows):
            below = [cells for _, cells in rows[index + 1 :] if not _is_comment(cells)][:3]
            if len(row) > 1 and below and _heads(row, below, named):
                # A title can pass for a header, but seldom for one as wide as the rows below.
                candidates.append((" " in delimiter, len(row) < len(below[0]), skip, order))
                break
    return (_DELIMITERS[min(candidates)[3]], min(candidates)[2]) if candidates else None


def _opening_rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    if delimiter == "  ":  # Typed columns, whose cells may hold single spaces.
        lines, delimiter = [re.sub("  +", "\t", line.strip()) for line in lines], "\t"
    rows, start = [], 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    with contextlib.suppress(csv.Error):  # If this is the delimiter, it is reported later.
        for raw in reader:
            cells = list(map(without_markup if delimiter == "|" else str.strip, raw[:MAX_COLUMNS]))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((start, cells))
            start = reader.line_num
    return rows


def _is_comment(cells: Iterable[str]) -> bool:
    first, *rest = cells
    return first.startswith(("#", "//")) and (first[1:2] == " " or not any(map(is_number, rest)))


def _heads(row: list[str], below: list[list[str]], named: Collection[str]) -> bool:
    roles, roles_below = ({r[0] for r in map(headings.role, each) if r} for each in (row, below[0]))
    cells_below = (cell.rstrip("%") for each in below for cell in each)
    if "game" in roles_below or not any(map(is_number, cells_below)):
        return False
    if "game" in roles:
        return len(below[0]) > 1 or bool(atari_game(below[0][0]))
    numbers_below = any(map(is_number, below[0]))
    if any(atari_game(headings.stem(cell)) for cell in row[:8]):
        return not any(map(is_number, row))
    if any(map(atari_game, below[0][:4])):
        return numbers_below
    if "agent" in roles:
        return len(below[0]) > 1 and not roles_below
    known = roles or any(tags.is_score(cell) or cell.lower() in named for cell in row)
    return bool(known) and numbers_below and not any(map(is_number, row))


def _align(lines: list[str], first_line: int) -> Iterator[str]:
    """Put delimiters into typed columns. In a row with a gap, a cell goes under its heading."""
    rows = [line for line in lines[1:_HEADER_LINES] if not line.lstrip().startswith(("#", "//"))]
    wide = len(_SPACED[1].findall(lines[0]))
    widths = [len(_SPACED[1].findall(row)) for row in rows]
    pattern = _SPACED[wide > 1 and max(widths, default=0) in (wide, wide + 1)]
    spans = [cell.span() for cell in pattern.finditer(lines[0])]
    if lines[0].startswith(" ") and any(len(pattern.findall(r)) == len(spans) + 1 for r in rows):
        spans.insert(0, (0, spans[0][0] - 1))  # pandas gives its index no heading.
    for number, line in enumerate(lines, first_line):
        cells = pattern.findall(line)
        if len(cells) != len(spans) and len(narrow := _SPACED[0].findall(line)) == len(spans):
            cells = narrow if number > first_line and is_number(narrow[-1]) else cells
        if not any(map(is_number, cells)) and number > first_line and len(cells) != len(spans):
            cells = [line.strip()]
        elif len(cells) < len(spans) and not _is_comment(cells):
            under = [
                [i for i, (start, end) in enumerate(spans) if start < c.end() and c.start() < end]
                for c in pattern.finditer(line)
            ]
            placed = {
                column[0]: c for column, c in zip(under, cells, strict=True) if len(column) == 1
            }
            require(
                len(placed) == len(cells) and (pattern is _SPACED[1] or "  " in line),
                f"line {number} has {len(cells)} cells for {len(spans)} columns, and they do not "
                "line up with the header; write - for a missing score",
            )
            cells = [placed.get(column, "") for column in range(len(spans))]
        yield "\x1f".join(cells)


def _split(text: str, delimiter: str, first_line: int) -> tuple[np.ndarray, np.ndarray]:
    """The trimmed cells [rows, columns], and the line that each row starts on."""
    counts = [line.count(delimiter) for line in text.split("\n")]
    width = max(counts) + 1
    require(width <= MAX_COLUMNS, f"a line has more than {MAX_COLUMNS:,} cells")
    width += text.count('"\n') < text.count('"') and min(width, 8)  # A cell may span two lines.
    require(len(counts) * width <= MAX_CELLS, f"it has more than {MAX_CELLS:,} cells")
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != "\t",
            escapechar="\\" if delimiter == "|" and "\\|" in text else None,
        ).to_numpy()
    except pd.errors.ParserError as error:
        opened = re.search(r"EOF inside string starting at row (\d+)", str(error))
        raise InputError(
            f"line {first_line + int(opened[1])} opens a quotation mark that it does not close"
            if opened
            else f"it is not valid CSV: {error}"
        ) from None
    lines = np.arange(len(cells))
    if len(cells) < len(counts) - text.endswith("\n"):
        # A name may be broken over two lines. More means that a quote swallowed some rows.
        broken = [[cell for cell in row if "\n" in cell] for row in cells]
        lines[1:] += np.cumsum(["".join(row).count("\n") for row in broken])[:-1]
        for line, row in zip(lines + first_line, broken, strict=True):
            if delimiter in "".join(row):
                raise InputError(f"line {line} opens a quotation mark that it does not close")
    for column in range(width):
        joined = "".join(cells[:, column].tolist())
        if any(space in joined for space in " \t\n") or (delimiter == "|" and joined):
            codes, distinct = pd.factorize(cells[:, column])
            trimmed = (" ".join(cell.split()) for cell in distinct)
            clean = list(map(without_markup, trimmed) if delimiter == "|" else trimmed)
            cells[:, column] = np.array(clean, object)[codes]
    return cells, lines + first_line


def _without_remarks(cells: np.ndarray, lines: np.ndarray, delimiter: str) -> Sheet:
    """Drop blank rows, comments, repeated headers, and any text after the last row of scores."""
    filled = cells != ""
    counts, width = filled.sum(axis=1), int(np.flatnonzero(filled[0])[-1]) + 1
    kept, left_out = counts > 0, list[str]()
    kept &= ~(cells == cells[0]).all(axis=1)
    for row in np.flatnonzero(np.isin(cells[:, 0].astype("U1"), ("#", "/"))):
        kept[row] &= not _is_comment(cells[row])
    for row in np.flatnonzero(kept & (counts == 1)):
        text = "".join(cells[row])
        if not (is_number(text) or atari_game(text)):
            require(
                not (kept & (counts > 1))[row:].any(),
                f"line {lines[row]} has only {text[:40]!r}, between rows of scores; give each "
                "agent a column or each row its agent",
            )
            kept[row:], left_out = False, [f"the text from line {lines[row]} on"]
            break
    for row in np.flatnonzero(kept & filled[:, width:].any(axis=1))[:1]:
        raise InputError(
            f"line {lines[row]} has {np.flatnonzero(filled[row])[-1] + 1} cells and the header has "
            f"{width}" + "; a number with a comma needs quotation marks" * (delimiter == ",")
        )
    names = [re.sub(r"^# ?(?=game|agent|env)", "", name) for name in cells[0, :width]]
    return Sheet(names, cells[kept, :width], lines[kept], delimiter not in ";\t", tuple(left_out))
