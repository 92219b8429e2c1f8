import subprocess
import sys

import numpy as np
import pytest
import scipy.stats

from jaxrl import stats
from jaxrl.stats.sample import t_critical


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
