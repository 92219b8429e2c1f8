"""The tidy table that every format is read into, and the runs that its rows make."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd

from jaxrl import stats
from jaxrl.atari.games import games
from jaxrl.atari.protocol import named_protocol
from jaxrl.errors import InputError, require
from jaxrl.media.words import clean_name, listing
from jaxrl.report.runs import MAX_SCORE, Curve, Run, Source
from jaxrl.settings import to_plain

MAX_RUNS = 250_000
LAST_EPISODES = 100
EPISODE_RULE = (
    f"a run's score is the mean of its last {LAST_EPISODES} training episodes, or of those in the "
    "last tenth of its steps if they are fewer"
)
_OWNER = ["agent", "game", "run", "protocol"]
# No Atari game is over in fewer steps than this, but a life can be.
_SHORTEST_GAME = 100
# No game's score is further from zero. The highest world record is 89 million, in Video Pinball.
_MOST_POINTS = {"pong": 21, "boxing": 100, "tennis": 24, "bowling": 300}
_MOST_POINTS_IN_ANY = 1e8


def tidy(*, game: Any, score: Any, **columns: Any) -> pd.DataFrame:
    """A table with one score in each row.

    Args:
        game: ROM ids or other tasks' names. Any column may be one value for all rows.
        score: Raw scores, [N].
        columns: `agent` ("" to name it after the path); `run` (a name, or a number of our own
            making); `step` (NaN if there is none); `episode` (a number from 0, or -1 if the score
            is a mean); `protocol` (a name); and `line` (in the file, for messages).
    """
    blank = {"agent": "", "run": 0, "step": np.nan, "episode": -1, "protocol": "", "line": 0}
    return pd.DataFrame(blank | columns | {"game": game, "score": np.asarray(score, float)})


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    """What a reader gives: a tidy table, and what its format says of all the rows."""

    points: pd.DataFrame
    place: str  # The file or folder.
    read_as: str  # The format and what was taken from it, for the user to check.
    left_out: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unit: str = "steps"
    training: bool = False  # The scores were earned while learning.
    window: int | None = None  # Of last points that give a run's score, if the format has a rule.
    lengths: np.ndarray | None = None  # Of the first episodes of a log.
    margins: np.ndarray | None = None  # Of one run's means; see `Curve`.
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)  # Fields of each `Run`.


def to_runs(reading: Reading, path: str = "") -> list[Run]:
    """One run for each agent, game, run and protocol. `path` is what the user named."""
    points = reading.points
    require(len(points), "it holds no scores")
    score, step, episode, line = (
        points[c].to_numpy() for c in ("score", "step", "episode", "line")
    )
    require((np.abs(score) <= MAX_SCORE).all(), f"a score is not finite, or beyond ±{MAX_SCORE:g}")
    require(not (np.abs(step) > MAX_SCORE).any(), f"a step is beyond {MAX_SCORE:g}")
    owner = points.groupby(_OWNER, sort=False).ngroup().to_numpy()
    require(owner.max() < MAX_RUNS, f"it has more than {MAX_RUNS:,} runs")
    _refuse_repeats(points, owner)

    order = np.lexsort((step, owner))
    edges = np.flatnonzero(np.diff(owner[order], prepend=-1, append=-1))
    names = points[_OWNER].iloc[order[edges[:-1]]].itertuples(index=False)
    source = Source(path or reading.place, reading.read_as, reading.left_out)
    unnamed_protocol = {"episodes": "training"} if reading.training else None
    runs = []
    for (agent, game, run, protocol), span in zip(names, itertools.pairwise(edges), strict=True):
        rows = order[slice(*span)]
        first, sample, played = rows[0], score[rows], bool(episode[rows[0]] >= 0)
        facts = {
            "source": f"{reading.place}, line {line[rows].min()}" if line[first] else reading.place,
            "identity": f"run {clean_name(run)}" if isinstance(run, str) else "",
            "protocol": _protocol(protocol) or unnamed_protocol,
            **reading.facts,
        }
        if not np.isnan(step[first]):
            curve = _curve(step[rows], sample, played, reading)
            facts["curves"] = (curve, *facts.get("curves", ()))
            if "folder" not in facts and _looks_clipped(game, sample, reading.lengths):
                facts["warnings"] = (
                    *facts.get("warnings", ()),
                    "its log looks like clipped rewards of single lives, not the scores of whole "
                    "games. Log episodes before the wrappers that clip rewards and end lives",
                )
            sample = curve.sample()
        facts |= {"score": float(sample.mean()), "episodes": sample if played else None}
        runs.append(Run(agent=agent, game=game, readings=(source,), **facts))
    return runs


def _curve(steps: np.ndarray, rows: np.ndarray, played: bool, reading: Reading) -> Curve:
    """A curve from rows in the order of their steps. Each training episode is a point."""
    window, starts = reading.window, np.arange(len(rows) + 1)
    if not (played and reading.training):
        starts = np.flatnonzero(np.diff(steps, prepend=-np.inf, append=np.inf))
    elif window is None:
        # An Atari 100k run may hold few more than a hundred games, most from before it had learnt.
        window = int(np.clip((steps >= 0.9 * steps[-1]).sum(), 1, LAST_EPISODES))
    return Curve(
        steps=steps[starts[:-1]],
        rows=rows,
        starts=starts,
        unit=reading.unit,
        played=played,
        training=reading.training,
        window=window or 1,
        margins=reading.margins,
    )


def _refuse_repeats(points: pd.DataFrame, owner: np.ndarray) -> None:
    keys = points[["step", "episode"]].assign(owner=owner)
    if (again := keys.duplicated().to_numpy()).any():
        same = keys.groupby(list(keys), dropna=False).ngroup().to_numpy()
        first, second = points[same == same[again.argmax()]].iloc[:2].itertuples()
        where = f"lines {first.line} and {second.line}" if first.line else "two entries"
        raise InputError(
            f"{where} both give the score of {first.agent or 'the agent'} on {first.game}"
            f"{f' in run {first.run}' if isinstance(first.run, str) else ''}; remove one, or name "
            "the column that tells them apart, as in --columns run=NAME, step=NAME or agent=NAME"
        )


def impossible_scores(runs: list[Run]) -> list[str]:
    """A warning of scores that the game cannot give. They are percentages, sums or lengths."""
    found = [
        f"{run.score:,.6g} on {run.game} ({run.source})"
        for run in runs
        if run.game in games() and not run.folder
        if abs(run.score) > _MOST_POINTS.get(run.game, _MOST_POINTS_IN_ANY)
    ]
    warning = f"No game can end with such a score, so check how it was read: {listing(found, 2)}."
    return [warning] * bool(found)


def _looks_clipped(game: str, scores: np.ndarray, lengths: np.ndarray | None) -> bool:
    """Clipped rewards count hits, so they start far below the points that random play earns."""
    zero, one = (stats.human_normalised(game, points) for points in (0.0, 1.0))
    if zero is None:
        return False
    if lengths is not None and len(lengths) and np.median(lengths[:100]) < _SHORTEST_GAME:
        return True
    random, first = zero / (zero - one), scores[scores > 0][:100]
    if random < 10 or not len(first):
        return False
    low = min(random / 5, 50)
    if (first != first.round()).any():
        return bool(scores.max() < low)
    # Points mostly come in fives or tens, and counts of hits do not.
    return bool(np.median(first) < low and np.gcd.reduce(first.astype(np.int64)) == 1)


@functools.lru_cache(maxsize=256)
def _protocol(name: str) -> dict[str, Any] | None:
    """A name that we know stands for its rules. Any other only tells protocols apart."""
    try:
        return to_plain(named_protocol(name[:100])) if name else None
    except ValueError:
        return {"name": clean_name(name)}
