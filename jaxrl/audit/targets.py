"""The predictions that an audit checks."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jaxrl import returns
from jaxrl.audit.truth import FOREVER, effective_horizon
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.result import expand_horizons
from jaxrl.errors import require

_MOST_HORIZONS = 256


@dataclasses.dataclass(frozen=True)
class ValueTarget:
    """A prediction of the sum of the next `horizon` rewards, discounted by `gamma`.

    `head` is a truncated head, or between two. `value` is the ordinary value head, and `q` a critic
    of state and action. The others are the truncated heads under another discount, by the three
    estimates in `jaxrl.returns`.
    """

    kind: Literal["head", "value", "q", "rediscounted", "min_error", "dcyc"]
    horizon: int
    gamma: float
    member: str | None = None  # Of twins or an ensemble: its number, `minimum` or `mean`.

    @property
    def steps(self) -> int | None:
        """The horizon, as a summary has it."""
        return None if self.horizon == FOREVER else self.horizon

    @property
    def steps_needed(self) -> int:
        return min(self.horizon, effective_horizon(self.gamma))


def has_trained_heads(meaning: ValueMeaning) -> bool:
    return bool(meaning.horizons) and "horizons" not in meaning.untrained


def lead_target(meaning: ValueMeaning) -> ValueTarget:
    """What `Prediction.value` predicts."""
    if meaning.value_is_last_head:
        return ValueTarget("head", meaning.horizons[-1], meaning.head_gamma)
    require("value" not in meaning.untrained, "the agent has no trained value head")
    return ValueTarget("value", FOREVER, meaning.gamma)


def other_discounts(meaning: ValueMeaning, asked: Sequence[float]) -> list[float]:
    """The discounts to convert the heads to: those asked for, then the policy's if it differs."""
    for gamma in asked:
        require(0 < gamma <= 1, f"a discount must be in (0, 1], got {gamma}")
    if not has_trained_heads(meaning):
        require(not asked, "rediscounting needs trained truncated value heads; this agent has none")
        return []
    return list(dict.fromkeys([*asked, *[meaning.gamma] * meaning.needs_rediscounting]))


def list_targets(
    meaning: ValueMeaning, eval_horizons: str, rediscount: Sequence[float], *, spreads: bool
) -> list[ValueTarget]:
    """`spreads` says that a multiverse will give the spreads that two of the estimates need."""
    gammas = other_discounts(meaning, rediscount)
    value = [] if meaning.value_is_last_head else [ValueTarget("value", FOREVER, meaning.gamma)]
    if not has_trained_heads(meaning):
        require(value and "value" not in meaning.untrained, "the agent has no trained value head")
        return value

    horizons, longest = expand_horizons(eval_horizons, meaning), meaning.horizons[-1]
    if eval_horizons.lower() == "full":  # Between the heads there is nothing more to learn.
        horizons = meaning.horizons
    if not eval_horizons.isalpha():  # The user listed horizons, and wants nothing longer played.
        require(len(horizons) <= _MOST_HORIZONS, f"list at most {_MOST_HORIZONS} horizons")
        value = []
    else:
        horizons = sorted({*(h for h in horizons if h < longest), longest})
    targets = [ValueTarget("head", int(h), meaning.head_gamma) for h in horizons if h > 0]
    require(targets, "an audit needs a horizon above 0")
    last = targets[-1].horizon
    for gamma in gammas:
        targets.append(ValueTarget("rediscounted", last, gamma))
        if spreads and any(0 < h <= last for h in meaning.horizons):
            if gamma < 1:
                targets.append(ValueTarget("min_error", last, gamma))
            targets.append(ValueTarget("dcyc", last, gamma))
    return targets + value * ("value" not in meaning.untrained)


def rediscounted(heads: np.ndarray, meaning: ValueMeaning, gamma: float) -> np.ndarray:
    """Curves [..., K] under `gamma`. The audit's summary carries the warning about noise."""
    with warnings.catch_warnings(action="ignore"):
        return returns.rediscount(
            heads, np.array(meaning.horizons), old_gamma=meaning.head_gamma, new_gamma=gamma
        )


def predictions(
    targets: Sequence[ValueTarget],
    meaning: ValueMeaning,
    values: np.ndarray,  # [S]
    heads: np.ndarray | None,  # [S, K]
    spreads: np.ndarray | None = None,  # [S, K]; the standard deviation of each head's return.
) -> np.ndarray:  # [S, len(targets)]
    horizons = np.array(meaning.horizons)
    predicted = np.empty((len(values), len(targets)))
    direct = [column for column, target in enumerate(targets) if target.kind == "head"]
    if direct:
        at = np.array([targets[column].horizon for column in direct])
        predicted[:, direct] = returns.interpolate(heads, horizons, at)
    for column, target in enumerate(targets):
        if target.kind == "value":
            predicted[:, column] = values
        elif target.kind == "rediscounted":
            assert heads is not None
            curves = rediscounted(heads, meaning, target.gamma)
            predicted[:, column] = returns.interpolate(curves, horizons, target.horizon)
        elif target.kind != "head":
            assert heads is not None and spreads is not None
            within = horizons <= target.horizon
            std = spreads[:, within]
            with warnings.catch_warnings(action="ignore"):
                estimate = getattr(returns, f"rediscount_{target.kind}")(
                    heads[:, within],
                    horizons[within],
                    std=np.nan_to_num(std),
                    old_gamma=meaning.head_gamma,
                    new_gamma=target.gamma,
                )
            predicted[:, column] = np.where(np.isnan(std).any(axis=1), np.nan, estimate)
    return predicted
