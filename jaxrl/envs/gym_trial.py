"""A short trial of an environment that is not known: does it repeat, and what does it do?"""

import hashlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxrl.envs.gym_games import GameLanes
from jaxrl.envs.gym_making import running
from jaxrl.envs.spaces import Discrete

if TYPE_CHECKING:
    from jaxrl.envs.gym import GymSpec

_STEPS = 32


class Trial(NamedTuple):
    repeats: bool
    digest: str  # Of what it did, so that a change to its code or its version is noticed.


def play_trial(spec: "GymSpec") -> Trial:
    """Two copies take turns at the same actions, which shows up a generator that they share."""
    rng, both = np.random.default_rng(0), np.arange(2)
    digest, seed, ended = hashlib.sha256(), 0, True
    with running(f"playing {spec.id}"), GameLanes(spec, 2) as lanes:
        for _ in range(_STEPS):
            if ended:
                for lane in both.tolist():
                    lanes.start(lane, seed)
                seed, ended, seen = seed + 1, False, [lanes.observations]
            else:
                step = lanes.step(both, np.stack([_random_action(spec, rng)] * 2))
                ended, seen = (step.terminated | step.truncated).any(), [lanes.observations, *step]
            for first, second in seen:
                if not np.array_equal(first, second, equal_nan=True):
                    return Trial(repeats=False, digest="")
                # Ten bits of each number, since other processors may round the last ones otherwise.
                fraction, exponent = np.frexp(np.round(np.float64(first), 6) + 0.0)
                digest.update(np.float16(fraction).tobytes() + exponent.tobytes())
    return Trial(repeats=True, digest=digest.hexdigest()[:16])


def _random_action(spec: "GymSpec", rng: np.random.Generator) -> np.ndarray:
    space = spec.actions
    if isinstance(space, Discrete):
        return np.array(rng.integers(space.size), np.int32)
    unit = rng.uniform(-1, 1, space.size)
    action = space.from_unit(unit) if space.is_bounded else np.clip(unit, space.low, space.high)
    return action.astype(np.float32)
