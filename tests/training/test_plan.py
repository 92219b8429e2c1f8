"""Which settings a run gets, and what folders of format 1 go on with."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxrl import training
from jaxrl.envs import env_spec
from jaxrl.rollout.execution import Execution
from jaxrl.training import model
from jaxrl.training.collector import Collector
from jaxrl.training.plan import plan_run, read_plan


@pytest.fixture
def old_run(tmp_path):
    archive = Path(__file__).parents[1] / "fixtures/format-1/training.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    return tmp_path / "training"


def test_the_default_preset_suits_the_environment(tmp_path):
    assert plan_run("Pong", tmp_path).settings == training.PRESETS["small"]
    assert plan_run("CartPole-v1", tmp_path).settings == training.PRESETS["control"]
    assert plan_run("Pong", tmp_path, "nature").env.rules == "sb3"


def test_an_old_run_keeps_its_heads_and_its_scores_whatever_the_defaults_are_now(old_run):
    stored = read_plan(old_run)
    assert not (stored.settings.scale_heads or stored.env.protocol.correct_score_wraps)
    protocol = dataclasses.replace(stored.env.protocol, correct_score_wraps=True)
    as_a_program_gives_them = dataclasses.replace(
        stored.settings, scale_heads=True, protocol=protocol
    )

    for base in (None, "small", as_a_program_gives_them):
        assert plan_run("Pong", old_run, base).fixed() == stored.fixed()
    assert plan_run("Pong", old_run, changes={"scale_heads": True}).fixed() != stored.fixed()


def test_games_that_format_1_saved_as_snapshots_go_on():
    settings = training.TrainSettings(num_envs=2, hidden_units=8, warmup_steps=30, encoder="mlp")
    env = env_spec("Breakout", sticky_probability=0.25, recipe="ram")
    agent = model.new_agent(settings, env)
    with env.open(2) as first, env.open(2) as second:
        if first.backend != "native":
            pytest.skip("the native console is not built")
        played = Collector(agent, [first], settings, Execution())
        played.warm_up(0)
        saved = {name: played.save()[name] for name in ("seeds", "steps", "scores")}
        for lane in range(2):
            saved |= {f"game{lane}_{name}": part for name, part in first.snapshot(lane).items()}

        assert Collector(agent, [second], settings, Execution()).restore(saved)

        np.testing.assert_array_equal(second.observations, first.observations)
