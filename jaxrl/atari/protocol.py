"""The rules that a score is earned under."""

import dataclasses
import math
import re
import types
from collections.abc import Mapping
from typing import Any, Literal

from jaxrl.atari.cartridges import cartridge
from jaxrl.atari.scores import SCORE_WRAPS
from jaxrl.errors import require, unknown
from jaxrl.settings import setting

_MAX_FRAMES = 100 * 60 * 60 * 60  # A hundred hours at 60 Hz.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    """The rules of an episode: which action each frame gets, and when it ends.

    The defaults are dqn_zoo's, and `PROTOCOLS` has other published ones.

    Example:
        >>> Protocol(sticky_probability=0.25, min_noops=0, max_noops=0).name
        'dopamine'
    """

    sticky_probability: float = setting(0.0, "Chance, per frame, that the held action repeats.")
    min_noops: int = setting(1, "Fewest no-ops at the start.")
    max_noops: int = setting(30, "Most no-ops at the start.")
    fire: Literal["never", "frame", "pair"] = setting(
        "never",
        "Press FIRE at the start, in games that have it: for one frame, in place of the last "
        "no-op (as EnvPool does), or actions 1 and 2 for a step each (as Stable-Baselines3 does).",
    )
    restart_each_life: bool = setting(
        False,
        "After a lost life, idle (new no-ops if fire is `frame`, else one step) and FIRE again.",
    )
    frame_skip: int = setting(4, "Frames that each action is held for.")
    max_frame_skip: int | None = setting(
        None, "If set, each step draws its length from frame-skip up to this."
    )
    inner_frame_skip: int = setting(
        1,
        "Frames that pass as one, as under wrappers over an environment that itself skips: a no-op "
        "lasts this long, and the two pooled screens are this far apart. It divides frame-skip.",
    )
    full_action_space: bool = setting(False, "Use all 18 actions, not the game's minimal set.")
    mode: int | None = setting(None, "The cartridge's game mode.")
    difficulty: int | None = setting(None, "The console's difficulty switches.")
    frame_cap: int = setting(108_000, "Cut an episode off after this many emulator frames.")
    step_cap: int | None = setting(None, "Cut an episode off after this many agent steps.")
    idle_frame_cap: int | None = setting(None, "Cut it off after this many frames with no reward.")
    late_game_over: bool = setting(
        False, "Notice game over one frame late, as the original TVF code does."
    )
    correct_score_wraps: bool = setting(
        True,
        "When the game's score counter wraps around to zero, keep counting. ALE does not.",
        if_absent=False,
    )

    def __post_init__(self) -> None:
        require(
            0.0 <= self.sticky_probability < 1.0,
            f"sticky_probability must be in [0, 1), got {self.sticky_probability}",
        )
        require(self.fire in ("never", "frame", "pair"), f"unknown fire rule {self.fire!r}")
        for name, low, high in (
            ("max_noops", 0, 1000),
            ("min_noops", 0, self.max_noops),
            ("frame_skip", 1, 100),
            ("max_frame_skip", self.frame_skip, 100),
            ("inner_frame_skip", 1, 100),
            ("frame_cap", 1, _MAX_FRAMES),
            ("step_cap", 1, _MAX_FRAMES),
            ("idle_frame_cap", 1, _MAX_FRAMES),
        ):
            value = getattr(self, name)
            require(
                value is None or low <= value <= high,
                f"{name} must be from {low} to {high}, got {value}",
            )
        require(
            self.frame_skip % self.inner_frame_skip == 0,
            f"frame_skip must be a multiple of inner_frame_skip, which is {self.inner_frame_skip}; "
            f"got {self.frame_skip}",
        )
        require(
            self.inner_frame_skip == 1 or self.max_frame_skip is None,
            "max_frame_skip needs an inner_frame_skip of 1",
        )

    @property
    def max_steps(self) -> int:
        """No episode is longer than this."""
        return min(self.step_cap or _MAX_FRAMES, math.ceil(self.frame_cap / self.frame_skip))

    @property
    def name(self) -> str | None:
        """The first name that these rules have in `PROTOCOLS`, if any."""
        rules = dataclasses.replace(self, correct_score_wraps=True)  # That changes no episode.
        return next((name for name, named in PROTOCOLS.items() if named == rules), None)

    def action_codes(self, game: str) -> tuple[int, ...]:
        """ALE's code for each action index.

        Args:
            game: A ROM id, such as `ms_pacman`.

        Returns:
            The codes, from 0 for NOOP to 17 for DOWNLEFTFIRE.
        """
        rom = cartridge(game)
        return rom.legal_actions if self.full_action_space else rom.minimal_actions

    def score_wrap(self, game: str) -> int:
        """What to add to a reward that shows the game's score wrapping around.

        Args:
            game: A ROM id.

        Returns:
            The size of its score counter, or 0 if nothing is to be corrected.
        """
        return SCORE_WRAPS.get(game, 0) if self.correct_score_wraps else 0

    def check_game(self, game: str) -> None:
        """Refuse a mode or difficulty that the game lacks.

        Args:
            game: A ROM id.
        """
        rom = cartridge(game)
        for name, offered in (("mode", rom.modes), ("difficulty", rom.difficulties)):
            value = getattr(self, name)
            require(
                value is None or value in offered,
                f"{game} has no {name} {value}; it has {', '.join(map(str, offered))}",
            )


def _without_noops(**rules: object) -> Protocol:
    return Protocol(min_noops=0, max_noops=0, **rules)  # type: ignore[arg-type]


# Published protocols, by name.
PROTOCOLS = types.MappingProxyType(
    {
        "dqn_zoo": Protocol(),
        "mnih2015": Protocol(frame_cap=18_000),
        "machado2018": _without_noops(
            sticky_probability=0.25, full_action_space=True, frame_skip=5, frame_cap=18_000
        ),
        "dopamine": _without_noops(sticky_probability=0.25),
        "atari-100k": Protocol(min_noops=0, max_noops=29),
        "sb3": Protocol(fire="pair", restart_each_life=True),
        "envpool": Protocol(fire="frame", frame_cap=_MAX_FRAMES, step_cap=27_000),
        "ale-v5": _without_noops(sticky_probability=0.25),
        "saber": _without_noops(
            sticky_probability=0.25,
            full_action_space=True,
            frame_cap=_MAX_FRAMES,
            idle_frame_cap=18_000,
        ),
        "gym-v4": _without_noops(frame_skip=2, max_frame_skip=4, step_cap=10_000),
        "tvf": Protocol(frame_cap=_MAX_FRAMES, step_cap=27_000, late_game_over=True),
        "conscious-planning": _without_noops(
            fire="pair", restart_each_life=True, frame_cap=_MAX_FRAMES, step_cap=27_000
        ),
    }
)


def named_protocol(name: str) -> Protocol:
    return PROTOCOLS[protocol_name(name)]


def protocol_name(name: str) -> str:
    """A key of `PROTOCOLS`, from any letter case and separators."""
    for known in PROTOCOLS:
        if re.sub(r"[\W_]", "", name.lower()) == re.sub(r"[\W_]", "", known):
            return known
    raise unknown("protocol", name, PROTOCOLS)


def nearest_protocol(rules: Mapping[str, Any], base: str | None = None) -> tuple[str, list[str]]:
    """A name for a protocol's settings, and those that depart from it. `base` is used if known."""
    departures = {
        name: [key for key, value in rules.items() if getattr(named, key, None) != value]
        for name, named in PROTOCOLS.items()
    }

    def distance(name: str) -> int:  # The two ends of a range are one change.
        return len({re.sub(r"^(min|max)_", "", key) for key in departures[name]})

    name = base if base and base in PROTOCOLS else min(PROTOCOLS, key=distance)
    return name, departures[name]


def override(protocol: Protocol, rules: dict[str, Any]) -> Protocol:
    """Setting one end of a range takes the other end along, as far as it must."""
    implied: dict[str, Any] = {}
    if "max_noops" in rules:
        implied["min_noops"] = max(min(protocol.min_noops, rules["max_noops"]), 0)
    if "min_noops" in rules:
        implied["max_noops"] = max(protocol.max_noops, rules["min_noops"])
    if "frame_skip" in rules:
        implied["max_frame_skip"] = None
    return dataclasses.replace(protocol, **(implied | rules))
