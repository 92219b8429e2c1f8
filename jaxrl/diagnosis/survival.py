"""What new seeds show of a failure: whether it recurs, and whether a rescue really helps."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxrl.agents.actions import draws_by_dimension, draws_needed
from jaxrl.audit.failures import Failure
from jaxrl.data.diagnosis_summary import Survival, Verdict
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.avoiding import SAME_FAILURE_STEPS, Attempt, new_seeds, try_attempts
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.rescue import Rescue
from jaxrl.diagnosis.significance import p_more_wins, wilson_interval
from jaxrl.envs import Box

# Steps before the last chance. From far back a good agent nearly always survives, and at the last
# chance it is already in trouble, so the verdict is read in between.
LEADS, VERDICT_LEAD = (30, 10, 0), 10
TRIALS = 16  # New seeds for each rescue and each ε-action.
_LEVEL = 1 / 16  # Four more survivors, and none fewer, are enough.
_HABIT_ODDS = 2  # A habit fails at over this many times the agent's usual odds.
_RANDOM_ACTION_STEPS = 8  # How long before the last chance an ε-action is suspected.
_OWN_FUTURES, _RESCUE_TRIALS, _RANDOM_ACTION_TRIALS = range(3)


@dataclasses.dataclass(frozen=True)
class Trial:
    """Two ways to go on from a moment, played on the same new seeds."""

    seeds: int
    survived: int
    survived_otherwise: int
    gains: bool


def measure_survival(
    turning_points: Mapping[Failure, int], player: Brancher, *, futures: int
) -> dict[Failure, tuple[Survival, ...]]:
    """Play futures with new randomness from each of `LEADS` before each turning point.

    The step that the verdict rests on gets `futures`, and the others half as many. Where play is
    deterministic, the one future is known, and it fails.
    """
    counts = {
        failure: {max(step - lead, failure.earliest): -(-futures // 2) for lead in LEADS}
        | {max(step - VERDICT_LEAD, failure.earliest): futures}
        for failure, step in turning_points.items()
    }
    if player.deterministic:
        return {f: tuple(Survival(s, 0, 1, (0.0, 0.0)) for s in counts[f]) for f in counts}
    attempts = [
        Attempt(failure, step, (), seed, SAME_FAILURE_STEPS)
        for failure, by_step in counts.items()
        for step, count in by_step.items()
        for seed in new_seeds(player.episodes[failure.episode], step, count, _OWN_FUTURES)
    ]
    outcomes = iter(try_attempts(attempts, player))

    def tally(step: int, count: int) -> Survival:
        survived = sum(outcome.avoided for outcome in itertools.islice(outcomes, count))
        return Survival(step, survived, count, wilson_interval(survived, count))

    return {f: tuple(itertools.starmap(tally, by_step.items())) for f, by_step in counts.items()}


def try_rescues(
    rescues: Mapping[Failure, Rescue],
    player: Brancher,
    *,
    seeds: int = TRIALS,
    purpose: int = _RESCUE_TRIALS,
) -> dict[Failure, Trial]:
    """Play on from each last chance, with its change and without. Without luck, both are known."""
    if player.deterministic:
        return dict.fromkeys(rescues, Trial(1, 1, 0, gains=True))
    pairs = [
        (Attempt(failure, rescue.step, rescue.change), Attempt(failure, rescue.step))
        for failure, rescue in rescues.items()
    ]
    return dict(zip(rescues, _try_pairs(pairs, player, seeds, purpose), strict=True))


def find_random_actions(
    turning_points: Mapping[Failure, int], player: Brancher
) -> dict[Failure, int]:
    """For the failures that followed from an ε-action, its step.

    That is one after which the agent's futures survive clearly less often than just before it.
    """
    suspects = [
        Attempt(failure, step, safe_steps=SAME_FAILURE_STEPS)
        for failure, turn in turning_points.items()
        for step in range(max(turn - _RANDOM_ACTION_STEPS, failure.earliest), turn + 1)
        if player.agent.epsilon and _was_random(player, player.episodes[failure.episode], step)
    ]
    pairs = [
        (each, each._replace(forced=(tuple(action) if np.ndim(action) else action,)))
        for each in suspects
        for action in [player.episodes[each.failure.episode].actions[each.step].tolist()]
    ]
    trials = _try_pairs(pairs, player, TRIALS, _RANDOM_ACTION_TRIALS)
    return {a.failure: a.step for a, trial in zip(suspects, trials, strict=True) if trial.gains}


def _was_random(player: Brancher, episode: Episode, step: int) -> bool:
    epsilon, space = player.agent.epsilon, player.agent.env.actions
    if isinstance(space, Box):
        seeds, steps = np.array([[episode.seed], [step]], np.uint64)
        return bool(draws_by_dimension(seeds, steps, draws_needed(space))[0, -1] < epsilon)
    chances = episode.probabilities[step]  # Over half of its chance came from ε.
    return bool(chances[episode.actions[step]] < 2 * epsilon / len(chances))


def _try_pairs(
    pairs: Sequence[tuple[Attempt, Attempt]], player: Brancher, seeds: int, purpose: int
) -> list[Trial]:
    attempts = [
        attempt._replace(seed=seed)
        for pair in pairs
        for attempt in pair
        for seed in new_seeds(
            player.episodes[attempt.failure.episode], attempt.step, seeds, purpose
        )
    ]
    avoided = [outcome.avoided for outcome in try_attempts(attempts, player)]
    return [
        Trial(seeds, sum(first), sum(second), p_more_wins(first, second) <= _LEVEL)
        for first, second in np.array(avoided, bool).reshape(-1, 2, seeds).tolist()
    ]


def deciding(survival: Sequence[Survival]) -> Survival:
    """The measurement that the verdict rests on."""
    return min(survival, key=lambda each: abs(survival[-1].step - VERDICT_LEAD - each.step))


def verdict(survival: Sequence[Survival], failure: Failure, failures_per_step: float) -> Verdict:
    """Habit if the futures fail clearly more than the agent usually does in as many steps.

    Otherwise it is luck if they clearly mostly survive.
    """
    measured = deciding(survival)
    steps = failure.step + SAME_FAILURE_STEPS + 1 - measured.step
    usual_odds = math.expm1(failures_per_step * steps)
    low, high = measured.ci95
    if 1 - high > high * _HABIT_ODDS * usual_odds:
        return "habit"
    return "luck" if low > 0.5 else "unclear"
