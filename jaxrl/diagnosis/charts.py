"""Estimates as dots with their intervals: for the page, and as PDF figures for a paper."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl.data.audit_summary import Interval


class Dot(NamedTuple):
    label: str
    value: float
    ci95: Interval
    text: str  # The value in words, such as `3 of 16`.
    marked: bool = False


class Chart(NamedTuple):
    title: str
    dots: Sequence[Dot]
    is_share: bool = False  # The axis then runs from 0 to 100%.
    reference: float | None = None  # A value to draw a line at.

    @property
    def limits(self) -> tuple[float, float]:
        if self.is_share:
            return 0.0, 1.0
        values = [x for dot in self.dots for x in (dot.value, *(dot.ci95 or ()))]
        values += [] if self.reference is None else [self.reference]
        low, high = min(values), max(values)
        return (low, high) if high > low else (low - 1, high + 1)


def as_html(chart: Chart) -> str:
    """It stretches to any width, so the text is outside the SVG."""
    low, high = chart.limits

    def x(value: float) -> str:
        return f"{2 + 96 * (value - low) / (high - low):.1f}%"

    def line(kind: str, start: float, end: float, top: int, bottom: int) -> str:
        return f'<line class="{kind}" x1="{x(start)}" x2="{x(end)}" y1="{top}" y2="{bottom}"/>'

    guides = [low, high] if chart.reference is None else [chart.reference]
    rows = []
    for dot in chart.dots:
        marks = [line("guide", at, at, 0, 22) for at in guides]
        if dot.ci95:
            marks += [
                line("whisker", *dot.ci95, 11, 11),
                *(line("whisker", at, at, 7, 15) for at in dot.ci95),
            ]
        rows.append(
            f'<span>{escape(dot.label)}</span><svg class="{"marked" if dot.marked else ""}" '
            'role="img" '
            f'aria-label="{escape(dot.text)}">{"".join(marks)}<circle cx="{x(dot.value)}" cy="11" '
            f'r="4"/></svg><span>{escape(dot.text)}</span>'
        )
    ends = (
        ("0", "100%")
        if chart.is_share
        else (f"{end:z,.{int(high - low < 20)}f}" for end in (low, high))
    )
    axis = f'<span></span><div class="ends">{"".join(f"<span>{end}</span>" for end in ends)}</div>'
    return (
        f"<figure><figcaption>{escape(chart.title)}</figcaption>"
        f'<div class="chart">{"".join(rows)}{axis}</div></figure>\n'
    )


def write_pdf(path: Path, charts: Sequence[Chart], pictures: Mapping[str, np.ndarray] = {}) -> None:
    """The charts one above another, and any pictures in a row below, under their captions."""
    from jaxrl.media import figures

    heights = [0.75 + 0.24 * len(chart.dots) for chart in charts] + [2.4] * bool(pictures)
    with figures.saved(path, size=(figures.SIZE[0], sum(heights))) as figure:
        rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        for row, chart in zip(rows, charts, strict=False):
            _draw(row, chart)
        if pictures:
            panels = rows[-1].subplots(1, len(pictures), squeeze=False)[0]
            for axes, (caption, picture) in zip(panels, pictures.items(), strict=True):
                axes.imshow(picture, interpolation="none")
                axes.set_title(caption, fontsize=8, fontweight="normal", loc="center")
                axes.set_axis_off()


def _draw(part: Any, chart: Chart) -> None:
    from matplotlib.ticker import PercentFormatter

    from jaxrl.media.figures import COLORS, MUTED

    axes, (low, high) = part.subplots(), chart.limits
    for row, dot in enumerate(chart.dots):
        errors = dot.ci95 and np.abs(np.subtract(dot.ci95, dot.value))[:, None]
        axes.errorbar(dot.value, row, xerr=errors, fmt="o", color=COLORS[dot.marked])
    if chart.reference is not None:
        axes.axvline(chart.reference, color=MUTED, linewidth=1)
    if chart.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_yticks(range(len(chart.dots)), [f"{dot.label} ({dot.text})" for dot in chart.dots])
    margin = 0.03 * (high - low)
    axes.set(xlim=(low - margin, high + margin), ylim=(len(chart.dots) - 0.5, -0.5))
    part.suptitle(chart.title, fontsize=9.5)
