"""The engine plays one episode on each of many layouts, and the oracle marks every step."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.envs.pure import JaxSpec, from_functions
from jaxrl.envs.pure_simulator import take
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.policy import first_carry
from jaxrl.rollout.tasks import BranchPoint, Task
from jaxrl.studies.shift import oracle, worlds
from jaxrl.studies.shift.family import Family
from jaxrl.studies.shift.layouts import Layout

_BATCH = 32  # Layouts are solved in batches of one size, so that one compilation serves.
_CELLS_PER_BLOCK = 2**19  # Bounds the memory of the oracle's tables.


class Marked(NamedTuple):
    """An episode, with means over its steps. Those of predictions are NaN if it has none."""

    outcome: str  # "success", "lava" or "timeout".
    score: float
    discounted_return: float  # At the oracle's discount.
    path: np.ndarray  # [steps + 1, 2]: the cells visited.
    agreement: float  # Share of optimal actions.
    value_bias: float  # Mean of predicted minus optimal value.
    q_error: float  # Mean absolute error of the Q-values, over all actions.
    start_q: np.ndarray  # [2, A]: predicted and optimal Q-values of the first state.


class _Solved(NamedTuple):
    """A world's first moment, and its truth."""

    state: worlds.State
    observation: Any
    optimal: Any  # [has key, x, y, heading, action] bool
    true_q: Any  # Of that shape, at the agent's discount.


def play(
    agent: Agent,
    family: Family,
    layouts: Layout,  # [N]
    keys: np.ndarray,  # [N, 2]: `jax.random.key_data` of a key for each.
    on_progress: Callable[[int], None] = lambda finished: None,
) -> list[Marked]:
    """Each episode depends on its own layout and key alone."""
    family, meaning = family.rules(), agent.value_meaning
    env, gamma = _environment(family), oracle.GAMMA
    agent = dataclasses.replace(agent, env=env, temperature=agent.temperature)
    if meaning is not None:
        gamma = meaning.head_gamma if meaning.value_is_last_head else meaning.gamma
    layouts, keys = jax.device_get((layouts, keys))
    size = max(_CELLS_PER_BLOCK // (family.width * family.height), _BATCH)
    marked: dict[int, Marked] = {}
    with Engine(Execution()) as engine:
        for first in range(0, len(keys), size):
            rows = np.arange(first, min(first + size, len(keys)))
            solved = _solve_all(family, take(layouts, rows), keys[rows], gamma)
            tasks = _tasks(agent, env, solved, keys[rows])
            for episode, _ in engine.play(agent, env.open, tasks, count=len(rows), detail="logits"):
                world = take(solved, episode.index)
                marked[first + episode.index] = _mark(agent, family, world, episode)
                on_progress(len(marked))
    return [marked[index] for index in range(len(keys))]


@functools.cache
def _environment(family: Family) -> JaxSpec:
    def reset(key: jax.Array) -> tuple[worlds.State, jax.Array]:
        """A world with no lava. Tasks bring their own, and drawing one is slow to compile."""
        lava, corner = np.zeros((family.width, family.height), bool), np.zeros(2, np.int32)
        state = worlds.begin(
            Layout(*map(jnp.asarray, (lava, corner, 0, corner + 2, corner + 1, True)))
        )
        return state, worlds.observe(family, state, key)

    def step(state: worlds.State, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        state, reward = worlds.step(family, state, action)
        return state, worlds.observe(family, state, key), reward, state.terminated

    sizes: Any = {"actions": family.num_actions, "max_steps": family.max_steps}
    return cast(JaxSpec, from_functions(reset, step, **sizes, name=family.game))


def _tasks(agent: Agent, env: JaxSpec, solved: _Solved, keys: np.ndarray) -> Iterator[Task]:
    """Each branches from its layout's first state, so all kinds of world share one environment."""
    simulator, carry = env.simulator(), first_carry(agent)
    games = simulator.blank(len(keys))._replace(
        state=jax.tree.leaves(solved.state), observation=solved.observation
    )
    for index, (high, low) in enumerate(keys.tolist()):
        origin = BranchPoint(0, simulator.snapshot(take(games, index)), carry)
        yield Task(index=index, seed=(high << 32 | low) >> 1, origin=origin)


def _solve_all(family: Family, layouts: Layout, keys: np.ndarray, gamma: float) -> _Solved:
    batches = np.resize(np.arange(len(keys)), (-(-len(keys) // _BATCH), _BATCH))
    parts = [_solve(family, take(layouts, rows), keys[rows], float(gamma)) for rows in batches]
    return jax.tree.map(lambda *column: np.concatenate(column)[: len(keys)], *parts)


@functools.partial(jax.jit, static_argnums=0)
def _solve(family: Family, layouts: Layout, keys: jax.Array, gamma: float) -> _Solved:
    def solve(layout: Layout, key: jax.Array) -> _Solved:
        state, key = worlds.begin(layout), jax.random.wrap_key_data(key)
        # Which actions are optimal is the same for any discount below 1, so 0.99 judges that.
        optimal = oracle.is_optimal(oracle.optimal_q(family, layout))
        true_q = oracle.optimal_q(family, layout, gamma=gamma)
        return _Solved(state, worlds.observe(family, state, key), optimal, true_q)

    return jax.vmap(solve)(layouts, keys)


@functools.cache
def _moves(family: Family) -> list[list[int]]:
    """Where each action leads from each pose, which is a flat index of (x, y, heading)."""
    shape = family.width, family.height, 4
    x, y, heading, action = np.indices((*shape, family.num_actions), np.int32).reshape(4, -1)
    move = jax.jit(jax.vmap(functools.partial(worlds.move, family)))
    position, heading = jax.device_get(move(np.stack([x, y], axis=1), heading, action))
    return (
        np.ravel_multi_index((*position.T, heading), shape).reshape(-1, action.max() + 1).tolist()
    )


def _mark(agent: Agent, family: Family, world: _Solved, episode: Episode) -> Marked:
    layout, moves, shape = world.state.layout, _moves(family), (family.width, family.height, 4)
    start = int(np.ravel_multi_index((*layout.start, layout.heading), shape))
    poses = itertools.accumulate(episode.actions.tolist(), lambda p, a: moves[p][a], initial=start)
    x, y, heading = np.unravel_index([*poses], shape)
    path = np.stack([x, y], axis=1).astype(np.uint8)
    has_key = np.logical_or.accumulate((path == layout.key).all(axis=1)).astype(int)
    states = has_key[:-1], x[:-1], y[:-1], heading[:-1]

    meaning, true_q, logits = agent.value_meaning, world.true_q[states], episode.logits
    assert logits is not None
    value_bias = q_error = np.nan
    first_q = np.full_like(logits[0], np.nan)
    if meaning is not None:
        true_q *= float(meaning.training_rewards(np.array(family.reward))) / family.reward
    if meaning is not None and episode.values is not None and "value" not in meaning.untrained:
        value_bias = float(np.mean(episode.values - true_q.max(axis=1)))
        # A Q-network shows itself by a value that is always the largest of its logits.
        if np.abs(episode.values - logits.max(axis=1)).mean() <= 1e-6:
            q_error, first_q = float(np.abs(logits - true_q).mean()), logits[0]
    ending = "success" if (path[-1] == layout.goal).all() else "lava"
    return Marked(
        outcome="timeout" if episode.truncated else ending,
        score=episode.score,
        discounted_return=float(episode.rewards @ oracle.GAMMA ** np.arange(episode.length)),
        path=path,
        agreement=float(world.optimal[*states, episode.actions].mean()),
        value_bias=value_bias,
        q_error=q_error,
        start_q=np.stack([first_q, true_q[0]]),
    )
