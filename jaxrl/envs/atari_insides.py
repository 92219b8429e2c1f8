"""What a diagnosis reads from an Atari console, beside the agent's observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from jaxrl.atari.console import obstacle
from jaxrl.atari.lanes import AtariLanes
from jaxrl.atari.replay import steady_screen
from jaxrl.envs.atari import AtariSpec
from jaxrl.lanes import Lanes

_ONE_LANE = np.zeros(1, np.intp)
_PONG = {"RIGHT": "up", "LEFT": "down", "RIGHTFIRE": "up", "LEFTFIRE": "down"}


def control_names(env: AtariSpec) -> list[str]:
    """The actions, named for what they do where the joystick's own names mislead."""
    meanings = _PONG if env.id == "pong" else {}
    return [f"{meanings[name]} ({name})" if name in meanings else name for name in env.action_names]


def watchable_lanes(env: AtariSpec, num_lanes: int, *, threads: int, backend: str) -> Lanes:
    """Lanes that can be drawn, even if the agent reads only RAM."""
    has_screens = env.recipe.source == "screen" or env.choose_backend(backend) == "native"
    rules = env.id, env.protocol, env.recipe, num_lanes
    return AtariLanes(*rules, backend=backend, threads=threads, keep_screens=int(not has_screens))


def filming_lanes(env: AtariSpec) -> Lanes:
    """One lane for `steady_picture`."""
    return AtariLanes(env.id, env.protocol, env.recipe, 1, keep_screens=4)


def steady_picture(lanes: Any) -> np.ndarray:
    return steady_screen(lanes.consoles.screens[0], lanes.consoles.palette)


def ram(lanes: Any, chosen: np.ndarray) -> np.ndarray:  # uint8 [n, 128]
    return np.stack([lanes.ram(lane) for lane in chosen.tolist()])


def state_key(lanes: Any, lane: int) -> int | None:
    """A hash of a lane's whole state but its observation, or None if it is not native."""
    native = getattr(lanes.consoles, "_lanes", None)
    return None if native is None else xxhash.xxh3_64_intdigest(native.state(lane))


def pixels_moved_by(
    env: AtariSpec, seed: int, actions: Sequence[int], address: int, values: Sequence[int]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Overwrite a byte of RAM with each value in turn, after `actions`, until the screen changes.

    Returns the screen [H, W, 3], and the pixels [H, W] that differed two steps later. It is None if
    none did, or if the native console cannot play the game.
    """
    if obstacle(env.id):
        return None
    with filming_lanes(env) as lanes:
        lanes.start(0, seed)
        for action in actions:
            lanes.step(_ONE_LANE, np.array([action]))
        snapshot = lanes.snapshot(0)

        def later(value: int | None) -> np.ndarray:
            lanes.restore(0, snapshot, seed)
            if value is not None:
                lanes.consoles._consoles[0].ram[address] = value  # type: ignore[attr-defined]
            for _ in range(2):
                step = lanes.step(_ONE_LANE, np.zeros(1, int))
                if step.terminated[0] or step.truncated[0]:
                    break
            return steady_picture(lanes)

        screen = later(None)
        for value in values:
            if (moved := (later(value) != screen).any(axis=2)).any():
                return screen, moved
    return None
