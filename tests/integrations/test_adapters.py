"""Each adapter, with the library that it is for."""

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from jaxrl import InputError
from jaxrl.atari import VectorEnv, make
from jaxrl.integrations import envpool
from jaxrl.integrations import gymnasium as ids
from tests.compiling import quick_compilation  # noqa: F401
from tests.console.twins import needs_native

ACTIONS = np.random.default_rng(0).integers(4, size=(60, 2), dtype=np.int32)
gymnasium.register_envs(ids)


@pytest.mark.parametrize(
    "options",
    [
        {"episodic_life": True, "reward_clip": True, "seed": 3},
        {"max_episode_steps": 60, "stack_num": 2, "frame_skip": 3, "noop_max": 7, "mode": 4},
        {"use_fire_reset": False, "gray_scale": False, "img_height": 64, "img_width": 48},
        {"full_action_space": True, "repeat_action_probability": 0.25, "difficulty": 1},
    ],
)
def test_envpools_options_mean_the_same(options):
    libraries = envpool, pytest.importorskip("envpool")
    pools = [each.make("Breakout-v5", env_type="gym", num_envs=2, **options) for each in libraries]
    assert pools[0].action_space == pools[1].action_space
    assert pools[0].observation_space == pools[1].observation_space
    for pool in pools:
        pool.async_reset()
    for actions in [None, *ACTIONS]:
        if actions is not None:
            for pool in pools:
                pool.send(actions, np.arange(2, dtype=np.int32))
        (ours, *got, info), (theirs, *want, their_info) = (pool.recv() for pool in pools)
        assert np.array_equal(ours[~got[1]], theirs[~got[1]])
        np.testing.assert_equal((got, info), (want, {key: their_info[key] for key in info}))


def test_the_lines_of_cleanrls_envpool_script_run():
    envs = envpool.make("Pong-v5", env_type="gym", num_envs=2, episodic_life=True, seed=1)
    envs.num_envs = 2
    envs.single_action_space = envs.action_space
    envs.single_observation_space = envs.observation_space
    envs = gymnasium.Wrapper(envs)
    assert isinstance(envs.action_space, gymnasium.spaces.Discrete)
    assert envs.reset()[0].shape == envs.step(ACTIONS[0])[0].shape == (2, 4, 84, 84)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"num_envs": 4, "batch_size": 2}, "batch_size"), ({"reward_clips": True}, "reward_clips")],
)
def test_envpool_options_that_cannot_be_kept_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        envpool.make_gymnasium("Pong-v5", **options)


def test_gymnasium_makes_and_accepts_the_ids():
    env = gymnasium.make("jaxrl/MsPacman-v0", protocol="dopamine", render_mode="rgb_array")
    check_env(env.unwrapped)
    envs = gymnasium.make_vec("jaxrl/MsPacman-v0", 2, protocol="dopamine")
    assert isinstance(envs, VectorEnv)
    env.reset(seed=6), envs.reset(seed=5)
    for actions in ACTIONS:
        got, want = env.step(actions[1]), envs.step(actions)
    np.testing.assert_array_equal(got[0], want[0][1])


def test_one_game_goes_on_after_a_lost_life():
    env, lives = gymnasium.make("jaxrl/Breakout-v0", episodic_life=True), []
    for seed in [0, *[None] * 5]:
        lives.append(env.reset(seed=seed)[1]["lives"])
        while not env.step(1)[2]:
            pass
    assert lives == [5, 4, 3, 2, 1, 5]


@needs_native
def test_gymnaxs_wrappers_count_its_episodes():
    wrappers = pytest.importorskip("gymnax.wrappers")
    from jaxrl.integrations import gymnax

    env, params = gymnax.make("SpaceInvaders", reward_clip=True)
    env, params = wrappers.LogWrapper(env), params.replace(max_steps_in_episode=150)
    key, actions = jax.random.key(0), np.tile(ACTIONS[:, 0], 3)

    def advance(state, action):
        observation, state, *_, info = env.step(key, state, action, params)
        return state, (observation, info)

    first, state = env.reset(key, params)
    assert env.observation_space(params).contains(first) and env.action_space(params).n == 6
    observations, info = jax.device_get(jax.lax.scan(advance, state, actions)[1])

    plain = make("SpaceInvaders")
    state, rewards = plain.reset(key), []
    for action in actions[:150]:
        state = plain.step(state, action)
        rewards.append(float(state.reward))
    assert np.flatnonzero(info["returned_episode"]).tolist() == [149] and info["truncated"][149]
    assert info["returned_episode_returns"][149] == np.count_nonzero(rewards) > 0
    assert info["score"][149] == sum(rewards) and not observations[149, ..., :3].any()
    last = state.observation.transpose(1, 2, 0)
    np.testing.assert_array_equal(info["final_observation"][149], last)
