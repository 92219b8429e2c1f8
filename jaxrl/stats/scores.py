"""Published reference scores, and the scales built on them. Atari's games are ROM ids."""

import csv
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxrl.errors import require, unknown

TABLES = Path(__file__).parent / "tables"
SUITES = ("atari-57", "atari-100k", "atari-5")  # The benchmarks that `suite_games` knows.

_ATARI_100K = (
    "alien amidar assault asterix bank_heist battle_zone boxing breakout chopper_command "
    "crazy_climber demon_attack freeway frostbite gopher hero jamesbond kangaroo krull "
    "kung_fu_master ms_pacman pong private_eye qbert road_runner seaquest up_n_down"
)


def table_rows(table: str) -> list[dict[str, str]]:
    text = (TABLES / f"{table}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("#")))


@functools.cache
def _column(table: str, name: str) -> dict[str, float]:
    return {row["game"]: float(row[name]) for row in table_rows(table)}


@functools.cache
def _subsets() -> dict[str, dict[str, float]]:
    subsets: dict[str, dict[str, float]] = {}
    for row in table_rows("subsets"):
        subsets.setdefault(row["subset"], {})[row["game"]] = float(row["weight"])
    return subsets


def suite_games(suite: str) -> list[str]:
    """The games of a benchmark.

    Args:
        suite: One of `SUITES`.

    Returns:
        Their ROM ids.
    """
    if suite not in SUITES:
        raise unknown("suite", suite, SUITES)
    if suite == "atari-100k":
        return _ATARI_100K.split()
    return list(_column("human", "human") if suite == "atari-57" else _subsets()[suite])


def random_and_human(game: str) -> tuple[float, float] | None:
    """The published scores of random play and of the human tester, if the game has them."""
    humans = _column("human", "human")
    return (_column("human", "random")[game], humans[game]) if game in humans else None


def random_and_record(game: str) -> tuple[float, float] | None:
    """The published score of random play and the world record, if the game has them."""
    records = _column("records", "record")
    return (_column("human", "random")[game], records[game]) if game in records else None


def procgen_bounds(game: str, difficulty: str) -> tuple[float, float] | None:
    """What Procgen's paper takes as 0 and 1 on a game, such as `coinrun`, if `easy` or `hard`."""
    if difficulty not in ("easy", "hard"):
        return None
    low, high = (_column("procgen", f"{difficulty}_{end}") for end in ("low", "high"))
    return (low[game], high[game]) if game in low else None


def human_normalised(game: str, score: ArrayLike) -> Any:
    """(score − random) / (human − random), so that 1 is the human tester.

    Args:
        game: A ROM id, such as `ms_pacman`. `jaxrl.atari.resolve_game` gives it from any spelling.
        score: Raw points, as a number or an array.

    Returns:
        A float or an array like `score`, or None if the game has no reference score.

    Example:
        >>> human_normalised("pong", 14.6)
        1.0
    """
    return normalised(score, random_and_human(game))


def record_normalised(game: str, score: ArrayLike) -> Any:
    """(score − random) / (record − random), so that 1 is the world record.

    Args:
        game: A ROM id, such as `ms_pacman`. `jaxrl.atari.resolve_game` gives it from any spelling.
        score: Raw points, as a number or an array.

    Returns:
        A float or an array like `score`, or None if the game has no reference score.
    """
    return normalised(score, random_and_record(game))


def normalised(score: ArrayLike, ends: tuple[float, float] | None) -> Any:
    """Scores on the scale whose 0 and 1 are `ends`, or None if there are none."""
    if ends is None:
        return None
    low, high = ends
    scaled = (np.asarray(score, dtype=float) - low) / (high - low)
    return scaled if scaled.ndim else float(scaled)


def atari5_estimate(scores: Mapping[str, ArrayLike], *, subset: str = "atari-5") -> Any:
    """Estimate the 57-game median human-normalised score from the raw scores of a few games.

    The regression was fitted to agents whose median exceeded 0.4, and its relative error on
    `atari-5` is 10.4%.

    Args:
        scores: By ROM id: numbers, or arrays that broadcast together.
        subset: Which published subset of games, and its weights, to use.

    Returns:
        The estimate, on which 1 is human.
    """
    if subset not in _subsets():
        raise unknown("subset", subset, _subsets())
    weights = _subsets()[subset]
    missing = [game for game in weights if game not in scores]
    require(not missing, f"the {subset} estimate needs scores for {', '.join(missing)}")
    exponent = np.zeros(())
    for game, weight in weights.items():
        # The weights were fitted to a table in which random play scores 0 on Video Pinball.
        random = 0.0 if game == "video_pinball" else _column("human", "random")[game]
        human = _column("human", "human")[game]
        percent = 100 * (np.asarray(scores[game], dtype=float) - random) / (human - random)
        exponent = exponent + weight * np.log10(1 + np.maximum(percent, 0))
    estimate = (10**exponent - 1) / 100
    return estimate if estimate.ndim else float(estimate)
