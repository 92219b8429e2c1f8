"""The messages between an engine and its players, beside tasks and what they produce."""

from typing import Literal, NamedTuple

# What to keep of each step, beside actions, rewards and lost lives: nothing; probabilities, state
# hashes and the action log; or those and the values.
Detail = Literal["rewards", "policy", "values"]


class Job(NamedTuple):
    """The agent and game travel as bytes, so a player can tell that it already has them."""

    agent: bytes
    make_lanes: bytes
    detail: Detail
    precision: str
    search_path: list[str]  # The caller's `sys.path`, for the modules that they refer to.


class Steps(NamedTuple):
    """Steps played since the last such message."""

    played: int


class Report(NamedTuple):
    """A player's last message of a job."""

    seconds: dict[str, float]
    peak_memory_bytes: int
