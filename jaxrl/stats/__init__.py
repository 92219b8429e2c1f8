"""Normalised scores, aggregates across games, and intervals that say what they resampled."""

from jaxrl.stats.comparisons import PairedComparison, paired_comparison, probability_of_improvement
from jaxrl.stats.intervals import Estimate, aggregates, bootstrap, performance_profile
from jaxrl.stats.metrics import iqm, mean, median, optimality_gap
from jaxrl.stats.sample import SampleMean, SampleMedian, sample_mean, sample_median
from jaxrl.stats.scores import (
    SUITES,
    atari5_estimate,
    human_normalised,
    record_normalised,
    suite_games,
)

__all__ = [
    "SUITES",
    "Estimate",
    "PairedComparison",
    "SampleMean",
    "SampleMedian",
    "aggregates",
    "atari5_estimate",
    "bootstrap",
    "human_normalised",
    "iqm",
    "mean",
    "median",
    "optimality_gap",
    "paired_comparison",
    "performance_profile",
    "probability_of_improvement",
    "record_normalised",
    "sample_mean",
    "sample_median",
    "suite_games",
]
