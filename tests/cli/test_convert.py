import json

import pytest

import jaxrl
from jaxrl.atari import PROTOCOLS
from tests.importers.foreign_files import flax_dqn, write_flax


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_flax(tmp_path / "run" / "dqn.cleanrl_model", flax_dqn())


def test_the_saved_agent_is_the_imported_one(cli, source):
    ran = cli("convert", "run", "--game", "Breakout")

    assert ran.code == 0 and "A CleanRL DQN agent" in ran.out
    old, new = jaxrl.load_agent(source, "Breakout"), jaxrl.load_agent("dqn.safetensors")
    for name in ("sha256", "game", "protocol", "recipe", "epsilon", "value_meaning", "notes"):
        assert getattr(new, name) == getattr(old, name)


def test_flags_are_stored(cli, source):
    ran = cli("convert", source, "a/b", "--protocol", "Dopamine", "--epsilon", "0.001", "--json")

    agent = jaxrl.load_agent(json.loads(ran.out)["output"])
    assert agent.source.endswith("a/b.safetensors")
    assert (agent.game, agent.protocol, agent.epsilon) == (None, PROTOCOLS["dopamine"], 0.001)


def test_nothing_is_replaced_unless_asked(cli, source, tmp_path):
    output = tmp_path / "kept.safetensors"
    output.write_text("precious")

    cli("convert", source, output).refused("--overwrite")
    cli("convert", "missing.zip", output, "--overwrite").refused("does not exist")
    assert output.read_text() == "precious"
    assert cli("convert", source, output, "--overwrite").code == 0
    cli("convert", output, output, "--overwrite").refused("the checkpoint itself")
