"""A report's settings."""

import dataclasses
import re
from typing import Any, Literal

from jaxrl import stats
from jaxrl.atari.games import resolve_game, split_suffix
from jaxrl.errors import InputError, require, unknown
from jaxrl.media.words import clean_name
from jaxrl.report.games import atari_game
from jaxrl.settings import setting
from jaxrl.stats.intervals import check_options

ROLES = ("agent", "game", "run", "step", "episode", "score", "protocol", "ignore")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """The flags of `jaxrl report`, which are also the keywords of `make_report`."""

    normalise: Literal["human", "record", "none"] = setting(
        "human",
        "What a score of 1 means in aggregates: the human tester or the world record. "
        "Use none for scores that are normalised already.",
    )
    last: int = setting(10, "The score in evaluations.npz is the mean of this many last ones.")
    decimal: Literal["auto", "point", "comma"] = setting(
        "auto", "The decimal mark in score tables."
    )
    game: str | None = setting(None, "The game of the logs and tables that do not name theirs.")
    columns: tuple[str, ...] = ()  # Such as `score=eval_return`.
    numbered: Literal["auto", "steps", "runs"] = setting(
        "auto", "What bare numbers mean, as headings of columns or in names of checkpoints."
    )
    table: int | None = setting(None, "Which table of a Markdown page to read, counting from 1.")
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

    @property
    def named_columns(self) -> list[tuple[str, str]]:
        """The role and the heading of each column that the user named."""
        parts = (pair.partition("=") for pair in self.columns)
        return [(role.strip().lower(), name.strip()) for role, _, name in parts]

    def normalised(self, game: str, scores: Any) -> Any:
        """`scores` on the chosen scale, or None for a game without a reference."""
        if self.normalise == "none":
            return scores
        scale = stats.human_normalised if self.normalise == "human" else stats.record_normalised
        return scale(game, scores)


def _game(name: str) -> str:
    """Any task may be named, but not one that looks like a mistyped Atari game."""
    require(re.search(r"\w", name), "game cannot be empty")
    try:
        return atari_game(name) or resolve_game(name)
    except InputError as error:
        require(split_suffix(name)[1] or "did you mean" not in str(error), str(error))
    return clean_name(name)
