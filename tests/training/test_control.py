"""Continuous actions, float observations and time limits, and resuming beyond Atari."""

import dataclasses
import json

import jax
import numpy as np
import pytest

import jaxrl
from jaxrl import training
from jaxrl.envs import ArraySpec, Box, Discrete, env_spec
from jaxrl.envs.spec import Unnamed
from jaxrl.rollout.execution import Execution
from jaxrl.training import model
from jaxrl.training.collector import Collector, open_games
from jaxrl.training.learner import Learner, Rollout
from tests.training import aiming

CHANGES = {
    "num_envs": 8,
    "rollout_steps": 16,
    "warmup_steps": 20,
    "hidden_units": 16,
    "gamma": 0.9,
    "tvf_heads": 6,
    "tvf_max_horizon": 20,
    "learning_rate": 5e-3,
}
SETTINGS = dataclasses.replace(training.PRESETS["control"], steps=50 * 128, **CHANGES)
FLAGS = [word for name, value in CHANGES.items() for word in (f"--{name}", value)]


@pytest.mark.parametrize("tvf", [True, False])
def test_a_gaussian_policy_learns_and_its_values_go_on_past_the_time_limit(tmp_path, tvf):
    settings = dataclasses.replace(SETTINGS, tvf=tvf)
    summary = training.train(aiming.make, tmp_path, settings, samples=2, workers=1).summary

    agent = jaxrl.load_agent(tmp_path)
    prediction, _ = agent.apply(agent.params, np.array([[99.0], [101.0]]), ())
    np.testing.assert_allclose(prediction.logits[:, 0], [15, 25], atol=0.5)
    assert np.exp(prediction.logits[:, 1]).max() < 2  # It began at 10.
    meaning = agent.value_meaning
    horizons = np.array(meaning.horizons or [np.inf])
    values = prediction.horizon_values if tvf else prediction.value[:, None]
    reward = 1 - np.exp(2 * prediction.logits[:, 1:]) / 100  # What its own noise leaves it.
    want = reward * (1 - 0.9**horizons) / 0.1  # Without bootstrapping, they would stay under 3.
    np.testing.assert_allclose(values / meaning.reward_scale, want, rtol=0.06, atol=0.02)
    assert meaning.time_limit is None and agent.temperature == 0
    assert summary["milestones"][-1]["mean"] > 4.95


def test_a_run_resumes_exactly_with_the_settings_and_options_of_its_folder(cli, tmp_path):
    def train(folder, *flags):
        ran = cli("train", f"{aiming.__file__}:make", tmp_path / folder, *flags, "--json")
        assert ran.code == 0, ran.err
        return json.loads(ran.out)["steps"], jaxrl.load_agent(tmp_path / folder).sha256

    first = *FLAGS, "--anneal", "false", "--samples", 0, "--workers", 1, "--env-option", "pay=2"
    unbroken = train("unbroken", *first, "--steps", 512)
    assert train("broken", *first, "--steps", 128) != unbroken

    assert train("broken", "--steps", 512, "--workers", 1) == unbroken == train("broken")
    assert 5 < training.read_log(tmp_path / "broken")[-1]["Performance/train"] < 10
    other = f"{aiming.__file__}:make", tmp_path / "broken", "--env-option", "pay=3"
    cli("train", *other).refused("pay is 2")


def test_the_accelerators_design_plays_the_same_rollout_and_leaves_it_on_the_device():
    env = env_spec(aiming.make)
    agent, played = model.new_agent(SETTINGS, env), []
    for execution in (Execution(workers=1), Execution(workers=1, split=True)):
        with open_games(env, SETTINGS.num_envs, execution) as games:
            collector = Collector(
                agent, games, dataclasses.replace(SETTINGS, warmup_steps=1), execution
            )
            collector.warm_up(0)
            played.append(collector.collect())

    whole, split = played
    assert len(games) == 2 and isinstance(split.observations, jax.Array) and whole.truncated.any()
    for found, wanted in zip(split, whole, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


def test_bfloat16_gradients_are_near_those_of_float32():
    changes = {"encoder": "small", "dual": False, "policy_epochs": 1, "minibatch_size": 128}
    settings, rng = dataclasses.replace(SETTINGS, **changes), np.random.default_rng(0)
    agent = model.new_agent(
        settings, Unnamed(observation=ArraySpec((1, 16, 16)), actions=Discrete(2))
    )
    shapes = (16, 8, 1, 16, 16), (16, 8, 2), (17, 8, 6), (16, 8)
    seen, logits, values, rewards = (rng.random(shape, np.float32) for shape in shapes)
    rollout = Rollout(
        seen, (rewards > 0.5).astype(np.int32), logits, values, rewards, rewards > 0.9
    )

    def norm(bfloat16):
        learner = Learner(agent.network, settings, bfloat16=bfloat16)
        state = learner.init(agent.params, jax.random.key(0))
        return learner.update(state, rollout, 1e-3)[1]["Debug/policy_grad_norm"]

    assert 0 < abs(norm(True) / norm(False) - 1) < 0.02


def test_an_environment_that_does_not_repeat_resumes_with_new_episodes(tmp_path):
    options = {"env_options": {"repeats": False}, "samples": 0, "workers": 1}
    for steps in (128, 256):
        settings = dataclasses.replace(SETTINGS, steps=steps)
        summary = training.train(aiming.make, tmp_path, settings, **options).summary
    assert summary["steps"] == 256 and "does not repeat" in summary["notices"][0]


def test_pictures_may_have_their_channels_last():
    pictures = np.random.default_rng(0).integers(256, size=(2, 16, 24, 3), dtype=np.uint8)

    def logits(pictures):
        env = Unnamed(observation=ArraySpec(pictures.shape[1:], "uint8"), actions=Discrete(3))
        agent = model.new_agent(SETTINGS, env)
        return agent.apply(agent.params, pictures, ())[0].logits

    np.testing.assert_allclose(logits(pictures), logits(np.moveaxis(pictures, 3, 1)), atol=1e-6)


def test_actions_with_no_real_bounds_start_near_zero():
    box = Box.between([-np.inf, 3, 10], [np.inf, np.inf, 30])
    assert model.action_ranges(box) == ((0, 3, 20), (1, 1, 10))
