"""Any agent plays one episode on each of many layouts, while the oracle marks every step."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.errors import require
from jaxrl.studies.shift import oracle, worlds
from jaxrl.studies.shift.family import Family
from jaxrl.studies.shift.layouts import Layout

# Most episodes take a dozen steps, and an agent that dithers takes hundreds. So the unfinished
# ones are regrouped into full batches after every few steps.
LANES, _STEPS_BETWEEN_REGROUPINGS = 32, 16
_CELLS_PER_BLOCK = 2**19  # Bounds the memory of the oracle's tables.


class Episode(NamedTuple):
    """Means are over its steps. Figures about predictions are NaN if the agent makes none."""

    outcome: str  # "success", "lava" or "timeout".
    score: float
    path: np.ndarray  # [steps + 1, 2]: the cells visited.
    agreement: float  # Share of optimal actions.
    value_bias: float  # Mean of predicted minus optimal value.
    q_error: float  # Mean absolute error of the Q-values, over all actions.
    start_q: np.ndarray  # [2, A]: predicted and optimal Q-values of the first state.


class _Lane(NamedTuple):
    """An episode in progress. Its arrays are NumPy's between calls of `_advance`."""

    state: worlds.State
    carry: Any
    key: Any  # [2] uint32
    sums: Any  # [6], in the order of `marks` in `_advance`.
    start_q: Any  # [2, A]


def play(
    agent: Agent,
    family: Family,
    layouts: Layout,  # [N]
    keys: np.ndarray,  # [N, 2]: `jax.random.key_data` of a key for each.
    on_progress: Callable[[int], None] = lambda finished: None,
) -> list[Episode]:
    """Each episode depends on its own layout and key alone."""
    arrays = jax.device_get((layouts, keys))
    size = max(_CELLS_PER_BLOCK // (family.width * family.height), LANES)
    episodes: list[Episode] = []

    def report(finished_in_block: int) -> None:
        on_progress(len(episodes) + finished_in_block)

    for first in range(0, len(keys), size):
        layouts, keys = _take(arrays, slice(first, first + size))
        episodes += _play_block(agent, family.rules(), layouts, keys, report)
    return episodes


def choose(logits: jax.Array, key: jax.Array, temperature: float, epsilon: float) -> jax.Array:
    """One action, with the chances that `agents.actions.action_probabilities` gives."""
    soft = jax.nn.softmax((logits - logits.max()) / jnp.where(temperature > 0, temperature, 1))
    greedy = jnp.arange(len(logits)) == jnp.argmax(logits)
    chances = jnp.where(temperature > 0, soft, (1 + temperature) * greedy - temperature * soft)
    cumulative = jnp.cumsum((1 - epsilon) * chances + epsilon / len(logits))
    return jnp.sum(cumulative[:-1] <= jax.random.uniform(key) * cumulative[-1])


def _play_block(
    agent: Agent,
    family: Family,
    layouts: Layout,
    keys: np.ndarray,
    on_progress: Callable[[int], None],
) -> list[Episode]:
    everyone, meaning = np.arange(len(keys)), agent.value_meaning
    gamma, scale = oracle.GAMMA, 1.0
    if meaning is not None:
        gamma = meaning.head_gamma if meaning.value_is_last_head else meaning.gamma
        scale = float(meaning.training_rewards(np.array(family.reward))) / family.reward
    # Which actions are optimal is the same for any discount below 1, so 0.99 judges that.
    gammas = np.array(list(dict.fromkeys([oracle.GAMMA, gamma])), np.float32)
    solved = [_solve(family, _take(layouts, rows), gammas) for rows in _groups(everyone)]
    states, tables = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(keys)], *solved)
    lanes = _Lane(
        states,
        jax.tree.map(np.array, agent.initial_carry(len(keys))),
        keys.copy(),
        np.zeros((len(keys), 6), np.float32),
        np.zeros((len(keys), 2, family.num_actions), np.float32),
    )
    paths = [[start[None]] for start in np.asarray(layouts.start, np.uint8)]
    player = _Player.of(agent)
    rule = jax.device_put((agent.params, float(agent.temperature), float(agent.epsilon), scale))

    while (unfinished := everyone[~lanes.state.ended]).size:
        for rows in _groups(unfinished):
            after, cells = jax.device_get(
                _advance(player, family, *rule, _take(lanes, rows), tables[rows])
            )
            jax.tree.map(lambda whole, part, rows=rows: whole.__setitem__(rows, part), lanes, after)
            for row, visited in dict(zip(rows, cells, strict=True)).items():
                paths[row].append(visited)
            on_progress(int(lanes.state.ended.sum()))

    score, optimal, bias, q_error, gap, broken = lanes.sums.T.astype(float)
    require(not broken.any(), f"{agent.name} gave logits that are NaN or infinite")
    steps = lanes.state.steps
    at_goal = (lanes.state.position == layouts.goal).all(axis=1)
    outcomes = np.where(lanes.state.truncated, "timeout", np.where(at_goal, "success", "lava"))
    if meaning is None or "value" in meaning.untrained:
        bias = gap = np.full_like(bias, np.nan)
    # A Q-network shows itself by a value that is always the largest of its logits.
    if not (gap <= 1e-6 * steps).all():
        q_error, lanes.start_q[:, 0] = np.full_like(bias, np.nan), np.nan
    return [
        Episode(
            outcome=str(outcomes[i]),
            score=float(score[i]),
            path=np.concatenate(paths[i])[: steps[i] + 1],
            agreement=optimal[i] / steps[i],
            value_bias=bias[i] / steps[i],
            q_error=q_error[i] / steps[i],
            start_q=lanes.start_q[i],
        )
        for i in everyone
    ]


def _take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda field: field[rows], tree)


def _groups(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Batches of one size, so that one compilation serves. Repeats fill the last."""
    return (np.resize(rows[first : first + LANES], LANES) for first in range(0, len(rows), LANES))


@dataclasses.dataclass(frozen=True)
class _Player:
    """An agent as jit's static argument: those with equal networks share a compilation."""

    identity: Hashable
    agent: Agent = dataclasses.field(compare=False)

    @classmethod
    def of(cls, agent: Agent) -> Self:
        identity: Hashable = agent.network
        try:
            hash(identity)
        except TypeError:  # Someone's module with a list among its fields.
            identity = id(identity)
        identity = identity, agent.channels_last, agent.divide_by, agent.needs_keys
        return cls(identity, agent)


@functools.partial(jax.jit, static_argnums=0)
def _solve(family: Family, layouts: Layout, gammas: jax.Array) -> tuple[worlds.State, jax.Array]:
    def tables(layout: Layout) -> jax.Array:
        return jax.vmap(lambda gamma: oracle.optimal_q(family, layout, gamma=gamma))(gammas)

    return worlds.begin(layouts), jax.vmap(tables)(layouts)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _advance(
    player: _Player,
    family: Family,
    params: Any,
    temperature: float,
    epsilon: float,
    scale: float,
    lanes: _Lane,
    tables: jax.Array,
) -> tuple[_Lane, jax.Array]:
    """A few steps of every lane, and the cells [lanes, steps, 2] that they led to."""

    def look(lane: _Lane) -> tuple[jax.Array, jax.Array]:
        key = jax.random.fold_in(jax.random.wrap_key_data(lane.key), lane.state.steps)
        for_colors, for_action = jax.random.split(key)
        return worlds.observe(family, lane.state, for_colors), for_action

    def act(
        lane: _Lane, table: jax.Array, logits: jax.Array, value: jax.Array, key: jax.Array
    ) -> _Lane:
        action = choose(logits, key, temperature, epsilon)
        state, reward = worlds.step(family, lane.state, action)
        true_q = scale * oracle.q_at(table[-1], lane.state)
        marks = (
            reward,
            oracle.is_optimal(oracle.q_at(table[0], lane.state))[action],
            value - true_q.max(),
            jnp.abs(logits - true_q).mean(),
            jnp.abs(value - logits.max()),
            ~jnp.isfinite(logits.max()),
        )
        return lane._replace(
            state=state,
            sums=lane.sums + jnp.where(lane.state.ended, 0, jnp.stack(marks)),
            start_q=jnp.where(lane.state.steps == 0, jnp.stack([logits, true_q]), lane.start_q),
        )

    def one_step(lanes: _Lane, _: None) -> tuple[_Lane, jax.Array]:
        observations, keys = jax.vmap(look)(lanes)
        noise = jax.random.key_data(jax.vmap(jax.random.fold_in, (0, None))(keys, 1))
        prediction, carry = player.agent.apply(params, observations, lanes.carry, noise)
        value = jnp.full(LANES, jnp.nan) if prediction.value is None else prediction.value
        logits, value = prediction.logits.astype(jnp.float32), value.astype(jnp.float32)
        lanes = jax.vmap(act)(lanes._replace(carry=carry), tables, logits, value, keys)
        return lanes, lanes.state.position.astype(jnp.uint8)

    lanes, cells = jax.lax.scan(one_step, lanes, length=_STEPS_BETWEEN_REGROUPINGS)
    return lanes, cells.swapaxes(0, 1)
