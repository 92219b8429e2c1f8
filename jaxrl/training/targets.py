"""Advantages and value targets for one lane's rollout of T steps. `vmap` them over lanes.

rewards[t] follows action t, taken in state t. ended[t] is True where that action ended the episode,
and state t + 1 then starts a new one. Values have T + 1 rows: the last is for bootstrapping.
"""

import chex
import jax
import jax.numpy as jnp

from jaxrl.returns.arrays import from_zero, log_discount
from jaxrl.returns.horizons import bracket


def gae(
    rewards: jax.Array,  # [T]
    ended: jax.Array,  # [T] bool
    values: jax.Array,  # [T + 1]
    *,
    gamma: float,
    lambda_: float,
) -> jax.Array:  # [T]
    """Generalised advantage estimates. Add values[:-1] to get TD(λ) returns."""
    _check(rewards, ended, values, rank=1)
    discounts = jnp.where(ended, 0.0, gamma)
    return _sum_backwards(rewards + discounts * values[1:] - values[:-1], discounts * lambda_)


def n_step_returns(
    rewards: jax.Array,  # [T]
    ended: jax.Array,  # [T] bool
    values: jax.Array,  # [T + 1]
    *,
    gamma: float,
    n: int,
) -> jax.Array:  # [T]
    """Σ_{i<n} γ^i r_{t+i} + γ^n V(s_{t+n}), with n capped by the end of the rollout."""
    _check(rewards, ended, values, rank=1)
    t = jnp.arange(len(rewards))
    stop = jnp.minimum(t + n, len(rewards))
    earned, discount = _spans(rewards, ended, t, stop, gamma)
    return earned + discount * jnp.asarray(values)[stop]


def tvf_targets(
    rewards: jax.Array,  # [T]
    ended: jax.Array,  # [T] bool
    values: jax.Array,  # [T + 1, K]
    horizons: jax.typing.ArrayLike,  # [K] int, increasing.
    n_steps: jax.Array,  # [K, S] int; S values of n for each head.
    *,
    gamma: float,
) -> jax.Array:  # [T, K]
    """The mean over n of Σ_{i<n} γ^i r_{t+i} + γ^n V_{h−n}(s_{t+n}), for each head's horizon h.

    n is capped by h and by the end of the rollout. V is interpolated between heads, with V_0 = 0.
    """
    _check(rewards, ended, values, rank=2)
    horizons = jnp.asarray(horizons)
    chex.assert_shape([horizons[:, None], n_steps], (values.shape[1], None))
    t = jnp.arange(len(rewards))[:, None, None]
    stop = jnp.minimum(t + jnp.minimum(n_steps, horizons[:, None]), len(rewards))  # [T, K, S]
    earned, discount = _spans(rewards, ended, t, stop, gamma)
    below, share = bracket(jnp, horizons, horizons[:, None] - (stop - t))
    curves = from_zero(jnp, jnp.where(horizons == 0, 0.0, values))
    later = (1 - share) * curves[stop, below] + share * curves[stop, below + 1]
    return jnp.mean(earned + discount * later, axis=-1)


def sample_n_steps(
    key: jax.Array, shape: tuple[int, ...], *, lambda_: float, max_n: int
) -> jax.Array:
    """Draw n from 1..max_n with probability ∝ λ^n, the weights with which TD(λ) mixes them."""
    log_weights = jnp.arange(max_n) * log_discount(lambda_, "lambda")
    return 1 + jax.random.categorical(key, log_weights, shape=shape)


def _spans(
    rewards: jax.Array, ended: jax.Array, start: jax.Array, stop: jax.Array, gamma: float
) -> tuple[jax.Array, jax.Array]:
    """The return of steps start..stop−1, and the discount on what follows: 0 after an ending."""
    # As a difference of returns-to-go, a span costs the same whatever its length.
    to_go = jnp.append(_sum_backwards(rewards, jnp.where(ended, 0.0, gamma)), 0.0)
    episode = from_zero(jnp, jnp.cumsum(ended))
    discount = jnp.exp((stop - start) * log_discount(gamma, "gamma"))
    discount = jnp.where(episode[start] == episode[stop], discount, 0.0)
    return to_go[start] - discount * to_go[stop], discount


def _sum_backwards(terms: jax.Array, discounts: jax.Array) -> jax.Array:
    """y[t] = terms[t] + discounts[t] · y[t + 1], with y[T] = 0."""

    def step(later: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        total = now[0] + now[1] * later
        return total, total

    zero = jnp.zeros((), jnp.result_type(terms, discounts))
    return jax.lax.scan(step, zero, (terms, discounts), reverse=True)[1]


def _check(rewards: jax.Array, ended: jax.Array, values: jax.Array, *, rank: int) -> None:
    chex.assert_rank([rewards, ended, values], [1, 1, rank])
    chex.assert_equal_shape([rewards, ended])
    chex.assert_type(ended, bool)
    chex.assert_axis_dimension(values, 0, len(rewards) + 1)
