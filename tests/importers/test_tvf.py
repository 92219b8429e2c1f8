import json

import pytest

import jaxrl
from tests import references


@pytest.fixture
def run(tmp_path):
    """Makes a copy of a real run, with some settings changed."""
    source = references.folder("upstream") / "seaquest_single_ppo"
    (checkpoint,) = source.glob("checkpoint-*")
    (tmp_path / checkpoint.name).write_bytes(checkpoint.read_bytes())

    def make(**changes):
        settings = json.loads((source / "params.txt").read_text())
        (tmp_path / "params.txt").write_text(json.dumps(settings | changes))
        return tmp_path

    return make


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("env_type", "procgen"),
        ("env_type", "mujoco"),
        ("model_encoder", "rtg"),
        ("model_encoder_args", "{'batch_norm': True}"),
        ("model_encoder_args", "__import__('os')"),
        ("tvf_feature_window", 16),
        ("tvf_feature_sparsity", 0.5),
        ("env_deferred_rewards", 10),
        ("env_per_step_termination_probability", 0.01),
        ("env_embed_state", True),
        ("debug_zero_obs", True),
        ("env_resolution", "huge"),
        ("env_from_the_future", 1),
    ],
)
def test_an_unsupported_setting_is_refused_by_name(run, name, value):
    with pytest.raises(ValueError, match=name):
        jaxrl.load_agent(run(**{name: value}))


def test_missing_old_or_mismatched_settings(run, tmp_path):
    with pytest.raises(ValueError, match=r"params\.txt"):
        jaxrl.load_agent(tmp_path)
    with pytest.raises(ValueError, match="do not fit"):
        jaxrl.load_agent(run(model_hidden_units=33))
    with pytest.raises(ValueError, match="tvf_head"):
        jaxrl.load_agent(run(tvf_enabled=True))
    (tmp_path / "params.txt").write_text('{"environment": "Pong", "frame_skip": 4}')
    with pytest.raises(ValueError, match="November 2022"):
        jaxrl.load_agent(tmp_path)


def test_a_run_folder_gives_its_latest_checkpoint(run):
    folder = run(env_atari_terminal_on_loss_of_life=True)
    (folder / "checkpoint-000M-params.pt").rename(folder / "checkpoint-100M-params.pt")
    (folder / "checkpoint-20M-params.pt").write_bytes(b"an older one")
    agent = jaxrl.load_agent(folder)
    assert agent.source.endswith("checkpoint-100M-params.pt")
    assert agent.value_meaning.life_ends_sum and not agent.protocol.restart_each_life
