import json
import re

import pytest
import scipy.stats

import jaxrl
from jaxrl.cli import flags
from jaxrl.rollout.execution import Execution


@pytest.fixture(autouse=True)
def in_this_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(flags, "machine_from", lambda args: Execution(workers=0, envs=1))


def test_a_suite_is_played_and_one_failure_sets_the_exit_code(cli):
    ran = cli("sweep", "random", "gone.zip", "--suite", "Atari5", "--samples=2", "--max_frames=3")

    lines = ran.out.splitlines()
    games = {line.split()[1] for line in lines[1:6]}
    assert games == {"battle_zone", "double_dunk", "name_this_game", "phoenix", "qbert"}
    assert ran.code == 1 and lines[6].startswith("Failed: gone.zip")
    assert "5 done (0 already stored), 1 failed" in ran.out


def test_flags_override_the_file(cli, tmp_path):
    (tmp_path / "paper.toml").write_text(
        'checkpoints = "random"\nsuite = "atari-57"\nsamples = 99\nmax_frames = 3\n'
        "[rules]\nframe_skip = 2"
    )
    lists = "--temperatures", "own,2", "3", "--game", "Pong"

    ran = cli("sweep", "paper.toml", "--samples=1", "--max-noops=0", "--json", *lists)

    table = json.loads(ran.out)
    assert table == json.loads((tmp_path / "paper" / "cells.json").read_text())
    cells = [(cell["game"], cell["temperature"], cell["episodes"]) for cell in table["cells"]]
    assert (ran.code, cells) == (0, [("pong", 1, 1), ("pong", 2, 1), ("pong", 3, 1)])
    summary = json.loads((tmp_path / "paper/own-t2/random/pong/summary.json").read_text())
    assert [summary["protocol"][k] for k in ("frame_skip", "max_noops", "step_cap")] == [2, 0, 3]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["*.zip"], "no checkpoint matches"),
        (["random"], "--games"),
        (["missing.toml"], "does not exist"),
        (["a.toml", "random"], "either one sweep file"),
        (["random", "--protocols", "own,sb4"], "did you mean 'sb3'"),
        (["random", "--temperatures", "hot"], "expected a finite number"),
        (["random", "--sticky-probability", "2"], "sticky_probability"),
        (["random", "--sticky-probability", "0,25"], "sticky_probability must be"),
        (["random", "--frame-cap", "108,000"], "one number or several"),
        (["random", "--epsilon", "0,1"], "one number or several"),
        (["random", "--samples", "1.000"], "as in 1000"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, words, cause):
    cli("sweep", *words).refused(cause)

    assert not any(tmp_path.iterdir())


def test_lists_of_rules_make_a_cell_for_each_value(cli, tmp_path):
    common = "sweep", "random", "--game", "Pong", "--samples=1", "--max-frames=2", "--json"
    lists = "--mode", "all", "--epsilon", "own,0.5", "--restart-each-life", "true,false"

    cells = json.loads(cli(*common, *lists).out)["cells"]

    assert len({cell["folder"] for cell in cells}) == 8  # Pong has two modes.
    assert cells[1]["folder"] == "own-mode=0-restart_each_life=true-epsilon=0.5/random/pong"
    for cell in cells:
        played = json.loads((tmp_path / "sweep" / cell["folder"] / "settings.json").read_text())
        found = played["env"]["protocol"] | {"epsilon": played["epsilon"] or None}
        assert cell["varied"].items() <= found.items() and len(cell["varied"]) == 3
    longer = json.loads(cli(*common, *lists, "--epsilon", "own,0.5,0.9").out)["cells"]
    assert [cell["episodes_played"] for cell in longer] == [0, 0, 1] * 4


def test_single_values_keep_the_paths_and_settings_of_format_1(cli, tmp_path):
    rules = "--sticky-probability", "0.25", "--epsilon", "0.1"
    cli("sweep", "random", "--game", "Pong", "--samples=1", "--max-frames=2", *rules)

    assert (tmp_path / "sweep/own/random/pong/summary.json").exists()
    assert json.loads((tmp_path / "sweep/sweep.json").read_text()) == {
        **{"format": 1, "seed": 1, "epsilon": 0.1, "max_steps": 2, "values": False},
        **{"rules": {"sticky_probability": 0.25}, "precision": "float32"},
    }


def test_evaluate_sweep_and_report_mean_the_same_by_plus_minus(cli, tmp_path):
    play = "random", "--game", "Pong", "--samples=4", "--max-frames=200"
    printed = [cli("sweep", *play), cli("evaluate", *play), cli("report", "sweep")]

    scores = jaxrl.load_result(tmp_path / "sweep/own/random/pong").scores
    half = scipy.stats.t.ppf(0.975, 3) * scipy.stats.sem(scores)
    for ran in printed:
        text = " ".join(ran.out.split())
        assert float(re.search(r"\d ± ([\d.]+)", text)[1]) == pytest.approx(half, abs=0.006)
        assert "half of the 95% Student-t interval" in text
    assert "% (4 of 4 games were truncated)" in printed[1].out
