"""Are undiscounted heads, once rediscounted, as true as a value fitted for the discount?"""

import dataclasses
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxrl import files, returns
from jaxrl.agents.agent import Agent
from jaxrl.audit.errors import clustered_interval
from jaxrl.audit.run import audit_values
from jaxrl.audit.store import audited_futures
from jaxrl.errors import require
from jaxrl.importers.load import load_agent
from jaxrl.studies.experiment import Summary, estimate
from jaxrl.studies.tvf import plots, tables
from jaxrl.studies.tvf.config import GAMMAS, HYPERBOLIC_RATE, VARIANTS, RediscountDesign
from jaxrl.studies.tvf.fitting import Critic, fit

_HEADS, _HYPERBOLIC = "heads", "hyperbolic"
_SETTINGS = VARIANTS["dual-undiscounted"]
_STEPS = np.arange(_SETTINGS.tvf_max_horizon)
# The weight of a reward at each step ahead.
_DISCOUNTS = {
    **{str(gamma): gamma**_STEPS for gamma in GAMMAS},
    _HYPERBOLIC: 1 / (1 + HYPERBOLIC_RATE * _STEPS),
    "1": np.ones(len(_STEPS)),
}


class Truth(NamedTuple):
    """S states of the frozen policy's games, and the returns of M futures of each."""

    episodes: np.ndarray  # [S]
    observations: np.ndarray  # [S, ...]
    returns: dict[str, np.ndarray]  # [S, M] under each discount.


def run(output: files.PathLike, design: RediscountDesign, *, progress: bool = False) -> Summary:
    """Grow the multiverse, fit each seed's values, and judge them. Calling again resumes."""
    policy = load_agent(design.agent)
    meaning = policy.value_meaning
    is_ours = "statistics" in policy.params
    require(
        is_ours and meaning and meaning.head_gamma == 1 and not meaning.life_ends_sum,
        f"{design.agent} is not an agent of `jaxrl train` whose heads reach the end of the game "
        "undiscounted; tvf-breakout and tvf-boxing are",
    )
    with design.claim(output, "rediscounting") as folder:
        truth = _grow(policy, design, folder / "games", progress)
        fits = [_predict(policy, truth, design, seed, folder, progress) for seed in design.seeds]
        rows = []
        for name, futures in truth.returns.items():
            predicted = {
                source: np.array([each[source, name] for each in fits])
                for source in (_HEADS, "value")
                if (source, name) in fits[0]
            }
            rows.append({"discount": name, **judge(predicted, futures, truth.episodes)})
        return design.publish(folder, {"rows": rows}, tables.rediscounting, plots.rediscounting)


def judge(predicted: dict[str, np.ndarray], futures: np.ndarray, episodes: np.ndarray) -> Summary:
    """Predictions [seeds, S] from `heads`, and perhaps a `value`, against returns [S, M].

    A mean of M futures is itself uncertain. That variance is taken out of each squared error, and
    of the spread of the truth.
    """
    true, noise = futures.mean(axis=1), futures.var(axis=1, ddof=1) / futures.shape[1]
    errors = {source: (values - true) ** 2 - noise for source, values in predicted.items()}
    found: Summary = {"true": true, "spread": math.sqrt(max(true.var() - noise.mean(), 0))}
    for source, values in predicted.items():
        found[source] = {
            "rmse": math.sqrt(max(errors[source].mean(), 0)),
            "bias": _over_seeds_and_games(values - true, episodes),
            "predicted": values[0],
        }
    if "value" in errors:
        found["excess"] = _over_seeds_and_games(errors[_HEADS] - errors["value"], episodes)
    return found


def _over_seeds_and_games(figures: np.ndarray, episodes: np.ndarray) -> Summary:
    """The mean of figures [seeds, S]. Its interval counts both the fits' luck and the states'."""
    found = estimate(figures.mean(axis=1))
    games = clustered_interval(np.bincount(episodes, figures.mean(axis=0)), np.bincount(episodes))
    if found["ci95"] and games:
        half = math.hypot(np.ptp(found["ci95"]), np.ptp(games)) / 2
        found["ci95"] = [found["mean"] - half, found["mean"] + half]
    return found


def _grow(policy: Agent, design: RediscountDesign, folder: Path, progress: bool) -> Truth:
    """The policy's own heads reach the end of the game, so an audit plays whole futures."""
    result = audit_values(
        policy,
        output=folder,
        samples=design.samples,
        mv_samples=design.mv_samples,
        mv_return_samples=design.mv_return_samples,
        progress=progress,
    ).result
    assert policy.value_meaning
    longest = int(max(result.lengths))
    require(
        longest < max(policy.value_meaning.horizons),
        f"a game of {design.agent} lasted {longest:,} steps, which is beyond its longest head",
    )
    episodes, observations, sums = [], [], []
    for index in range(design.samples):
        futures = audited_futures(result, index)
        moments = itertools.islice(result.episodes[index].moments(), max(futures, default=-1) + 1)
        for step, moment in enumerate(moments):
            if step in futures:
                rewards = policy.value_meaning.transform(futures[step].points)
                episodes.append(index)
                observations.append(moment.observation.copy())
                sums.append([rewards @ curve[: rewards.shape[1]] for curve in _DISCOUNTS.values()])
    by_discount = dict(zip(_DISCOUNTS, np.swapaxes(sums, 0, 1), strict=True))
    return Truth(np.array(episodes), np.array(observations), by_discount)


def _predict(
    policy: Agent, truth: Truth, design: RediscountDesign, seed: int, folder: Path, progress: bool
) -> dict[tuple[str, str], np.ndarray]:
    """One seed's predictions [S], by their source and discount."""
    settings = dataclasses.replace(
        _SETTINGS, steps=design.steps, seed=seed, scale_heads=design.scale_heads
    )

    def scale(discount: str) -> float:
        """So that every network has returns of the same size to learn."""
        return 1 / math.sqrt(np.mean(truth.returns[discount] ** 2) + 0.01)

    critics = {_HEADS: Critic(policy, settings, scale("1"))}
    for gamma in GAMMAS:
        plain = dataclasses.replace(settings, tvf=False, gamma=gamma)
        critics[str(gamma)] = Critic(policy, plain, scale(str(gamma)))
    states = fit(policy, critics, settings, folder / f"seed{seed}", progress=progress)

    values = {name: each.values(states[name], truth.observations) for name, each in critics.items()}
    heads, horizons = values.pop(_HEADS), settings.heads()[0]
    found = {("value", name): value[:, 0] for name, value in values.items()}
    for name, curve in _DISCOUNTS.items():
        moved = returns.rediscount(heads, horizons, old_gamma=1, new_discount=curve)
        found[_HEADS, name] = moved[:, -1]
    return found
