"""`jaxrl check`: a planted mistake is named, and luck is not."""

import dataclasses
import json

import gymnasium
import imageio.v3 as iio
import numpy as np
import pytest
import torch

import jaxrl
from jaxrl.evaluation.checking.findings import is_confirmed, is_far_better
from jaxrl.evaluation.checking.readings import other_plans
from tests import toys

SHORT = {"samples": 4, "max_steps": 100, "workers": 1}
POLE = """
import jax.numpy as jnp, jaxrl

def lean(_, seen):  # Q-values that differ by little, as real ones do.
    return 0.01 * jnp.outer(seen[:, 2] + seen[:, 3], jnp.array([-1, 1]))

def make():
    return jaxrl.Agent.from_function(lean, env="CartPole-v1", name="../a pole")
"""


def test_a_stack_in_the_wrong_order_is_named_and_its_setting_mends_it(tmp_path):
    demo = jaxrl.load_agent("demo-pong")
    agent = dataclasses.replace(demo, recipe=dataclasses.replace(demo.recipe, newest_first=True))

    check = jaxrl.check_agent(agent, samples=6, max_steps=450, picture=tmp_path / "sees.png")

    suspect = check.suspects[0]
    assert (suspect.kind, suspect.on_new_seeds.effect) == ("channel order", "higher")
    assert eval(f"dataclasses.replace(agent, {suspect.setting})").env == demo.env
    assert suspect.first.mean == jaxrl.evaluate_agent(demo, samples=6, max_steps=450).mean
    assert iio.imread(tmp_path / "sees.png").std() > 10


def test_the_command_names_sampled_q_values_and_no_mistake_in_greedy_ones(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pole.py").write_text(POLE)
    command = "check", "pole.py:make", "--max-steps", 100, "--workers", 1

    wrong, right = cli(*command, "--temperature", 1), json.loads(cli(*command, "--json").out)

    assert "action rule is probably wrong" in wrong.out and "--temperature 0" in wrong.out
    assert (right["mean"], right["beats_random"], right["suspects"]) == (100, True, [])
    assert "logits or Q-values" in right["assumed"][0]
    assert (tmp_path / right["picture"]).name == "a-pole-check.png"
    (tmp_path / "a-pole-check.png").write_text("mine")
    assert cli(*command).code == 2 and (tmp_path / "a-pole-check.png").read_text() == "mine"


class Reach(gymnasium.Env):
    """Pays for an action near the observation, which is up to five times too large for a tanh."""

    observation_space = action_space = gymnasium.spaces.Box(-5, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-5, 5, 1).astype(np.float32)
        return self.goal, {}

    def step(self, action):
        reward = -float(abs(action - self.goal)[0])
        self.goal = self.np_random.uniform(-5, 5, 1).astype(np.float32)
        return self.goal, reward, False, False, {}


def test_continuous_actions_that_should_be_stretched():
    agent = jaxrl.Agent.from_function(lambda _, goal: goal / 5, env=Reach)

    (suspect,) = jaxrl.check_agent(agent, **SHORT).suspects

    assert suspect.setting == "bounds='stretch'" and abs(suspect.first.mean) < 1e-3


def test_only_readings_that_fit_and_differ_are_played():
    def kinds(*layers, **settings):
        module = torch.nn.Sequential(torch.nn.Flatten(), *layers, torch.nn.Linear(128, 4)).eval()
        agent = jaxrl.Agent.from_torch(
            module, game="Breakout", recipe="ram", outputs="q", **settings
        )
        return {reading.kind for reading, _ in other_plans(toys.plan(agent, max_steps=10))}

    usual = {"action rule", "frame skip", "serving"}
    scales_itself = {"forward": lambda module, x: module(x / 255)}
    assert kinds(**scales_itself) == usual
    assert kinds(torch.nn.Dropout(), divide_by=255) == usual | {"pixel scale", "module mode"}


@pytest.mark.parametrize(("gain", "most"), [(0, 0.002), (2, 0.02)])
def test_luck_or_a_small_gain_seldom_makes_a_suspect(gain, most):
    """Scores of 20 ± 5 over random play's 0, for a reading that is no better, or a tenth better."""
    scores = np.random.default_rng(0).normal(0, 5, (1000, 2, 3, 8)) + np.c_[[20 + gain, 20, 0]]

    named = [is_far_better(*first) and is_confirmed(*second) for first, second in scores]

    assert np.mean(named) <= most
    halved = scores - np.c_[[0, 12, 0]]
    assert np.mean([is_far_better(*a) and is_confirmed(*b) for a, b in halved]) > 0.9


@pytest.mark.parametrize(
    ("settings", "cause"), [({"samples": 1}, "samples must be"), ({"picture": "a.txt"}, "png")]
)
def test_bad_settings_are_refused_before_any_play(settings, cause):
    with pytest.raises(jaxrl.InputError, match=cause):
        jaxrl.check_agent(jaxrl.load_agent("random", "Pong"), **settings)
