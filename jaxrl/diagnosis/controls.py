"""The actions that a diagnosis tries in place of the agent's, and what it calls them."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxrl.envs import Box, EnvSpec
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.atari_insides import control_names
from jaxrl.media.words import counted

Action = int | tuple[float, ...]

_MOST_DIMENSIONS_WITH_CORNERS, _MOST_DIMENSIONS_NAMED = 3, 3
_LARGEST = 1e6  # A bound past this is taken for none, and 1 stands in for it.


@dataclasses.dataclass(frozen=True)
class Controls:
    names: Sequence[str]  # Of each discrete action, or each dimension of a continuous one.
    choices: Sequence[Action]

    @classmethod
    def of(cls, env: EnvSpec) -> Self:
        """For a box, the choices are its centre, the middle of each face, and any few corners."""
        names = control_names(env) if isinstance(env, AtariSpec) else list(env.action_names)
        if not isinstance(env.actions, Box):
            return cls(names, range(env.actions.size))
        size, (low, high) = env.actions.size, finite_bounds(env.actions)
        units = [np.zeros(size), *np.eye(size), *-np.eye(size)]
        if size <= _MOST_DIMENSIONS_WITH_CORNERS:
            units += map(np.array, itertools.product((1, -1), repeat=size))
        actions = (low + (np.array(units) + 1) * (high - low) / 2).astype(np.float32)
        return cls(names, list(dict.fromkeys(as_actions(actions))))

    def name(self, action: Any) -> str:
        if np.ndim(action) == 0:
            return self.names[action]
        parts = [f"{n} {x:+.2g}" for n, x in zip(self.names, action, strict=True) if round(x, 2)]
        more = ["…"] if len(parts) > _MOST_DIMENSIONS_NAMED else []
        return ", ".join(parts[:_MOST_DIMENSIONS_NAMED] + more) or "all zero"

    def describe(self, change: Sequence[Any]) -> str:
        """Such as `LEFT for 2 steps, then FIRE for 1 step`."""
        runs = itertools.groupby(map(self.name, change))
        return ", then ".join(f"{name} for {counted(len([*run]), 'step')}" for name, run in runs)


def finite_bounds(box: Box) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.array(box.low), np.array(box.high)
    low = np.where(low < -_LARGEST, np.minimum(high - 2, -1), low)
    return low, np.where(high > _LARGEST, np.maximum(low + 2, 1), high)


def as_actions(actions: Any) -> tuple[Action, ...]:
    """An array or a list of actions, in a form that can be hashed."""
    rows = np.asarray(actions).tolist()
    return tuple(tuple(row) if isinstance(row, list) else row for row in rows)
