"""Atari as a family of environments: a game, a protocol and a recipe."""

import dataclasses
import typing
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from jaxrl.atari.cartridges import cartridge
from jaxrl.atari.games import ACTION_NAMES, FIRE, games, is_game, resolve_game, rom_hash
from jaxrl.atari.lanes import AtariLanes, choose_backend, slowness_notice
from jaxrl.atari.protocol import PROTOCOLS, Protocol, named_protocol, nearest_protocol, override
from jaxrl.atari.randomness import SeededRandomness
from jaxrl.atari.recipe import RECIPES, Recipe, named_recipe
from jaxrl.atari.replay import replay_log
from jaxrl.atari.scores import OVERPAYING, SCORE_WRAPS, counter_score, is_wrap
from jaxrl.envs.spaces import ArraySpec, Discrete
from jaxrl.envs.spec import EnvSpec
from jaxrl.errors import prefixed, require, unknown
from jaxrl.lanes import Lanes, Log, Moment
from jaxrl.settings import as_text, from_plain, to_plain

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode

_FIRING = np.array(["FIRE" in name for name in ACTION_NAMES])
_STALLED_STEPS = 100
_STICKY_PROBABILITIES = (0.0, 0.1, 0.25, 0.5)
_LOG_NUMBERS, _LOG_PER_STEP = ("noops", "final_ram_crc32"), ("step_skips", "step_frames", "lives")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariSpec(EnvSpec):
    """An Atari game. Its options are `protocol`, `recipe`, and each field of `Protocol`."""

    family: ClassVar[str] = "atari"
    file_per_episode: ClassVar[bool] = True

    id: str = ""  # The ROM id.
    protocol: Protocol = PROTOCOLS["dqn_zoo"]
    recipe: Recipe = RECIPES["envpool"]

    def __post_init__(self) -> None:
        require(not self.id or self.id in games(), f"unknown game {self.id!r}")

    is_name = staticmethod(is_game)

    @classmethod
    def named(cls, name: str, options: Mapping[str, Any]) -> Self:
        return cls(id=resolve_game(name)).with_options(options)

    @property
    def observation(self) -> ArraySpec:
        return ArraySpec(self.recipe.observation_shape, "uint8")

    @property
    def actions(self) -> Discrete:
        return Discrete(len(self.protocol.action_codes(self.id)) if self.id else 0)

    @property
    def max_steps(self) -> int:
        return self.protocol.max_steps

    def open(self, num_lanes: int, *, threads: int = 1, backend: str = "auto") -> Lanes:
        rules = self.id, self.protocol, self.recipe
        return AtariLanes(*rules, num_lanes, backend=backend, threads=threads)

    def fingerprint(self) -> str:
        return rom_hash(self.id)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        rules = dict(options)
        protocol, recipe = rules.pop("protocol", self.protocol), rules.pop("recipe", self.recipe)
        protocol = named_protocol(protocol) if isinstance(protocol, str) else protocol
        recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe
        require(isinstance(protocol, Protocol), "protocol must be a Protocol or its name")
        require(
            isinstance(recipe, Recipe),
            "recipe must be a Recipe or its name; for a function, see Recipe.from_function",
        )
        if not self.protocol.correct_score_wraps:  # How points are counted is no protocol's rule.
            protocol = dataclasses.replace(protocol, correct_score_wraps=False)
        kinds = typing.get_type_hints(Protocol)
        for name, value in rules.items():
            if name not in kinds:
                raise unknown("Atari setting", name, ["protocol", "recipe", *kinds])
            with prefixed(name):
                rules[name] = from_plain(kinds[name], to_plain(value))
        return dataclasses.replace(self, protocol=override(protocol, rules), recipe=recipe)

    def capped(self, max_steps: int) -> Self:
        return self.with_options({"step_cap": max_steps}) if max_steps < self.max_steps else self

    def in_place_of(self, own: EnvSpec) -> EnvSpec:
        return dataclasses.replace(own, id=self.id) if isinstance(own, AtariSpec) else self

    def choose_backend(self, choice: str) -> str:
        self.protocol.check_game(self.id)
        return choose_backend(choice, self.id, self.protocol, self.recipe)

    @property
    def has_luck(self) -> bool:
        rules = self.protocol
        redraws_noops = rules.restart_each_life and rules.fire == "frame"
        return bool(
            rules.sticky_probability
            or (rules.max_frame_skip or 0) > rules.frame_skip
            or (redraws_noops and rules.max_noops > rules.min_noops)
        )

    def duplicate_key(self, seed: int) -> Hashable:
        """The opening no-ops."""
        return SeededRandomness(self.protocol, seed).noops(0)

    def variations(self) -> Mapping[str, Sequence[Any]]:
        rom, rules = cartridge(self.id), self.protocol
        own_and_offered: dict[str, tuple[Any, Sequence[Any]]] = {
            "sticky_probability": (rules.sticky_probability, _STICKY_PROBABILITIES),
            "mode": (rom.modes[0] if rules.mode is None else rules.mode, rom.modes),
            "difficulty": (rules.difficulty or 0, rom.difficulties),
        }
        return {
            name: [own, *(value for value in offered if value != own)]
            for name, (own, offered) in own_and_offered.items()
            if len(offered) > 1
        }

    @property
    def action_names(self) -> Sequence[str]:
        return [ACTION_NAMES[code] for code in self.protocol.action_codes(self.id)]

    @property
    def rules(self) -> str:
        return self.rules_from(None)

    def rules_from(self, base: str | None) -> str:
        """The protocol called `base`, or else the nearest, and how these rules differ from it."""
        rules = to_plain(self.protocol)
        name, changed = nearest_protocol(rules, base)
        changes = ", ".join(f"{key} {as_text(rules[key])}" for key in changed)
        return f"{name} with {changes}" if changes else name

    def notices(self, backend: str) -> Sequence[str]:
        return slowness_notice(backend, self.id)

    def doubts(self, episode: "Episode") -> Sequence[str]:
        found = []
        if _stalled(episode) and FIRE in self.protocol.action_codes(self.id):
            found.append(
                "In {episodes} the agent seems never to serve: they ran out with nothing happening "
                "and FIRE unpressed. If it was trained with the ball served for it, use --fire "
                "pair --restart-each-life."
            )
        if is_wrap(episode.rewards.min(), SCORE_WRAPS.get(self.id, 0)):
            found.append(
                "The game's score counter wrapped around in {episodes}, so their scores are too "
                "low. Use --correct-score-wraps, in a new folder."
            )
        highest, fault = OVERPAYING.get(self.id, (np.inf, ""))
        if episode.score > highest:
            found.append(
                f"{{episodes}} passed {highest:,} points, so their scores are too high: in "
                f"{self.id}, ALE {fault}."
            )
        return found

    def episode_facts(self, episode: "Episode") -> Mapping[str, float]:
        shown = counter_score(episode.score, self.id)
        return {"noops": episode.noops} | ({"ale_score": shown} if shown != episode.score else {})

    def packages(self, backend: str) -> Sequence[str]:
        return ["ale-py", "envpool"] if backend == "envpool" else ["ale-py"]

    def log_fault(self, log: Log, num_steps: int) -> str | None:
        for name in (*_LOG_NUMBERS, "noop_draws", "frame_actions", *_LOG_PER_STEP):
            rank = 0 if name in _LOG_NUMBERS else 1
            if name not in log or log[name].dtype.kind not in "iu" or log[name].ndim != rank:
                return name
            if name in _LOG_PER_STEP and len(log[name]) != num_steps:
                return name
        limits = {"frame_actions": len(ACTION_NAMES), "step_frames": len(log["frame_actions"]) + 1}
        for name, limit in limits.items():
            if not ((log[name] >= 0) & (log[name] < limit)).all():
                return name
        return None

    def moments(self, episode: "Episode", *, screens: bool = False) -> Iterator[Moment]:
        rules = self.id, self.protocol, self.recipe
        return replay_log(*rules, episode.actions, episode.log, screens=screens)


def _stalled(episode: "Episode") -> bool:
    """Cut off after a long stretch with no points, no lost life and no press of FIRE."""
    if not episode.truncated or episode.length < _STALLED_STEPS:
        return False
    last = slice(-_STALLED_STEPS, None)
    frames = episode.log["frame_actions"][-int(episode.log["step_frames"][last].sum()) :]
    happened = episode.rewards[last].any() or episode.life_lost[last].any()
    return not (happened or _FIRING[frames].any())
