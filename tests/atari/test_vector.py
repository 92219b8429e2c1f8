import dataclasses
import functools
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from jaxrl import InputError
from jaxrl.atari import PROTOCOLS, VectorEnv, make
from jaxrl.cores import usable_cores
from tests.console.twins import needs_native

ACTIONS = np.random.default_rng(0).integers(4, size=(400, 3))


@pytest.mark.parametrize("training", [False, True])
def test_first_episodes_are_envpools(training):
    envpool = pytest.importorskip("envpool")
    options = {"num_envs": 3, "seed": 11, "episodic_life": training, "reward_clip": training}
    theirs = envpool.make("Breakout-v5", env_type="gymnasium", **options)
    ours = VectorEnv("Breakout-v5", **options)
    np.testing.assert_array_equal(ours.reset()[0], theirs.reset()[0])
    first, endings = np.ones(3, bool), 0
    for actions in ACTIONS:
        got, want = ours.step(actions), theirs.step(actions)
        # No agent acts on a terminal observation, and those differ: see docs/environment.md.
        seen = first & ~got[2]
        np.testing.assert_array_equal(got[0][seen], want[0][seen])
        for part in (1, 2, 3):
            np.testing.assert_array_equal(got[part][first], want[part][first])
        for key in ("reward", "lives", "terminated", "elapsed_step"):
            np.testing.assert_array_equal(got[4][key][first], want[4][key][first])
        endings += got[2][first].sum()
        first &= ~got[4]["terminated"]
    assert not first.any() and endings == (15 if training else 3)


def test_gymnasiums_wrappers_count_its_episodes():
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(VectorEnv("Breakout", 3))
    observations, _ = envs.reset(seed=0)
    assert observations in envs.observation_space and ACTIONS[0] in envs.action_space
    points, scores = np.zeros(3), []
    for actions in ACTIONS:
        _, rewards, over, _, info = envs.step(actions)
        points += rewards
        if over.any():
            np.testing.assert_array_equal(info["episode"]["r"][over], points[over])
            scores += points[over].tolist()
            points[over] = 0
    assert len(scores) > 3 and any(scores)


def test_a_clone_goes_on_alike_through_resets_and_a_seed_changes_it():
    envs, other = (VectorEnv("Breakout", 3, protocol="dopamine", episodic_life=True) for _ in "ab")
    envs.reset(seed=[5, 9, 2])
    for actions in ACTIONS[:100]:
        observations = envs.step(actions)[0]
    saved = pickle.loads(pickle.dumps(envs.clone()))
    want = [envs.step(actions) for actions in ACTIONS[100:300]]
    assert any(step[4]["terminated"].any() for step in want[:-1])
    np.testing.assert_array_equal(other.restore(saved), observations)
    np.testing.assert_equal([other.step(actions) for actions in ACTIONS[100:300]], want)
    other.restore(saved, seed=100)
    assert not np.array_equal([other.step(a)[0] for a in ACTIONS[100:120]][-1], want[19][0])


class OneGame(gymnasium.Env):
    """The slow way: a game of its own for Gymnasium's `SyncVectorEnv` to reset."""

    def __init__(self, lane):
        self.game, self.seed, self.goes_on = (
            VectorEnv("Breakout", episodic_life=True),
            lane - 3,
            False,
        )
        self.action_space = self.game.single_action_space
        self.observation_space = self.game.single_observation_space

    def reset(self, seed=None, options=None):
        if self.goes_on:
            return self.game.step([0])[0][0], {}
        self.seed += 3
        return self.game.reset(seed=self.seed)[0][0], {}

    def step(self, action):
        *results, info = self.game.step([action])
        self.goes_on = results[2][0] and not info["terminated"][0]
        return *(each[0] for each in results), {"lives": info["lives"][0]}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_way_of_resetting_is_gymnasiums(mode):
    ours = VectorEnv("Breakout", 3, episodic_life=True, autoreset_mode=mode.value)
    makers = [functools.partial(OneGame, lane) for lane in range(3)]
    theirs, games = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode), 0
    np.testing.assert_array_equal(ours.reset()[0], theirs.reset()[0])
    for actions in ACTIONS[:330]:
        (*got, info), (*want, their_info) = ours.step(actions), theirs.step(actions)
        assert all(map(np.array_equal, got, want))
        games += info["terminated"].sum()
        ended = got[2] | got[3]
        assert ("final_obs" in info) == ("final_obs" in their_info)
        if "final_obs" in info:
            np.testing.assert_equal(*(list(each["final_obs"]) for each in (info, their_info)))
            lives = (each["final_info"]["lives"][ended] for each in (info, their_info))
            np.testing.assert_array_equal(*lives)
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(InputError, match="reset_mask"):
                ours.step(actions)
            firsts = (each.reset(options={"reset_mask": ended})[0] for each in (ours, theirs))
            np.testing.assert_array_equal(*firsts)
    assert games >= 2 and ours.metadata["autoreset_mode"] is mode


def test_another_backend_plays_alike():
    rules = dataclasses.replace(PROTOCOLS["envpool"], step_cap=40)
    options = {"protocol": rules, "recipe": "ram", "episodic_life": True, "seed": -2}
    pools = [VectorEnv("Breakout", 3, backend=name, **options) for name in ("auto", "ale")]
    np.testing.assert_equal(*(pool.reset() for pool in pools))
    np.testing.assert_equal(*([pool.step(actions) for actions in ACTIONS[:50]] for pool in pools))


def test_seeds_can_be_left_to_chance_or_to_each_copy():
    def seeds(envs, **options):
        envs.reset(**options)
        return envs.clone().seeds

    assert seeds(VectorEnv("Pong", 2, seed=None)) != seeds(VectorEnv("Pong", 2, seed=None))
    envs = VectorEnv("Pong", 3)
    assert seeds(envs, seed=[None, 70, None]) == (0, 70, 2)
    mask = np.array([True, False, True])
    assert seeds(envs, seed=[None, 1, 90], options={"reset_mask": mask}) == (3, 70, 90)


@needs_native
@pytest.mark.parametrize(("backend", "recipe"), [("native", "ram"), ("ale", "ram"), ("ale", "sb3")])
def test_render_gives_each_screen(backend, recipe):
    envs = VectorEnv("Pong", 2, recipe=recipe, backend=backend, render_mode="rgb_array")
    envs.reset(seed=4)
    envs.step([2, 3])
    env = make("Pong", "envpool")
    np.testing.assert_array_equal(envs.render()[1], env.render(env.step(env.reset(5), 3)))


@needs_native
@pytest.mark.skipif(sys.platform != "linux" or usable_cores() < 2, reason="it counts threads")
def test_close_ends_the_threads():
    script = """if True:
        import os, time, jaxrl.atari
        envs = jaxrl.atari.VectorEnv("Pong", 4, threads=2)
        count = lambda: len(os.listdir("/proc/self/task"))
        before = count()
        envs.reset(), envs.step([0] * 4)
        during = count()
        envs.close(), time.sleep(0.1)  # Linux lists a joined thread for a moment longer.
        print(during - before, count() - before)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 0\n"


def test_mistakes_are_named():
    envs = VectorEnv("Breakout", 3)
    with pytest.raises(InputError, match="call reset"):
        envs.step([0, 0, 0])
    envs.reset()
    for call, cause in [
        (lambda: envs.step([0, 0]), "give 3 actions"),
        (lambda: envs.step([0, 0, 4]), "actions are 0 to 3"),
        (lambda: envs.reset(seed=[1, 2]), "one seed, or 3"),
        (lambda: envs.reset(seed="1"), "seeds are integers"),
        (lambda: envs.reset(options={"reset_mask": [0, 2, 1]}), "3 booleans"),
        (lambda: envs.reset(options={"mask": 1}), "only option"),
        (lambda: VectorEnv("Pong", autoreset_mode="Same"), "SameStep"),
        (lambda: VectorEnv("Breakout", 2).restore(envs.clone()), "not a clone of 2"),
        (lambda: VectorEnv("Pong", 3).restore(envs.clone()), "another game"),
        (lambda: envs.close() or envs.step([0, 0, 0]), "closed"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
