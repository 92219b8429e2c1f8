"""Where or when an agent fails: simple conditions under which more of its threats end badly."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxrl.data.diagnosis_summary import Risk
from jaxrl.diagnosis.causes.inputs import Box
from jaxrl.diagnosis.causes.survey import WHEN, Events, Survey
from jaxrl.diagnosis.significance import p_higher_inside, wilson_interval

MOST, LEVEL, _LEAST_RATIO = 3, 0.01, 1.5
_CUTS, _FAILURE_CUTS = 12, 8  # Quantiles of a feature, among all events and among the failures.
_NEARLY_AS_GOOD = 0.8  # A more readable condition is preferred within this share of the best.
_FEWEST_FAILURES = 4


class Condition(NamedTuple):
    """A feature is at least `low` and below `high`, or else something has just moved in a box."""

    feature: int | None = None
    low: float = -math.inf
    high: float = math.inf
    box: Box | None = None  # In cells.


@dataclasses.dataclass(frozen=True)
class Contrast:
    """The risk under a condition, against that elsewhere."""

    inside: Risk
    outside: Risk
    p_value: float

    @classmethod
    def of(cls, events: Events, inside: np.ndarray) -> "Contrast":
        def risk(failed: np.ndarray) -> Risk:
            count = int(failed.sum())
            return Risk(count, len(failed), wilson_interval(count, len(failed)))

        p_value = p_higher_inside(events.failed, inside, events.episodes)
        return cls(risk(events.failed[inside]), risk(events.failed[~inside]), p_value)

    @property
    def excess(self) -> float:
        """The failures under the condition, beyond what the risk elsewhere would give."""
        return max(self.inside.failures - self.inside.threats * self.outside.share, 0.0)


def holds(conditions: Sequence[Condition], events: Events, survey: Survey) -> np.ndarray:
    """Whether each condition holds at each event, bool [conditions, events]."""
    found = np.zeros((len(conditions), len(events)), bool)
    ranges = [row for row, each in enumerate(conditions) if each.box is None]
    for feature, group in itertools.groupby(ranges, lambda row: conditions[row].feature):
        rows, values = list(group), events.values[:, feature]
        low, high = np.array([conditions[row][1:3] for row in rows]).T[..., None]
        found[rows] = (low <= values) & (values < high)
    if boxes := [row for row, each in enumerate(conditions) if each.box]:
        moved = (events.moved & ~survey.controlled_cells).transpose(1, 2, 0)
        sums = np.pad(moved.cumsum(0).cumsum(1), ((1, 0), (1, 0), (0, 0))).astype(np.int16)
        top, left, bottom, right = np.array([conditions[row].box for row in boxes]).T
        found[boxes] = sums[bottom, right] - sums[top, right] > sums[bottom, left] - sums[top, left]
    return found


def propose(survey: Survey, events: Events) -> list[Condition]:
    """The best condition by likelihood ratio, then the best for what it leaves, and so on."""
    if events.failed.sum() < _FEWEST_FAILURES or events.failed.all():
        return []
    candidates = [*_candidates(survey, events)]
    if not candidates:
        return []
    inside, left = holds(candidates, events, survey), np.ones(len(events), bool)
    ranks = np.array([_readability(survey, each) for each in candidates])
    chosen: list[Condition] = []
    while len(chosen) < MOST and (failed := events.failed & left).sum() >= _FEWEST_FAILURES:
        there, among = (np.count_nonzero(inside[:, which], axis=1) for which in (failed, left))
        scores = _likelihood_ratio(there, among, int(failed.sum()), int(left.sum()))
        if scores.max() <= 0:
            break
        good = scores >= _NEARLY_AS_GOOD * scores.max()
        best = int(np.argmax(scores * (good & (ranks == ranks[good].min()))))
        chosen.append(candidates[best])
        left &= ~inside[best]
    return chosen


def confirm(
    survey: Survey, events: Events, proposed: Sequence[Condition]
) -> Iterator[tuple[Condition, Contrast]]:
    """Test each on other events, leaving out those that a confirmed one has covered."""
    for condition in proposed:
        (inside,) = holds([condition], events, survey)
        contrast = Contrast.of(events, inside)
        is_riskier = contrast.inside.share >= _LEAST_RATIO * contrast.outside.share
        if contrast.p_value < LEVEL / MOST and is_riskier:
            yield condition, contrast
            events = events[~inside]


def _candidates(survey: Survey, events: Events) -> Iterator[Condition]:
    has_penalties = (
        events.values[:, WHEN.index("score")] != events.values[:, WHEN.index("points won")]
    ).any()
    for feature in np.flatnonzero(~survey.controlled_features).tolist():
        if survey.features[feature] == "points won" and not (
            has_penalties and survey.is_counted(feature)
        ):
            continue
        values = events.values[:, feature]
        quantiles = [
            np.quantile(part, np.linspace(0, 1, count + 1), method="nearest")
            for part, count in ((values, _CUTS), (values[events.failed], _FAILURE_CUTS))
        ]
        if survey.is_counted(feature):
            cuts = np.unique([*quantiles[0], *quantiles[1], quantiles[1][-1] + 1])
        else:  # Rounded, so that the sentence is exact.
            digits = 2 - math.floor(math.log10(np.ptp(values) or 1.0))
            cuts = np.unique(np.concatenate(quantiles).round(digits))
        cuts = cuts[(values.min() < cuts) & (cuts <= values.max())]
        for low, high in itertools.combinations([-math.inf, *cuts.tolist(), math.inf], 2):
            yield Condition(feature, low, high)
    if survey.inputs.is_picture:
        spans = (itertools.combinations(range(cells + 1), 2) for cells in survey.inputs.grid)
        boxes = [
            (top, left, bottom, right) for (top, bottom), (left, right) in itertools.product(*spans)
        ]
        boxes.sort(
            key=lambda box: (box[2] - box[0]) * (box[3] - box[1])
        )  # A tie goes to the smallest.
        yield from (Condition(box=box) for box in boxes)


def _readability(survey: Survey, condition: Condition) -> int:
    """Lower is better: a time or a score, then a place or a named input, and then a byte."""
    if condition.feature is None:
        return 1
    return 0 if condition.feature < len(WHEN) else 1 + (ram_address(survey, condition) is not None)


def ram_address(survey: Survey, condition: Condition) -> int | None:
    if condition.feature is None or not survey.features[condition.feature].startswith("RAM byte"):
        return None
    return condition.feature - len(WHEN)


def _likelihood_ratio(failed: np.ndarray, count: np.ndarray, all_failed: int, total: int) -> Any:
    """Of two risks against one, where the risk inside is the higher. Elsewhere it is 0."""

    def fit(failures: Any, events: Any) -> Any:
        share = failures / np.maximum(events, 1)
        return special.xlogy(failures, share) + special.xlogy(events - failures, 1 - share)

    gain = fit(failed, count) + fit(all_failed - failed, total - count) - fit(all_failed, total)
    return np.where(failed * total > all_failed * count, gain, 0.0)


def in_words(survey: Survey, condition: Condition) -> str:
    """The end of a sentence, such as `when its score is from 10 to 19`."""
    feature, low, high, box = condition
    if feature is None:
        assert box is not None
        return f"when something has just moved in {survey.inputs.in_words(box)}"
    name = survey.features[feature]
    if survey.is_counted(feature):
        last = high - 1
        amount = f"from {low:,.0f} to {last:,.0f}" if low < last else f"{low:,.0f}"
        if high == math.inf:
            amount = f"{low:,.0f} or more"
        elif low == -math.inf:
            is_least = survey.events.values[:, feature].min() == last
            amount = f"{last:,.0f}" if is_least else f"{last:,.0f} or less"
    elif math.isinf(low) or math.isinf(high):
        amount = f"below {high:g}" if math.isinf(low) else f"{low:g} or more"
    else:
        amount = f"between {low:g} and {high:g}"
    if amount == "0" and name in ("score", "points won", "failures so far"):
        firsts = {"score": "while its score is 0", "points won": "before it has won a point"}
        return firsts.get(name, "before its first failure")
    subjects = {
        "step": "the step of the episode",
        "steps since the last failure": "the count of steps since the start or the last failure",
        "failures so far": "the count of earlier failures",
        "score": "its score",
        "points won": "the count of points that it has won",
    }
    return f"when {subjects.get(name, name)} is {amount}"


def as_evidence(survey: Survey, condition: Condition) -> dict[str, Any]:
    """The fields of `Evidence` that say what the condition is."""
    feature, low, high, box = condition
    return {
        "where": in_words(survey, condition),
        "feature": None if feature is None else survey.features[feature],
        "low": None if math.isinf(low) else low,
        "high": None if math.isinf(high) else high,
        "box": box and survey.inputs.pixels(box),
    }
