"""The quick path against Gymnasium's own steps, bit for bit."""

import gymnasium
import numpy as np
import pytest

from jaxrl.envs import env_spec, mujoco_robots
from jaxrl.errors import InputError
from tests.envs.playing import episode, play

mujoco = pytest.importorskip("mujoco")
pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date")

ROBOTS = ("Hopper", "Walker2d", "HalfCheetah", "Ant", "Humanoid", "Swimmer")
POSITIONS = {"exclude_current_positions_from_observation": False}
CASES = [
    *((f"{robot}-v{version}", {}) for robot in ROBOTS for version in (4, 5)),
    ("Hopper-v4", {"terminate_when_unhealthy": False, "healthy_reward": 0.3, **POSITIONS}),
    ("Hopper-v5", {"healthy_state_range": (-3, 3), "healthy_z_range": (0.1, np.inf)}),
    ("Walker2d-v5", {"terminate_when_unhealthy": False, "forward_reward_weight": 1.7}),
    ("Ant-v4", {"use_contact_forces": True, "healthy_z_range": (0.5, 1.0)}),
    ("Ant-v5", {"include_cfrc_ext_in_observation": False, "main_body": 2, "frame_skip": 3}),
    ("Humanoid-v5", {"include_cvel_in_observation": False, "contact_cost_range": (0, 0.01)}),
]


@pytest.fixture(autouse=True)
def away_from_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Gymnasium's own HalfCheetah leaves a log there.


@pytest.mark.parametrize(("name", "keywords"), CASES)
def test_the_quick_path_equals_gymnasium(name, keywords):
    spec, rng = env_spec(name, **keywords), np.random.default_rng(0)
    envs = [gymnasium.make(name, **keywords) for _ in range(3)]
    with spec.open(3, threads=2, backend="mujoco") as lanes:
        for lane, env in enumerate(envs):
            lanes.start(lane, lane)
            np.testing.assert_array_equal(lanes.observations[lane], env.reset(seed=lane)[0])
        for t in range(50):
            chosen = rng.permutation(3)[: rng.integers(1, 4)]
            actions = rng.uniform(-1.2, 1.2, (len(chosen), spec.actions.size)).astype(np.float32)
            step = lanes.step(chosen, actions)
            for row, lane in enumerate(chosen):
                observation, reward, terminated, _, _ = envs[lane].step(actions[row])
                assert lanes.observations[lane].tolist() == observation.tolist()
                assert (step.rewards[row], step.terminated[row]) == (reward, terminated)
                if terminated:
                    lanes.start(lane, t)
                    envs[lane].reset(seed=t)


@pytest.mark.parametrize("name", ["Walker2d-v4", "Ant-v5", "Humanoid-v5"])
def test_a_clone_passes_between_the_backends(name):
    spec = env_spec(name, max_steps=14, friction_scale=0.5)
    with spec.open(1, backend="mujoco") as quick, spec.open(1, backend="gymnasium") as plain:
        expected = episode(spec, plain, 0, 2)[7:]
        for source, target in ((quick, plain), (plain, quick)):
            source.start(0, 2)
            play(spec, source, [0], steps=6)
            target.restore(0, source.snapshot(0), 2)
            assert play(spec, target, [0], first=6) == [expected]


def test_scales_equal_a_model_that_was_written_so(tmp_path):
    original = gymnasium.make("Hopper-v5").unwrapped.fullpath
    model = mujoco.MjSpec.from_file(original)
    model.option.gravity *= 0.5
    for geom in model.geoms:
        geom.density *= 2
        geom.friction *= 0.25
    (tmp_path / "heavy.xml").write_text(model.to_xml())
    written = env_spec("Hopper-v5", xml_file=str(tmp_path / "heavy.xml"))
    scaled = env_spec("Hopper-v5", mass_scale=2, friction_scale=0.25, gravity_scale=0.5)
    rewards = []
    for spec in (written, scaled):
        with spec.open(1) as lanes:
            rewards.append([step.reward for step in episode(spec, lanes, 0, 0)])
    np.testing.assert_allclose(*rewards, atol=1e-4)


def test_a_robot_that_gymnasium_has_changed_takes_the_plain_path(monkeypatch):
    spec = env_spec("Swimmer-v5", max_steps=5)
    with spec.open(1) as lanes:
        expected = episode(spec, lanes, 0, 0)
    monkeypatch.setattr(mujoco_robots.Swimmer, "cost", lambda *_: 0)
    with spec.open(1) as lanes:
        assert episode(spec, lanes, 0, 0) == expected
    with pytest.raises(InputError, match="use --backend gymnasium"):
        spec.open(1, backend="mujoco")


def test_only_the_six_robots_as_they_come_have_the_quick_path():
    assert env_spec("Hopper-v5").choose_backend("auto") == "mujoco"
    wrapped = env_spec(lambda: gymnasium.wrappers.ClipReward(gymnasium.make("Hopper-v5"), 0, 1))
    for spec in (wrapped, env_spec("Reacher-v5")):
        with pytest.raises(InputError, match="its backend is gymnasium"):
            spec.choose_backend("mujoco")


def test_mujocos_timers_run_again_afterwards_and_no_log_is_left(tmp_path):
    with env_spec("HalfCheetah-v5").open(1):
        env = gymnasium.make("Hopper-v5").unwrapped
    mujoco.mj_step(env.model, env.data)
    assert env.data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration > 0
    assert not list(tmp_path.iterdir())


def test_dimensions_are_named_as_in_gymnasiums_manual():
    hopper, ant = env_spec("Hopper-v5"), env_spec("Ant-v4", **POSITIONS)
    assert hopper.action_names == ["thigh", "leg", "foot"]
    assert hopper.observation_names[:2] == ["height", "torso angle"]
    assert hopper.observation_names[5:7] == ["x velocity", "z velocity"]
    assert ant.observation_names[:4] == ["x", "y", "height", "orientation w"]
    assert env_spec("InvertedPendulum-v5").observation_names[1:3] == ["pole angle", "cart velocity"]
    assert env_spec("Reacher-v5").observation_names[0] == "observation[0]"
