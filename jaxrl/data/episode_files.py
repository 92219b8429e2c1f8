"""A result's episodes on disk: a file for each, or packs of many where episodes are short."""

import functools
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.data.episode import Episode
from jaxrl.data.setup import FORMAT, Setup
from jaxrl.envs import Box
from jaxrl.errors import InputError, require

Arrays = dict[str, np.ndarray]

_HEAD = {"index": "iu", "seed": "iu", "truncated": "b"}  # The kinds of number that each may hold.
_PER_STEP = ("actions", "rewards", "life_lost", "probabilities", "state_hashes")
_VALUES = ("values", "head_values")
_NOT_LOG = {"format", "device", "setup_crc32", "length", *_HEAD, *_PER_STEP, *_VALUES}
_NAME = re.compile(r"episode(s?)-([0-9]{6,})\.npz")
_PACK_STEPS, _PACK_SECONDS = 200_000, 10.0  # A kill loses no more than this.
_PACKS_IN_MEMORY = 4
_MOVE_IT = " than this folder's; move it out, and run the evaluation again to replace it"


class ForeignEpisodeError(InputError):
    """A sound episode file that belongs to another result, so it must not be played over."""


class EpisodeWriter:
    """Stores finished episodes. `flush` writes those that are still waiting for a pack to fill."""

    def __init__(self, folder: Path, setup: Setup) -> None:
        self._folder, self._setup = folder, setup
        self._waiting: list[Episode] = []
        self._steps, self._flushed_at = 0, time.monotonic()

    def add(self, episode: Episode) -> None:
        if self._setup.env.file_per_episode:
            arrays = {name: getattr(episode, name) for name in (*_HEAD, *_PER_STEP, *_VALUES)}
            self._write(
                f"episode-{episode.index:06d}.npz", {**arrays, **episode.log}, episode.device
            )
            return
        assert not episode.log, "a pack holds no action logs"
        self._waiting.append(episode)
        self._steps += episode.length
        if self._steps >= _PACK_STEPS or time.monotonic() - self._flushed_at > _PACK_SECONDS:
            self.flush()

    def flush(self) -> None:
        episodes, self._waiting = self._waiting, []
        self._steps, self._flushed_at = 0, time.monotonic()
        if not episodes:
            return
        arrays: dict[str, Any] = {
            name: [getattr(each, name) for each in episodes] for name in (*_HEAD, "length")
        }
        for name in (*_PER_STEP, *_VALUES):
            if getattr(episodes[0], name) is not None:
                arrays[name] = np.concatenate([getattr(each, name) for each in episodes])
        self._write(f"episodes-{min(arrays['index']):06d}.npz", arrays, episodes[0].device)

    def _write(self, name: str, arrays: Mapping[str, object], device: str) -> None:
        about = {"format": FORMAT, "device": device, "setup_crc32": self._setup.checksum()}
        present = {key: array for key, array in arrays.items() if array is not None}
        seeds = np.asarray(arrays["seed"], np.uint64)
        files.write_arrays(self._folder / name, {**about, **present, "seed": seeds})


class EpisodeReader:
    """Finds episodes by their index. Each file is checked against the result's settings."""

    def __init__(self, folder: Path, setup: Setup, eval_horizons: Sequence[int] = ()) -> None:
        self._folder, self.setup, self._horizons = folder, setup, eval_horizons
        self._packs: dict[Path, dict[int, Episode]] = {}

    def read(self, index: int) -> Episode:
        path = self.path(index)
        if self.setup.env.file_per_episode:
            return self.read_file(path)[0]
        pack = self._packs.pop(path, None) or {each.index: each for each in self.read_file(path)}
        self._packs[path] = pack  # The dict is in order of use.
        if len(self._packs) > _PACKS_IN_MEMORY:
            del self._packs[next(iter(self._packs))]
        return pack[index]

    def path(self, index: int) -> Path:
        if self.setup.env.file_per_episode:
            return self._folder / f"episode-{index:06d}.npz"
        require(
            index in self._pack_by_index,
            f"{self._folder} has lost episode {index}; run its evaluation again to replace it",
        )
        return self._pack_by_index[index]

    def paths(self, count: int) -> Iterator[Path]:
        """The files that may hold one of the first `count` episodes."""
        for path in sorted(self._folder.glob("episode*.npz")):
            if (match := _NAME.fullmatch(path.name)) and int(match[2]) < count:
                yield path

    @functools.cached_property
    def _pack_by_index(self) -> dict[int, Path]:
        return {
            index: path
            for path in self.paths(2**63)
            for index in np.ravel(files.read_arrays(path, ["index"]).get("index", ())).tolist()
        }

    def read_file(self, path: Path, *, extending: bool = False) -> list[Episode]:
        """With `extending`, its episodes are about to be counted, so all settings must match."""
        setup, arrays = self.setup, files.read_arrays(path)
        require("format" in arrays and arrays["format"].ndim == 0, f"{path} is not a jaxrl episode")
        files.check_format(version := arrays["format"].item(), FORMAT, path)
        is_pack = path.name.startswith("episodes")
        if not is_pack:
            arrays |= {name: arrays[name][None] for name in _HEAD if name in arrays}
            arrays["length"] = np.array(np.shape(arrays.get("actions", ()))[:1])
        log = {name: array for name, array in arrays.items() if name not in _NOT_LOG}
        bad = _first_fault(arrays, setup) or setup.env.log_fault(log, int(arrays["length"].sum()))
        require(not bad, f"{path} has bad {bad}")
        indices, seeds = arrays["index"].tolist(), arrays["seed"].tolist()
        require(f"-{min(indices):06d}.npz" in path.name, f"{path} holds episode {min(indices)}")
        if seeds != [setup.env.episode_seed(setup.seed, index) for index in indices]:
            raise ForeignEpisodeError(f"{path} was played with another seed{_MOVE_IT}")
        checksum = setup.checksum(version)  # The oldest files have none.
        if extending and np.any(arrays.get("setup_crc32", checksum) != checksum):
            raise ForeignEpisodeError(f"{path} was played with another agent or settings{_MOVE_IT}")
        names, ends = (*_PER_STEP, *_value_shapes(setup)), arrays["length"].cumsum().tolist()
        return [
            Episode(
                index=index,
                seed=seed,
                truncated=truncated,
                **{name: arrays[name][start:end] for name in names},
                log=log,
                device=str(arrays.get("device", "cpu")),
                setup=setup,
                eval_horizons=self._horizons,
            )
            for index, seed, truncated, start, end in zip(
                indices, seeds, arrays["truncated"].tolist(), [0, *ends], ends, strict=False
            )
        ]


def _value_shapes(setup: Setup) -> dict[str, tuple[int, ...]]:
    meaning = setup.value_meaning
    if meaning is None:
        return {}
    return {"values": ()} | ({"head_values": (len(meaning.horizons),)} if meaning.horizons else {})


def _first_fault(arrays: Arrays, setup: Setup) -> str | None:
    """The name of an array that is missing, or does not fit the others."""
    lengths = arrays.get("length", np.zeros(0))
    if lengths.dtype.kind != "i" or lengths.ndim != 1 or not lengths.size or lengths.min() < 1:
        return "actions"
    count, steps, space = len(lengths), int(lengths.sum()), setup.env.actions
    continuous = isinstance(space, Box)
    wanted = {
        **{name: (kinds, (count,)) for name, kinds in _HEAD.items()},
        "actions": ("f" if continuous else "i", (steps, *space.array.shape)),
        "rewards": ("f", (steps,)),
        "life_lost": ("b", (steps,)),
        "probabilities": ("f", (steps, 0 if continuous else space.size)),
        "state_hashes": ("u", (steps,)),
        **{name: ("f", (steps, *shape)) for name, shape in _value_shapes(setup).items()},
    }
    for name, (kinds, shape) in wanted.items():
        if (
            name not in arrays
            or arrays[name].dtype.kind not in kinds
            or arrays[name].shape != shape
        ):
            return name
    actions, chances = arrays["actions"], arrays["probabilities"]
    sound = {
        "index": arrays["index"] >= 0,
        "actions": np.isfinite(actions) if continuous else (actions >= 0) & (actions < space.size),
        "probabilities": (chances >= 0) & (chances < 2),
        "rewards": np.isfinite(arrays["rewards"]),
    }
    return next((name for name, fits in sound.items() if not fits.all()), None)
