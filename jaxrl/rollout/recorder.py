"""Per-step records of the episodes in progress."""

import numpy as np

_CHUNK_STEPS = 256


class Recorder:
    """Writes a whole batch's row at once, and uses memory in step with each episode's length."""

    def __init__(self, num_lanes: int) -> None:
        self._buffers: dict[str, np.ndarray] = {}  # [N, _CHUNK_STEPS, ...] each.
        self._filled = np.zeros(num_lanes, np.intp)
        self._chunks: list[list[dict[str, np.ndarray]]] = [[] for _ in range(num_lanes)]

    def add(self, lanes: np.ndarray, row: dict[str, np.ndarray]) -> None:
        """Append one step to each of `lanes`. Every call must give the same names."""
        positions = self._filled[lanes]
        for name, values in row.items():
            if name not in self._buffers:
                shape = (len(self._filled), _CHUNK_STEPS, *values.shape[1:])
                self._buffers[name] = np.empty(shape, values.dtype)
            self._buffers[name][lanes, positions] = values
        self._filled[lanes] = positions + 1
        for lane in lanes[positions == _CHUNK_STEPS - 1]:
            self._flush(lane)

    def take(self, lane: int) -> dict[str, np.ndarray]:
        """Hand over the lane's record, and clear it."""
        self._flush(lane)
        chunks, self._chunks[lane] = self._chunks[lane], []
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in self._buffers}

    def _flush(self, lane: int) -> None:
        filled, self._filled[lane] = self._filled[lane], 0
        self._chunks[lane].append({k: v[lane, :filled].copy() for k, v in self._buffers.items()})
