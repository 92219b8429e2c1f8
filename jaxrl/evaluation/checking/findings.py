"""What a check found, and when a reading is likelier than the one that was given."""

import dataclasses
from typing import Any, Literal

import numpy as np

from jaxrl.settings import to_plain
from jaxrl.stats.sample import sample_mean

# A right reading may still gain a little from greedy actions or quicker steps. A wrong one loses
# much: it keeps less than this share of the other's lead over random play.
SUSPECT_SHARE = 0.7

Effect = Literal["higher", "lower", "unclear"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison:
    """Another reading's scores, against the given one's on the same seeds."""

    mean: float
    difference: float  # Its mean less the given reading's.
    difference_ci95: tuple[float, float]
    effect: Effect

    @classmethod
    def of(cls, scores: np.ndarray, given: np.ndarray) -> "Comparison":
        difference = sample_mean(scores - given)
        assert difference.ci95 is not None
        low, high = difference.ci95
        return cls(
            mean=float(scores.mean()),
            difference=difference.mean,
            difference_ci95=difference.ci95,
            effect="higher" if low > 0 else "lower" if high < 0 else "unclear",
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tried:
    """One other reading of the agent."""

    kind: str
    description: str
    setting: str
    first: Comparison
    on_new_seeds: Comparison | None = None  # Played only if it seemed far better.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Check:
    """What `check_agent` found.

    Attributes:
        agent: The agent's name.
        env: Its environment's id.
        settings: How it is played, in words, by the name of each part.
        read: What was read from its file, or found by trying its network.
        assumed: What nothing said, and what was taken in its place.
        warnings: Reasons to doubt its scores.
        samples: The episodes played under each reading.
        max_steps: Where they were cut off.
        mean: Its mean score as given.
        random_mean: That of uniformly random actions, if the actions have bounds.
        beats_random: Whether it clearly scores more than that.
        readings: Each other reading that was played, with its effect on the score.
        suspects: Those that scored far more, also on new seeds: the best of each kind, best first.
        picture: The file that shows what it sees, if one was asked for.
    """

    agent: str
    env: str
    settings: dict[str, str]
    read: tuple[str, ...]
    assumed: tuple[str, ...]
    warnings: tuple[str, ...]
    samples: int
    max_steps: int
    mean: float
    random_mean: float | None
    beats_random: bool | None
    readings: tuple[Tried, ...]
    suspects: tuple[Tried, ...]
    picture: str | None

    @property
    def summary(self) -> dict[str, Any]:
        """All of this as plain data, as `jaxrl check --json` prints it."""
        return {"format": 1, **to_plain(self)}


def is_far_better(scores: np.ndarray, given: np.ndarray, random: np.ndarray | None) -> bool:
    """Whether `scores` have much the larger lead over random play. All are of the same seeds."""
    if random is None:
        return scores.mean() - given.mean() > (1 - SUSPECT_SHARE) * abs(scores.mean())
    lead = scores.mean() - random.mean()
    return lead > 0 and given.mean() - random.mean() < SUSPECT_SHARE * lead


def is_confirmed(scores: np.ndarray, given: np.ndarray, random: np.ndarray | None) -> bool:
    """Whether they are far better, and clearly above both the others."""
    others = [given] if random is None else [given, random]
    is_above = all(Comparison.of(scores, other).effect == "higher" for other in others)
    return is_above and is_far_better(scores, given, random)
