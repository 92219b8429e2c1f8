"""Bad luck or bad habit: how often the agent's own futures avoid a failure."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Literal

from jaxrl.audit.failures import Failure
from jaxrl.diagnosis.avoiding import Attempt, try_attempts
from jaxrl.diagnosis.branches import Brancher
from jaxrl.seeds import derive_seed

# Steps before the last chance. From far back a good agent nearly always survives, and at the last
# chance it is already in trouble, so the verdict is read in between.
LEADS, VERDICT_LEAD = (30, 10, 0), 10
_Z = 1.959963984540054

Cause = Literal["luck", "habit", "unclear"]


@dataclasses.dataclass(frozen=True)
class Survival:
    step: int
    survived: int
    futures: int
    ci95: tuple[float, float]


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sound at 0 and at 1."""
    centre = successes + _Z**2 / 2
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    return max((centre - half) / (trials + _Z**2), 0.0), min(
        (centre + half) / (trials + _Z**2), 1.0
    )


def measure_survival(
    turning_points: Mapping[Failure, int],
    player: Brancher,
    watcher: Brancher,
    *,
    futures: int,
    deterministic: bool,
) -> dict[Failure, tuple[Survival, ...]]:
    """Play futures with new randomness from each of `LEADS` before each turning point.

    The step that the verdict rests on gets `futures`, and the others half as many. Where play is
    `deterministic`, the one future is known, and it fails.
    """
    counts = {
        failure: {max(step - lead, failure.earliest): -(-futures // 2) for lead in LEADS}
        | {max(step - VERDICT_LEAD, failure.earliest): futures}
        for failure, step in turning_points.items()
    }
    if deterministic:
        return {f: tuple(Survival(s, 0, 1, (0.0, 0.0)) for s in counts[f]) for f in counts}
    attempts = [
        Attempt(
            failure, step, seed=derive_seed(player.episodes[failure.episode].seed, step, future)
        )
        for failure, by_step in counts.items()
        for step, count in by_step.items()
        for future in range(count)
    ]
    outcomes = iter(try_attempts(attempts, player, watcher))

    def tally(step: int, count: int) -> Survival:
        survived = sum(outcome.avoided for outcome in itertools.islice(outcomes, count))
        return Survival(step, survived, count, wilson_interval(survived, count))

    return {f: tuple(itertools.starmap(tally, by_step.items())) for f, by_step in counts.items()}


def deciding(survival: Sequence[Survival]) -> Survival:
    """The measurement that the verdict rests on."""
    return min(survival, key=lambda each: abs(survival[-1].step - VERDICT_LEAD - each.step))


def cause(survival: Sequence[Survival]) -> Cause:
    """Luck if most futures survive, and habit if most fail, beyond the doubt of sampling."""
    low, high = deciding(survival).ci95
    return "luck" if low > 0.5 else "habit" if high < 0.5 else "unclear"
