import dataclasses

import numpy as np
import pytest
import scipy.stats

import jaxrl
from jaxrl.data.episode import Episode
from jaxrl.evaluation.summary import describe, summarise
from tests import toys


@pytest.fixture(scope="module")
def plan():
    return toys.plan(toys.small_agent())


def summary_of(plan, *rewards, truncated=False, code=0):
    rows = []
    for index, points in enumerate(rewards):
        steps = len(points)
        episode = Episode(
            index=index,
            seed=index,
            actions=np.zeros(steps, np.int32),
            rewards=np.array(points, float),
            life_lost=np.zeros(steps, bool),
            truncated=truncated,
            probabilities=np.ones((steps, 1)),
            state_hashes=np.arange(steps),
            log={"frame_actions": np.full(4 * steps, code), "step_frames": np.full(steps, 4)},
        )
        rows.append(describe(episode, plan.setup.env))
    return summarise(plan, rows).as_json()


def warned(summary, phrase):
    return any(phrase in warning for warning in summary["warnings"])


def test_figures(plan):
    summary, scores = summary_of(plan, [1, 2], [10], [0, 4, 4]), [3, 10, 8]
    assert summary["stderr"] == pytest.approx(scipy.stats.sem(scores))
    assert summary["ci95"] == pytest.approx(
        scipy.stats.ttest_1samp(scores, 0).confidence_interval()
    )
    assert summary["human_normalised"] == pytest.approx((7 - 1.7) / (30.5 - 1.7))
    assert (summary["steps"], summary["distinct_episodes"], summary["warnings"]) == (6, 3, [])


@pytest.mark.parametrize(
    ("rewards", "phrase"),
    [([[1, 2]] * 3, "identical"), ([[1, 2]], "One episode"), ([[1, 2], [2, 1]], "same score")],
)
def test_no_interval_has_zero_width(plan, rewards, phrase):
    summary = summary_of(plan, *rewards)
    assert summary["ci95"] is None and warned(summary, phrase)


def test_repeated_episodes(plan):
    assert warned(summary_of(plan, [1], [1], [2]), "Only 2 of 3")


def test_an_agent_that_never_serves(plan):
    idle = [[1] + [0] * 200] * 2
    assert warned(summary_of(plan, *idle, truncated=True), "never to serve")
    firing = summary_of(plan, *idle, truncated=True, code=1)
    assert warned(firing, "truncated") and not warned(firing, "serve")
    assert not warned(summary_of(plan, *idle), "serve")


def test_a_game_that_overpays():
    plan = toys.plan(toys.small_agent("Enduro"))
    assert warned(summary_of(plan, [2_599, 1_801], [2_599]), "1 of 2 episodes passed 2,600")
    assert not warned(summary_of(plan, [2_599]), "too high")


def test_a_wrapped_counter():
    plan = toys.plan(toys.small_agent("Qbert"), correct_score_wraps=False)
    assert warned(summary_of(plan, [999_900, -999_800, 50]), "wrapped")
    assert not warned(summary_of(plan, [20_000, -15_000], [-9_500]), "wrapped")


def test_untrained_heads_and_a_suffix():
    agent = toys.small_agent()
    meaning = dataclasses.replace(agent.value_meaning, untrained=("horizons",))
    agent = dataclasses.replace(agent, value_meaning=meaning)
    plan = toys.plan(agent, game="ALE/Breakout-v5")
    assert plan.setup.env.protocol.sticky_probability == 0
    summary = summary_of(plan, [1], [2])
    assert warned(summary, "untrained") and warned(summary, "suffix -v5")


def test_the_random_agent_takes_any_action_set():
    plan = toys.plan(jaxrl.load_agent("random", "Pong"), protocol="saber")
    assert plan.agent.num_actions == 18


def test_ales_own_sum_stands_beside_a_score_that_wrapped():
    summary = summary_of(toys.plan(toys.small_agent("Qbert")), [999_900, 200, 50], [300])
    assert [row.get("ale_score") for row in summary["episodes"]] == [150, None]
    assert (summary["mean"], summary["ale_mean"]) == (500_225, 225)
    # JourneyEscape's counter starts at 50,000, which is not paid.
    summary = summary_of(toys.plan(toys.small_agent("JourneyEscape")), [960_000], [-900])
    assert [row.get("ale_score") for row in summary["episodes"]] == [-40_000, None]


def test_a_mean_that_rests_on_one_game(plan):
    summary = summary_of(plan, *([40 + n] for n in range(15)), [400])
    assert warned(summary, "without the best 1 of 16 it would be 47.00")
    assert (summary["median"], summary["median_ci95"]) == (47.5, [43, 52])


def test_a_score_like_random_plays_points_to_check(plan):
    assert warned(summary_of(plan, [1], [2]), "jaxrl check")
    assert not warned(summary_of(plan, [10], [20]), "jaxrl check")
    cut = toys.plan(toys.small_agent(), max_steps=1)
    assert not warned(summary_of(cut, [1], [2], truncated=True), "jaxrl check")
