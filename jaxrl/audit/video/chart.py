"""The video's plot: predicted and true return against log10(10 + horizon)."""

import bisect
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxrl import returns
from jaxrl.audit.claims import has_trained_heads, rediscounted
from jaxrl.audit.truth import Futures, Realised, effective_horizon
from jaxrl.audit.video import canvas
from jaxrl.audit.video.canvas import Box, Colour
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning

_GRID_POINTS = 220
_BAND_FRAMES = 20  # A state's multiverse fades over this many frames; one would be too brief.
_QUANTILES = (0.0, 0.025, 0.16, 0.84, 0.975, 1.0)


class _Pair(NamedTuple):
    """The prediction and the truth under one discount."""

    gamma: float
    realised: Realised
    colours: tuple[Colour, Colour]


class Chart:
    def __init__(
        self,
        box: Box,
        episode: Episode,
        meaning: ValueMeaning,
        futures: Mapping[int, Futures],
        other_gamma: float | None,
    ) -> None:
        self._box, self._episode, self._meaning = box, episode, meaning
        self._plot = Box(box.left + 58, box.top + 66, box.width - 84, box.height - 116)
        self._futures, self._branched = futures, sorted(futures)
        self._has_heads = has_trained_heads(meaning)
        gamma = meaning.head_gamma if self._has_heads else meaning.gamma
        colours = (canvas.PREDICTED, canvas.TRUE), (canvas.PREDICTED_OTHER, canvas.TRUE_OTHER)
        self._pairs = [
            _Pair(g, Realised(episode, meaning, g), pair)
            for g, pair in zip((gamma, other_gamma), colours, strict=True)
            if g is not None
        ]
        longest = meaning.horizons[-1] if self._has_heads else min(effective_horizon(gamma), 30_000)
        self._longest = max(longest, 1)
        grid = np.geomspace(10, 10 + self._longest, _GRID_POINTS) - 10
        self._horizons = np.unique(grid.round().astype(np.int64))
        self._x = self._column(self._horizons)
        self._low, self._high = self._range()

    def _column(self, horizons: np.ndarray | int) -> np.ndarray:
        share = (np.log10(10 + horizons) - 1) / (math.log10(10 + self._longest) - 1)
        return share * (self._plot.width - 1)

    def _row(self, values: np.ndarray | float) -> np.ndarray:
        return np.asarray((self._high - values) / (self._high - self._low) * self._plot.height)

    def _predicted(self, steps: np.ndarray | int, gamma: float) -> np.ndarray:
        episode, meaning = self._episode, self._meaning
        if not self._has_heads or episode.head_values is None:
            assert episode.values is not None
            return np.multiply.outer(episode.values[steps], np.ones(len(self._horizons)))
        heads = episode.head_values[steps]
        heads = heads if gamma == meaning.head_gamma else rediscounted(heads, meaning, gamma)
        return returns.interpolate(heads, np.array(meaning.horizons), self._horizons)

    def _branch_returns(self, step: int) -> np.ndarray:
        return self._futures[step].returns(self._meaning, self._pairs[0].gamma, self._horizons)

    def _range(self) -> tuple[float, float]:
        """One range for the whole video, so that movement on screen is movement in value."""
        length = self._episode.length
        steps = np.arange(0, length, -(-length // 2000))
        curves = [np.zeros(1), *map(self._branch_returns, self._branched[:200])]
        for pair in self._pairs:
            curves.append(self._predicted(steps, pair.gamma))
            curves.append(pair.realised.at(steps[:, None], self._horizons))
        values = np.concatenate([curve[np.isfinite(curve)] for curve in curves])
        low, high = values.min(), values.max()
        margin = 0.06 * (high - low) or 1.0
        return low - margin, high + margin

    def draw_background(self, image: np.ndarray) -> None:
        box, plot = self._box, self._plot
        canvas.fill(image, box, canvas.PANEL)
        title = "Discounted return, in training units"
        canvas.text(image, title, box.left + 16, box.top + 22, size=16, colour=canvas.TEXT)
        x = box.left + 16
        for pair in self._pairs:
            for name, colour in zip(("predicted", "true"), pair.colours, strict=True):
                canvas.fill(image, Box(x, box.top + 46, 16, 3), colour)
                x += 42 + canvas.text(image, f"{name}, γ {pair.gamma:g}", x + 22, box.top + 47)
        for value in _round_numbers(self._low, self._high):
            y = plot.top + int(self._row(value))
            colour = canvas.GRID if value else canvas.BAR
            canvas.fill(image, Box(plot.left, y, plot.width, 1), colour)
            canvas.text(image, f"{value:g}", plot.left - 8, y, size=13, align="right")
        for horizon in (0, *(m * 10**e for e in range(1, 8) for m in (1, 3))):
            if horizon <= self._longest:
                x = plot.left + int(self._column(horizon))
                canvas.fill(image, Box(x, plot.top, 1, plot.height), canvas.GRID)
                canvas.text(image, f"{horizon:,}", x, plot.bottom + 13, size=13, align="centre")
        label = "horizon h in steps, on a scale of log10(10 + h)"
        middle = plot.left + plot.width // 2
        canvas.text(image, label, middle, plot.bottom + 34, size=13, align="centre")

    def draw(self, image: np.ndarray, step: int) -> None:
        plot = self._plot.of(image).copy()  # Drawing on a copy clips the curves to the plot.
        latest = bisect.bisect_right(self._branched, step) - 1
        if latest >= 0 and step - self._branched[latest] < _BAND_FRAMES:
            self._draw_multiverse(image, plot, self._branched[latest], step)
        for pair in reversed(self._pairs):
            true = self._row(pair.realised.at(step, self._horizons))
            canvas.line(plot, self._x, true, pair.colours[1])
            canvas.line(
                plot, self._x, self._row(self._predicted(step, pair.gamma)), pair.colours[0]
            )
        self._plot.of(image)[:] = plot

    def _draw_multiverse(self, image: np.ndarray, plot: np.ndarray, origin: int, step: int) -> None:
        strength = 1 - 0.7 * (step - origin) / _BAND_FRAMES
        sums = self._branch_returns(origin)
        least, low95, low68, high68, high95, most = self._row(np.quantile(sums, _QUANTILES, axis=0))
        canvas.band(plot, self._x, low95, high95, canvas.faded(canvas.TRUE, 0.18 * strength))
        canvas.band(plot, self._x, low68, high68, canvas.faded(canvas.TRUE, 0.38 * strength))
        for extreme in (least, most):
            canvas.line(plot, self._x, extreme, canvas.faded(canvas.TRUE, 0.5 * strength), 1)
        canvas.line(
            plot, self._x, self._row(sums.mean(axis=0)), canvas.faded(canvas.TEXT, strength)
        )
        note = f"{len(sums)} futures of step {origin:,}: mean, 68%, 95%, range"
        right, top = self._box.right - 16, self._box.top + 22
        canvas.text(image, note, right, top, size=13, colour=canvas.TEXT, align="right")


def _round_numbers(low: float, high: float) -> list[float]:
    unit = 10.0 ** math.floor(math.log10((high - low) / 6))
    gap = next(unit * m for m in (1, 2, 5, 10) if (high - low) / (unit * m) <= 6.5)
    return [n * gap for n in range(math.ceil(low / gap), math.floor(high / gap) + 1)]
