"""The tidy table that every format is read into, and the runs that its rows make."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from jaxrl.atari.protocol import named_protocol
from jaxrl.errors import InputError, require
from jaxrl.media.words import clean_name
from jaxrl.report.runs import MAX_SCORE, Curve, Run, Source
from jaxrl.settings import to_plain

MAX_RUNS = 250_000
LAST_EPISODES = 100
EPISODE_RULE = (
    f"a run's score is the mean of its last {LAST_EPISODES} training episodes, or of those in the "
    "last tenth of its steps if they are fewer"
)
_OWNER = ["agent", "game", "run", "protocol", "version"]


def tidy(*, game: Any, score: Any, **columns: Any) -> pd.DataFrame:
    """A table with one score in each row.

    Args:
        game: ROM ids or other tasks' names. Any column may be one value for all rows.
        score: Raw scores, [N].
        columns: `agent` ("" to name it after the path); `run` (a name, or a number of our own
            making); `step` (NaN if there is none); `episode` (a number from 0, or -1 if the score
            is a mean); `protocol` (a name); `version` (of an Atari id); and `line` (for messages).
    """
    blank = {"agent": "", "run": 0, "step": np.nan, "episode": -1, "line": 0}
    blank |= {"protocol": "", "version": ""}
    return pd.DataFrame(blank | columns | {"game": game, "score": np.asarray(score, float)})


def rows_of_each(points: pd.DataFrame, *more: str) -> DataFrameGroupBy:
    """The rows of each agent on each game under one set of rules, and of each value of `more`."""
    roles = [role for role in ("agent", "game", "protocol", "version", *more) if role in points]
    return points.groupby(roles, sort=False)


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
    averaged: bool = False  # Each score is a mean of a few training episodes, at most.
    window: int | None = None  # Of last points that give a run's score, if the format has a rule.
    lengths: np.ndarray | None = None  # Of a log's episodes, from the first.
    margins: np.ndarray | None = None  # Of one run's means; see `Curve`.
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)  # Fields of each `Run`.


def to_runs(reading: Reading, path: str = "", protocol: str | None = None) -> list[Run]:
    """One run for each agent, game, run and set of rules.

    Args:
        path: What the user named.
        protocol: The name of the rules of scores that have none recorded.
    """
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
    lengths = () if reading.lengths is None else reading.lengths[:100]
    first_length = float(np.median(lengths)) if len(lengths) else None
    runs = []
    for own, span in zip(names, itertools.pairwise(edges), strict=True):
        rows = order[slice(*span)]
        first, sample, played = rows[0], score[rows], bool(episode[rows[0]] >= 0)
        facts = {
            "source": f"{reading.place}, line {line[rows].min()}" if line[first] else reading.place,
            "identity": f"run {clean_name(own.run)}" if isinstance(own.run, str) else "",
            "first_length": first_length,
            **reading.facts,
        }
        rules = dict(facts.get("protocol") or _protocol(own.protocol or protocol or "") or {})
        if own.version:
            rules["id"] = own.version
        if reading.training:
            rules["episodes"] = "training"
        facts["protocol"] = rules or None
        if not np.isnan(step[first]):
            curve = _curve(step[rows], sample, played, reading)
            facts["curves"] = (curve, *facts.get("curves", ()))
            sample = curve.sample()
        facts |= {"score": float(sample.mean()), "episodes": sample if played else None}
        runs.append(Run(agent=own.agent, game=own.game, readings=(source,), **facts))
    return runs


def _curve(steps: np.ndarray, rows: np.ndarray, played: bool, reading: Reading) -> Curve:
    """A curve from rows in the order of their steps. Each training episode is a point."""
    window, starts = reading.window, np.arange(len(rows) + 1)
    if not (played and reading.training):
        starts = np.flatnonzero(np.diff(steps, prepend=-np.inf, append=np.inf))
    if window is None and reading.training and (played or reading.averaged):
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


@functools.lru_cache(maxsize=256)
def _protocol(name: str) -> dict[str, Any] | None:
    """A name that we know stands for its rules. Any other only tells protocols apart."""
    try:
        return to_plain(named_protocol(name[:100])) if name else None
    except ValueError:
        return {"name": clean_name(name)}
