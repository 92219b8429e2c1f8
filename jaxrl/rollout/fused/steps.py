"""Many steps in one compiled call: the network, the action rule, the games and the record."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.envs.pure_simulator import Games, Simulator, take
from jaxrl.rollout.batch import choose
from jaxrl.rollout.policy import Carry, Outputs, network_keys
from jaxrl.rollout.tasks import Detail

# From the weights, a cache, which lanes are playing, the observations, the carry and the keys, to
# the outputs and the next cache.
Predict = Callable[..., tuple[Outputs, Any]]

IDLE = -1  # The row of a lane that has no task.


class Jobs(NamedTuple):
    """B tasks, each as far as it has been played. Steps count from the episode's start."""

    games: Games
    carry: Carry
    first_free_step: Any  # [B] int32; earlier steps are forced.
    last_step: Any  # [B] int32
    next_mark: Any  # [B] int32; the lane waits there, for its branch point to be taken.
    stop_at_penalty: Any  # [B] bool


class Queue(NamedTuple):
    """What one call may play. Lanes take its rows in order, each as it comes free."""

    jobs: Jobs
    forced: Any  # [B, T, ...]; the action forced at step t is in column t mod T.
    count: Any  # [] int32; the other rows are padding.
    max_active: Any  # [] int32; the other lanes stay idle.
    min_playing: Any  # [] int32; the call returns as soon as fewer lanes are playing.
    max_steps: Any  # [] int32; the environment's cap.


class Progress(NamedTuple):
    """Where a call has got to, on N lanes."""

    jobs: Jobs  # [N]
    rows: Any  # [N] int32; each lane's row of the queue, or IDLE.
    rows_taken: Any  # [] int32
    num_steps: Any  # [] int32
    record: dict[str, Any]  # [T, N, ...] each. `rows` is IDLE where a lane did not play.


def play_steps(
    weights: Any,
    cache: Any,
    queue: Queue,
    *,
    agent: Agent,
    predict: Predict,
    simulator: Simulator,
    detail: Detail,
    num_lanes: int,
) -> tuple[Progress, Any]:
    """Play up to T steps. The action rule needs 64-bit types, so enable them to trace this."""
    most_steps = queue.forced.shape[1]
    step = functools.partial(
        _step, agent, functools.partial(predict, weights), simulator, detail, queue
    )

    def goes_on(state: tuple[Progress, Any]) -> jax.Array:
        progress, _ = state
        return (progress.num_steps < most_steps) & (_playing(progress).sum() >= queue.min_playing)

    def advance(state: tuple[Progress, Any]) -> tuple[Progress, Any]:
        progress, cache = state
        jobs, row, cache = step(progress, cache)
        record = {name: progress.record[name].at[progress.num_steps].set(row[name]) for name in row}
        rows = jnp.where(row["ended"], IDLE, progress.rows)
        after = Progress(jobs, rows, progress.rows_taken, progress.num_steps + 1, record)
        return _refilled(after, queue), cache

    zero, idle = jnp.int32(0), jnp.full(num_lanes, IDLE, jnp.int32)
    first = _refilled(Progress(take(queue.jobs, slice(num_lanes)), idle, zero, zero, {}), queue)
    _, row, _ = jax.eval_shape(step, first, cache)
    record = {name: jnp.zeros((most_steps, *row[name].shape), row[name].dtype) for name in row}
    return jax.lax.while_loop(goes_on, advance, (first._replace(record=record), cache))


def _playing(progress: Progress) -> jax.Array:
    return (progress.rows != IDLE) & (progress.jobs.games.steps != progress.jobs.next_mark)


def _refilled(progress: Progress, queue: Queue) -> Progress:
    free = (progress.rows == IDLE) & (np.arange(len(progress.rows)) < queue.max_active)
    offered = progress.rows_taken + jnp.cumsum(free, dtype=jnp.int32) - 1
    starts = free & (offered < queue.count)
    return progress._replace(
        jobs=_where(starts, take(queue.jobs, offered), progress.jobs),
        rows=jnp.where(starts, offered, progress.rows),
        rows_taken=progress.rows_taken + starts.sum(dtype=jnp.int32),
    )


def _step(
    agent: Agent,
    predict: Predict,
    simulator: Simulator,
    detail: Detail,
    queue: Queue,
    progress: Progress,
    cache: Any,
) -> tuple[Jobs, dict[str, Any], Any]:
    """The lanes after one step, all that is recorded of it, and the network's next cache."""
    jobs, games, playing = progress.jobs, progress.jobs.games, _playing(progress)
    high, low = games.seed.astype(np.uint64).T
    seeds, steps = high << np.uint64(32) | low, games.steps.astype(np.uint64)
    keys = network_keys(agent, seeds, steps)
    with jax.enable_x64(False):
        (logits, values, carry), cache = predict(
            cache, playing, games.observation, jobs.carry, keys
        )
    decision = choose(agent, logits, values, games.legal, seeds, steps)
    forced = queue.forced[progress.rows, games.steps % queue.forced.shape[1]]
    actions = _where(games.steps < jobs.first_free_step, forced, decision.actions)
    after, rewards = simulator.step(games, actions, queue.max_steps)
    ended = after.terminated | after.truncated | (after.steps == jobs.last_step)
    ended |= (rewards < 0) & jobs.stop_at_penalty

    row = {
        "rows": jnp.where(playing, progress.rows, IDLE),
        "actions": actions,
        "rewards": rewards,
        "ended": ended & playing,
        "terminated": after.terminated,
        "highest_logit": decision.logits.max(axis=1),
    }
    if detail != "rewards":
        row["observations"] = games.observation
        row["probabilities"] = decision.probabilities.astype(np.float32)
    if values.size:
        row["values"] = values
    if detail == "logits":
        row["logits"] = decision.logits
    return _where(playing, jobs._replace(games=after, carry=carry), jobs), row, cache


def _where(lanes: Any, new: Any, old: Any) -> Any:
    """For each array of a pytree, the new rows where `lanes` [N] is true."""

    def select(new: Any, old: Any) -> jax.Array:
        return jnp.where(lanes.reshape(-1, *[1] * (old.ndim - 1)), new, old)

    return jax.tree.map(select, new, old)
