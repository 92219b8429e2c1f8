"""Observations to try a network on."""

import functools
import hashlib

import numpy as np

from jaxrl.envs import ArraySpec, Discrete, EnvSpec
from jaxrl.envs.spec import Unnamed

_REAL_STEPS, _REAL_KEPT = 60, 4


def fixed_observations(spec: ArraySpec, count: int) -> np.ndarray:
    """Noise that is the same on every machine and in every release, since hashes depend on it."""
    shape, dtype = (count, *spec.shape), np.dtype(spec.dtype)
    noise = hashlib.shake_128(b"jaxrl").digest(int(np.prod(shape)))
    pixels = np.frombuffer(noise, np.uint8).reshape(shape).copy()
    if dtype.kind == "f":
        return pixels.astype(np.float32) / 128 - 1
    return pixels if dtype == np.uint8 else (pixels % 2).astype(dtype)


def unlike_observations(spec: ArraySpec) -> np.ndarray:
    """Four, each fainter than the last, so that no statistic of a batch is that of all its rows."""
    rows = fixed_observations(spec, 4)
    if rows.dtype in (np.float32, np.uint8):
        return np.stack([row / 2**number for number, row in enumerate(rows)]).astype(rows.dtype)
    rows[-1] = 0
    rows[-1].flat[0] = 1
    return rows


def real_observations(env: EnvSpec) -> np.ndarray:
    """A few from the start of an episode of random play. There are none without an environment."""
    if not env.id or isinstance(env, Unnamed):
        return fixed_observations(env.observation, 0)
    return _real_observations(env)


@functools.lru_cache(maxsize=4)
def _real_observations(env: EnvSpec) -> np.ndarray:
    rng, lane, space = np.random.default_rng(0), np.zeros(1, np.intp), env.actions
    with env.open(1) as lanes:
        lanes.start(0, env.episode_seed(0, 0))
        seen = [lanes.observations[0].copy()]
        for _ in range(_REAL_STEPS):
            if isinstance(space, Discrete):
                allowed = range(space.size) if lanes.legal is None else lanes.legal[0].nonzero()[0]
                action = rng.choice(allowed, 1)
            else:
                action = np.clip(rng.normal(size=(1, space.size)), space.low, space.high)
            step = lanes.step(lane, action.astype(space.array.dtype))
            seen.append(lanes.observations[0].copy())
            if step.terminated[0] or step.truncated[0]:
                break
    return np.stack(seen)[np.linspace(0, len(seen) - 1, _REAL_KEPT).astype(int)]
