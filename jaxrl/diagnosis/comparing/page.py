"""A comparison's charts, and its page."""

from collections.abc import Sequence
from html import escape

from jaxrl.data.diagnosis_summary import ComparisonSummary, Relay
from jaxrl.diagnosis import page
from jaxrl.diagnosis.charts import Chart, Dot, as_html
from jaxrl.diagnosis.exhibits import Exhibit
from jaxrl.diagnosis.findings import WHERE_NOT_WHY
from jaxrl.media.pages import document, paragraph
from jaxrl.media.words import counted

_METHOD = (
    "Both agents play the same episodes under the same rules, each with its own observations and "
    "action rule. Conditions are sought in half of one agent's episodes, by comparing its failures "
    "with threats that it survived. Shortly before each failure in the other half, both agents "
    "play on with the same new seeds. A condition is shown if the other agent survives clearly "
    f"more of those there, and gains more there than elsewhere. {WHERE_NOT_WHY}"
)


def score_charts(summary: ComparisonSummary) -> list[Chart]:
    means = zip(summary.names, summary.means, summary.means_ci95, strict=True)
    difference = Dot(
        "first less second",
        summary.difference,
        summary.difference_ci95,
        f"{summary.difference:+z,.1f}",
    )
    return [
        Chart(
            "Mean score, with 95% intervals", [Dot(n, m, ci, f"{m:z,.1f}") for n, m, ci in means]
        ),
        Chart("The difference on the same episodes", [difference], reference=0.0),
    ]


def relay_chart(other: str, relays: dict[str, Relay]) -> Chart:
    """How much more often the other agent survives, for each labelled set of failures."""
    dots = [
        Dot(
            f"{label} ({counted(relay.failures, 'failure')})",
            100 * gain,
            ends,
            f"{100 * gain:+z.0f}",
        )
        for label, relay in relays.items()
        if relay.own_survival is not None and relay.other_survival is not None
        for gain in [relay.other_survival - relay.own_survival]
        for ends in [
            relay.difference_ci95
            and (100 * relay.difference_ci95[0], 100 * relay.difference_ci95[1])
        ]
    ]
    return Chart(
        f"Survival gained when {other} takes over, in percentage points", dots, reference=0.0
    )


def as_page(
    summary: ComparisonSummary,
    title: str,
    conditions: Sequence[Exhibit],
    relays: Sequence[tuple[str, Exhibit]],
) -> str:
    layout, (score, *_) = page.Layout(), summary.findings
    shown = [
        layout.lead(
            "condition",
            row.text,
            exhibit,
            "It was found on some episodes, and confirmed on others.",
        )
        for row, exhibit in zip(summary.conditions, conditions, strict=True)
    ]
    none = paragraph("No condition was found in which either agent is safer.") if relays else ""
    charts = "".join(map(as_html, score_charts(summary)))
    sections = {
        "score": (
            "Score",
            f'<div class="cause"><h3>{escape(score)}</h3></div><div class="plots">{charts}</div>',
        ),
        "warnings": ("Warnings", page.bullets(summary.warnings)),
        "conditions": ("Where one is safer", "".join(shown) or none),
        "relays": (
            "Taking over",
            "".join(layout.lead("all failures", text, exhibit, "") for text, exhibit in relays),
        ),
        "method": ("Method", paragraph(_METHOD) if relays else ""),
    }
    episodes = counted(summary.episodes, "episode")
    about = f"{episodes} each, of seed {summary.seed}. Rules: {summary.rules}."
    heading = f"{summary.names[0]} against {summary.names[1]} on {title}"
    return document(
        heading,
        about,
        sections,
        stamp=f"jaxrl comparison, format {summary.format}",
        style=page.style(),
    )
