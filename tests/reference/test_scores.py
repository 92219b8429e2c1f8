"""Published score tables, the expected Atari-100k aggregates, and rliable."""

import collections
import csv
import functools

import numpy as np
import pytest

from jaxrl import stats
from tests import references


def rows(name):
    with open(references.folder("scores") / name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@functools.cache
def normalised(agent, runs):
    """[runs, games]"""
    scores = collections.defaultdict(list)
    for row in sorted(rows("atari100k_runs.csv"), key=lambda row: int(row["run"])):
        if row["agent"] == agent:
            scores[row["game"]].append(float(row["score"]))
    return np.transpose([stats.human_normalised(game, x[:runs]) for game, x in scores.items()])


def expected():
    cases = collections.defaultdict(list)
    for row in rows("atari100k_expected.csv"):
        cases[row["agent"], int(row["runs"])].append(row)
    assert cases
    return cases


def test_bundled_reference_scores():
    random = {row["game"]: float(row["random"]) for row in rows("atari57.csv")}
    assert stats.suite_games("atari-57") == list(random)
    for name, top, scale in [
        ("atari57.csv", "human", stats.human_normalised),
        ("human_records.csv", "record", stats.record_normalised),
    ]:
        for row in rows(name):
            ends = [random[row["game"]], float(row[top])]
            np.testing.assert_allclose(scale(row["game"], ends), [0, 1])


def test_subset_weights():
    humans = {row["game"]: float(row["human"]) for row in rows("atari57.csv")}
    totals = collections.Counter()
    for row in rows("atari_subsets.csv"):
        totals[row["subset"]] += float(row["weight"])
    for subset, total in totals.items():
        assert stats.atari5_estimate(humans, subset=subset) == pytest.approx((101**total - 1) / 100)


def test_the_atari_100k_suite():
    assert set(stats.suite_games("atari-100k")) == {r["game"] for r in rows("atari100k_runs.csv")}


def test_expected_aggregates():
    for case, wanted in expected().items():
        got = stats.aggregates(normalised(*case), resampled="runs", resamples=10_000)
        for row in wanted:
            estimate = got[row["metric"]]
            assert estimate.value == pytest.approx(float(row["value"]), abs=1e-8), row
            ends = float(row["ci_low"]), float(row["ci_high"])
            assert estimate.ci95 == pytest.approx(ends, abs=0.01), row


def test_rliable_agrees():
    from rliable import library, metrics

    def theirs(scores):
        names = ("median", "iqm", "mean", "optimality_gap")
        return np.array([getattr(metrics, f"aggregate_{name}")(scores) for name in names])

    tables = sorted((normalised(*case) for case in expected()), key=len)
    for table in tables:
        ours = stats.aggregates(table, resampled="runs", resamples=100).values()
        np.testing.assert_allclose([e.value for e in ours], theirs(table), atol=1e-12)

    np.random.seed(0)  # rliable draws from the global generator.
    first, second = tables[0], tables[1]
    ours = stats.aggregates(first, resampled="runs").values()
    _, ends = library.get_interval_estimates({"": first}, theirs, reps=2_000)
    np.testing.assert_allclose(np.transpose([e.ci95 for e in ours]), ends[""], atol=0.01)

    thresholds = np.linspace(0, 2, 9)
    profile = stats.performance_profile(first, thresholds, resampled="runs")
    shares, ends = library.create_performance_profile({"": first}, thresholds, reps=500)
    np.testing.assert_allclose(profile.value, shares[""], atol=1e-12)
    np.testing.assert_allclose(profile.ci95, ends[""], atol=1.01 / first.size)

    chance = stats.probability_of_improvement(first, second, resampled="runs")
    assert chance.value == pytest.approx(metrics.probability_of_improvement(first, second))
