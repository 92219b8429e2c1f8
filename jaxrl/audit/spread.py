"""Is a distributional critic's spread right? Its coverage and CRPS against the futures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxrl.audit.errors import clustered_mean
from jaxrl.data.audit_summary import Coverage, Spread

LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


class Forecast(NamedTuple):
    """A predicted distribution, and the returns that came."""

    episode: int
    outcomes: np.ndarray  # [N]
    chances: np.ndarray  # [N]; they sum to 1.
    returns: np.ndarray  # [M]


def crps(outcomes: np.ndarray, chances: np.ndarray, returns: np.ndarray) -> float:
    """E|X − y| − ½ E|X − X′|, with X from the prediction, as a mean over the returns y."""
    miss = chances @ np.abs(outcomes[:, None] - returns).mean(axis=1)
    return float(miss - _half_mean_gap(outcomes, chances))


def _half_mean_gap(outcomes: np.ndarray, chances: np.ndarray) -> float:
    """½ E|X − X′|, which is the integral of F (1 − F)."""
    order = np.argsort(outcomes)
    below = np.cumsum(chances[order])[:-1]
    return float(np.diff(outcomes[order]) @ (below * (1 - below)))


def covered(forecast: Forecast, level: float) -> float:
    """The share of the returns in a central interval. Each outcome is the middle of its chance."""
    order = np.argsort(forecast.outcomes)
    outcomes, chances = forecast.outcomes[order], forecast.chances[order]
    tails = (0.5 - level / 2, 0.5 + level / 2)
    low, high = np.interp(tails, np.cumsum(chances) - chances / 2, outcomes)
    slack = 1e-6 * max(abs(low), abs(high))  # The critic's numbers are float32.
    return float(np.mean((forecast.returns >= low - slack) & (forecast.returns <= high + slack)))


def judge_spread(forecasts: Sequence[Forecast]) -> Spread:
    episodes, futures = np.array([each.episode for each in forecasts]), len(forecasts[0].returns)
    means = [each.chances @ each.outcomes for each in forecasts]
    coverage = []
    for level in LEVELS:
        share, interval = clustered_mean(np.array([covered(f, level) for f in forecasts]), episodes)
        interval = interval and (max(interval[0], 0.0), min(interval[1], 1.0))
        coverage.append(Coverage(level=level, covered=share or 0.0, covered_ci95=interval))
    scores = np.array([crps(f.outcomes, f.chances, f.returns) for f in forecasts])
    pairs = list(zip(forecasts, means, strict=True))
    true_std = least = None
    if futures > 1:
        true_std = float(np.sqrt(np.mean([each.returns.var(ddof=1) for each in forecasts])))
        gaps = [_half_mean_gap(each.returns, np.full(futures, 1 / futures)) for each in forecasts]
        least = float(np.mean(gaps)) * futures / (futures - 1)  # No future is paired with itself.
    return Spread(
        states=len(forecasts),
        predicted_std=float(
            np.sqrt(np.mean([f.chances @ (f.outcomes - m) ** 2 for f, m in pairs]))
        ),
        true_std=true_std,
        coverage=coverage,
        crps=float(scores.mean()),
        crps_ci95=clustered_mean(scores, episodes)[1],
        crps_of_mean=float(np.mean([np.abs(f.returns - mean).mean() for f, mean in pairs])),
        least_crps=least,
    )
