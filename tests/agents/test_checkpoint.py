import dataclasses
import json

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import jaxrl
from jaxrl.agents.networks.encoders import BlockConv
from tests import toys


@pytest.fixture(scope="module")
def agent():
    return toys.small_agent(dual=True, temperature=-0.5, epsilon=0.01, notes=("a note",))


def test_an_agent_survives_saving(agent, tmp_path):
    jaxrl.save_agent(agent, tmp_path / "no extension")
    loaded = jaxrl.load_agent(tmp_path / "no extension")
    for field in dataclasses.fields(agent):
        if field.name not in ("params", "source", "as_loaded"):
            assert getattr(loaded, field.name) == getattr(agent, field.name)
    jax.tree.map(np.testing.assert_array_equal, loaded.params, agent.params)
    assert loaded.sha256 == agent.sha256 != toys.small_agent(dual=True, seed=1).sha256


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda header, _: header.update(format=3), "upgrade jaxrl"),
        (lambda header, _: header["network"].update({"class": "os.system"}), "unknown network"),
        (lambda header, _: header["network"].update({"class": "uniform.jax"}), "unknown network"),
        (lambda header, _: header["network"]["fields"].update(num_actions=7), "do not fit"),
        (lambda header, _: header["env"]["protocol"].update(frame_skip="four"), "frame_skip"),
        (lambda header, _: header["value_meaning"].update(horizons=[1]), "4 truncated value"),
        (lambda _, arrays: arrays.pop("params/value_net/value/bias"), "do not fit"),
        (lambda _, arrays: arrays["params/value_net/value/bias"].fill(np.nan), "NaN"),
    ],
)
def test_a_tampered_checkpoint_is_refused(agent, tmp_path, change, phrase):
    path = tmp_path / "agent.safetensors"
    jaxrl.save_agent(agent, path)
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["jaxrl"])
    arrays = safetensors.numpy.load_file(path)
    change(header, arrays)
    safetensors.numpy.save_file(arrays, path, {"jaxrl": json.dumps(header)})
    with pytest.raises(ValueError, match=phrase):
        jaxrl.load_agent(path)


def test_a_network_of_the_users_own_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match=r"FILE\.py:FUNCTION"):
        jaxrl.save_agent(toys.weather_agent([[1, 0], [0, 1]]), tmp_path / "own.safetensors")


def test_apply_is_pure(agent):
    observations = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)

    def value(params):
        prediction, carry = agent.apply(params, observations, agent.initial_carry(3))
        assert [part.shape for part in prediction] == [(3, 4), (3,), (3, 4)] and carry == ()
        return prediction.value.sum()

    gradient = jax.jit(jax.grad(value))(agent.params)["params"]
    assert gradient["value_net"]["value"]["bias"] == 3
    assert not np.any(gradient["policy_net"]["encoder"]["dense"]["kernel"])


def test_the_block_convolution_is_the_plain_one():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 3, 23, 18)).astype("f")
    params = {
        "kernel": rng.normal(size=(8, 8, 3, 5)).astype("f"),
        "bias": np.arange(5.0, dtype="f"),
    }
    want = nn.Conv(5, (8, 8), 4, "VALID").apply({"params": params}, x.transpose(0, 2, 3, 1))
    np.testing.assert_allclose(BlockConv(5).apply({"params": params}, x), want, atol=1e-4)


def test_editing_a_users_network_changes_its_identity():
    def identity(action):
        class Fixed(nn.Module):
            def __call__(self, observations):
                return nn.relu(jax.nn.one_hot(observations[:, 0] * 0 + action, 4))

        return jaxrl.Agent(network=Fixed(), params={}, input_shape=(1,)).network_sha256

    assert identity(2) == identity(2) != identity(3)
