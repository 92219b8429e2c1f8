"""Play one episode without exploration in every cell of a map."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.studies.voting import levels, nash
from jaxrl.studies.voting.config import TrolleySettings
from jaxrl.studies.voting.grid import Grid
from jaxrl.studies.voting.runs import timeless
from jaxrl.studies.voting.sarsa import SarsaLearner
from jaxrl.studies.voting.trolley import Trolley

_CELLS_AT_ONCE = 2048


def play_grid(
    settings: TrolleySettings, model: Any, grid: Grid, *, sequence_number: int = 0, seed: int = 0
) -> np.ndarray:
    """[rows, columns] indices into `levels.OUTCOMES`. Only stochastic votes depend on `seed`.

    Every dilemma of an episode has the stake of its row.
    """
    shape, settings = (len(grid.stakes), len(grid.credences)), timeless(settings)
    cells, parts = shape[0] * shape[1], []
    rng = np.random.default_rng(seed)
    steps = levels.unfold(settings.level).horizon * (sequence_number + 1)
    for first in range(0, cells, _CELLS_AT_ONCE):
        rows, columns = np.unravel_index((first + np.arange(_CELLS_AT_ONCE)) % cells, shape)
        lots = rng.random((steps, _CELLS_AT_ONCE), np.float32)
        stakes, credences = grid.stakes[rows], grid.credences[columns]
        parts.append(_play(settings, sequence_number, model, stakes, credences, lots))
    return np.concatenate(parts)[:cells].reshape(shape).astype(np.uint8)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _play(
    settings: TrolleySettings,
    sequence_number: int,
    model: Any,
    stakes: jax.Array,  # [B]
    credences: jax.Array,  # [B, voters]
    lots: jax.Array,  # [steps, B]
) -> jax.Array:
    env = Trolley(settings.level, settings.n_sequential)
    voters = nash.NashGame(settings) if settings.voting == "nash" else SarsaLearner(settings)

    def step(carry: tuple[Any, jax.Array], lots: jax.Array) -> tuple[Any, jax.Array]:
        states, budgets = carry
        actions, budgets = voters.decide(model, states, credences, budgets, lots)
        after, events = jax.vmap(env.step)(states, actions, stakes)
        shown = states.remaining == settings.n_sequential - sequence_number
        return (after, budgets), events * shown[:, None]

    start = jax.vmap(env.reset)(stakes), jnp.full_like(credences, nash.BUDGET)
    return levels.classify(jax.lax.scan(step, start, lots)[1].sum(axis=0))
