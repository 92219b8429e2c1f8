"""Advantages and value targets for one lane's rollout of T steps. `vmap` them over lanes.

rewards[t] follows action t, taken in state t. ended[t] is True where that action ended the episode,
and state t + 1 then starts a new one. Values have T + 1 rows: the last is for bootstrapping.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.errors import require
from jaxrl.returns.arrays import from_zero, log_discount
from jaxrl.returns.horizons import bracket
from jaxrl.returns.spans import Spans, sum_backwards
from jaxrl.shapes import check_shapes


def gae(
    rewards: jax.Array,
    ended: jax.Array,
    values: jax.Array,
    *,
    gamma: float,
    lambda_: float,
) -> jax.Array:
    """Generalised advantage estimates (Schulman et al. 2016) for one game. `vmap` it over games.

    Args:
        rewards: [T]. rewards[t] follows action t.
        ended: [T]. True or nonzero where action t ended the episode.
        values: [T + 1]. The last is for bootstrapping.
        gamma: The discount.
        lambda_: From 0, for one-step errors, to 1, for whole returns.

    Returns:
        [T]. Add values[:-1] to get TD(λ) returns.

    Example:
        >>> gae([1, 1], [0, 1], [0, 0, 9], gamma=0.5, lambda_=1).tolist()
        [1.5, 1.0]
    """
    rewards, ended, values = _checked(rewards, ended, values, "T+1")
    check_shapes(rewards=(rewards, "T"), gamma=(gamma, "|T"), lambda_=(lambda_, "|T"))
    discounts = jnp.where(ended, 0.0, gamma)
    return sum_backwards(rewards + discounts * values[1:] - values[:-1], discounts * lambda_)


def n_step_returns(
    rewards: jax.Array,
    ended: jax.Array,
    values: jax.Array,
    *,
    gamma: float,
    n: int,
) -> jax.Array:
    """Σ_{i<n} γ^i r_{t+i} + γ^n V(s_{t+n}), with n capped by the end of the rollout.

    Args:
        rewards: [T]. rewards[t] follows action t.
        ended: [T]. True or nonzero where action t ended the episode.
        values: [T + 1]. The last is for bootstrapping.
        gamma: The discount.
        n: How many rewards come before the bootstrap.

    Returns:
        [T]. A target for each step's value.
    """
    rewards, ended, values = _checked(rewards, ended, values, "T+1")
    check_shapes(rewards=(rewards, "T"), gamma=(gamma, ""), n=(n, "|T"))
    t = jnp.arange(len(rewards))
    stop = jnp.minimum(t + n, len(rewards))
    earned, discount = Spans(rewards, ended, gamma).between(t, stop)
    return earned + discount * values[stop]


def tvf_targets(
    rewards: jax.Array,
    ended: jax.Array,
    values: jax.Array,
    horizons: jax.typing.ArrayLike,
    n_steps: jax.Array,
    *,
    gamma: float,
    truncated: jax.Array | None = None,
    final_values: jax.Array | None = None,
) -> jax.Array:
    """The mean over n of Σ_{i<n} γ^i r_{t+i} + γ^n V_{h−n}(s_{t+n}), for each head's horizon h.

    n is capped by h and by the end of the rollout. V is interpolated between heads, with V_0 = 0.

    Args:
        rewards: [T]. rewards[t] follows action t.
        ended: [T]. True or nonzero where action t ended the episode.
        values: [T + 1, K]. Each head's predictions. The last row is for bootstrapping.
        horizons: [K] whole numbers, increasing.
        n_steps: [K, S] whole numbers: S values of n for each head, as from `sample_n_steps`.
        gamma: The heads' discount.
        truncated: [T]. True where a time limit ended the episode, and returns should go on past it.
        final_values: [T, K]. Where `truncated`, the predictions for the state that was cut off.

    Returns:
        [T, K]. A target for each step and head.
    """
    rewards, ended, values = _checked(rewards, ended, values, "T+1 K")
    check_shapes(
        values=(values, "T+1 K"),
        horizons=(horizons, "K"),
        n_steps=(n_steps, "K S"),
        gamma=(gamma, ""),
    )
    horizons = jnp.asarray(horizons)
    t, latest = jnp.arange(len(rewards)), jnp.full(len(rewards), len(rewards))
    if truncated is not None:  # A return stops at the next cut, and bootstraps from what it left.
        require(final_values is not None, "truncated needs final_values")
        check_shapes(
            values=(values, "T+1 K"), truncated=(truncated, "T"), final_values=(final_values, "T K")
        )
        cut = jnp.asarray(truncated, bool)
        latest, ended = jax.lax.cummin(jnp.where(cut, t + 1, latest), reverse=True), ended & ~cut
        following = jnp.where(cut[:, None], jnp.asarray(final_values), values[1:])
        values = jnp.concatenate([values[:1], following])
    t, latest = t[:, None, None], latest[:, None, None]
    stop = jnp.minimum(t + jnp.minimum(n_steps, horizons[:, None]), latest)  # [T, K, S]
    earned, discount = Spans(rewards, ended, gamma).between(t, stop)
    below, share = bracket(jnp, horizons, horizons[:, None] - (stop - t))
    curves = from_zero(jnp, jnp.where(horizons == 0, 0.0, values))
    later = (1 - share) * curves[stop, below] + share * curves[stop, below + 1]
    return jnp.mean(earned + discount * later, axis=-1)


def sample_n_steps(
    key: jax.Array, shape: tuple[int, ...], *, lambda_: float, max_n: int
) -> jax.Array:
    """Draw n from 1..max_n with probability ∝ λ^n, the weights with which TD(λ) mixes them.

    Args:
        key: A JAX random key.
        shape: Of the result. `tvf_targets` takes [heads, samples].
        lambda_: From 0, which always gives 1, to 1, which is uniform.
        max_n: The largest n.

    Returns:
        Whole numbers of that shape.
    """
    check_shapes(lambda_=(lambda_, ""))
    log_weights = jnp.arange(max_n) * log_discount(lambda_, "lambda")
    return 1 + jax.random.categorical(key, log_weights, shape=shape)


def _checked(rewards: Any, ended: Any, values: Any, axes: str) -> tuple[jax.Array, ...]:
    check_shapes(rewards=(rewards, "T"), ended=(ended, "T"), values=(values, axes))
    return jnp.asarray(rewards), jnp.asarray(ended, bool), jnp.asarray(values)
