"""Every kind of critic, in environments whose values are known exactly."""

import numpy as np
import pytest
import scipy.stats
from PIL import Image

import jaxrl
from jaxrl.audit import spread
from jaxrl.audit.errors import clustered_interval, rank_correlation
from jaxrl.audit.verdict import verdict
from jaxrl.data.audit_summary import Row
from tests import references
from tests.audit import exact
from tests.audit.exact import GAMMA, cells
from tests.compiling import quick_compilation  # noqa: F401

MEANING = jaxrl.ValueMeaning(gamma=GAMMA)
SOFT = jaxrl.ValueMeaning(gamma=GAMMA, entropy_bonus=exact.ALPHA)
Q, BEST_Q = exact.grid_q(exact.POLICY), exact.grid_q()
V = (exact.POLICY * Q).sum(axis=1)
SIZE = {"samples": 40, "states": 60, "futures": 16, "workers": 1, "envs": 256}


def sampler(**settings):
    return exact.grid_agent(exact.LOGITS, outputs="logits", **settings)


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def test_futures_follow_the_learned_policy_and_run_past_the_limit():
    agent = exact.grid_agent(exact.LOGITS, V, outputs="logits", value_meaning=MEANING)
    audit = jaxrl.audit_values(agent, temperature=0, **SIZE)
    (row,) = audit.summary["rows"]
    assert (row["kind"], row["states"]) == ("value", 60) and row["rank_correlation"] > 0.85
    assert audit.summary["verdict"]["finding"] == "no clear bias" and abs(row["bias"]) < 0.02
    assert audit.summary["policy"] == {"temperature": 1, "epsilon": 0}
    assert audit.result.summary["temperature"] == 0
    # Either mistake would have blamed this exact critic.
    for mistake in {"policy": "scored"}, {"value_units": {"time_limit": 8}}:
        wrong = jaxrl.audit_values(agent, temperature=0, **SIZE, **mistake).summary
        assert abs(wrong["rows"][0]["bias"]) > 0.04 or wrong["rows"][0]["rmse"] > 0.1
    with pytest.raises(ValueError, match="--temperature 1"):
        jaxrl.audit_values(agent, temperature=0, futures=0)


def test_a_bias_planted_on_one_action_is_found_on_it(tmp_path):
    planted = BEST_Q - [0, 0, 0.3, 0]  # Greedy play stays the best.
    agent = exact.grid_agent(planted, outputs="q", value_meaning=MEANING)
    found = jaxrl.audit_values(agent, epsilon=0.3, blunders=True, output=tmp_path, **SIZE).summary
    ranking = found["ranking"]
    assert found["rows"][0]["kind"] == "q" and found["verdict"]["finding"] == "no clear bias"
    biases = [action["bias"] for action in ranking["by_action"]]
    np.testing.assert_allclose(biases, [0, 0, -0.3, 0], atol=0.025)
    assert (
        ranking["by_action"][2]["bias_ci95"][1] < -0.25 and abs(ranking["chosen"]["bias"]) < 0.025
    )
    assert ranking["others"]["bias"] == pytest.approx(-0.1, abs=0.025)
    assert (
        ranking["best_first"] > 0.65 > 0.4 > ranking["best_by_chance"] and ranking["regret"] < 0.02
    )
    for name in ("predicted", "time", "actions"):
        assert np.asarray(Image.open(tmp_path / f"audit-{name}.png")).std() > 10
        assert (tmp_path / f"audit-{name}.pdf").read_bytes().startswith(b"%PDF")


def test_a_critic_that_ranks_wrongly_has_the_known_regret():
    critic = jaxrl.Critic(lambda observations: -Q[cells(observations)], MEANING)
    audit = jaxrl.audit_values(sampler(), critic=critic, blunders=True, **SIZE)
    at = [
        cells(jaxrl.replay(audit.result.episodes[e]).observations)[t] for e, t in audit.states[::6]
    ]
    np.testing.assert_allclose(
        audit.predicted[::6, 0],
        [
            -Q[cell, audit.result.episodes[e].actions[t]]
            for cell, (e, t) in zip(at, audit.states[::6], strict=True)
        ],
    )
    ranking = audit.summary["ranking"]
    assert ranking["best_first"] < ranking["best_by_chance"] and ranking["regret_ci95"][0] > 0.05


def test_soft_twins_have_a_row_each_and_one_for_their_minimum():
    def twins(x, u):
        return exact.soft_q(x, u) + 1, exact.soft_q(x, u)

    critic = jaxrl.Critic(twins, SOFT)
    found = jaxrl.audit_values(
        exact.lq_agent(temperature=0), critic=critic, blunders=True, **SIZE
    ).summary
    rows = found["rows"]
    assert [(row["kind"], row["member"]) for row in rows] == [
        ("q", m) for m in ("minimum", "1", "2")
    ]
    np.testing.assert_allclose([row["bias"] for row in rows], [0, 1, 0], atol=0.08)
    assert found["verdict"]["finding"] == "no clear bias"
    assert [action["name"] for action in found["ranking"]["by_action"]][1:] == [
        "near its own",
        "at random",
    ]
    assert abs(found["ranking"]["others"]["bias"]) < 0.08 and found["ranking"]["best_first"] > 0.5
    # The bonus is worth 1, so a plain sum would be far off.
    assert GAMMA * exact.ALPHA * exact.ENTROPY / (1 - GAMMA) > 1


def test_a_soft_value_has_the_bonus_of_its_first_step_too():
    found = jaxrl.audit_values(exact.lq_agent(value_meaning=SOFT), critic=exact.soft_value, **SIZE)
    (row,) = found.summary["rows"]
    assert row["kind"] == "value" and abs(row["bias"]) < 0.1 < exact.ALPHA * exact.ENTROPY / 2


def test_unknown_units_give_a_rank_correlation_and_no_bias():
    meaning = jaxrl.ValueMeaning(gamma=GAMMA, assumed=("reward_scale",))
    critic = jaxrl.Critic(lambda observations: 50 * V[cells(observations)], meaning)
    found = jaxrl.audit_values(sampler(), critic=critic, **SIZE).summary
    (row,) = found["rows"]
    assert row["bias"] is row["rmse"] is None and row["rank_correlation"] > 0.85
    assert found["verdict"]["finding"] == "unknown" and "--reward-scale" in found["verdict"]["text"]
    told = jaxrl.audit_values(sampler(), critic=critic, value_units={"reward_scale": 50}, **SIZE)
    assert abs(told.summary["rows"][0]["bias"]) < 1


@pytest.mark.parametrize(("width", "low", "high"), [(1.0, 0.86, 0.94), (0.3, 0.25, 0.5)])
def test_quantiles_cover_as_they_should(width, low, high):
    """With a tiny γ the return is −x² − u², and V(x) has the spread of u²."""
    draws = scipy.stats.norm.ppf((np.arange(2000) + 0.5) / 2000)

    def quantiles(x):
        returns = np.sort(-(x**2) - (exact.STD * draws - exact.GAIN * x) ** 2)[:, 10::20]
        middle = np.median(returns, axis=1, keepdims=True)
        return middle + width * (returns - middle)

    critic = jaxrl.Critic(quantiles, jaxrl.ValueMeaning(gamma=1e-4), last_axis="quantiles")
    found = jaxrl.audit_values(exact.lq_agent(), critic=critic, **SIZE).summary["spread"]
    assert low < found["coverage"][-1]["covered"] < high
    assert (found["crps"] < 1.1 * found["least_crps"]) == (width == 1)
    assert found["predicted_std"] == pytest.approx(width * found["true_std"], rel=0.2)


def test_crps_is_the_integral_that_defines_it():
    rng = np.random.default_rng(0)
    atoms, chances, returns = rng.normal(size=7), rng.dirichlet(np.ones(7)), rng.normal(size=5)
    grid = np.linspace(-6, 6, 120_001)
    below = (atoms <= grid[:, None]) @ chances
    want = np.mean([np.sum((below - (grid >= y)) ** 2) * 1e-4 for y in returns])
    assert spread.crps(atoms, chances, returns) == pytest.approx(want, abs=1e-3)


def test_rank_correlation_is_scipys():
    first, second = np.random.default_rng(0).integers(0, 5, (2, 40)).astype(float)
    want = scipy.stats.spearmanr(first, second).statistic
    assert rank_correlation(first, second) == pytest.approx(want)


def test_a_smaller_audit_never_replaces_a_larger_one(tmp_path):
    agent = exact.grid_agent(exact.LOGITS, V, outputs="logits", value_meaning=MEANING)
    settings = {"samples": 6, "output": tmp_path, "workers": 1}
    large = jaxrl.audit_values(agent, states=8, futures=4, **settings)
    figure = (tmp_path / "audit-predicted.png").read_bytes()
    for smaller in {"states": 4, "futures": 4}, {"futures": 0}:
        assert not jaxrl.audit_values(agent, **smaller, **settings).is_stored
    jaxrl.evaluate_agent(agent, **settings | {"samples": 9})
    assert jaxrl.load_result(tmp_path).summary["audit"] == large.summary
    assert (tmp_path / "audit-predicted.png").read_bytes() == figure


@pytest.mark.parametrize("world", ["grid", "lq"])
def test_intervals_cover_a_true_critics_bias_from_16_episodes(world):
    """Audits of 16 episodes, with two states each on average, are drawn from one of 500."""
    if world == "grid":
        agent, critic = (
            sampler(),
            jaxrl.Critic(lambda observations: Q[cells(observations)], MEANING),
        )
    else:
        agent, critic = exact.lq_agent(), jaxrl.Critic(exact.soft_q, SOFT)
    audit = jaxrl.audit_values(agent, critic=critic, samples=500, states=1000, futures=4)
    episodes, errors = np.array(audit.states)[:, 0], (audit.predicted - audit.true)[:, 0]
    totals, counts = (np.bincount(episodes, weights, 500) for weights in (errors, None))
    draws = np.random.default_rng(0).integers(500, size=(4000, 16))
    coverage = np.mean([holds(clustered_interval(totals[d], counts[d]), 0) for d in draws])
    print(f"{world}: {coverage:.1%}")
    assert 0.93 <= coverage <= 0.98


@pytest.mark.parametrize("episodes", [8, 16, 64])
def test_the_verdict_is_seldom_false_on_skewed_games(episodes):
    pool = np.load(references.breakout_pool())
    counts = pool["counts"]
    totals = pool["totals"] - counts * pool["totals"].sum() / counts.sum()  # So there is no bias.
    unused = dict.fromkeys(("horizon", "true_points", "rmse", "explained_variance"))

    def finding(rows, shift):
        errors = totals[rows] + shift * counts[rows]
        bias, interval = errors.sum() / counts[rows].sum(), clustered_interval(errors, counts[rows])
        figures = {"predicted": 2 + bias, "true": 2.0, "bias": bias, "bias_ci95": interval}
        return verdict(
            Row(kind="value", gamma=0.99, states=1, **figures, **unused), episodes
        ).finding

    draws = np.random.default_rng(0).integers(0, len(counts), (3000, episodes))
    assert np.mean([finding(rows, 0) != "no clear bias" for rows in draws]) <= 0.03
    assert np.mean([finding(rows, 0.8) == "overestimates" for rows in draws[:300]]) > 0.8
