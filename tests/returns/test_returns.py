import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl import returns

HEADS = returns.spaced_horizons(128, 30_000)[0]


def slow_return(rewards, ended, horizon, gamma):
    total = 0.0
    for t in range(min(horizon, len(rewards))):
        total += gamma**t * rewards[t]
        if ended[t]:
            break
    return total


def slow_curve(rewards, horizons, gamma):
    return np.array([slow_return(rewards, [False] * len(rewards), h, gamma) for h in horizons])


def steady(horizons, gamma):
    """The value of reward 1 at every step."""
    return horizons * 1.0 if gamma == 1 else (1 - gamma**horizons) / (1 - gamma)


@pytest.mark.parametrize("gamma", [0.0, 0.9, 1.0])
def test_returns_stop_at_the_horizon_or_the_episode_end(gamma):
    rng = np.random.default_rng(0)
    rewards, ended = rng.normal(size=(32, 12)), rng.random((32, 12)) < 0.15
    horizons = np.array([5, 0, 1, 12, 99])
    want = np.array(
        [
            [slow_return(r, e, h, gamma) for h in horizons]
            for r, e in zip(rewards, ended, strict=True)
        ]
    )

    def one(rewards, ended):
        return returns.returns_by_horizon(rewards, horizons, gamma=gamma, ended=ended)

    np.testing.assert_allclose(one(rewards, ended), want, atol=1e-12)
    np.testing.assert_allclose(jax.jit(jax.vmap(one))(rewards, ended), want, atol=1e-5)
    whole = returns.discounted_return(rewards, gamma=gamma, ended=ended)
    np.testing.assert_allclose(whole, want[:, -1], atol=1e-12)


def test_lists_integers_and_empty_episodes():
    assert returns.discounted_return([1, 0, 4], gamma=0.5) == pytest.approx(2)
    assert returns.discounted_return([], gamma=0.5) == 0
    assert returns.returns_by_horizon([], [0, 3], gamma=0.5).tolist() == [0, 0]


@pytest.mark.parametrize("old, new", [(1.0, 0.99997), (0.99997, 0.999), (0.9, 0.5), (0.999, 0.0)])
def test_float32_holds_out_to_30000_steps(old, new):
    @jax.jit
    def compute(ones, values):
        return (
            returns.returns_by_horizon(ones, HEADS, gamma=old),
            returns.rediscount(values, HEADS, old_gamma=old, new_gamma=new),
        )

    summed, moved = compute(np.ones(30_000, np.float32), steady(HEADS, old).astype(np.float32))
    assert summed.dtype == moved.dtype == jnp.float32
    np.testing.assert_allclose(summed, steady(HEADS, old), rtol=1e-5)
    np.testing.assert_allclose(moved, steady(HEADS, new), rtol=1e-5)


def test_raising_the_discount_warns_and_stays_finite():
    values = steady(HEADS, 0.9).astype(np.float32)
    with pytest.warns(UserWarning, match="amplifies noise"):
        got = jax.jit(lambda v: returns.rediscount(v, HEADS, old_gamma=0.9, new_gamma=1.0))(values)
    assert np.isfinite(got).all()
    np.testing.assert_allclose(got[HEADS < 50], HEADS[HEADS < 50], rtol=1e-4)


@pytest.mark.parametrize("zero_head", [False, True])
def test_rediscounting_is_exact_when_rewards_are_steady_between_heads(zero_head):
    horizons = np.array([2, 3, 7, 20, 50])
    rewards = np.repeat(np.random.default_rng(1).normal(size=5), np.diff(horizons, prepend=0))
    horizons = np.append(0, horizons) if zero_head else horizons
    values = slow_curve(rewards, horizons, 0.99) + 0.17 * (horizons == 0)

    got = returns.rediscount(values, horizons, old_gamma=0.99, new_gamma=0.8)

    np.testing.assert_allclose(got, slow_curve(rewards, horizons, 0.8), atol=1e-12)


@pytest.mark.parametrize("estimate", [returns.rediscount_min_error, returns.rediscount_dcyc])
def test_risk_estimates_on_sparse_heads(estimate):
    rng = np.random.default_rng(2)
    one = functools.partial(estimate, old_gamma=0.999, new_gamma=0.99)
    certain = one(steady(HEADS, 0.999), HEADS, std=np.zeros(128))
    assert certain == pytest.approx(100)

    values = steady(HEADS, 0.999) * rng.uniform(0.5, 2, size=(3, 1)) + 0.17 * (HEADS == 0)
    std = np.sqrt(HEADS) * rng.uniform(0.5, 2, size=(3, 128))
    batch = one(values, HEADS, std=std)
    assert (batch < one(values, HEADS, std=0 * std)).all()
    np.testing.assert_allclose(one(values[:, 1:], HEADS[1:], std=std[:, 1:]), batch)
    traced = jax.jit(jax.vmap(jax.value_and_grad(lambda v, s: one(v, HEADS, std=s))))
    got, gradients = traced(values, std)
    np.testing.assert_allclose(got, batch, rtol=1e-4)
    assert np.isfinite(gradients).all() and gradients.any()


def test_min_error_weighs_truncation_by_horizon_and_not_by_head_index():
    # Cutting at 10 steps loses 0.5^9 of the value, which is less than the last head's error.
    values, horizons = np.array([1.0, 2.0, 2.5]), [1, 10, 100]
    got = returns.rediscount_min_error(
        values, horizons, std=[0, 0, 0.1], old_gamma=0.5, new_gamma=0.5
    )
    assert got == pytest.approx(2.0)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_gradients_reach_a_traced_discount(gamma):
    horizons = np.array([0, 1, 4, 10])

    def last(gamma, horizons):
        return returns.rediscount(horizons * 1.0, horizons, old_gamma=1.0, new_gamma=gamma)[-1]

    want = sum(t * gamma ** (t - 1) for t in range(1, 10))
    assert jax.jit(jax.grad(last))(gamma, horizons) == pytest.approx(want, rel=1e-4)


@pytest.mark.parametrize("horizons", [[0, 1, 4, 10], [2, 3, 7, 30]])
def test_interpolation(horizons):
    values = np.random.default_rng(3).normal(size=(5, 4))
    at = np.array([0, 0.5, 1, 2, 5, 10, 29, 1000])
    lead = [0] * (horizons[0] > 0)
    want = [np.interp(at, [*lead, *horizons], [*lead, *row]) * (at > 0) for row in values]

    np.testing.assert_allclose(returns.interpolate(values, horizons, at), want, atol=1e-12)
    np.testing.assert_allclose(jax.jit(returns.interpolate)(values, horizons, at), want, atol=1e-6)
    assert returns.interpolate(values[0], horizons, 5) == pytest.approx(want[0][4])


@pytest.mark.parametrize("spacing", ["geometric", "linear"])
@pytest.mark.parametrize("longest", [1, 7, 40, 100])
def test_every_head_count_gives_distinct_horizons_from_end_to_end(spacing, longest):
    for heads in range(2, longest + 2):
        horizons, weights = returns.spaced_horizons(heads, longest, spacing=spacing)
        assert len(horizons) == len(weights) == heads
        assert (horizons[0], horizons[-1]) == (0, longest)
        assert (np.diff(horizons) > 0).all() and (weights >= 1).all()


GAMMAS = {"old_gamma": 1.0, "new_gamma": 1.0}


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: returns.discounted_return([1], gamma=1.5), "gamma must be in"),
        (lambda: returns.discounted_return([1], gamma=float("nan")), "gamma must be in"),
        (lambda: returns.discounted_return(1, gamma=1), "must be a sequence"),
        (lambda: returns.returns_by_horizon([1], [-1], gamma=1), "zero or more"),
        (lambda: returns.returns_by_horizon([1], [0.5], gamma=1), "whole numbers"),
        (lambda: returns.rediscount([1, 2], [2, 1], **GAMMAS), "increasing"),
        (lambda: returns.rediscount([1, 2], [1], **GAMMAS), "one horizon for each value"),
        (lambda: returns.rediscount([1], [1], old_gamma=0, new_gamma=1), "say nothing"),
        (lambda: returns.rediscount_min_error([1], [1], std=[0], **GAMMAS), "new_gamma < 1"),
        (lambda: returns.rediscount_dcyc([1], [1], std=[0, 0], **GAMMAS), "std has shape"),
        (lambda: returns.spaced_horizons(12, 10), "from 2 to 11 heads"),
        (lambda: returns.spaced_horizons(4, 10, spacing="geometrical"), "did you mean"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_numpy_callers_never_load_jax():
    code = (
        "import sys, jaxrl; jaxrl.returns.rediscount([1], [1], old_gamma=1, new_gamma=0.5);"
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
