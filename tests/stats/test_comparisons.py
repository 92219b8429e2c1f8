import numpy as np
import pytest
import scipy.stats

from jaxrl import stats


def slow_probability(first, second):
    games = zip(first, second, strict=True)
    return np.mean([np.mean([(a > b) + (a == b) / 2 for a in x for b in y]) for x, y in games])


def test_probability_of_improvement_matches_a_slow_bootstrap():
    rng = np.random.default_rng(0)
    first = {"a": rng.integers(0, 6, 8), "b": rng.integers(0, 5, 5), "c": np.array([2])}
    second = {"c": rng.integers(0, 5, 7), "a": rng.integers(0, 5, 4), "b": rng.integers(0, 5, 6)}
    sides = list(first.values()), [second[game] for game in first]

    got = stats.probability_of_improvement(first, second, resampled="runs", resamples=20_000)

    slow = [
        slow_probability(*([rng.choice(x, len(x)).tolist() for x in side] for side in sides))
        for _ in range(2000)
    ]
    assert got.value == pytest.approx(slow_probability(*sides))
    assert got.ci95 == pytest.approx(np.percentile(slow, [2.5, 97.5]), abs=0.015)


def test_agents_must_share_their_games():
    with pytest.raises(ValueError, match="pong, qbert"):
        stats.probability_of_improvement({"pong": [1]}, {"qbert": [1]}, resampled="runs")


def test_pairing_cancels_shared_luck():
    rng = np.random.default_rng(0)
    luck = rng.normal(0, 100, 20)
    first, second = luck + rng.normal(1, 0.1, 20), luck
    first[0], first[1] = second[0], second[1] - 1

    got = stats.paired_comparison(first, second)

    want = scipy.stats.ttest_rel(first, second).confidence_interval()
    assert got.difference.ci95 == pytest.approx(tuple(want)) and want.low > 0
    assert (got.wins, got.ties, got.losses, got.difference.resampled) == (18, 1, 1, "episodes")


def test_pairing_needs_equal_lengths():
    with pytest.raises(ValueError, match="same episodes"):
        stats.paired_comparison([1, 2], [1])
