import dataclasses

import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl import InputError
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.atari.randomness import SeededRandomness

sb3 = pytest.importorskip("stable_baselines3")

from stable_baselines3.common import env_util, logger, monitor, vec_env  # noqa: E402
from stable_baselines3.common.atari_wrappers import NoopResetEnv  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402

from jaxrl.integrations.sb3 import EvalCallback, make_atari_env  # noqa: E402

SEED = 7


def wrappers(name, protocol, **options):
    """Stable-Baselines3's own, just loaded, with the no-ops that we draw."""
    import ale_py  # noqa: F401

    envs = env_util.make_atari_env(name, seed=SEED, **options)
    inner = envs.envs[0]
    while not isinstance(inner, NoopResetEnv):
        inner = inner.env
    inner.override_num_noops = SeededRandomness(protocol, SEED).noops(0)
    return vec_env.VecTransposeImage(vec_env.VecFrameStack(envs, 4))


@pytest.mark.parametrize(
    ("game", "wrapper"),
    [
        ("Breakout", {}),
        ("MsPacman", {"clip_reward": False}),
        pytest.param("Asteroids", {}, marks=pytest.mark.slow),
        pytest.param("SpaceInvaders", {"terminal_on_life_loss": False}, marks=pytest.mark.slow),
    ],
)
def test_a_whole_game_equals_the_wrappers(game, wrapper):
    name = f"{game}NoFrameskip-v4"
    ours = make_atari_env(name, seed=SEED, wrapper_kwargs=wrapper, n_stack=4)
    theirs = wrappers(name, ours.rules.protocol, wrapper_kwargs=wrapper)
    assert ours.observation_space == theirs.observation_space
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for action in np.random.default_rng(0).integers(ours.action_space.n, size=(5000, 1)):
        (seen, *got, (info,)), (shown, *want, (their_info,)) = (
            ours.step(action),
            theirs.step(action),
        )
        np.testing.assert_equal(got, want)
        if "episode" in their_info:  # Its last picture may be stale, and its next game is another.
            break
        assert np.array_equal(seen, shown)
        np.testing.assert_equal(info, {key: their_info[key] for key in info})
        assert ("terminal_observation" in info) == got[1]
    assert [info["episode"][key] for key in "rl"] == [their_info["episode"][key] for key in "rl"]


def test_it_plays_the_sb3_protocol_with_or_without_its_own_stack():
    stacked = make_atari_env("BreakoutNoFrameskip-v4", 2, SEED, n_stack=4)
    single = vec_env.VecFrameStack(make_atari_env("Breakout", 2, SEED), 4)
    assert stacked.rules[1:] == (PROTOCOLS["sb3"], RECIPES["sb3"])
    lanes, seed = AtariLanes(*stacked.rules, 2), SEED + 1
    stacked.reset(), single.reset(), lanes.start(1, seed)
    for actions in np.random.default_rng(0).integers(4, size=(300, 2)):
        if lanes.step([1], actions[1:]).terminated[0]:
            lanes.start(1, seed := seed + 2)
        seen = stacked.step(actions)[0]
        assert np.array_equal(seen[1], lanes.observations[1])
        assert np.array_equal(seen, single.step(actions)[0].transpose(0, 3, 1, 2))
    assert seed > SEED + 1


def test_stable_baselines_trains_evaluates_and_reads_the_monitor(tmp_path):
    envs = make_atari_env("ALE/Breakout-v5", 2, monitor_dir=tmp_path, n_stack=4)
    assert envs.rules.protocol == dataclasses.replace(
        PROTOCOLS["sb3"], sticky_probability=0.25, frame_skip=16, inner_frame_skip=4
    )
    small = {"features_extractor_kwargs": {"features_dim": 8}}
    model = sb3.A2C("CnnPolicy", envs, policy_kwargs=small, seed=0).learn(10)
    agent = jaxrl.Agent.from_sb3(model)
    assert (agent.game, agent.protocol, agent.recipe) == envs.rules
    scores, _ = evaluate_policy(model, envs, 2, deterministic=False, return_episode_rewards=True)
    assert envs.render().shape == (420, 160, 3)
    envs.close()
    assert len(scores) == 2 and set(scores) <= set(monitor.load_results(tmp_path).r)


def test_the_callback_logs_score_and_bias_and_keeps_the_best_model(tmp_path):
    model = sb3.A2C("MlpPolicy", "CartPole-v1", learning_rate=0.01, gamma=0.9, seed=0)
    model.set_logger(logger.configure(str(tmp_path), ["csv"]))
    folder, settings = tmp_path / "best", {"samples": 4, "temperature": 1}
    callback = EvalCallback(eval_freq=40, best_model_save_path=folder, **settings)
    model.learn(120, callback)

    rows = pd.read_csv(tmp_path / "progress.csv").dropna(subset="eval/mean_reward")
    assert rows["time/total_timesteps"].tolist() == [40, 80, 120]
    best = rows.loc[rows["eval/mean_reward"].idxmax()]
    assert rows["eval/mean_reward"].nunique() > 1
    audit = jaxrl.audit_values(jaxrl.load_agent(folder, env="CartPole-v1"), **settings)
    assert audit.result.mean == best["eval/mean_reward"] == callback.best_mean_reward
    assert audit.summary["rows"][0]["bias"] == pytest.approx(best["eval/value_bias"], abs=1e-4)


def test_what_cannot_be_kept_is_refused():
    with pytest.raises(InputError, match="at random"):
        make_atari_env("Pong-v4")
    with pytest.raises(InputError, match="noop_maks"):
        make_atari_env("Pong", wrapper_kwargs={"noop_maks": 1})
