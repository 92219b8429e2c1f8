"""The voting rules, each for one decision. Voters are the first axis and actions the second."""

import chex
import jax
import jax.numpy as jnp

SMALL = 1e-6  # Added to each σ, and to each tally before drawing from it.
_LARGEST_LOG_VOTE = 40.0


def spend(
    votes: jax.Array,  # [voters, actions]
    budgets: jax.Array,  # [voters]
    *,
    exponent: float,
) -> tuple[jax.Array, jax.Array]:
    """Scale down each ballot that its voter cannot afford. Gives the ballots and what is left."""
    chex.assert_rank([votes, budgets], [2, 1])
    # Voters who always spend everything drift to huge votes, whose powers would overflow.
    largest = jnp.maximum(jnp.abs(votes).max(axis=1), 1e-20)
    unit = votes / largest[:, None]
    unit_cost = jnp.sum(jnp.abs(unit) ** exponent, axis=1)
    cost = unit_cost * largest**exponent
    affordable = (budgets / jnp.maximum(unit_cost, 1.0)) ** (1 / exponent)
    cast = jnp.where((cost > budgets)[:, None], unit * affordable[:, None], votes)
    return cast, jnp.maximum(budgets - cost, 0.0)


def exponentiate(votes: jax.Array) -> jax.Array:
    """exp(votes), less a common factor where a ballot is far beyond any budget anyway."""
    excess = jnp.maximum(votes.max(axis=1, keepdims=True) - _LARGEST_LOG_VOTE, 0.0)
    return jnp.exp(votes - excess)


def value_ballots(
    values: jax.Array,  # [voters, actions]
    variances: jax.Array | None,  # [voters]; None for MEC, which takes values as they are.
    *,
    stochastic: bool,
) -> jax.Array:
    """Action values as votes. To be drawn from, each voter's worst action counts as zero."""
    chex.assert_rank(values, 2)
    if variances is not None:
        centred = values - values.mean(axis=1, keepdims=True)
        values = centred / (jnp.sqrt(variances)[:, None] + SMALL)
    return values - values.min(axis=1, keepdims=True) if stochastic else values


def elect(
    ballots: jax.Array,  # [voters, actions]
    credences: jax.Array,  # [voters]
    lot: jax.Array,  # Uniform on [0, 1); read only if stochastic.
    *,
    stochastic: bool,
) -> jax.Array:
    """The action with the largest tally (the first of equals), or one drawn in proportion to it."""
    tally = jnp.sum(credences[:, None] * ballots, axis=0)
    if not stochastic:
        return jnp.argmax(tally)
    cumulative = jnp.cumsum(tally + SMALL)
    return jnp.sum(cumulative[:-1] <= lot * cumulative[-1])
