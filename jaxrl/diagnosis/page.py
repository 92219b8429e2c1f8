"""The diagnosis as one HTML page, with no script and nothing to fetch."""

import base64
import itertools
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import imageio.v3 as iio

from jaxrl.audit.failures import Stakes, has_trained_value
from jaxrl.data.audit_summary import Interval
from jaxrl.data.diagnosis_summary import FORMAT, DiagnosisSummary, FailureRow
from jaxrl.data.result import Result
from jaxrl.diagnosis import findings
from jaxrl.diagnosis.avoiding import SAFE_STEPS, SAME_FAILURE_STEPS
from jaxrl.diagnosis.charts import as_html
from jaxrl.diagnosis.controls import Controls
from jaxrl.diagnosis.exhibits import Exhibit, repair_charts, robustness_charts
from jaxrl.diagnosis.rescue import HOLDS
from jaxrl.diagnosis.scenes import loss
from jaxrl.diagnosis.survival import TRIALS, VERDICT_LEAD
from jaxrl.diagnosis.timeline import timeline
from jaxrl.media.pages import Cell, Table, document, folded, html_table, inline_image, paragraph
from jaxrl.media.words import clean_name, counted

# With these limits a page stays under 20 MB, which mail servers accept. Base64 adds a third.
MAX_MEDIA_BYTES, MAX_TIMELINES, MAX_MARKS, MAX_ROWS = 11_000_000, 32, 300, 1000
OPEN_TIMELINES = 8
_VERDICTS = {
    "luck": "This was bad luck.",
    "habit": "This is a bad habit.",
    "unclear": "It could be luck or habit.",
    None: "",
}
THREAT = (
    "A threat is a failure, or a moment at which a clone that held a random action failed and the "
    "agent did not."
)


class Exhibits(NamedTuple):
    causes: Sequence[Exhibit]  # One for each of the summary's.
    failures: Sequence[tuple[FailureRow, Exhibit]]
    notices: Sequence[str] = ()


class Layout:
    """Lays out exhibits, and leaves out the media of those that would make the page too large."""

    def __init__(self) -> None:
        self._room = MAX_MEDIA_BYTES

    def exhibit(self, exhibit: Exhibit, story: str) -> str:
        pictures = {
            caption: iio.imwrite("<bytes>", picture, extension=".png")
            for caption, picture in exhibit.pictures.items()
        }
        self._room -= sum(map(len, pictures.values())) + (
            exhibit.clip.stat().st_size if exhibit.clip else 0
        )
        beside = paragraph(story) + "".join(map(as_html, exhibit.charts))
        if not exhibit.clip or self._room < 0:
            beside += (
                paragraph(f"Its clip did not fit here, and is clips/{exhibit.clip.name}.")
                if exhibit.clip
                else ""
            )
            return f'<div class="exhibit still"><div>{beside}</div></div>\n'
        maps = "".join(
            f"<figure>{inline_image(png, 'png', caption)}"
            f"<figcaption>{escape(caption)}</figcaption></figure>"
            for caption, png in pictures.items()
        )
        video = base64.b64encode(exhibit.clip.read_bytes()).decode()
        return (
            '<div class="exhibit"><video controls autoplay loop muted playsinline '
            f'src="data:video/mp4;base64,{video}"></video>'
            f'<div>{beside}<div class="maps">{maps}</div></div></div>\n'
        )

    def lead(self, kind: str, text: str, exhibit: Exhibit, story: str) -> str:
        """An exhibit under the one sentence that it proves."""
        heading = f'<div class="kind">{escape(kind)}</div><h3>{escape(text)}</h3>'
        return f'<article class="cause">{heading}{self.exhibit(exhibit, story)}</article>'


def style() -> str:
    return Path(__file__).with_name("page.css").read_text(encoding="utf-8")


def bullets(sentences: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
    return f"<ul>{items}</ul>" if items else ""


def as_page(result: Result, stakes: Stakes, exhibits: Exhibits) -> str:
    setup, diagnosis = result.setup, result.parts.additions.diagnosis
    assert diagnosis is not None
    failures, controls, layout = (
        result.parts.additions.failures or [],
        Controls.of(setup.env),
        Layout(),
    )
    sections = {
        "causes": ("Causes", "".join(_causes(diagnosis, exhibits.causes, layout))),
        "findings": ("Findings", bullets(diagnosis.findings)),
        "warnings": ("Warnings", bullets([*result.warnings, *exhibits.notices])),
        "worst": (
            "The worst failures",
            "".join(_worst(exhibits.failures, controls, stakes, layout)),
        ),
        "timelines": ("Timelines", _timelines(result, failures, stakes)),
        "robustness": ("Robustness", _robustness(diagnosis)),
        "failures": ("Every failure", _failures(failures, controls, stakes)),
        "method": ("Method", _method(diagnosis, failures)),
    }
    about = (
        f"{counted(len(result.scores), 'episode')} of seed {setup.seed}, with temperature "
        f"{setup.temperature:g} and ε {setup.epsilon:g}. Rules: {setup.env.rules}."
    )
    heading = f"Diagnosis of {clean_name(result.parts.played.agent.name)} on {setup.env.title}"
    return document(
        heading, about, sections, stamp=f"jaxrl diagnosis, format {FORMAT}", style=style()
    )


def _causes(
    diagnosis: DiagnosisSummary, exhibits: Sequence[Exhibit], layout: Layout
) -> Iterator[str]:
    causes = diagnosis.causes or []
    for cause, exhibit in zip(causes, exhibits, strict=True):
        story = findings.cost(cause)
        if cause.kind == "condition":
            story += f" It is read {cause.evidence.steps} steps before each threat. "
            story += findings.WHERE_NOT_WHY
        yield layout.lead(cause.kind.replace("_", " "), cause.text, exhibit, story)
    if any(cause.evidence.risk for cause in causes):
        yield paragraph(THREAT)
    if not causes and diagnosis.repairs is not None:
        yield paragraph("No cause was confirmed.")
    yield from map(paragraph, diagnosis.untested or ())
    if rows := diagnosis.repairs:
        caption = f"This is each one's first trial, on {rows[0].episodes} episodes."
        yield folded(
            "Every repair that was tried", paragraph(caption) + as_html(*repair_charts(rows))
        )


def _worst(
    shown: Sequence[tuple[FailureRow, Exhibit]], controls: Controls, stakes: Stakes, layout: Layout
) -> Iterator[str]:
    if not shown:
        return
    caption = (
        "Rescued failures come first, and of those, the ones that the agent would repeat most."
    )
    if shown[0][1].pictures:
        caption += " The maps show what the agent looked at: they glow where a blur matters most."
    yield paragraph(caption)
    for row, exhibit in shown:
        yield f"<h3>Episode {row.episode}, step {row.step:,}: {escape(loss(row.kind, stakes))}</h3>"
        yield layout.exhibit(exhibit, " ".join(_story(row, controls)))


def _story(row: FailureRow, controls: Controls) -> Iterator[str]:
    if row.last_chance is not None:
        which = "last chance" if row.exhaustive else "latest chance found within the budget"
        steps = counted(row.step - row.last_chance, "step")
        yield (
            f"The {which} was step {row.last_chance:,}, {steps} earlier: "
            f"{findings.change(row, controls)} would have saved it."
        )
    elif row.fluke:
        yield "Some changes avoided it on this seed, but none clearly helped on new ones."
    else:
        yield "A cap came too soon to show a rescue." if row.cut_off else "No rescue was found."
    if row.value_fell is not None:
        when = {"in_time": ", in time to act", "too_late": ", too late"}.get(
            row.saw_it_coming or "", ""
        )
        yield f"Its value fell at step {row.value_fell:,}{when}."
    elif row.saw_it_coming:
        yield "Its value gave no warning."
    if row.random_action is None:
        yield _VERDICTS[row.cause]
    else:
        yield f"It followed from the agent's own random action at step {row.random_action:,}."


def _timelines(result: Result, failures: Sequence[FailureRow], stakes: Stakes) -> str:
    values = has_trained_value(result.setup.value_meaning)
    by_episode = {k: list(rows) for k, rows in itertools.groupby(failures, lambda r: r.episode)}
    strips = [
        timeline(episode, by_episode.get(episode.index, [])[:MAX_MARKS], stakes, values=values)
        for episode in result.episodes[:MAX_TIMELINES]
    ]
    curve = "the agent's value, in its training units" if values else "the score"
    caption = f"The blue curve is {curve}, and black ticks are rewards."
    if failures:
        caption += (
            " An orange line is a failure, dashed if no rescue was found. The band before it "
            "begins at the last chance."
        )
    if max(map(len, by_episode.values()), default=0) > MAX_MARKS:
        caption += f" Only an episode's first {MAX_MARKS} failures are marked."
    if len(result.episodes) > len(strips):
        caption += f" These are the first {len(strips)} episodes."
    first, rest = strips[:OPEN_TIMELINES], strips[OPEN_TIMELINES:]
    more = folded(f"{len(rest)} more", "".join(rest)) if rest else ""
    return paragraph(caption) + "".join(first) + more


def _robustness(diagnosis: DiagnosisSummary) -> str:
    if not (rows := diagnosis.robustness):
        return ""

    def estimate(mean: float, interval: Interval, sign: str = "") -> Cell:
        ends = ", ".join(f"{end:z,.1f}" for end in interval or ())
        return Cell(f"{mean:{sign}z,.1f}", ends and f"[{ends}]")

    cells = [
        [
            Cell(findings.rule_name(row.rule)),
            Cell(f"{row.value:g}"),
            estimate(row.mean, row.ci95),
            Cell("its own") if row.own else estimate(row.difference, row.difference_ci95, "+"),
            Cell("yes" if row.lower else ""),
            Cell(str(row.truncated)),
        ]
        for row in rows
    ]
    header = ["Rule", "Value", "Score", "Paired difference", "Clearly lower", "Cut off"]
    caption = (
        f"The mean score on the same {counted(len(rows[0].scores), 'episode')} with one rule "
        "changed, and its 95% interval. Orange is clearly lower than its own, which the grey line "
        "marks, after Holm's correction for the number of rules."
    )
    details = folded("The paired differences", html_table(Table("", "", header, cells, 2)))
    charts = "".join(map(as_html, robustness_charts(rows)))
    return f'{paragraph(caption)}<div class="plots">{charts}</div>{details}'


def _failures(failures: Sequence[FailureRow], controls: Controls, stakes: Stakes) -> str:
    if not failures:
        return ""
    listed = failures[:MAX_ROWS]
    label = f"All {len(listed):,}" if len(listed) == len(failures) else f"The first {len(listed):,}"
    return folded(label, html_table(findings.failure_table(listed, controls, stakes)))


def _method(diagnosis: DiagnosisSummary, failures: Sequence[FailureRow]) -> str:
    if not failures:
        return ""
    search = (
        f"A rescue holds one action, or one and then another, for up to {max(HOLDS)} steps, and "
        "then lets the agent play on. With the episode's own randomness, nothing may be lost until "
        f"{SAFE_STEPS} steps after the original failure, and the game may not be waiting for a "
        f"serve. It must then survive clearly more of {TRIALS} new seeds than the agent does "
        "without it. The last chance is the latest step with a rescue, up to "
        f"{diagnosis.settings['look_back']} steps back and after the failure before."
    )
    if stopped := sum(not (row.exhaustive or row.cut_off) for row in failures):
        search += f" The budget ran out for {stopped:,}, which may have a later one."
    verdicts = (
        f"Luck and habit are told apart by {counted(diagnosis.settings['futures'], 'future')} with "
        f"new randomness, from {VERDICT_LEAD} steps before the last chance until "
        f"{SAME_FAILURE_STEPS} after the failure. It is habit if they fail at clearly over twice "
        "the agent's usual odds in as many steps, and otherwise luck if clearly most survive. The "
        "value has fallen once half of its drop has happened, not counting rewards collected or a "
        "fall that most episodes open with."
    )
    return paragraph(search) + paragraph(verdicts)
