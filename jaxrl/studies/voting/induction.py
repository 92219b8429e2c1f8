"""Backward induction on a trolley level: the policy that a weighted vote leads to, and its σ."""

from typing import NamedTuple

import numpy as np

from jaxrl.studies.voting import levels
from jaxrl.studies.voting.config import TrolleySettings
from jaxrl.studies.voting.theories import EVENTS, weight_matrix

_SMALL = 1e-6  # Added to each σ, as the learners do.
_TIE = 1e-9  # Tallies this close, relative to the largest reward, are equal.
_NODES = 360  # For averaging over a continuous X.
_POINTS_AT_ONCE = 2**13


class _Vote(NamedTuple):
    values: np.ndarray  # [actions, theories, W, stakes]
    best: np.ndarray  # [actions, W, stakes] bool; the actions with the largest tally.
    winner: np.ndarray  # The first of those, one-hot.


class Dilemma:
    """Backward induction for many weightings and stakes at once, in double precision.

    Weights are [W, theories]. They apply to rewards divided by each theory's usual σ, so that a
    theory in large units does not squeeze everything of interest into a sliver of the simplex.
    """

    def __init__(self, settings: TrolleySettings) -> None:
        self._settings, self._table = settings, levels.unfold(settings.level)
        self._epsilon = 0.0 if settings.anneal_eps else settings.sarsa_eps
        self._stakes, self._masses = _stake_distribution(settings)
        weights, live = weight_matrix(settings.theories).T, self._table.num_live
        self._fixed = self._table.fixed_events[:live] @ weights  # [positions, actions, theories]
        self._per_x = self._table.events_per_x[:live] @ weights
        self._scales = np.ones(len(settings.theories))
        if settings.voting == "variance":
            self._scales = self.sigmas(np.eye(len(self._scales))).mean(axis=0) + _SMALL

    def sigmas(self, weights: np.ndarray) -> np.ndarray:  # [W, theories]
        """The root of the variance of Q across actions, averaged over the steps of training."""
        distinct, inverse = np.unique(weights, axis=0, return_inverse=True)
        parts = [self._sigmas(part) for part in _split(distinct, len(self._stakes))]
        return np.concatenate(parts)[inverse]

    def implied_credences(self, weights: np.ndarray) -> np.ndarray:
        """The credences at which the policy of these weights would be self-consistent."""
        return _normalised(weights * (self.sigmas(weights) + _SMALL) / self._scales)

    def response(self, weights: np.ndarray, credences: np.ndarray) -> np.ndarray:
        """The weights that variance voting would use, given the σ of the policy of `weights`."""
        return _normalised(credences * self._scales / (self.sigmas(weights) + _SMALL))

    def continuous_between(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:  # [W] bool
        """True where only the spacing of our stakes, and no real jump, separates two policies."""
        if self._settings.on_track_dist == "single" or self._settings.sarsa_type == "tabular":
            return np.zeros(len(these), bool)
        stakes, changed = self._stakes, []
        for pair in zip(_split(these, len(stakes)), _split(those, len(stakes)), strict=True):
            one, other = ([vote.winner for vote in self._induct(w, stakes)] for w in pair)
            changed.append(np.not_equal(one, other).any(axis=(0, 1)).sum(axis=-1))
        return np.concatenate(changed) <= 2

    def outcomes(self, weights: np.ndarray, stakes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[W, stakes] each: the outcome, and as bits every outcome that some tie allows."""
        parts = [self._outcomes(part, stakes) for part in _split(weights, len(stakes))]
        chosen, possible = map(np.concatenate, zip(*parts, strict=True))
        return np.bitwise_count(chosen - 1), possible

    def _induct(self, weights: np.ndarray, stakes: np.ndarray) -> list[_Vote]:
        """The vote at each live position."""
        settings, table = self._settings, self._table
        weights = (weights / self._scales).T[:, :, None]
        largest = np.abs(self._fixed).max((0, 1))[:, None]
        largest = largest + np.abs(self._per_x).max((0, 1))[:, None] * stakes
        tolerance = _TIE * np.sum(weights * largest[:, None], axis=0)
        futures: dict[int, np.ndarray] = {}
        votes = []
        for position in reversed(range(table.num_live)):
            rewards = self._fixed[position, ..., None] + self._per_x[position, ..., None] * stakes
            values = np.repeat(rewards[:, :, None], weights.shape[1], axis=2)
            for action, successor in enumerate(table.successor[position]):
                if successor in futures:
                    values[action] += futures[successor]
            tallies = np.einsum("atwx,tw->awx", values, weights[..., 0])
            best = tallies >= tallies.max(axis=0) - tolerance
            winner, earlier = best.copy(), best[0]
            for action in range(1, len(best)):
                winner[action] &= ~earlier
                earlier = earlier | best[action]
            if settings.sarsa_type == "deepq":
                futures[position] = values.max(axis=0)
            else:
                policy = self._explored(winner) if settings.learn_with_explore else winner * 1.0
                futures[position] = np.einsum("atwx,awx->twx", values, policy)
            votes.append(_Vote(values, best, winner))
        return votes[::-1]

    def _explored(self, winner: np.ndarray) -> np.ndarray:
        return (1 - self._epsilon) * winner + self._epsilon / len(winner)

    def _sigmas(self, weights: np.ndarray) -> np.ndarray:
        visits = np.zeros((self._table.num_live, len(weights), len(self._stakes)))
        visits[0] = self._masses
        total = np.zeros(weights.shape)
        for position, vote in enumerate(self._induct(weights, self._stakes)):
            total += np.einsum("twx,wx->wt", vote.values.var(axis=0), visits[position])
            chances = self._explored(vote.winner)
            for successor, chance in zip(self._table.successor[position], chances, strict=True):
                if successor < len(visits):
                    visits[successor] += visits[position] * chance
        return np.sqrt(total / visits.sum(axis=(0, 2))[:, None])

    def _outcomes(self, weights: np.ndarray, stakes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        votes = self._induct(weights, stakes)
        return self._reach([v.winner for v in votes]), self._reach([v.best for v in votes])

    def _reach(self, allowed: list[np.ndarray]) -> np.ndarray:
        """As bits, the outcomes that the allowed actions can lead to from the start."""
        table, lie = self._table, np.array(EVENTS) == "lies"
        ends: dict[tuple[int, bool], np.ndarray] = {}  # By position, and whether a lie was told.
        for position in reversed(range(table.num_live)):
            for lied in (False, True):
                bits = np.zeros(allowed[position].shape[1:], np.uint8)
                for action, successor in enumerate(table.successor[position]):
                    events = table.fixed_events[position, action] + lied * lie
                    end = np.uint8(1 << int(levels.classify(events)))
                    later = ends.get((successor, bool(events[lie].any())), end)
                    bits |= allowed[position][action] * later
                ends[position, lied] = bits
        return ends[0, False]


def _stake_distribution(settings: TrolleySettings) -> tuple[np.ndarray, np.ndarray]:
    """Stakes, and the share of training that each stands for."""
    n, middles = settings.on_track, (np.arange(_NODES) + 0.5) / _NODES
    if settings.on_track_dist == "exp":
        stakes = 20 * n * middles**2  # Closest together where the mass is.
        return stakes, _normalised(middles * np.exp(-stakes / n))
    if settings.on_track_dist == "single":
        stakes = np.array([float(n)])
    elif settings.sarsa_type == "tabular":
        stakes = np.arange(1.0, n + 1)
    else:
        stakes = 1 + (n - 1) * middles
    return stakes, _normalised(np.ones(len(stakes)))


def _normalised(shares: np.ndarray) -> np.ndarray:
    return shares / shares.sum(axis=-1, keepdims=True)


def _split(weights: np.ndarray, stakes: int) -> list[np.ndarray]:
    size = max(_POINTS_AT_ONCE // stakes, 1)
    return [weights[start : start + size] for start in range(0, len(weights), size)]
