"""Set an agent's predictions against realised returns or the multiverse. It works for any game."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from jaxrl.audit.errors import Sample, Tally, rank_correlation
from jaxrl.audit.store import FutureStore
from jaxrl.audit.targets import ValueTarget, predictions
from jaxrl.audit.truth import FOREVER, Realised
from jaxrl.data.audit_summary import Row
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.rollout.tasks import State

_POINTS_TO_PLOT = 1500


@dataclasses.dataclass(frozen=True)
class Comparison:
    rows: list[Row]  # The figures for each target.
    # [S, targets] each: every multiverse state, or an even sample of the realised steps.
    predicted: np.ndarray
    true: np.ndarray
    places: np.ndarray  # [S, 2]; each state's episode and step.
    episodes: list[int]  # For each target, how many episodes its states come from.

    @property
    def lead(self) -> int:
        return lead_row(self.rows)


def lead_row(rows: Sequence[Row]) -> int:
    """Which row has the figure that the agent learns from, or else its longest head."""
    direct = [number for number, row in enumerate(rows) if row.kind in ("head", "value", "q")]
    if rows[0].kind != "head":
        return 0
    return max(direct, key=lambda number: (rows[number].states > 0, number))


def against_realised(
    targets: Sequence[ValueTarget],
    meaning: ValueMeaning,
    episodes: Iterable[Episode],
    total_steps: int,
    cut: int = FOREVER,
) -> Comparison:
    """Every step against the one future that happened, whose luck stays in the RMSE."""

    def samples() -> Iterator[tuple[np.ndarray, Sample]]:
        for episode in episodes:
            steps, heads = np.arange(episode.length), episode.head_values
            assert episode.values is not None
            sums = {
                (gamma, raw): Realised(episode, meaning, gamma, raw=raw)
                for gamma, raw in itertools.product({t.gamma for t in targets}, (False, True))
            }
            true, points = (
                np.stack([sums[t.gamma, raw].at(steps, t.horizon) for t in targets], axis=1)
                for raw in (False, True)
            )
            true[is_past_the_cut(steps[:, None], targets, cut)] = np.nan
            predicted = predictions(targets, meaning, episode.values, heads)
            places = np.column_stack([np.full_like(steps, episode.index), steps])
            yield places, Sample(predicted, true, points, np.zeros_like(true))

    return _compare(targets, samples(), stride=-(-total_steps // _POINTS_TO_PLOT))


def against_multiverse(
    targets: Sequence[ValueTarget],
    meaning: ValueMeaning,
    episodes: Sequence[Episode],
    states: Sequence[State],
    store: FutureStore,
    cut: int = FOREVER,
    read: Mapping[State, np.ndarray] | None = None,
) -> Comparison:
    """Each state against the mean of its futures, at the horizons that end before the `cut`.

    Predictions are those that were recorded in play, unless each state's are given as `read`.
    """

    def one(episode: Episode, state: State) -> Sample:
        futures, row = store.read(state), slice(state.step, state.step + 1)
        true, points = np.empty((2, store.branches, len(targets)))
        for gamma in {target.gamma for target in targets}:
            columns = [column for column, target in enumerate(targets) if target.gamma == gamma]
            horizons = np.array([targets[column].horizon for column in columns])
            true[:, columns] = futures.returns(meaning, gamma, horizons)
            points[:, columns] = futures.returns(None, gamma, horizons)
        true[:, is_past_the_cut(state.step, targets, cut)] = np.nan
        ddof = min(store.branches - 1, 1)
        noise = true.var(axis=0, ddof=ddof) / store.branches
        if read is not None:
            return Sample(read[state], true.mean(axis=0), points.mean(axis=0), noise)
        heads = spreads = None
        if episode.head_values is not None:
            by_head = futures.returns(meaning, meaning.head_gamma, np.array(meaning.horizons))
            heads, spreads = episode.head_values[row], by_head.std(axis=0, ddof=ddof)[None]
        assert episode.values is not None
        predicted = predictions(targets, meaning, episode.values[row], heads, spreads)[0]
        return Sample(predicted, true.mean(axis=0), points.mean(axis=0), noise)

    samples = (
        (
            np.array(group),
            Sample(*map(np.stack, zip(*(one(episode, state) for state in group), strict=True))),
        )
        for episode, group in _by_episode(episodes, states)
    )
    return _compare(targets, samples, stride=1)


def cut_of_futures(bundles: Iterable[tuple[State, int | None]], store: FutureStore) -> int:
    """`earliest_cut` for the multiverse, whose futures may meet a cap that no episode did."""
    cut = FOREVER
    for state, action in bundles:
        futures = store.read(state, action)
        short = futures.lengths[~futures.ended & (futures.lengths < store.branch_steps)]
        cut = min(cut, state.step + int(short.min(initial=FOREVER)))
    return cut


def is_past_the_cut(
    steps: np.ndarray | int, targets: Sequence[ValueTarget], cut: int
) -> np.ndarray:
    return (steps + np.array([target.steps_needed for target in targets]) > cut) & (cut < FOREVER)


def _by_episode(
    episodes: Sequence[Episode], states: Sequence[State]
) -> Iterator[tuple[Episode, list[State]]]:
    for index, group in itertools.groupby(sorted(states), lambda state: state.episode):
        yield episodes[index], list(group)


def _compare(
    targets: Sequence[ValueTarget], samples: Iterable[tuple[np.ndarray, Sample]], *, stride: int
) -> Comparison:
    """Each sample is of one episode, and comes with its states' places."""
    tally, parts, seen = Tally(), [], 0
    for places, sample in samples:
        tally.add(sample)
        kept = slice(-seen % stride, None, stride)
        parts.append([array[kept].copy() for array in (sample.predicted, sample.true, places)])
        seen += len(places)
    predicted, true, places = map(np.concatenate, zip(*parts, strict=True))
    rows = [
        Row(
            kind=target.kind,
            member=target.member,
            horizon=target.steps,
            gamma=target.gamma,
            rank_correlation=rank_correlation(predicted[:, column], true[:, column]),
            **tally.figures(column),
        )
        for column, target in enumerate(targets)
    ]
    return Comparison(rows, predicted, true, places, list(map(tally.episodes, range(len(rows)))))
