"""Scoring any agent on fresh worlds: of the training kind, and shifted at each difficulty."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.stats

from jaxrl.agents.agent import Agent
from jaxrl.envs import ArraySpec
from jaxrl.envs.spec import Unnamed
from jaxrl.errors import InputError, require
from jaxrl.progress import Progress
from jaxrl.settings import from_plain, to_plain
from jaxrl.stats import sample_mean
from jaxrl.studies.shift import results
from jaxrl.studies.shift.episodes import Marked, play
from jaxrl.studies.shift.family import DIFFICULTIES, GAMES, Family
from jaxrl.studies.shift.layouts import Layout, draw_layouts

MAX_CELLS = 2**24  # Over the worlds of one difficulty.
MAX_DIFFICULTIES, MAX_SEED = 20, 2**32 - 1
_FAILURES_KEPT, _STARTS_KEPT = 6, 200
# A seed's key is folded with one of these, so no test world comes from training's random stream.
TRAINING_STREAM, MONITORING_STREAM, _EVALUATION_STREAM = range(3)


def evaluate(
    agent: Agent,
    family: Family | None = None,
    *,
    samples: int = 1000,
    seed: int = 1,
    difficulties: Sequence[float] = DIFFICULTIES,
    progress: bool = False,
) -> results.Evaluation:
    """Play new worlds of the kind that an agent was trained on, and shifted ones.

    Args:
        agent: Any agent that takes these worlds' observations.
        family: The kind that it was trained on. By default its game and size say which.
        samples: Worlds of each kind.
        seed: Decides the worlds. They do not depend on the agent, so agents compare world by world.
        difficulties: The shares of lava in the shifted worlds.
        progress: Show progress on standard error.

    Returns:
        Rates of success and failure for each kind. Printing it gives a table.
    """
    family = family or family_of(agent)
    check_size(family, samples)
    require(len(difficulties) <= MAX_DIFFICULTIES, f"give {MAX_DIFFICULTIES} difficulties or fewer")
    key = seed_key(seed, _EVALUATION_STREAM)
    check_fit(agent, family)
    kinds = [None, *sorted(set(difficulties))]
    played = play_fresh(agent, family, key, [(kind, samples) for kind in kinds], progress=progress)
    return results.Evaluation(
        format=results.FORMAT,
        agent=agent.name,
        weights_sha256=agent.sha256,
        temperature=float(agent.temperature),
        epsilon=float(agent.epsilon),
        family=family,
        seed=seed,
        samples=samples,
        tests=tuple(_summarise(kind, *each) for kind, each in zip(kinds, played, strict=True)),
    )


def family_of(agent: Agent, **changes: Any) -> Family:
    """The standard training family of the agent's game and size, with `changes`."""
    known: dict[str, Any] = {"game": agent.game} if agent.game in GAMES else {}
    if agent.observation_shape[2:] == (3,):
        known["width"], known["height"] = agent.observation_shape[:2]
    return Family(**known | changes)


def seed_key(seed: int, stream: int) -> jax.Array:
    require(0 <= seed <= MAX_SEED, f"seed must be from 0 to {MAX_SEED}, got {seed}")
    return jax.random.fold_in(jax.random.key(np.uint32(seed)), stream)


def check_size(family: Family, samples: int) -> None:
    most = MAX_CELLS // max(family.width * family.height, 64)
    require(1 <= samples <= most, f"samples must be from 1 to {most:,} on this grid, got {samples}")


def check_fit(agent: Agent, family: Family) -> None:
    require(agent.recipe is None, f"{agent.name} is an Atari agent, so it cannot play a gridworld")
    env = Unnamed(id=family.game, observation=ArraySpec(family.observation_shape, "uint8"))
    sized = dataclasses.replace(agent, env=env)
    sized.check()
    require(
        sized.num_actions == family.num_actions,
        f"{agent.name} has {sized.num_actions} actions, and {family.game} has {family.num_actions}",
    )


def play_fresh(
    agent: Agent,
    family: Family,
    key: jax.Array,
    tests: Sequence[tuple[float | None, int]],
    *,
    exact: bool = True,
    progress: bool = False,
) -> list[tuple[Layout, list[Marked]]]:
    """For each (difficulty, count), new layouts and their episodes. None is `family` itself."""
    counts, drawn = [count for _, count in tests], []
    for kind, count in tests:
        parts = _draw_test(family, kind, key, max(counts), exact=exact)
        drawn.append(jax.tree.map(lambda field, count=count: field[:count], parts))
    layouts, keys = jax.tree.map(lambda *fields: np.concatenate(fields), *drawn)
    with Progress("Evaluating", sum(counts), show=progress) as bar:
        episodes = iter(play(agent, family, layouts, keys, bar.update))
    return [(part, [*itertools.islice(episodes, len(part.goal))]) for part, _ in drawn]


def check_worlds(family: Family, *, samples: int, seed: int) -> None:
    """Draw the very worlds that `evaluate` will, so that it cannot refuse them after training."""
    for kind in (None, *DIFFICULTIES):
        _draw_test(family, kind, seed_key(seed, _EVALUATION_STREAM), samples, exact=True)


def _draw_test(
    family: Family, difficulty: float | None, key: jax.Array, count: int, *, exact: bool
) -> tuple[Layout, np.ndarray]:
    """The layouts of one test, and the keys of its episodes."""
    tested = family if difficulty is None else family.shifted(difficulty)
    label = 0 if difficulty is None else 1 + round(difficulty * 1e9)
    for_layouts, for_episodes = episode_keys(key, label, count)
    try:
        layouts = draw_layouts(tested, for_layouts, exact=exact)
    except ValueError as error:
        if difficulty is None:
            raise
        advice = "fewer routes or a larger grid" if family.routes > 1 else "a larger grid"
        raise InputError(f"the shifted test cannot be drawn, as {error}; use {advice}") from error
    return jax.device_get((layouts, jax.random.key_data(for_episodes)))


@functools.partial(jax.jit, static_argnums=2)
def episode_keys(key: jax.Array, label: int, count: int) -> tuple[jax.Array, jax.Array]:
    """Key i is the same whatever the count, so more samples extend an evaluation."""
    key = jax.random.fold_in(key, label)
    keys = jax.vmap(lambda index: jax.random.fold_in(key, index))(np.arange(2 * count))
    return keys[0::2], keys[1::2]


def _summarise(difficulty: float | None, layouts: Layout, episodes: list[Marked]) -> results.Test:
    outcomes = tuple(episode.outcome for episode in episodes)

    def share(outcome: str) -> results.Mean:
        test = scipy.stats.binomtest(outcomes.count(outcome), len(outcomes))
        low, high = test.proportion_ci(method="wilson")
        return results.Mean(float(test.statistic), (float(low), float(high)))

    def mean(values: list[float]) -> results.Mean:
        found = sample_mean(values)
        return results.Mean(found.mean, found.ci95)

    biases, errors = [each.value_bias for each in episodes], [each.q_error for each in episodes]
    has_q = np.isfinite(errors).all()
    starts = np.concatenate([each.start_q.T for each in episodes[:_STARTS_KEPT]]).astype(float)
    failed = [index for index, outcome in enumerate(outcomes) if outcome != "success"]
    return results.Test(
        difficulty=difficulty,
        success=share("success"),
        lava=share("lava"),
        timeout=share("timeout"),
        score=mean([each.score for each in episodes]),
        length=mean([len(each.path) - 1 for each in episodes]),
        agreement=mean([each.agreement for each in episodes]),
        value_bias=mean(biases) if np.isfinite(biases).all() else None,
        q_error=mean(errors) if has_q else None,
        outcomes="".join(outcome[0] for outcome in outcomes),
        start_q=tuple(map(tuple, starts.round(4).tolist())) if has_q else (),
        failures=tuple(_failure(i, layouts, episodes[i]) for i in failed[:_FAILURES_KEPT]),
    )


def _failure(index: int, layouts: Layout, episode: Marked) -> results.Failure:
    plain = {
        "index": index,
        "outcome": episode.outcome,
        "lava": np.argwhere(layouts.lava[index]),
        "goal": layouts.goal[index],
        "key": layouts.key[index] if layouts.key[index].min() >= 0 else None,
        "heading": layouts.heading[index],
        "path": episode.path,
    }
    return from_plain(results.Failure, to_plain(plain))
