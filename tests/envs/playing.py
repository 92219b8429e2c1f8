"""Play lanes with actions that depend only on a step's number."""

from typing import NamedTuple

import numpy as np
import pytest

from jaxrl.envs import Discrete


class Seen(NamedTuple):
    observation: bytes
    reward: float
    terminated: bool
    truncated: bool


def action_at(spec, lanes, lane, step):
    rng = np.random.default_rng(step)
    if not isinstance(spec.actions, Discrete):
        return spec.actions.from_unit(rng.uniform(-1, 1, spec.actions.size)).astype(np.float32)
    legal = np.ones(spec.actions.size, bool) if lanes.legal is None else lanes.legal[lane]
    return np.int32(rng.choice(np.flatnonzero(legal)))


def play(spec, lanes, which, *, first=0, steps=10**9):
    """What each lane of `which` sees, as all are stepped together until they end."""
    seen, active = {lane: [] for lane in which}, list(which)
    for t in range(first, first + steps):
        if not active:
            break
        actions = np.stack([action_at(spec, lanes, lane, t) for lane in active])
        step = lanes.step(np.array(active), actions)
        for row, lane in enumerate(list(active)):
            flags = bool(step.terminated[row]), bool(step.truncated[row])
            seen[lane].append(Seen(lanes.observations[lane].tobytes(), step.rewards[row], *flags))
            if any(flags):
                active.remove(lane)
    return [seen[lane] for lane in which]


def episode(spec, lanes, lane, seed):
    lanes.start(lane, seed)
    first = Seen(lanes.observations[lane].tobytes(), 0.0, False, False)
    return [first, *play(spec, lanes, [lane])[0]]


def skip_without_procgen():
    envpool = pytest.importorskip("envpool")
    try:
        envpool.make_spec("MazeEasy-v0")
    except ImportError as error:
        pytest.skip(str(error), allow_module_level=True)
    return envpool
