import functools

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from jaxrl.studies.shift import Family, endless, optimal_q, render, worlds
from jaxrl.studies.shift.layouts import Layout
from tests.studies.shift import slow

DISTRACTED = {"width": 5, "height": 4, "color_distraction": True, "density": (0, 0)}


def test_v2_moves_in_the_direction_of_the_action_and_forgets_its_heading():
    move = functools.partial(worlds.move, Family(game="RandDistShift-v2"), np.int32([0, 3]), 3)

    positions, headings = jax.jit(jax.vmap(move))(np.arange(4))

    assert positions.tolist() == [[1, 3], [0, 4], [0, 3], [0, 2]]
    assert headings.tolist() == [0] * 4


def test_the_key_worlds_values_follow_from_the_lengths_of_its_routes():
    family = Family(game="KeyRandDistShift-v3", width=5, height=4)
    lava = np.zeros((5, 4), bool)
    lava[1, :3] = lava[3, 1:] = True
    goal, key = np.int32([4, 3]), np.int32([2, 1])
    layout = Layout(lava, np.int32([0, 0]), np.int32(0), goal, key, np.True_)

    values = np.max(jax.jit(optimal_q, static_argnums=0)(family, layout, gamma=0.9), axis=-1)

    def moves(source, target):
        return slow.distances(lava[None], np.int32([source]), np.int32([target]))[0]

    for cell in map(tuple, np.argwhere(~lava)):
        to_key, to_goal = moves(cell, key), moves(cell, goal)
        assert values[1][cell] == pytest.approx([0.5 * 0.9 ** (to_goal - 1) * (to_goal > 0)] * 4)
        if to_key:
            want = 0.5 * 0.9 ** (to_key - 1) * (1 + 0.9 ** moves(key, goal))
            assert values[0][cell] == pytest.approx([want] * 4)
    assert not values[:, lava].any()


def test_endless_worlds_start_every_episode_on_a_layout_not_used_before():
    family = Family(width=10, height=10)

    def one_step(batch, actions):
        batch, reached, _ = endless.step(family, batch, actions)
        return batch, (reached, batch.states)

    def play(actions):
        return jax.lax.scan(one_step, endless.start(family, jax.random.key(0), 8), actions)[1]

    actions = np.random.default_rng(0).integers(4, size=(400, 8))
    reached, following = jax.device_get(jax.jit(play)(actions))

    ended = reached.ended
    assert ended.sum() > 130  # Enough to use up two stocks.
    assert len({lava.tobytes() for lava in following.layout.lava[ended]}) == ended.sum()
    assert not following.steps[ended].any() and not following.ended.any()
    assert (following.position == following.layout.start)[ended].all()
    for before, after in zip(jax.tree.leaves(reached), jax.tree.leaves(following), strict=True):
        np.testing.assert_array_equal(before[~ended], after[~ended])


def make(**options):
    return gymnasium.make("RandDistShift-v3", **DISTRACTED, **options)


@pytest.mark.filterwarnings("error")
def test_the_adapter_passes_gymnasiums_checks():
    check_env(make(render_mode="rgb_array").unwrapped)


@pytest.mark.slow
@pytest.mark.parametrize("game", ["RandDistShift-v1", "RandDistShift-v2", "KeyRandDistShift-v3"])
def test_the_other_games_pass_gymnasiums_checks(game):
    check_env(gymnasium.make(game).unwrapped)


def test_the_adapter_reports_positions_redraws_colours_and_truncates():
    env = make()
    seen, info = env.reset(seed=0)
    colors = []
    for count in range(1, 81):
        assert seen[info["player_pos"]].tolist()[:2] == [worlds.PLAYER, 0]
        colors.append(seen[2, :, 1])  # Always turning back, it stays within a cell of its edge.
        seen, _, terminated, truncated, info = env.step(3)
        assert (terminated, truncated) == (False, count == 4 * 5 * 4)
    assert np.bincount(np.ravel(colors)) / 320 == pytest.approx([1 / 6] * 6, abs=0.07)
    with pytest.raises(ValueError, match="from 0 to 3, got 4"):
        env.step(4)


@pytest.mark.parametrize("fixed_layout", [False, True])
def test_a_reset_keeps_the_layout_only_if_asked(fixed_layout):
    env = make(fixed_layout=fixed_layout)
    env.reset(seed=0)

    layouts = {env.reset()[0][..., 0].tobytes() for _ in range(5)}

    assert (len(layouts) == 1) == fixed_layout


def test_pictures_have_x_to_the_right_and_show_the_heading():
    def ink(heading):
        seen = np.zeros((5, 3, 3), np.uint8)
        seen[4, 1] = worlds.PLAYER, 0, heading
        picture = render(seen, cell_pixels=20)
        assert picture.shape == (60, 100, 3)
        return np.argwhere(picture.max(axis=-1) < 64)[:, ::-1] - [89.5, 29.5]

    for heading, forward in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        assert abs(ink(heading)).max() < 10
        assert (ink(heading) @ forward).mean() < -1  # A triangle's weight is at its back.
