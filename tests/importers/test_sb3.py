"""Against files that Stable-Baselines3 itself writes, and its own networks and wrappers."""

import base64
import collections
import dataclasses
import io
import json
import pickle
import re
import zipfile

import ale_py
import gymnasium as gym
import jax
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
import yaml
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.policies import ActorCriticCnnPolicy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

import jaxrl
from jaxrl.agents.networks.heads import ACTIVATIONS
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.atari.games import game_in_name
from jaxrl.importers.gym_rules import emulator_of

SIZE = 44  # The smallest whose last feature map is wider than one, so that flattening matters.
FRAMES = np.random.default_rng(0).integers(0, 256, (4, 4, SIZE, SIZE), np.uint8)
UNITS = ("reward_transform", "life_ends_sum")
WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"


class Screens(gym.Env):
    def __init__(self, shape=(SIZE, SIZE, 4), actions=4):
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = gym.spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


class Still(Screens):
    """Its screen never changes, and has the same `colour` everywhere."""

    def __init__(self, colour):
        super().__init__((SIZE, SIZE, len(colour)))
        self.observation_space.sample = lambda: np.tile(np.uint8(colour), (SIZE, SIZE, 1))


def build(algorithm=sb3.A2C, policy="CnnPolicy", env=None, **options):
    if policy != "MlpPolicy":
        options["features_extractor_kwargs"] = {"features_dim": 16}
    on_policy = issubclass(algorithm, sb3.common.on_policy_algorithm.OnPolicyAlgorithm)
    settings = {"n_steps": 8} if on_policy else {"buffer_size": 8}
    settings |= {"batch_size": 8} if on_policy and algorithm is not sb3.A2C else {}
    options |= {"ortho_init": False} if on_policy else {}
    model = algorithm(
        policy, env or Screens(), policy_kwargs=options, gamma=0.9, seed=0, device="cpu", **settings
    )
    with torch.no_grad():  # Strong enough to bend the activations, and unlike any target network.
        for weights in model.policy.parameters():
            weights.normal_(0, 1.3 * weights[0].numel() ** -0.5 if weights.ndim > 1 else 0.2)
    return model


def saved(model, path):
    model.save(path)
    return path


def rewritten(source, target, *, data=lambda data: data, weights=lambda state: state, root=""):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        state, buffer = torch.load(io.BytesIO(old.read("policy.pth"))), io.BytesIO()
        torch.save(weights(state), buffer, _use_new_zipfile_serialization=False)  # As before 1.6.
        new.writestr(f"{root}data", json.dumps(data(json.loads(old.read("data")))))
        new.writestr(f"{root}policy.pth", buffer.getvalue())
    return target


def predict(agent):
    return jax.jit(agent.apply)(agent.params, FRAMES, ())[0]


def assert_same_policy(agent, model):
    got, frames = predict(agent), torch.tensor(FRAMES)
    with torch.no_grad():
        log_policy = model.policy.get_distribution(frames).distribution.logits
        values = model.policy.predict_values(frames)[:, 0]
    np.testing.assert_allclose(jax.nn.log_softmax(got.logits), log_policy, atol=1e-4, rtol=1e-5)
    np.testing.assert_allclose(got.value, values, atol=1e-4, rtol=1e-5)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return saved(build(), tmp_path_factory.mktemp("sb3") / "model.zip")


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (sb3.A2C, {}),
        (sb3.PPO, {"net_arch": [8, 6]}),
        (sb3.PPO, {"net_arch": {"pi": [8], "vf": [6, 5]}, "activation_fn": torch.nn.ELU}),
        (sb3.PPO, {"share_features_extractor": False, "features_extractor_class": NatureCNN}),
        (sb3_contrib.TRPO, {"normalize_images": False, "net_arch": {"pi": [], "vf": [6]}}),
    ],
)
def test_policies_match_the_library_and_survive_saving(tmp_path, algorithm, options):
    model = build(algorithm, **options)

    agent = jaxrl.load_agent(saved(model, tmp_path / "model.zip"), "Breakout")
    jaxrl.save_agent(agent, tmp_path / "ours.safetensors")

    assert_same_policy(jaxrl.load_agent(tmp_path / "ours.safetensors"), model)
    assert algorithm.__name__ in agent.notes[0]
    assert (agent.temperature, agent.epsilon, agent.protocol) == (1, 0, PROTOCOLS["sb3"])
    assert (agent.network.value_encoder is None) == options.get("share_features_extractor", True)
    meaning = jaxrl.ValueMeaning(gamma=0.9, reward_transform="sign", life_ends_sum=True)
    assert agent.value_meaning == dataclasses.replace(meaning, assumed=UNITS)


@pytest.mark.parametrize("options", [{}, {"net_arch": [8, 6]}])
def test_dqn_matches_the_library_and_keeps_its_exploration_rate(tmp_path, options):
    model = build(sb3.DQN, **options)
    model.exploration_rate = 0.02

    agent = jaxrl.load_agent(saved(model, tmp_path / "model.zip"))

    want, got = model.q_net(torch.tensor(FRAMES)).detach().numpy(), predict(agent)
    np.testing.assert_allclose(got.logits, want, atol=1e-4)
    np.testing.assert_allclose(got.value, want.max(axis=1), atol=1e-4)
    assert (agent.temperature, agent.epsilon) == (0, 0.02)


@pytest.mark.parametrize("options", [{}, {"n_quantiles": 5, "net_arch": [8]}])
def test_qr_dqn_matches_the_librarys_mean_over_quantiles(tmp_path, options):
    model = build(sb3_contrib.QRDQN, **options)

    agent = jaxrl.load_agent(saved(model, tmp_path / "model.zip"))

    want = model.quantile_net(torch.tensor(FRAMES)).detach()
    np.testing.assert_allclose(predict(agent).logits, want.mean(dim=1), atol=1e-4)
    kept = agent.network.apply(agent.params, FRAMES, np.full(4, 2), method="critic")
    np.testing.assert_allclose(kept.outcomes[:, 0], want[..., 2], atol=1e-4)
    assert "QR-DQN" in agent.notes[0] and agent.temperature == 0


def test_the_layout_of_old_releases_with_shared_layers(tmp_path):
    model = build(net_arch=[8])
    layers = model.policy.mlp_extractor
    layers.value_net.load_state_dict(layers.policy_net.state_dict())

    def as_of_1_0(state):
        kept = (k for k in state if not k.startswith(("pi_", "vf_", "mlp_extractor.value_net")))
        return {k.replace("policy_net", "shared_net"): state[k] for k in kept}

    path = rewritten(
        saved(model, tmp_path / "new.zip"),
        tmp_path / "old.zip",
        data=lambda data: data | {"observation_space": {"shape": [4, SIZE, SIZE]}},
        weights=as_of_1_0,
        root="unzipped/",
    )

    agent = jaxrl.load_agent(path)

    assert agent.network.shared_units == (8,)
    assert_same_policy(agent, model)


def test_activations_are_torchs():
    classes = {name.lower(): kind for name, kind in vars(torch.nn.modules.activation).items()}
    x = np.linspace(-4, 4, 17, dtype=np.float32)

    got = jax.jit(lambda x: {name: f(x) for name, f in ACTIVATIONS.items()})(x)

    for name in ACTIVATIONS:
        np.testing.assert_allclose(got[name], classes[name]()(torch.tensor(x)), atol=1e-5)


class LookAlikeCNN(NatureCNN):
    def forward(self, observations):
        return -super().forward(observations)


class MyPolicy(ActorCriticCnnPolicy):
    def forward(self, obs, deterministic=False):
        return super().forward(255 - obs, deterministic)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"features_extractor_class": LookAlikeCNN}, "feature extractor, .*LookAlikeCNN"),
        ({"policy": "MlpPolicy", "env": Screens((8,))}, "nothing names its environment"),
        ({"policy": MyPolicy}, "policy, .*MyPolicy"),
        ({"net_arch": [8], "activation_fn": torch.nn.Hardswish}, "activation, .*Hardswish"),
        ({"env": Screens((60, SIZE, 3))}, r"shape \[3, 60, 44\]"),
    ],
)
def test_what_we_cannot_reproduce_is_refused_by_name(tmp_path, options, named):
    with pytest.raises(ValueError, match=named):
        jaxrl.load_agent(saved(build(**options), tmp_path / "model.zip"))


def test_an_unknown_layer_is_refused(plain, tmp_path):
    extra = {"features_extractor.norm.weight": torch.ones(3)}
    path = rewritten(plain, tmp_path / "model.zip", weights=lambda state: state | extra)

    with pytest.raises(ValueError, match=r"features_extractor\.norm\.weight"):
        jaxrl.load_agent(path)


def test_pickled_settings_are_never_run(plain, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    trap = {":serialized:": base64.b64encode(pickle.dumps(Trap())).decode()}

    def arm(data):
        return {k: v | trap if isinstance(v, dict) else v for k, v in data.items()}

    agent = jaxrl.load_agent(rewritten(plain, tmp_path / "model.zip", data=arm))

    assert agent.num_actions == 4 and not (tmp_path / "ran").exists()


def normalising():
    return VecNormalize(VecTransposeImage(DummyVecEnv([Screens])), norm_obs=False)


@pytest.mark.parametrize(
    ("algorithm", "env", "known"),
    [
        (sb3.A2C, Screens, True),
        (sb3.A2C, normalising, False),
        (sb3.DQN, Screens, True),
        (sb3.DQN, lambda: Still([9] * 4), True),
        (sb3.DQN, normalising, False),
        (sb3_contrib.QRDQN, Screens, True),
    ],
)
def test_values_have_known_units_unless_rewards_were_scaled(tmp_path, algorithm, env, known):
    model = build(algorithm, env=env()).learn(8)

    agent = jaxrl.load_agent(saved(model, tmp_path / "model.zip"))

    assert ("reward_scale" not in agent.value_meaning.assumed) == known


def test_normalised_observations_are_noticed_in_files_of_old_releases(tmp_path):
    env = VecNormalize(VecTransposeImage(DummyVecEnv([Screens])))
    model = build(env=env, normalize_images=False).learn(8)
    space = {"observation_space": {"shape": [4, SIZE, SIZE], "dtype": "uint8"}}  # Before 1.7.
    path = rewritten(saved(model, tmp_path / "a.zip"), tmp_path / "b.zip", data=lambda d: d | space)

    with pytest.raises(ValueError, match="those statistics are missing"):
        jaxrl.load_agent(path)


def test_three_channels_are_grey_frames_only_if_the_file_shows_it(tmp_path):
    grey, rgb = (build(env=Still(colour)).learn(8) for colour in ([9, 9, 9], [200, 72, 72]))

    assert jaxrl.load_agent(saved(grey, tmp_path / "grey.zip")).recipe.stack == 3
    for model in (rgb, build(env=Still([9, 9, 9]))):  # The second has seen nothing yet.
        with pytest.raises(ValueError, match="grey frames or RGB"):
            jaxrl.load_agent(saved(model, tmp_path / "rgb.zip"))


def test_an_unwrapped_policy_sees_gyms_own_screens(tmp_path):
    gym.register_envs(ale_py)
    env = gym.make("BreakoutNoFrameskip-v4")
    agent = jaxrl.load_agent(saved(build(env=env), tmp_path / "BreakoutNoFrameskip-v4.zip"))
    ours, (seen, _) = AtariLanes(agent.game, agent.protocol, agent.recipe, 1), env.reset()
    ours.start(0, 0)

    for action in np.random.default_rng(0).integers(0, 4, (100, 1)):
        np.testing.assert_array_equal(ours.observations[0], seen.transpose(2, 0, 1))
        seen = env.step(action[0])[0]
        ours.step(np.array([0]), action)

    assert agent.value_meaning == jaxrl.ValueMeaning(gamma=0.9, assumed=UNITS)


ON_V5 = dataclasses.replace(
    PROTOCOLS["sb3"], sticky_probability=0.25, frame_skip=16, inner_frame_skip=4
)
BOTH_SKIP = {"frame_skip": 16}
V5_HEADER = '#{"t_start": 1.0, "env_id": "ALE/Breakout-v5"}\r\nr,l,t\r\n'
RESAVED = '\ufeff"#{""t_start"": 1.0"," ""env_id"": ""ALE/Breakout-v5""}",\r\nr,l,t\r\n'


@pytest.mark.parametrize(
    ("name", "beside", "protocol"),
    [
        ("ppo_ALE-Breakout-v5.zip", {}, ON_V5),
        ("ALE/Breakout-v5/model.zip", {}, ON_V5),
        ("model.zip", {"0.monitor.csv": V5_HEADER, "1.monitor.csv": ""}, ON_V5),
        ("model.zip", {"monitor.csv": RESAVED}, ON_V5),
        ("breakout.zip", {"README.md": "---\r\ntags:\r\n- ALE/Breakout-v5\r\n---\r\n"}, ON_V5),
        ("breakout.zip", {"README.md": "---\ntags:\n- ALE/Breakout-v5\n- x\n---\nText"}, ON_V5),
        ("breakout.zip", {"monitor.csv": V5_HEADER.replace("Breakout", "Pong")}, PROTOCOLS["sb3"]),
        ("BreakoutNoFrameskip-v4.zip", {"monitor.csv": V5_HEADER}, PROTOCOLS["sb3"]),
        ("breakout_v4.zip", {}, PROTOCOLS["sb3"]),
    ],
)
def test_the_environment_id_gives_the_rules(plain, tmp_path, name, beside, protocol):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(plain.read_bytes())
    for file, text in beside.items():
        (tmp_path / file).write_text(text)

    agent = jaxrl.load_agent(tmp_path / name, env_options={"frame_skip": protocol.frame_skip})

    assert (agent.game, agent.protocol, agent.warnings) == ("breakout", protocol, ())


def test_doubts_about_the_environment_are_not_kept_quiet(plain, tmp_path):
    for name in ("Breakout-v4.zip", "pong_to_breakout.zip", "model.zip"):
        (tmp_path / name).write_bytes(plain.read_bytes())
    (tmp_path / "0.monitor.csv").write_text(V5_HEADER)
    (tmp_path / "1.monitor.csv").write_text(V5_HEADER.replace("Breakout", "Pong"))

    random_skip = jaxrl.load_agent(tmp_path / "Breakout-v4.zip", env_options={"frame_skip": 12})
    assert "not quite the rules" in random_skip.warnings[0]
    for name, cause in (("pong_to_breakout", "breakout or pong"), ("model", "and ALE/Pong-v5")):
        with pytest.raises(ValueError, match=cause):
            jaxrl.load_agent(tmp_path / f"{name}.zip")
        told = jaxrl.load_agent(tmp_path / f"{name}.zip", "Breakout", env_options=BOTH_SKIP)
        assert told.protocol == ON_V5


def test_two_readings_of_the_frame_skip_are_put_to_the_user(cli, plain, tmp_path):
    path = tmp_path / "ppo_ALE-Breakout-v5.zip"
    path.write_bytes(plain.read_bytes())

    ran = cli("evaluate", path)

    assert ran.code == 2 and "# Fill this in" not in ran.err
    skips = [int(skip) for skip in re.findall(r"--frame-skip (\d+)", ran.err)]
    rules = [jaxrl.load_agent(path, env_options={"frame_skip": skip}).protocol for skip in skips]
    assert rules == [ON_V5, dataclasses.replace(PROTOCOLS["sb3"], sticky_probability=0.25)]


@pytest.mark.parametrize(
    ("length", "score", "steps", "files", "frames", "fire"),
    [
        (180, 1, 1800, 1, 16, "pair"),  # make_atari_env: the monitor lies beneath the wrapper.
        (720, 1, 7200, 1, 4, "pair"),  # The same, with frameskip=1.
        (180, 1, 7300, 1, 4, "never"),  # Gymnasium's wrappers, and the monitor outside them.
        (720, 30, 7200, 1, None, None),  # Long games could be those of a skilled agent.
        (36, 0, 1450, 1, None, None),  # A monitor outside AtariWrapper counts lives.
        (180, 1, 7300, 4, None, None),  # Three of four monitor files are missing.
    ],
)
def test_monitor_files_settle_the_frame_skip(
    plain, tmp_path, length, score, steps, files, frames, fire
):
    counts = {"num_timesteps": steps, "n_envs": files}
    path = rewritten(plain, tmp_path / "model.zip", data=lambda data: data | counts)
    rows = "".join(f"{score}.0,{length},{second}.5\r\n" for second in range(40))
    (tmp_path / "0.monitor.csv").write_text(V5_HEADER + rows)

    if frames is None:
        with pytest.raises(ValueError, match="--frame-skip 16"):
            jaxrl.load_agent(path)
    else:
        rules = jaxrl.load_agent(path).protocol
        assert (rules.frame_skip, rules.fire, rules.sticky_probability) == (frames, fire, 0.25)


@pytest.mark.parametrize(
    ("version", "started", "game", "warned"),
    [
        ("1.1.0", 0, "Amidar", True),
        ("1.5.1a8", 1_614_600_000.0, "RoadRunner", True),  # Trained in 2021, and saved again.
        ("1.1.0", 0, "Pong", False),
        ("2.1.0", 1_700_000_000 * 10**9, "Amidar", False),
    ],
)
def test_a_file_from_the_atari_py_era_warns_of_other_roms(
    plain, tmp_path, version, started, game, warned
):
    path = rewritten(plain, tmp_path / "model.zip", data=lambda d: d | {"start_time": started})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("_stable_baselines3_version", version)

    jaxrl.save_agent(jaxrl.load_agent(path, game), tmp_path / "ours.safetensors")

    warnings = jaxrl.load_agent(tmp_path / "ours.safetensors").warnings
    assert ["atari-py" in warning for warning in warnings] == [True] * warned


@pytest.mark.parametrize("algorithm", [sb3.A2C, sb3.DQN, sb3_contrib.QRDQN])
def test_the_file_that_a_refusal_offers_plays_any_policy(tmp_path, algorithm):
    model = build(algorithm, features_extractor_class=LookAlikeCNN)
    with pytest.raises(ValueError, match="from_sb3") as refusal:
        jaxrl.load_agent(saved(model, tmp_path / "ALE-Breakout-v5.zip"), env_options=BOTH_SKIP)
    (tmp_path / "agent.py").write_text(refusal.value.__notes__[0])
    frames = FRAMES

    agent = jaxrl.load_agent(f"{tmp_path}/agent.py:make_agent")

    got, policy, pixels = (
        agent.apply(None, frames, ())[0].logits,
        model.policy,
        torch.tensor(frames),
    )
    if algorithm is sb3.A2C:
        got, want = jax.nn.log_softmax(got), policy.get_distribution(pixels).distribution.logits
    else:
        want = policy.q_net(pixels) if algorithm is sb3.DQN else policy.quantile_net(pixels).mean(1)
    np.testing.assert_allclose(got, want.detach(), atol=1e-5)
    assert (agent.game, agent.temperature) == ("breakout", algorithm is sb3.A2C)
    assert (agent.protocol, agent.observation_shape) == (ON_V5, FRAMES.shape[1:])


@pytest.mark.parametrize(
    "critic",
    [{}, {"enable_critic_lstm": False}, {"enable_critic_lstm": False, "shared_lstm": True}],
)
def test_recurrent_ppo_matches_the_library_and_survives_saving(tmp_path, critic):
    options = {"lstm_hidden_size": 5, "n_lstm_layers": 2, "net_arch": [6], **critic}
    model = build(sb3_contrib.RecurrentPPO, "CnnLstmPolicy", **options)

    jaxrl.save_agent(jaxrl.load_agent(saved(model, tmp_path / "breakout.zip")), tmp_path / "ours")
    agent = jaxrl.load_agent(tmp_path / "ours")

    apply = jax.jit(agent.apply)
    carry, states, starts = agent.initial_carry(1), model._last_lstm_states, torch.zeros(1)
    for frames in FRAMES[:, None]:
        got, carry = apply(agent.params, frames, carry)
        with torch.no_grad():
            action, value, log_policy, states = model.policy(torch.tensor(frames), states, starts)
        np.testing.assert_allclose(got.value, value[0], atol=1e-5)
        chosen = jax.nn.log_softmax(got.logits)[0, action.item()]
        np.testing.assert_allclose(chosen, log_policy.item(), atol=1e-5)
    assert agent.life_clears_carry


@pytest.mark.parametrize(("game", "frames"), [("Breakout", 4), ("SpaceInvaders", 3)])
def test_a_deterministic_id_skips_as_gym_did(game, frames):
    assert emulator_of(game_in_name(f"{game}Deterministic-v4")).frameskip == frames


def test_eighteen_actions_mean_the_full_set_where_the_game_has_fewer(tmp_path):
    path = saved(build(env=Screens(actions=18)), tmp_path / "model.zip")

    assert jaxrl.load_agent(path, "Pong").protocol.full_action_space
    assert not jaxrl.load_agent(path, "Seaquest").protocol.full_action_space


def zoo_run(folder, model, env="BreakoutNoFrameskip-v4", env_kwargs=None, **config):
    """A run's folder, as rl-zoo leaves it."""
    name = env.replace("/", "-")
    (folder / name).mkdir(parents=True)
    (folder / "best_model.zip").write_bytes(model.read_bytes())
    config = {"env_wrapper": [WRAPPER], "frame_stack": 4} | config
    for file, settings in (("args", {"env": env, "env_kwargs": env_kwargs}), ("config", config)):
        (folder / name / f"{file}.yml").write_text(yaml.dump(collections.OrderedDict(settings)))
    return folder


def test_a_zoo_run_gives_the_game_and_rules(plain, tmp_path):
    run = zoo_run(tmp_path, plain, "ALE/Breakout-v5", {"frameskip": 1, "mode": 4})

    agent = jaxrl.load_agent(run)

    rules = agent.protocol
    assert (agent.game, rules.sticky_probability, rules.mode) == ("breakout", 0.25, 4)
    assert (rules.frame_skip, rules.max_noops, rules.restart_each_life) == (4, 30, True)
    assert agent.recipe.colour_at == RECIPES["sb3"].colour_at


def test_a_zoo_run_on_v5_with_a_vector_wrapper_for_its_stack(plain, tmp_path):
    stacking = [{"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 4}}]
    run = zoo_run(tmp_path, plain, "ALE/Breakout-v5", frame_stack=None, vec_env_wrapper=stacking)

    agent = jaxrl.load_agent(run)

    assert (agent.protocol, agent.recipe.stack) == (ON_V5, 4)


def test_settings_may_lie_beside_the_model_as_on_the_hub(plain, tmp_path):
    hub = zoo_run(tmp_path, plain, "BreakoutNoFrameskip-v0") / "BreakoutNoFrameskip-v0"
    (hub / "env_kwargs.yml").write_text("difficulty: 1")
    (tmp_path / "best_model.zip").rename(hub / "a2c-BreakoutNoFrameskip-v0.zip")

    rules = jaxrl.load_agent(hub).protocol

    assert (rules.sticky_probability, rules.difficulty) == (0.25, 1)


def test_settings_of_another_game_are_not_applied(plain, tmp_path):
    zoo_run(tmp_path, plain, "PongNoFrameskip-v0")
    (tmp_path / "a2c_breakout.zip").write_bytes(plain.read_bytes())

    agent = jaxrl.load_agent(tmp_path / "a2c_breakout.zip")

    assert (agent.game, agent.protocol) == ("breakout", PROTOCOLS["sb3"])


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"env_wrapper": [WRAPPER, "mine.Crop"]}, "wrapper Crop"),
        ({"env_wrapper": None}, "does not list AtariWrapper"),
        ({"env_wrapper": [{WRAPPER: {"crop": 3}}]}, "crop"),
        ({"env_wrapper": [{WRAPPER: "frame_skip:1"}]}, "not names with their values"),
        ({"normalize": True}, "VecNormalize"),
        ({"vec_env_wrapper": "mine.VecCrop"}, "wrapper VecCrop"),
        ({"env": "CartPole-v1"}, "wrapper AtariWrapper"),
        ({"env_kwargs": {"obs_type": "grayscale"}}, "obs_type"),
    ],
)
def test_zoo_settings_that_we_cannot_follow_are_refused(plain, tmp_path, settings, named):
    with pytest.raises(ValueError, match=named) as refusal:
        jaxrl.load_agent(zoo_run(tmp_path, plain, **settings))

    assert not refusal.value.__notes__  # No file could honour the reason.


@pytest.mark.parametrize(
    "options", [{"frame_skip": 3}, {"frame_skip": 1}, {"terminal_on_life_loss": False}]
)
def test_pixels_follow_the_wrappers_options(plain, tmp_path, options):
    options = options | {"noop_max": 0, "screen_size": SIZE}
    agent = jaxrl.load_agent(zoo_run(tmp_path, plain, env_wrapper=[{WRAPPER: options}]))
    gym.register_envs(ale_py)
    theirs = DummyVecEnv([lambda: AtariWrapper(gym.make("BreakoutNoFrameskip-v4"), **options)])
    theirs, ours = VecFrameStack(theirs, 4), AtariLanes(agent.game, agent.protocol, agent.recipe, 1)
    seen, lives_lost = theirs.reset(), 0
    ours.start(0, 0)

    for action in np.random.default_rng(0).integers(0, 4, (600, 1)):
        np.testing.assert_array_equal(ours.observations, seen.transpose(0, 3, 1, 2))
        if lives_lost == 2:
            break
        seen = theirs.step(action)[0]
        lives_lost += ours.step(np.array([0]), action).life_lost[0]

    assert lives_lost == 2


@pytest.mark.parametrize("stack_last", [False, True])
def test_normalised_pixels_match_the_librarys(tmp_path, stack_last):
    """rl-zoo stacks frames after it normalises them, so a new stack's zeros stay zeros."""
    env = DummyVecEnv([lambda: Screens((SIZE, SIZE, 1))])
    normalise = VecNormalize(env if stack_last else VecFrameStack(env, 4))
    shape = normalise.obs_rms.mean.shape
    normalise.obs_rms.mean, normalise.obs_rms.var = np.random.default_rng(0).uniform(
        9, 99, (2, *shape)
    )
    normalise.save(tmp_path / "statistics.pkl")
    seen = gym.spaces.Box(-10, 10, FRAMES.shape[1:], np.float32)
    model = build(
        env=gym.wrappers.TransformObservation(Screens(), None, seen), normalize_images=False
    )
    frames = FRAMES * np.uint8([0, 1, 1, 1])[:, None, None]

    agent = jaxrl.load_agent(saved(model, tmp_path / "a.zip"), "Breakout")

    last = frames.transpose(0, 2, 3, 1)
    want = normalise.normalize_obs(last) * (np.float32([0, 1, 1, 1]) if stack_last else 1)
    values = model.policy.predict_values(torch.tensor(want.transpose(0, 3, 1, 2))).detach()
    got = jax.jit(agent.apply)(agent.params, frames, ())[0].value
    np.testing.assert_allclose(got, values[:, 0], atol=1e-4)


def test_a_live_model_brings_its_atari_wrappers():
    gym.register_envs(ale_py)
    options = {"frame_skip": 3, "screen_size": SIZE, "noop_max": 7, "clip_reward": False}
    env = make_atari_env("ALE/Breakout-v5", env_kwargs={"frameskip": 1}, wrapper_kwargs=options)
    model = build(env=VecFrameStack(env, 4)).learn(8)

    agent = jaxrl.Agent.from_sb3(model)

    changes = {"frame_skip": 3, "max_noops": 7, "sticky_probability": 0.25}
    assert (agent.game, agent.protocol) == (
        "breakout",
        dataclasses.replace(PROTOCOLS["sb3"], **changes),
    )
    assert agent.recipe == dataclasses.replace(RECIPES["sb3"], height=SIZE, width=SIZE)
    assert agent.value_meaning == jaxrl.ValueMeaning(gamma=0.9, life_ends_sum=True)
    values = model.policy.predict_values(torch.tensor(FRAMES)).detach()[:, 0]
    np.testing.assert_allclose(agent.apply(None, FRAMES, ())[0].value, values, atol=1e-5)


def test_gymnasiums_wrappers_give_our_pixels_of_that_name(plain, tmp_path):
    gym.register_envs(ale_py)
    theirs = gym.wrappers.AtariPreprocessing(
        gym.make("BreakoutNoFrameskip-v4"), 0, screen_size=SIZE
    )
    theirs = gym.wrappers.FrameStackObservation(theirs, 4)
    agent = jaxrl.Agent.from_sb3(sb3.A2C.load(plain), theirs)
    ours, (seen, _) = agent.env.open(1), theirs.reset()
    ours.start(0, 0)

    for action in np.random.default_rng(0).integers(0, 4, (100, 1)):
        np.testing.assert_array_equal(ours.observations[0], seen)
        seen = theirs.step(action[0])[0]
        ours.step(np.array([0]), action)

    assert agent.recipe == dataclasses.replace(RECIPES["gymnasium"], height=SIZE, width=SIZE)
