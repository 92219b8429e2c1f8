"""Atari as a family of environments: a game, a protocol and a recipe."""

import dataclasses
import typing
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from jaxrl.atari.cartridges import cartridge
from jaxrl.atari.games import (
    ACTION_NAMES,
    FIRE,
    game_spans,
    games,
    is_game,
    resolve_game,
    rom_hash,
    split_suffix,
)
from jaxrl.atari.lanes import AtariLanes, choose_backend, slowness_notice
from jaxrl.atari.preprocess import Preprocessing
from jaxrl.atari.protocol import (
    PROTOCOLS,
    Protocol,
    named_protocol,
    nearest_protocol,
    override,
    protocol_name,
)
from jaxrl.atari.randomness import SeededRandomness
from jaxrl.atari.recipe import RECIPES, Recipe, named_recipe
from jaxrl.atari.replay import replay_log
from jaxrl.atari.scores import OVERPAYING, SCORE_WRAPS, counter_score, is_wrap
from jaxrl.envs.spaces import ArraySpec, Discrete
from jaxrl.envs.spec import EnvSpec
from jaxrl.errors import prefixed, require, unknown
from jaxrl.lanes import Lanes, Log, Moment
from jaxrl.settings import as_text, from_plain, to_plain
from jaxrl.stats.scores import human_normalised, random_and_human

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode

_FIRING = np.array(["FIRE" in name for name in ACTION_NAMES])
_STALLED_STEPS = 100
_FRAMES_PER_SECOND = 60
_STICKY_PROBABILITIES = (0.0, 0.1, 0.25, 0.5)
_LOG_WORDS = {
    "noops": "the number of opening no-ops",
    "frame_actions": "a frame's action",
    "step_skips": "the frame skip",
    "step_frames": "the number of frames",
    "lives": "the number of lives",
    "final_ram_crc32": "the final RAM's checksum",
}
_LOG_NUMBERS, _LOG_PER_STEP = ("noops", "final_ram_crc32"), ("step_skips", "step_frames", "lives")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariSpec(EnvSpec):
    """An Atari game. Its options are `protocol`, `recipe`, and each field of `Protocol`."""

    family: ClassVar[str] = "atari"
    file_per_episode: ClassVar[bool] = True
    plain_backend: ClassVar[str] = "ale"
    ends_at_limit: ClassVar[bool] = False
    ways_to_variety: ClassVar[str] = "Sticky actions, no-ops or a non-zero --epsilon give variety."

    id: str = ""  # The ROM id.
    protocol: Protocol = PROTOCOLS["dqn_zoo"]
    recipe: Recipe = RECIPES["envpool"]

    def __post_init__(self) -> None:
        require(not self.id or self.id in games(), f"unknown game {self.id!r}")

    is_name = staticmethod(is_game)
    find_names = staticmethod(game_spans)
    protocol_names: ClassVar[tuple[str, ...]] = tuple(PROTOCOLS)
    rule_types: ClassVar[Mapping[str, Any]] = typing.get_type_hints(Protocol)

    @classmethod
    def option_names(cls) -> list[str]:
        return ["protocol", "recipe", *cls.rule_types]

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
        for name, value in rules.items():
            if name not in self.rule_types:
                raise unknown("Atari setting", name, self.option_names())
            with prefixed(name):
                rules[name] = from_plain(self.rule_types[name], to_plain(value))
        return dataclasses.replace(self, protocol=override(protocol, rules), recipe=recipe)

    def counted_like(self, stored: EnvSpec) -> Self:
        """Leaving wraps uncorrected if a folder's episodes did. No agent has a say in that."""
        if isinstance(stored, AtariSpec) and not stored.protocol.correct_score_wraps:
            return self.with_options({"correct_score_wraps": False})
        return self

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

    @property
    def num_starts(self) -> int:
        return self.protocol.max_noops - self.protocol.min_noops + 1

    def duplicate_key(self, seed: int) -> Hashable:
        """The opening no-ops."""
        return SeededRandomness(self.protocol, seed).noops(0)

    def offered(self, rule: str) -> tuple[int, ...]:
        """Each `mode` or `difficulty` that the game has."""
        return cartridge(self.id).modes if rule == "mode" else cartridge(self.id).difficulties

    def seen_as(self, recipe: Recipe | str | None = None, **changes: Any) -> Self:
        """The same game through another recipe, or this one, with some of its fields changed."""
        chosen = self.with_options({"recipe": recipe or self.recipe}).recipe
        return dataclasses.replace(self, recipe=dataclasses.replace(chosen, **changes))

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
    def title(self) -> str:
        return self.id.replace("_", " ").title()

    @property
    def action_names(self) -> Sequence[str]:
        return [ACTION_NAMES[code] for code in self.protocol.action_codes(self.id)]

    @property
    def rules(self) -> str:
        return self.protocol.name or self.rules_from(None)

    def rules_from(self, base: str | None) -> str:
        """The protocol called `base`, or else the nearest, and how these rules differ from it."""
        rules = to_plain(self.protocol)
        name, changed = nearest_protocol(rules, base)
        changes = ", ".join(f"{key} {as_text(rules[key])}" for key in changed)
        return f"{name} with {changes}" if changes else name

    def advice_on_actions(self, count: int) -> str:
        """The end of a sentence that refuses an agent with `count` actions."""
        full = not self.protocol.full_action_space
        fits = self.with_options({"full_action_space": full}).actions.size == count
        fix = f"; try --full-action-space {as_text(full)}" if fits else ""
        return f" under this protocol{fix}"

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
                "low. Evaluate in a new folder, where --correct-score-wraps is the default."
            )
        highest, fault = OVERPAYING.get(self.id, (np.inf, ""))
        if episode.score > highest:
            found.append(
                f"{{episodes}} passed {highest:,} points, so their scores are too high: in "
                f"{self.id}, ALE {fault}."
            )
        return found

    def chance_score(self) -> float | None:
        if (published := random_and_human(self.id)) is None:
            return None
        random, human = published
        return random + min(0.1 * (human - random), max(abs(random), 1.0))

    def human_normalised(self, score: float) -> float | None:
        normalised = human_normalised(self.id, score)
        return None if normalised is None else float(normalised)

    def episode_facts(self, episode: "Episode") -> Mapping[str, Any]:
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

    def log_differences(self, stored: Log, replayed: Log) -> Iterator[tuple[int, str, Any, Any]]:
        frames = replayed["step_frames"]
        step_ends = len(replayed["frame_actions"]) - frames[::-1].cumsum()[::-1][1:]
        for name, what in _LOG_WORDS.items():
            ours, theirs = np.atleast_1d(stored[name], replayed[name])
            count = min(len(ours), len(theirs))
            for at in np.flatnonzero(ours[:count] != theirs[:count])[:1].tolist():
                steps = {
                    "frame_actions": int(np.searchsorted(step_ends, at, side="right")),
                    "final_ram_crc32": len(frames),  # After all that the last step did.
                }
                yield steps.get(name, at), what, ours[at], theirs[at]
        totals = len(stored["frame_actions"]), len(replayed["frame_actions"])
        if totals[0] != totals[1]:
            yield len(frames), "the total of frames", *totals

    def readouts(self, episode: "Episode") -> Mapping[str, Sequence[str]]:
        lives, frames = episode.log["lives"], episode.log["step_frames"]
        elapsed = len(episode.log["frame_actions"]) - np.cumsum(frames[::-1])[::-1]
        clock = (divmod(int(frame) // _FRAMES_PER_SECOND, 60) for frame in elapsed)
        before = np.append(lives[0], lives[:-1]).tolist()
        return {
            "lives": list(map(str, before)) if lives.any() else ["–"] * len(before),
            "clock": [f"{minutes}:{seconds:02d}" for minutes, seconds in clock],
        }

    def replayable(self) -> Self:
        """A result stores only the fingerprint of a user's own preprocessing."""
        is_known = isinstance(self.recipe.preprocess, Preprocessing | None)
        return self if is_known else dataclasses.replace(self, recipe=RECIPES["ram"])

    def moments(self, episode: "Episode", *, screens: bool = False) -> Iterator[Moment]:
        rules = self.id, self.protocol, self.recipe
        return replay_log(*rules, episode.actions, episode.log, screens=screens)


class ProtocolNames(NamedTuple):
    """What to call the rules of a result. All are None in other families."""

    name: str | None = None  # None too if no protocol has just these rules.
    base: str | None = None  # The named protocol that single rules were changed from.
    in_words: str | None = None

    @classmethod
    def of(cls, env: EnvSpec, asked: Protocol | str | None, *earlier: EnvSpec) -> Self:
        """`asked` is the protocol among the user's options. `env` was made from the `earlier`."""
        if not isinstance(env, AtariSpec):
            return cls()
        if asked is None:
            names = (each.protocol.name for each in earlier if isinstance(each, AtariSpec))
            base = next(filter(None, names), None)
        else:
            base = protocol_name(asked) if isinstance(asked, str) else asked.name
        name = env.protocol.name
        if base and name and PROTOCOLS[base] == PROTOCOLS[name]:  # Rules may have two names.
            name = base
        return cls(name, base, name or env.rules_from(base))


def suffix_notice(typed: object, protocol: str | None) -> tuple[str, ...]:
    """A warning if the user named a game with a Gym suffix, such as `-v5`."""
    if not (isinstance(typed, str) and is_game(typed) and (suffix := split_suffix(typed)[1])):
        return ()
    rules = f"the {protocol} protocol" if protocol else "the protocol shown"
    return (
        f"The suffix {suffix} in {typed} does not set the rules. These scores are under {rules}; "
        "choose others with --protocol.",
    )


def _stalled(episode: "Episode") -> bool:
    """Cut off after a long stretch with no points, no lost life and no press of FIRE."""
    if not episode.truncated or episode.length < _STALLED_STEPS:
        return False
    last = slice(-_STALLED_STEPS, None)
    frames = episode.log["frame_actions"][-int(episode.log["step_frames"][last].sum()) :]
    happened = episode.rewards[last].any() or episode.life_lost[last].any()
    return not (happened or _FIRING[frames].any())
