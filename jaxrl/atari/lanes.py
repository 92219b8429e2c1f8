"""Atari as `Lanes`, on whichever emulator is asked for."""

import typing
from typing import Any

import numpy as np

from jaxrl.atari.backends.envpool_consoles import check_envpool
from jaxrl.atari.backends.plain_lanes import Backend, PlainLanes, PlainSnapshot
from jaxrl.atari.console import obstacle
from jaxrl.atari.games import resolve_game
from jaxrl.atari.native_lanes import OTHER_SETUP, NativeLanes, is_snapshot, setup_key
from jaxrl.atari.protocol import Protocol, named_protocol
from jaxrl.atari.recipe import Recipe, named_recipe
from jaxrl.errors import InputError, require, unknown
from jaxrl.lanes import Lanes, Log, Step

__all__ = ["BACKEND_CHOICES", "AtariLanes", "Backend", "choose_backend", "slowness_notice"]

BACKEND_CHOICES = ("auto", *typing.get_args(Backend))


def choose_backend(choice: str, game: str, protocol: Protocol, recipe: Recipe) -> Backend:
    """Settle `auto`, and refuse a backend that cannot play this exactly."""
    if choice not in BACKEND_CHOICES:
        raise unknown("backend", choice, BACKEND_CHOICES)
    if choice == "auto":
        return "ale" if obstacle(game) else "native"
    if choice == "native" and (reason := obstacle(game)):
        raise InputError(f"{reason}. Until then, use --backend ale")
    if choice == "envpool":
        check_envpool(game, protocol, recipe)
    return typing.cast(Backend, choice)


def slowness_notice(choice: str, game: str) -> tuple[str, ...]:
    """A warning if `auto` has to play this game on ale-py, or nothing."""
    reason = obstacle(game) if choice == "auto" else None
    return (f"Playing on ale-py, which is several times slower: {reason}.",) if reason else ()


class AtariLanes(Lanes):
    """Copies of a game that are stepped in place. Every backend plays the same episodes.

    Args:
        game: Any common spelling of its name.
        protocol: The rules, or their name.
        recipe: What an agent sees, or its name.
        num_lanes: How many copies.
        backend: `native`, `ale`, `envpool`, or `auto` for the native console where it can be used.
        keep_screens: How many of each step's last screens `consoles.screens` holds, at least.
        threads: How many threads share a step on the native console.

    Example:
        >>> lanes = AtariLanes("Pong", "dqn_zoo", "envpool", 2)
        >>> lanes.start(0, seed=7)
        >>> lanes.step(np.array([0]), np.array([3])).rewards
        array([0.])
    """

    def __init__(
        self,
        game: str,
        protocol: Protocol | str,
        recipe: Recipe | str,
        num_lanes: int,
        *,
        backend: str = "auto",
        keep_screens: int = 0,
        threads: int = 1,
    ) -> None:
        game = resolve_game(game)
        protocol = named_protocol(protocol) if isinstance(protocol, str) else protocol
        recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe
        protocol.check_game(game)
        require(num_lanes >= 1, f"there must be at least one lane, got {num_lanes}")
        require(threads >= 1, f"there must be at least one thread, got {threads}")
        self._setup = game, protocol, recipe
        self.backend = choose_backend(backend, game, protocol, recipe)
        self._lanes: NativeLanes | PlainLanes
        if self.backend == "native" and not keep_screens and not recipe.preprocess:
            self._lanes = NativeLanes(*self._setup, num_lanes, threads=threads)
        else:
            self._lanes = PlainLanes(
                *self._setup, num_lanes, backend=self.backend, keep_screens=keep_screens
            )
        self.num_actions, self.observations = self._lanes.num_actions, self._lanes.observations
        self.new_planes = recipe.picture_shape[0] + (recipe.time_limit is not None)
        self.consoles: Any = self._lanes.consoles

    def start(self, lane: int, seed: int, log: Log | None = None) -> None:
        self._lanes.start(lane, seed, log)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        return self._lanes.step(lanes, actions)

    def _step_into(self, copies: np.ndarray, lanes: np.ndarray, actions: np.ndarray) -> Step:
        """`step`, and write these lanes' new observations into their rows of `copies`."""
        if isinstance(self._lanes, NativeLanes):
            return self._lanes.step(lanes, actions, copies)
        step = self.step(lanes, actions)
        copies[lanes] = self.observations[lanes]
        return step

    def _lives(self) -> np.ndarray:
        """int32 [N], once every lane has been started."""
        if isinstance(self._lanes, NativeLanes):
            return self._lanes.all_lives()
        return np.array([self.lives(lane) for lane in range(len(self))], np.int32)

    def expect_snapshot(self, lane: int) -> None:
        self._lanes.expect_snapshot(lane)

    def snapshot(self, lane: int) -> Any:
        return self._lanes.snapshot(lane)

    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        if isinstance(self._lanes, NativeLanes) and isinstance(snapshot, PlainSnapshot):
            require(snapshot.setup == self._setup, OTHER_SETUP)
            snapshot = self._replayed(lane, snapshot.referee.log(), snapshot.referee.actions)
        elif isinstance(self._lanes, PlainLanes) and is_snapshot(snapshot):
            key = int.from_bytes(snapshot["state"][:8].tobytes(), "little")
            require(key == setup_key(*self._setup), OTHER_SETUP)
            snapshot = self._replayed(lane, snapshot, snapshot["actions"])
        self._lanes.restore(lane, snapshot, seed)

    def log(self, lane: int) -> Log:
        return self._lanes.log(lane)

    def render(self, lane: int) -> np.ndarray:
        if isinstance(self._lanes, NativeLanes):
            return self._lanes.render(lane)
        self.ram(lane)  # It refuses a lane that is not in play.
        require(self.consoles.screens.shape[1], "to draw lanes that see RAM, give keep_screens=1")
        return self.consoles.palette[self.consoles.screens[lane, -1]]

    def close(self) -> None:
        self._lanes.close()

    def ram(self, lane: int) -> np.ndarray:
        """Read a console's RAM.

        Args:
            lane: Its number, from 0.

        Returns:
            uint8 [128].
        """
        return self._lanes.ram(lane)

    def lives(self, lane: int) -> int:
        """Read the lives that a game reports.

        Args:
            lane: Its number, from 0.

        Returns:
            The count, which is 0 in games that have no lives.
        """
        return self._lanes.lives(lane)

    def _replayed(self, lane: int, log: Log, actions: Any) -> Any:
        """Our own snapshot of the moment that another backend's leads to."""
        self.start(lane, 0, log)
        for action in actions:
            self.step(np.array([lane]), np.array([action]))
        return self.snapshot(lane)
