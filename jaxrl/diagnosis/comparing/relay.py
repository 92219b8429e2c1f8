"""Hand each of one agent's failures to another, shortly before it happens.

Both play new futures from there. The failure itself is no baseline: it was picked for going badly.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from jaxrl import stats
from jaxrl.audit.failures import Failure
from jaxrl.data.diagnosis_summary import ConditionRow, Relay
from jaxrl.diagnosis.avoiding import SAME_FAILURE_STEPS, Attempt, Outcome, new_seeds, try_attempts
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes import conditions
from jaxrl.diagnosis.causes.found import Pointer
from jaxrl.diagnosis.causes.search import pointer_to
from jaxrl.diagnosis.causes.survey import Survey
from jaxrl.diagnosis.scenes import STEPS_AFTER, Note, Scene, branching_side, failing_side
from jaxrl.diagnosis.significance import p_positive

MOST_FAILURES = 96
_LEAST_EDGE = 0.1  # By which the gain inside a condition must exceed that outside it.
_FEWEST_OUTSIDE, _PURPOSE = 5, 4


class Contender(NamedTuple):
    place: Literal["first", "second"]
    name: str
    player: Brancher


class Safer(NamedTuple):
    row: ConditionRow
    scene: Scene
    pointer: Pointer | None


@dataclasses.dataclass(frozen=True, eq=False)
class Handovers:
    """The futures from N failures of `own`, in episodes that suggested no condition."""

    survey: Survey
    own: Contender
    other: Contender
    rows: np.ndarray  # [N]; each failure's row among the survey's events.
    attempts: list[list[Attempt]]  # [N][futures]
    outcomes: list[list[Outcome]]  # The other agent's.
    own_survival: np.ndarray  # [N]
    other_survival: np.ndarray

    def relay(self, which: np.ndarray | slice = slice(None)) -> Relay:
        own, other = self.own_survival[which], self.other_survival[which]
        if not len(own):
            return Relay(failures=0, own_survival=None, other_survival=None, difference_ci95=None)
        return Relay(
            failures=len(own),
            own_survival=float(own.mean()),
            other_survival=float(other.mean()),
            difference_ci95=stats.sample_mean(self._gains(which)).ci95,
        )

    def p_value(self, which: np.ndarray | slice = slice(None)) -> float:
        """Of the claim that the other agent survives more."""
        return p_positive(self._gains(which)) if len(self.rows[which]) else 1.0

    def _gains(self, which: np.ndarray | slice) -> np.ndarray:
        """A value for each episode. Their mean is the mean gain, and their spread its error's."""
        gains = (self.other_survival - self.own_survival)[which]
        _, episodes = np.unique(self.survey.events.episodes[self.rows[which]], return_inverse=True)
        totals = np.bincount(episodes, gains - gains.mean())
        return gains.mean() + totals * len(totals) / len(gains)

    def safer(self) -> Iterator[Safer]:
        """Those of the conditions under which `own` fails in which the other agent is safer."""
        survey, left = self.survey, np.ones(len(self.rows), bool)
        for condition in conditions.propose(survey, survey.events_of(survey.finding)):
            inside = conditions.holds([condition], survey.events[self.rows], survey)[0] & left
            p_value, gains, outside = (
                self.p_value(inside),
                self.other_survival - self.own_survival,
                left & ~inside,
            )
            if p_value >= conditions.LEVEL / conditions.MOST:
                continue
            if (
                outside.sum() >= _FEWEST_OUTSIDE
                and gains[inside].mean() < gains[outside].mean() + _LEAST_EDGE
            ):
                continue
            there, fields = self.relay(inside), conditions.as_evidence(survey, condition)
            text = (
                f"{self.other.name} is safer {fields['where']}: taking over just before "
                f"{self.own.name} fails there, it survives {there.other_survival:.0%} of the time, "
                f"against {there.own_survival:.0%}."
            )
            row = ConditionRow(
                safer=self.other.place,
                text=text,
                inside=there,
                outside=self.relay(outside),
                p_value=p_value,
                **fields,
            )
            scene, left = self.scene(inside), outside
            yield Safer(
                row,
                scene,
                pointer_to(survey, condition, max(len(scene.sides[0].actions) - survey.lag, 0)),
            )

    def scene(self, among: np.ndarray) -> Scene:
        """The failure at which the other agent gains most, beside one of its surviving futures."""
        best = int(np.argmax(np.where(among, self.other_survival - self.own_survival, -np.inf)))
        futures = zip(self.attempts[best], self.outcomes[best], strict=True)
        (failure, step, _, seed, _), (_, played) = max(futures, key=lambda each: each[1].avoided)
        episode, start = self.survey.episodes[failure.episode], max(step - STEPS_AFTER, 0)
        more = {"new_luck": (step, seed), "notes": [Note(step, step + 2, "it takes over")]}
        sides = [
            failing_side(self.own.name, episode, failure, self.own.player.stakes, start),
            branching_side(self.other.name, episode, step, played.actions, start, **more),
        ]
        return Scene(sides, pause=step - start)


def hand_over(survey: Survey, own: Contender, other: Contender, futures: int) -> Handovers:
    events, by_moment = survey.events, {failure[:2]: failure for failure in survey.failures}
    rows = np.flatnonzero(events.failed & np.isin(events.episodes, survey.confirming))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_FAILURES])
    failures = [by_moment[int(events.episodes[row]), int(events.steps[row])] for row in rows]
    if own.player.deterministic and other.player.deterministic:
        futures = 1
    attempts = [_attempts(survey, failure, futures) for failure in failures]

    def play(player: Brancher) -> list[list[Outcome]]:
        player.study(survey.episodes, (each[0].branch.start for each in attempts))
        outcomes = try_attempts([attempt for each in attempts for attempt in each], player)
        return [outcomes[first : first + futures] for first in range(0, len(outcomes), futures)]

    def shares(outcomes: Sequence[Sequence[Outcome]]) -> np.ndarray:
        return np.array([np.mean([outcome.avoided for outcome in each]) for each in outcomes])

    theirs = play(other.player)
    return Handovers(
        survey, own, other, rows, attempts, theirs, shares(play(own.player)), shares(theirs)
    )


def lead(survey: Survey) -> int:
    """How many steps before a failure the other agent takes over."""
    return 2 * survey.lag


def _attempts(survey: Survey, failure: Failure, futures: int) -> list[Attempt]:
    step = max(failure.step - lead(survey), failure.earliest)
    seeds = new_seeds(survey.episodes[failure.episode], step, futures, _PURPOSE)
    return [Attempt(failure, step, (), seed, SAME_FAILURE_STEPS) for seed in seeds]
