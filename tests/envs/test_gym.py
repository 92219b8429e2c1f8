"""Gymnasium's environments and users' own, against Gymnasium's and Stable-Baselines3's loops."""

import importlib.util
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from jaxrl.envs import EnvSpec, env_spec
from jaxrl.errors import InputError
from jaxrl.settings import to_plain
from tests.envs import homemade
from tests.envs.playing import Seen, action_at, episode, play


def plain_episode(spec, lanes, env, seed, shift=0):
    observation, _ = env.reset(seed=seed)
    seen = [Seen(observation.tobytes(), 0.0, False, False)]
    while not (seen[-1].terminated or seen[-1].truncated):
        observation, *rest, _ = env.step(action_at(spec, lanes, 0, len(seen) - 1) + shift)
        seen.append(Seen(observation.tobytes(), *rest))
    return seen


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 3.0}),
        ("MountainCar-v0", {}),
        ("Acrobot-v1", {"max_episode_steps": 30}),
        ("LunarLander-v3", {"continuous": True, "enable_wind": True}),
    ],
)
def test_episode_i_is_gymnasiums_reset_with_seed_i(name, keywords):
    spec = env_spec(name, **keywords)
    with spec.open(1) as lanes:
        for index in (0, 7):
            got = episode(spec, lanes, 0, spec.episode_seed(0, index))
            assert got == plain_episode(spec, lanes, gymnasium.make(name, **keywords), index)


def test_other_seeds_share_no_episode():
    spec = env_spec("CartPole-v1")
    seeds = [spec.episode_seed(seed, index) for seed in range(20) for index in range(50)]
    assert len(set(seeds)) == len(seeds)
    assert 10**9 < min(seeds[50:]) <= max(seeds) < 2**31


@pytest.mark.parametrize("make", [lambda: "Pendulum-v1", lambda: homemade.limited(edge=1e9)])
def test_a_clone_plays_past_the_time_limit_in_a_longer_environment(make):
    spec = env_spec(make())
    longer = spec.with_options({"max_steps": spec.max_steps + 7})
    with spec.open(1) as lanes, longer.open(1) as longer_lanes:
        lanes.start(0, 3)
        play(spec, lanes, [0], steps=spec.max_steps - 2)
        longer_lanes.restore(0, lanes.snapshot(0), 3)
        (future,) = play(spec, longer_lanes, [0], first=spec.max_steps - 2)
        assert future == episode(spec, longer_lanes, 0, 3)[-9:]
    assert [step.truncated for step in future] == [False] * 8 + [True]


def test_a_limit_beneath_a_frame_skip_still_ends_the_episode():
    spec = env_spec(lambda: wrappers.MaxAndSkipObservation(gymnasium.make("Pendulum-v1"), 4))
    with spec.open(1) as lanes:
        assert len(episode(spec, lanes, 0, 0)) == 1 + 200 // 4


@pytest.mark.parametrize("picture", [False, True])
def test_features_are_stable_baselines3s(picture):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    timed = pytest.importorskip("sb3_contrib.common.wrappers").TimeFeatureWrapper
    if picture:
        make, shift = homemade.limited(homemade.Picture, edge=1e9), -1
        spec = env_spec(make, frame_stack=3)
    else:
        make, shift = lambda: timed(gymnasium.make("Pendulum-v1")), 0
        spec = env_spec("Pendulum-v1", time_feature="remaining", frame_stack=3, max_steps=9)
    theirs = vec_env.VecFrameStack(vec_env.DummyVecEnv([make]), 3)
    theirs.seed(4)
    with spec.open(1) as lanes:
        lanes.start(0, 4)
        np.testing.assert_array_equal(lanes.observations, theirs.reset())
        for t in range(6):
            actions = action_at(spec, lanes, 0, t)[None]
            lanes.step(np.array([0]), actions)
            np.testing.assert_array_equal(lanes.observations, theirs.step(actions + shift)[0])


def test_zeros_come_before_elapsed_time_and_a_fill_stands_for_the_past():
    options = {"zeros": 1, "time_feature": "elapsed", "time_scale": 4, "frame_stack": 2}
    spec = env_spec("MountainCar-v0", **options, stack_fill=np.arange(4.0))
    with spec.open(1) as lanes:
        lanes.start(0, 0)
        assert lanes.observations[0, :4].tolist() == [0, 1, 2, 3]
        play(spec, lanes, [0], steps=3)
        assert lanes.observations[0, [2, 3, 6, 7]].tolist() == [0, 0.5, 0, 0.75]
    assert spec.observation_names[3:6] == ["time elapsed at t-1", "position", "velocity"]


def test_other_observations_are_flattened_and_named():
    spec = env_spec(homemade.Goal)
    assert spec.observation_names == ["side[0]", "side[1]", "state[0]", "state[1]"]
    with spec.open(1) as lanes:
        lanes.start(0, 0)
        x = homemade.Goal().reset(seed=0)[0]["state"][0]
        assert lanes.observations[0].tolist() == [x <= 0, x > 0, x, 1]
    with env_spec("FrozenLake-v1").open(1) as lanes:
        lanes.start(0, 0)
        assert lanes.observations[0].tolist() == [1] + [0] * 15


def test_another_environment_keeps_the_agents_features_but_not_its_keywords():
    own = env_spec("CartPole-v1", frame_stack=2, sutton_barto_reward=True, gravity_scale=2)
    assert env_spec("CartPole-v1").in_place_of(own) == own
    assert env_spec("CartPole-v0").in_place_of(own) == env_spec("CartPole-v0", frame_stack=2)


@pytest.mark.parametrize(
    ("name", "played", "is_retired"),
    [
        ("Pendulum-v0", "Pendulum-v1", True),
        ("LunarLander-v2", "LunarLander-v3", True),
        ("Hopper-v2", "Hopper-v4", True),
        ("Pusher-v2", "Pusher-v5", True),
        (" cartpole-V0 ", "CartPole-v0", False),
        ("CartPole", "CartPole-v1", False),
    ],
)
def test_a_retired_id_plays_on_the_nearest_and_says_so(name, played, is_retired):
    spec = env_spec(name)
    assert spec.id == played
    assert any(f"{name} no longer exists" in text for text in spec.notices("auto")) == is_retired


def test_typed_values_are_read_as_the_keywords_own_kind():
    typed = env_spec("FrozenLake-v1", is_slippery="False", max_steps="1e2", frame_stack="2")
    assert typed == env_spec("FrozenLake-v1", is_slippery=False, frame_stack=2)
    assert not typed.has_luck


def test_keywords_reach_the_environment_and_a_result_as_they_were_given():
    got = []

    def make(limits=(0.0, 1.0), **others):
        got.append({"limits": limits, **others})
        return homemade.Walk()

    others = {"goal": (1,), "walls": [(0, 1.0)], "prices": {3: None}, "name": "it's"}
    spec = env_spec(make, limits="(-inf, 2)", **others, env_kwargs={"max_steps": np.int8(3)})
    assert repr(got[0]) == repr({"limits": (-np.inf, 2.0), **others, "max_steps": 3})
    assert EnvSpec.from_plain(to_plain(spec)).keywords == spec.keywords


def test_scales_change_the_physics_as_the_environments_own_settings_do():
    spec = env_spec("Pendulum-v1", gravity_scale=0.5, max_steps=9)
    other = env_spec("Pendulum-v1", g=5.0, max_steps=9)
    with spec.open(1) as lanes, other.open(1) as other_lanes:
        assert episode(spec, lanes, 0, 0) == episode(other, other_lanes, 0, 0)


@pytest.mark.parametrize(
    "name",
    ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3", "BipedalWalker-v3"],
)
def test_every_variation_changes_play(name):
    def played(spec):
        with spec.open(1) as lanes:
            return episode(spec, lanes, 0, 0)

    spec = env_spec(name, max_steps=4)
    assert spec.variations()
    for option, values in spec.variations().items():
        assert played(spec.with_options({option: values[1]})) != played(spec)


@pytest.mark.parametrize("name", ["CartPole-v1", "LunarLander-v3", "Hopper-v5"])
def test_drawing_shows_the_lane_and_changes_nothing(name):
    pytest.importorskip("pygame")
    spec = env_spec(name, max_steps=12)
    with spec.open(2, backend="gymnasium") as lanes:
        expected = episode(spec, lanes, 0, 1)
        lanes.start(0, 1)
        try:
            first = lanes.render(0)
        except InputError as error:
            pytest.skip(str(error))
        play(spec, lanes, [0], steps=8)
        lanes.restore(1, lanes.snapshot(0), 1)
        clone, later = lanes.render(1), lanes.render(0)
        assert play(spec, lanes, [0], first=8) == [expected[9:]]
    assert first.dtype == np.uint8 and first.shape[2] == 3
    assert np.abs(later - clone.astype(int)).max() <= 1 < np.abs(later - first.astype(int)).max()


def test_an_environment_that_does_not_repeat_is_played_but_not_cloned():
    spec = env_spec(homemade.limited(homemade.SharedGenerator, edge=1e9))
    assert not spec.repeats and "does not repeat" in spec.notices("auto")[0]
    with spec.open(2) as lanes:
        lanes.start(0, 0)
        lanes.start(1, 1)
        play(spec, lanes, [0, 1], steps=3)
        with pytest.raises(InputError, match="cannot be cloned"):
            lanes.restore(1, lanes.snapshot(0), 0)


def test_the_fingerprint_of_a_function_follows_what_it_makes():
    prints = [env_spec(homemade.limited(noisy=noisy)).fingerprint() for noisy in (1, 1, 0.9)]
    assert prints[0] == prints[1] != prints[2]


def test_a_function_may_give_a_spec():
    spec = env_spec(lambda g: env_spec("Pendulum-v1", g=g), g=2.0, max_steps=5)
    assert spec == env_spec("Pendulum-v1", g=2.0, max_steps=5)


def test_a_stored_id_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "my_walks.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('MyWalk-v0', 'tests.envs.homemade:Walk', max_episode_steps=9)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    spec = env_spec("my_walks:MyWalk-v0")
    assert (spec.id, spec.max_steps) == ("MyWalk-v0", 9)
    del sys.modules["my_walks"], gymnasium.registry["MyWalk-v0"]
    for stored_id in ("MyWalk-v0", "my_walks:MyWalk-v0"):
        stored = EnvSpec.from_plain(to_plain(spec) | {"id": stored_id})
        with pytest.raises(InputError, match="--env MODULE:"), stored.open(1) as lanes:
            lanes.start(0, 0)
    assert "my_walks" not in sys.modules
    with spec.open(1) as lanes:  # The live spec carries its registration, as to a worker.
        lanes.start(0, 0)
    assert "MyWalk-v0" not in gymnasium.registry


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_files_that_register_one_id_keep_their_own_environments(tmp_path):
    specs = []
    for reward in (1, 2):
        (folder := tmp_path / str(reward)).mkdir()
        (folder / "world.py").write_text(
            "from gymnasium.envs.classic_control import CartPoleEnv\n"
            "class World(CartPoleEnv):\n"
            f"    def step(self, action): return self.state, {reward}, True, False, {{}}\n"
        )
        (folder / "make.py").write_text(
            "import gymnasium\n"
            "gymnasium.register('World-v0', 'world:World', disable_env_checker=True)\n"
            "def make(): return gymnasium.make('World-v0')\n"
        )
        specs.append(env_spec(f"{folder / 'make.py'}:make"))
    del gymnasium.registry["World-v0"]
    for reward, spec in enumerate(specs, 1):
        with spec.open(1) as lanes:
            assert (spec.id, episode(spec, lanes, 0, 0)[1].reward) == ("make(World-v0)", reward)


def test_a_stored_function_must_be_named_anew():
    stored = EnvSpec.from_plain(to_plain(env_spec(homemade.Walk)))
    with pytest.raises(InputError, match=r"--env FILE\.py:Walk"), stored.open(1) as lanes:
        lanes.start(0, 0)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("Hopper-v5", "mujoco", "mujoco"),
        ("LunarLander-v3", "Box2D", "box2d"),
        ("procgen:maze", "envpool", "procgen"),
    ],
)
def test_a_missing_simulator_gets_its_install_command(monkeypatch, name, module, extra):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: None if x == module else find(x))
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        env_spec(name).fingerprint()


def changed(**attributes):
    return type("Changed", (homemade.Walk,), attributes)


ONE = homemade.Walk()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPol-v1", {}, "did you mean 'CartPole-v1'"),
        ("CartPole-v7", {}, "unknown environment"),
        ("Pnog", {}, "did you mean 'pong'"),
        ("no_such_module:Thing-v0", {}, "importing no_such_module failed"),
        ("Pendulum-v1", {"gg": 1}, "did you mean 'g'"),
        ("Hopper-v5", {"ctrl_cost": 1}, "did you mean 'ctrl_cost_weight'"),
        ("Pendulum-v1", {"g": "low"}, "g: expected a finite number"),
        ("Pendulum-v1", {"g": (9, 81)}, "g: expected one value"),
        ("Pendulum-v1", {"g": object()}, "cannot be stored"),
        ("Pendulum-v1", {"friction_scale": 2}, "takes mass_scale or gravity_scale"),
        ("Pendulum-v1", {"mass_scale": 0}, "must be above 0"),
        ("Pendulum-v1", {"max_steps": 1.5}, "max_steps: expected a whole number"),
        ("Pendulum-v1", {"time_feature": "left"}, "unknown choice"),
        ("LunarLander-v3", {"gravity": 5}, "must be between -12 and 0"),
        (homemade.Picture, {"time_feature": "elapsed"}, "need a vector of floats"),
        (changed(action_space=spaces.MultiDiscrete([2, 2])), {}, "actions are MultiDiscrete"),
        (changed(action_space=spaces.Box(0, 3, (1,), int)), {}, "Box of int64"),
        (changed(observation_space=spaces.Dict(goal=spaces.Text(5))), {}, r"\['goal'\] are Text"),
        (changed(observe=lambda self: np.zeros(1)), {}, r"observation of shape \(1,\)"),
        (changed(step=lambda self, action: 1 / 0), {}, "of test_gym.py: ZeroDivisionError"),
        (changed(step=lambda self, action: (0, 0, False, {})), {}, "expected 5, got 4"),
        (lambda: None, {}, "expected one gymnasium.Env from the function, got NoneType"),
        (lambda: gymnasium.make_vec("CartPole-v1"), {}, "got CartPoleVectorEnv"),
        (lambda: ONE, {}, "a new environment each time"),
        (lambda: wrappers.NormalizeReward(homemade.Walk()), {}, "would change the scores"),
        (lambda: wrappers.NormalizeObservation(homemade.Walk()), {}, "statistics anew"),
    ],
)
def test_refusals_name_the_cause(env, options, message):
    with pytest.raises(InputError, match=message):
        env_spec(env, **options).fingerprint()
