"""HTML pages that are one file, with no script and nothing to fetch. A user's text stays text."""

import base64
import dataclasses
from collections.abc import Mapping
from html import escape
from pathlib import Path

import jaxrl

EARLY = "†"  # The mark of a run that stopped early. Its cell is shaded.
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


@dataclasses.dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # An interval, shown less prominently.
    mark: str = ""  # Explained in the caption.
    best: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, (self.text, self.detail))) + self.mark


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1  # This many first columns hold names. The rest hold numbers.

    @property
    def typeset_caption(self) -> str:
        """The caption for a format that has bold type."""
        bold = any(cell.best for row in self.rows for cell in row)
        return self.caption + " The best is in bold." * bold


def document(
    heading: str,
    about: str,
    sections: Mapping[str, tuple[str, str]],
    *,
    stamp: str,
    title: str = "",
    style: str = "",
) -> str:
    """A whole page. Each section is a title and its HTML, by anchor. Empty ones are left out."""
    shown = {key: (name, body) for key, (name, body) in sections.items() if body}
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8") + style
    lines = [
        f"<!doctype html><!-- {stamp} -->",
        '<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title or heading)}</title><style>\n{style}</style></head><body>",
        f"<h1>{escape(heading)}</h1><p>{escape(about)} Made by jaxrl {jaxrl.__version__}.</p><nav>",
        *(f'<a href="#{key}">{name}</a>' for key, (name, _) in shown.items()),
        "</nav>",
        *(
            f'<section id="{key}"><h2>{name}</h2>\n{body}</section>'
            for key, (name, body) in shown.items()
        ),
        "</body></html>\n",
    ]
    return "\n".join(lines)


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>\n"


def folded(label: str, body: str) -> str:
    return f"<details><summary>{label}</summary>\n{body}</details>"


def inline_image(data: bytes, kind: str, description: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">\n'


def html_table(table: Table) -> str:
    def cell(tag: str, column: int, content: Cell) -> str:
        classes = ["number"] * (column >= table.labels) + ["marked"] * (EARLY in content.mark)
        text = escape(content.text)
        text = f"<strong>{text}</strong>" if content.best else text
        text += f" <small>{escape(content.detail)}</small>" if content.detail else ""
        text += f"<sup>{content.mark}</sup>" if content.mark else ""
        return (
            f'<{tag} class="{" ".join(classes)}">' if classes else f"<{tag}>"
        ) + f"{text}</{tag}>"

    head = "".join(cell("th", i, Cell(text)) for i, text in enumerate(table.header))
    body = "".join(
        f"<tr>{''.join(cell('td', i, each) for i, each in enumerate(row))}</tr>\n"
        for row in table.rows
    )
    return (
        f'<div class="scroll"><table><thead><tr>{head}</tr></thead>\n'
        f"<tbody>{body}</tbody></table></div>\n"
    )
