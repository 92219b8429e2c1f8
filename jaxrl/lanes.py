"""The batched-game interface that the engine plays on."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from jaxrl.errors import InputError

Log = Mapping[str, np.ndarray]


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.uint8) -> np.ndarray:
    """An array that JAX on a CPU uses where it is. Any other it copies, on another thread."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Step(NamedTuple):
    """What one action did, for each of the B lanes that were stepped."""

    rewards: np.ndarray  # [B] float64; raw points.
    life_lost: np.ndarray  # [B] bool; a life was lost and the game goes on.
    terminated: np.ndarray  # [B] bool; the game is over.
    truncated: np.ndarray  # [B] bool; a cap ended a game that was not over.


class Moment(NamedTuple):
    """An episode just before a decision, or after the last one."""

    observation: np.ndarray  # On Atari, uint8 [C, H, W].
    ram: np.ndarray | None  # uint8 [128], on Atari.
    screen: np.ndarray | None  # uint8 [H, W, 3], for people to watch.
    reward: float  # Earned by the action that led here; 0 at the start.


class Lanes(abc.ABC):
    """N independent copies of one game. Each plays one episode at a time.

    An episode depends only on its seed and its actions: not on its lane, on the other lanes, or
    on what the lane played before. Nothing restarts by itself.
    """

    num_actions: int  # Or the size of a continuous action.
    observations: np.ndarray  # [N, ...]; updated in place by start, step and restore.
    new_planes: int | None = None  # If observations are frame stacks, what a step usually adds.
    legal: np.ndarray | None = None  # [N, A] bool, updated alike, if some actions are forbidden.

    @abc.abstractmethod
    def start(self, lane: int, seed: int, log: Log | None = None) -> None:
        """Begin an episode.

        Args:
            lane: Its number, from 0.
            seed: Decides the episode's randomness.
            log: An earlier episode's log, to take the randomness from in place of the seed.
        """

    @abc.abstractmethod
    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        """Play one action in each of some lanes, and update their observations.

        Args:
            lanes: [n] distinct lanes that have not finished.
            actions: [n] indices into the action set, or [n, D] continuous actions.

        Returns:
            The rewards, and the flags `life_lost`, `terminated` and `truncated`, each [n].
        """

    @abc.abstractmethod
    def snapshot(self, lane: int) -> Any:
        """Clone a lane.

        Args:
            lane: Its number, from 0.

        Returns:
            A picklable copy of everything that its future depends on, except its randomness.
        """

    @abc.abstractmethod
    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        """Go on from a snapshot.

        Args:
            lane: Any lane, whichever one the snapshot came from.
            snapshot: From `snapshot`.
            seed: Decides the randomness from here on. The episode's own seed repeats its future.
        """

    def expect_snapshot(self, lane: int) -> None:  # noqa: B027
        """Say that a snapshot will follow the lane's next step. It may then restore faster.

        Args:
            lane: Its number, from 0.
        """

    def log(self, lane: int) -> Log:
        """The action log of a lane's episode so far.

        Args:
            lane: Its number, from 0.

        Returns:
            The arrays that it takes, beside the actions, to rebuild the episode.
        """
        return {}

    def render(self, lane: int) -> np.ndarray:
        """Draw a lane, for people to watch.

        Args:
            lane: Its number, from 0.

        Returns:
            uint8 [H, W, 3].
        """
        raise InputError("these lanes cannot be drawn")

    def close(self) -> None:  # noqa: B027
        """Release processes and threads."""

    def __len__(self) -> int:
        return len(self.observations)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
