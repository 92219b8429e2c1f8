import json
import signal
import subprocess
import sys
import time

import pytest

import jaxrl
from jaxrl import training
from jaxrl.atari import Protocol, Recipe
from tests.compiling import quick_compilation  # noqa: F401

TINY = (
    "--num_envs 2 --rollout-steps 16 --minibatch-size 32 --policy-epochs 1 --warmup-steps 5 "
    "--hidden-units 8 --resolution 16 --tvf-heads 4 --step-cap 40 --workers 1 "
    "--anneal false --sticky-probability 0.25"
)


def test_milestones_are_scored_as_the_evaluator_scores_the_checkpoint(cli, tmp_path):
    command = ["train", "Breakout", tmp_path, *TINY.split(), "--steps", 96, "--samples", 2]

    summary = json.loads(cli(*command, "--json").out)

    assert list(tmp_path.glob(f"tensorboard/{summary['name']}/events.*"))
    agent = jaxrl.load_agent(tmp_path)
    assert (agent.game, agent.protocol.step_cap, agent.recipe.width) == ("breakout", 40, 16)
    result = jaxrl.evaluate_agent(agent, samples=2, workers=0)
    (last,) = summary["milestones"]
    assert (last["mean"], last["warnings"]) == (result.mean, result.warnings)
    assert training.read_log(tmp_path)[-1] == {"step": 96, "Performance/milestone": result.mean}

    again = cli("train", "Breakout", tmp_path)
    assert f"96 steps: {result.mean:.1f}" in again.out and "truncated" in again.out
    cli(*command, "--gamma", 0.5).refused("other settings", "gamma is 0.99, not 0.5")
    assert jaxrl.load_agent(tmp_path).sha256 == agent.sha256
    for flags, cause in [
        ("--preset nature", "its preset is small, not nature"),
        ("--resolution 24", "height is 16, not 24"),
        ("--env-option step_cap=50", "step_cap is 40, not 50"),
    ]:
        cli("train", "Breakout", tmp_path, *flags.split()).refused(cause)
    cli("train", "Pong", tmp_path).refused("id is breakout, not pong")

    longer = json.loads(cli("train", "Breakout", tmp_path, "--steps", 128, "--json").out)
    assert [(row["step"], row["samples"]) for row in longer["milestones"]] == [(96, 2), (128, 2)]


def test_a_resumed_run_is_an_unbroken_one_on_any_backend_and_cores(cli, tmp_path):
    if jaxrl.atari.AtariLanes("Pong", Protocol(), Recipe(), 1).backend != "native":
        pytest.skip("the native console is not built")

    def weights(folder, steps, *flags):
        settings = *TINY.split(), "--samples", 0, "--envs", 8, "--rollout-steps", 4  # Two groups.
        settings += "--step-cap", 10
        assert (
            cli("train", "Breakout", tmp_path / folder, *settings, "--steps", steps, *flags).code
            == 0
        )
        return jaxrl.load_agent(tmp_path / folder).sha256

    unbroken = weights("unbroken", 192)
    weights("broken", 32)
    assert weights("broken", 192, "--workers", 2) == unbroken
    assert training.read_log(tmp_path / "broken")[-1]["Other/episodes"] >= 4
    weights("moved", 32, "--backend", "ale")
    assert weights("moved", 192) == unbroken


@pytest.mark.slow
def test_a_killed_run_resumes(cli, tmp_path):
    command = ["train", "Pong", str(tmp_path), *TINY.split(), "--steps", "1600", "--samples", "0"]
    killed = subprocess.Popen([sys.executable, "-m", "jaxrl", *command, "--milestones", "64"])
    try:
        while killed.poll() is None and not list(tmp_path.glob("milestones/step-*")):
            time.sleep(0.005)
    finally:
        killed.kill()
    assert killed.wait() == -signal.SIGKILL
    before = training.read_log(tmp_path)[:2]

    assert cli(*command, "--backend", "ale", "--workers", 2).code == 0

    rows = training.read_log(tmp_path)
    assert rows[:2] == before  # Their timings too, so these steps were not played again.
    assert [row["step"] for row in rows] == list(range(32, 1601, 32))


@pytest.mark.parametrize(
    "words, message",
    [
        ("Pnog", "did you mean 'pong'"),
        ("Pong --steps 0", "steps must be from 1"),
        ("Pong --seed -1", "seed must be from 0"),
        ("Pong --samples -1", "samples must be from 0"),
        ("Pong --workers 0", "--workers: it must be at least 1"),
        ("Pong --milestones 0", "milestones must be"),
        ("Pong --learning-rate nan", "finite number"),
        ("Pong --tvf-gamma 1.5", "tvf_gamma must be above 0 and at most 1"),
        ("Pong --tvf-max-horizon 10", "from 2 to 11 heads"),
        ("Pong --minibatch-size 100", "does not divide"),
        ("Pong --preset tvf --envs 4096", "past the limit of 16"),
        ("Pong --preset huge", "choose from small, tvf"),
        ("Pong --protocol dopamin", "did you mean 'dopamine'"),
        ("Pong --protocol dopamine --backend envpool", "use --backend ale"),
        ("Pong --mode 99", "has no mode 99"),
        ("Pong --recipe ram", "use the mlp encoder"),
        ("Pong --device tpu", "no TPU"),
        ("CartPole-v1 --preset small", "as --preset control does"),
        ("CartPole-v1 --resolution 20", "only for Atari"),
        ("CartPole-v1 --sticky-probability 0.25", "sticky_probability"),
        ("Pong --encoder nature --resolution 20", "at least 36×36"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, words, message):
    game, *flags = words.split()
    cli("train", game, tmp_path / "run", *flags).refused(message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["thesis.tex", "settings.json", "agent.safetensors"])
def test_a_folder_of_other_files_is_left_alone(cli, tmp_path, name):
    (tmp_path / name).write_text('{"format": 2}')
    cli("train", "Pong", tmp_path, *TINY.split()).refused("already holds")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        (name, '{"format": 2}')
    ]
