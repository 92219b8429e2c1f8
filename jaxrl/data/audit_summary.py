"""The audit's part of a summary. docs/audit.md explains each figure."""

from typing import Any, Literal

import msgspec

Interval = tuple[float, float] | None
States = list[tuple[int, int]]  # Each one's episode and step.


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """One prediction against its truth. What cannot be measured is None."""

    kind: str
    member: str | None = None  # Of twins or an ensemble: its number, `minimum` or `mean`.
    horizon: int | None
    gamma: float
    states: int
    predicted: float | None
    true: float | None
    true_points: float | None
    bias: float | None
    bias_ci95: Interval
    normalised_bias: float | None = None  # Over the size of `true`.
    rmse: float | None
    explained_variance: float | None
    rank_correlation: float | None = None


class Moment(msgspec.Struct, frozen=True, kw_only=True):
    """A state at which every action was tried."""

    episode: int
    step: int
    chosen: int
    best: int
    apparent_regret: float
    regret: float
    regret_ci95: Interval
    regret_points: float
    action_values: list[float | None]  # None for an action that is not legal.
    action_values_ci95: list[Interval]


class Blunders(msgspec.Struct, frozen=True, kw_only=True):
    """What the agent's own actions cost it."""

    horizon: int | None = None
    gamma: float | None = None
    states: int
    regret: float | None
    regret_ci95: Interval
    regret_points: float | None
    moments: list[Moment]


class ActionBias(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    pairs: int  # Of state and action.
    bias: float | None
    bias_ci95: Interval


class Ranking(msgspec.Struct, frozen=True, kw_only=True):
    """Each action's Q against its true return."""

    states: int
    chosen: ActionBias
    others: ActionBias
    by_action: list[ActionBias]
    best_first: float  # The share of states where the action with the highest Q is the best.
    best_first_ci95: Interval
    best_by_chance: float
    regret: float  # Of the action with the highest Q.
    regret_ci95: Interval


class Coverage(msgspec.Struct, frozen=True, kw_only=True):
    level: float  # Of a central interval of the predicted distribution.
    covered: float  # The share of the futures' returns within it.
    covered_ci95: Interval


class Spread(msgspec.Struct, frozen=True, kw_only=True):
    """A distributional critic against the spread of the futures."""

    states: int
    predicted_std: float
    true_std: float | None
    coverage: list[Coverage]
    crps: float
    crps_ci95: Interval
    crps_of_mean: float  # Had it predicted only its mean.
    least_crps: float | None  # Had it predicted the futures' own distribution.


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    finding: Literal["overestimates", "underestimates", "no clear bias", "unknown"]
    text: str
    bias_ci99: Interval = None


class Units(msgspec.Struct, frozen=True, kw_only=True):
    reward_transform: str
    reward_scale: float
    life_ends_sum: bool
    time_limit: int | None = None
    entropy_bonus: float = 0.0
    assumed: list[str] = []
    known: bool = True


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """The action rule that the futures follow."""

    temperature: float
    epsilon: float


class Figures(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was found at some states."""

    rows: list[Row]
    blunders: Blunders | None = None
    ranking: Ranking | None = None
    spread: Spread | None = None


class Chosen(Figures, frozen=True, kw_only=True):
    """States that were picked for what happened next."""

    name: str
    states: States
    predicted: list[list[float | None]]  # By state and row.
    true: list[list[float | None]]


class AuditSummary(Figures, frozen=True, kw_only=True):
    method: Literal["realised", "multiverse"]
    states: int
    branches: int
    noise_removed: bool
    negligible_discount: float
    units: Units
    warnings: list[str]
    name: str | None = None  # The agent's, or the critic's if the user gave one.
    episodes: int | None = None
    verdict: Verdict | None = None
    policy: Policy | None = None
    # The rest are a multiverse's.
    audited_states: States | None = None
    branch_steps: int | None = None
    futures_folder: str = "multiverse"
    steps_played: int | None = None
    branches_copied: int | None = None
    ips: float | None = None
    chosen: list[Chosen] | None = None

    @property
    def size(self) -> tuple[Any, ...]:
        """It is larger for an audit that says more, which a smaller one must not replace."""
        if self.method == "realised":
            return 0, self.states
        moments = self.blunders.moments if self.blunders else []
        tried = len(moments[0].action_values) if moments else 0
        futures = (
            self.states + sum(len(group.states) for group in self.chosen or ())
        ) * self.branches
        return 1, futures * (1 + tried) * (self.branch_steps or 1)
