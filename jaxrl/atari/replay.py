"""Rebuilding an episode from its action log, without the agent."""

from collections.abc import Iterator

import numpy as np

from jaxrl.atari.lanes import AtariLanes
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import Recipe
from jaxrl.errors import require
from jaxrl.lanes import Log, Moment


def replay_log(
    game: str,
    protocol: Protocol,
    recipe: Recipe,
    actions: np.ndarray,
    log: Log,
    *,
    screens: bool = False,
) -> Iterator[Moment]:
    """Yield the T + 1 moments of an episode of T actions, through any recipe.

    Raises ValueError, before the last moment, unless the frames and the final RAM match the log.
    """
    lanes = AtariLanes(game, protocol, recipe, 1, keep_screens=4 if screens else 0)
    consoles = lanes.consoles

    def moment(reward: float) -> Moment:
        screen = steady_screen(consoles.screens[0], consoles.palette) if screens else None
        return Moment(lanes.observations[0].copy(), consoles.ram(0), screen, reward)

    lanes.start(0, 0, log)
    reward = 0.0
    for action in np.asarray(actions)[:, None]:
        yield moment(reward)
        reward = float(lanes.step(np.zeros(1, int), action).rewards[0])
    rebuilt = lanes.log(0)
    require(
        all(np.array_equal(rebuilt[k], log[k]) for k in ("frame_actions", "final_ram_crc32")),
        "the action log does not replay: it is damaged, or from another ROM or emulator version",
    )
    yield moment(reward)


def steady_screen(screens: np.ndarray, palette: np.ndarray | None) -> np.ndarray:
    """One RGB screen that shows sprites which the console draws only on some frames."""
    from jaxrl.atari.backends.camera import to_rgb

    if palette is None:
        return screens[-2:].max(axis=0)
    # Of two colours for a pixel, the rarer is the sprite. Taking the brighter, as agents do,
    # would erase dark sprites from a light background.
    counts = np.bincount(screens[-2:].ravel(), minlength=256)
    steady = np.where(counts[screens[-2]] < counts[screens[-1]], screens[-2], screens[-1])
    for older in screens[:-2]:  # Some games take four frames to draw every sprite.
        steady = np.where(counts[older] == 0, older, steady)
    return to_rgb(steady, palette)
