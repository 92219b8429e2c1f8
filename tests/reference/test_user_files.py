"""Tables and logs in other tools' layouts give the values that their README states."""

import re

import pytest

from jaxrl.evaluation.sweep.sweep_file import read_sweep
from jaxrl.report import make_report
from tests import references

README = references.ROOT / "user-files" / "README.md"


def stated():
    """The path, description, runs and means of each row of the README's tables of scores."""
    text = README.read_text("utf-8") if README.is_file() else ""
    rows = re.findall(r"(?m)^\| `((?:scores|logs)/[^`]+)` \| (.*) \| (\d+) \| (.*) \|$", text)
    return [pytest.param(row, id=row[0]) for row in rows] or [None]


def summarise(name, **settings):
    return make_report(references.folder("user-files") / name, resamples=100, **settings).summary


@pytest.mark.parametrize("row", stated())
def test_scores_and_logs(row):
    references.folder("user-files")
    name, description, runs, means = row
    want = {
        (agent, game): pytest.approx(float(mean), abs=0.006)
        for agent, scores in re.findall(r"(?:`([^`]+)`: )?([^`;]+)", means.replace("; ", ";"))
        for game, mean in re.findall(r"(\w+) (-?[\d.]+)", scores)
    }
    settings = {}
    if "must name the game" in description:
        with pytest.raises(ValueError, match="--game"):
            summarise(name)
        settings["game"] = next(iter(want))[1]

    scores = summarise(name, **settings)["scores"]

    named = "`" in means
    assert {(s["agent"] if named else "", s["game"]): s["mean"] for s in scores} == want
    assert [s["runs"] for s in scores] == [int(runs)] * len(want)


def test_first_words_are_all_in_the_aggregates():
    assert [len(a["games"]) for a in summarise("scores/first_words.csv")["agents"]] == [9, 9]


def test_the_log_of_clipped_lives_is_refused():
    with pytest.raises(ValueError, match="clipped rewards of single lives"):
        summarise("logs/outer_monitor")


@pytest.mark.parametrize(
    ("name", "want"),
    [
        ("episode_lengths.csv", {"DQN": [14.5]}),
        ("mean_std_n.csv", {"mean_std_n": [20.1, 8564]}),
        ("std_columns.csv", {"DQN": [20.1, 8564], "PPO": [19, 14320]}),
        ("step_columns.csv", {"PPO": [20.1, 14320]}),
        (
            "aligned.txt",
            {"DQN": [385.5, 20.1], "PPO": [274.8, 19, 14320], "Rainbow": [417.5, 20.9, 33817]},
        ),
    ],
)
def test_typed_tables(name, want):
    found = {}
    for run in summarise(f"typed/{name}")["runs"]:
        found.setdefault(run["agent"], []).append(run["score"])
    assert found == want


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("thousands.toml", "whole number"),
        ("quoted_list.toml", "one number or two"),
        ("colons.toml", "line 1.*name = value"),
    ],
)
def test_typed_sweeps(name, cause):
    with pytest.raises(ValueError, match=cause):
        read_sweep(references.folder("user-files") / "typed" / name)
