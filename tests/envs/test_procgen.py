"""Procgen against EnvPool's own loop."""

import cv2
import numpy as np
import pytest

from jaxrl.envs import env_spec
from jaxrl.envs.procgen import TIME_LIMITS
from jaxrl.errors import InputError
from tests.envs.playing import action_at, episode, skip_without_procgen

envpool = skip_without_procgen()


def test_an_episode_is_envpools_on_that_level():
    spec = env_spec("procgen:Starpilot", distribution_mode="easy", start_level=7, num_levels=1)
    pool = envpool.make_gymnasium("StarpilotEasy-v0", start_level=7, num_levels=1)
    with spec.open(1) as lanes:
        first, *steps = episode(spec, lanes, 0, 3)
        assert first.observation == pool.reset()[0].tobytes()
        for t, step in enumerate(steps):
            picture, reward, terminated, _, _ = pool.step(action_at(spec, lanes, 0, t)[None])
            assert (step.reward, step.terminated) == (reward, terminated)
            assert step.terminated or step.observation == picture.tobytes()
    assert steps[-1].terminated and sum(step.reward for step in steps) > 0


def test_a_missing_qt_gets_its_install_command(monkeypatch):
    monkeypatch.delattr("envpool.procgen.ProcgenEnvSpec")
    monkeypatch.setattr("envpool.procgen._PROCGEN_IMPORT_ERROR", ImportError("libQt5Gui.so.5"))
    with pytest.raises(InputError, match="apt install libqt5gui5"):
        env_spec("procgen:maze").open(1)


def test_time_limits_are_envpools():
    for game, limit in TIME_LIMITS.items():
        assert envpool.make_spec(f"{game.capitalize()}Hard-v0").config.max_episode_steps == limit
    assert env_spec("procgen:maze", max_steps=9999).max_steps == 500


def test_a_game_ends_at_its_own_limit_even_if_the_spec_is_lengthened():
    with env_spec("procgen:maze").lengthened(50).open(1) as lanes:
        lanes.start(0, 0)
        steps = [lanes.step(np.array([0]), np.array([4])) for _ in range(500)]
    assert [bool(step.truncated[0]) for step in steps] == [False] * 499 + [True]
    assert not steps[-1].terminated[0]


def test_levels_are_drawn_from_the_range():
    def levels(**options):
        spec = env_spec("procgen:coinrun", **options)
        return {spec.level(spec.episode_seed(0, index)) for index in range(100)}

    assert levels(start_level=10, num_levels=5) == set(range(10, 15))
    assert len(levels()) == 100 and min(levels()) > 200
    assert min(levels(start_level=2**31 - 9)) == 2**31 - 9


def test_pictures_for_the_original_tvf_code():
    plain = env_spec("procgen:coinrun", max_steps=3)
    spec = plain.with_options({"colour": "yuv", "time_channel": 10, "action_mark": True})
    with plain.open(1) as plain_lanes, spec.open(1) as lanes:
        episode(plain, plain_lanes, 0, 0)
        episode(spec, lanes, 0, 0)
        yuv = cv2.cvtColor(plain_lanes.observations[0].transpose(1, 2, 0), cv2.COLOR_RGB2YUV)
        expected = np.dstack([yuv, np.full((64, 64), 76, np.uint8)])
        action = action_at(spec, lanes, 0, 2)
        expected[4 * action : 4 * action + 4, :4] = 255
        np.testing.assert_array_equal(lanes.observations[0], expected.transpose(2, 0, 1))
        np.testing.assert_array_equal(lanes.render(0), plain_lanes.render(0))
    assert env_spec("procgen:maze").in_place_of(spec).observation == spec.observation


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("procgen:coinrn", {}, "did you mean 'coinrun'"),
        ("procgen:coinrun", {"difficulty": "memory"}, "only for caveflyer"),
        ("procgen:coinrun", {"levels": 3}, "did you mean 'num_levels'"),
        ("procgen:coinrun", {"start_level": 5, "num_levels": 2**31}, "must be at most"),
    ],
)
def test_refusals_name_the_cause(name, options, message):
    with pytest.raises(InputError, match=message):
        env_spec(name, **options)
