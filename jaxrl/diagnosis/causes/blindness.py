"""Places in a picture, or entries of a vector, that change nothing in what the agent does."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from jaxrl.data.diagnosis_summary import Cause, Evidence
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes.conditions import Contrast
from jaxrl.diagnosis.causes.found import Found, Pointer, percent, scene_of
from jaxrl.diagnosis.causes.survey import WHEN, Sample, Survey
from jaxrl.diagnosis.variants import finite
from jaxrl.envs import Box
from jaxrl.media.words import listing
from jaxrl.rollout.batch import Batch

_TRIES, _FEWEST_TRIES = 12, 4  # Observations for each cell, in each half of the episodes.
# Below this share of the median response, a cell is ignored. A vector's entries differ more.
_PICTURE_SHARE, _VECTOR_SHARE = 0.02, 0.002
_MOST_IGNORED = 0.25  # An agent that ignores more is selective, unless that is shown to be risky.
_LEVEL = 0.05


def find_blind_spots(survey: Survey, player: Brancher) -> Iterator[Found]:
    """Put the background into each cell in turn, where it had something else."""
    halves = [
        [sample for sample in survey.samples if sample.episode in half]
        for half in (set(survey.finding), set(survey.confirming))
    ]
    earns = any(episode.rewards.any() for episode in survey.episodes.values())
    does_well = earns and player.stakes.can_fail and not survey.failures
    if does_well or not all(halves):
        return
    inputs, some = survey.inputs, halves[0][:: len(halves[0]) // 200 + 1]
    stacked = np.sort([sample.observation for sample in some], axis=0, kind="stable")
    background = stacked[len(some) // 2]
    first, second = (_responses(survey, player, half, background) for half in halves)
    limit = _PICTURE_SHARE if inputs.is_picture else _VECTOR_SHARE
    ignored = (first < limit) & (second < limit)
    is_rare = ignored.sum() <= _MOST_IGNORED * np.isfinite(first + second).sum()
    regions = [ignored] if ignored.any() else []
    if inputs.is_picture:  # A cell in which nothing moves does not divide a region.
        labels, _ = ndimage.label(ignored | np.isnan(first + second), np.ones((3, 3)))
        near = ndimage.label(ndimage.binary_dilation(ignored) & (labels > 0), np.ones((3, 3)))
        regions = [ignored & (near[0] == label) for label in range(1, near[1] + 1)]
    for region in regions:
        inside, words = _riskiest(survey, region)
        contrast = Contrast.of(survey.events, inside)
        if is_rare or contrast.p_value < _LEVEL:
            yield _found(survey, player, region, inside, words, contrast, second[region].mean())


def _responses(
    survey: Survey, player: Brancher, samples: Sequence[Sample], background: np.ndarray
) -> np.ndarray:
    """How far each cell moves the outputs, as a share of the median. NaN if it seldom varies."""
    inputs, rng = survey.inputs, np.random.default_rng(0)
    varied = np.concatenate([inputs.differing(s.observation[None], background) for s in samples])
    tries: list[tuple[int, tuple[int, ...] | None]] = []
    for place in np.ndindex(inputs.grid):
        if len(rows := np.flatnonzero(varied[:, place[0], place[1]])) >= _FEWEST_TRIES:
            tries += [(row, place) for row in rng.permutation(rows)[:_TRIES].tolist()]
    tries += [(row, None) for row in {row for row, _ in tries}]
    size = len(player.batches()[0].lanes)
    queue = iter([tries[first : first + size] for first in range(0, len(tries), size)])
    outputs: dict[tuple[int, tuple[int, ...] | None], np.ndarray] = {}

    def work(batch: Batch) -> Iterator[int]:
        seen = np.zeros_like(batch.lanes.observations)
        planes, plain = inputs.planes(seen), inputs.planes(background[None])[0]
        for part in queue:
            for lane, (row, cell) in enumerate(part):
                seen[lane] = samples[row].observation
                batch.policy.set_carry(lane, samples[row].carry)
                if cell is not None:
                    top, left, bottom, right = inputs.pixels(
                        (cell[0], cell[1], cell[0] + 1, cell[1] + 1)
                    )
                    planes[lane, :, top:bottom, left:right] = plain[:, top:bottom, left:right]
            keys = np.zeros(len(seen), np.uint64)
            logits, _ = batch.policy.predict(seen, np.arange(len(part)), keys, keys)
            outputs.update(zip(part, finite(logits), strict=True))
            yield 0

    player.in_groups(work)
    space, totals, counts = player.agent.env.actions, *np.zeros((2, *inputs.grid))
    for row, cell in tries:
        if cell is not None:
            change = outputs[row, cell] - outputs[row, None]
            # Adding a constant to every logit changes no choice.
            totals[cell] += (
                np.abs(change[: space.size]).sum() if isinstance(space, Box) else np.ptp(change)
            )
            counts[cell] += 1
    means = np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)
    typical = np.nanmedian(means) if counts.any() else 0.0
    return means / typical if typical > 0 else np.full(inputs.grid, np.nan)


def _riskiest(survey: Survey, region: np.ndarray) -> tuple[np.ndarray, str]:
    """The events at which the agent had most to learn from a region, and words for those."""
    events = survey.events
    if survey.inputs.is_picture:
        return (events.moved & region).any(axis=(1, 2)), "something has just moved there"
    values = events.values[:, len(WHEN) + np.flatnonzero(region)]
    if not len(values):
        return np.zeros(0, bool), ""
    gaps = (np.abs(values - np.median(values, axis=0)) / (values.std(axis=0) + 1e-12)).max(axis=1)
    return gaps > np.median(gaps), "that is far from its usual value"


def _found(
    survey: Survey,
    player: Brancher,
    region: np.ndarray,
    inside: np.ndarray,
    when: str,
    contrast: Contrast,
    response: float,
) -> Found:
    inputs, cells, pointer, box, names = survey.inputs, np.argwhere(region), None, None, None
    scene = scene_of(survey, player.stakes, inside, ("In the blind spot", "Elsewhere"))
    if inputs.is_picture:
        (top, left), (bottom, right) = cells.min(axis=0).tolist(), (cells.max(axis=0) + 1).tolist()
        where, box = (
            inputs.in_words((top, left, bottom, right)),
            inputs.pixels((top, left, bottom, right)),
        )
        boxes = [inputs.pixels((r, c, r + 1, c + 1)) for r, c in cells.tolist()]
        pointer = Pointer(step=max(len(scene.sides[0].actions) - survey.lag, 0), boxes=boxes)
    else:
        names = [inputs.names[column] for _, column in cells.tolist()]
        where = listing(names)
    text = f"It ignores {where}"
    measured = bool(contrast.inside.threats and contrast.outside.threats and survey.failures)
    if measured:
        text += (
            f": when {when}, {percent(contrast.inside)} of threats end in a failure, against "
            f"{percent(contrast.outside)} otherwise"
        )
    evidence = Evidence(
        found_on=len(survey.finding),
        confirmed_on=len(survey.confirming),
        failures=len(survey.failures),
        failures_like_it=contrast.inside.failures,
        cost_failures=contrast.excess / len(survey.episodes),
        where=where,
        box=box,
        inputs=names,
        response=float(response),
        risk=contrast.inside if measured else None,
        risk_elsewhere=contrast.outside if measured else None,
    )
    return Found(Cause("blind_spot", f"{text}.", evidence), scene, pointer)
