"""Tables as terminal text, Markdown, LaTeX and CSV. A user's text stays text in each."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

from jaxrl.media.pages import Cell, Table
from jaxrl.report.analysis import FORMAT
from jaxrl.stats.baselines import bibtex
from jaxrl.terminal import format_table

STAMP = f"jaxrl report, format {FORMAT}"
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # After `\\`, these would be read as options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "§": r"\S{}",
    "∞": r"$\infty$",
    **{  # pdfLaTeX cannot set these as text, and agents such as DrQ(ε) are named with them.
        char: "$\\" + unicodedata.name(char).split()[-1].lower().replace("lamda", "lambda") + "$"
        for char in "αβγδεζηθικλμνξπρστυφχψω"
    },
}
_SCORE_FIELDS = (
    *("resampled", "normalised", "runs", "episodes", "protocol", "stopped_early", "truncated"),
    "other_rules",
)


def as_text(tables: Sequence[Table], sources: Sequence[str], warnings: Sequence[str]) -> str:
    wrap = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False).fill
    blocks = list(map(wrap, sources))
    for table in tables:
        rows = (list(map(str, row)) for row in table.rows)
        body = format_table(table.header, rows, left=range(table.labels))
        blocks.append(f"{wrap(f'{table.title}. {table.caption}')}\n\n{body}")
    if warnings:
        blocks.append("\n".join(f"warning: {warning}" for warning in warnings))
    return "\n\n".join(blocks)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#@]|:(?=//)|^[-+]|(?<=www)\.", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_cell(cell: Cell) -> str:
    if not cell.best:
        return markdown_text(str(cell))
    return f"**{cell.text}**{markdown_text(str(cell).removeprefix(cell.text))}"  # It is a number.


def as_markdown(tables: Sequence[Table], sources: Sequence[str], warnings: Sequence[str]) -> str:
    blocks = [f"<!-- {STAMP} -->"]
    for heading, items in (("Sources", sources), ("Warnings", warnings)):
        if items:
            blocks += [f"## {heading}", "\n".join(f"- {markdown_text(text)}" for text in items)]
    for table in tables:
        rule = [":--" if column < table.labels else "--:" for column in range(len(table.header))]
        header = map(markdown_text, table.header)
        rows = [header, rule, *(map(_markdown_cell, row) for row in table.rows)]
        cells = ([*(f"| {text}" for text in row), "|"] for row in rows)
        body = format_table(None, cells, left=range(len(rule)))
        blocks += [f"## {markdown_text(table.title)}", markdown_text(table.typeset_caption), body]
    return "\n\n".join(blocks) + "\n"


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(char, char) for char in text))


def _latex_cell(cell: Cell, numeric: bool) -> str:
    text, detail = latex_text(cell.text), latex_text(cell.detail)
    if numeric:
        text, detail = (re.sub(r"-(?=\d)", "$-$", part) for part in (text, detail))
    text = f"\\textbf{{{text}}}" if cell.best else text
    text += f" {{\\scriptsize {detail}}}" if detail else ""
    return text + (f"\\textsuperscript{{{latex_text(cell.mark)}}}" if cell.mark else "")


def as_latex(tables: dict[str, Table], warnings: Sequence[str]) -> str:
    lines = [f"% {STAMP}", r"% \input this file after \usepackage{booktabs,graphicx}."]
    lines += [f"% Warning: {latex_text(warning)}" for warning in warnings]
    for key, table in tables.items():
        columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
        body = (
            " & ".join(_latex_cell(cell, i >= table.labels) for i, cell in enumerate(row)) + r" \\"
            for row in table.rows
        )
        lines += [
            "",
            r"\begin{table}",
            r"\centering\small",
            f"\\caption{{{latex_text(f'{table.title}. {table.typeset_caption}')}}}",
            f"\\label{{tab:{key}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            " & ".join(map(latex_text, table.header)) + r" \\",
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def as_bibtex(baselines: Sequence[dict[str, Any]]) -> str:
    """The entries of these baselines' papers. A paper that has none is named in a comment."""
    entries = {}
    for each in baselines:
        for key in each["papers"]:
            entries[key] = bibtex(key) or f"% Add {each['citation']} yourself.\n"
    return "\n".join([f"% {STAMP}. Only first authors are named.\n", *entries.values()])


def _csv(header: Sequence[str], rows: list[list[Any]]) -> str:
    def inert(value: Any) -> Any:
        formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@"))
        return f"'{value}" if formula else value

    output = io.StringIO()
    # Quoting all text also protects a name such as `a;=1+1` where `;` is the separator.
    writer = csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([[*header, "format"], *([*map(inert, row), FORMAT] for row in rows)])
    return output.getvalue()


def scores_csv(summary: dict[str, Any]) -> str:
    rows = [
        [row["agent"], row["game"], row["mean"], row["stderr"], *(row["ci95"] or [None, None])]
        + [row[field] for field in _SCORE_FIELDS]
        for row in summary["scores"]
    ]
    return _csv(["agent", "game", "score", "stderr", "ci_low", "ci_high", *_SCORE_FIELDS], rows)


def aggregates_csv(summary: dict[str, Any]) -> str:
    rows = []
    for agent in summary["agents"]:
        estimates = agent["aggregates"] | {"atari5_estimate": agent["atari5_estimate"]}
        for metric, found in estimates.items():
            if found:
                games = len(agent["games"]) if metric in agent["aggregates"] else 5
                ends = found["ci95"] or [None, None]
                rest = found["resampled"], games, agent["other_rules"]
                rows.append([agent["name"], metric, found["value"], *ends, *rest])
    header = ["agent", "metric", "value", "ci_low", "ci_high", "resampled", "games", "other_rules"]
    return _csv(header, rows)
