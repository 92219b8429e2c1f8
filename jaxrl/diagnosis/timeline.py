"""One episode as a strip of SVG: its value, rewards and failures against time.

The strip stretches to any width, so it holds no text, and its strokes keep their thickness.
"""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.audit.failures import Stakes
from jaxrl.data.diagnosis_summary import FailureRow
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.scenes import loss

_WIDTH, _HEIGHT, _BASELINE, _TALLEST_REWARD = 1000, 90, 78, 11
_CURVE = (58, 4)  # The rows of the lowest and of the highest value.


def timeline(
    episode: Episode, failures: Sequence[FailureRow], stakes: Stakes, *, values: bool
) -> str:
    """With `values`, the curve is the agent's value. Without, it is the score so far."""

    def column(step: Any) -> Any:
        return (step + 0.5) / episode.length * _WIDTH

    curve = _curve(episode, values)
    # Each column keeps its lowest and highest step, so that a long episode loses no dip.
    bins = np.array_split(np.arange(episode.length), min(episode.length, _WIDTH))
    steps = np.unique([[part[curve[part].argmin()], part[curve[part].argmax()]] for part in bins])
    low, high = float(curve.min()), float(curve.max())
    rows = np.interp(curve[steps], (low, high if high > low else low + 1), _CURVE)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(column(steps), rows, strict=True))

    largest = np.array([part[np.abs(episode.rewards[part]).argmax()] for part in bins])
    paid = largest[episode.rewards[largest] != 0]
    sizes = np.abs(episode.rewards[paid])
    heights = (
        np.sign(episode.rewards[paid]) * _TALLEST_REWARD * np.sqrt(sizes / sizes.max(initial=0))
    )
    ticks = "".join(
        f"M{x:.1f} {_BASELINE}v{-h:.0f}" for x, h in zip(column(paid), heights, strict=True)
    )

    marks = []
    for row in failures:
        x, words = column(row.step), f"Step {row.step:,}: {loss(row.kind, stakes)}"
        if row.last_chance is not None:
            left = column(row.last_chance)
            words += f"; last chance at step {row.last_chance:,}"
            marks.append(f'<rect x="{left:.1f}" width="{x - left:.1f}" height="{_HEIGHT}"/>')
        marks.append(
            f'<path class="{"failure" if row.rescue else "failure unsolved"}" '
            f'd="M{x:.1f} 0v{_HEIGHT}"><title>{escape(words)}</title></path>'
        )
    name = "value" if values else "score"
    return (
        f'<figure class="timeline"><figcaption><b>Episode {episode.index}</b> '
        f"score {episode.score:z,.0f}{', cut off by a limit' if episode.truncated else ''} · "
        f"{name} from {low:z,.2f} to {high:z,.2f}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img" '
        f'aria-label="The {name}, rewards and failures of episode {episode.index}">'
        f'{"".join(marks)}<path class="rewards" d="{ticks}"/><polyline points="{points}"/></svg>'
        f'<div class="ends"><span>step 0</span><span>{episode.length // 2:,}</span>'
        f"<span>{episode.length:,}</span></div></figure>\n"
    )


def write_timelines(
    path: Path, episodes: Sequence[Episode], failures: Sequence[FailureRow], *, values: bool
) -> None:
    """The same curves and failures, as a figure."""
    from jaxrl.media import figures

    with figures.saved(path, size=(figures.SIZE[0], 0.6 + 0.75 * len(episodes))) as figure:
        panels = figure.subplots(len(episodes), sharex=True, squeeze=False)[:, 0]
        for axes, episode in zip(panels, episodes, strict=True):
            axes.plot(_curve(episode, values), linewidth=0.8)
            steps = [row.step for row in failures if row.episode == episode.index]
            axes.vlines(steps, 0, 1, transform=axes.get_xaxis_transform(), color=figures.COLORS[1])
            axes.set_ylabel(f"Ep. {episode.index}")
        figure.suptitle(f"{'Value' if values else 'Score'} and failures")
        panels[-1].set_xlabel("Step")


def _curve(episode: Episode, values: bool) -> np.ndarray:
    return episode.values if values and episode.values is not None else episode.rewards.cumsum()
