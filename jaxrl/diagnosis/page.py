"""The diagnosis as one HTML page, with no script and nothing to fetch."""

import base64
import io
import itertools
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from typing import Any

import jaxrl
from jaxrl.audit.failures import has_trained_value
from jaxrl.data.result import Result
from jaxrl.diagnosis import findings
from jaxrl.diagnosis.avoiding import SAFE_STEPS
from jaxrl.diagnosis.exhibits import Exhibit
from jaxrl.diagnosis.investigation import FORMAT
from jaxrl.diagnosis.rescue import HOLDS
from jaxrl.diagnosis.survival import VERDICT_LEAD
from jaxrl.diagnosis.timeline import timeline
from jaxrl.media.pages import Cell, Table, folded, html_table, inline_image, paragraph
from jaxrl.media.words import clean_name, counted
from jaxrl.report.games import title

Row = dict[str, Any]

# With these limits a page stays under 20 MB, which mail servers accept. Base64 adds a third.
MAX_MEDIA_BYTES, MAX_TIMELINES, MAX_MARKS, MAX_ROWS = 11_000_000, 32, 300, 1000
_OPEN_TIMELINES = 8
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_VERDICTS = {
    "luck": "This was bad luck.",
    "habit": "This is a bad habit.",
    "unclear": "It could have gone either way.",
    None: "",
}


def as_page(result: Result, exhibits: Sequence[Exhibit]) -> str:
    summary = result.summary
    warnings = _list(summary["warnings"]) if summary["warnings"] else ""
    sections = {
        "findings": ("Findings", _list(summary["diagnosis"]["findings"])),
        "warnings": ("Warnings", warnings),
        "worst": ("The worst failures", "".join(_exhibits(summary, exhibits))),
        "timelines": ("Timelines", _timelines(result)),
        "robustness": ("Robustness", _robustness(summary)),
        "failures": ("Every failure", _failures(summary)),
        "method": ("Method", _method(summary)),
    }
    shown = {key: section for key, section in sections.items() if section[1]}
    name = escape(f"{clean_name(summary['agent']['name'])} on {title(summary['game'])}")
    style = "".join(
        resources.files(package).joinpath("page.css").read_text(encoding="utf-8")
        for package in ("jaxrl.media", "jaxrl.diagnosis")
    )
    about = (
        f"{counted(len(summary['episodes']), 'episode')} of seed {summary['seed']}, under "
        f"{summary['protocol_name'] or 'custom'} rules, with temperature "
        f"{summary['temperature']:g} and ε {summary['epsilon']:g}. "
        f"Made by jaxrl {jaxrl.__version__}."
    )
    lines = [
        f"<!doctype html><!-- jaxrl diagnosis, format {FORMAT} -->",
        '<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Diagnosis of {name}</title><style>\n{style}</style></head><body>",
        f"<h1>Diagnosis of {name}</h1>{paragraph(about)}<nav>",
        *(f'<a href="#{key}">{heading}</a>' for key, (heading, _) in shown.items()),
        "</nav>",
        *(f'<section id="{k}"><h2>{h}</h2>\n{body}</section>' for k, (h, body) in shown.items()),
        "</body></html>\n",
    ]
    return "\n".join(lines)


def _list(sentences: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(sentence)}</li>' for sentence in sentences)}</ul>"


def _exhibits(summary: Row, exhibits: Sequence[Exhibit]) -> Iterator[str]:
    if not exhibits:
        return
    looks = "The maps show what the agent looked at: they glow where a blur matters most."
    yield paragraph(
        "Avoidable failures come first, and of those, the ones that the agent would repeat most. "
        + (looks if exhibits[0].maps else "This agent reads RAM, so there is no picture to blur.")
    )
    room, names = MAX_MEDIA_BYTES, findings.action_names(summary)
    for number, (row, clip, step, maps) in enumerate(exhibits):
        room -= clip.stat().st_size + sum(map(len, maps.values()))
        if room < 0:
            yield paragraph(f"{len(exhibits) - number} more did not fit, and are in clips/.")
            return
        video = base64.b64encode(clip.read_bytes()).decode()
        pictures = "".join(
            f"<figure>{inline_image(png, 'png', f'What its {output} depends on')}"
            f"<figcaption>{output.capitalize()}, at step {step:,}</figcaption></figure>"
            for output, png in maps.items()
        )
        yield (
            f"<h3>Episode {row['episode']}, step {row['step']:,}: "
            f"{findings.KINDS[row['kind']]}</h3>"
            '<div class="exhibit"><video controls autoplay loop muted playsinline '
            f'src="data:video/mp4;base64,{video}"></video><div>{paragraph(_story(row, names))}'
            f'{_survival(row)}<div class="maps">{pictures}</div></div></div>\n'
        )


def _story(row: Row, names: list[str]) -> str:
    if row["rescue"]:
        earlier = counted(row["step"] - row["last_chance"], "step")
        which = "last chance" if row["exhaustive"] else "latest chance found within the budget"
        sentences = [
            f"The {which} was step {row['last_chance']:,}, {earlier} earlier: "
            f"{findings.change(row, names)} would have saved it."
        ]
    else:
        sentences = [
            "A cap came too soon to show a rescue." if row["cut_off"] else "No rescue was found."
        ]
    if row["value_fell"] is not None:
        when = {"in_time": ", in time to act", "too_late": ", too late", None: ""}
        sentences.append(
            f"Its value fell at step {row['value_fell']:,}{when[row['saw_it_coming']]}."
        )
    elif row["saw_it_coming"]:
        sentences.append("Its value gave no warning.")
    return " ".join([*sentences, _VERDICTS[row["cause"]]])


def _survival(row: Row) -> str:
    lines = []
    for each in row["survival"]:
        (low, high), share = each["ci95"], each["survived"] / each["futures"]
        lines.append(
            f"<span>from step {each['step']:,}</span>"
            f'<svg viewBox="-0.005 0 1.01 1" preserveAspectRatio="none" role="img" '
            f'aria-label="{low:.0%} to {high:.0%}"><rect x="{low:.3f}" width="{high - low:.3f}" '
            f'height="1"/><path d="M{share:.3f} 0v1"/></svg>'
            f"<span>{each['survived']} of {each['futures']}</span>"
        )
    caption = "<figcaption>Its own futures that survive, with 95% intervals</figcaption>"
    return f'<figure>{caption}<div class="survival">{"".join(lines)}</div></figure>' * bool(lines)


def _timelines(result: Result) -> str:
    values, failures = has_trained_value(result.setup.value_meaning), result.summary["failures"]
    by_episode = {k: list(rows) for k, rows in itertools.groupby(failures, lambda r: r["episode"])}
    strips = [
        timeline(episode, by_episode.get(episode.index, [])[:MAX_MARKS], values=values)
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
    first, rest = strips[:_OPEN_TIMELINES], strips[_OPEN_TIMELINES:]
    more = folded(f"{len(rest)} more", "".join(rest)) if rest else ""
    return paragraph(caption) + "".join(first) + more


def _robustness(summary: Row) -> str:
    rows = summary["diagnosis"]["robustness"]
    if not rows:
        return ""
    from jaxrl.media import figures
    from jaxrl.report.plots import robustness_plot
    from jaxrl.report.trends import by_value

    plots = []
    with figures.style():
        for rule, points in itertools.groupby(rows, lambda row: row["rule"]):
            series = {"name": clean_name(summary["agent"]["name"]), "game": summary["game"]}
            series |= {"rule": findings.RULES[rule], "scores": sorted(points, key=by_value)}
            svg = io.BytesIO()
            robustness_plot([series]).figure.savefig(svg, format="svg", metadata={"Date": None})
            plots.append(inline_image(svg.getvalue(), "svg+xml", f"Score against {series['rule']}"))

    def estimate(mean: float, interval: list[float] | None, sign: str = "") -> Cell:
        ends = ", ".join(f"{end:z,.1f}" for end in interval or ())
        return Cell(f"{mean:{sign}z,.1f}", ends and f"[{ends}]")

    cells = [
        [
            Cell(findings.RULES[row["rule"]]),
            Cell(f"{row['value']:g}"),
            estimate(row["mean"], row["ci95"]),
            Cell("its own")
            if row["own"]
            else estimate(row["difference"], row["difference_ci95"], "+"),
            Cell(str(row["truncated"])),
        ]
        for row in rows
    ]
    table = Table("", "", ["Rule", "Value", "Score", "Paired difference", "Cut off"], cells, 2)
    caption = (
        f"The mean score on the same {counted(len(rows[0]['scores']), 'episode')} with one rule "
        "changed, and its 95% interval. The table pairs each episode with its original."
    )
    details = folded("The paired differences", html_table(table))
    return f'{paragraph(caption)}<div class="plots">{"".join(plots)}</div>{details}'


def _failures(summary: Row) -> str:
    failures = summary["failures"]
    if not failures:
        return ""
    listed = failures[:MAX_ROWS]
    label = f"All {len(listed):,}" if listed == failures else f"The first {len(listed):,}"
    return folded(label, html_table(findings.failure_table(summary, listed)))


def _method(summary: Row) -> str:
    if not summary["failures"]:
        return ""
    settings = summary["diagnosis"]["settings"]
    stopped = sum(not (row["exhaustive"] or row["cut_off"]) for row in summary["failures"])
    paragraphs = (
        f"A rescue holds one action for up to {max(HOLDS)} steps, and then lets the agent play on, "
        f"with the episode's own randomness. It counts if nothing is lost until {SAFE_STEPS} steps "
        "after the original failure and the game is not waiting for a serve, or if the game is won "
        f"first. The last chance is the latest step with a rescue, up to {settings['look_back']} "
        "steps back and after the failure before."
        + f" The budget ran out for {stopped:,}, which may have a later one."
        * bool(stopped),
        f"Luck and habit are told apart by {counted(settings['futures'], 'future')} with new "
        f"randomness, from {VERDICT_LEAD} steps before the last chance. It is luck if the 95% "
        "interval of the share that survive lies above a half, and habit if it lies below. The "
        "value has fallen once half of its drop has happened, not counting rewards collected.",
    )
    return "".join(map(paragraph, paragraphs))
