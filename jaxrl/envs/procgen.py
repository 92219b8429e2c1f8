"""Procgen as a family of environments: a game, a difficulty and a range of levels."""

import dataclasses
import importlib.metadata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from jaxrl.envs.options import with_values
from jaxrl.envs.spaces import ArraySpec, Discrete
from jaxrl.envs.spec import EnvSpec, FailureRule
from jaxrl.errors import require, unknown
from jaxrl.lanes import Lanes
from jaxrl.seeds import derive_seed
from jaxrl.settings import as_text, check_settings, setting

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode

SIDE = 64  # Of a picture, in pixels.
NUM_LEVELS = 2**31 - 1
# The steps after which each game ends by itself.
TIME_LIMITS = {
    **dict.fromkeys(("caveflyer", "chaser", "climber", "coinrun", "dodgeball", "fruitbot"), 1000),
    **dict.fromkeys(("heist", "jumper", "miner", "ninja", "starpilot"), 1000),
    **{"bigfish": 6000, "bossfight": 4000, "plunder": 4000, "leaper": 500, "maze": 500},
}
_GAMES_WITH = {
    "extreme": ("chaser", "dodgeball", "leaper", "starpilot"),
    "memory": ("caveflyer", "dodgeball", "heist", "jumper", "maze", "miner"),
}
LOOKS = ("center_agent", "use_backgrounds", "use_monochrome_assets", "restrict_themes")
_ACTION_NAMES = (
    *("DOWNLEFT", "LEFT", "UPLEFT", "DOWN", "NOOP", "UP", "DOWNRIGHT", "RIGHT", "UPRIGHT"),
    *"DAWSQE",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProcgenSpec(EnvSpec):
    """One of Procgen's sixteen games. Each field after `id` is an option."""

    family: ClassVar[str] = "procgen"

    id: str  # Such as `procgen:coinrun`.
    difficulty: Literal["easy", "hard", "extreme", "memory"] = setting("hard", "Of its levels.")
    start_level: int = setting(0, "The first level.", least=0, below=NUM_LEVELS)
    num_levels: int = setting(0, "How many. With 0, all from start_level on.", least=0)
    max_steps: int = setting(1, "Episodes are cut off here, if that is sooner.", least=1)
    center_agent: bool = setting(True, "The picture follows the agent.")
    use_backgrounds: bool = setting(True, "If false, backgrounds are black.")
    use_monochrome_assets: bool = setting(False, "Objects are rectangles of one colour.")
    restrict_themes: bool = setting(False, "Every level has the same theme.")
    # The original TVF code's pictures, in the order in which they are made.
    colour: Literal["rgb", "yuv", "hsv", "bw"] = setting("rgb", "OpenCV's conversion.")
    time_channel: int = setting(0, "If above 0, append 255 × steps / this as a channel.", least=0)
    action_mark: bool = setting(False, "After action a, whiten rows 4a to 4a+3, columns 0 to 3.")

    def __post_init__(self) -> None:
        check_settings(self)
        if self.game not in TIME_LIMITS:
            raise unknown("Procgen game", self.game, sorted(TIME_LIMITS))
        games = _GAMES_WITH.get(self.difficulty, TIME_LIMITS)
        require(self.game in games, f"difficulty {self.difficulty} is only for {', '.join(games)}")
        require(
            self.start_level + self.num_levels <= NUM_LEVELS,
            f"start_level + num_levels must be at most {NUM_LEVELS:,}",
        )

    @classmethod
    def named(cls, name: str, options: Mapping[str, Any]) -> Self:
        game = name.lower()
        return cls(id=f"procgen:{game}", max_steps=TIME_LIMITS.get(game, 1)).with_options(options)

    @property
    def game(self) -> str:
        return self.id.removeprefix("procgen:")

    @property
    def observation(self) -> ArraySpec:
        channels = (1 if self.colour == "bw" else 3) + (self.time_channel > 0)
        return ArraySpec((channels, SIDE, SIDE), "uint8")

    @property
    def actions(self) -> Discrete:
        return Discrete(len(_ACTION_NAMES))

    def level(self, seed: int) -> int:
        """An episode's level is drawn from the range with replacement, as in Procgen."""
        count = self.num_levels or NUM_LEVELS - self.start_level
        return self.start_level + derive_seed(seed) % count

    def open(self, num_lanes: int, *, threads: int = 1, backend: str = "auto") -> Lanes:
        from jaxrl.envs.procgen_lanes import ProcgenLanes

        self.choose_backend(backend)
        return ProcgenLanes(self, num_lanes)

    def fingerprint(self) -> str:
        from jaxrl.envs.procgen_lanes import require_envpool

        require_envpool()
        return f"envpool {importlib.metadata.version('envpool')}"

    def with_options(self, options: Mapping[str, Any]) -> Self:
        known = [field.name for field in dataclasses.fields(self) if field.name != "id"]
        values = dict(options)
        if "distribution_mode" in values:  # Procgen's own name for it.
            require("difficulty" not in values, "give difficulty or distribution_mode, not both")
            values["difficulty"] = values.pop("distribution_mode")
        for name in values:
            if name not in known:
                raise unknown("Procgen option", name, known)
        spec = with_values(self, values)
        return dataclasses.replace(spec, max_steps=min(spec.max_steps, TIME_LIMITS[self.game]))

    def in_place_of(self, own: EnvSpec) -> EnvSpec:
        if not isinstance(own, ProcgenSpec):
            return self
        if own.id == self.id:
            return own
        kept = ("colour", "time_channel", "action_mark", *LOOKS)
        return dataclasses.replace(self, **{name: getattr(own, name) for name in kept})

    @property
    def has_luck(self) -> bool:
        """A level's generator is part of its state, so futures differ only through actions."""
        return False

    def failure_rule(self) -> FailureRule:
        return FailureRule("unrewarded", "death")

    def variations(self) -> Mapping[str, Sequence[Any]]:
        others = [name for name in ("easy", "hard") if name != self.difficulty]
        found: dict[str, list[Any]] = {"difficulty": [self.difficulty, *others]}
        found["use_backgrounds"] = [self.use_backgrounds, not self.use_backgrounds]
        if self.num_levels:  # All levels, of which hardly any were seen.
            found["num_levels"] = [self.num_levels, 0]
        return found

    @property
    def action_names(self) -> Sequence[str]:
        return _ACTION_NAMES

    @property
    def rules(self) -> str:
        first, count = self.start_level, self.num_levels
        levels = f"levels from {first:,} on" if first else "all levels"
        if count:
            levels = f"levels {first:,} to {first + count - 1:,}"
        changed = [name for name in LOOKS if getattr(self, name) != getattr(ProcgenSpec, name)]
        looks = [f"{name} {as_text(getattr(self, name))}" for name in changed]
        return ", ".join([self.difficulty, levels, super().rules, *looks])

    def episode_facts(self, episode: "Episode") -> Mapping[str, float]:
        return {"level": self.level(episode.seed)}

    def packages(self, backend: str) -> Sequence[str]:
        return ["envpool"]
