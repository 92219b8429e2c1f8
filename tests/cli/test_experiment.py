"""Each experiment from end to end, on a budget that is too small to show anything."""

import json

import numpy as np
import pytest
from PIL import Image

from jaxrl import load_agent
from jaxrl.data.result import load_result
from jaxrl.studies.voting.frequencies import count
from jaxrl.studies.voting.levels import OUTCOMES
from jaxrl.training.driver import Run

SLOW = pytest.mark.slow


@pytest.fixture
def experiment(cli, tmp_path, monkeypatch):
    """Runs one, checks that the same command trains no further, and gives its summary."""

    def run(name, *flags):
        command = "experiment", name, tmp_path, *" ".join(flags).split()
        ran = cli(*command)
        assert ran.code == 0, ran.err
        assert ran.out == (tmp_path / "table.md").read_text(encoding="utf-8")
        assert np.asarray(Image.open(tmp_path / "figure.png")).std() > 10
        summary = json.loads((tmp_path / "summary.json").read_text())

        (tmp_path / "figure.png").unlink()
        with monkeypatch.context() as patch:
            patch.delattr(Run, "_advance")
            assert json.loads(cli(*command, "--json").out) == summary
        assert (tmp_path / "figure.png").exists()
        return summary

    return run


@SLOW
def test_rediscounting(experiment, cli, tmp_path):
    summary = experiment(
        "rediscounting", "--seeds 1,2 --steps 1 --samples 2 --mv-samples 4 --mv-return-samples 2"
    )

    true = {row["discount"]: np.array(row["true"]) for row in summary["rows"]}
    assert (true["0.9"] <= true["0.99"]).all() and (true["0.99"] <= true["hyperbolic"]).all()
    audited = load_result(tmp_path / "games").summary["audit"]["rows"]
    (own,) = (row for row in audited if row["kind"] == "head" and row["horizon"] == 27_000)
    scale = load_agent("tvf-breakout").value_meaning.reward_scale
    assert true["1"].mean() == pytest.approx(own["true"] / scale)
    cli("experiment", "rediscounting", tmp_path).refused("other settings", "steps is 1, not")
    cli("experiment", "tvf", tmp_path).refused("experiment is rediscounting, not tvf")


@SLOW
def test_tvf(experiment, tmp_path):
    plain, tvf, dual = experiment("tvf", "--seeds 1,2 --steps 4096 --samples 2")["rows"]

    stored = json.loads((tmp_path / "tvf/seed2/summary.json").read_text())
    assert tvf["score"]["values"][1] == stored["milestones"][-1]["mean"]
    assert dual["gain"]["mean"] == pytest.approx(dual["score"]["mean"] - plain["score"]["mean"])
    assert load_agent(tmp_path / "dual-undiscounted/seed1").value_meaning.head_gamma == 1


@SLOW
def test_late_rewards(experiment, tmp_path):
    rows = experiment("late-rewards", "--seeds 1 --steps 2048 --samples 1")["rows"]

    assert [(row["game"], row["variant"], "gain" in row) for row in rows] == [
        (game, variant, variant == "tvf")
        for game in ("skiing", "surround")
        for variant in ("plain", "tvf")
    ]
    meaning = load_agent(tmp_path / "skiing/tvf/seed1").value_meaning
    assert (meaning.head_gamma, meaning.horizons[-1]) == (0.99997, 30_000)


@SLOW
def test_confusion(experiment):
    flags = "--seeds 1 --inertias 0,6 --methods dropout --demo-steps 300 --epochs 1 --samples 1"
    summary = experiment("confusion", flags)

    low, high = summary["levels"]
    assert high["baselines"]["repeat_rate"] > low["baselines"]["repeat_rate"] + 0.3
    worst, other = sorted(summary["levels"], key=lambda level: level["confusion"]["mean"])
    assert summary["clearest"] == worst["inertia"]
    assert (len(other["rows"]), worst["rows"][3]["method"]) == (3, "dropout")


@SLOW
def test_planning(experiment):
    summary = experiment("planning", "--seeds 1 --size 5 --steps 1000 --updates 2 --samples 8")

    assert len(summary["rows"]) == 11 and not summary["published"]
    assert list(summary["rows"]["CP, best-first 5"]["success"]) == ["0.35"]


@SLOW
def test_voting(experiment):
    summary = experiment("voting", "--seeds 1,2 --steps 20000 --preference-steps 1")

    assert summary["preferences"]["centred_votes"]["mean"] == pytest.approx(0.81, abs=0.01)
    for row in summary["rows"]:
        assert sum(share["mean"] for share in row["shares"].values()) == pytest.approx(1)


def test_outcomes_are_counted_over_checkpoints_and_then_over_seeds():
    maps = np.full((2, 4, 1, 5), OUTCOMES.index("Push"))
    maps[0, :2, 0, 0] = OUTCOMES.index("Switch")

    found = count(maps)

    assert found["shares"]["Switch"]["values"] == [0.1, 0]
    assert found["frequencies"]["Switch"].tolist() == [[0.25, 0, 0, 0, 0]]
    assert found["switch_by_checkpoint"].tolist() == [[0.2, 0.2, 0, 0], [0] * 4]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("tvf --seeds 1,1", "listed twice"),
        ("tvf --seeds -1", "seed must be from 0"),
        ("voting --seeds ,", "at least one seed"),
        ("planning --size 2", "size must be from 5"),
        ("confusion --inertias 1,1.0", "listed twice"),
        ("confusion --inertias -1", "inertia must be from 0"),
        ("confusion --methods orio", "did you mean 'oreo'"),
        ("rediscounting --agent demo-pong", "whose heads reach the end of the game"),
        ("rediscounting --mv-return-samples 1", "must be from 2"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, words, cause):
    cli("experiment", *words.split(), tmp_path / "out").refused(cause)
    assert not (tmp_path / "out").exists()
