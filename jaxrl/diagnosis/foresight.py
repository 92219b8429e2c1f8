"""Whether the agent saw a failure coming: when its value fell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxrl.audit.failures import Failure
from jaxrl.data.diagnosis_summary import Foresight

_STEPS_BEFORE = 200  # How long before the turning point a fall may begin.
OPENING_STEPS, _FEWEST_OPENINGS = 200, 3


class Fall(NamedTuple):
    step: int | None  # From this step on, half of the fall was in the value. None if it never was.
    size: float  # In training units, up to and including the failure itself.


def usual_opening(openings: Sequence[np.ndarray]) -> np.ndarray:
    """The value and the TD error, [T, 2], over the first steps of a typical episode."""
    if len(openings) < _FEWEST_OPENINGS:
        return np.zeros((1, 2))
    steps = min(OPENING_STEPS, *map(len, openings)) - 1  # The last step may be a failure.
    return np.median([each[: max(steps, 1)] for each in openings], axis=0)


def beyond_the_usual(
    values: np.ndarray, surprises: np.ndarray, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both, less their `usual_opening`. A fall that every episode begins with foresees nothing."""
    later = (0, max(len(values) - len(usual), 0))
    usual_values, usual_surprises = np.pad(usual[:, 0], later, "edge"), np.pad(usual[:, 1], later)
    return values - usual_values[: len(values)], surprises - usual_surprises[: len(values)]


def value_fall(
    values: np.ndarray,  # [T]
    surprises: np.ndarray,  # [T]; the TD errors.
    failure: Failure,
    turning_point: int,
    *,
    noise: float,
) -> Fall:
    """When half of the fall that ends with the failure had happened. One within `noise` is none."""
    steps = slice(max(turning_point - _STEPS_BEFORE, failure.earliest), failure.step + 1)
    values, surprises = values[steps], surprises[steps]
    # A value also falls as a reward is collected, and TD errors add up while a value that is too
    # high stands still. Bad news shows in both. The last row is the failure itself.
    outlook = np.column_stack(
        [np.append(values, values[-1] + surprises[-1]), np.append(0.0, np.cumsum(surprises))]
    )
    fallen = np.array([(outlook[: t + 1] - now).min(axis=1).max() for t, now in enumerate(outlook)])
    size = float(fallen[-1])
    # The step that best parts "not yet" from "fallen", so that a blip decides nothing.
    evidence = np.cumsum(fallen[-2::-1] - size / 2)
    if size <= noise or evidence.max() < 0:
        return Fall(None, size)
    return Fall(failure.step - int(evidence.argmax()), size)


def foresight(fall: Fall, last_chance: int | None) -> Foresight | None:
    """None if the value fell, but there is no last chance to set it against."""
    if fall.step is None:
        return "never"
    if last_chance is None:
        return None
    return "in_time" if fall.step <= last_chance else "too_late"
