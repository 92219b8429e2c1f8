"""Planted weaknesses are named, in environments other than Atari's too, and nothing else is."""

import dataclasses
import json

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxrl
from benchmarks import plants
from jaxrl.audit.failures import Stakes
from jaxrl.diagnosis import robustness, significance
from jaxrl.diagnosis.branches import bare_episode
from jaxrl.diagnosis.causes import conditions
from jaxrl.diagnosis.causes.inputs import Inputs
from jaxrl.diagnosis.causes.survey import WHEN, Events, Survey
from jaxrl.envs import atari_insides, env_spec
from tests import references

QUICK = {"samples": 2, "budget": 1, "futures": 1, "clips": 0, "robustness": 0, "workers": 1}


def balancer():
    """It keeps CartPole up, and minds every input."""

    def logits(weights, observations):
        push = observations @ weights
        return jnp.stack([-push, push], axis=1)

    weights, env = np.float32([1, 2, 20, 4]), env_spec("CartPole-v1").capped(120)
    return jaxrl.Agent.from_function(logits, weights, env=env, outputs="logits", name="balancer")


def causes_of(agent, trials=24, **settings):
    return jaxrl.diagnose(agent, trials=trials, **QUICK | settings).causes


def test_a_sound_agent_gets_no_cause():
    assert causes_of(balancer(), trials=8) == []


def test_an_unused_action_is_named_and_leads():
    first, *_ = causes_of(plants.shunning(balancer(), [0], 50.0))
    assert first["kind"] == "action" and "never plays push left" in first["text"]
    assert first["evidence"]["with_repair"] > 3 * first["evidence"]["without_repair"]


def test_a_delay_is_named():
    first, *_ = causes_of(plants.delayed(balancer(), 4))
    assert first["kind"] == "delay" and first["evidence"]["with_repair"] > 100


def test_a_dead_sensor_is_named():
    causes = causes_of(plants.blind(balancer(), 3), epsilon=0.3)
    (blind,) = (cause for cause in causes if cause["kind"] == "blind_spot")
    assert blind["evidence"]["inputs"] == ["pole angular velocity"]


def test_costly_exploration_is_named():
    first, *_ = causes_of(balancer(), epsilon=0.8)
    assert first["kind"] == "exploration" and "ε = 0.8" in first["text"]


def test_standing_still_is_a_stall_and_the_clip_shows_what_ends_it(tmp_path):
    agent = plants.idle(plants.freeway(), 0)
    diagnosis = jaxrl.diagnose(agent, tmp_path, trials=4, max_steps=140, **QUICK | {"clips": 1})
    (stall,) = (cause for cause in diagnosis.causes if cause["kind"] == "stall")
    assert stall["evidence"]["actions"] == ["UP"] and "never failed" not in repr(diagnosis)
    assert (tmp_path / stall["evidence"]["clip"]).is_file()
    page = diagnosis.page.read_text(encoding="utf-8")
    assert page.index(stall["text"]) < page.index('id="findings"')


def test_a_blind_patch_is_found_in_a_picture():
    def logits(weights, pixels):
        return (pixels / 255).reshape(len(pixels), -1) @ weights

    weights = np.random.default_rng(0).normal(size=(4 * 84 * 84, 3)).astype(np.float32) / 20
    agent = jaxrl.Agent.from_function(
        logits, weights, game="Freeway", recipe="envpool", outputs="logits"
    )
    causes = causes_of(plants.blind(agent, np.s_[:, 14:35, 56:77]), trials=4, max_steps=50)
    (blind,) = (cause for cause in causes if cause["kind"] == "blind_spot")
    top, left, bottom, right = blind["evidence"]["box"]
    assert 14 <= top < bottom <= 35 and 56 <= left < right <= 77


def test_a_byte_is_shown_by_the_pixels_that_it_moves():
    _, moved = atari_insides.pixels_moved_by(
        env_spec("Freeway"), 0, [0] * 5, address=14, values=[90]
    )
    columns = np.flatnonzero(moved.any(axis=0))
    assert columns.min() >= 40 and columns.max() <= 55  # The chicken's, whose height this byte is.


def invented_survey(rng, risk):
    """32 episodes, whose risks differ, with 20 threats each and a feature `speed`."""
    episodes, speeds = np.repeat(np.arange(32), 20), rng.integers(0, 100, 640)
    own = rng.uniform(0.5, 1.5, 32)[episodes]
    values = np.column_stack([np.zeros((640, len(WHEN))), speeds, own.round(2), rng.random(640)])
    events = Events(
        episodes,
        episodes,
        rng.random(640) < risk(speeds) * own,
        values,
        np.zeros((640, 0, 0), bool),
    )
    return Survey(
        episodes=dict.fromkeys(range(32)),
        failures=[],
        inputs=Inputs((3,), False, np.arange(2), np.arange(4), "abc"),
        samples=[],
        events=events,
        features=[*WHEN, "speed", "mood", "noise"],
        controlled_features=np.arange(len(WHEN) + 3) == len(WHEN) + 1,
        controlled_cells=np.zeros((0, 0), bool),
        lag=10,
    )


def confirmed(survey):
    proposed = conditions.propose(survey, survey.events_of(survey.finding))
    return [c for c, _ in conditions.confirm(survey, survey.events_of(survey.confirming), proposed)]


def test_a_condition_is_recovered_and_none_is_invented():
    rng = np.random.default_rng(0)
    survey = invented_survey(rng, lambda speed: np.where(speed >= 70, 0.6, 0.05))
    first, *_ = confirmed(survey)
    assert survey.features[first.feature] == "speed" and 62 <= first.low <= 78 < first.high
    assert conditions.in_words(survey, first).startswith("when speed is ")
    assert sum(bool(confirmed(invented_survey(rng, lambda _: 0.2))) for _ in range(150)) < 3


def test_the_tests_are_the_usual_ones():
    values = np.random.default_rng(0).normal(0.5, 1, 12)
    expected = scipy.stats.ttest_1samp(values, 0, alternative="greater").pvalue
    assert significance.p_positive(values) == pytest.approx(expected)
    first, second = [True] * 7 + [False] * 2, [False] * 6 + [True] * 3
    expected = scipy.stats.binomtest(6, 8, alternative="greater").pvalue
    assert significance.p_more_wins(first, second) == pytest.approx(expected)
    assert significance.holm([0.04, 0.01, 0.03, 0.012], 0.05) == [False, True, False, True]


def test_seventeen_rules_that_change_nothing_seldom_raise_an_alarm():
    scores, rng, alarms = np.load(references.breakout_pool())["scores"], np.random.default_rng(0), 0
    for _ in range(200):
        own, *others = rng.choice(scores, (18, 8))
        rows = robustness.describe([robustness.Played("mode", 0, other) for other in others], own)
        alarms += any(row.lower for row in rows)
    assert alarms <= 10
    (halved,) = robustness.describe([robustness.Played("mode", 0, own / 2)], own)
    assert halved.lower


def played(rewards, lives=None, *, truncated=False):
    log = {} if lives is None else {"lives": np.array(lives)}
    lost = np.diff(lives or [0] * len(rewards), prepend=(lives or [0])[0]) < 0
    lost[-1] = False
    fields = {"rewards": np.float64(rewards), "life_lost": lost, "truncated": truncated, "log": log}
    return bare_episode(index=0, seed=0, actions=np.zeros(len(rewards), int), **fields)


@pytest.mark.parametrize(
    ("env", "episodes", "expected"),
    [
        ("Breakout", [played([0] * 4, [2, 1, 1, 0])], [(1, "life"), (3, "game")]),
        ("Breakout", [played([0] * 4, [3, 2, 2, 0])], [(1, "life")]),  # On the clock.
        ("Breakout", [played([0, 0, 0, 9], [2, 1, 1, 0])], [(1, "life")]),  # A win.
        ("Kaboom", [played([0] * n, [1] * (n - 1) + [0]) for n in (4, 9)], [(3, "end")]),
        ("CartPole-v1", [played([1] * 4)], [(3, "end")]),
        ("CartPole-v1", [played([1] * 4, truncated=True)], []),
        ("MountainCar-v0", [played([-1] * 4)], []),
    ],
)
def test_what_counts_as_a_failure_depends_on_the_environment(env, episodes, expected):
    found = Stakes.of(episodes, env_spec(env)).failures(episodes[0])
    assert [(failure.step, failure.kind) for failure in found] == expected


class Rail(gymnasium.Env):
    """It pays 1 a step, but nothing for 15 steps after a lever is left alone at step 33."""

    observation_space = gymnasium.spaces.Box(0, 99, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.now, self.derailed = 0, False
        return np.float32([0]), {}

    def step(self, action):
        self.derailed |= self.now == 33 and action[0] < 0.5
        reward = 0.0 if self.derailed and self.now < 48 else 1.0
        self.now += 1
        return np.float32([self.now]), reward, False, self.now == 96, {}


def test_without_a_rule_lost_return_is_rescued_by_a_continuous_action():
    agent = jaxrl.Agent.from_function(lambda _, seen: 0 * seen, {}, env=Rail, outputs="action")
    diagnosis = jaxrl.diagnose(agent, trials=0, **QUICK | {"samples": 1, "budget": 20_000})
    (failure,) = diagnosis.failures
    assert (failure["kind"], failure["last_chance"], failure["rescue"][0]) == ("return", 33, [1.0])
    assert jaxrl.diagnose(agent, trials=0, failure="end", **QUICK).failures == []


def test_robustness_varies_physics_noise_and_delay():
    diagnosis = jaxrl.diagnose(balancer(), trials=0, **QUICK | {"robustness": 2})
    rows = diagnosis.summary["diagnosis"]["robustness"]
    wanted = {"mass_scale", "gravity_scale", "epsilon", "sensor_noise", "delay"}
    assert {row["rule"] for row in rows} == wanted
    late = jaxrl.diagnose(plants.delayed(balancer(), 2), trials=0, **QUICK | {"robustness": 2})
    means = [
        row["mean"] for row in late.summary["diagnosis"]["robustness"] if row["rule"] == "delay"
    ]
    assert means[-1] < means[0]


def test_a_comparison_finds_a_regressions_condition(tmp_path):
    worse = plants.erratic(balancer(), 60, 90)
    found = jaxrl.compare(balancer(), worse, tmp_path, samples=64, clips=0, workers=1)
    summary = json.loads((tmp_path / "summary.json").read_text())["comparison"]
    assert summary["difference"] == pytest.approx(found.first.mean - found.second.mean)
    assert summary["difference_ci95"][0] > 0
    first, *others = summary["conditions"]
    assert first["feature"] == "step" and 50 <= first["low"] <= 80
    assert {row["safer"] for row in (first, *others)} == {"first"}
    assert first["text"] in found.page.read_text(encoding="utf-8")


def test_a_comparison_finds_nothing_between_an_agent_and_itself():
    agent = dataclasses.replace(balancer(), epsilon=0.6)
    summary = jaxrl.compare(agent, agent, samples=12, clips=0, workers=1).summary["comparison"]
    assert summary["relays"]["first"]["failures"] > 0 and not summary["conditions"]
    assert (summary["difference"], summary["difference_ci95"]) == (0, [0, 0])


def test_agents_with_other_pixels_play_under_the_firsts_rules(cli, tmp_path):
    flags = ("--samples", 2, "--max-steps", 30, "--futures", 0, "--workers", 1)
    ran = cli("compare", "demo-breakout", "tvf-breakout", tmp_path, "--json", *flags)
    assert "rules of its own" in json.loads(ran.out)["comparison"]["warnings"][0]
    first, second = (jaxrl.load_result(tmp_path / name).setup.env for name in ("first", "second"))
    assert first.protocol == second.protocol
    assert second.recipe == jaxrl.load_agent("tvf-breakout").recipe
    cli("compare", "demo-breakout", "demo-pong", tmp_path / "no", *flags).refused("plays pong")
    cli("compare", "tvf-breakout", "demo-breakout", tmp_path, *flags).refused("other settings")


def test_an_agent_that_takes_over_its_own_episode_finishes_it_alike():
    agent = dataclasses.replace(plants.delayed(balancer(), 1), epsilon=0.2)
    (episode,) = jaxrl.evaluate_agent(agent, samples=1, workers=1).episodes
    np.testing.assert_array_equal(jaxrl.take_over(agent, episode, 9).actions, episode.actions[9:])
    other = jaxrl.take_over(agent, episode, 9, seed=1, max_steps=12)
    assert other.length == 12 and other.actions.tolist() != episode.actions[9:21].tolist()
    with pytest.raises(jaxrl.InputError, match="no step"):
        jaxrl.take_over(agent, episode, episode.length)
