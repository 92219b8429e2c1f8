"""The same cases on all five kinds of network: a function, linen, NNX, torch and ONNX."""

import dataclasses
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import torch
from flax import nnx

import jaxrl
from jaxrl import Agent, InputError
from jaxrl.agents.actions import step_keys
from jaxrl.envs import ArraySpec, Box
from jaxrl.envs.spec import Unnamed
from tests.agents.twins import export

KERNEL = np.random.default_rng(0).normal(0, 0.3, (128, 4)).astype(np.float32)
RAM = np.random.default_rng(1).integers(0, 256, (3, 1, 1, 128), np.uint8)
PLAIN = RAM.reshape(3, -1) / 255 @ KERNEL
BREAKOUT = {"game": "Breakout", "recipe": "ram", "name": "mine"}
ARM = Unnamed(observation=ArraySpec((128,)), actions=Box((-2.0, -2.0), (2.0, 2.0)))


class Jax:
    """The few operations that JAX and torch spell differently."""

    softmax, log_softmax = staticmethod(jax.nn.softmax), staticmethod(jax.nn.log_softmax)

    def __init__(self, key):
        self.noise = lambda like: jax.random.normal(key(), like.shape)

    @staticmethod
    def best(q):
        return q.max(1)


class Torch:
    softmax, log_softmax = (
        staticmethod(lambda q: q.softmax(1)),
        staticmethod(lambda q: q.log_softmax(1)),
    )
    noise, best = staticmethod(torch.randn_like), staticmethod(lambda q: q.amax(1))


def run(ops, kernel, x, start, finish):
    return finish(ops, start(x).reshape(x.shape[0], -1) @ kernel)


class Linen(nn.Module):
    steps: tuple

    def __call__(self, x):
        ops = Jax(lambda: self.make_rng("noise"))
        return run(ops, self.get_variable("params", "kernel"), x, *self.steps)


class Nnx(nnx.Module):
    def __init__(self, steps, random):
        self.kernel, self.steps = nnx.Param(jnp.asarray(KERNEL)), steps
        self.rngs = nnx.Rngs(noise=0) if random else None

    def __call__(self, x):
        return run(Jax(lambda: self.rngs.noise()), self.kernel[...], x, *self.steps)


class Module(torch.nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.kernel, self.steps = torch.nn.Parameter(torch.tensor(KERNEL)), steps

    def forward(self, x):
        return run(Torch, self.kernel, x, *self.steps)


@pytest.fixture(params=["function", "linen", "nnx", "torch", "onnx"])
def make(request, tmp_path):
    """Builds a linear network between `start` and `finish`, as one of the five kinds."""
    paths = (tmp_path / f"{number}.onnx" for number in itertools.count())

    def build(finish=lambda _, q: q, start=lambda x: x / 255, random=False, **settings):
        steps, kind = (start, finish), request.param
        settings = {"divide_by": 1, **BREAKOUT, **settings} if "env" not in settings else settings
        if kind == "function":
            return Agent.from_function(
                lambda kernel, x, key=None: run(Jax(lambda: key), kernel, x, *steps),
                KERNEL,
                needs_keys=random,
                **settings,
            )
        if kind == "linen":
            return Agent(network=Linen(steps), params={"params": {"kernel": KERNEL}}, **settings)
        if kind == "nnx":
            return Agent(network=Nnx(steps, random), **settings)
        if kind == "torch":
            return Agent.from_torch(Module(steps), **settings)
        example = torch.ones(2, *((128,) if "env" in settings else RAM.shape[1:]))
        return Agent.from_onnx(export(Module(steps), next(paths), example), **settings)

    build.kind = request.param
    return build


def predict(agent, observations=RAM, keys=None):
    apply = agent.apply if agent.on_host else jax.jit(agent.apply)
    return jax.tree.map(np.asarray, apply(agent.params, observations, (), keys)[0])


def same_policy(agent, logits):
    got, want = (scipy.special.softmax(each, axis=1) for each in (predict(agent).logits, logits))
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("finish", [lambda _, q: q, lambda ops, q: (q, ops.best(q))])
def test_what_could_be_logits_or_q_values_is_played_only_once_told(make, finish):
    agent = make(finish)

    with pytest.raises(InputError, match=r'^mine: .*outputs="logits" or outputs="q".*--outputs q'):
        jaxrl.evaluate_agent(agent, samples=1, max_steps=1)

    as_logits = dataclasses.replace(agent, outputs="logits")
    as_q = dataclasses.replace(as_logits, outputs="q")
    assert (as_logits.temperature, as_q.temperature) == (1, 0)
    assert dataclasses.replace(agent, temperature=0.5).temperature == 0.5
    assert dataclasses.replace(dataclasses.replace(as_q, temperature=2), name="x").temperature == 2
    assert as_q.network_sha256 == agent.network_sha256


def test_q_values_are_played_greedily_and_the_best_is_the_value(make):
    agent = make(outputs="q", value_meaning=jaxrl.ValueMeaning())

    (episode,) = jaxrl.evaluate_agent(agent, samples=1, max_steps=8, workers=1).episodes

    q = jaxrl.replay(episode).observations.reshape(8, -1) / 255 @ KERNEL
    np.testing.assert_array_equal(episode.actions, q.argmax(1))
    np.testing.assert_allclose(episode.values, q.max(1), atol=1e-5)


@pytest.mark.parametrize(
    "finish",
    [
        lambda ops, q: ops.softmax(q),
        lambda ops, q: (ops.softmax(q), q[:, 0]),
        lambda ops, q: ops.log_softmax(q),
        lambda _, q: (q, q[:, :1] + 1),
    ],
    ids=["probabilities", "probabilities and value", "log probabilities", "logits and value"],
)
def test_outputs_that_show_what_they_are_need_no_telling(make, finish):
    agent = make(finish)

    same_policy(agent, PLAIN)
    assert agent.temperature == 1


def test_a_description_that_the_outputs_contradict_is_refused(make):
    with pytest.raises(InputError, match="sum to 1, so they are not logits"):
        make(lambda ops, q: ops.softmax(q), outputs="logits").check()
    with pytest.raises(InputError, match="not probabilities"):
        make(outputs="probabilities").check()


@pytest.mark.parametrize(
    ("steps", "want"),
    [
        ({"finish": lambda _, q: q / (q * q).sum()}, PLAIN / (PLAIN**2).sum(1, keepdims=True)),
        ({"start": lambda x: x / x.max()}, PLAIN * 255 / RAM.max(axis=(1, 2, 3))[:, None]),
        ({"finish": lambda _, q: q.reshape(1, -1)}, PLAIN),
    ],
    ids=["outputs", "inputs", "shape"],
)
def test_a_network_written_for_one_observation_is_given_one(make, steps, want):
    agent = make(**steps, outputs="logits")

    np.testing.assert_allclose(predict(agent).logits, want, atol=1e-5)
    assert "one observation at a time" in agent.notes[0] and not make(outputs="q").notes


@pytest.mark.parametrize("start", [lambda x: x / 255, lambda x: (x - 0.5) * (1 / 127.5)])
def test_pixels_scaled_twice_are_refused(make, start):
    with pytest.raises(InputError, match=r"scaled twice.*divide_by=1, or scales_twice=True"):
        make(start=start, divide_by=255).check()

    meant = make(start=start, divide_by=255, scales_twice=True)
    want = start(RAM.reshape(3, -1) / 255) @ KERNEL
    np.testing.assert_allclose(predict(meant).logits, want, atol=1e-6)


def test_a_division_after_the_first_layer_is_not_of_pixels(make):
    agent = make(lambda _, q: q / 255, start=lambda x: x, divide_by=255)

    np.testing.assert_allclose(predict(agent).logits, PLAIN / 255, atol=1e-6)


def test_noise_depends_on_the_episode_and_step_alone(make):
    def noisy():
        return make(lambda ops, q: q + ops.noise(q), random=True, outputs="q")

    if make.kind == "onnx":
        with pytest.raises(InputError, match=r"random numbers .* cannot seed"):
            noisy()
        return
    agent, state, same = noisy(), torch.get_rng_state(), RAM[[0, 0, 0]]
    keys = step_keys(np.array([7, 7, 8], np.uint64), np.array([0, 1, 0], np.uint64))

    together = predict(agent, same, keys).logits

    assert agent.needs_keys and len(np.unique(together)) == together.size
    np.testing.assert_allclose(predict(agent, same[2:], keys[2:]).logits, together[2:], atol=1e-5)
    assert torch.equal(torch.get_rng_state(), state)


def test_an_action_map_sends_each_output_to_its_action(make):
    agent = make(lambda _, q: q[:, :2], outputs="q", action_map=["left", 1], epsilon=0.5)

    (episode,) = jaxrl.evaluate_agent(agent, samples=1, max_steps=8, workers=1).episodes

    q = jaxrl.replay(episode).observations.reshape(8, -1) / 255 @ KERNEL
    left = np.where(q[:, 0] > q[:, 1], 0.75, 0.25)
    np.testing.assert_allclose(episode.probabilities, np.c_[0 * left, 1 - left, 0 * left, left])


def test_a_network_may_name_its_action(make):
    with pytest.raises(InputError, match="outputs='action'"):
        make(lambda _, q: q.argmax(1)).check()

    same_policy(make(lambda _, q: q.argmax(1), outputs="action"), 1e6 * PLAIN)


def test_continuous_actions_from_float_observations(make):
    def on_arm(finish, **settings):
        return make(finish, start=lambda x: x, env=ARM, **settings)

    floats = RAM.reshape(3, -1) / 255
    action = on_arm(lambda _, q: q[:, :2])
    gaussian = on_arm(lambda _, q: (q[:, :2], q[:, 2:], q[:, 0]), outputs="gaussian")

    np.testing.assert_allclose(predict(action, floats).logits, PLAIN[:, :2], atol=1e-5)
    np.testing.assert_allclose(predict(gaussian, floats).logits, PLAIN, atol=1e-5)
    np.testing.assert_allclose(predict(gaussian, floats).value, PLAIN[:, 0], atol=1e-5)
    with pytest.raises(InputError, match="say what it returns"):
        on_arm(lambda _, q: (q[:, :2], q[:, 2:])).check()
    with pytest.raises(InputError, match=r"an action \[batch, 2\]"):
        on_arm(lambda _, q: q[:, :3], outputs="action").check()
