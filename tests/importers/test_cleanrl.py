"""CleanRL is scripts, not a package, so its networks are rebuilt here and saved in its way."""

import argparse
import collections

import ale_py
import cv2
import flax.linen as nn
import gymnasium as gym
import jax
import jax.numpy as jnp
import msgpack
import numpy as np
import pytest
import torch
from stable_baselines3.common import atari_wrappers

import jaxrl
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from tests.importers.foreign_files import flax_dqn, layer, write_flax

FRAMES = np.random.default_rng(0).integers(0, 256, (4, 4, 84, 84), np.uint8)
SCALED = torch.tensor(FRAMES) / 255.0


def predict(path):
    """By way of our own format, so that saving is checked too."""
    jaxrl.save_agent(jaxrl.load_agent(path), path.with_name("ours.safetensors"))
    agent = jaxrl.load_agent(path.with_name("ours.safetensors"))
    return agent, jax.jit(agent.apply)(agent.params, FRAMES, ())[0]


def torch_model(*last, **heads):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(*shape) for shape in ((4, 3, 8, 4), (3, 5, 4, 2), (5, 6, 3, 1))]
    layers = [each for conv in layers for each in (conv, torch.nn.ReLU())]
    layers += [torch.nn.Flatten(), torch.nn.Linear(6 * 49, 16), torch.nn.ReLU(), *last]
    model = torch.nn.ModuleDict({"network": torch.nn.Sequential(*layers), **heads})
    for weights in model.requires_grad_(False).parameters():
        weights.normal_(0, 1.5 * weights[0].numel() ** -0.5 if weights.ndim > 1 else 0.2)
    return model


def torch_saved(folder, content, run="BreakoutNoFrameskip-v4__script__1__1700000000"):
    (folder / run).mkdir(parents=True)
    torch.save(content, folder / run / "script.cleanrl_model")
    return folder / run / "script.cleanrl_model"


def test_torch_dqn(tmp_path):
    model = torch_model(torch.nn.Linear(16, 4))

    agent, got = predict(torch_saved(tmp_path, model.state_dict()))

    np.testing.assert_allclose(got.logits, model.network(SCALED), atol=1e-4)
    assert (agent.game, agent.temperature, agent.epsilon) == ("breakout", 0, 0.05)
    assert (agent.protocol, agent.recipe) == (PROTOCOLS["sb3"], RECIPES["cleanrl"])


def test_torch_c51_puts_actions_first(tmp_path):
    model = torch_model(torch.nn.Linear(16, 6 * 5))
    model.register_buffer("atoms", torch.linspace(-3, 7, 5))
    args = {"env_id": "PongNoFrameskip-v4", "gamma": 0.9}

    agent, got = predict(torch_saved(tmp_path, {"model_weights": model.state_dict(), "args": args}))

    want = (model.network(SCALED).view(-1, 6, 5).softmax(dim=2) * model.atoms).sum(2)
    np.testing.assert_allclose(got.logits, want, atol=1e-4)
    np.testing.assert_allclose(got.value, want.amax(1), atol=1e-4)
    assert (agent.name, agent.value_meaning.gamma) == ("cleanrl-c51-pong", 0.9)


def test_torch_ppo_and_its_envpool_twin(tmp_path):
    model = torch_model(actor=torch.nn.Linear(16, 4), critic=torch.nn.Linear(16, 1))
    parallel = {f"module.{name}": weights for name, weights in model.state_dict().items()}

    agent, got = predict(torch_saved(tmp_path, model.state_dict()))
    twin = jaxrl.load_agent(
        torch_saved(tmp_path, parallel, "Breakout-v5__ppo_atari_envpool__1__17")
    )

    hidden = model.network(SCALED)
    np.testing.assert_allclose(got.logits, model.actor(hidden), atol=1e-4)
    np.testing.assert_allclose(got.value, model.critic(hidden)[:, 0], atol=1e-4)
    assert (agent.temperature, agent.epsilon, agent.recipe) == (1, 0, RECIPES["cleanrl"])
    assert (twin.sha256, twin.recipe) == (agent.sha256, RECIPES["envpool"])


@pytest.mark.parametrize(
    ("run", "wrap"),
    [
        ("ALE/Breakout-v5__ppo_atari__1__17", lambda state: state),
        ("a", lambda state: {"model_state_dict": state, "args": {"env_id": "ALE/Breakout-v5"}}),
        (
            "b",
            lambda state: {
                "checkpoint": {"agent": state, "target_network": state},
                "args": argparse.Namespace(env_id="ALE/Breakout-v5"),
            },
        ),
    ],
)
def test_wrapped_bfloat16_weights_trained_on_gyms_v5(tmp_path, run, wrap):
    model = torch_model(actor=torch.nn.Linear(16, 4), critic=torch.nn.Linear(16, 1))

    agent = jaxrl.load_agent(torch_saved(tmp_path, wrap(model.bfloat16().state_dict()), run))

    kernel, rules = agent.params["params"]["policy"]["kernel"], agent.protocol
    np.testing.assert_array_equal(kernel, model.actor.weight.float().T)
    assert (rules.frame_skip, rules.inner_frame_skip, rules.sticky_probability) == (16, 4, 0.25)
    assert (agent.game, agent.recipe) == ("breakout", RECIPES["cleanrl"])


def test_torch_qdagger(tmp_path):
    class Stack(torch.nn.Module):
        def __init__(self, before, after):
            super().__init__()
            self.conv = torch.nn.Conv2d(before, after, 3, padding=1)
            for name in ("res_block0", "res_block1"):
                convs = {f"conv{n}": torch.nn.Conv2d(after, after, 3, padding=1) for n in (0, 1)}
                self.add_module(name, torch.nn.ModuleDict(convs))

        def forward(self, x):
            x = torch.nn.functional.max_pool2d(self.conv(x), 3, 2, 1)
            for block in (self.res_block0, self.res_block1):
                x = x + block.conv1(block.conv0(x.relu()).relu())
            return x

    torch.manual_seed(0)
    dense = torch.nn.Linear(3 * 121, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4)
    stacks = Stack(4, 2), Stack(2, 3), Stack(3, 3)
    network = torch.nn.Sequential(*stacks, torch.nn.Flatten(), torch.nn.ReLU(), *dense)

    agent, got = predict(torch_saved(tmp_path, network.state_dict(prefix="network.")))

    want = network(SCALED).detach().numpy()
    assert np.ptp(want, axis=0).min() > 1e-4 and agent.temperature == 0
    np.testing.assert_allclose(got.logits, want, atol=1e-6)


class Plain(nn.Module):
    outputs: int = 0

    @nn.compact
    def __call__(self, x):
        x = jnp.transpose(x, (0, 2, 3, 1)) / 255.0
        for size, stride in ((8, 4), (4, 2), (3, 1)):
            x = nn.relu(nn.Conv(2, (size, size), stride, "VALID")(x))
        x = nn.relu(nn.Dense(8)(x.reshape(len(x), -1)))
        return nn.Dense(self.outputs)(x) if self.outputs else x


class ResidualBlock(nn.Module):
    @nn.compact
    def __call__(self, x):
        inner = nn.Conv(x.shape[-1], (3, 3))(nn.relu(x))
        return x + nn.Conv(x.shape[-1], (3, 3))(nn.relu(inner))


class ConvSequence(nn.Module):
    channels: int

    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.Conv(self.channels, (3, 3))(x), (3, 3), (2, 2), "SAME")
        x = ResidualBlock()(x)
        return ResidualBlock()(x)


class Residual(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = jnp.transpose(x, (0, 2, 3, 1)) / 255.0
        for channels in (2, 3, 3):
            x = ConvSequence(channels)(x)
        x = nn.relu(x).reshape(len(x), -1)
        for units in (12, 8):
            x = nn.relu(nn.Dense(units)(x))
        return x


def listed(network, actions, **args):
    """What the EnvPool scripts save: [args, [network, actor, critic]]."""
    rng = np.random.default_rng(0)
    trunk = jax.tree.map(
        lambda leaf: layer(rng, *leaf["kernel"].shape),
        jax.eval_shape(network.init, jax.random.key(0), FRAMES),
        is_leaf=lambda node: "kernel" in node,
    )
    heads = [{"params": {"Dense_0": layer(rng, 8, size)}} for size in (actions, 1)]
    return [{"env_id": "Breakout-v5", "channels": [2, 3, 3], "hf": None} | args, [trunk, *heads]]


def test_flax_dqn_and_c51(tmp_path):
    weights, args = flax_dqn(12), {"n_atoms": 3, "v_min": -1, "v_max": 5}
    outputs = jax.jit(Plain(12).apply)(weights, FRAMES)

    _, dqn = predict(write_flax(tmp_path / "a", weights))
    _, c51 = predict(write_flax(tmp_path / "b", {"model_weights": weights, "args": args}))

    assert np.ptp(np.asarray(outputs), axis=0).min() > 1e-3
    np.testing.assert_allclose(dqn.logits, outputs, atol=1e-4)
    chances = torch.tensor(np.array(outputs)).view(-1, 4, 3).softmax(dim=2).numpy()
    np.testing.assert_allclose(c51.logits, chances @ [-1, 2, 5], atol=1e-4)


def test_flax_qdagger(tmp_path):
    weights = listed(Residual(), 4)[1][0]  # Its second dense layer, of 8 units, is the head here.

    agent, got = predict(write_flax(tmp_path / "model", weights))

    want = jax.jit(Residual().apply)(weights, FRAMES)
    np.testing.assert_allclose(np.maximum(got.logits, 0), want, atol=1e-4, rtol=1e-5)
    assert np.ptp(np.asarray(want), axis=0).max() > 0.1 and agent.temperature == 0


@pytest.mark.parametrize("network", [Plain(), Residual()], ids=["nature", "cleanba"])
def test_flax_policies(tmp_path, network):
    content = listed(network, 4)
    trunk, *heads = content[1]

    agent, got = predict(write_flax(tmp_path / "model", content))

    hidden = np.asarray(jax.jit(network.apply)(trunk, FRAMES))
    heads = [head["params"]["Dense_0"] for head in heads]
    logits, value = (hidden @ head["kernel"] + head["bias"] for head in heads)
    assert np.ptp(logits, axis=0).min() > 1e-3
    np.testing.assert_allclose(got.logits, logits, atol=1e-4, rtol=1e-5)
    np.testing.assert_allclose(got.value, value[:, 0], atol=1e-4, rtol=1e-5)
    assert (agent.game, agent.recipe, agent.temperature) == ("breakout", RECIPES["envpool"], 1)


@pytest.mark.parametrize(
    ("game", "actions", "script", "sticky"),
    [
        ("Breakout-v5", 18, "renamed", True),
        ("Breakout-v5", 4, "cleanba_ppo", False),
        ("Seaquest-v5", 18, "cleanba_impala", True),
        ("Seaquest-v5", 18, "cleanba_ppo_envpool_machado_atari_wrapper", True),
        ("Seaquest-v5", 18, "cleanba_ppo_envpool_impala_atari_wrapper", False),
        ("Seaquest-v5", 18, "ppo_atari_envpool_xla_jax_scan", False),
    ],
)
def test_rules_follow_the_script_and_the_actions(tmp_path, game, actions, script, sticky):
    content = listed(Plain(), actions, env_id=game, exp_name=script)

    agent = jaxrl.load_agent(write_flax(tmp_path / "model", content))

    assert agent.protocol.sticky_probability == 0.25 * sticky
    assert agent.protocol.full_action_space == sticky != agent.value_meaning.life_ends_sum


def follow(agent, seed, first, step, log=None):
    """Play the same actions here and through `step`, until two lives are lost."""
    ours, seen, lives_lost = AtariLanes(agent.game, agent.protocol, agent.recipe, 1), first, 0
    ours.start(0, seed, log)
    for action in np.random.default_rng(0).integers(0, agent.num_actions, (400, 1)):
        np.testing.assert_array_equal(ours.observations[0], seen)
        if lives_lost == 2:
            return
        seen = step(action)
        lives_lost += ours.step(np.array([0]), action).life_lost[0]
    pytest.fail("too few lives were lost to check")


def test_gym_pixels_are_those_of_the_scripts_wrappers(tmp_path):
    agent = jaxrl.load_agent(write_flax(tmp_path / "breakout", flax_dqn()))
    gym.register_envs(ale_py)
    env = atari_wrappers.NoopResetEnv(gym.make("BreakoutNoFrameskip-v4"))
    env.override_num_noops = 7
    env = atari_wrappers.EpisodicLifeEnv(atari_wrappers.MaxAndSkipEnv(env, 4))
    env, stack = atari_wrappers.FireResetEnv(env), collections.deque(maxlen=4)

    def observe(screen, copies):  # Gymnasium 0.29's resizing, grey and stacking.
        small = cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA)
        stack.extend([cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)] * copies)
        return np.array(stack)

    def step(action):
        screen, _, ended, *_ = env.step(action[0])
        return observe(env.reset()[0], 4) if ended else observe(screen, 1)

    luck = {"noop_draws": [7], "step_skips": [4] * 400, "frame_actions": [0]}
    luck = {name: np.array(values) for name, values in luck.items()}
    follow(agent, 0, observe(env.reset()[0], 4), step, luck)


@pytest.mark.parametrize(
    ("actions", "options"),
    [
        (4, {"episodic_life": True}),
        (18, {"repeat_action_probability": 0.25, "noop_max": 1, "full_action_space": True}),
    ],
)
def test_envpool_pixels_and_rules_are_envpools_own(tmp_path, actions, options):
    agent = jaxrl.load_agent(write_flax(tmp_path / "model", listed(Plain(), actions)))
    env = pytest.importorskip("envpool").make_gymnasium("Breakout-v5", seed=3, **options)

    def step(action):
        seen, _, ended, *_ = env.step(action)
        return (env.step(action)[0] if ended[0] else seen)[0]  # The next call only resets.

    follow(agent, 3, env.reset()[0][0], step)


def test_other_networks_are_refused(tmp_path):
    lstm = torch_model(lstm=torch.nn.LSTM(16, 4)).state_dict()
    cartpole = {"network.0.weight": torch.ones(8, 4)}
    dueling = flax_dqn()
    dueling["params"]["Dense_2"] = dueling["params"]["Dense_1"]

    for path, cause in (
        (torch_saved(tmp_path, lstm, "a"), "lacks the weights network.9"),
        (torch_saved(tmp_path, cartpole, "b"), "nothing names its environment"),
        (write_flax(tmp_path / "c", dueling), "params/Dense_2"),
        (write_flax(tmp_path / "d", flax_dqn(4 * 51)), "C51 weights need their atoms"),
        (write_flax(tmp_path / "e", {"step": 1}), "not a checkpoint of a kind"),
    ):
        with pytest.raises(ValueError, match=cause):
            jaxrl.load_agent(path)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (msgpack.ExtType(1, msgpack.packb(((1,), "object", b"\0" * 8))), "plain numbers"),
        (msgpack.ExtType(1, msgpack.packb(((2**40,), "float32", b"\0" * 4))), "cut short"),
        ([[{}] * 4000] * 30, "more than 100,000 values"),
    ],
)
def test_bad_msgpack_is_refused(tmp_path, value, cause):
    (tmp_path / "model").write_bytes(msgpack.packb({"params": value}))

    with pytest.raises(ValueError, match=cause):
        jaxrl.load_agent(tmp_path / "model")
