"""Bias, RMSE and explained variance, from states that share episodes."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxrl.data.audit_summary import Interval
from jaxrl.stats.sample import t_critical


class Sample(NamedTuple):
    """Some states of one episode, [S, targets] each. NaN in `true` leaves a state out."""

    predicted: np.ndarray
    true: np.ndarray
    points: np.ndarray  # The same return as `true`, in raw points.
    noise: np.ndarray  # The sampling variance of `true`, or 0 where it is unknown.


def clustered_interval(totals: np.ndarray, counts: np.ndarray) -> Interval:
    """A 95% interval for Σ totals / Σ counts, given one total and count per episode.

    States of one episode are not independent, so this is a jackknife that leaves out an episode at
    a time. It is None for a single episode, and where there is no spread to measure.
    """
    totals, counts = totals[counts > 0], counts[counts > 0]
    episodes = len(counts)
    if episodes < 2:
        return None
    mean = totals.sum() / counts.sum()
    without = (totals.sum() - totals) / (counts.sum() - counts)
    half = t_critical(episodes - 1) * math.sqrt((episodes - 1) * without.var())
    return (float(mean - half), float(mean + half)) if half > 1e-9 * abs(mean) else None


def clustered_mean(values: np.ndarray, episodes: np.ndarray) -> tuple[float | None, Interval]:
    """The mean of some states' values, and its `clustered_interval`. Each has its episode."""
    if not len(values):
        return None, None
    _, groups = np.unique(episodes, return_inverse=True)
    return float(values.mean()), clustered_interval(
        np.bincount(groups, values), np.bincount(groups)
    )


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Spearman's, over the pairs that are finite. None unless both vary."""
    seen = np.isfinite(first) & np.isfinite(second)
    ranks = []
    for values in (first[seen], second[seen]):
        _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
        if len(ties) < 2:
            return None
        ranks.append((np.cumsum(ties) - ties / 2)[places])
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])


class Tally:
    """Sums per episode, so that memory does not grow with the number of states."""

    def __init__(self) -> None:
        self._sums: list[np.ndarray] = []  # [8, targets] each.

    def add(self, sample: Sample) -> None:
        """Add all the audited states of one episode."""
        error = sample.predicted - sample.true
        seen = np.isfinite(error)
        terms = (seen, error, error**2, sample.true**2, *sample)
        self._sums.append(np.array([np.where(seen, term, 0).sum(axis=0) for term in terms]))

    def episodes(self, target: int) -> int:
        """How many have a state that counts for this target."""
        return sum(bool(episode[0, target]) for episode in self._sums)

    def figures(self, target: int) -> dict[str, Any]:
        sums = np.array([episode[:, target] for episode in self._sums])
        count = int(sums[:, 0].sum())
        bias, square_error, square_true, predicted, true, points, noise = (
            sums[:, 1:].sum(axis=0) / max(count, 1)
        ).tolist()
        # A mean of M futures is itself uncertain. That adds `noise` to the square error and to
        # both variances, through no fault of the prediction's.
        true_variance = square_true - true**2 - noise
        error_variance = max(square_error - bias**2 - noise, 0.0)
        varies = true_variance > 1e-9 * square_true
        figures = {
            "predicted": predicted,
            "true": true,
            "true_points": points,
            "bias": bias,
            "bias_ci95": clustered_interval(sums[:, 1], sums[:, 0]),
            "normalised_bias": bias / abs(true) if true else None,
            "rmse": math.sqrt(max(square_error - noise, 0.0)),
            "explained_variance": 1 - error_variance / true_variance if varies else None,
        }
        return {"states": count, **(figures if count else dict.fromkeys(figures))}
