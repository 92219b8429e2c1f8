"""What a sweep covers."""

import dataclasses
import itertools
import math
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

from jaxrl import stats
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import require, unknown
from jaxrl.evaluation.settings import DEFAULT_SEED
from jaxrl.settings import from_plain

FORMAT = 1
OWN = "own"  # In a list of protocols, temperatures or epsilons: whatever each agent brings.
ALL = "all"  # As the mode or the difficulty: each one that the game offers.
RULES_WITH_ALL = ("mode", "difficulty")
MAX_CELLS = 100_000
TABLE = "cells.json"  # In the output folder.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep:
    """Names are checked and given their usual spelling at once, so a typo costs no time."""

    checkpoints: tuple[str, ...] = ()  # Anything that `load_agent` takes, or globs of it.
    folder: str = "."  # What relative checkpoints are relative to.
    output: str = "sweep"

    suite: str | None = None
    games: tuple[str, ...] = ()  # Added to the suite's. A checkpoint of another game is skipped.
    environments: tuple[str, ...] = ()  # Each checkpoint plays each, in place of its own.
    protocols: tuple[str, ...] = (OWN,)
    temperatures: tuple[float | None, ...] = (None,)  # None is the agent's own.
    samples: int = 64

    # A folder holds one choice of these, since its subfolders' names do not show them. Epsilon and
    # each rule or option may also be a tuple of values to try, which the names then do show. What
    # is None or missing comes from the folder.
    seed: int | None = None
    epsilon: float | tuple[float | None, ...] | None = None
    max_steps: int | None = None
    rules: dict[str, Any] = dataclasses.field(default_factory=dict)  # Set in every protocol.
    env_options: dict[str, Any] = dataclasses.field(default_factory=dict)  # Of any environment.
    values: bool | None = None
    precision: Literal["float32", "bfloat16"] | None = None

    backend: Literal["auto", "native", "ale", "envpool", "mujoco", "gymnasium"] = "auto"

    def __post_init__(self) -> None:
        # -0.0 + 0.0 is 0.0.
        temperatures = (None if t is None else t + 0.0 for t in self.temperatures)
        tidy: dict[str, Any] = {
            "suite": self.suite and _spelled("suite", self.suite, stats.SUITES),
            "games": _distinct(AtariSpec.named(game, {}).id for game in self.games),
            "environments": _distinct(name.strip() for name in self.environments),
            "protocols": _distinct(
                _spelled("protocol", p, (OWN, *AtariSpec.protocol_names)) for p in self.protocols
            ),
            "temperatures": _distinct(temperatures),
            "epsilon": _one_or_several("epsilon", self.epsilon),
            "rules": {name: _one_or_several(name, value) for name, value in self.rules.items()},
            "env_options": {k: _one_or_several(k, v) for k, v in self.env_options.items()},
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        require(self.protocols and self.temperatures, "protocols and temperatures cannot be empty")
        require(all(self.checkpoints), "a checkpoint's name is empty")
        require(
            not (self.environments and self.wanted_games),
            "give either Atari games, which choose among the checkpoints, or environments",
        )
        for name in self.rules.keys() & self.env_options.keys():
            require(self.rules[name] == self.env_options[name], f"{name} is given twice")
        for value in self.temperatures:
            require(value is None or value >= -1, f"temperature must be -1 or more, got {value}")
        for name, low, high in (
            ("samples", 1, 1_000_000),
            ("seed", 0, 2**63 - 1),
            ("epsilon", 0, 1),
            ("max_steps", 1, 2**31),
        ):
            for value in _values(getattr(self, name)):
                require(
                    value is None or low <= value <= high,
                    f"{name} must be from {low:,} to {high:,}, got {value}",
                )
        require(self.cells_per_game() <= MAX_CELLS, f"a sweep takes {MAX_CELLS:,} cells at most")
        loosest = {"min_noops": 0, "max_noops": 1000}
        for variation in self.variations():
            rules = {name: variation.get(name, value) for name, value in self.rules.items()}
            skip = {"frame_skip": rules.get("inner_frame_skip", 1)}
            AtariSpec().with_options(loosest | skip | rules)

    @property
    def options(self) -> dict[str, Any]:
        return dict(sorted((self.rules | self.env_options).items()))

    @property
    def varied(self) -> dict[str, Any]:
        """The options, and epsilon, that take several values: a tuple of them, or `ALL`."""
        given = self.options | {"epsilon": self.epsilon}
        return {
            name: value
            for name, value in given.items()
            if isinstance(value, tuple) or (value == ALL and name in RULES_WITH_ALL)
        }

    def variations(self, game: str | None = None) -> list[dict[str, Any]]:
        """Every combination of the varied settings. Without a game, `ALL` is just the default."""
        choices = self._choices(game)
        combinations = itertools.product(*choices.values())
        return [dict(zip(choices, values, strict=True)) for values in combinations]

    def cells_per_game(self, game: str | None = None) -> int:
        """How many cells one checkpoint has on `game`; without a game, the fewest it can have."""
        lists = (self.protocols, self.temperatures, *self._choices(game).values())
        return math.prod(map(len, lists))

    def _choices(self, game: str | None) -> dict[str, tuple]:
        def offered(name: str) -> tuple:
            if game is None:
                return (None,)
            require(AtariSpec.is_name(game), f"{name} cannot be `all` on {game}; list its values")
            return AtariSpec(id=game).offered(name)

        return {name: offered(name) if v == ALL else v for name, v in self.varied.items()}

    @property
    def wanted_games(self) -> tuple[str, ...]:
        """Empty if every checkpoint is wanted, whichever game it plays."""
        return _distinct([*(stats.suite_games(self.suite) if self.suite else ()), *self.games])

    @property
    def fixed(self) -> dict[str, Any]:
        """What a later run in the same folder must repeat. It may add to the rest."""
        names = ("seed", "epsilon", "max_steps", "rules", "values", "precision")
        fixed = {"format": FORMAT, **{name: getattr(self, name) for name in names}}
        fixed["rules"] = {k: v for k, v in self.options.items() if k not in self.varied}
        return fixed | ({"epsilon": None} if "epsilon" in self.varied else {})

    def resuming(self, stored: Mapping[str, Any]) -> Self:
        """With each setting that was not given taken from a folder's `fixed`, or its default."""
        kinds = typing.get_type_hints(Sweep) | {"epsilon": float | None}
        defaults = {"seed": DEFAULT_SEED, "values": False, "precision": "float32"}
        taken: dict[str, Any] = {
            name: from_plain(kinds[name], stored.get(name, defaults.get(name)))
            for name in ("seed", "epsilon", "max_steps", "values", "precision")
            if getattr(self, name) is None
        }
        options = from_plain(dict[str, Any], stored.get("rules", {}))
        kept = {name: value for name, value in options.items() if name not in self.options}
        return dataclasses.replace(self, env_options=self.env_options | kept, **taken)


def parse_values(name: str, items: Sequence[Any], parse: Callable[[Any], Any]) -> tuple:
    """The values that a user listed for a setting.

    Args:
        name: A rule, `temperatures` or `epsilon`.
        items: What was typed, item by item. It may hold `own` or be `all`, where those apply.
        parse: Reads any other item.
    """
    words = [str(item).strip().lower() for item in items]
    if name in RULES_WITH_ALL and words == [ALL]:
        return (ALL,)
    may_be_own = name in ("temperatures", "epsilon")
    return tuple(
        None if may_be_own and word == OWN else parse(item)
        for word, item in zip(words, items, strict=True)
    )


def _values(value: Any) -> tuple:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _one_or_several(name: str, value: Any) -> Any:
    """A list of one value is that value, so its cells have the paths of a plain sweep."""
    require(
        not any(isinstance(item, list | tuple | dict | set) for item in _values(value)),
        f"a sweep takes single values of {name}; for others, write a function that makes the env",
    )
    values = _distinct(_values(value))
    require(values, f"{name} cannot be empty")
    return values if len(values) > 1 else values[0]


def _distinct(items: Any) -> tuple:
    return tuple(dict.fromkeys(items))


def _spelled(kind: str, name: str, known: tuple[str, ...]) -> str:
    def squash(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    if found := [option for option in known if squash(option) == squash(name)]:
        return found[0]
    raise unknown(kind, name[:60], known)


def is_sweep_file(name: str) -> bool:
    return name.lower().endswith((".toml", ".toml.txt"))  # Notepad adds the second suffix.
