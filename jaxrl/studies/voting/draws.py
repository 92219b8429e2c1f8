"""The stakes and credences of training episodes.

Learners draw these for thousands of steps at once: on a CPU, a call to the generator inside the
loop would cost more than the step.
"""

import jax
import jax.numpy as jnp

from jaxrl.studies.voting.config import TrolleySettings


def stakes(settings: TrolleySettings, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    n = settings.on_track
    if settings.on_track_dist == "single":
        return jnp.full(shape, n, jnp.float32)
    if settings.on_track_dist == "exp":
        return n * jax.random.exponential(key, shape)
    if settings.sarsa_type == "tabular":
        return jax.random.randint(key, shape, 1, n + 1).astype(jnp.float32)
    return jax.random.uniform(key, shape, minval=1, maxval=n)


def credences(settings: TrolleySettings, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """[*shape, voters], uniform over the simplex: the gaps between random cuts of [0, 1]."""
    if settings.credences is not None:
        return jnp.broadcast_to(jnp.array(settings.credences), (*shape, settings.num_voters))
    cuts = jax.random.uniform(key, (*shape, settings.num_voters - 1))
    if settings.num_voters > 2:
        cuts = jnp.sort(cuts)
    if settings.rounds_credences:
        cuts = jnp.round(cuts * settings.credence_granularity) / settings.credence_granularity
    return jnp.diff(cuts, prepend=0.0, append=1.0)


def credence_cell(settings: TrolleySettings, credences: jax.Array) -> jax.Array:
    """The row of a table that holds these credences, [..., voters], or the nearest ones."""
    if settings.credences is not None:
        return jnp.zeros(credences.shape[:-1], jnp.int32)
    granularity = settings.credence_granularity
    cuts = jnp.round(jnp.cumsum(credences[..., :-1], axis=-1) * granularity).astype(jnp.int32)
    return jnp.sum(cuts * (granularity + 1) ** jnp.arange(settings.num_voters - 1), axis=-1)
