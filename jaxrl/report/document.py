"""Make a report, and write it in every format."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.errors import require
from jaxrl.media.words import printable
from jaxrl.report import markup, page
from jaxrl.report.analysis import analyse
from jaxrl.report.environments import with_common_names
from jaxrl.report.grouping import Agents, group_runs
from jaxrl.report.plausibility import check_scores
from jaxrl.report.settings import ReportSettings
from jaxrl.report.sources import read_sources
from jaxrl.report.tables import audit_table, make_tables, source_lines
from jaxrl.settings import from_plain

PAGE, _BIBLIOGRAPHY = "report.html", "baselines.bib"
_TEXTS = (PAGE, "report.md", "report.tex", "report.json", "scores.csv", "aggregates.csv")
_FIGURES = (
    *("intervals.pdf", "profiles.pdf", "curves.pdf", "histograms.pdf"),
    *(
        "aggregate-curve.pdf",
        "values.pdf",
        "value-bias.pdf",
        "normalised-bias.pdf",
        "robustness.pdf",
    ),
)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `make_report` gives. `print` it for the sources, tables and warnings.

    Attributes:
        summary: Every number, as `--json` prints it.
    """

    summary: dict[str, Any]
    _agents: Agents

    def __repr__(self) -> str:
        summary = self.summary
        tables = list(make_tables(summary).values())
        return markup.as_text(tables, source_lines(summary), summary["warnings"])

    def write(self, folder: files.PathLike) -> Path:
        """Write the page, tables and figures.

        Args:
            folder: It is made if need be. An earlier report in it is replaced.

        Returns:
            The path of the page.
        """
        folder = Path(folder)
        _check_output(folder)
        summary, tables = self.summary, make_tables(self.summary)
        runs = [run for cells in self._agents.values() for cell in cells.values() for run in cell]
        images, documents = self._draw()
        # The page goes first, because it is what marks the other files as ours.
        files.write_text(folder / PAGE, page.as_page(summary, tables, images, runs))
        audited = (run for run in runs if run.audit)
        tables |= {f"audit-{number}": audit_table(run) for number, run in enumerate(audited, 1)}
        sources, warnings = source_lines(summary), summary["warnings"]
        text = markup.as_markdown(list(tables.values()), sources, warnings)
        files.write_text(folder / "report.md", text)
        files.write_text(folder / "report.tex", markup.as_latex(tables, warnings))
        files.write_text(folder / "scores.csv", markup.scores_csv(summary))
        files.write_text(folder / "aggregates.csv", markup.aggregates_csv(summary))
        files.write_json(folder / "report.json", summary)
        if summary["baselines"]:
            documents[_BIBLIOGRAPHY] = markup.as_bibtex(summary["baselines"]).encode()
        for name in (*_FIGURES, _BIBLIOGRAPHY):
            if name in documents:
                with files.atomic_path(folder / name) as temporary:
                    temporary.write_bytes(documents[name])
            else:
                (folder / name).unlink(missing_ok=True)  # It would show an earlier report's data.
        return folder / PAGE

    def _draw(self) -> tuple[list[page.Image], dict[str, bytes]]:
        """Each figure as SVG for the page, and as PDF for a paper."""
        from jaxrl.media import figures
        from jaxrl.report.plots import make_plots

        images, documents = [], {}
        with figures.style():
            for key, title, caption, figure in make_plots(self.summary, self._agents):
                svg, pdf = io.BytesIO(), io.BytesIO()
                figure.savefig(svg, format="svg", metadata={"Date": None})
                figure.set_layout_engine("none")  # The layout is solved already.
                figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
                images.append(page.Image(key, title, caption, svg.getvalue()))
                documents[f"{key}.pdf"] = pdf.getvalue()
        return images, documents


def make_report(paths: files.PathLike | Sequence[files.PathLike] = (), **settings: Any) -> Report:
    """Read results, training runs, logs and score tables, and work out a report's numbers.

    Args:
        paths: Files, or folders to search. `NAME=PATH` makes everything there one agent.
        **settings: The command's flags, such as `baselines`, `normalise` and `game`. `columns` is
            like `{"score": "reward"}` or `["agent=algo", "agent=lr"]`, and `bounds` is like
            `{"Hopper-v5": (0, 3500)}`.

    Returns:
        The report. Nothing is written until you call its `write`.

    Raises:
        ValueError: If a source cannot be read, or could be read in two ways.
    """
    if isinstance(columns := settings.get("columns"), Mapping):
        settings["columns"] = [f"{role}={name}" for role, name in columns.items()]
    if isinstance(bounds := settings.get("bounds"), Mapping):
        settings["bounds"] = [f"{game}={low}:{high}" for game, (low, high) in bounds.items()]
    if isinstance(names := settings.get("baselines"), str):
        settings["baselines"] = names.split(",")
    chosen = from_plain(ReportSettings, settings)
    paths = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    require(paths or chosen.baselines, "a report needs at least one path, or --baselines")
    runs, reading = read_sources(paths, chosen)
    if chosen.check_scores and chosen.normalise != "none":
        check_scores(runs)
    own, grouping = group_runs(with_common_names(runs, chosen), chosen.numbered)
    summary, agents = analyse(own, chosen, reading + grouping)
    summary["warnings"] = list(map(printable, summary["warnings"]))
    return Report(summary, agents)


def _check_output(folder: Path) -> None:
    """Never replace a user's own file that happens to have one of our names."""
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file; the output is a folder")
    ours = _starts_with(folder / PAGE, b"<!doctype html><!-- jaxrl report")
    for name in (*_TEXTS, *_FIGURES, _BIBLIOGRAPHY):
        recognised = ours and (
            name != "scores.csv" or _starts_with(folder / name, b'"agent","game"')
        )
        require(
            recognised or not (folder / name).exists(),
            f"{folder / name} is not from an earlier report; choose another output folder",
        )


def _starts_with(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start
