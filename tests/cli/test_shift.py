import json
import shutil

import numpy as np
import pytest
from PIL import Image

from jaxrl import load_agent
from jaxrl.cli.main import main
from jaxrl.studies.shift import training
from jaxrl.training import driver
from jaxrl.training.logs import read_log
from tests.compiling import quick_compilation  # noqa: F401

# One small setup throughout, so that everything is compiled once.
SAMPLES = ["--samples", "40"]
TRAIN = [
    *["--width", "5", "--height", "5", "--seed", "3", "--steps", "14400", "--envs", "32"],
    *["--batch-size", "32", "--gamma", "0.9", "--learning-rate", "0.003"],
    *["--learning-starts", "500", "--target-period", "400", "--exploration-steps", "5000"],
    *["--eval-period", "500", "--eval-samples", "40", *SAMPLES],
]


@pytest.fixture(scope="module", autouse=True)
def early_milestones():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "MILESTONES", (1000, 13_000))
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory, early_milestones):
    """A finished run. Beside it, under `killed`, is what a kill near its end would have left."""
    root, save = tmp_path_factory.mktemp("shift"), driver.save_state

    def save_and_copy(path, state, notes):
        if state.steps == 13_024:
            save(path, state, notes)
            shutil.copytree(root / "runs", root / "killed")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(driver, "save_state", save_and_copy)
        assert main(["shift", "train", str(root / "runs"), *TRAIN]) == 0
    (folder,) = root.glob("runs/RandDistShift-v3/DQN_UP/*modelfree_worldsize5_conv_bs32_*/3")
    return folder


def test_training_learns_and_logs_under_the_original_tags(trained):
    unshifted = json.loads((trained / "evaluation.json").read_text())["tests"][0]
    log = read_log(trained)

    assert unshifted["success"]["mean"] > 0.4
    assert {tag for row in log for tag in row} >= {
        *("Performance/train", "Performance/eval", "Performance/evaldiff_0.55", "Other/sps"),
        *("Other/episodes", "Error/TD", "Debug/TD_L1", "Debug/norm_gradient_TD"),
        "Debug/quality_modelfree",
    }
    assert [row["step"] for row in log if "Performance/milestone" in row] == [1024, 13_024]
    episodes = {row["step"]: row["Other/episodes"] for row in log if "Other/episodes" in row}
    *periodic, final = (row["step"] for row in log if "Performance/eval" in row)
    assert final == 14_400 and periodic
    assert all(0 <= episodes[step] - 500 * n < 32 for n, step in enumerate(periodic, 1))
    assert b"Text/info_eval" in next(trained.glob("events.*")).read_bytes()


def test_a_killed_run_resumes_to_the_same_weights_and_log(cli, trained, tmp_path):
    shutil.copytree(trained.parents[4] / "killed", tmp_path, dirs_exist_ok=True)
    (folder,) = tmp_path.glob("*/*/*/3")
    cli("shift", "evaluate", folder).refused("has not finished training")
    first_rows = read_log(folder)

    ran = cli("shift", "train", tmp_path, *TRAIN, "--json")

    assert json.loads(ran.out)["weights_sha256"] == load_agent(trained).sha256
    assert read_log(folder)[: len(first_rows)] == first_rows  # Speeds too: it did not start over.
    resumed, whole = ([{**row, "Other/sps": 0} for row in read_log(f)] for f in (folder, trained))
    assert resumed == whole
    assert not (folder / "state.npz").exists()


def test_evaluating_a_run_repeats_its_own_evaluation(cli, trained, tmp_path):
    ran = cli("shift", "evaluate", trained, tmp_path / "again.json", "--seed", 3, *SAMPLES)

    assert (tmp_path / "again.json").read_text() == (trained / "evaluation.json").read_text()
    assert "5×5, 40 worlds" in ran.out and "shifted 0.55" in ran.out


def test_only_a_commands_own_files_are_replaced(cli, trained, tmp_path):
    for name in ("notes.json", "learning.png"):
        (tmp_path / name).write_text("{}")
    own = shutil.copy(trained / "evaluation.json", tmp_path)

    cli("shift", "evaluate", trained, tmp_path / "notes.json").refused("already exists")
    cli("shift", "plot", trained, "--output", tmp_path).refused("learning.png already exists")
    assert cli("shift", "evaluate", trained, own, "--seed", 4, *SAMPLES).code == 0

    assert (tmp_path / "notes.json").read_text() == (tmp_path / "learning.png").read_text() == "{}"
    assert json.loads((tmp_path / "evaluation.json").read_text())["seed"] == 4


def test_flags_override_the_agents_action_rule(cli, trained):
    flags = ["--epsilon", 1, "--difficulties", "0.1", "--json", *SAMPLES]

    summary = json.loads(cli("shift", "evaluate", trained / "agent.safetensors", *flags).out)

    assert [test["difficulty"] for test in summary["tests"]] == [None, 0.1]
    assert summary["epsilon"] == 1 and summary["tests"][0]["lava"]["mean"] > 0.6


def test_plot_groups_seeds_and_draws_every_figure(cli, trained, tmp_path):
    for seed, score in enumerate([0.1, 0.9, 0.2]):
        copy = shutil.copytree(trained, tmp_path / "runs" / "a$_$b" / str(seed))
        evaluation = json.loads((copy / "evaluation.json").read_text())
        evaluation["tests"][0]["score"]["mean"] = score
        (copy / "evaluation.json").write_text(json.dumps(evaluation))

    ran = cli("shift", "plot", tmp_path / "runs", "--output", tmp_path / "plots")

    assert ran.out.splitlines()[1].split()[:4] == ["a$_$b", "3", "0.200", "(0.100-0.900)"]
    for name in ("learning", "difficulty", "q-values", "failures"):
        pixels = np.asarray(Image.open(tmp_path / "plots" / f"{name}.png").convert("RGB"))
        assert (np.ptp(pixels, axis=-1) > 60).mean() > 0.001, name  # Data is drawn in colour.


def test_plot_refuses_damaged_and_newer_files(cli, trained, tmp_path):
    evaluation, path = json.loads((trained / "evaluation.json").read_text()), tmp_path / "e.json"
    for change, message in [
        ({"format": 2}, "upgrade jaxrl"),
        ({"tests": []}, "no tests"),
        ({"family": {"width": 3, "height": 3}}, "not on the grid"),
    ]:
        path.write_text(json.dumps(evaluation | change))
        cli("shift", "plot", path).refused(message)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "COMMAND"),
        ("train --density 0.9,0.95", "impossible"),
        ("train --density 0.3", "expected a list of length 2"),
        ("train --routes 16 --density 0,0.1 --samples 40", "shifted test cannot be drawn"),
        ("train --steps 0", "steps must be from 1"),
        ("train --seed -1", "seed must be from 0"),
        ("train --width 100 --height 100", "buffer_size must be at most"),
        ("train --preset paper --width 30 --height 30 --buffer-size 100", "attention"),
        ("evaluate random --samples 1e9", "samples must be from 1"),
        ("evaluate random --difficulties 35", "from 0 to 1"),
        ("evaluate random out.csv", "must end in .json"),
        ("evaluate missing", "does not exist"),
        ("evaluate .", "holds no agent"),
        ("plot .", "holds no run"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing_behind(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    cli("shift", *words.split()).refused(message)
    assert not any(tmp_path.iterdir())
