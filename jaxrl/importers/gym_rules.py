"""The rules that a Gym environment id gives, bare or under the usual Atari wrappers."""

import dataclasses
import re
from typing import Any

from jaxrl.atari.games import NamedGame, split_suffix
from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.errors import require

_MEAN_RANDOM_SKIP = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Wrapper:
    """The arguments of Stable-Baselines3's `AtariWrapper`. CleanRL's wrappers are its defaults."""

    noop_max: int = 30
    frame_skip: int = 4
    screen_size: int = 84
    terminal_on_life_loss: bool = True
    clip_reward: bool = True
    action_repeat_probability: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The arguments of Gymnasium's `AtariPreprocessing`, which neither serves nor clips rewards."""

    noop_max: int = 30
    frame_skip: int = 4
    screen_size: int = 84
    terminal_on_life_loss: bool = False
    grayscale_obs: bool = True
    grayscale_newaxis: bool = False
    scale_obs: bool = False

    def __post_init__(self) -> None:
        require(self.grayscale_obs and not self.scale_obs, "only grey uint8 frames are supported")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Emulator:
    """The arguments of ale-py's environment, as `NoFrameskip-v4` sets them."""

    frameskip: int | None = 1  # None is 2 to 4 frames, at random.
    repeat_action_probability: float = 0.0
    full_action_space: bool = False
    mode: int | None = None
    difficulty: int | None = None
    max_num_frames_per_episode: int = 108_000
    obs_type: str = "rgb"
    render_mode: Any = None


def emulator_of(named: NamedGame | None) -> Emulator:
    """What an id such as `ALE/Pong-v5` sets. A game's name alone gives `NoFrameskip-v4`."""
    if named is None or not named.is_environment_id:
        return Emulator()
    suffix = split_suffix(named.spelling)[1].lower()
    fixed = 4 if suffix.endswith("v5") else None
    if "deterministic" in suffix:  # Gym follows DQN, whose skip of 4 hid Space Invaders' lasers.
        fixed = 3 if named.game == "space_invaders" else 4
    return Emulator(
        frameskip=1 if "noframeskip" in suffix else fixed,
        repeat_action_probability=0.25 if suffix.endswith(("v0", "v5")) else 0.0,
    )


def unwrapped(emulator: Emulator) -> Protocol:
    skip = emulator.frameskip
    return dataclasses.replace(
        PROTOCOLS["ale-v5"],
        sticky_probability=emulator.repeat_action_probability,
        frame_skip=2 if skip is None else skip,
        max_frame_skip=4 if skip is None else None,
        **_console(emulator),
    )


def wrapped(
    emulator: Emulator, wrapper: Wrapper | Preprocessing
) -> tuple[Protocol, tuple[str, ...]]:
    """The rules, and a warning if they are only the nearest that a `Protocol` can express."""
    inner = _MEAN_RANDOM_SKIP if emulator.frameskip is None else emulator.frameskip
    is_sb3 = isinstance(wrapper, Wrapper)
    sticky = getattr(wrapper, "action_repeat_probability", 0.0)
    require(
        not sticky or (inner == 1 and not emulator.repeat_action_probability),
        "AtariWrapper made actions sticky over an environment that skips frames or is sticky "
        "itself, which is not supported",
    )
    protocol = dataclasses.replace(
        PROTOCOLS["sb3"],
        sticky_probability=sticky or emulator.repeat_action_probability,
        min_noops=min(wrapper.noop_max, 1),
        max_noops=wrapper.noop_max,
        fire="pair" if is_sb3 else "never",
        restart_each_life=is_sb3 and wrapper.terminal_on_life_loss,
        frame_skip=wrapper.frame_skip * inner,
        inner_frame_skip=inner,
        **_console(emulator),
    )
    if emulator.frameskip is not None:
        return protocol, ()
    if wrapper.frame_skip == 1:
        return dataclasses.replace(protocol, frame_skip=2, max_frame_skip=4, inner_frame_skip=1), ()
    inexact = (
        "Its environment skipped 2 to 4 frames at random under its wrappers. Here it always skips "
        "3, so these are not quite the rules that it was trained under."
    )
    return protocol, (inexact,)


def rules_of_id(named: NamedGame | None) -> Protocol | None:
    """The likely rules of an agent that shows nothing else, if its id is not the usual one.

    An environment that skips frames is taken to have had no wrapper that skips them again.
    """
    emulator = emulator_of(named)
    is_envpools = named and re.fullmatch(r"(?i)(?!ALE[/_-]).*v5", named.spelling)
    if emulator == Emulator() or is_envpools:
        return None
    return wrapped(emulator, Wrapper())[0] if emulator.frameskip == 1 else unwrapped(emulator)


def _console(emulator: Emulator) -> dict[str, Any]:
    return {
        "full_action_space": emulator.full_action_space,
        "mode": emulator.mode,
        "difficulty": emulator.difficulty,
        "frame_cap": emulator.max_num_frames_per_episode,
    }


def describe(protocol: Protocol) -> str:
    """Part of a sentence on the rules that differ from one environment id to another."""
    skip, inner = protocol.frame_skip, protocol.inner_frame_skip
    frames = f"{skip} to {protocol.max_frame_skip}" if protocol.max_frame_skip else str(skip)
    twice = f" (the wrapper skips {skip // inner} steps of an environment that skips {inner})"
    start = "no-ops, and FIRE at each life"
    if protocol.fire == "never":
        start = f"{'no-ops' if protocol.max_noops else 'no no-ops'} and no FIRE"
    return (
        f"{frames} frames a step{twice if 1 < inner < skip else ''}, "
        f"{'sticky' if protocol.sticky_probability else 'no sticky'} actions, {start}"
    )
