"""Write a diagnosis's clips, and its figures as PDF files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxrl.audit.failures import has_trained_value
from jaxrl.data.result import Result
from jaxrl.diagnosis import exhibits
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes.found import Found
from jaxrl.diagnosis.charts import write_pdf
from jaxrl.diagnosis.exhibits import Exhibit, Studio
from jaxrl.diagnosis.findings import worst_first
from jaxrl.diagnosis.page import OPEN_TIMELINES, Exhibits
from jaxrl.diagnosis.timeline import write_timelines
from jaxrl.progress import Progress


def illustrate(
    result: Result, causes: Sequence[Found], player: Brancher, clips: int, *, progress: bool
) -> Exhibits:
    """A result with no folder of its own gets no figures, since nobody would find them."""
    diagnosis, failures = result.parts.additions.diagnosis, result.parts.additions.failures or []
    assert diagnosis is not None
    worst, values = worst_first(failures)[:clips], has_trained_value(result.setup.value_meaning)
    remove_numbered(result.folder, "cause")
    with (
        Studio(result.setup.env, result.folder, most=clips and clips + len(causes)) as studio,
        Progress("clips and figures", 3, show=progress) as bar,
    ):
        of_causes = [
            studio.exhibit(
                f"cause-{number}", exhibits.cause_charts(each.cause), each.scene, each.pointer
            )
            for number, each in enumerate(causes, 1)
        ]
        bar.update(1)
        of_failures = exhibits.failure_exhibits(
            worst, result.episodes, player, studio, values=values
        )
        bar.update(2)
        if result._owner is None:
            others = (
                Exhibit("repairs", exhibits.repair_charts(diagnosis.repairs or ())),
                Exhibit("robustness", exhibits.robustness_charts(diagnosis.robustness)),
            )
            write_figures(result.folder, [*of_causes, *of_failures, *others])
            path = result.folder / "figures" / "timelines.pdf"
            write_timelines(path, result.episodes[:OPEN_TIMELINES], failures, values=values)
    return Exhibits(of_causes, list(zip(worst, of_failures, strict=True)), studio.notices)


def write_figures(folder: Path, shown: Iterable[Exhibit]) -> None:
    for exhibit in shown:
        if exhibit.charts or exhibit.pictures:
            write_pdf(folder / "figures" / f"{exhibit.name}.pdf", exhibit.charts, exhibit.pictures)


def remove_numbered(folder: Path, prefix: str) -> None:
    """An earlier run's third cause would pass for this one's."""
    for pattern in ("clips/{}.mp4", "clips/{}.png", "figures/{}.pdf"):
        for path in folder.glob(pattern.format(f"{prefix}-[0-9]")):
            path.unlink()
