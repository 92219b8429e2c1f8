"""An observation as a grid of cells: places in a picture, or the entries of a vector."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from jaxrl.envs import EnvSpec

Box = tuple[int, int, int, int]  # Top, left, bottom and right. The last two are not included.

_CELLS_A_SIDE, _MOST_ENTRIES = 12, 512


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    shape: tuple[int, ...]  # Of one observation.
    channels_last: bool
    rows: np.ndarray  # The edges of the cells. A vector has one row of them.
    columns: np.ndarray
    names: Sequence[str]  # Of a vector's entries.

    @classmethod
    def of(cls, env: EnvSpec) -> Self:
        shape = env.observation.shape
        channels_last = len(shape) == 3 and env.family != "atari" and shape[0] >= shape[2]
        _, height, width = _as_planes(np.empty((1, *shape), bool), channels_last).shape[1:]
        if height > 1:
            rows, columns = (_edges(side, _CELLS_A_SIDE) for side in (height, width))
            return cls(shape, channels_last, rows, columns, ())
        columns, names = _edges(width, _MOST_ENTRIES), env.observation_names
        if env.family == "atari":
            names = [f"RAM byte {address}" for address in range(width)]
        elif len(names) != len(columns) - 1:
            names = [f"observation[{first}]" for first in columns[:-1]]
        return cls(shape, channels_last, np.array([0, 1]), columns, names)

    @property
    def is_picture(self) -> bool:
        return not self.names

    @property
    def grid(self) -> tuple[int, int]:
        return len(self.rows) - 1, len(self.columns) - 1

    def planes(self, observations: np.ndarray) -> np.ndarray:
        """A view of observations as [B, C, H, W]."""
        return _as_planes(observations, self.channels_last)

    def differing(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The cells in which observations differ, bool [B, rows, columns]."""
        differs = self.planes(first != second).any(axis=1)
        by_row = np.logical_or.reduceat(differs, self.rows[:-1], axis=1)
        return np.logical_or.reduceat(by_row, self.columns[:-1], axis=2)

    def pixels(self, cells: Box) -> Box:
        top, left, bottom, right = cells
        return (
            int(self.rows[top]),
            int(self.columns[left]),
            int(self.rows[bottom]),
            int(self.columns[right]),
        )

    def in_words(self, cells: Box) -> str:
        """Such as `the lower left of its input (rows 56–76, columns 0–27)`."""
        top, left, bottom, right = self.pixels(cells)
        row = ("upper", "middle", "lower")[int(1.5 * (top + bottom) / self.rows[-1])]
        column = (" left", "", " right")[int(1.5 * (left + right) / self.columns[-1])]
        place = row + (column or " part")
        return f"the {place} of its input (rows {top}–{bottom - 1}, columns {left}–{right - 1})"

    def picture(self, observation: np.ndarray) -> np.ndarray:
        """Grey uint8 [H, W]. The brightest of a stack shows each moving thing with its trail."""
        planes = self.planes(observation[None])[0].astype(np.float32)
        varied = planes[np.ptp(planes, axis=(1, 2)) > 0]  # A flat one may be a clock.
        grey = (varied if len(varied) else planes).max(axis=0)
        return (255 * (grey - min(grey.min(), 0)) / max(np.ptp(grey), grey.max(), 1e-9)).astype(
            np.uint8
        )


def _as_planes(observations: np.ndarray, channels_last: bool) -> np.ndarray:
    if observations.ndim == 4:
        return observations.transpose(0, 3, 1, 2) if channels_last else observations
    if observations.ndim == 3:
        return observations[:, None]
    return observations.reshape(len(observations), 1, 1, -1)


def _edges(size: int, most: int) -> np.ndarray:
    return np.linspace(0, size, min(size, most) + 1).round().astype(int)
