"""What the loop is asked to play, and what it gives back."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxrl.data.episode import Episode
from jaxrl.lanes import Log
from jaxrl.seeds import derive_seed

__all__ = ["BranchPoint", "Detail", "Played", "State", "Task", "derive_seed"]

# What to keep of each step, beside actions, rewards and lost lives: nothing; probabilities, state
# hashes and the action log; those and the values; or all that and the network's raw outputs.
Detail = Literal["rewards", "policy", "values", "logits"]


class State(NamedTuple):
    """The moment of an episode just before the action of this step."""

    episode: int
    step: int


class BranchPoint(NamedTuple):
    """A moment of an episode, just before an action, that branches can start from."""

    step: int
    snapshot: Any
    carry: list[np.ndarray]  # The leaves of the agent's carry, without the batch axis.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """One episode, or one branch of an episode. Its outcome depends on nothing else."""

    index: int  # The caller's label.
    seed: int  # Of the game's randomness and the agent's draws.
    origin: BranchPoint | None = None  # Start here instead of at a new game.
    forced: Sequence[Any] | np.ndarray = ()  # The first actions, whatever the agent prefers.
    log: Log | None = None  # Take the game's randomness from here, to replay an episode.
    marks: Collection[int] = ()  # Steps at which to take a `BranchPoint`.
    max_steps: int | None = None  # Counted from the task's own start.
    stop_at_lost_life: bool = False
    stop_at_penalty: bool = False  # Stop after a negative reward.


class Played(NamedTuple):
    episode: Episode  # Marked as truncated if the task, or a cap, ended it before the game did.
    origins: list[BranchPoint]  # One for each of the task's marks that was reached.
