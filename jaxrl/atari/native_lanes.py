"""Lanes whose emulation, rules and pixels are all one C++ call."""

import contextlib
import dataclasses
import functools
import hashlib
import operator
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxrl import native
from jaxrl.atari.cartridges import cartridge
from jaxrl.atari.console import open_game
from jaxrl.atari.digits import digits_named
from jaxrl.atari.native_camera import build_camera
from jaxrl.atari.palette import screen_palette
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import Recipe
from jaxrl.errors import InputError, require
from jaxrl.lanes import Lanes, Log, Step
from jaxrl.settings import when_absent

# Training runs store states. Raise this whenever the layout of a C++ `Episode` changes.
STATE_FORMAT = 1
OTHER_SETUP = "the snapshot is of another game, protocol or recipe"


def setup_key(game: str, protocol: Protocol, recipe: Recipe) -> int:
    """The odd 63-bit number that a state starts with. A new setting, at its default, keeps it."""
    changed = [
        (field.name, float(value) if isinstance(value, int | float) else value)
        for settings in (protocol, recipe)
        for field in dataclasses.fields(settings)
        if (value := getattr(settings, field.name)) != when_absent(field)
    ]
    digest = hashlib.sha256(repr((STATE_FORMAT, game, changed)).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1 | 1


@functools.lru_cache(maxsize=32)
def open_environment(game: str, protocol: Protocol, recipe: Recipe) -> Any:
    """A `jaxrl._native.Environment`."""
    require(not recipe.preprocess, "a recipe made from a Python function works only in AtariLanes")
    opened, codes = open_game(game, protocol.mode, protocol.difficulty), protocol.action_codes(game)
    digits = digits_named(recipe.action_digits).coverage if recipe.action_digits else None
    require(
        digits is None or len(digits) >= len(codes),
        f"the coverage table has too few actions to draw all {len(codes)}",
    )
    with _refusals():
        return native.extension().Environment(
            game=opened,
            protocol=protocol,
            codes=bytes(codes),
            score_wrap=protocol.score_wrap(game),
            recipe=recipe,
            camera=build_camera(recipe, game),
            digits=b"" if digits is None else digits.tobytes(),
            setup=setup_key(game, protocol, recipe),
        )


class NativeLanes(Lanes):
    """A snapshot is a dict of arrays: the state, the observation and the action log."""

    def __init__(
        self, game: str, protocol: Protocol, recipe: Recipe, num_lanes: int, *, threads: int
    ) -> None:
        self._game = game
        environment = open_environment(game, protocol, recipe)
        self._lanes = native.extension().Lanes(environment, num_lanes, threads)
        self.num_actions = len(protocol.action_codes(game))
        self.observations = self._lanes.observations.reshape(num_lanes, *recipe.observation_shape)

    def start(self, lane: int, seed: int, log: Log | None = None) -> None:
        script = None if log is None else {name: np.asarray(log[name]) for name in log}
        with _refusals():
            self._lanes.start(lane, _word(seed), script)

    def step(
        self, lanes: np.ndarray, actions: np.ndarray, copies: np.ndarray | None = None
    ) -> Step:
        """The threads also write these lanes' new observations into their rows of `copies`."""
        lanes, actions = np.asarray(lanes), np.asarray(actions)
        require(lanes.ndim == 1 and lanes.shape == actions.shape, "give one action per lane")
        if len(lanes) and actions.dtype.kind not in "iu":
            raise InputError(f"actions are 0 to {self.num_actions - 1}, got {actions[0]}")
        require(not len(lanes) or lanes.dtype.kind in "iu", "lanes are whole numbers")
        rewards, flags = np.empty(len(lanes)), np.empty((3, len(lanes)), bool)
        try:
            self._lanes.step(
                lanes.astype(np.int64), actions.astype(np.int64), rewards, flags, copies
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        return Step(rewards, *flags)

    def snapshot(self, lane: int) -> dict[str, np.ndarray]:
        with _refusals():
            parts = {"state": self._lanes.state(lane), **self._lanes.log(lane)}
        del parts["noops"]  # The state has it.
        return {**parts, "observation": self.observations[lane].copy()}

    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        require(is_snapshot(snapshot), OTHER_SETUP)
        with _refusals():
            self._lanes.restore(lane, snapshot["state"], snapshot["observation"], dict(snapshot))
            self._lanes.reseed(lane, _word(seed))

    def log(self, lane: int) -> Log:
        checksum = np.array(zlib.crc32(self.ram(lane).data), np.uint32)
        parts = self._lanes.log(lane)
        del parts["actions"]
        return {**parts, "noops": np.array(parts["noops"]), "final_ram_crc32": checksum}

    def ram(self, lane: int) -> np.ndarray:
        with _refusals():
            return self._lanes.ram(lane)

    def lives(self, lane: int) -> int:
        try:  # As in `step`, `_refusals` would cost more than the call.
            return self._lanes.lives(lane)
        except ValueError as error:
            raise InputError(str(error)) from None

    def vector(self, records: np.ndarray, episodic_life: bool) -> Any:
        """A `jaxrl._native.Vector`, whose `step` does what `records.advance` does."""
        return native.extension().Vector(self._lanes, records.view(np.uint8), episodic_life)

    def all_lives(self) -> np.ndarray:
        counts = np.empty(len(self), np.int32)
        self._lanes.copy_lives(counts)
        return counts

    def render(self, lane: int) -> np.ndarray:
        with _refusals():
            return self.palette[
                self._lanes.screen(lane).reshape(cartridge(self._game).screen_shape)
            ]

    def close(self) -> None:
        self._lanes.release_threads()

    # These three let the lanes stand in for their own `Consoles`, as far as reading goes.
    @property
    def consoles(self) -> "NativeLanes":
        return self

    @property
    def palette(self) -> np.ndarray:
        return screen_palette(self._game)

    @property
    def screens(self) -> np.ndarray:
        """uint8 [N, 1, H, W]: each lane's latest screen, or zeros if it has not been started."""
        screens = np.zeros((len(self), 1, *cartridge(self._game).screen_shape), np.uint8)
        for lane, screen in enumerate(screens):
            with contextlib.suppress(ValueError):
                screen[:] = self._lanes.screen(lane).reshape(screen.shape)
        return screens


def is_snapshot(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        getattr(value.get(name), "dtype", None) == np.uint8 for name in ("state", "observation")
    )


def _word(seed: int) -> int:
    return operator.index(seed) % 2**64


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """The C++ raises a plain ValueError for a caller's mistake."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
