"""Trajectories in other formats: memories, and Minari datasets."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.data.memories import records
from jaxrl.data.trajectories import NO_FRAME, Trajectory
from jaxrl.envs import Box
from jaxrl.errors import InputError, require
from jaxrl.files import PathLike, atomic_path
from jaxrl.settings import to_plain
from jaxrl.shapes import check_shapes

__all__ = ["write_memory", "write_minari"]


def write_memory(
    path: PathLike, trajectories: Iterable[Trajectory], *, env: int = 0, overwrite: bool = False
) -> int:
    """Stream trajectories into a memory, channels last.

    The format has one action, the chosen one, and one `done` for game over and truncation alike.

    Args:
        path: The file to write.
        trajectories: They must have rewards.
        env: The `env` of every record.
        overwrite: Replace the file if it exists.

    Returns:
        How many transitions were written.
    """
    require(0 <= env <= records.MAX_ENV, f"env must be from 0 to {records.MAX_ENV}, got {env}")
    return records.save(path, _records(_closed(trajectories), env), overwrite=overwrite)


def _records(trajectories: Iterable[Trajectory], env: int) -> Iterator[np.ndarray]:
    for trajectory in trajectories:
        require(
            trajectory.actions.ndim == 1,
            "a memory holds discrete actions alone; export continuous ones with --to minari",
        )
        frames = trajectory.observations
        frames = np.moveaxis(frames, 1, -1) if trajectory.channels_first else frames
        size = max(records.CHUNK_BYTES // (2 * frames[0].nbytes), 1)
        for start in range(0, len(trajectory), size):
            span = slice(start, min(start + size, len(trajectory)))
            chunk = records.empty(span.stop - start, frames.shape[1:], frames.dtype)
            chunk["s"], chunk["s_"], chunk["env"] = frames[span], frames[1:][span], env
            chunk["a"], chunk["r"] = trajectory.actions[span], np.asarray(trajectory.rewards)[span]
            chunk["done"][-1] = span.stop == len(trajectory)
            yield chunk


def write_minari(
    folder: PathLike,
    trajectories: Iterable[Trajectory],
    *,
    num_actions: int | Box,
    about: Mapping[str, Any] | None = None,
) -> int:
    """Stream trajectories into a new Minari dataset, losslessly.

    Args:
        folder: A new folder. `minari.MinariDataset(folder / "data")` opens it, and so does
            `minari.load_dataset` if it is under Minari's root.
        trajectories: They must have rewards.
        num_actions: The size of a discrete action space, or a continuous one's `Box`.
        about: JSON values for the metadata, under `jaxrl`.

    Returns:
        How many transitions were written.
    """
    folder = Path(folder).absolute()
    require(not os.path.lexists(folder), f"{folder} already exists; choose a new folder")
    try:
        import h5py  # noqa: F401  Minari would only miss it after the first episode was replayed.
        import minari
        from gymnasium import spaces
        from minari.data_collector import EpisodeBuffer
        from minari.dataset.minari_storage import MinariStorage
    except ImportError:
        raise InputError("exporting to Minari needs: pip install 'minari[create,hdf5]'") from None

    episodes = _closed(trajectories)
    first = next(episodes, None)
    if first is None:
        raise InputError(f"there are no transitions to write to {folder}")
    shape, dtype = first.observations.shape[1:], first.observations.dtype.type
    actions: Any
    if isinstance(num_actions, Box):
        actions = spaces.Box(*np.array([num_actions.low, num_actions.high], np.float32))
    else:
        actions = spaces.Discrete(num_actions)
    with atomic_path(folder, slow=True) as partial:
        partial.mkdir()
        storage = MinariStorage.new(
            partial / "data",
            observation_space=spaces.Box(*_range_of(first.observations.dtype), shape, dtype),
            action_space=actions,
            jpeg_encoding=False,
        )
        names = {"dataset_id": _dataset_id(folder), "minari_version": minari.__version__}
        storage.update_metadata({**names, "jaxrl": to_plain(about or {})})
        for trajectory in itertools.chain([first], episodes):
            storage.update_episodes([EpisodeBuffer(**_minari_fields(trajectory))])
        return storage.total_steps


def _range_of(dtype: np.dtype) -> tuple[float, float]:
    if dtype.kind == "f":
        return -np.inf, np.inf
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _minari_fields(trajectory: Trajectory) -> dict[str, Any]:
    actions = trajectory.actions
    last = np.arange(len(trajectory)) == len(trajectory) - 1
    # Minari's infos go with its observations, so a row for the reset comes first.
    infos = {
        name: np.insert(array, 0, at_reset, axis=0)
        for name, at_reset in (("life_lost", False), ("executed_actions", NO_FRAME))
        if (array := getattr(trajectory, name)) is not None
    }
    return {
        "observations": trajectory.observations,
        "actions": actions.astype(np.int64) if actions.ndim == 1 else actions,
        "rewards": trajectory.rewards,
        "terminations": last & trajectory.terminated,
        "truncations": last & trajectory.truncated,
        "infos": infos,
    }


def _dataset_id(folder: Path) -> str:
    """Minari wants `namespace/name-v0`, and that it be the path from its root."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    root, folder = root.resolve(), folder.resolve()
    name = folder.relative_to(root).as_posix() if folder.is_relative_to(root) else folder.name
    name = re.sub(r"[^-\w/]", "_", name)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"


def _closed(trajectories: Iterable[Trajectory]) -> Iterator[Trajectory]:
    for trajectory in trajectories:
        require(trajectory.rewards is not None, "exporting needs rewards, and the source has none")
        if len(closed := trajectory.closed()):
            check_shapes(actions=(closed.actions, "T|T D"), rewards=(closed.rewards, "T"))
            seen = len(closed.observations)
            require(seen == len(closed) + 1, f"{len(closed)} actions have {seen} observations")
            yield closed
