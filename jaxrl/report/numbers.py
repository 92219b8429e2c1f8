"""Numbers as people write them in tables."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jaxrl.errors import InputError
from jaxrl.report.runs import MAX_SCORE

_BLANKS = ("", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null", "\\n")
MISSING = {form for word in _BLANKS for form in (word, word.upper(), word.title(), "NaN")}
SPREAD = re.compile(r" ?(±|\+/-|\+-).*| \([^()]*\)$| \[[^\[\]]*\]$")
_FOOTNOTE = "*†‡§"

_ALL_PLAIN = re.compile(r"(?:-?(?:0|[1-9]\d{0,19})(?:\.\d{1,30})?(?:\n|\Z))++", re.ASCII)
_CHUNK = 10_000
_GROUPING = re.compile(r"(?<=\d)[ '’_](?=\d{3}(?!\d))")
_EXPONENTS = {"k": "e3", "K": "e3", "M": "e6"}
_FORMS = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


def readings(cell: str) -> tuple[float, float]:
    """A cell's value with a decimal point and with a decimal comma; NaN where it does not fit.

    `12 ± 3` is 12, and `85.7k` is 85,700.
    """
    text = _GROUPING.sub("", SPREAD.sub("", cell.rstrip(_FOOTNOTE) if len(cell) <= 80 else ""))
    text = text.lstrip("'").replace("−", "-").replace("–", "-")
    if text[-1:] in _EXPONENTS:
        text = text[:-1].rstrip() + _EXPONENTS[text[-1]]
    point, comma = (
        float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        if form.fullmatch(text)
        else math.nan
        for mark, form in _FORMS.items()
    )
    return point, comma


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return not all(map(math.isnan, readings(cell)))


def read_numbers(
    cells: np.ndarray,
    where: Callable[[int], str],
    *,
    decimal: str,
    points_are_usual: bool,
    others: Sequence[str] = (),
) -> np.ndarray:
    """The values of one table's cells. `1,234` is settled by the rest of them, or refused.

    Args:
        cells: Strings, [N].
        where: The line and column of the cell at an index, for a message.
        decimal: `point`, `comma` or `auto`.
        points_are_usual: Whether `1.234` is a fraction if no other number says.
        others: Cells of further columns, which may show the decimal mark if `cells` do not.
    """
    codes, distinct = pd.factorize(cells)
    point, comma = _both_readings(distinct)

    def refuse(faulty: np.ndarray, cause: str) -> None:
        if faulty.any():
            i = int(faulty.argmax())
            cause = cause.format(point=point[i], comma=comma[i])
            raise InputError(f"{where(int((codes == i).argmax()))}: {distinct[i][:40]!r} {cause}")

    refuse(np.isnan(point) & np.isnan(comma), "is not a number")
    marks = _marks(point, comma) or _marks(*_both_readings(np.array(others, object)))
    if decimal != "auto":
        values = point if decimal == "point" else comma
        refuse(np.isnan(values), f"does not have the decimal mark that --decimal {decimal} says")
    else:
        values = np.where(np.isnan(point) | (marks == {"comma"}) & ~np.isnan(comma), comma, point)
        if len(marks) != 1:
            fraction = (np.abs(point) < np.abs(comma)) & (points_are_usual and not marks)
            refuse(
                (np.abs(point - comma) > 0) & ~fraction,
                "could be {point:g} or {comma:g}; say --decimal point or --decimal comma",
            )
    refuse(np.abs(values) > MAX_SCORE, f"is beyond ±{MAX_SCORE:g}")
    return values[codes]


def _both_readings(cells: np.ndarray) -> np.ndarray:
    """`readings` of many cells, [2, N]. Numbers as programs write them are read in bulk."""
    values = np.empty((2, len(cells)))
    for start in range(0, len(cells), _CHUNK):
        chunk = cells[start : start + _CHUNK]
        text = "\n".join(chunk)
        if _ALL_PLAIN.fullmatch(text) and text.count("\n") < len(chunk) and chunk[-1]:
            point, strings = np.array(chunk, float), np.array(chunk, str)
            dot = np.strings.find(strings, ".")
            three_places = np.strings.str_len(strings) - dot == 4
            thousands = three_places & (abs(point) >= 1) & (abs(point) < 1000)
            comma = np.where(thousands, np.rint(point * 1000), np.nan)
            found = np.array([point, np.where(dot < 0, point, comma)])
        else:
            found = np.transpose(list(map(readings, chunk)))
        values[:, start : start + _CHUNK] = found
    return values.clip(-1e300, 1e300)


def _marks(point: np.ndarray, comma: np.ndarray) -> set[str]:
    """The decimal marks that some cell needs."""
    only = {"point": np.isnan(comma) > np.isnan(point), "comma": np.isnan(point) > np.isnan(comma)}
    return {mark for mark, cells in only.items() if cells.any()}
