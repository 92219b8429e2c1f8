"""Two environments whose values are known exactly: a gridworld and a linear-quadratic one."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl

# The gridworld is slippery. Each step costs 0.1, and the last cell pays 1 and ends the episode.
SIDE, SLIP, GAMMA = 4, 0.2, 0.8
CELLS, MOVES = SIDE * SIDE, [(0, 1), (1, 0), (0, -1), (-1, 0)]
NEXT = np.array(
    [
        [np.clip(y + dy, 0, SIDE - 1) * SIDE + np.clip(x + dx, 0, SIDE - 1) for dy, dx in MOVES]
        for y, x in np.ndindex(SIDE, SIDE)
    ]
)
REWARDS = np.where(np.arange(CELLS) == CELLS - 1, 1.0, -0.1)  # On arriving.
LOGITS = np.random.default_rng(0).normal([0.5, 0.5, 0, 0], 0.7, (CELLS, 4)).astype("f")
POLICY = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)


def _grid_reset(key):
    cell = jax.random.randint(key, (), 0, CELLS - 1)
    return cell, cell[None].astype(jnp.float32)


def _grid_step(cell, action, key):
    slips, other = jax.random.split(key)
    action = jnp.where(
        jax.random.bernoulli(slips, SLIP), jax.random.randint(other, (), 0, 4), action
    )
    cell = jnp.asarray(NEXT)[cell, action]
    return cell, cell[None].astype(jnp.float32), jnp.asarray(REWARDS)[cell], cell == CELLS - 1


GRID = jaxrl.envs.from_functions(_grid_reset, _grid_step, actions=4, max_steps=8)


def cells(observations):
    return np.asarray(observations)[:, 0].astype(int)


def grid_q(policy=None):
    """Q [cell, action] of a policy, or of the best one, by repeating Bellman's equation."""
    q = np.zeros((CELLS, 4))
    for _ in range(200):
        values = q.max(axis=1) if policy is None else (policy * q).sum(axis=1)
        values[-1] = 0
        sure = (REWARDS + GAMMA * values)[NEXT]
        q = (1 - SLIP) * sure + SLIP * sure.mean(axis=1, keepdims=True)
    return q


def _look_up(tables, observations):
    cell = observations[:, 0].astype(jnp.int32)
    rows = [table[cell] for table in tables]
    return rows[0] if len(rows) == 1 else tuple(rows)


def grid_agent(*tables, **settings):
    """It looks its outputs up: logits or Q-values, and then perhaps values."""
    params = [np.float32(table) for table in tables]
    return jaxrl.Agent.from_function(_look_up, params, env=GRID, **settings)


# x' = A x + B u + NOISE w, and the reward is −x² − u². The policy draws u from N(−GAIN x, STD²).
A, B, NOISE, GAIN, STD, ALPHA = 0.9, 0.5, 0.2, 0.6, 0.4, 0.5
ENTROPY = 0.5 * np.log(2 * np.pi * np.e * STD**2)


def _lq_reset(key):
    x = jax.random.normal(key, (1,))
    return x, x


def _lq_step(x, u, key):
    moved = A * x + B * u + NOISE * jax.random.normal(key, (1,))
    return moved, moved, -jnp.sum(x**2 + u**2), jnp.bool(False)


LQ = jaxrl.envs.from_functions(
    _lq_reset, _lq_step, actions=jaxrl.envs.Box.between(-np.inf, [np.inf]), max_steps=6
)


def lq_agent(**settings):
    def policy(params, x):
        return -GAIN * x, jnp.full_like(x, np.log(STD))

    return jaxrl.Agent.from_function(policy, {}, env=LQ, outputs="gaussian", **settings)


def soft_value(x, alpha=ALPHA):
    """V(x) = −p x² − c, where p and c solve the soft Bellman equation."""
    p = (1 + GAIN**2) / (1 - GAMMA * (A - B * GAIN) ** 2)
    c = (STD**2 + GAMMA * p * (B**2 * STD**2 + NOISE**2) - alpha * ENTROPY) / (1 - GAMMA)
    return -p * x[:, 0] ** 2 - c


def soft_q(x, u, alpha=ALPHA):
    """V is a parabola, so its mean over the noise is its mean at one deviation either way."""
    later = sum(soft_value(A * x + B * u + side * NOISE, alpha) for side in (-1, 1)) / 2
    return -(x**2 + u**2)[:, 0] + GAMMA * later
