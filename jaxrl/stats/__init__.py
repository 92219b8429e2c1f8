"""Normalised scores, aggregates across games, and intervals that say what they resampled."""

from jaxrl.stats.sample import SampleMean, sample_mean
from jaxrl.stats.scores import (
    SUITES,
    atari5_estimate,
    human_normalised,
    record_normalised,
    suite_games,
)

__all__ = [
    "SUITES",
    "SampleMean",
    "atari5_estimate",
    "human_normalised",
    "record_normalised",
    "sample_mean",
    "suite_games",
]
