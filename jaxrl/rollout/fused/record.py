"""From what one compiled call recorded, by step and lane, to the arrays of episodes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from jaxrl.envs.pure_simulator import Simulator
from jaxrl.rollout.fused.steps import IDLE, Progress
from jaxrl.rollout.policy import NotFiniteError

_UNRECORDED = {
    "probabilities": np.zeros((0, 0), np.float32),
    "state_hashes": np.zeros(0, np.uint64),
}


class Record:
    """The steps that were played, lane by lane, so that each task's lie together.

    All of a step's fields are one element of an array. Episodes may be a few steps long, and then
    cutting and joining an array for each field would take longer than playing them.
    """

    def __init__(self, progress: Progress, agent_name: str, simulator: Simulator) -> None:
        rows = progress.record["rows"]
        lanes, times = np.nonzero(rows[: progress.num_steps].T != IDLE)
        cells, self.num_steps = times * rows.shape[1] + lanes, len(lanes)
        self._columns = columns = {
            name: array.reshape(rows.size, *array.shape[2:]).take(cells, axis=0)
            for name, array in progress.record.items()
        }
        if not np.isfinite(columns["highest_logit"]).all():  # -inf may rule out an action.
            raise NotFiniteError(f"{agent_name} gave NaN or infinite logits")
        if not np.isfinite(columns.get("values", 0)).all():
            raise NotFiniteError(f"{agent_name} gave NaN or infinite values")
        simulator.check_rewards(columns["rewards"])

        fields = _episode_fields(columns)
        self._dtype = np.dtype([(name, x.dtype, x.shape[1:]) for name, x in fields.items()])
        table = np.empty(self.num_steps, self._dtype)
        for name, field in fields.items():
            table[name] = field
        self._steps = table.view(f"V{table.itemsize}")  # NumPy joins these quicker than fields.

    def stretches(self) -> Iterator[tuple[int, np.ndarray, bool, bool]]:
        """For each task: its row of the queue, its steps, and whether it ended and terminated."""
        firsts = np.flatnonzero(np.diff(self._columns["rows"], prepend=IDLE))
        stops = np.append(firsts[1:], self.num_steps)
        rows, ended, terminated = (
            self._columns[name][stops - 1].tolist() for name in ("rows", "ended", "terminated")
        )
        steps = [self._steps[cut] for cut in map(slice, firsts.tolist(), stops.tolist())]
        return zip(rows, steps, ended, terminated, strict=True)

    def joined(self, episodes: Sequence[Sequence[np.ndarray]]) -> Iterator[dict[str, Any]]:
        """Each episode's arrays, by the names of `Episode`'s fields, from all of its stretches."""
        table = np.concatenate([self._steps[:0], *itertools.chain(*episodes)]).view(self._dtype)
        fields = [(name, table[name].copy()) for name in self._dtype.names or ()]
        stop = 0
        for stretches in episodes:
            first, stop = stop, stop + sum(map(len, stretches))
            yield _UNRECORDED | {name: field[first:stop] for name, field in fields}


def _episode_fields(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    fields: dict[str, np.ndarray]
    fields = {k: columns[k] for k in ("actions", "probabilities", "logits") if k in columns}
    fields["rewards"] = columns["rewards"].astype(np.float64)
    fields["life_lost"] = np.zeros(len(columns["rewards"]), bool)
    if (seen := columns.get("observations")) is not None:
        as_bytes = seen.reshape(len(seen), -1).view(f"V{seen[0].nbytes}").ravel().tolist()
        fields["state_hashes"] = np.fromiter(map(xxhash.xxh3_64_intdigest, as_bytes), np.uint64)
    if (values := columns.get("values")) is not None:
        fields["values"] = values[:, 0]
        if values.shape[1] > 1:
            fields["head_values"] = values[:, 1:]
    return fields
