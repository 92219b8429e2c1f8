"""The first actions to try at a state: every discrete one, or a few continuous ones."""

from collections.abc import Sequence

import numpy as np

from jaxrl.envs import Box, Discrete, EnvSpec

OWN = "its own"
_NEAR = _RANDOM = 4
_NEAR_SHARE = 0.1  # The deviation of a near action, as a share of each dimension's range.


def count(space: Discrete | Box) -> int:
    return space.size if isinstance(space, Discrete) else 1 + _NEAR + _RANDOM


def names(env: EnvSpec) -> Sequence[str]:
    """A name for each label of `to_try`."""
    if isinstance(env.actions, Discrete):
        return env.action_names
    return [OWN, *["near its own"] * _NEAR, *["at random"] * _RANDOM]


def label_of(own: np.ndarray) -> int:
    """The label of the agent's own action."""
    return 0 if own.ndim else int(own)


def to_try(
    space: Discrete | Box, own: np.ndarray, legal: np.ndarray | None, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """The actions by their labels, the agent's `own` among them."""
    if isinstance(space, Discrete):
        allowed = np.arange(space.size) if legal is None else np.flatnonzero(legal)
        return {int(action): np.array(action, np.int32) for action in allowed}
    low, high = (space.low, space.high) if space.is_bounded else (own - 1, own + 1)
    near = rng.normal(own, _NEAR_SHARE * np.subtract(high, low), (_NEAR, space.size))
    others = np.vstack([np.clip(near, low, high), rng.uniform(low, high, (_RANDOM, space.size))])
    return dict(enumerate([own, *others.astype(np.float32)]))
