import numpy as np
import pytest
import scipy.stats

from jaxrl import stats
from jaxrl.stats import draws
from jaxrl.stats.counted import CountedAggregates

METRICS = (stats.median, stats.iqm, stats.mean, stats.optimality_gap)


@pytest.mark.parametrize("margin", [0.0, 1.0, 4.0])
@pytest.mark.parametrize("sizes", [[2], [1, 2], [5] * 9, [40] * 6, [1, 30, 4, 9], [1] * 9 + [50]])
def test_counting_equals_measuring_each_resample(sizes, margin):
    rng = np.random.default_rng(0)
    columns = [rng.normal(1, 1, size).round(1) for size in sizes]  # Rounding makes ties.
    counts = next(draws.resampled_counts(np.array(sizes), 30, rng))

    got = CountedAggregates(columns, margin=margin)(counts)

    for row, found in zip(counts, got, strict=True):
        drawn = list(map(np.repeat, columns, np.split(row, np.cumsum(sizes)[:-1])))
        assert list(map(len, drawn)) == sizes
        np.testing.assert_allclose(found, [m(draws.padded(drawn)) for m in METRICS], atol=1e-10)


@pytest.mark.parametrize("bound", [7, 3900, 5000])
def test_draws_are_uniform(bound):
    # Without the redraw, a fifth of the values below 3900 would be 6% rarer than the rest.
    picks = draws.uniform_integers(np.random.default_rng(0), np.array([1, bound, bound]), 500_000)
    counts = np.bincount(picks[:, 1:].ravel())
    assert not picks[:, 0].any() and len(counts) == bound
    assert scipy.stats.chisquare(counts).pvalue > 0.001


def test_scores_stay_within_their_game():
    scores = {"a": [1, 2, 3], "b": [10], "c": [20, 21]}
    seen = []

    def spy(batch):
        seen.append(batch)
        return stats.mean(batch)

    stats.bootstrap(spy, scores, resampled="runs", resamples=100)

    for game, values in enumerate(scores.values()):
        assert set(seen[-1][:, : len(values), game].ravel()) == set(values)
        assert np.isnan(seen[-1][:, len(values) :, game]).all()


@pytest.mark.parametrize("resampled", ["runs", "episodes"])
def test_the_interval_of_the_mean_has_the_textbook_width(resampled):
    rng = np.random.default_rng(0)
    scores = {"a": rng.normal(0, 1, 80), "b": rng.normal(5, 2, 50)}

    got = stats.aggregates(scores, resampled=resampled, resamples=10_000)["mean"]

    half = 1.96 * np.sqrt(sum(x.var() / len(x) for x in scores.values())) / 2
    assert got.ci95 == pytest.approx((got.value - half, got.value + half), abs=0.05 * half)
    assert got.resampled == resampled and f"resampling {resampled}" in str(got)


def test_episodes_are_averaged_before_aggregating():
    scores = [[0.0], [2.0]]
    assert stats.aggregates(scores, resampled="episodes")["optimality_gap"].value == 0
    assert stats.aggregates(scores, resampled="runs")["optimality_gap"].value == 0.5


def test_one_score_per_game_has_no_interval():
    got = stats.aggregates({"a": [1], "b": 2, "c": [6]}, resampled="runs")
    assert got["median"] == stats.Estimate(2.0, None, None)


def test_the_seed_fixes_the_interval():
    scores = np.random.default_rng(0).random((5, 4))
    a, b, c = (stats.aggregates(scores, resampled="runs", resamples=200, seed=s) for s in (1, 1, 2))
    assert a == b != c


def test_profile_counts_runs_strictly_above_each_threshold():
    scores = {"a": [0, 1, 2, 3], "b": [1, 5]}
    thresholds = [1, -1, 5, 2.5, 1]

    got = stats.performance_profile(scores, thresholds, resampled="runs")

    want = [np.mean([np.mean(np.array(x) > t) for x in scores.values()]) for t in thresholds]
    np.testing.assert_allclose(got.value, want)
    assert (got.ci95[0] <= got.value).all() and (got.value <= got.ci95[1]).all()


@pytest.mark.parametrize(
    ("scores", "options", "cause"),
    [
        ([[1], [2]], {"resampled": "seeds"}, "unit of resampling"),
        ([[1], [2]], {"resamples": 10**9}, "resamples"),
        ([[1], [2]], {"seed": -1}, "seed"),
        ([1, 2], {}, "runs, games"),
        ({}, {}, "at least one game"),
        ({"pong": []}, {}, "pong has no scores"),
        ({"pong": [np.inf]}, {}, "infinite"),
    ],
)
def test_bad_input_is_refused(scores, options, cause):
    with pytest.raises(ValueError, match=cause):
        stats.aggregates(scores, **{"resampled": "runs", **options})
