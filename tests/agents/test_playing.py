"""Agents of every kind, through evaluation, resuming, audits, video and sweeps."""

import dataclasses
import itertools
import json

import cv2
import jax
import numpy as np
import pytest
import torch

import jaxrl
from jaxrl import Agent
from jaxrl.atari import RECIPES, Recipe
from tests.agents import twins

MEANING = jaxrl.ValueMeaning(gamma=0.9, reward_transform="sign")
BREAKOUT = {"game": "Breakout", "protocol": "sb3", "recipe": "cleanrl", "value_meaning": MEANING}
AUDIT = {"samples": 2, "max_steps": 60, "mv_samples": 4, "mv_return_samples": 3, "workers": 2}
RAM = {"game": "Breakout", "recipe": "ram", "name": "mine", "outputs": "logits"}


@pytest.fixture(scope="module")
def original():
    module = twins.TorchImpala()
    return module, jaxrl.audit_values(Agent.from_torch(module, **BREAKOUT), **AUDIT)


@pytest.mark.parametrize("kind", ["linen", "nnx", "onnx"])
def test_a_recurrent_impala_and_its_twins_give_the_same_episodes_and_audit(
    original, tmp_path, kind
):
    module, want = original
    flax = {"channels_last": True, "divide_by": 255, **BREAKOUT}
    if kind == "linen":
        twin = Agent(network=twins.LinenImpala(), params=twins.linen_params(module), **flax)
    elif kind == "nnx":
        twin = Agent(network=twins.NnxImpala(module), **flax)
    else:
        example = torch.zeros(2, 4, 84, 84), module.initial_carry(2)
        twin = Agent.from_onnx(twins.export(module, tmp_path / "a.onnx", *example), **BREAKOUT)

    got = jaxrl.audit_values(twin, **AUDIT)

    for ours, theirs in zip(got.result.episodes, want.result.episodes, strict=True):
        np.testing.assert_array_equal(ours.state_hashes, theirs.state_hashes)
        np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-5)
    assert got.states == want.states and np.ptp(want.predicted) > 0.01 and want.true.any()
    np.testing.assert_allclose(got.predicted, want.predicted, atol=1e-4)
    np.testing.assert_allclose(got.true, want.true, atol=1e-4)


def on_ram(finish):
    torch.manual_seed(0)
    dense = torch.nn.Linear(128, 4)
    return dense, Agent.from_torch(
        dense, forward=lambda dense, x: finish(dense(x.flatten(1))), divide_by=255, **RAM
    )


def test_a_result_resumes_until_the_weights_change(tmp_path):
    module, agent = on_ram(lambda q: q + torch.randn_like(q))
    whole = jaxrl.evaluate_agent(agent, samples=3, max_steps=20, workers=2)

    jaxrl.evaluate_agent(agent, samples=1, max_steps=20, output=tmp_path, workers=0)
    resumed = jaxrl.evaluate_agent(agent, samples=3, max_steps=20, output=tmp_path, workers=0)

    assert resumed.summary["steps_played"] == 40
    for ours, theirs in zip(resumed.episodes, whole.episodes, strict=True):
        np.testing.assert_array_equal(ours.probabilities, theirs.probabilities)
    torch.nn.init.zeros_(module.bias)
    with pytest.raises(ValueError, match="agent_sha256"):
        jaxrl.evaluate_agent(agent, samples=3, max_steps=20, output=tmp_path)


def with_callback(finish):
    def apply(_, x):
        shape = jax.ShapeDtypeStruct((len(x), 4), np.float32)
        return jax.pure_callback(lambda x: finish(np.float32(x[:, 0, 0, :4]) / 255), shape, x)

    return Agent.from_function(apply, **RAM)


@pytest.mark.parametrize("make", [lambda f: on_ram(f)[1], with_callback], ids=["torch", "callback"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda q: q, None),
        (lambda q: q[999], "IndexError"),
        (lambda q: q[:, :3], "shape"),
        (lambda q: q * np.nan, "NaN"),
    ],
)
def test_a_network_that_goes_wrong_in_play_ends_with_one_message(make, fault, cause):
    calls = itertools.count()
    agent = make(lambda q: fault(q) if next(calls) > 30 else q)

    if cause is None:
        result = jaxrl.evaluate_agent(agent, samples=4, max_steps=40, workers=2)
        assert result.lengths.tolist() == [40] * 4
        return
    with pytest.raises(jaxrl.InputError, match=f"^mine.*{cause}"):
        jaxrl.evaluate_agent(agent, samples=4, max_steps=40, workers=2)


def as_sb3_does(screens):
    grey = cv2.cvtColor(screens.max(axis=0), cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (84, 84), interpolation=cv2.INTER_AREA)


def test_own_preprocessing_gives_what_the_same_recipe_gives(tmp_path):
    recipe = Recipe.from_function(as_sb3_does, padding="zeros", restack_each_life=True)
    usual = dataclasses.replace(jaxrl.load_agent("random", "Breakout"), recipe=RECIPES["sb3"])
    own, settings = dataclasses.replace(usual, recipe=recipe), {"samples": 1, "protocol": "sb3"}

    want = jaxrl.evaluate_agent(usual, max_steps=90, **settings).episodes[0]
    jaxrl.evaluate_agent(own, max_steps=90, output=tmp_path, **settings)

    stored = jaxrl.load_result(tmp_path).episodes[0]
    np.testing.assert_array_equal(stored.state_hashes, want.state_hashes)
    assert want.life_lost.any() and stored.setup.env.recipe == recipe
    with pytest.raises(ValueError, match="stores only its fingerprint"):
        next(stored.moments())
    first = next(stored.moments("sb3")).observation
    np.testing.assert_array_equal(first, next(want.moments()).observation)
    shifted = Recipe.from_function(lambda screens: as_sb3_does(screens[:, 1:]))
    other = dataclasses.replace(recipe, preprocess=shifted.preprocess)
    with pytest.raises(ValueError, match=r"recipe\.preprocess"):
        jaxrl.evaluate_agent(
            dataclasses.replace(own, recipe=other), max_steps=90, output=tmp_path, **settings
        )


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda screens: screens[-1] / 255, "whole numbers from 0 to 255"),
        (lambda screens: screens, r"one picture.* not \(2, 210, 160, 3\)"),
        (lambda screens: screens[2], "failed on screens .* IndexError"),
        (lambda screens: np.random.default_rng().permutation(screens[0]), "keep no state"),
    ],
)
def test_faulty_preprocessing_gets_one_message(function, cause):
    with pytest.raises(jaxrl.InputError, match=cause):
        Recipe.from_function(function)


HOME_MADE = """
import jaxrl, torch

def make_agent():
    torch.manual_seed(0)
    return jaxrl.Agent.from_torch(
        torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(2 * 20 * 20, 6)),
        forward=lambda module, x: (q := module(x), q.amax(1)),
        game="Pong",
        recipe=jaxrl.atari.Recipe.from_function(lambda s: s[-1, 35:195:8, ::8, 0] > 150, stack=2),
        divide_by=1,
        outputs="q",
        value_meaning=jaxrl.ValueMeaning(gamma=0.5),
    )
"""


@pytest.mark.slow
def test_a_home_made_agent_through_every_command(cli, tmp_path):
    (tmp_path / "mine.py").write_text(HOME_MADE)
    agent, short = f"{tmp_path}/mine.py:make_agent", ("--samples", 2, "--max-frames", 30)
    audit = ("--mv_return_samples", 4, "--mv_samples", 2, "--blunders")

    for command in (
        ("evaluate", agent, tmp_path / "result", *short, *audit),
        ("evaluate", "video", tmp_path / "result", tmp_path / "stored.mp4"),
        ("evaluate", "video", agent, tmp_path / "live.mp4", "--max-frames", 30),
        ("sweep", agent, "--output", tmp_path / "sweep", *short),
        ("verify", tmp_path / "result"),
    ):
        ran = cli(*command)
        assert ran.code == 0, ran

    assert len(list(tmp_path.glob("*.mp4"))) == 2
    summary = json.loads((tmp_path / "result" / "summary.json").read_text())
    assert summary["verified"]["episodes"] == 2 and not summary["verified"]["observations"]
