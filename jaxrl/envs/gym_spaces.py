"""From Gymnasium's spaces to one array for an observation, and one for an action."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.errors import InputError, require

_FLATTENED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def observation_spec(space: Any) -> ArraySpec:
    """A Box stays as it is. Any other space is flattened, with a Discrete one-hot."""
    if isinstance(space, spaces.Box):
        return ArraySpec(space.shape or (1,), np.dtype(space.dtype).name)
    _require_flat(space, "observations")
    flat: Any = spaces.flatten_space(space)
    return ArraySpec(flat.shape, "float64" if flat.dtype == np.float64 else "float32")


def observation_reader(space: Any) -> Callable[[Any], Any]:
    """Turns what the environment returns into the array of `observation_spec`."""
    return np.asarray if isinstance(space, spaces.Box) else functools.partial(spaces.flatten, space)


def action_spec(space: Any) -> Discrete | Box:
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n))
    require(
        isinstance(space, spaces.Box),
        f"its actions are {type(space).__name__}, and jaxrl plays only Discrete and Box actions",
    )
    require(space.dtype.kind == "f", f"its actions are a Box of {space.dtype}, not of floats")
    return Box.between(space.low, space.high)


def action_writer(space: Any) -> Callable[[Any], Any]:
    """Turns an action of `action_spec` into one of the space's, which is the environment's own."""
    if isinstance(space, spaces.Discrete):
        return lambda action: space.start + action
    return lambda action: action.astype(space.dtype).reshape(space.shape)


def _require_flat(space: Any, name: str) -> None:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            _require_flat(part, f"{name}[{key!r}]")
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            _require_flat(part, f"{name}[{index}]")
    elif not isinstance(space, _FLATTENED):
        raise InputError(
            f"its {name} are {type(space).__name__}, which is no array of a fixed size; wrap the "
            "environment so that they are, in a function given as FILE.py:FUNCTION"
        )
