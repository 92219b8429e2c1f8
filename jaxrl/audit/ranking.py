"""Does a critic rank actions rightly? Each action's Q against its true return."""

from collections.abc import Sequence

import numpy as np

from jaxrl.audit.blunders import Tried, lead_of_best
from jaxrl.audit.errors import clustered_mean
from jaxrl.data.audit_summary import ActionBias, Ranking


def rank(
    trials: Sequence[Tried], values: Sequence[np.ndarray], names: Sequence[str], *, in_units: bool
) -> Ranking:
    """`values` has the critic's Q for each action of each trial. Biases need it `in_units`."""
    episodes = np.array([trial.state.episode for trial in trials])
    of_pair = episodes.repeat([len(q) for q in values])
    errors = np.concatenate(
        [q - t.returns.mean(axis=1) for t, q in zip(trials, values, strict=True)]
    )
    name_of_pair = np.array([names[label] for trial in trials for label in trial.labels])
    is_chosen = np.concatenate([np.equal(trial.labels, trial.chosen) for trial in trials])

    def bias(name: str, pairs: np.ndarray) -> ActionBias:
        mean, interval = clustered_mean(errors[pairs], of_pair[pairs]) if in_units else (None, None)
        return ActionBias(name=name, pairs=int(pairs.sum()), bias=mean, bias_ci95=interval)

    hits, chances, regrets = [], [], []
    for trial, q in zip(trials, values, strict=True):
        means, first = trial.returns.mean(axis=1), int(q.argmax())
        is_best = np.isclose(means, means.max(), rtol=1e-9, atol=1e-12)
        hits.append(is_best[first])
        chances.append(is_best.mean())
        regrets.append(lead_of_best(trial.returns, first).measured.mean())
    share, share_interval = clustered_mean(np.array(hits, float), episodes)
    regret, regret_interval = clustered_mean(np.array(regrets), episodes)
    assert share is not None and regret is not None
    return Ranking(
        states=len(trials),
        chosen=bias("chosen", is_chosen),
        others=bias("others", ~is_chosen),
        by_action=[bias(name, name_of_pair == name) for name in dict.fromkeys(names)],
        best_first=share,
        best_first_ci95=share_interval and (max(share_interval[0], 0), min(share_interval[1], 1)),
        best_by_chance=float(np.mean(chances)),
        regret=regret,
        regret_ci95=regret_interval,
    )
