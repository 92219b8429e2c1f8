"""What every source is read into: one trained agent's score on one game."""

import dataclasses
import functools
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.atari.games import resolve_game

MAX_SCORE = 1e15
# The protocol and settings hold this where a source does not say. It differs from nothing.
NOT_RECORDED = "not recorded"


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    steps: np.ndarray  # [N], rising
    scores: np.ndarray  # [N]
    training: bool = False  # Episodes played while learning, not evaluations.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    game: str  # A ROM id, or the user's own name for another task.
    score: float
    source: str  # Where it was read.
    agent: str = ""  # If empty, the agent is named after `origin`.
    origin: tuple[str, ...] = ()  # The parts of a path that says which method this is.
    # Runs with one identity are one trained agent: the hash of its weights, or a table's run id.
    identity: str = ""
    protocol: dict[str, Any] | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Of the agent.
    episodes: np.ndarray | None = None  # The scores whose mean is `score`.
    episode_ids: tuple[tuple[int, int], ...] = ()  # (seed, index), for pairing.
    curves: tuple[Curve, ...] = ()
    planned_steps: int | None = None
    stopped_early: bool = False
    warnings: tuple[str, ...] = ()
    audit: dict[str, Any] = dataclasses.field(default_factory=dict)
    plots: tuple[Path, ...] = ()


def printable(text: str) -> str:
    """One line of text that cannot steer a terminal or break a row."""
    line = " ".join(text.split())
    return line if line.isprintable() else "".join(c if c.isprintable() else "?" for c in line)


def clean_name(text: str) -> str:
    """A printable name of bounded length. Long names stay distinct."""
    name = printable(text)
    if len(name) <= 120:
        return name
    return f"{name[:50]}...{zlib.crc32(name.encode()):08x}...{name[-50:]}"


@functools.lru_cache(maxsize=4096)
def atari_game(name: str) -> str | None:
    """The ROM id for any spelling, or None."""
    try:
        return resolve_game(re.sub(r"^atari[-_/ ]", "", name, flags=re.IGNORECASE))
    except ValueError:
        return None


def listing(names: Any, limit: int = 6) -> str:
    """`a, b, c and 4 more`"""
    names = list(map(str, names))
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
