"""Files that jaxrl does not know. The file that each refusal offers must really play them."""

import argparse

import numpy as np
import pytest
import safetensors.torch
import torch

import jaxrl
from tests.agents.twins import export
from tests.importers.foreign_files import layer, write_flax

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 4, 84, 84), np.uint8)
TORCH_MODEL = """
from torch import nn

def Network():
    return nn.Sequential(nn.Conv2d(4, 2, 21, 21), nn.Flatten(), nn.Linear(32, 6))
"""
FLAX_MODEL = """
import flax.linen as nn

class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(6, name="head")(x[:, 0, 0])
"""


@pytest.fixture
def module():
    exec(TORCH_MODEL, names := {})
    return names["Network"]().requires_grad_(False)


def follow_the_advice(cli, path, model):
    ran = cli("evaluate", path)
    ran.refused("FILE.py:FUNCTION")
    offered = ran.err[ran.err.index("# Fill this in") :]
    assert len(offered.splitlines()) <= 12
    (path.parent / "agent.py").write_text(offered)
    (path.parent / "model.py").write_text(model)
    agent = jaxrl.load_agent(f"{path.parent}/agent.py:make_agent")
    assert agent.game == "pong"
    return ran.err, agent.apply(agent.params, PIXELS, ())[0].logits


SAVERS = {
    "state dict": lambda module, path: torch.save(module.state_dict(), path),
    "wrapped": lambda module, path: torch.save(
        {"model_state_dict": module.state_dict(), "args": argparse.Namespace(lr=1)}, path
    ),
    "listed": lambda module, path: torch.save(
        [7, module.state_dict(), {"scores": [np.float64(1)]}], path
    ),
    "whole, wrapped": lambda module, path: torch.save({"net": module, "step": 7}, path),
    "safetensors": lambda module, path: safetensors.torch.save_file(module.state_dict(), path),
    "whole": torch.save,
    "script": lambda module, path: torch.jit.script(module).save(path),
    "onnx": lambda module, path: export(module, path, torch.zeros(2, 4, 84, 84)),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", SAVERS)
def test_a_home_made_torch_network(cli, tmp_path, module, kind):
    path = tmp_path / "it's my pong.pt"
    SAVERS[kind](module, path)

    message, logits = follow_the_advice(cli, path, TORCH_MODEL)

    np.testing.assert_allclose(logits, module(torch.tensor(PIXELS) / 255), atol=1e-5)
    assert ("0 2×4×21×21, 2 6×32" in message) == (not kind.startswith(("whole", "script", "onnx")))


def test_a_home_made_flax_network(cli, tmp_path):
    head = layer(np.random.default_rng(0), 84, 6)
    path = write_flax(tmp_path / "pong.msgpack", {"params": {"head": head}})

    message, logits = follow_the_advice(cli, path, FLAX_MODEL)

    want = PIXELS[:, 0, 0] / 255 @ head["kernel"] + head["bias"]
    np.testing.assert_allclose(logits, want, atol=1e-5)
    assert "params/head/kernel 84×6" in message


def test_several_networks_in_one_file_are_not_chosen_between(tmp_path, module):
    torch.save({"actor": module.state_dict(), "critic": module.state_dict()}, tmp_path / "a.pt")

    with pytest.raises(ValueError, match="several networks, under actor and critic"):
        jaxrl.load_agent(tmp_path / "a.pt")


class ChannelsLast(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x.permute(0, 3, 1, 2).float() / 255)


def test_an_onnx_file_that_shows_its_input_needs_no_code(tmp_path, module):
    pixels = torch.zeros(2, 84, 84, 4, dtype=torch.uint8)
    path = export(ChannelsLast(module), tmp_path / "pong.onnx", pixels)

    agent = jaxrl.load_agent(tmp_path)

    logits = agent.apply(None, PIXELS, ())[0].logits
    np.testing.assert_allclose(logits, module(torch.tensor(PIXELS) / 255), atol=1e-5)
    assert (agent.name, agent.game) == ("pong", "pong") and "envpool" in agent.assumed[0]
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(ValueError, match="not an ONNX model that can be run"):
        jaxrl.load_agent(path)
