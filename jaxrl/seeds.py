"""Independent seeds from one."""

import numpy as np


def derive_seed(*path: int) -> int:
    """An independent 63-bit seed for each path, such as (seed, episode index)."""
    sequence = np.random.SeedSequence(path[0], spawn_key=path[1:])
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1
