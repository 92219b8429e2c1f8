"""What an evaluation found, and its JSON file. Importing this does not load JAX."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

from jaxrl import files
from jaxrl.errors import InputError, prefixed, require
from jaxrl.settings import from_plain, to_plain
from jaxrl.studies.shift.family import Family
from jaxrl.terminal import format_table

FORMAT = 1
# The files of a run's folder, beside its log.
EVALUATION_NAME, AGENT_NAME, SETTINGS_NAME = "evaluation.json", "agent.safetensors", "settings.json"

Cell = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Mean:
    """Over episodes, with a 95% interval: Wilson's for a share, otherwise Student's."""

    mean: float
    ci95: tuple[float, float] | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Failure:
    index: int
    outcome: Literal["lava", "timeout"]
    lava: tuple[Cell, ...]
    goal: Cell
    key: Cell | None
    heading: Literal[0, 1, 2, 3]  # At the start.
    path: tuple[Cell, ...]  # From the start.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Test:
    """One kind of world. Every episode counts alike, however long it is."""

    difficulty: float | None  # None for the training kind.
    success: Mean
    lava: Mean
    timeout: Mean
    score: Mean
    length: Mean
    agreement: Mean  # Share of the actions taken that were optimal.
    value_bias: Mean | None  # Predicted minus optimal value, if the agent predicts one.
    q_error: Mean | None  # Absolute error of its Q-values, if it is a Q-network.
    outcomes: str  # A letter per episode: success, lava or timeout.
    start_q: tuple[tuple[float, float], ...]  # Predicted and optimal, for the first few worlds.
    failures: tuple[Failure, ...]  # The first few.

    @property
    def label(self) -> str:
        return "training kind" if self.difficulty is None else f"shifted {self.difficulty:g}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation:
    """An agent's results on the training kind of world, and on each shifted kind."""

    format: int
    agent: str
    weights_sha256: str
    temperature: float
    epsilon: float
    family: Family
    seed: int
    samples: int
    tests: tuple[Test, ...]

    def __post_init__(self) -> None:
        require(self.tests, "it holds no tests")
        for failure in (failure for test in self.tests for failure in test.failures):
            cells = (*failure.lava, *failure.path, failure.goal, failure.key or failure.goal)
            inside = (0 <= x < self.family.width and 0 <= y < self.family.height for x, y in cells)
            require(failure.path and all(inside), f"failure {failure.index} is not on the grid")

    def summary(self) -> dict[str, Any]:
        """As plain JSON, without the examples."""
        plain = to_plain(self)
        for test in plain["tests"]:
            del test["outcomes"], test["start_q"], test["failures"]
        return plain

    def __str__(self) -> str:
        rows = [["worlds", "success (95%)", "lava", "timeout", "optimal", "value bias", "Q error"]]
        for test in self.tests:
            shares = (f"{each.mean:.1%}" for each in (test.lava, test.timeout, test.agreement))
            bias = f"{test.value_bias.mean:+.3f}" if test.value_bias else "-"
            error = f"{test.q_error.mean:.3f}" if test.q_error else "-"
            low, high = test.success.ci95 or (0, 1)
            success = f"{test.success.mean:.1%} ({low:.1%} to {high:.1%})"
            rows.append([test.label, success, *shares, bias, error])
        size = f"{self.family.width}×{self.family.height}"
        title = f"{self.agent} on {self.family.game}, {size}, {self.samples:,} worlds of each kind"
        return f"{title}\n{format_table(rows[0], rows[1:])}"


def read_evaluation(path: files.PathLike) -> Evaluation:
    plain = files.read_json(path)
    files.check_format(plain.get("format"), FORMAT, path)
    with prefixed(f"{path} is not a result of `jaxrl shift`"):
        require("tests" in plain, "it holds no tests")
        return from_plain(Evaluation, plain)


def is_evaluation(path: Path) -> bool:
    try:
        read_evaluation(path)
    except (OSError, InputError):
        return False
    return True
