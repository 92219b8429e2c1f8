"""The mean and the median of one sample, with their intervals."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxrl.errors import require

_Z = {0.95: 1.959963984540054, 0.99: 2.5758293035489004}  # A normal interval's half-width.
_FEWEST_TO_JUDGE = 8


class SampleMean(NamedTuple):
    """A mean, its standard error, its 95% Student-t interval, and the number of observations.

    One observation shows no spread, so its `stderr` and `ci95` are None.
    """

    mean: float
    stderr: float | None
    ci95: tuple[float, float] | None
    size: int


def sample_mean(values: ArrayLike) -> SampleMean:
    """Summarise independent observations, such as the scores of episodes or of training runs.

    Args:
        values: [N] finite numbers.

    Returns:
        Their mean, with its standard error and 95% interval.

    Example:
        >>> sample_mean([18, 20]).stderr
        1.0
    """
    sample = np.asarray(values, dtype=float)
    require(sample.ndim == 1 and sample.size, "expected a list of at least one value")
    require(np.isfinite(sample).all(), "the values must be finite")
    mean, size = float(sample.mean()), sample.size
    if size == 1:
        return SampleMean(mean, None, None, size)
    stderr = float(sample.std(ddof=1)) / math.sqrt(size)
    half = t_critical(size - 1) * stderr
    return SampleMean(mean, stderr, (mean - half, mean + half), size)


class SampleMedian(NamedTuple):
    """A median, and an interval that covers it at least 95% of the time for any distribution.

    Fewer than six observations give no such interval, so `ci95` is then None.
    """

    median: float
    ci95: tuple[float, float] | None


def sample_median(values: ArrayLike) -> SampleMedian:
    """The median of independent observations. Unlike the mean's, its interval holds under skew.

    Args:
        values: [N] finite numbers.

    Returns:
        The median, and two of the observations as its interval.

    Example:
        >>> sample_median([3, 1, 4, 1, 5, 900])
        SampleMedian(median=3.5, ci95=(1.0, 900.0))
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    require(ordered.ndim == 1 and ordered.size, "expected a list of at least one value")
    require(np.isfinite(ordered).all(), "the values must be finite")
    # The count of observations below the true median is binomial, with a chance of one half.
    size, counts = ordered.size, np.arange(1, ordered.size + 1)
    log_choices = np.append(0, np.cumsum(np.log((size + 1 - counts) / counts)))
    rank = int(np.sum(np.cumsum(np.exp(log_choices - size * math.log(2))) <= 0.025))
    interval = (float(ordered[rank - 1]), float(ordered[-rank])) if rank else None
    return SampleMedian(float(np.median(ordered)), interval)


def outsized(values: np.ndarray) -> np.ndarray:
    """Which few values, if any, the mean rests on. It is true for at most a twentieth of them.

    They lie on one side, hold most of the variance, and move the mean by 3% or more. A normal
    sample has such values about once in a hundred times.
    """
    size, gaps = len(values), values - values.mean()
    few = np.zeros(size, bool)
    if size < _FEWEST_TO_JUDGE or not gaps.any():
        return few
    outward = gaps * np.sign(np.sum(gaps**3))
    few[np.argsort(outward)[-max(size // 20, 1) :]] = True
    share = np.sum(gaps[few] ** 2) / np.sum(gaps**2)
    moves = abs(gaps[~few].mean()) >= 0.03 * abs(values.mean())
    return few & (share > 0.5 + 2 / size and moves)


@functools.lru_cache(maxsize=256)
def t_critical(degrees: int, level: float = 0.95) -> float:
    """Half the width of Student's 95% or 99% interval. SciPy would slow every start."""
    if degrees > 100:  # Abramowitz and Stegun 26.7.5, which is good to 1e-9 here.
        z = _Z[level]
        terms = (
            z,
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        )
        return sum(term / degrees**power for power, term in enumerate(terms))
    # With t = √degrees · tan(angle), the density of the angle is proportional to a cosine power.
    wanted = level * _cosine_integral(degrees - 1, math.pi / 2)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _cosine_integral(degrees - 1, angle) < wanted else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _cosine_integral(power: int, angle: float) -> float:
    """The integral of cos(x)**power from 0 to `angle`, by the reduction formula."""
    sin, cos = math.sin(angle), math.cos(angle)
    total = sin if power % 2 else angle
    for n in range(2 + power % 2, power + 1, 2):
        total = (cos ** (n - 1) * sin + (n - 1) * total) / n
    return total
