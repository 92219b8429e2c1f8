"""What the audit in a stored summary must hold, in the parts that are read back."""

import json
from typing import Any

import msgspec

from jaxrl.errors import InputError, prefixed
from jaxrl.settings import checked

_Interval = tuple[float, float] | None


class _Row(msgspec.Struct):
    kind: str
    horizon: int | None
    gamma: float
    states: int
    predicted: float | None
    true: float | None
    true_points: float | None
    bias: float | None
    bias_ci95: _Interval
    rmse: float | None
    explained_variance: float | None


class _Regret(msgspec.Struct):
    regret: float | None
    regret_ci95: _Interval
    regret_points: float | None


class _Moment(_Regret):
    episode: int
    step: int
    chosen: int
    best: int
    apparent_regret: float


class _Blunders(_Regret):
    states: int
    moments: list[_Moment]


class _Units(msgspec.Struct):
    reward_transform: str
    reward_scale: float
    life_ends_sum: bool


class _Chosen(msgspec.Struct):
    name: str
    states: list[tuple[int, int]]
    rows: list[_Row]
    blunders: _Blunders | None = None


class _Audit(msgspec.Struct):
    method: str
    states: int
    branches: int
    noise_removed: bool
    negligible_discount: float
    units: _Units
    rows: list[_Row]
    warnings: list[str]
    branch_steps: int = 0
    audited_states: list[tuple[int, int]] = []
    blunders: _Blunders | None = None
    chosen: list[_Chosen] = []


def check_audit(audit: dict[str, Any] | None) -> None:
    with prefixed("audit"):
        checked(_Audit | None, audit)
    try:
        json.dumps(audit, allow_nan=False)  # A resumed run writes all of it back.
    except ValueError as error:
        raise InputError(str(error)) from None
