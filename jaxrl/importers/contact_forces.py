"""Before v4, Ant and Humanoid reported contact forces, but under MuJoCo 2.0 all were zero.

An agent that only ever saw zeros fails on real forces, so its own records say which it gets.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl.importers.foreign import Findings

COUNT = 84
_PLACES = {"Ant-v4": 27, "Humanoid-v4": 292, "HumanoidStandup-v4": 292}  # Of the first force.


class Forces(NamedTuple):
    options: dict[str, Any]  # For the environment.
    added: int = 0  # How many numbers those add to an observation.
    hidden: slice | None = None  # The inputs that the network must take for zeros.


def settle(
    env: Any, size: int, variance: np.ndarray | None, seen: Sequence[np.ndarray], found: Findings
) -> Forces:
    """`size` is that of the network's input. `variance` and `seen` are from its training."""
    start, is_ant = _PLACES.get(env.id), env.id == "Ant-v4"
    if start is None or size < start + COUNT:
        return Forces({})
    if env.raw_observation.shape != (start,) if is_ant else not env.retired_id:
        return Forces({})
    forces = slice(start, start + COUNT)
    if variance is None:
        were_real = any(observations[..., forces].any() for observations in seen)
    else:
        were_real = bool((variance[..., forces] > 1e-6).any())
    if were_real:
        found.note("It saw real contact forces in training, and does here.")
        return Forces({"use_contact_forces": True}, COUNT) if is_ant else Forces({})
    if variance is None:
        found.assume("Nothing shows that it saw real contact forces, so it gets zeros for them.")
    else:
        found.note("Contact forces were always zero in its training, and are so here.")
    return Forces({"zeros": COUNT}, COUNT) if is_ant else Forces({}, hidden=forces)
