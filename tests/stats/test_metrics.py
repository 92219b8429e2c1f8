import statistics

import numpy as np
import pytest

from jaxrl import stats


def slow_metrics(table):
    pooled = sorted(table.ravel())
    cut = len(pooled) // 4
    means = [statistics.mean(game) for game in table.T]
    return {
        "mean": statistics.mean(means),
        "median": statistics.median(means),
        "iqm": statistics.mean(pooled[cut : len(pooled) - cut]),
        "optimality_gap": statistics.mean(max(1 - score, 0.0) for score in pooled),
    }


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1), (5, 7), (4, 6)])
@pytest.mark.parametrize("name", ["mean", "median", "iqm", "optimality_gap"])
def test_metrics_map_over_leading_axes(name, shape):
    tables = np.random.default_rng(0).normal(1, 1, (2, 3, *shape))
    want = [[slow_metrics(table)[name] for table in row] for row in tables]
    np.testing.assert_allclose(getattr(stats, name)(tables), want, atol=1e-12)


@pytest.mark.parametrize("name", ["mean", "median", "iqm", "optimality_gap"])
def test_a_game_with_fewer_runs_weighs_the_same(name):
    rng = np.random.default_rng(1)
    many, few = rng.normal(1, 1, (6, 2)), rng.normal(0, 1, (2, 2))
    ragged = np.hstack([many, np.vstack([few, np.full((4, 2), np.nan)])])
    repeated = np.hstack([many, np.tile(few, (3, 1))])
    assert getattr(stats, name)(ragged) == pytest.approx(slow_metrics(repeated)[name])


@pytest.mark.parametrize("metric", [stats.mean, stats.iqm])
@pytest.mark.parametrize("scores", [[1, 2], [[]], [[1, np.nan]]])
def test_bad_tables_are_refused(metric, scores):
    with pytest.raises(ValueError):
        metric(scores)
