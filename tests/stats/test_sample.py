import subprocess
import sys

import numpy as np
import pytest
import scipy.stats

from jaxrl import stats
from jaxrl.stats.sample import outsized, t_critical
from tests import references


def test_critical_values_match_scipy():
    degrees = [*range(1, 130), 1000, 10**6]
    want = scipy.stats.t.ppf(0.975, degrees)
    np.testing.assert_allclose([t_critical(n) for n in degrees], want, rtol=1e-10)


@pytest.mark.parametrize("size", [2, 7, 64, 500])
def test_interval_matches_a_t_test(size):
    values = np.random.default_rng(size).normal(3, 5, size)

    got = stats.sample_mean(values)

    assert got.mean == pytest.approx(sum(values) / size)
    assert got.stderr == pytest.approx(scipy.stats.sem(values))
    assert got.ci95 == pytest.approx(
        tuple(scipy.stats.ttest_1samp(values, 0).confidence_interval())
    )


def test_one_value_has_no_interval():
    assert stats.sample_mean([4]) == (4.0, None, None, 1)


@pytest.mark.parametrize("values", [[], [[1, 2]], [1, float("nan")], 3])
def test_bad_samples_are_refused(values):
    with pytest.raises(ValueError):
        stats.sample_mean(values)


def test_summarising_loads_no_heavy_library():
    code = (
        "import sys; from jaxrl import stats; stats.sample_mean([1, 2]);"
        "print(*{'jax', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize("size", [5, 6, 9, 64, 2001])
def test_the_medians_interval_is_scipys(size):
    values = np.random.default_rng(size).exponential(size=size)
    want = scipy.stats.quantile_test(values).confidence_interval()
    assert stats.sample_median(values) == (np.median(values), None if size < 6 else tuple(want))


@pytest.mark.parametrize("size", [8, 64])
def test_the_medians_interval_holds_on_skewed_scores(size):
    scores = np.load(references.breakout_pool())["scores"]
    samples = np.random.default_rng(0).choice(scores, (2000, size))
    low, high = np.array([stats.sample_median(sample).ci95 for sample in samples]).T
    assert np.mean((low <= np.median(scores)) & (np.median(scores) <= high)) >= 0.95


@pytest.mark.parametrize("size", [8, 16, 64])
def test_few_values_are_outsized_only_if_the_mean_rests_on_them(size):
    samples = np.random.default_rng(0).normal(50, 15, (1000, size))
    assert np.mean([outsized(sample).any() for sample in samples]) < 0.025
    samples[:, 3] = 400
    assert all(outsized(sample)[3] for sample in samples)
    assert not outsized(np.array([21.0] * (size - 1) + [20.0])).any()


@pytest.mark.parametrize("degrees", [1, 7, 100, 101, 5000])
def test_the_99_percent_point(degrees):
    assert t_critical(degrees, 0.99) == pytest.approx(scipy.stats.t.ppf(0.995, degrees), rel=1e-8)
