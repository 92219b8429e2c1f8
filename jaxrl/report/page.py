"""The report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, NamedTuple

from jaxrl.media.pages import (
    EARLY,
    Cell,
    Table,
    document,
    folded,
    html_table,
    inline_image,
    paragraph,
)
from jaxrl.media.words import clean_name, counted
from jaxrl.report import games
from jaxrl.report.markup import STAMP
from jaxrl.report.runs import Run
from jaxrl.report.tables import audit_table, number, source_lines

MAX_AUDIT_BYTES, _MAX_LISTED_RUNS, _OPEN_ITEMS = 2**26, 2_000, 12
_ORDER = (
    *("sources", "warnings", "aggregates", "by_protocol", "intervals", "scores", "baselines"),
    *("robustness", "profiles", "comparisons", "paired", "aggregate-curve", "curves", "values"),
    *("value-bias", "normalised-bias", "checkpoints", "histograms", "audits", "protocols", "runs"),
)


class Image(NamedTuple):
    key: str
    title: str
    caption: str
    svg: bytes


def as_page(
    summary: dict[str, Any], tables: dict[str, Table], images: Sequence[Image], runs: Sequence[Run]
) -> str:
    sections = {
        key: (t.title, paragraph(t.typeset_caption) + html_table(t)) for key, t in tables.items()
    }
    for image in images:
        body = paragraph(image.caption) + inline_image(image.svg, "svg+xml", image.title)
        sections[image.key] = (image.title, body)
    sections["sources"] = ("Sources", _items(source_lines(summary)))
    sections["warnings"] = ("Warnings", _items(summary["warnings"]))
    sections["audits"] = ("Value audits", "".join(_audits(runs)))
    sections["runs"] = ("Runs", _runs(summary["runs"]))
    shown = {key: sections[key] for key in _ORDER if key in sections}
    played = {run.game for run in runs}
    contents = counted(len(summary["agents"]), "agent"), counted(len(played), "game")
    subtitle = f"{', '.join(contents)}, {counted(len(runs), 'run')}"
    return document("Report", f"{subtitle}.", shown, stamp=STAMP, title=f"Report: {subtitle}")


def _items(texts: Sequence[str]) -> str:
    first, rest = (
        "".join(f"<li>{escape(text)}</li>\n" for text in part)
        for part in (texts[:_OPEN_ITEMS], texts[_OPEN_ITEMS:])
    )
    more = folded(f"{len(texts) - _OPEN_ITEMS} more", f"<ul>{rest}</ul>") if rest else ""
    return first and f"<ul>{first}</ul>{more}"


def _runs(runs: list[dict[str, Any]]) -> str:
    rows = [
        [
            *map(Cell, (run["agent"], games.title(run["game"]), clean_name(run["source"]))),
            Cell(number(run["score"], 2)),
            Cell(
                "-" if run["steps"] is None else f"{run['steps']:,}",
                mark=EARLY * run["stopped_early"],
            ),
        ]
        for run in runs[:_MAX_LISTED_RUNS]
    ]
    table = Table("", "", ["Agent", "Game", "Source", "Score", "Last step"], rows, labels=3)
    which = "each run" if len(rows) == len(runs) else f"the first {len(rows):,} runs"
    return folded(f"Where {which} came from", html_table(table))


def _audits(runs: Sequence[Run]) -> Iterator[str]:
    room = MAX_AUDIT_BYTES
    for run in (run for run in runs if run.audit):
        table = audit_table(run)
        yield f"<h3>{escape(run.agent)} on {escape(games.title(run.game))}</h3>\n"
        yield paragraph(table.caption) + html_table(table)
        for path in run.plots:
            data = path.read_bytes() if path.is_file() and path.stat().st_size <= room else b""
            room -= len(data)
            if data.startswith(b"\x89PNG\r\n\x1a\n"):
                yield inline_image(data, "png", clean_name(path.stem))
            else:
                yield paragraph(f"{clean_name(str(path))} is left out: too large, or not a PNG.")
