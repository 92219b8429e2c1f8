"""One played episode, the settings it was played under, and its file."""

import dataclasses
import functools
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.atari.games import ACTION_NAMES, rom_hash
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import Recipe, named_recipe
from jaxrl.atari.replay import replay_log
from jaxrl.data.meaning import ValueMeaning
from jaxrl.errors import InputError, require
from jaxrl.lanes import Log, Moment
from jaxrl.returns import interpolate
from jaxrl.seeds import derive_seed
from jaxrl.settings import to_plain

FORMAT = 1
# The kinds of number that each array may hold, and its rank.
_HEAD = {"index": ("iu", 0), "seed": ("iu", 0), "truncated": ("b", 0)}
_LOG = {
    **dict.fromkeys(("noops", "final_ram_crc32"), ("iu", 0)),
    **dict.fromkeys(
        ("noop_draws", "frame_actions", "step_skips", "step_frames", "lives"), ("iu", 1)
    ),
}
_PER_STEP = {
    "actions": ("i", 1),
    "rewards": ("f", 1),
    "life_lost": ("b", 1),
    "probabilities": ("f", 2),
    "state_hashes": ("u", 1),
}
_OPTIONAL = {"values": ("f", 1), "head_values": ("f", 2)}
_MOVE_IT = " than this folder's; move it out, and run the evaluation again to replace it"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setup:
    """Everything that a result's episodes depend on, beside their indices."""

    format: int = FORMAT
    game: str
    rom_sha256: str
    protocol: Protocol
    recipe: Recipe
    seed: int
    agent_sha256: str  # Of the weights.
    network_sha256: str = ""  # Of what is done with them.
    temperature: float
    epsilon: float
    precision: str = "float32"
    value_meaning: ValueMeaning | None = None

    @functools.cached_property
    def checksum(self) -> int:
        """Of the settings that are not at their defaults, since a release may add to those."""
        return zlib.crc32(json.dumps(_without_defaults(self), sort_keys=True).encode())


def _without_defaults(value: Any) -> Any:
    if not dataclasses.is_dataclass(value):
        return float(value) if isinstance(value, int | float) else to_plain(value)  # 1 is 1.0.
    return {
        field.name: _without_defaults(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    }


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Episode:
    """One played episode. Row t describes the observation before action t, and its result."""

    index: int
    seed: int  # Of this episode's luck and action draws.
    actions: np.ndarray  # [T] int32; indices into the protocol's action set, as requested.
    rewards: np.ndarray  # [T] float64; raw points.
    life_lost: np.ndarray  # [T] bool
    truncated: bool  # A cap ended it, not the game.
    probabilities: np.ndarray  # [T, A] float32; after temperature and ε.
    state_hashes: np.ndarray  # [T] uint64; XXH3 of each observation's bytes.
    values: np.ndarray | None = None  # [T] float32; in the agent's training units.
    head_values: np.ndarray | None = None  # [T, K] float32; the truncated heads.
    log: Log = dataclasses.field(default_factory=dict)  # Frame by frame; see docs/formats.md.
    device: str = "cpu"  # Where the network ran: cpu, gpu or tpu.
    setup: Setup | None = None
    eval_horizons: Sequence[int] = ()

    def __repr__(self) -> str:
        return f"Episode(index={self.index}, score={self.score}, length={self.length})"

    @property
    def score(self) -> float:
        """The sum of raw points."""
        return float(self.rewards.sum())

    @property
    def length(self) -> int:
        """The number of agent steps, T."""
        return len(self.actions)

    @property
    def noops(self) -> int:
        """How many no-ops it started with."""
        return int(self.log.get("noops", 0))

    def values_at(self, horizons: Sequence[int] | None = None) -> np.ndarray:
        """The truncated values, interpolated between the heads.

        Args:
            horizons: [H], in steps. The default is the evaluation's `eval_horizons`.

        Returns:
            float32 [T, H].
        """
        meaning = self.setup.value_meaning if self.setup else None
        if self.head_values is None or meaning is None:
            raise InputError("this episode has no truncated value predictions")
        at = np.asarray(self.eval_horizons if horizons is None else horizons)
        return interpolate(self.head_values, np.array(meaning.horizons), at).astype(np.float32)

    def moments(
        self, recipe: Recipe | str | None = None, *, screens: bool = False
    ) -> Iterator[Moment]:
        """Replay the action log. It needs no weights.

        Args:
            recipe: The preprocessing of the observations, or its name. By default, the agent's.
            screens: Give the full RGB screens too.

        Returns:
            T + 1 moments: the start, and the state after each action.
        """
        setup = self.setup
        if setup is None:
            raise InputError("this episode does not say which game it is of")
        require(
            rom_hash(setup.game) == setup.rom_sha256,
            f"the installed {setup.game} ROM is not the one that this episode was played on",
        )
        recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe or setup.recipe
        return replay_log(
            setup.game, setup.protocol, recipe, self.actions, self.log, screens=screens
        )


class ForeignEpisodeError(InputError):
    """A sound episode file that belongs to another result, so it must not be played over."""


def episode_path(folder: Path, index: int) -> Path:
    return folder / f"episode-{index:06d}.npz"


def write_episode(folder: Path, episode: Episode) -> None:
    arrays = {name: getattr(episode, name) for name in (*_PER_STEP, *_OPTIONAL)}
    files.write_arrays(
        episode_path(folder, episode.index),
        {
            "format": FORMAT,
            "index": episode.index,
            "seed": np.uint64(episode.seed),
            "truncated": episode.truncated,
            "device": episode.device,
            **({"setup_crc32": episode.setup.checksum} if episode.setup else {}),
            **{name: array for name, array in arrays.items() if array is not None},
            **episode.log,
        },
    )


def read_episode(
    folder: Path,
    index: int,
    setup: Setup,
    eval_horizons: Sequence[int] = (),
    *,
    extending: bool = False,
) -> Episode:
    """With `extending`, the episode is about to be counted, so all its settings must match."""
    path = episode_path(folder, index)
    arrays = files.read_arrays(path)
    require("format" in arrays and arrays["format"].ndim == 0, f"{path} is not a jaxrl episode")
    files.check_format(arrays["format"].item(), FORMAT, path)
    meaning = setup.value_meaning
    values = ("values", "head_values")[: 1 + bool(meaning.horizons)] if meaning else ()
    bad = _first_fault(arrays, values, len(meaning.horizons) if meaning else 0)
    require(not bad, f"{path} has bad {bad}")
    require(arrays["index"] == index, f"{path} holds episode {arrays['index']}")
    if int(arrays["seed"]) != derive_seed(setup.seed, index):
        raise ForeignEpisodeError(f"{path} was played with another seed{_MOVE_IT}")
    # Files of release 0.1.0 have no checksum of their settings.
    if extending and np.any(arrays.get("setup_crc32", setup.checksum) != setup.checksum):
        raise ForeignEpisodeError(f"{path} was played with another agent or settings{_MOVE_IT}")
    return Episode(
        index=index,
        seed=int(arrays["seed"]),
        truncated=bool(arrays["truncated"]),
        **{name: arrays[name] for name in (*_PER_STEP, *values)},
        log={name: arrays[name] for name in _LOG},
        device=str(arrays.get("device", "cpu")),
        setup=setup,
        eval_horizons=eval_horizons,
    )


def _first_fault(arrays: dict[str, np.ndarray], values: Sequence[str], heads: int) -> str | None:
    """The name of an array that is missing, or does not fit the others."""
    for name, (kinds, rank) in (
        _HEAD | _PER_STEP | _LOG | {k: _OPTIONAL[k] for k in values}
    ).items():
        if name not in arrays or arrays[name].dtype.kind not in kinds or arrays[name].ndim != rank:
            return name
    steps = len(arrays["actions"])
    for name in (*_PER_STEP, *values, "step_skips", "step_frames", "lives"):
        if not 0 < len(arrays[name]) == steps:
            return name

    def below(name: str, limit: int) -> bool:
        return bool(((arrays[name] >= 0) & (arrays[name] < limit)).all())

    sound = {
        "actions": below("actions", arrays["probabilities"].shape[1]),
        "probabilities": below("probabilities", 2),
        "frame_actions": below("frame_actions", len(ACTION_NAMES)),
        "step_frames": below("step_frames", len(arrays["frame_actions"]) + 1),
        "rewards": np.isfinite(arrays["rewards"]).all(),
        "head_values": "head_values" not in values or arrays["head_values"].shape[1] == heads,
    }
    return next((name for name, fits in sound.items() if not fits), None)
