"""One trained agent on one game: its rows of the tidy table, and what else is known of it."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxrl.stats import SampleMean

K = TypeVar("K", bound=Hashable)

MAX_SCORE = 1e15
# The protocol and settings hold this where a source does not say. It differs from nothing.
NOT_RECORDED = "not recorded"
STANDARD = "standard"  # The rules of a Gymnasium id that nothing has changed.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Curve:
    """Scores against training steps, at N points."""

    steps: np.ndarray  # [N], rising
    rows: np.ndarray  # All the scores, in the order of their steps.
    starts: np.ndarray  # [N + 1]; point i has rows[starts[i] : starts[i + 1]].
    unit: str = "steps"  # Or "frames", "epochs" and so on.
    played: bool = False  # Each row is one episode, not a mean.
    training: bool = False  # Played while learning, not in an evaluation.
    window: int = 1  # A run's score is the mean over this many last points.
    margins: np.ndarray | None = None  # [N]; half of each mean's 95% interval, or NaN.

    @classmethod
    def of_training(cls, steps: np.ndarray, scores: np.ndarray) -> "Curve":
        """One training score at each step, to draw beside a run's evaluations."""
        return cls(steps=steps, rows=scores, starts=np.arange(len(steps) + 1), training=True)

    @property
    def scores(self) -> np.ndarray:
        """The mean at each point, [N]."""
        return np.add.reduceat(self.rows, self.starts[:-1]) / np.diff(self.starts)

    def sample(self, step: float = np.inf) -> np.ndarray:
        """The rows that would give the run's score, had its log ended at `step`."""
        end = max(int(np.searchsorted(self.steps, step, side="right")), 1)
        return self.rows[self.starts[max(end - self.window, 0)] : self.starts[end]]


class Source(NamedTuple):
    """How a path that the user named was read."""

    path: str
    read_as: str
    left_out: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """A run's score. Readers fill in what their format records, and grouping names the agent."""

    game: str  # A ROM id, or the user's own name for another task.
    score: float
    source: str  # Where it was read.
    readings: tuple[Source, ...] = ()
    agent: str = ""  # If empty, the agent is named after `origin`.
    method: str = ""  # The agent's name without the protocol and settings that tell variants apart.
    variant: str = ""  # Those settings, without the protocol.
    origin: tuple[str, ...] = ()  # The parts of a path that says which method this is.
    # Runs with one identity are one trained agent: the hash of its weights, or a table's run id.
    identity: str = ""
    protocol: dict[str, Any] | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Of the agent.
    episodes: np.ndarray | None = None  # The scores whose mean is `score`.
    episode_ids: tuple[tuple[int, int], ...] = ()  # (seed, index), for pairing.
    spread: SampleMean | None = None  # Of episodes that were summarised and not kept.
    truncated: bool = False  # A cap cut some of its games short.
    clipped: bool = False  # Its library logs this tag after clipping rewards, on Atari.
    first_length: float | None = None  # The median length of its log's first episodes.
    curves: tuple[Curve, ...] = ()
    checkpoint: tuple[float, str] | None = None  # The step in its file's name, and the unit.
    biases: tuple[dict[str, Any], ...] = ()  # Each checkpoint's `step` and `value_bias`.
    planned_steps: int | None = None
    stopped_early: bool = False
    warnings: tuple[str, ...] = ()
    audit: dict[str, Any] = dataclasses.field(default_factory=dict)
    plots: tuple[Path, ...] = ()
    folder: Path | None = None  # Of a jaxrl result or training run.
    published: bool = False  # It is a built-in baseline's.
    other_rules: bool = False  # Of a baseline: they are not known to be the user's.


def grouped(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    groups = collections.defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)
