"""The built-in baselines are the published scores, and give the aggregates that were checked."""

import csv
import re

import numpy as np
import pytest
import scipy.stats

from jaxrl.report import make_report
from jaxrl.report.games import score_range
from jaxrl.stats import human_normalised
from jaxrl.stats.baselines import baselines
from tests import references

SOURCES = references.ROOT / "scores" / "published_sources.csv"


def rows(name):
    return list(
        csv.DictReader((references.folder("scores") / name).read_text("utf-8").splitlines())
    )


def names_with_aggregates():
    found = rows(SOURCES.name) if SOURCES.is_file() else []
    return [row["baseline"] for row in found if stated(row)] or [None]


def stated(row):
    """The first figure given for each aggregate, as text."""
    found = re.findall(r"(?i)\b(median|mean|iqm) (\d+\.\d+)", row["checked_against"])
    return {metric.lower(): figure for metric, figure in reversed(found)}


def test_every_score_and_its_facts_are_built_in():
    want = {}
    for row in rows("published.csv"):
        want.setdefault(row["baseline"], {}).setdefault(row["env"], []).append(float(row["score"]))
    assert {
        n: each.scores for n, each in baselines().items() if n not in ("human", "random")
    } == want
    for row in rows(SOURCES.name):
        ours = baselines()[row["baseline"]]
        assert row["score_is"].startswith(ours.checkpoint)
        assert set(re.findall(r"arXiv:[\d.]+", row["paper"])) <= set(
            re.findall(r"arXiv:[\d.]+", ours.citation)
        )
        if row["frames"].isdecimal():
            size, unit = re.match(r"(\d+)([kMG])", ours.budget).groups()
            assert int(size) * 1000 ** " kMG".index(unit) == int(row["frames"])
        assert " " in row["protocol"] or row["protocol"] == (ours.protocol or "unknown")


def test_no_published_score_is_one_that_we_would_refuse():
    for row in rows("published.csv"):
        low, high = score_range(row["env"])
        assert low <= float(row["score"]) <= high, row


@pytest.mark.parametrize("name", names_with_aggregates())
def test_aggregates(name):
    (row,) = (row for row in rows(SOURCES.name) if row["baseline"] == name)
    from_zero = {"video_pinball": (0, 17667.9)} if "random 0" in row["checked_against"] else {}

    for metric, figure in stated(row).items():
        bounds = from_zero if metric == "mean" else {}
        (agent,) = make_report(baselines=name, bounds=bounds, resamples=100).summary["agents"]
        found = agent["aggregates"][metric]["value"]
        runs = baselines()[name].scores
        if metric == "iqm" and len(set(map(len, runs.values()))) > 1:
            # A report weighs games equally. The stated figure pools unequal numbers of runs.
            pooled = np.concatenate([human_normalised(game, runs[game]) for game in runs])
            assert found == pytest.approx(float(figure), rel=0.01)
            found = scipy.stats.trim_mean(pooled, 0.25)
        last_place = 10.0 ** -len(figure.partition(".")[2])
        # 0.65346 is stated as 0.654, as if it had been rounded twice.
        assert found == pytest.approx(float(figure), abs=0.55 * last_place)
