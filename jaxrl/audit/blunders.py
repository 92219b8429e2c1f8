"""Each action's true value at a state, and the regret of the one that the agent chose."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl.audit.errors import clustered_interval
from jaxrl.rollout.tasks import State
from jaxrl.stats import sample_mean

MIN_BRANCHES = 4  # Two to choose with, and two to measure with.


def judge(state: State, chosen: int, returns: np.ndarray, points: np.ndarray) -> dict[str, Any]:
    """`returns` and `points` are [A, M]. Column m has the same luck for every action.

    The best of several noisy means looks better than it is. So the first half of the futures picks
    the best action, and only the second half measures its lead, which may come out negative.
    """
    half = returns.shape[1] // 2
    lead = (returns[:, :half] - returns[chosen, :half]).mean(axis=1)
    best = int(lead.argmax()) if lead.max() > 0 else chosen
    regret = _estimate(returns[best, half:] - returns[chosen, half:])
    values = [_estimate(row) for row in returns]
    return {
        "episode": state.episode,
        "step": state.step,
        "chosen": chosen,
        "best": best,
        "apparent_regret": float(lead[best]),
        "regret": regret[0],
        "regret_ci95": regret[1],
        "regret_points": float((points[best, half:] - points[chosen, half:]).mean()),
        "action_values": [value for value, _ in values],
        "action_values_ci95": [interval for _, interval in values],
    }


def _estimate(values: np.ndarray) -> tuple[float, list[float] | None]:
    found = sample_mean(values)
    return found.mean, list(found.ci95) if found.ci95 and np.ptp(values) > 0 else None


def summarise(moments: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The mean regret, and the moments from worst to best."""
    if not moments:
        unknown = dict.fromkeys(("regret", "regret_ci95", "regret_points"))
        return {"states": 0, **unknown, "moments": []}
    _, episodes = np.unique([moment["episode"] for moment in moments], return_inverse=True)
    regrets = np.array([moment["regret"] for moment in moments])
    return {
        "states": len(moments),
        "regret": float(regrets.mean()),
        "regret_ci95": clustered_interval(np.bincount(episodes, regrets), np.bincount(episodes)),
        "regret_points": float(np.mean([moment["regret_points"] for moment in moments])),
        # Ranking by the choosing half too keeps the measured regrets of the top few unbiased.
        "moments": sorted(moments, key=lambda moment: -moment["apparent_regret"]),
    }
