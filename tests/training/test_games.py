"""What the trainer sees on EnvPool must be what the evaluator will show the checkpoint."""

import dataclasses

import numpy as np
import pytest

from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.training import PRESETS
from jaxrl.training.games import EnvPoolGames, choose_backend

pytest.importorskip("envpool")

SMALL, TVF = PRESETS["small"], PRESETS["tvf"]


@pytest.mark.parametrize(
    "game, protocol, recipe, ending",
    [
        ("breakout", SMALL.protocol, SMALL.recipe, "terminated"),
        (
            "breakout",
            dataclasses.replace(TVF.protocol, sticky_probability=0.25, full_action_space=True),
            dataclasses.replace(TVF.recipe, time_limit=300, restack_each_life=True),
            "terminated",
        ),
        (
            "seaquest",
            dataclasses.replace(SMALL.protocol, step_cap=60, frame_skip=3),
            dataclasses.replace(RECIPES["dopamine"], colour="rgb", colour_at="after_resize"),
            "truncated",
        ),
    ],
)
def test_envpool_plays_the_evaluators_episode(game, protocol, recipe, ending):
    assert choose_backend("auto", game, protocol, recipe) == "envpool"
    native = EnvPoolGames(game, protocol, recipe, 2, threads=2, seed=7)
    exact = AtariLanes(game, protocol, recipe, 2)
    lanes, rng = np.array([1, 0]), np.random.default_rng(0)
    for lane in range(2):
        native.start(lane, 0)
        exact.start(lane, 7 + lane)

    steps = []
    while len(lanes):
        np.testing.assert_array_equal(native.observations[lanes], exact.observations[lanes])
        actions = rng.integers(exact.num_actions, size=len(lanes))
        got, want = native.step(lanes, actions), exact.step(lanes, actions)
        np.testing.assert_array_equal(got, want)
        lanes = lanes[~(want.terminated | want.truncated)]
        steps.append(want)

    assert getattr(steps[-1], ending).all()
    assert ending == "truncated" or any(step.life_lost.any() for step in steps)
    with pytest.raises(ValueError, match="give one action from 0"):
        native.step(np.array([0]), np.array([18]))


@pytest.mark.parametrize(
    "protocol, recipe, cause",
    [
        ("dopamine", "envpool", "no-ops"),
        ("sb3", "envpool", "FIRE"),
        ("mnih2015", "envpool", "cap"),
        ("tvf", "tvf", "late game over"),
        ("envpool", "dqn_zoo", "pixels"),
        ("envpool", "ram", "pixels"),
    ],
)
def test_what_envpool_cannot_do_exactly_goes_to_ale(protocol, recipe, cause):
    setup = "pong", PROTOCOLS[protocol], RECIPES[recipe]
    assert choose_backend("auto", *setup) == "ale"
    with pytest.raises(ValueError, match=cause):
        choose_backend("envpool", *setup)
