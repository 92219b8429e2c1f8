"""True returns, in the agent's own terms. NaN marks a horizon that was not observed."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np

from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.summary import EpisodeRow
from jaxrl.returns import returns_by_horizon
from jaxrl.returns.spans import Spans

FOREVER = 2**31  # The horizon of an ordinary value.
# Once the discount has fallen to this, the rest of a sum counts as observed. It can be at most
# NEGLIGIBLE × the largest reward / (1 − γ), which is 0.1% of the largest possible value.
NEGLIGIBLE = 1e-3


def effective_horizon(gamma: float) -> int:
    return math.ceil(math.log(NEGLIGIBLE) / math.log(gamma)) if gamma < 1 else FOREVER


def earliest_cut(rows: Iterable[EpisodeRow], meaning: ValueMeaning) -> int:
    """The first step at which a cap cut off one of a summary's episodes, or FOREVER.

    A state that needs to see past it must be left out even if its own future ended sooner. To keep
    the short futures and drop the long ones would make any agent look overconfident.
    """
    limit = meaning.time_limit or FOREVER  # The values were trained to stop there anyway.
    cuts = (row.length for row in rows if row.truncated and row.length < limit)
    return min(cuts, default=FOREVER)


class Realised:
    """What followed each step of one episode."""

    def __init__(
        self, episode: Episode, meaning: ValueMeaning, gamma: float, *, raw: bool = False
    ) -> None:
        length = episode.length
        ends = episode.life_lost & meaning.life_ends_sum
        ends[-1] |= not episode.truncated
        if meaning.time_limit is not None and meaning.time_limit <= length:
            ends[meaning.time_limit - 1] = True
        rewards = episode.rewards if raw else meaning.training_rewards(episode.rewards)
        self._spans = Spans(rewards, ends, gamma)
        self._will_end = np.logical_or.accumulate(ends[::-1])[::-1]  # Or a cap cut the sum off.
        self._gamma, self._length = gamma, length

    def at(self, steps: np.ndarray | int, horizons: np.ndarray | int) -> np.ndarray:
        """The discounted sum of `horizons` rewards from each of `steps`. They broadcast."""
        horizons = np.asarray(horizons, np.int64)
        sums, _ = self._spans.between(steps, np.minimum(steps + horizons, self._length))
        needed = steps + np.minimum(horizons, effective_horizon(self._gamma))
        return np.where(self._will_end[steps] | (needed <= self._length), sums, np.nan)


@dataclasses.dataclass(frozen=True)
class Futures:
    """M independent futures of one state, each up to where its sum ends or it was stopped."""

    points: np.ndarray  # [M, L]; raw, and zero past each future's length.
    lengths: np.ndarray  # [M]
    ended: np.ndarray  # [M] bool; the sum is complete, however far ahead one looks.
    log_probs: np.ndarray | None = None  # [M, L]; of each action, for a soft critic.

    def returns(
        self, meaning: ValueMeaning | None, gamma: float, horizons: np.ndarray
    ) -> np.ndarray:
        """[M, len(horizons)], in training units, or in raw points without a `meaning`."""
        rewards = meaning.training_rewards(self.points) if meaning else self.points
        if meaning and meaning.entropy_bonus:
            assert self.log_probs is not None
            rewards = rewards - meaning.entropy_bonus * self.log_probs
        needed = np.minimum(horizons, effective_horizon(gamma))
        observed = self.ended[:, None] | (needed <= self.lengths[:, None])
        return np.where(observed, returns_by_horizon(rewards, horizons, gamma=gamma), np.nan)
