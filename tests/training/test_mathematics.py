import functools

import jax
import numpy as np
import pytest
import rlax
from scipy import special

from jaxrl import training

RNG = np.random.default_rng(0)
REWARDS, ENDED = RNG.normal(size=(8, 20)).astype(np.float32), RNG.random((8, 20)) < 0.15
VALUES = RNG.normal(size=(8, 21)).astype(np.float32)


def lanes(function, *arrays, **options):
    return jax.jit(jax.vmap(functools.partial(function, **options)))(*arrays)


@pytest.mark.parametrize("gamma, lambda_", [(0.99, 0.95), (1.0, 1.0), (0.5, 0.0)])
def test_gae_matches_rlax(gamma, lambda_):
    def peer(rewards, ended, values):
        discounts = gamma * (1.0 - ended)
        return rlax.truncated_generalized_advantage_estimation(rewards, discounts, lambda_, values)

    got = lanes(training.gae, REWARDS, ENDED, VALUES, gamma=gamma, lambda_=lambda_)
    np.testing.assert_allclose(got, lanes(peer, REWARDS, ENDED, VALUES), atol=1e-5)


@pytest.mark.parametrize("gamma, n", [(0.9, 1), (1.0, 5), (0.99, 25)])
def test_n_step_returns_match_rlax(gamma, n):
    def peer(rewards, ended, values):
        return rlax.n_step_bootstrapped_returns(rewards, gamma * (1.0 - ended), values[1:], n)

    got = lanes(training.n_step_returns, REWARDS, ENDED, VALUES, gamma=gamma, n=n)
    np.testing.assert_allclose(got, lanes(peer, REWARDS, ENDED, VALUES), atol=1e-5)


def slow_target(rewards, ended, values, horizons, t, h, n):
    total, n = 0.0, min(n, h, len(rewards) - t)
    for i in range(n):
        total += 0.9**i * rewards[t + i]
        if ended[t + i]:
            return total
    real = horizons > 0
    return total + 0.9**n * np.interp(h - n, [0, *horizons[real]], [0, *values[t + n][real]])


@pytest.mark.parametrize("horizons", [[0, 1, 4, 50], [2, 3, 9, 30]])
def test_tvf_targets_ignore_a_zero_head_and_need_none(horizons):
    rng = np.random.default_rng(1)
    rollout = REWARDS[0], ENDED[0], rng.normal(size=(21, 4)), np.array(horizons)
    n_steps = rng.integers(1, 12, size=(4, 3))

    got = jax.jit(functools.partial(training.tvf_targets, gamma=0.9))(*rollout, n_steps)

    want = [
        [[slow_target(*rollout, t, h, n) for n in n_steps[k]] for k, h in enumerate(horizons)]
        for t in range(20)
    ]
    np.testing.assert_allclose(got, np.mean(want, axis=-1), atol=1e-5)


def test_tvf_targets_bootstrap_from_the_state_that_a_time_limit_cut_off():
    rng = np.random.default_rng(3)
    horizons, n_steps = np.array([0, 1, 4, 50]), rng.integers(1, 12, size=(4, 3))
    values, final = rng.normal(size=(21, 4)), rng.normal(size=(20, 4))
    truncated = np.isin(np.arange(20), [3, 4, 11, 19])
    ended = truncated | np.isin(np.arange(20), [1, 8, 15])

    def slow(t, h, n):
        """The rollout is cut short at the next time limit, and ends with the state left there."""
        last = next(u for u in range(t, 20) if truncated[u])
        cut_short = REWARDS[0, : last + 1], ended & ~truncated, [*values[: last + 1], final[last]]
        return slow_target(*cut_short, horizons, t, h, n)

    got = training.tvf_targets(
        REWARDS[0],
        ended,
        values,
        horizons,
        n_steps,
        gamma=0.9,
        truncated=truncated,
        final_values=final,
    )

    want = [
        [[slow(t, h, n) for n in n_steps[k]] for k, h in enumerate(horizons)] for t in range(20)
    ]
    np.testing.assert_allclose(got, np.mean(want, axis=-1), atol=1e-5)


def test_n_is_drawn_in_proportion_to_lambda_to_the_n():
    n = training.sample_n_steps(jax.random.key(0), (20_000,), lambda_=0.5, max_n=4)
    np.testing.assert_allclose(np.bincount(n) / 20_000, np.array([0, 8, 4, 2, 1]) / 15, atol=0.01)


def test_ppo_loss_and_its_gradient_match_rlax():
    rng = np.random.default_rng(2)
    logits, actions = rng.normal(size=(64, 5)), rng.integers(5, size=64)
    old = special.log_softmax(logits + rng.normal(0, 0.3, (64, 5)), axis=1)[np.arange(64), actions]
    advantages = rng.normal(size=64)

    def peer(logits):
        ratio = jax.numpy.exp(jax.nn.log_softmax(logits)[np.arange(64), actions] - old)
        surrogate = rlax.clipped_surrogate_pg_loss(ratio, advantages, 0.1)
        return surrogate + 0.05 * rlax.entropy_loss(logits, np.ones(64))

    def ours(logits):
        return training.ppo_loss(logits, actions, old, advantages, clip=0.1, entropy_bonus=0.05)

    (loss, metrics), gradient = jax.jit(jax.value_and_grad(ours, has_aux=True))(logits)
    want, want_gradient = jax.jit(jax.value_and_grad(peer))(logits)
    assert loss == pytest.approx(float(want), abs=1e-6)
    np.testing.assert_allclose(gradient, want_gradient, atol=1e-6)
    ratio = special.softmax(logits, axis=1)[np.arange(64), actions] / np.exp(old)
    assert 0 < metrics["clip_fraction"] == np.mean(np.abs(ratio - 1) > 0.1) < 1


def test_value_loss_weights_heads_and_kl_runs_from_new_to_old():
    values, targets = np.array([[1.0, 0.0]]), np.array([[3.0, 1.0]])
    loss = training.value_loss(values, targets, weights=np.array([3.0, 1.0]))
    assert loss == (3 * 2**2 / 2 + 1 / 2) / 2

    new, old = np.array([[0.9, 0.1]]), np.array([[0.5, 0.5]])
    got = jax.jit(training.policy_kl)(np.log(new) + 7, np.log(old))
    assert got == pytest.approx(special.rel_entr(new, old).sum(), rel=1e-5)
