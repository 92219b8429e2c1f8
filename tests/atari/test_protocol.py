import dataclasses

import numpy as np
import pytest

from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes, Protocol
from jaxrl.atari.backends.referee import Referee
from jaxrl.atari.protocol import named_protocol, nearest_protocol, override
from jaxrl.atari.randomness import SeededRandomness


def judge(protocol, actions, *, over_at=10**9, life_at=10**9, points=(), seed=0):
    """Play on a pretend console, whose events happen at given frame counts."""
    referee, randomness, frame = (
        Referee(protocol, (0, 1, 3, 4), lives=3),
        SeededRandomness(protocol, seed),
        0,
    )

    def follow(script):
        nonlocal frame
        outcome = None
        try:
            while True:
                codes, _ = script.send(outcome)
                first, frame = frame, min(frame + len(codes), over_at)
                reward = sum(first < at <= frame for at in points)
                outcome = reward, frame - first, frame == over_at, 3 - (frame >= life_at)
        except StopIteration:
            pass

    follow(referee.open(randomness))
    rewards = []
    for action in actions:
        follow(referee.act(action, randomness))
        if referee.life_lost and protocol.restart_each_life:
            follow(referee.restart(randomness))
        referee.close_step()
        rewards.append(referee.reward)
        if referee.terminated or referee.truncated:
            break
    return referee, rewards


def fixed(noops=2, **rules):
    return Protocol(min_noops=noops, max_noops=noops, **rules)


def test_points_count_in_a_restart_but_not_in_the_opening():
    protocol = fixed(fire="pair", restart_each_life=True, frame_skip=2)
    referee, rewards = judge(protocol, [3, 3], life_at=8, points=(1, 5, 12))
    opening, restart = [0, 0, 1, 1, 3, 3], [0, 0, 1, 1, 3, 3]
    assert list(referee.frame_actions) == [*opening, 4, 4, *restart, 4, 4]
    assert rewards == [1, 0]
    assert referee.log()["step_frames"].tolist() == [8, 2]


@pytest.mark.parametrize(
    ("protocol", "over_at", "steps", "frames", "terminated"),
    [
        (fixed(), 10, 2, 10, True),
        (fixed(late_game_over=True), 10, 3, 10, True),
        (fixed(late_game_over=True), 9, 2, 9, True),
        (fixed(frame_cap=11), 99, 3, 11, False),
        (fixed(frame_cap=10), 10, 2, 10, True),
        (fixed(step_cap=5), 99, 5, 22, False),
        (fixed(idle_frame_cap=12), 99, 4, 18, False),
    ],
)
def test_endings(protocol, over_at, steps, frames, terminated):
    referee, _ = judge(protocol, [0] * 50, over_at=over_at, points=(5,))
    assert (referee.steps, len(referee.frame_actions)) == (steps, frames)
    assert (referee.terminated, referee.truncated) == (terminated, not terminated)
    assert steps <= protocol.max_steps


def test_luck_has_the_stated_distributions():
    noops = [SeededRandomness(PROTOCOLS["atari-100k"], seed).noops(0) for seed in range(400)]
    assert set(noops) == set(range(30))
    randomness = SeededRandomness(
        dataclasses.replace(PROTOCOLS["gym-v4"], sticky_probability=0.25), 0
    )
    skips = np.bincount([randomness.skip(step) for step in range(9000)])
    np.testing.assert_allclose(skips / 9000, [0, 0, 1 / 3, 1 / 3, 1 / 3], atol=0.02)
    assert np.mean(randomness.repeats(0, 20_000)) == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(("game", "sticky"), [("Breakout", 0.0), ("Seaquest", 0.25)])
def test_envpool_by_itself_plays_the_same_episode(game, sticky):
    """EnvPool's own no-ops, stickiness, FIRE, pooling and resizing are the outside reference."""
    envpool = pytest.importorskip("envpool")
    pool = envpool.make_gymnasium(f"{game}-v5", seed=7, repeat_action_probability=sticky)
    protocol = dataclasses.replace(PROTOCOLS["envpool"], sticky_probability=sticky)
    lanes = AtariLanes(game, protocol, RECIPES["envpool"], 1)
    lanes.start(0, 7)
    theirs, _ = pool.reset()
    for action in np.random.default_rng(0).integers(lanes.num_actions, size=(250, 1)):
        np.testing.assert_array_equal(lanes.observations, theirs)
        theirs, reward, over, *_ = pool.step(action)
        step = lanes.step([0], action)
        assert (step.rewards[0], step.terminated[0]) == (reward[0], over[0])
        if over[0]:
            break


def test_names():
    assert named_protocol("DQN-Zoo") is PROTOCOLS["dqn_zoo"]
    assert PROTOCOLS["saber"].name == "saber" and fixed().name is None
    with pytest.raises(ValueError, match="'dopamine'"):
        named_protocol("dopamin")


@pytest.mark.parametrize(
    "rules",
    [
        {"sticky_probability": 1.0},
        {"min_noops": 31},
        {"frame_skip": 0},
        {"max_frame_skip": 3},
        {"inner_frame_skip": 3},
    ],
)
def test_bad_rules_are_named(rules):
    with pytest.raises(ValueError, match=next(iter(rules))):
        Protocol(**rules)


def test_changed_rules_keep_the_name_that_they_came_from():
    rules = vars(override(PROTOCOLS["dqn_zoo"], {"max_noops": 0}))
    assert nearest_protocol(rules) == ("dqn_zoo", ["min_noops", "max_noops"])
    assert nearest_protocol(rules, "dopamine") == ("dopamine", ["sticky_probability"])


def test_every_protocol_keeps_counting_past_a_wrap():
    assert all(protocol.score_wrap("qbert") == 1_000_000 for protocol in PROTOCOLS.values())
    assert dataclasses.replace(PROTOCOLS["sb3"], correct_score_wraps=False).name == "sb3"


@pytest.mark.parametrize("frame_cap", [39, 40, 41])
def test_max_steps_is_the_longest_episode(frame_cap):
    protocol = dataclasses.replace(PROTOCOLS["dopamine"], frame_cap=frame_cap)
    lanes, steps = AtariLanes("Pong", protocol, "ram", 1), 1
    lanes.start(0, seed=0)
    while not lanes.step([0], [0]).truncated[0]:
        steps += 1
    assert steps == protocol.max_steps
