"""The random draws behind the bootstrap, in batches that stay in the processor's cache."""

from collections.abc import Iterator

import numpy as np

_BATCH_SCORES = 2**16


def batch_sizes(resamples: int, scores: int) -> Iterator[int]:
    step = max(_BATCH_SCORES // scores, 1)
    return (min(step, resamples - done) for done in range(0, resamples, step))


def uniform_integers(rng: np.random.Generator, bounds: np.ndarray, batch: int) -> np.ndarray:
    """[batch, N] integers, exactly uniform below `bounds` [N].

    Lemire's method on 16 bits, applied to whole arrays, is several times quicker than
    `rng.integers`. That redraws the few products which would favour some values.
    """
    if bounds.max() > 2**12:
        return rng.integers(bounds, size=(batch, len(bounds)), dtype=np.uint32)
    count = batch * len(bounds)
    bits = rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
    products = bits.reshape(batch, -1) * bounds.astype(np.uint32)
    unfair = np.flatnonzero(products.astype(np.uint16) < bounds.max().astype(np.uint16))
    limits = bounds[unfair % len(bounds)]
    rejected = products.ravel()[unfair] % 2**16 < 2**16 % limits
    products >>= 16
    products.ravel()[unfair[rejected]] = rng.integers(limits[rejected])
    return products


def resampled_tables(
    columns: list[np.ndarray], resamples: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Batches [batch, runs, games] in which every score is redrawn from its own game."""
    table = padded(columns)
    runs, games = table.shape
    by_game, present = table.T.ravel(), ~np.isnan(table)
    # A missing score has one choice, the NaN that ends its game's column.
    choices = np.where(present, present.sum(axis=0), 1).ravel()
    first = (np.arange(games) * runs + np.where(present, 0, runs - 1)).ravel()
    for batch in batch_sizes(resamples, table.size):
        picks = uniform_integers(rng, choices, batch) + first
        yield by_game.take(picks).reshape(batch, runs, games)


def resampled_means(
    columns: list[np.ndarray], resamples: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Batches [batch, 1, games] of the mean of each game's redrawn scores."""
    sizes, values = np.array([len(column) for column in columns]), np.concatenate(columns)
    starts = np.cumsum(sizes) - sizes
    choices, first = np.repeat(sizes, sizes), np.repeat(starts, sizes)
    for batch in batch_sizes(resamples, len(values)):
        drawn = values.take(uniform_integers(rng, choices, batch) + first)
        yield (np.add.reduceat(drawn, starts, axis=1) / sizes)[:, None]


def resampled_counts(
    sizes: np.ndarray, resamples: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Batches [batch, N] of how often each score is drawn, with the games laid end to end."""
    choices, total = np.repeat(sizes, sizes), int(sizes.sum())
    rows = total * np.arange(next(batch_sizes(resamples, total)))[:, None]
    first = rows + np.repeat(np.cumsum(sizes) - sizes, sizes)
    for batch in batch_sizes(resamples, total):
        picks = uniform_integers(rng, choices, batch) + first[:batch]
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)


def padded(columns: list[np.ndarray]) -> np.ndarray:
    """[runs, games], with NaN below the games that have fewer runs."""
    table = np.full((max(map(len, columns)), len(columns)), np.nan)
    for game, column in enumerate(columns):
        table[: len(column), game] = column
    return table
