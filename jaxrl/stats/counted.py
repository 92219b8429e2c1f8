"""The four aggregates of a resample, from how often it drew each score.

Sorting every resample for its IQM would take most of the bootstrap's time. But the scores never
change, only their counts, so they are sorted once and nearly everything is a matrix product.
"""

import math

import numpy as np

from jaxrl.stats import metrics


class CountedAggregates:
    """Maps counts [batch, N] to [batch, 4]: median, IQM, mean and optimality gap."""

    def __init__(self, columns: list[np.ndarray], *, margin: float = 4.0) -> None:
        """A cut is first looked for within `margin` standard deviations of its usual place."""
        self._sizes = sizes = np.array([len(column) for column in columns])
        self._values = values = np.concatenate(columns)
        self._total = total = len(values)
        # Each game gets an equal share of a total weight of N.
        self._weights = weights = np.repeat(total / (len(sizes) * sizes), sizes)
        self._order = order = np.argsort(values)
        self._cuts = (total // 4, total - total // 4)

        reach = margin * math.sqrt((weights**2).sum() * 3 / 16)
        reached = np.cumsum(weights[order])
        self._windows, linear = [], [weights * np.minimum(values, 1) / total]
        for cut in self._cuts:
            start, last = np.searchsorted(reached, [cut - reach, cut + reach])
            self._windows.append(order[min(start, total - 1) : last + 1])
            below = weights.copy()
            below[order[min(start, total - 1) :]] = 0
            linear += [below, below * values]
        self._linear = np.array(linear)

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        counts = counts.astype(float)
        # `@` would wake BLAS threads, which made this 50 times slower on a busy machine.
        capped_mean, *below = np.einsum("kn,bn->kb", self._linear, counts)
        low = self._lowest_sum(counts, self._cuts[0], self._windows[0], *below[:2])
        high = self._lowest_sum(counts, self._cuts[1], self._windows[1], *below[2:])
        iqm = (high - low) / (self._cuts[1] - self._cuts[0])
        means = self._game_means(counts)[:, None]
        return np.array([metrics.median(means), iqm, metrics.mean(means), 1 - capped_mean]).T

    def _game_means(self, counts: np.ndarray) -> np.ndarray:
        sizes = self._sizes
        if sizes.min() < sizes.max():
            return np.add.reduceat(counts * self._values, np.cumsum(sizes) - sizes, axis=1) / sizes
        shape = (len(sizes), sizes[0])
        by_game = counts.reshape(-1, *shape)
        return np.einsum("bgr,gr->bg", by_game, self._values.reshape(shape)) / sizes

    def _lowest_sum(
        self,
        counts: np.ndarray,  # [batch, N]
        cut: int,
        window: np.ndarray,  # Consecutive scores in rising order, as indices.
        weight_below: np.ndarray,  # [batch]; what each resample drew below the window.
        sum_below: np.ndarray,  # [batch]
    ) -> np.ndarray:
        """The weighted sum of each resample's lowest scores, up to a weight of `cut`."""
        wanted = cut - weight_below
        reached = np.cumsum(counts[:, window] * self._weights[window], axis=1)
        if len(window) < self._total and ((wanted < 0) | (wanted > reached[:, -1])).any():
            nothing = np.zeros(len(counts))
            return self._lowest_sum(counts, cut, self._order, nothing, nothing)
        # Summing by parts: Σ v[i]·(r[i] - r[i-1]) = Σ r[i]·(v[i] - v[i+1]), with v = 0 at the end.
        steps = self._values[window]
        steps[:-1] -= self._values[window[1:]]
        return sum_below + np.einsum("bw,w->b", np.minimum(reached, wanted[:, None]), steps)
