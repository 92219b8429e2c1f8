"""What plays is what the user holds now, and a folder takes no episodes of anything else."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx

import jaxrl
from jaxrl import Agent
from jaxrl.atari import Recipe
from jaxrl.data.setup import read_setup
from jaxrl.evaluation.plan import plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution

RAM = {"game": "Breakout", "recipe": "ram", "outputs": "logits", "divide_by": 255}
SHORT = {"samples": 1, "max_steps": 3, "workers": 1}


def first_chances(evaluator, *params):
    """The chance of each action at an episode's first step, and what was seen there."""
    (episode,) = evaluator(*params).episodes
    return episode.probabilities[0], np.float32(next(episode.moments()).observation[None] / 255)


class TorchNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = torch.nn.Conv2d(1, 2, (1, 8), 8), torch.nn.Linear(32, 4)
        self.mean, self.gain = torch.zeros(1), 8.0

    def forward(self, x):
        return self.gain * self.head(self.conv(x - self.mean).flatten(1))


def test_an_evaluator_follows_every_change_to_a_torch_module():
    torch.manual_seed(0)
    module = TorchNet()
    evaluator = jaxrl.Evaluator(Agent.from_torch(module, **RAM), **SHORT)

    for change in (
        lambda: setattr(module, "head", torch.nn.Linear(32, 4)),
        lambda: setattr(module, "gain", 3.0),
        lambda: setattr(module, "mean", torch.tensor([0.4])),
        lambda: module.head.register_forward_hook(lambda _, x, y: -y),
    ):
        change()
        got, seen = first_chances(evaluator)
        want = module(torch.tensor(seen)).softmax(1).detach()[0]
        np.testing.assert_allclose(got, want, atol=1e-5)


class NnxNet(nnx.Module):
    def __init__(self):
        self.head, self.mean = self.layer(0), jnp.zeros(())

    def layer(self, seed):
        kernel = np.random.default_rng(seed).normal(0, 0.2, (128, 4)).astype(np.float32)
        return nnx.Linear(128, 4, kernel_init=lambda *_: kernel, rngs=nnx.Rngs(0))

    def __call__(self, x):
        return self.head(x.reshape(len(x), -1) - self.mean)


def test_an_evaluator_follows_every_change_to_an_nnx_module():
    module = NnxNet()
    evaluator = jaxrl.Evaluator(Agent(network=module, **RAM), **SHORT)

    for name, value in ("head", module.layer(1)), ("mean", jnp.float32(0.4)):
        setattr(module, name, value)
        got, seen = first_chances(evaluator)
        np.testing.assert_allclose(got, jax.nn.softmax(module(seen))[0], atol=1e-5)


def test_an_evaluator_follows_a_closure_and_compiles_only_for_that():
    state, compiled = {"scale": np.zeros(4, np.float32)}, []
    agent = Agent.from_function(
        lambda bias, x: (x[:, 0, 0, :4] * 0 + bias) * state["scale"], np.ones(4, "f"), **RAM
    )
    evaluator, bias = jaxrl.Evaluator(agent, **SHORT), np.float32([0, 1, 2, 3])

    def listen(event, seconds, **details):
        if "backend_compile" in event:
            compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        np.testing.assert_allclose(first_chances(evaluator, bias)[0], 0.25)
        assert not compiled
        state["scale"] += 1
        got, _ = first_chances(evaluator, bias)
        assert compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    np.testing.assert_allclose(got, np.exp(bias) / np.exp(bias).sum(), atol=1e-6)


def test_a_fault_that_only_new_weights_show_is_found():
    def centred(gain, x):
        return gain * (x[:, 0, 0, :4] - x.mean())

    evaluator = jaxrl.Evaluator(Agent.from_function(centred, np.float32(0), **RAM), **SHORT)

    assert not evaluator().summary["agent"]["notes"]
    assert "one observation at a time" in evaluator(np.float32(1)).summary["agent"]["notes"][0]


def counter(start=0.0, **settings):
    """Its value is its carry, which counts steps."""
    return Agent.from_function(
        lambda _, x, carry: ((jnp.zeros((len(x), 4)), carry), carry + 1),
        initial_carry=lambda size: np.full(size, start, np.float32),
        game="Breakout",
        recipe="ram",
        value_meaning=jaxrl.ValueMeaning(gamma=0.9),
        **settings,
    )


def seeker(colour):
    recipe = Recipe.from_function(lambda screens: (screens[-1, ::2, ::2] == colour).all(-1))
    return dataclasses.replace(jaxrl.load_agent("random", "Breakout"), recipe=recipe)


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [(counter, 0.0, 1.0), (seeker, (200, 72, 72), (66, 72, 200))],
    ids=["carry", "preprocessing"],
)
def test_a_folder_refuses_a_new_initial_carry_or_preprocessing(make, first, second, tmp_path):
    jaxrl.evaluate_agent(make(first), output=tmp_path, **SHORT)

    assert not jaxrl.evaluate_agent(make(first), output=tmp_path, **SHORT).summary["steps_played"]
    with pytest.raises(jaxrl.InputError, match="state_sha256"):
        jaxrl.evaluate_agent(make(second), output=tmp_path, **SHORT)

    # A folder from before this hash was stored is still that of its own agent.
    stored = json.loads((tmp_path / "settings.json").read_text())
    del stored["state_sha256"]
    (tmp_path / "settings.json").write_text(json.dumps(stored))
    plan = plan_evaluation(make(first), EvaluationSettings.of(max_steps=3), output=tmp_path)
    assert plan.setup == read_setup(tmp_path)


def test_a_folder_of_sampled_episodes_refuses_outputs_that_are_now_q_values(tmp_path):
    jaxrl.evaluate_agent(counter(), output=tmp_path, **SHORT)

    with pytest.raises(jaxrl.InputError, match="temperature"):
        jaxrl.evaluate_agent(counter(outputs="q"), output=tmp_path, **SHORT)


@pytest.mark.parametrize("clears", [None, False])
def test_a_lost_life_clears_the_carry_where_training_did(clears):
    agent = counter(protocol="sb3", life_clears_carry=clears)

    # The rules that it is scored under do not change how it was trained.
    result = jaxrl.evaluate_agent(agent, samples=1, max_steps=150, restart_each_life=False)

    (episode,), want, count = result.episodes, [], 0
    for lost in episode.life_lost:
        want.append(count)
        count = 0 if lost and clears is None else count + 1
    assert episode.life_lost[:-1].any()
    np.testing.assert_array_equal(episode.values, want)
    np.testing.assert_array_equal(jaxrl.replay(episode, agent).predictions.value, want)


def test_a_branch_clears_its_carry_as_the_episode_did():
    plan = plan_evaluation(counter(protocol="sb3"), EvaluationSettings.of(max_steps=150))
    lanes = {"make_lanes": plan.make_lanes, "count": 1, "detail": "values"}

    with Engine(Execution(workers=1)) as engine:
        task = dataclasses.replace(plan.task(0), marks=(5,))
        ((whole, (point,)),) = engine.play(plan.agent, tasks=[task], **lanes)
        task = dataclasses.replace(plan.task(0), origin=point)
        ((branch, _),) = engine.play(plan.agent, tasks=[task], **lanes)

    assert (branch.values == 0).any()
    np.testing.assert_array_equal(branch.values, whole.values[5:])
