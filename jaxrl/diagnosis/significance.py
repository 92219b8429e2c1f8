"""The tests that decide whether something is reported. Every p-value is one-sided."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

_Z = 1.959963984540054
_FEWEST_ALIKE = 4  # Equal values, which show no spread, are believed from this many on.


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sound at 0 and at 1."""
    if not trials:
        return 0.0, 1.0
    centre = successes + _Z**2 / 2
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = (centre - half) / (trials + _Z**2), (centre + half) / (trials + _Z**2)
    return (low if successes else 0.0), (high if successes < trials else 1.0)


def p_positive(values: np.ndarray) -> float:
    """Student's test that independent values have a mean above zero."""
    count = len(values)
    if count < 2 or not np.ptp(values):
        return 0.0 if count >= _FEWEST_ALIKE and values[0] > 0 else 1.0
    t = values.mean() / values.std(ddof=1) * math.sqrt(count)
    return float(special.stdtr(count - 1, -t))


def p_more_wins(first: Sequence[bool], second: Sequence[bool]) -> float:
    """McNemar's exact test that `first` is true more often, on paired trials."""
    wins = sum(a and not b for a, b in zip(first, second, strict=True))
    losses = sum(b and not a for a, b in zip(first, second, strict=True))
    return float(special.bdtr(losses, wins + losses, 0.5)) if wins else 1.0


def p_higher_inside(outcomes: np.ndarray, inside: np.ndarray, episodes: np.ndarray) -> float:
    """A score test, clustered by episode, that outcomes are higher inside a condition."""
    if inside.all() or not inside.any():
        return 1.0
    products = (inside - inside.mean()) * (outcomes - outcomes.mean())
    return p_positive(np.bincount(np.unique(episodes, return_inverse=True)[1], products))


def holm(p_values: Sequence[float], level: float) -> list[bool]:
    """Which tests pass, if the chance that any passes wrongly is to be at most `level`."""
    passed = [False] * len(p_values)
    for rank, index in enumerate(np.argsort(p_values)):
        if p_values[index] > level / (len(p_values) - rank):
            break
        passed[index] = True
    return passed
