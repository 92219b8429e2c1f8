"""Refuse numbers that cannot be a game's scores: percentages, sums, or clipped rewards."""

import numpy as np

from jaxrl.atari.games import games
from jaxrl.errors import InputError
from jaxrl.media.words import listing
from jaxrl.report.games import score_range
from jaxrl.report.runs import Run, grouped
from jaxrl.stats.scores import random_and_human

# No Atari game is over in fewer steps than this, but a life can be.
_SHORTEST_GAME = 100
_OVERRIDE = "If they are the game's own scores, say --check-scores false"


def check_scores(runs: list[Run]) -> None:
    """Stop at the first of other tools' Atari scores that is not believable."""
    runs = [run for run in runs if run.game in games() and not run.folder]
    for run in runs:
        if cause := _out_of_range(run) or _not_whole_games(run):
            raise InputError(f"{run.source}: {cause}. {_OVERRIDE}")
    for (agent, path), own in grouped(runs, lambda run: (run.agent, run.readings[0].path)).items():
        if tiny := _far_below_chance(own):
            raise InputError(
                f"{path}: {f'the scores of {agent!r}' if agent else 'its scores'} are far below "
                f"random play's ({listing(tiny, 3)}). If they are normalised already, say "
                "--normalise none, and if they are no agent's, --columns ignore=NAME. " + _OVERRIDE
            )


def _out_of_range(run: Run) -> str | None:
    low, high = score_range(run.game)
    if low <= run.score <= high:
        return None
    return (
        f"{run.score:,.6g} cannot be a score of {run.game}, which gives from {low:,.0f} to "
        f"{high:,.0f}. For scores that are normalised already, say --normalise none"
    )


def _random_score(game: str) -> float:
    return (random_and_human(game) or (0.0,))[0]


def _not_whole_games(run: Run) -> str | None:
    if not run.curves:
        return None
    curve, random = run.curves[0], _random_score(run.game)
    if abs(random) >= 10 and len(curve.rows) >= 10 and 0 < np.abs(curve.rows).max() < 1:
        return (
            f"its scores never reach ±1, where random play scores {random:g} on {run.game}, so "
            "they are rewards per step or are normalised"
        )
    is_short = run.first_length is not None and run.first_length < _SHORTEST_GAME
    if run.clipped or is_short or (curve.training and _counts_hits(curve.rows, random)):
        return (
            "its log seems to hold the clipped rewards of single lives, not the scores of whole "
            "games. Log episodes before the wrappers that clip rewards and end lives"
        )
    return None


def _counts_hits(scores: np.ndarray, random: float) -> bool:
    """Clipped rewards count hits, so they start far below the points that random play earns."""
    first, low = scores[scores > 0][:100], min(random / 5, 50)
    if random < 10 or not len(first):
        return False
    if (first != first.round()).any():
        return bool(scores.max() < low)
    # Points mostly come in fives or tens, and counts of hits do not.
    return bool(np.median(first) < low and np.gcd.reduce(first.astype(np.int64)) == 1)


def _far_below_chance(runs: list[Run]) -> list[str]:
    """An agent's tiny scores, if it has them on most of the games that give points for nothing."""
    generous = {run.game: run.score for run in runs if run.score and _random_score(run.game) >= 50}
    tiny = {game: score for game, score in generous.items() if score < _random_score(game) / 3}
    has_fractions = any(score % 1 for score in tiny.values())
    if len(tiny) < (2 if has_fractions else 4) or 2 * len(tiny) <= len(generous):
        return []
    return [f"{score:g} on {game}" for game, score in tiny.items()]
