"""Control agents in layouts that the reference agents lack, against Stable-Baselines3 itself."""

import collections
import shutil

import gymnasium as gym
import jax
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
import yaml
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import jaxrl

PENDULUM = "Pendulum-v1"
STATES = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def build(algorithm=sb3.A2C, env=PENDULUM, policy="MlpPolicy", options=(), **settings):
    """Briefly trained, and then given weights that make its actions depend on what it sees."""
    on_policy = issubclass(algorithm, sb3.common.on_policy_algorithm.OnPolicyAlgorithm)
    settings |= {"n_steps": 8} if on_policy else {"buffer_size": 32}
    settings |= {"batch_size": 8} if algorithm is not sb3.A2C else {}
    options = {"net_arch": [8], **dict(options)}
    model = algorithm(policy, env, policy_kwargs=options, seed=0, device="cpu", **settings).learn(
        16
    )
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights.normal_(0, 0.4)
    return model


def our_return(agent, **settings):
    return jaxrl.evaluate_agent(agent, samples=1, seed=0, workers=0, values=False, **settings).mean


def their_return(model, env):
    if normalise := sb3.common.vec_env.unwrap_vec_normalize(env):
        normalise.training = False
    env.seed(0)
    return evaluate_policy(model, env, n_eval_episodes=1)[0]


def short(env_id=PENDULUM, **settings):
    return make_vec_env(env_id, env_kwargs={"max_episode_steps": 20}, **settings)


SHORT = {"max_episode_steps": 20}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (sb3.DDPG, {}),
        (sb3.SAC, {"options": {"n_critics": 3, "activation_fn": torch.nn.ELU}}),
        (sb3.PPO, {"use_sde": True, "options": {"squash_output": True, "full_std": False}}),
        (sb3_contrib.RecurrentPPO, {"policy": "MlpLstmPolicy", "options": {"lstm_hidden_size": 4}}),
    ],
)
def test_a_file_its_conversion_and_the_live_model_score_as_in_the_library(
    tmp_path, algorithm, settings
):
    env = short()
    model = build(algorithm, env, **settings)
    model.save(tmp_path / f"{PENDULUM}.zip")

    jaxrl.save_agent(jaxrl.load_agent(tmp_path, env_options=SHORT), tmp_path / "ours")

    want = their_return(model, env)
    assert our_return(jaxrl.load_agent(tmp_path / "ours")) == pytest.approx(want, rel=1e-4)
    assert our_return(jaxrl.Agent.from_sb3(model)) == pytest.approx(want, rel=1e-4)


@pytest.mark.parametrize("stack_last", [False, True])
def test_time_feature_statistics_and_stack_in_either_order(tmp_path, stack_last):
    env = short(wrapper_class=TimeFeatureWrapper)
    env = VecFrameStack(VecNormalize(env), 3) if stack_last else VecNormalize(VecFrameStack(env, 3))
    model = build(env=env)
    model.save(tmp_path / "model.zip")
    model.get_vec_normalize_env().save(tmp_path / "vec_normalize.pkl")

    agent = jaxrl.load_agent(tmp_path, env=PENDULUM, env_options=SHORT)

    want = their_return(model, env)
    assert our_return(agent) == pytest.approx(want, rel=1e-4)
    assert our_return(jaxrl.Agent.from_sb3(model)) == pytest.approx(want, rel=1e-4)
    assert len(agent.assumed) == 2


def in_parts(max_episode_steps=20):
    env = gym.make(PENDULUM, max_episode_steps=max_episode_steps)
    box = gym.spaces.Box
    space = gym.spaces.Dict({"speed": box(-8, 8, (1,)), "angle": box(-1, 1, (2,))})
    return gym.wrappers.TransformObservation(env, lambda x: {"angle": x[:2], "speed": x[2:]}, space)


def as_picture():
    env, space = gym.make(PENDULUM, **SHORT), gym.spaces.Box(0, 255, (44, 40, 3), np.uint8)
    weights = np.random.default_rng(0).uniform(5, 40, space.shape)
    return gym.wrappers.TransformObservation(env, lambda x: np.uint8(abs(x * weights) % 255), space)


@pytest.mark.parametrize(
    ("factory", "policy", "wrap", "options"),
    [
        (in_parts, "MultiInputPolicy", VecNormalize, {}),
        (
            as_picture,
            "CnnPolicy",
            lambda env: env,
            {"features_extractor_kwargs": {"features_dim": 4}},
        ),
    ],
)
def test_dict_and_picture_observations_of_ones_own_environment(
    tmp_path, factory, policy, wrap, options
):
    model = build(sb3.SAC, wrap(make_vec_env(factory)), policy, options)
    if policy == "CnnPolicy":
        for weights in model.policy.parameters():
            weights.data *= 0.2
    model.save(tmp_path / "model.zip")
    if normalise := model.get_vec_normalize_env():
        normalise.save(tmp_path / "stats.pkl")

    agent = jaxrl.load_agent(tmp_path, env=factory)

    want = their_return(model, model.get_env())
    assert our_return(agent) == pytest.approx(want, rel=1e-4)
    assert our_return(jaxrl.Agent.from_sb3(model, factory)) == pytest.approx(want, rel=1e-4)


def test_gsde_noise_has_the_librarys_spread_and_is_held(tmp_path):
    model = build(
        sb3.SAC, use_sde=True, sde_sample_freq=4, train_freq=8, options={"use_expln": True}
    )
    model.save(tmp_path / f"{PENDULUM}.zip")
    agent = jaxrl.load_agent(tmp_path)
    keys = np.random.default_rng(0).integers(0, 2**32, (4000, 2), np.uint32)

    got = jax.jit(agent.apply)(agent.params, STATES[:1].repeat(4000, 0), (), keys)[0].logits

    model.actor(torch.tensor(STATES[:1]))
    want = model.actor.action_dist.distribution
    np.testing.assert_allclose(np.exp(got[0, 1]), want.stddev.item(), rtol=1e-5)
    assert abs(got[:, 2].mean()) < 0.06 and abs(got[:, 2].std() - 1) < 0.05
    assert agent.network.key_steps == 4


@pytest.fixture(scope="module")
def normalised(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("run"), build(env=VecNormalize(short()))
    model.save(folder / "model.zip")
    return folder / "model.zip", model.get_vec_normalize_env()


def scale_of(normalise):
    return pytest.approx((normalise.ret_rms.var + 1e-8) ** -0.5)


def test_missing_or_unclear_statistics_stop_the_run(normalised, tmp_path):
    path, normalise = shutil.copy(normalised[0], tmp_path / f"{PENDULUM}.zip"), normalised[1]
    with pytest.raises(ValueError, match="statistics are missing"):
        jaxrl.load_agent(path)
    with pytest.raises(ValueError, match="this environment has none"):
        jaxrl.Agent.from_sb3(sb3.A2C.load(path), short())
    assert "reward_scale" in jaxrl.load_agent(path, statistics="none").value_meaning.assumed

    for name in ("one.pkl", "two.pkl"):
        normalise.save(tmp_path / name)
    with pytest.raises(ValueError, match=r"one\.pkl and two\.pkl could each be"):
        jaxrl.load_agent(path)
    meaning = jaxrl.load_agent(path, statistics=tmp_path / "two.pkl").value_meaning
    assert meaning.reward_scale == scale_of(normalise)


def test_a_checkpoint_takes_the_statistics_of_its_own_step(normalised, tmp_path):
    path, normalise = normalised
    later = VecNormalize(short())
    normalise.save(tmp_path / "rl_model_vecnormalize_16_steps.pkl")
    later.save(tmp_path / "rl_model_vecnormalize_160_steps.pkl")
    later.save(tmp_path / "vecnormalize.pkl")

    agent = jaxrl.load_agent(shutil.copy(path, tmp_path / "rl_model_16_steps.zip"), env=PENDULUM)

    assert agent.value_meaning.reward_scale == scale_of(normalise)


def test_statistics_of_another_run_are_not_applied(normalised, tmp_path):
    normalised[1].save(tmp_path / "vecnormalize.pkl")
    for algorithm in (sb3.A2C, sb3.TD3):
        model = build(algorithm)
        model.save(tmp_path / "plain.zip")

        assert "statistics" not in jaxrl.load_agent(tmp_path / "plain.zip", env=PENDULUM).params


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "model.zip"
    build().save(path)
    return path


def zoo_run(folder, model, env=PENDULUM, env_kwargs=None, **config):
    shutil.copy(model, folder)
    for name, settings in (("args", {"env": env, "env_kwargs": env_kwargs}), ("config", config)):
        (folder / f"{name}.yml").write_text(yaml.dump(collections.OrderedDict(settings)))
    return folder


def test_a_zoo_runs_keywords_are_kept_unless_the_user_changes_them(plain, tmp_path):
    run = zoo_run(tmp_path, plain, env_kwargs={"g": 3.0}, policy="MlpPolicy")

    assert jaxrl.load_agent(run).env.keywords == {"g": "3.0"}
    assert jaxrl.load_agent(run, env=PENDULUM).env.keywords == {"g": "3.0"}
    assert jaxrl.load_agent(run, env_options={"g": 5.0}).env.keywords == {"g": "5.0"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env_wrapper": "rl_zoo3.wrappers.HistoryWrapper"}, "wrapper HistoryWrapper"),
        ({"frame_stack": 2}, r"shape \[3\], but Pendulum-v1 gives \[6\]"),
        ({"normalize": True}, "statistics are missing"),
        ({"env": "MountainCarContinuous-v0"}, r"gives \[2\]"),
        ({"env": "Mine-v0"}, "unknown environment 'Mine-v0'.*--env"),
        ({"env": "this:Pendulum-v1"}, "name it with --env"),  # It would import a module.
    ],
)
def test_settings_that_we_cannot_follow_are_refused(plain, tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        jaxrl.load_agent(zoo_run(tmp_path, plain, **settings))

    assert not refusal.value.__notes__


def test_rescaled_actions_are_refused(tmp_path):
    build(env=gym.wrappers.RescaleAction(gym.make(PENDULUM), -1, 1)).save(tmp_path / "model.zip")

    with pytest.raises(ValueError, match="other bounds"):
        jaxrl.load_agent(tmp_path, env=PENDULUM)


@pytest.mark.parametrize(
    ("name", "beside"),
    [
        ("ppo-Pendulum-v1.zip", {}),
        ("ppo_pendulum-v1.zip", {}),
        ("Pendulum-v0_1/best_model.zip", {}),
        ("try-v2.zip", {"0.monitor.csv": '#{"t_start": 1.0, "env_id": "Pendulum-v1"}\r\n'}),
        ("model.zip", {"README.md": "---\ntags:\n- Pendulum-v1\n---\n"}),
    ],
)
def test_the_environment_is_found_in_the_path_or_beside_it(plain, tmp_path, name, beside):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    for file, text in beside.items():
        (tmp_path / file).write_text(text)

    assert jaxrl.load_agent(shutil.copy(plain, tmp_path / name)).env.id == PENDULUM


def test_a_live_agent_follows_training_and_its_statistics():
    env = VecNormalize(short())
    model = build(env=env)
    agent = jaxrl.Agent.from_sb3(model)
    before = our_return(agent)

    model.learn(16)

    assert our_return(agent) == pytest.approx(their_return(model, env), rel=1e-4) != before


def test_humanoid_gets_zeros_for_forces_that_it_never_saw(tmp_path):
    env = VecNormalize(make_vec_env("Humanoid-v4"))
    build(env=env).save(tmp_path / "Humanoid-v3.zip")
    env.obs_rms.mean[292:], env.obs_rms.var[292:] = 0, 1e-10
    env.save(tmp_path / "vecnormalize.pkl")
    seen = np.ones((2, 376), np.float32)
    seen[0, 292:] = 0

    agent = jaxrl.load_agent(tmp_path)

    first, second = jax.jit(agent.apply)(agent.params, seen, ())[0].logits
    np.testing.assert_array_equal(first, second)
