"""A report's settings."""

import dataclasses
import math
import re
from typing import Literal

from jaxrl.atari.games import resolve_game, split_suffix
from jaxrl.atari.protocol import protocol_name
from jaxrl.errors import InputError, require, unknown
from jaxrl.media.words import clean_name
from jaxrl.report.games import atari_game
from jaxrl.settings import setting
from jaxrl.stats.baselines import baselines
from jaxrl.stats.intervals import check_options

ROLES = ("agent", "game", "run", "step", "episode", "score", "protocol", "ignore")
COMPARABLE = "comparable"
_SCALES = ("auto", "record", "none", "procgen-easy", "procgen-hard")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """The flags of `jaxrl report`, which are also the keywords of `make_report`."""

    baselines: tuple[str, ...] = setting(
        (), "Published agents to show: their names, or `comparable` for those with your rules."
    )
    normalise: str = setting(
        "auto",
        "What a score of 1 means in aggregates: human, record, procgen-easy, procgen-hard, or a "
        "baseline's name. Use none for scores that are normalised already. auto is the human on "
        "Atari, and Procgen's own bounds where the difficulty is recorded.",
    )
    bounds: tuple[str, ...] = setting(
        (), "The scores that count as 0 and 1 on some games, as in Hopper-v5=0:3500."
    )
    merge_versions: bool = setting(
        False, "Set versions such as Hopper-v4 and Hopper-v5 side by side, as one environment."
    )
    protocol: str | None = setting(None, "The Atari rules of the scores that record none.")
    check_scores: bool = setting(True, "Refuse numbers that do not look like the game's scores.")
    last: int = setting(10, "The score in evaluations.npz is the mean of this many last ones.")
    decimal: Literal["auto", "point", "comma"] = setting(
        "auto", "The decimal mark in score tables."
    )
    game: str | None = setting(None, "The game of the logs and tables that do not name theirs.")
    columns: tuple[str, ...] = ()  # Such as `score=eval_return`.
    numbered: Literal["auto", "steps", "runs"] = setting(
        "auto", "What bare numbers mean, as headings of columns or in paths."
    )
    table: int | None = setting(None, "Which table of a page or workbook to read, counting from 1.")
    resamples: int = setting(10_000, "Bootstrap resamples.")
    seed: int = setting(1, "Seeds the bootstrap.")

    def __post_init__(self) -> None:
        require(self.last >= 1, f"last must be at least 1, got {self.last}")
        check_options("runs", self.resamples, self.seed)
        for role, name in self.named_columns:
            require(name, f"columns are named as ROLE=COLUMN, such as score=reward; got {role!r}")
            if role not in ROLES:
                raise unknown("role of a column", role, ROLES)
        if self.game is not None:
            object.__setattr__(self, "game", _game(self.game))
        if self.protocol is not None:
            object.__setattr__(self, "protocol", protocol_name(self.protocol))
        scales = [*_SCALES, *(name for name in baselines() if name != "random")]
        object.__setattr__(self, "normalise", _one_of("scale", self.normalise, scales))
        names = (_one_of("baseline", name, [*baselines(), COMPARABLE]) for name in self.baselines)
        object.__setattr__(self, "baselines", tuple(dict.fromkeys(names)))
        require(
            not (self.given_bounds and self.normalise == "none"),
            "--bounds normalises scores, so it cannot go with --normalise none",
        )
        require(
            not (self.baselines and self.normalise == "none"),
            "baselines have raw scores, and --normalise none says that yours are normalised",
        )

    @property
    def named_columns(self) -> list[tuple[str, str]]:
        """The role and the heading of each column that the user named."""
        parts = (pair.partition("=") for pair in self.columns)
        return [(role.strip().lower(), name.strip()) for role, _, name in parts]

    @property
    def given_bounds(self) -> dict[str, tuple[float, float]]:
        """What the user says counts as 0 and as 1, by each game's name as they spelled it."""
        found = {}
        for text in self.bounds:
            game, _, ends = text.partition("=")
            try:
                low, high = map(float, ends.split(":"))
            except ValueError:
                raise InputError(f"bounds are given as GAME=LOW:HIGH; got {text!r}") from None
            require(-math.inf < low < high < math.inf, f"the bounds {text!r} do not rise")
            require(game.strip() not in found, f"the bounds of {game} are given twice")
            found[game.strip()] = low, high
        return found


def _one_of(kind: str, name: str, known: list[str]) -> str:
    key = name.strip().lower().replace("_", "-")
    if key not in known:
        raise unknown(kind, name, known)
    return key


def _game(name: str) -> str:
    """Any task may be named, but not one that looks like a mistyped Atari game."""
    require(re.search(r"\w", name), "game cannot be empty")
    try:
        return atari_game(name) or resolve_game(name)
    except InputError as error:
        require(split_suffix(name)[1] or "did you mean" not in str(error), str(error))
    return clean_name(name)
