"""From a network's outputs to actions: temperature, ε, sampling and bounds.

These take NumPy's arrays, or JAX's with 64-bit types enabled, so fused steps follow the same rule.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jaxrl.envs import Box, EnvSpec
from jaxrl.errors import require

# How a continuous sample is brought within the bounds. `stretch` maps -1 to 1 onto them, and `tanh`
# does so after a tanh.
Bounds = Literal["clip", "stretch", "tanh", "ignore"]


def check_action_rule(temperature: float, epsilon: float) -> None:
    require(-1 <= temperature < math.inf, f"temperature must be -1 or more, got {temperature}")
    require(0 <= epsilon <= 1, f"epsilon must be from 0 to 1, got {epsilon}")


def mapped_actions(action_map: Sequence[int | str], env: EnvSpec) -> list[int]:
    """The number in `env` of each action, which is given by its name or its number."""
    require(not isinstance(env.actions, Box), "action_map is only for discrete actions")
    names = [name.upper() for name in env.action_names]
    numbers = {name: number for number, name in enumerate(names)}
    numbers |= {str(number): number for number in range(len(names))}
    wanted = [str(action).strip().upper() for action in action_map]
    for action in wanted:
        require(
            action in numbers,
            f"action_map has {action}, which is not an action of {env.id} under these rules; "
            f"they are {', '.join(names)}, numbered from 0",
        )
    found = [numbers[action] for action in wanted]
    require(len(set(found)) == len(found) > 0, "action_map must give each output its own action")
    return found


def action_probabilities(
    logits: np.ndarray, *, temperature: float, epsilon: float, legal: np.ndarray | None = None
) -> np.ndarray:
    """The chance of each action, float64 [..., A].

    A positive temperature τ gives softmax(logits / τ). From 0 down to -1, the greedy action is
    blended with the plain softmax, which has weight -τ. Then a share ε is spread evenly, over
    the `legal` actions if those are given.
    """
    xp, logits = logits.__array_namespace__(), logits.astype(np.float64)
    num_actions = logits.shape[-1]
    with np.errstate(over="ignore"):  # A tiny temperature sends the losers to -inf, as it should.
        shifted = (logits - logits.max(-1, keepdims=True)) / (temperature if temperature > 0 else 1)
    probabilities = xp.exp(shifted)
    probabilities /= probabilities.sum(-1, keepdims=True)
    if temperature <= 0:
        greedy = xp.arange(num_actions) == logits.argmax(-1)[..., None]
        probabilities = (1 + temperature) * greedy - temperature * probabilities
    if not epsilon:
        return probabilities
    shares = epsilon / num_actions if legal is None else epsilon * legal / legal.sum(-1)[..., None]
    return (1 - epsilon) * probabilities + shares


def uniform_draws(seeds: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Draw number `steps` of each seed's SplitMix64 stream, in [0, 1). Both are uint64 [B].

    Having no state, it gives an episode the same draws in any batch, and from any clone.
    """
    return (_splitmix(seeds, steps) >> np.uint64(11)) * 2.0**-53


def step_keys(seeds: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A network's random key, uint32 [B, 2], for each episode's seed and step, both uint64 [B]."""
    # Seeds have 63 bits, so setting the 64th gives a stream that draws no episode's actions.
    bits = _splitmix(seeds | np.uint64(2**63), steps)
    return bits.__array_namespace__().column_stack([bits >> np.uint64(32), bits]).astype(np.uint32)


def _splitmix(seeds: np.ndarray, steps: np.ndarray) -> np.ndarray:
    z = seeds + (steps + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def sample_actions(probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The action [B] that each uniform draw [B] picks from its probabilities [B, A]."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative[:, :-1] <= draws[:, None] * cumulative[:, -1:]).sum(axis=1)


def draws_by_dimension(seeds: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
    """`count` uniform draws [B, count] for each seed and step, both uint64 [B]."""
    starts = _splitmix(seeds, steps)[:, None]
    return uniform_draws(starts, np.arange(count, dtype=np.uint64))


def draws_needed(box: Box) -> int:
    """How many uniform draws `continuous_actions` takes for one action."""
    return 3 * box.size + 1


def continuous_actions(
    outputs: np.ndarray,  # [B, D] actions, or [B, 2D] means and log deviations; see `Prediction`.
    draws: np.ndarray,  # [B, draws_needed(box)], uniform.
    box: Box,
    *,
    temperature: float,
    epsilon: float,
    bounds: Bounds,
) -> tuple[np.ndarray, np.ndarray]:
    """The policy's samples, and the actions that the environment gets. Both are float32 [B, D].

    Temperature scales the spread. With chance ε, the action is uniform within the bounds.
    """
    xp, size = outputs.__array_namespace__(), box.size
    samples = outputs[:, :size]
    if temperature and outputs.shape[1] > size:
        log_std, noise = outputs[:, size : 2 * size], outputs[:, 2 * size :]
        if not noise.size:  # Box and Muller's transform.
            radii = xp.sqrt(-2 * xp.log1p(-draws[:, :size]))
            noise = radii * xp.cos(2 * np.pi * draws[:, size : 2 * size])
        samples = (samples + temperature * xp.exp(log_std) * noise).astype(np.float32)
    actions = xp.tanh(samples) if bounds == "tanh" else samples
    if bounds in ("stretch", "tanh"):
        actions = box.from_unit(actions)
    if bounds != "ignore":
        actions = xp.clip(actions, *np.array([box.low, box.high], np.float32))
    if epsilon:
        uniform = box.from_unit(2 * draws[:, 2 * size : 3 * size] - 1).astype(np.float32)
        actions = xp.where(draws[:, -1:] < epsilon, uniform, actions)
    return samples, actions
