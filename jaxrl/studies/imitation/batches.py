"""Running a network over many samples in bounded memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

_BATCH = 128


def in_batches(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
    """Join `function(rows[i:j])` over the batches. The last is padded, so one shape is compiled."""
    parts = []
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        parts.append(np.asarray(function(np.resize(batch, _BATCH)))[: len(batch)])
    return np.concatenate(parts)
