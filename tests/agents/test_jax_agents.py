"""Functions, NNX modules and the ways that a JAX network may take its inputs."""

import dataclasses
import pickle

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxrl
from jaxrl import Agent
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.training import TrainSettings

SHAPE = (2, 3, 5)
PIXELS = np.random.default_rng(0).integers(0, 256, (3, *SHAPE), np.uint8)
KERNEL = np.random.default_rng(1).normal(size=(30, 4)).astype(np.float32)


def linear(kernel, x):
    return x.reshape(len(x), -1) @ kernel


def logits(agent, rows=slice(None), keys=None):
    pixels = PIXELS[rows]
    apply = agent.apply if agent.on_host else jax.jit(agent.apply)
    return np.asarray(apply(agent.params, pixels, agent.initial_carry(len(pixels)), keys)[0].logits)


def test_names_stand_for_games_protocols_and_recipes():
    agent = Agent.from_function(
        linear, KERNEL, game="ALE/Pong-v5", protocol="SB3", recipe="DQN zoo"
    )

    assert (agent.game, agent.protocol) == ("pong", PROTOCOLS["sb3"])
    assert agent.recipe == RECIPES["dqn_zoo"]
    with pytest.raises(ValueError, match="did you mean 'cleanrl'"):
        dataclasses.replace(agent, recipe="clean")
    settings = TrainSettings(protocol="sb3", recipe="dqn_zoo")
    assert (settings.protocol, settings.recipe) == (agent.protocol, agent.recipe)
    assert AtariLanes("Pong", "sb3", "rgb", 1).observations.shape == (1, 3, 210, 160)


def test_channels_last_and_floats():
    agent = Agent.from_function(
        linear, KERNEL, input_shape=SHAPE, channels_last=True, divide_by=255
    )

    want = (np.moveaxis(PIXELS, 1, -1) / 255).reshape(3, -1) @ KERNEL
    np.testing.assert_allclose(logits(agent), want, atol=1e-5)


def test_an_nnx_agent_plays_in_the_mode_that_it_is_told_and_follows_training():
    rngs = nnx.Rngs(0)
    dense = nnx.Linear(30, 4, rngs=rngs)
    dropout = nnx.Dropout(0.5, rngs=rngs)
    module = nnx.Sequential(lambda x: x.reshape(len(x), -1), dense, dropout)
    with pytest.raises(ValueError, match=r'its Dropout .*module_mode="eval".*module_mode="train"'):
        Agent(network=module, input_shape=SHAPE)
    agent = Agent(network=module, input_shape=SHAPE, divide_by=1, module_mode="eval")
    before = agent.sha256

    dense.kernel[...] = jnp.asarray(KERNEL)

    np.testing.assert_allclose(logits(agent), linear(KERNEL, PIXELS), rtol=1e-4)
    keys = np.arange(6, dtype=np.uint32).reshape(3, 2)
    assert (logits(dataclasses.replace(agent, module_mode="train"), keys=keys) == 0).any()
    assert agent.sha256 != before and not dropout.deterministic
    np.testing.assert_array_equal(logits(pickle.loads(cloudpickle.dumps(agent))), logits(agent))


def in_callback(kernel, x):
    shape = jax.ShapeDtypeStruct((len(x), 4), np.float32)
    return jax.pure_callback(lambda x: linear(kernel, np.asarray(x)), shape, x)


HIDING_PLACES = {
    "closure": lambda kernel: lambda _, x: linear(kernel, x),
    "jit": lambda kernel: lambda _, x: jax.jit(lambda x: linear(kernel, x))(x),
    "jit in cond": lambda kernel: (
        lambda _, x: jax.lax.cond(x[0, 0, 0, 0] >= 0, *[jax.jit(lambda: linear(kernel, x))] * 2)
    ),
    "callback": lambda kernel: lambda _, x: in_callback(kernel, x),
    "callback in cond": lambda kernel: (
        lambda _, x: jax.lax.cond(
            x[0, 0, 0, 0] >= 0, lambda: in_callback(kernel, x), lambda: jnp.zeros((len(x), 4))
        )
    ),
    "callback in jit": lambda kernel: lambda _, x: jax.jit(lambda x: in_callback(kernel, x))(x),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_weights_are_known_wherever_they_are_kept(place):
    nudged = KERNEL.copy()
    nudged[17, 2] += 1e-3
    first, same, other = (
        Agent.from_function(HIDING_PLACES[place](kernel), input_shape=SHAPE)
        for kernel in (KERNEL, KERNEL.copy(), nudged)
    )

    np.testing.assert_allclose(logits(first), linear(KERNEL, PIXELS), rtol=1e-4)
    assert first.on_host == ("callback" in place)
    assert first.sha256 == same.sha256 != other.sha256
    assert first.network_sha256 == same.network_sha256 != other.network_sha256


def test_a_network_that_prints_is_not_compiled(capsys):
    def talks(kernel, x):
        jax.debug.print("first pixel {}", x[0, 0, 0, 0])
        return linear(kernel, x)

    agent = Agent.from_function(talks, KERNEL, input_shape=SHAPE)

    np.testing.assert_allclose(logits(agent), linear(KERNEL, PIXELS), rtol=1e-4)
    assert agent.on_host and f"first pixel {PIXELS[0, 0, 0, 0]}" in capsys.readouterr().out


def fails(_):
    raise OSError("the server is down")


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda _, x: 1 / 0, {}, "do not fit .* ZeroDivisionError"),
        (lambda _, x: x.sum((1, 2, 3)), {}, r"must be \[batch, actions\], not \[batch\]"),
        (lambda _, x, key: x[:, 0, 0], {}, "needs_keys=True"),
        (lambda _, x: x[:, 0, 0] + np.random.default_rng().normal(size=5), {}, "two answers"),
        (lambda _, x: x[:, 0, 0], {"action_map": [0]}, "not an action"),
        (lambda _, x: np.asarray(x)[:, 0, 0], {}, "uses NumPy .*pure_callback"),
        (lambda _, x: {"logits": x}, {}, r"returned \(dict\)"),
        (lambda _, x, c: x[:, 0, 0], {"initial_carry": jnp.zeros}, "must return .*carry"),
        (lambda _, x, c: (x[:, 0, 0], c[:, None]), {"initial_carry": jnp.zeros}, "keep its shapes"),
        (lambda _, x: jax.pure_callback(fails, x[:, 0, 0], x), {}, "OSError: the server is down"),
        (lambda _, x: jax.pure_callback(np.sum, x[:, 0, 0], x), {}, "callback returned shapes"),
        (lambda k, x: jax.lax.map(lambda x: in_callback(KERNEL, x[None])[0], x), {}, "JAX's scan"),
    ],
)
def test_a_faulty_network_gets_one_message(function, options, cause):
    agent = Agent.from_function(function, input_shape=SHAPE, name="mine", **options)

    with pytest.raises(jaxrl.InputError, match=f"^mine: (?!mine).*{cause}"):
        agent.check()
        logits(agent)
