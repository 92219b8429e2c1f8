"""Search backwards from each failure for the last step at which it could have been avoided."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxrl.audit.failures import Failure
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.avoiding import Attempt, Outcome, lose_nothing, waiting
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.controls import Action, as_actions

# A change holds one action for so many steps. Far back, each try is long, so fewer are made.
HOLDS, _FAR_HOLDS = (1, 2, 3, 5, 8, 16), (1, 3, 8)
# Or it holds one action and then another. Of many such pairs, this many for each action are tried.
_PAIRED_HOLDS, _PAIRS_PER_ACTION = ((2, 2), (2, 6), (5, 5)), 6
NEAR, _GROWTH = 16, 1.2  # Beyond this many steps back, the first pass leaves ever wider gaps.
_ROUND_STEPS = 60  # For each action. Small rounds play few rescues that a later one makes needless.
_FURTHER_BACK = 4  # How far a search goes on past a change that proved to be a fluke.


@dataclasses.dataclass(frozen=True)
class Rescue:
    step: int  # The last chance.
    hold: int  # The change is the first `hold` actions.
    actions: tuple[Action, ...]  # The change, and then the agent's own.
    points: float  # Earned by those actions.

    @property
    def change(self) -> tuple[Action, ...]:
        return self.actions[: self.hold]


class _Place(NamedTuple):
    distance: int  # In steps before the failure.
    pairs: bool  # Whether the changes to try there have two parts.


@dataclasses.dataclass(eq=False)
class _Candidate:
    rescue: Rescue
    attempt: Attempt | None = None  # With `played`, until the game is known not to be waiting.
    played: Episode | None = None


class Search:
    """Which changes to try next for one failure, and those that have avoided it.

    A rescue at one step says nothing sure of its neighbours, so bisection would not do. A first
    pass goes back until it finds any. Then every step that it skipped is tried, while the budget
    lasts. Pairs of actions come before the far steps, where a hold may only reshuffle the game.
    """

    def __init__(self, failure: Failure, episode: Episode, *, look_back: int, budget: int) -> None:
        self.failure, self.episode, self._budget = failure, episode, budget
        self.candidates: list[_Candidate] = []  # The best is last.
        self._spent = 0
        self._flukes: list[Rescue] = []
        farthest = min(look_back, failure.step - failure.earliest)
        self._untried = {_Place(distance, False) for distance in range(farthest + 1)}
        self._untried |= {_Place(distance, True) for distance in range(1, min(farthest, NEAR) + 1)}
        self._first_pass, distance = {farthest}, 0
        while distance < farthest:
            self._first_pass.add(distance)
            distance = distance + 1 if distance < NEAR else round(distance * _GROWTH)

    @property
    def rescue(self) -> Rescue | None:
        return self.candidates[-1].rescue if self.candidates else None

    @property
    def exhaustive(self) -> bool:
        """Every step after the rescue, or without one every step within reach, has been tried."""
        return not any(not place.pairs for place in self._places())

    def resume(self, rescue: Rescue | None, *, exhaustive: bool) -> None:
        """Take over the end of an earlier search."""
        self.candidates = [_Candidate(rescue)] if rescue else []
        self._untried -= set(self._places())
        if not exhaustive:
            self._untried.add(_Place(0, False))
            self._spent = self._budget

    def reject(self) -> None:
        """The best change was a fluke. Next come the longest at its step, then earlier steps."""
        fluke = self.candidates.pop().rescue
        self._flukes.append(fluke)
        alike = [each for each in self.candidates if each.rescue.step == fluke.step]
        longest = [each for each in alike[:1] if each.rescue.hold > fluke.hold]
        self.candidates = self.candidates[: len(self.candidates) - len(alike)] + longest
        reach = self.failure.step - fluke.step + _FURTHER_BACK
        self._untried = {p for p in self._untried if p.distance <= reach and not p.pairs}

    def _places(self) -> list[_Place]:
        """Those that could still give a later rescue, in the order to try them."""
        if self.rescue is None:
            return sorted(
                self._untried,
                key=lambda p: (p.distance > NEAR, p.pairs, p.distance not in self._first_pass, p),
            )
        nearer = self.failure.step - self.rescue.step
        return sorted(
            (p for p in self._untried if p.distance < nearer and not p.pairs), reverse=True
        )

    def next_attempts(self, choices: Sequence[Action]) -> list[Attempt]:
        """Nothing, once the search is over."""
        allowance = max(_ROUND_STEPS * (len(choices) - 1), self._spent // 5)
        allowance = min(allowance, self._budget - self._spent)
        attempts = []
        for place in self._places():
            if allowance <= 0:
                break
            self._untried.remove(place)
            changes = self._changes(place, choices)
            allowance -= (place.distance + 1) * len(changes)
            step = self.failure.step - place.distance
            attempts += [Attempt(self.failure, step, change) for change in changes]
        return attempts

    def _changes(self, place: _Place, choices: Sequence[Action]) -> list[tuple[Action, ...]]:
        step = self.failure.step - place.distance
        # A change that begins with the agent's own action is a change at a later step.
        (own,) = as_actions(self.episode.actions[step : step + 1])
        others = [action for action in choices if action != own]
        if not place.pairs:
            holds = HOLDS if place.distance <= NEAR else _FAR_HOLDS
            return [(action,) * hold for hold, action in itertools.product(holds, others)]
        pairs = [
            (first,) * holds[0] + (second,) * holds[1]
            for holds, first, second in itertools.product(_PAIRED_HOLDS, others, choices)
            if first != second and holds[0] <= place.distance
        ]
        order = np.random.default_rng([self.episode.seed, step]).permutation(len(pairs))
        return [pairs[index] for index in sorted(order[: _PAIRS_PER_ACTION * len(others)])]

    def record(self, attempt: Attempt, outcome: Outcome) -> None:
        """Of rescues at one step, the shortest change is best, and then the one that earns most."""
        avoided, played = outcome
        self._spent += played.length
        if avoided:
            hold = min(len(attempt.forced), played.length)
            found = Rescue(attempt.step, hold, as_actions(played.actions), played.score)
            if found in self._flukes:  # A resumed search finds its own first rescue again.
                return
            self.candidates.insert(0, _Candidate(found, attempt, played))
            self.candidates.sort(key=lambda c: (c.rescue.step, -c.rescue.hold, c.rescue.points))


def run_searches(searches: Sequence[Search], player: Brancher) -> None:
    """Advance all the searches in rounds, to keep the lanes full."""
    while searches:
        _drop_waiting(searches, player)
        rounds = {search: search.next_attempts(player.controls.choices) for search in searches}
        searches = [search for search, attempts in rounds.items() if attempts]
        outcomes = iter(lose_nothing([*itertools.chain(*rounds.values())], player))
        for search in searches:
            for attempt in rounds[search]:
                search.record(attempt, next(outcomes))


def _drop_waiting(searches: Sequence[Search], player: Brancher) -> None:
    """Check each search's best candidate and, only if that one was waiting, all of its others."""
    for chosen in (slice(-1, None), slice(None)):
        checks = [
            (search, candidate, (candidate.attempt, candidate.played))
            for search in searches
            for candidate in search.candidates[chosen]
            if candidate.attempt and candidate.played
        ]
        verdicts, misled = waiting([branch for *_, branch in checks], player), {}
        for (search, candidate, _), was_waiting in zip(checks, verdicts, strict=True):
            candidate.attempt = candidate.played = None
            if was_waiting:
                search.candidates.remove(candidate)
                misled[search] = True
        searches = list(misled)
