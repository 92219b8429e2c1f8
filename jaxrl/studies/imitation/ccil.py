"""CCIL's search for the latents that cause good play (de Haan et al. 2019)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Search(NamedTuple):
    mask: np.ndarray  # [D] bool; the latents to keep.
    masks: np.ndarray  # [episodes, D] bool; those that were tried.
    rewards: np.ndarray  # [episodes]


def fit_ridge(masks: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, float]:
    """The w [D] and b that minimise Σ (reward - b - w·mask)² + ‖w‖²."""
    mean = masks.mean(axis=0)
    centred = masks - mean
    gram = centred.T @ centred + np.eye(len(mean))
    # Any offset would do. This one makes w exactly zero when all rewards are equal.
    weights = np.linalg.solve(gram, centred.T @ (rewards - rewards[0]))
    return weights, float(rewards.mean() - mean @ weights)


def search_mask(
    play: Callable[[int, np.ndarray], float],
    num_latents: int,
    *,
    episodes: int,
    temperature: float,
    seed: int,
) -> Search:
    """Try one mask per episode, `play(episode, mask) -> reward`, and keep the helpful latents."""
    rng, weights = np.random.default_rng(seed), np.zeros(num_latents)
    masks, rewards = np.zeros((episodes, num_latents), bool), np.zeros(episodes)
    for episode in range(episodes):
        masks[episode] = rng.random(num_latents) < expit(weights / temperature)
        rewards[episode] = play(episode, masks[episode])
        weights, _ = fit_ridge(masks[: episode + 1], rewards[: episode + 1])
    # A weight of 0 is no evidence against a latent. If every try scores the same, all are kept.
    return Search(weights >= 0, masks, rewards)
