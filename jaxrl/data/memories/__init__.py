"""Trajectory memories: one record per transition, whole episodes back to back, in one `.npy`.

    memory = memories.load("samples/raw/maze")
    windows = memories.transition_windows(memory, jax.random.key(0), count=5000, length=20)

Under `jit`, pass `as_arrays(memory)` in place of the memory.
"""

from jaxrl.data.memories.collecting import collect
from jaxrl.data.memories.episodes import check, episode_index, episode_returns, mix, prefix
from jaxrl.data.memories.matching import NO_MATCH, match_images, match_positions, replay_actions
from jaxrl.data.memories.observations import denormalise, line_up, normalise, stack, unstack
from jaxrl.data.memories.pictures import write_gallery, write_video
from jaxrl.data.memories.places import Gallery, condense, gallery
from jaxrl.data.memories.records import UNKNOWN_POSITION, as_arrays, empty, load, save
from jaxrl.data.memories.windows import Windows, episode_windows, transition_windows, windows_at

__all__ = [
    "NO_MATCH",
    "UNKNOWN_POSITION",
    "Gallery",
    "Windows",
    "as_arrays",
    "check",
    "collect",
    "condense",
    "denormalise",
    "empty",
    "episode_index",
    "episode_returns",
    "episode_windows",
    "gallery",
    "line_up",
    "load",
    "match_images",
    "match_positions",
    "mix",
    "normalise",
    "prefix",
    "replay_actions",
    "save",
    "stack",
    "transition_windows",
    "unstack",
    "windows_at",
    "write_gallery",
    "write_video",
]
