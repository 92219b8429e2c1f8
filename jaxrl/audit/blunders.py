"""Each action's true value at a state, and the regret of the one that the agent chose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxrl.audit.errors import clustered_mean
from jaxrl.data.audit_summary import Blunders, Interval, Moment
from jaxrl.rollout.tasks import State
from jaxrl.stats import sample_mean

MIN_BRANCHES = 4  # Two to choose with, and two to measure with.


class Tried(NamedTuple):
    """K first actions at a state, with M futures each. Column m has the same luck for all."""

    state: State
    chosen: int  # The label of the agent's own.
    labels: Sequence[int]  # [K]
    returns: np.ndarray  # [K, M]
    points: np.ndarray  # [K, M]; the same in raw points.


class Lead(NamedTuple):
    best: int  # A row of the returns.
    apparent: float  # In the futures that picked it.
    measured: np.ndarray  # In each of the others.


def lead_of_best(returns: np.ndarray, row: int) -> Lead:
    """How much better than one row of `returns` [K, M] the best row is.

    The best of several noisy means looks better than it is. So the first half of the futures picks
    the best action, and only the second half measures its lead, which may come out negative.
    """
    half = returns.shape[1] // 2
    leads = (returns[:, :half] - returns[row, :half]).mean(axis=1)
    best = int(leads.argmax()) if leads.max() > 0 else row
    return Lead(best, float(leads[best]), returns[best, half:] - returns[row, half:])


def judge(tried: Tried, num_labels: int) -> Moment:
    own = tried.labels.index(tried.chosen)
    lead = lead_of_best(tried.returns, own)
    regret, regret_interval = _estimate(lead.measured)
    later = tried.points[:, -len(lead.measured) :]
    found = {label: _estimate(row) for label, row in zip(tried.labels, tried.returns, strict=True)}
    values, intervals = zip(*(found.get(n, (None, None)) for n in range(num_labels)), strict=True)
    return Moment(
        episode=tried.state.episode,
        step=tried.state.step,
        chosen=tried.chosen,
        best=tried.labels[lead.best],
        apparent_regret=lead.apparent,
        regret=regret,
        regret_ci95=regret_interval,
        regret_points=float((later[lead.best] - later[own]).mean()),
        action_values=list(values),
        action_values_ci95=list(intervals),
    )


def _estimate(values: np.ndarray) -> tuple[float, Interval]:
    found = sample_mean(values)
    return found.mean, found.ci95 if np.ptp(values) > 0 else None


def summarise(moments: Sequence[Moment], horizon: int | None, gamma: float) -> Blunders:
    """The mean regret, and the moments from worst to best."""
    episodes = np.array([moment.episode for moment in moments], int)
    regret, interval = clustered_mean(np.array([moment.regret for moment in moments]), episodes)
    return Blunders(
        horizon=horizon,
        gamma=gamma,
        states=len(moments),
        regret=regret,
        regret_ci95=interval,
        regret_points=float(np.mean([m.regret_points for m in moments])) if moments else None,
        # Ranking by the choosing half too keeps the measured regrets of the top few unbiased.
        moments=sorted(moments, key=lambda moment: -moment.apparent_regret),
    )
