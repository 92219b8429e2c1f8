"""Set an agent's predictions against realised returns or the multiverse. It works for any game."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxrl.audit import blunders
from jaxrl.audit.errors import Sample, Tally
from jaxrl.audit.store import FutureStore
from jaxrl.audit.targets import ValueTarget, predictions
from jaxrl.audit.truth import FOREVER, Realised
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.rollout.tasks import State

_POINTS_TO_PLOT = 1500


@dataclasses.dataclass(frozen=True)
class Comparison:
    targets: Sequence[ValueTarget]
    rows: list[dict[str, Any]]  # The figures for each target.
    # [S, targets] each: every multiverse state, or an even sample of the realised steps.
    predicted: np.ndarray
    true: np.ndarray


def against_realised(
    targets: Sequence[ValueTarget],
    meaning: ValueMeaning,
    episodes: Iterable[Episode],
    total_steps: int,
    cut: int = FOREVER,
) -> Comparison:
    """Every step against the one future that happened, whose luck stays in the RMSE."""

    def samples() -> Iterator[Sample]:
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
            true[_past_the_cut(steps[:, None], targets, cut)] = np.nan
            predicted = predictions(targets, meaning, episode.values, heads)
            yield Sample(predicted, true, points, np.zeros_like(true))

    return _compare(targets, samples(), stride=-(-total_steps // _POINTS_TO_PLOT))


def against_multiverse(
    targets: Sequence[ValueTarget],
    meaning: ValueMeaning,
    episodes: Sequence[Episode],
    states: Sequence[State],
    store: FutureStore,
    cut: int = FOREVER,
) -> Comparison:
    """Each state against the mean of its futures, at the horizons that end before the `cut`."""

    def one(episode: Episode, state: State) -> Sample:
        futures, row = store.read(state), slice(state.step, state.step + 1)
        true, points = np.empty((2, store.branches, len(targets)))
        for gamma in {target.gamma for target in targets}:
            columns = [column for column, target in enumerate(targets) if target.gamma == gamma]
            horizons = np.array([targets[column].horizon for column in columns])
            true[:, columns] = futures.returns(meaning, gamma, horizons)
            points[:, columns] = futures.returns(None, gamma, horizons)
        true[:, _past_the_cut(state.step, targets, cut)] = np.nan
        ddof = min(store.branches - 1, 1)
        heads = spreads = None
        if episode.head_values is not None:
            by_head = futures.returns(meaning, meaning.head_gamma, np.array(meaning.horizons))
            heads, spreads = episode.head_values[row], by_head.std(axis=0, ddof=ddof)[None]
        assert episode.values is not None
        predicted = predictions(targets, meaning, episode.values[row], heads, spreads)[0]
        noise = true.var(axis=0, ddof=ddof) / store.branches
        return Sample(predicted, true.mean(axis=0), points.mean(axis=0), noise)

    samples = (
        Sample(*map(np.stack, zip(*(one(episode, state) for state in group), strict=True)))
        for episode, group in _by_episode(episodes, states)
    )
    return _compare(targets, samples, stride=1)


def find_blunders(
    target: ValueTarget,
    meaning: ValueMeaning,
    episodes: Sequence[Episode],
    states: Sequence[State],
    store: FutureStore,
    cut: int = FOREVER,
) -> dict[str, Any]:
    """Judge each state's action by the return that `target` is about."""
    moments, horizon = [], np.array([target.horizon])
    for episode, group in _by_episode(episodes, states):
        for state in group:
            bundles = [store.read(state, a) for a in range(episode.probabilities.shape[1])]
            returns, points = (
                np.array(
                    [futures.returns(units, target.gamma, horizon)[:, 0] for futures in bundles]
                )
                for units in (meaning, None)
            )
            if np.isfinite(returns).all() and not _past_the_cut(state.step, [target], cut)[0]:
                chosen = int(episode.actions[state.step])
                moments.append(blunders.judge(state, chosen, returns, points))
    return {**_describe(target), **blunders.summarise(moments)}


def cut_of_futures(bundles: Iterable[tuple[State, int | None]], store: FutureStore) -> int:
    """`earliest_cut` for the multiverse, whose futures may meet a cap that no episode did."""
    cut = FOREVER
    for state, action in bundles:
        futures = store.read(state, action)
        short = futures.lengths[~futures.ended & (futures.lengths < store.branch_steps)]
        cut = min(cut, state.step + int(short.min(initial=FOREVER)))
    return cut


def _past_the_cut(steps: np.ndarray | int, targets: Sequence[ValueTarget], cut: int) -> np.ndarray:
    return (steps + np.array([target.steps_needed for target in targets]) > cut) & (cut < FOREVER)


def _by_episode(
    episodes: Sequence[Episode], states: Sequence[State]
) -> Iterator[tuple[Episode, list[State]]]:
    for index, group in itertools.groupby(sorted(states), lambda state: state.episode):
        yield episodes[index], list(group)


def _describe(target: ValueTarget) -> dict[str, Any]:
    return {"horizon": None if target.horizon == FOREVER else target.horizon, "gamma": target.gamma}


def _compare(
    targets: Sequence[ValueTarget], samples: Iterable[Sample], *, stride: int
) -> Comparison:
    tally, predicted, true, seen = Tally(), [], [], 0
    for sample in samples:
        tally.add(sample)
        kept = slice(-seen % stride, None, stride)
        predicted.append(sample.predicted[kept].copy())
        true.append(sample.true[kept].copy())
        seen += len(sample.true)
    rows = [
        {"kind": target.kind, **_describe(target), **tally.figures(column)}
        for column, target in enumerate(targets)
    ]
    return Comparison(targets, rows, np.concatenate(predicted), np.concatenate(true))
