"""A diagnosis's parts of a summary. Fields that format 1 lacks have defaults, and are left out."""

from typing import Any, Literal

import msgspec

from jaxrl.data.audit_summary import Interval

FORMAT = 2
Action = int | list[float]
CauseKind = Literal["action", "delay", "exploration", "stall", "blind_spot", "condition"]
Verdict = Literal["luck", "habit", "unclear"]
Foresight = Literal["in_time", "too_late", "never"]


class Survival(msgspec.Struct, frozen=True):
    """The agent's own futures from one step."""

    step: int
    survived: int
    futures: int
    ci95: tuple[float, float]


class FailureRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    episode: int
    step: int
    kind: Literal["life", "game", "point", "end", "return"]
    last_chance: int | None
    rescue: list[Action] | None
    hold: int | None  # How many of the rescue's first actions are the change.
    exhaustive: bool
    cut_off: bool
    survival: list[Survival]
    cause: Verdict | None
    value_fell: int | None
    value_drop: float | None
    saw_it_coming: Foresight | None
    # The shares of `rescue_trials` new seeds that survive from the last chance.
    survival_with_rescue: float | None = None
    survival_without: float | None = None
    rescue_trials: int | None = None
    fluke: bool = False  # A change avoided it on the episode's own seed, but not on new ones.
    random_action: int | None = None  # The step of the agent's own ε-action that led to it.


class Risk(msgspec.Struct, frozen=True):
    """How many of some threats ended in a failure."""

    failures: int
    threats: int
    ci95: tuple[float, float]

    @property
    def share(self) -> float:
        return self.failures / max(self.threats, 1)


class Evidence(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Every figure but the two counts of failures is from the episodes that confirmed the cause."""

    found_on: int  # Episodes.
    confirmed_on: int
    failures: int
    failures_like_it: int
    p_value: float | None = None
    cost_points: float | None = None  # For each episode.
    cost_failures: float | None = None  # For each episode, beyond its risk elsewhere.
    # A repair's mean scores, or a stall's mean returns.
    without_repair: float | None = None
    with_repair: float | None = None
    gain_ci95: Interval = None
    actions: list[str] | None = None  # Those that are seldom used, or that end a stall.
    steps: int | None = None  # Of a delay.
    # A condition or a blind spot.
    where: str | None = None
    feature: str | None = None
    low: float | None = None  # The feature is at least this, and below `high`.
    high: float | None = None
    box: tuple[int, int, int, int] | None = None  # Top, left, bottom and right, in the input.
    inputs: list[str] | None = None
    response: float | None = None  # To the blind spot, as a share of that to a typical input.
    risk: Risk | None = None
    risk_elsewhere: Risk | None = None
    clip: str | None = None  # Within the result's folder.


class Cause(msgspec.Struct, frozen=True):
    kind: CauseKind
    text: str
    evidence: Evidence


class RepairRow(msgspec.Struct, frozen=True):
    """A repair's first trial, whether or not it led anywhere."""

    kind: CauseKind
    repair: str
    episodes: int
    gain: float
    gain_ci95: Interval


class RobustnessRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    rule: str
    value: int | float
    own: bool
    scores: list[float]
    mean: float
    ci95: Interval
    difference: float
    difference_ci95: Interval
    truncated: int
    lower: bool | None = None  # Clearly so, allowing for the number of rows.


class DiagnosisSummary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    causes: list[Cause] | None = None
    findings: list[str]
    settings: dict[str, Any]
    stakes: dict[str, Any]
    deterministic: bool
    steps_played: int
    seconds: float
    repairs: list[RepairRow] | None = None
    untested: list[str] | None = None  # Which causes could not be looked for, and why.
    robustness: list[RobustnessRow]


class Relay(msgspec.Struct, frozen=True, kw_only=True):
    """How often each agent survives, from shortly before some failures of one of them."""

    failures: int
    own_survival: float | None
    other_survival: float | None
    difference_ci95: Interval  # Of the other's less its own.


class ConditionRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A condition in which one of two agents is safer, on failures that did not suggest it."""

    safer: Literal["first", "second"]
    text: str
    where: str
    feature: str | None = None
    low: float | None = None
    high: float | None = None
    box: tuple[int, int, int, int] | None = None
    inside: Relay
    outside: Relay
    p_value: float
    clip: str | None = None


class ComparisonSummary(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    names: tuple[str, str]
    game: str
    rules: str
    seed: int
    episodes: int
    means: tuple[float, float]
    means_ci95: tuple[Interval, Interval]
    difference: float  # The first agent's mean less the second's.
    difference_ci95: Interval
    findings: list[str]
    relays: dict[str, Relay]  # By whose failures they are: `first` or `second`.
    conditions: list[ConditionRow]
    warnings: list[str]
