"""The batched-game interface that the engine plays on."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

Log = Mapping[str, np.ndarray]


class Step(NamedTuple):
    """What one action did, for each of the B lanes that were stepped."""

    rewards: np.ndarray  # [B] float64; raw points.
    life_lost: np.ndarray  # [B] bool; a life was lost and the game goes on.
    terminated: np.ndarray  # [B] bool; the game is over.
    truncated: np.ndarray  # [B] bool; a cap ended a game that was not over.


class Lanes(abc.ABC):
    """N independent copies of one game. Each plays one episode at a time.

    An episode depends only on its seed and its actions: not on its lane, on the other lanes, or
    on what the lane played before. Nothing restarts by itself.
    """

    num_actions: int
    emulator_seconds: float = 0.0  # The part of all calls so far that went on emulation.
    observations: np.ndarray  # [N, ...]; updated in place by start, step and restore.

    @abc.abstractmethod
    def start(self, lane: int, seed: int, log: Log | None = None) -> None:
        """Begin an episode. Given the `log` of an earlier one, take its luck from that."""

    @abc.abstractmethod
    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        """Play one action in each of `lanes`, which are distinct and have not finished."""

    @abc.abstractmethod
    def snapshot(self, lane: int) -> Any:
        """A picklable copy of everything that the lane's future depends on, except its luck."""

    @abc.abstractmethod
    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        """Go on from a snapshot, with luck from `seed`. The episode's own seed repeats its luck."""

    def expect_snapshot(self, lane: int) -> None:  # noqa: B027
        """Say that a snapshot will follow the lane's next step. It may then restore faster."""

    def log(self, lane: int) -> Log:
        """What it takes, beside the actions, to rebuild the lane's episode so far."""
        return {}

    def begin_step(self, lanes: np.ndarray, actions: np.ndarray) -> Callable[[], Step]:
        """Start `step`, and return a function that waits for it. Remote lanes work meanwhile."""
        step = self.step(lanes, actions)
        return lambda: step

    def close(self) -> None:  # noqa: B027
        """Release processes and threads."""

    def __len__(self) -> int:
        return len(self.observations)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
