"""The tables inside a Markdown page or a workbook, each as delimited text."""

import csv
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from jaxrl.errors import InputError, require

_MAX_PAGE_CHARACTERS, _MAX_WORKBOOK_BYTES, _MAX_WORKBOOK_CELLS = 2**20, 2**26, 2_000_000
_MARKDOWN = MarkdownIt("commonmark").enable("table")


class Part(NamedTuple):
    text: str
    place: str  # Where a user would look for it.
    first_line: int = 1


def page_tables(text: str) -> list[Part]:
    """The tables of a Markdown page. Any other text has none."""
    if len(text) > _MAX_PAGE_CHARACTERS or not re.search(r"-:? ?\|", text):
        return []
    spans = [each.map for each in _MARKDOWN.parse(text) if each.type == "table_open" and each.map]
    lines = text.split("\n")
    return [Part("\n".join(lines[a:b]), f"line {a + 1}", a + 1) for a, b in spans]


def without_markup(cell: str) -> str:
    """A Markdown cell without its bold, code and links."""
    if len(cell) > 1000 or not re.search(r"[*`\[\\<&]|^\s*_", cell):
        return cell.strip()
    parts = _MARKDOWN.parseInline(cell.strip())[0].children or []
    return "".join(part.content for part in parts if part.type in ("text", "code_inline"))


def cell_text(value: Any) -> str:
    """A stored value as a cell. 1.234 gets a fourth decimal, so it is never taken for thousands."""
    if isinstance(value, float):
        digits = repr(value)
        return digits + "0" if digits[-4:-3] == "." else digits
    return "" if value is None else str(value).strip()


def workbook_sheets(path: Path) -> list[Part]:
    """The sheets of an `.xlsx` file. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            limit = f"it is larger than {_MAX_WORKBOOK_BYTES >> 20} MiB when unpacked"
            require(size <= _MAX_WORKBOOK_BYTES, f"{limit}; save the scores as CSV")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return [Part(_as_csv(sheet), repr(sheet.title)) for sheet in book.worksheets]
    except InputError:
        raise
    except Exception:  # The library lets through whatever its zip and XML readers raise.
        raise InputError("it is not a readable .xlsx workbook; save the scores as CSV") from None


def _as_csv(sheet: Any) -> str:
    text, cells = io.StringIO(), 0
    writer = csv.writer(text, lineterminator="\n")
    sheet.reset_dimensions()  # Other programs often state the size wrongly.
    for row in sheet.iter_rows(values_only=True):
        cells += len(row) + 1
        require(cells <= _MAX_WORKBOOK_CELLS, f"it has more than {_MAX_WORKBOOK_CELLS:,} cells")
        writer.writerow(map(cell_text, row))
    return text.getvalue()
