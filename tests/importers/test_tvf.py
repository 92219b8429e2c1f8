"""On a tiny run that is written here. `tests/reference` checks files of the original code."""

import argparse
import json

import jax
import numpy as np
import pytest
import torch

import jaxrl

SETTINGS = {
    **{"env_name": "Breakout", "env_resolution": "procgen", "env_frame_stack": 2, "gamma": 0.9},
    **{"model_hidden_units": 8, "model_encoder_args": "{'base_channels': 2}"},
    **{"tvf_enabled": False, "tvf_value_heads": 3, "tvf_max_horizon": 100},
}


def tower(*, tvf, channels=3, actions=4):
    """Heads give the game's reward and then an intrinsic one, for each horizon."""
    sizes = {"conv1": (channels, 2, 8, 4), "conv2": (2, 4, 4, 2), "conv3": (4, 4, 3, 1)}
    encoder = {name: torch.nn.Conv2d(*size) for name, size in sizes.items()}
    encoder["fc"] = torch.nn.Linear(4 * 4 * 4, 8)
    outputs = {"policy_head": actions, "value_head": 2} | ({"tvf_head": 3 * 2} if tvf else {})
    heads = {name: torch.nn.Linear(8, size) for name, size in outputs.items()}
    return torch.nn.ModuleDict({"encoder": torch.nn.ModuleDict(encoder), **heads})


def features(tower, x):
    for name in ("conv1", "conv2", "conv3"):
        x = tower.encoder[name](x).relu()
    return tower.encoder.fc(x.flatten(1)).relu()


def write_run(folder, *, tvf=False, **sizes):
    torch.manual_seed(0)
    model = torch.nn.ModuleDict(
        {name: tower(tvf=tvf, **sizes) for name in ("policy_net", "value_net")}
    )
    for weights in model.requires_grad_(False).parameters():
        weights.normal_(0, 1.5 * weights[0].numel() ** -0.5 if weights.ndim > 1 else 0.2)
    mean, var = np.random.default_rng(0).uniform(0.2, 0.8, (2, 3, 64, 64))
    statistics = argparse.Namespace(mean=mean, var=var)
    content = {"model_state_dict": model.state_dict(), "obs_rms": statistics, "reward_scale": 0.5}
    torch.save(content, folder / "checkpoint-000M-params.pt")
    return model, statistics


@pytest.fixture
def run(tmp_path):
    """Writes the run's settings, with some changed."""
    write_run(tmp_path)

    def make(**changes):
        (tmp_path / "params.txt").write_text(json.dumps(SETTINGS | changes))
        return tmp_path

    return make


def test_a_dual_run_with_truncated_heads_gives_torchs_outputs(run, tmp_path):
    model, statistics = write_run(tmp_path, tvf=True)
    pixels = np.random.default_rng(1).integers(0, 256, (4, 3, 64, 64), np.uint8)

    agent = jaxrl.load_agent(run(tvf_enabled=True, observation_normalization=True))

    got = jax.jit(agent.apply)(agent.params, pixels, ())[0]
    x = torch.tensor((pixels / 255 - statistics.mean) / (statistics.var**0.5 + 0.003)).float()
    logits = model.policy_net.policy_head(features(model.policy_net, x))
    heads = model.value_net.tvf_head(features(model.value_net, x)).view(4, 3, 2)[..., 0]
    assert min(np.ptp(each.numpy(), axis=0).min() for each in (logits, heads)) > 1e-3
    np.testing.assert_allclose(got.logits, logits, atol=1e-5)
    np.testing.assert_allclose(got.horizon_values, heads, atol=1e-5)
    np.testing.assert_allclose(got.value, heads[:, -1], atol=1e-5)
    meaning = agent.value_meaning
    assert (meaning.gamma, meaning.reward_scale, meaning.horizons[-1]) == (0.9, 0.5, 100)
    assert (agent.game, agent.protocol) == ("breakout", jaxrl.atari.PROTOCOLS["tvf"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("env_type", "csgo"),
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


def test_a_mujoco_run_gives_torchs_outputs_with_its_time_feature(run, tmp_path):
    torch.manual_seed(0)
    linear, rng = torch.nn.Linear, np.random.default_rng(0)
    encoder = torch.nn.ModuleDict({"fc1": linear(12, 8), "fc2": linear(8, 8)})
    net = torch.nn.ModuleDict(
        {"encoder": encoder, "policy_head": linear(8, 3), "value_head": linear(8, 1)}
    )
    net.log_std = torch.nn.Parameter(torch.tensor([-1.0, 0.0, 0.5]))
    model = torch.nn.ModuleDict({"policy_net": net, "value_net": net}).requires_grad_(False)
    mean, var = rng.uniform(0.2, 0.8, (2, 12))
    content = {
        "model_state_dict": model.state_dict(),
        "obs_rms": argparse.Namespace(mean=mean, var=var),
    }
    torch.save(content, tmp_path / "checkpoint-000M-params.pt")
    settings = {"env_type": "mujoco", "env_name": "Hopper", "env_timeout": 1001}
    network = {"model_encoder": "mlp", "model_encoder_args": None, "observation_scaling": "unit"}

    agent = jaxrl.load_agent(run(**settings, **network, observation_normalization=True))

    with agent.env.open(1) as lanes:
        lanes.start(0, 0)
        lanes.step(np.array([0]), np.zeros((1, 3), np.float32))
        seen = lanes.observations.copy()
    got = jax.jit(agent.apply)(agent.params, seen, ())[0]
    x = torch.tensor(np.clip((seen - mean) / (var**0.5 + 0.003), -5, 5)).float()
    x = encoder.fc2(encoder.fc1(x).tanh()).tanh()
    np.testing.assert_allclose(got.logits[0], [*net.policy_head(x)[0], -1, 0, 0.5], atol=1e-5)
    np.testing.assert_allclose(got.value, net.value_head(x)[0], atol=1e-5)
    assert seen[0, -1] == pytest.approx(1 / 1001)
    assert (agent.env.id, agent.env.retired_id, agent.bounds) == (
        "Hopper-v4",
        "Hopper-v2",
        "ignore",
    )
    assert (agent.env.max_steps, agent.value_meaning.time_limit) == (1000, 1000)


def test_a_procgen_run_gives_its_pictures_and_levels(run, tmp_path):
    write_run(tmp_path, channels=4, actions=15)
    settings = {"env_type": "procgen", "env_name": "bigfish", "env_timeout": 6000}

    agent = jaxrl.load_agent(run(**settings, env_color_mode="yuv", env_procgen_difficulty="easy"))

    pictures = {"colour": "yuv", "time_channel": 6000, "action_mark": True}
    assert agent.env == jaxrl.envs.env_spec("procgen:bigfish", difficulty="easy", **pictures)
    assert (agent.observation_shape, agent.temperature) == ((4, 64, 64), 1)
