"""The video's smaller panels: the agent's input, its actions, and the score."""

import math
from collections.abc import Sequence

import numpy as np

from jaxrl import envs
from jaxrl.data.episode import Episode
from jaxrl.media import canvas
from jaxrl.media.canvas import Box

_MOST_LAYERS, _MOST_BARS = 20, 24
_FAINT = 16  # A grid of small whole numbers would look black as a picture.


def _panel(image: np.ndarray, box: Box, title: str) -> None:
    canvas.fill(image, box, canvas.PANEL)
    canvas.text(image, title, box.left + 16, box.top + 22, size=16, colour=canvas.TEXT)


def _bars(box: Box, count: int) -> tuple[list[Box], int]:
    """Where `count` labelled bars go, and the size of their labels."""
    columns = 1 if count <= 9 else 2
    rows = math.ceil(count / columns)
    size, label = (14, 126) if columns == 1 else (11, 106)
    pitch, width = min((box.height - 52) // rows, 34), (box.width - 24) // columns
    left, top, height = box.left + 14 + label, box.top + 46, min(pitch - 3, 15)
    places = (divmod(n, rows) for n in range(count))
    return [
        Box(left + x * width, top + y * pitch, width - label - 6, height) for x, y in places
    ], size


def _labelled_bars(
    image: np.ndarray, box: Box, title: str, names: Sequence[str], bars: Sequence[Box], size: int
) -> None:
    _panel(image, box, title)
    for name, bar in zip(names, bars, strict=True):
        canvas.text(image, name, bar.left - 7, bar.top + bar.height // 2, size=size, align="right")
        canvas.fill(image, bar, canvas.BACKGROUND)


class Layers:
    """Each channel of the observation, in order. RAM is shown as 8 rows of 16 bytes."""

    def __init__(self, box: Box, shape: tuple[int, ...], heading: str) -> None:
        self._channels_last = len(shape) == 3 and shape[2] < min(shape[0], shape[1] + 1)
        shape = self._layers(np.empty(shape, bool)).shape
        self._box, self._channels, self._heading = box, shape[0], heading
        self._shape = (8, 16) if shape[1:] == (1, 128) else shape[1:]
        count, (rows, columns) = min(shape[0], _MOST_LAYERS), self._shape
        room = Box(box.left + 16, box.top + 42, box.width - 26, box.height - 48)

        def scale(across: int) -> float:
            down = math.ceil(count / across)
            return min((room.width // across - 6) / columns, (room.height // down - 6) / rows)

        across = max(range(1, count + 1), key=scale)
        width, height = (max(int(side * scale(across)), 1) for side in (columns, rows))
        self._cells = [
            Box(room.left + x * (width + 6), room.top + y * (height + 6), width, height)
            for y, x in (divmod(n, across) for n in range(count))
        ]

    def draw_background(self, image: np.ndarray) -> None:
        cut = f" (first {len(self._cells)})" if len(self._cells) < self._channels else ""
        _panel(image, self._box, self._heading + cut)

    def draw(self, image: np.ndarray, observation: np.ndarray) -> None:
        layers = self._layers(observation)
        if layers.dtype != np.uint8 or layers.max() < _FAINT:
            layers = np.interp(layers, (min(layers.min(), 0), max(layers.max(), 1)), (0, 255))
        for cell, layer in zip(self._cells, layers.astype(np.uint8), strict=False):
            canvas.paste(image, cell, np.ascontiguousarray(layer).reshape(self._shape))

    def _layers(self, observation: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(observation, -1, 0) if self._channels_last else observation
        return planes.reshape(-1, *np.atleast_2d(planes).shape[-2:])


class _SignedBars:
    """A named bar for each of some numbers, which grows either way from its middle."""

    def __init__(self, box: Box, names: Sequence[str], heading: str) -> None:
        shown = names[:_MOST_BARS]
        self._box, self._names = box, [name.replace("velocity", "vel.")[:18] for name in shown]
        self._heading = heading + (f" (first {len(shown)})" if len(shown) < len(names) else "")
        self._bars, self._size = _bars(box, len(shown))

    def draw_background(self, image: np.ndarray) -> None:
        _labelled_bars(image, self._box, self._heading, self._names, self._bars, self._size)

    def draw_shares(self, image: np.ndarray, shares: np.ndarray) -> None:
        """`shares` are from -1 to 1."""
        for bar, share in zip(self._bars, np.clip(shares, -1, 1).tolist(), strict=False):
            middle, width = bar.left + bar.width // 2, max(round(abs(share) * bar.width / 2), 1)
            left = middle - width if share < 0 else middle
            canvas.fill(image, bar._replace(left=left, width=width), canvas.TEXT)


class Vector(_SignedBars):
    """Each entry of the observation, against the largest that it has been so far."""

    def __init__(self, box: Box, size: int, names: Sequence[str]) -> None:
        super().__init__(box, names or [str(n) for n in range(size)], "The agent's input")
        self._largest = np.ones(size)

    def draw(self, image: np.ndarray, observation: np.ndarray) -> None:
        self._largest = np.maximum(self._largest, np.abs(observation))
        self.draw_shares(image, observation / self._largest)


class ContinuousActions(_SignedBars):
    """Each dimension of the action, between its bounds."""

    def __init__(self, box: Box, names: Sequence[str], episode: Episode, space: envs.Box) -> None:
        super().__init__(box, names, "Action")
        actions, low, high = episode.actions, np.array(space.low), np.array(space.high)
        if not space.is_bounded:
            low, high = -np.abs(actions).max(axis=0), np.abs(actions).max(axis=0)
        self._shares = 2 * (actions - low) / np.maximum(high - low, 1e-9) - 1

    def draw(self, image: np.ndarray, step: int) -> None:
        self.draw_shares(image, self._shares[step])


class Actions:
    """One bar per action; the chosen one is lit."""

    def __init__(self, box: Box, names: Sequence[str], episode: Episode) -> None:
        self._box, self._episode = box, episode
        # Of many actions, those that it chose most.
        uses = np.bincount(episode.actions, minlength=len(names))
        self._shown = np.sort(np.argsort(-uses, kind="stable")[:_MOST_BARS])
        self._names = [names[action][:16] for action in self._shown]
        self._bars, self._size = _bars(box, len(self._shown))

    def draw_background(self, image: np.ndarray) -> None:
        _labelled_bars(
            image, self._box, "Action probabilities", self._names, self._bars, self._size
        )

    def draw(self, image: np.ndarray, step: int) -> None:
        chosen = self._episode.actions[step]
        shares = np.nan_to_num(self._episode.probabilities[step, self._shown]).clip(0, 1).tolist()
        for action, bar, share in zip(self._shown, self._bars, shares, strict=True):
            lit = action == chosen
            width = max(round(share * bar.width), 2 if lit else 0)
            canvas.fill(image, bar._replace(width=int(width)), canvas.TEXT if lit else canvas.BAR)


class ScoreChart:
    """Takes the value plot's place for an agent that predicts nothing."""

    def __init__(self, box: Box, episode: Episode) -> None:
        self._box = box
        self._plot = Box(box.left + 70, box.top + 52, box.width - 96, box.height - 76)
        scores = np.append(0.0, np.cumsum(episode.rewards))
        self._limits = scores.min(), max(scores.max(), scores.min() + 1)
        self._steps = np.unique(np.linspace(0, episode.length, self._plot.width).astype(int))
        self._x = self._plot.left + self._steps / episode.length * self._plot.width
        self._y = np.interp(scores[self._steps], self._limits, (self._plot.bottom, self._plot.top))

    def draw_background(self, image: np.ndarray) -> None:
        _panel(image, self._box, "Score over the episode (this agent plays without a value)")
        plot = self._plot
        for value, y in zip(self._limits, (plot.bottom, plot.top), strict=True):
            canvas.fill(image, Box(plot.left, y, plot.width, 1), canvas.GRID)
            canvas.text(image, f"{value:,.0f}", plot.left - 8, y, size=13, align="right")

    def draw(self, image: np.ndarray, step: int) -> None:
        past = self._steps <= step
        canvas.line(image, self._x[past], self._y[past], canvas.TRUE)
