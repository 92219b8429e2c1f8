"""Every number in a report, as the plain data that `--json` prints."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxrl import stats
from jaxrl.atari.games import resolve_game
from jaxrl.media.words import counted, listing
from jaxrl.report import protocols, trends
from jaxrl.report.baselines import add_baselines
from jaxrl.report.environments import version_warnings
from jaxrl.report.games import is_known, split_version
from jaxrl.report.grouping import Agents
from jaxrl.report.runs import Run, Source
from jaxrl.report.scales import Scale, make_scale
from jaxrl.report.settings import ReportSettings
from jaxrl.settings import to_plain
from jaxrl.stats.intervals import Unit

FORMAT = 1
_ALL_PAIRS = 5  # With more agents than this, the leader is compared with each of the rest.
BULK_THRESHOLDS = 101  # A profile's first thresholds are evenly spaced.
_FEW_RUNS = 10


def samples(cells: dict[str, list[Run]], unit: Unit) -> dict[str, np.ndarray]:
    """Each game's run scores, or the episodes of its only run."""
    return {
        game: runs[0].episodes
        if unit == "episodes" and runs[0].episodes is not None
        else np.array([run.score for run in runs])
        for game, runs in cells.items()
    }


def best_unit(cells: Iterable[list[Run]]) -> Unit:
    """Episodes are resampled only where there are no repeated runs to resample."""
    return "runs" if any(len(runs) > 1 for runs in cells) else "episodes"


def analyse(
    own: Agents, settings: ReportSettings, warnings: list[str]
) -> tuple[dict[str, Any], Agents]:
    """The summary, and the agents that it is of: the user's own, and then any baselines."""
    published = add_baselines(own, settings)
    agents = own | published.agents
    runs = [run for cells in agents.values() for cell in cells.values() for run in cell]
    found, differences = protocols.describe_protocols(runs)
    scale = make_scale(runs, settings)
    games, left_out = _aggregated_games(agents, scale)
    thresholds = _thresholds(agents, games, scale)
    rows = [_agent(name, agents[name], games[name], thresholds, scale, settings) for name in agents]
    ranked = sorted(rows, key=lambda row: -row["aggregates"].get("iqm", {"value": 0})["value"])
    cells = [cell for each in agents.values() for cell in each.values()]
    scores = [_score(cell, scale) for cell in cells]
    summary = {
        "format": FORMAT,
        "settings": to_plain(settings) | {"normalise": scale.name},
        "scale": {"label": scale.label, "bounds": to_plain(dict(scale.ends))},
        "sources": _sources(runs),
        "warnings": [
            *protocols.protocol_warnings(found, differences),
            *warnings,
            *published.warnings,
            *version_warnings(run.game for run in runs),
            *left_out,
            *_interval_warnings(agents, rows),
        ],
        "agents": rows,
        "baselines": published.described,
        "scores": scores,
        "curves": list(filter(None, map(trends.game_curve, cells))),
        "robustness": trends.robustness(agents, scores),
        "comparisons": [
            comparison
            for pair in _compared(ranked)
            if (comparison := _comparison(agents, *pair, settings))
        ],
        "paired": _paired(agents),
        "protocols": found,
        "protocol_differences": differences,
        "runs": [_run(run) for run in runs if not run.published],
    }
    return summary, agents


def _sources(runs: list[Run]) -> list[dict[str, Any]]:
    """How each path was read, and how much came of it."""
    found: dict[Source, list[Run]] = {}
    left_out: dict[Source, dict[str, None]] = {}
    for run in runs:
        for source in dict.fromkeys(run.readings):
            key = source._replace(left_out=())
            found.setdefault(key, []).append(run)
            left_out.setdefault(key, {}).update(dict.fromkeys(source.left_out))
    return [
        {
            "path": source.path,
            "read_as": source.read_as,
            "agents": list(dict.fromkeys(run.agent for run in own)),
            "games": sorted({run.game for run in own}),
            "runs": len(own),
            "left_out": list(left_out[source]),
        }
        for source, own in found.items()
    ]


def _aggregated_games(agents: Agents, scale: Scale) -> tuple[dict[str, list[str]], list[str]]:
    """The games behind each agent's aggregates: those that all share, if there are any."""
    played = sorted({game for cells in agents.values() for game in cells})
    usable = [game for game in played if scale(game, 0.0) is not None]
    warnings = []
    if unscaled := [game for game in played if game not in usable]:
        warnings.append(
            "Left out of the aggregates, for want of a reference score: "
            f"{listing(map(_with_suggestion, unscaled), 10)}. "
            "Give one with --normalise BASELINE, procgen-easy or procgen-hard, or with --bounds. "
            "For scores that are normalised already, use --normalise none."
        )
    shared = [game for game in usable if all(game in cells for cells in agents.values())]
    if usable and not shared:
        warnings.append("No game is shared by all agents, so their aggregates are not comparable.")
        return {name: [g for g in usable if g in cells] for name, cells in agents.items()}, warnings
    if len(shared) < len(usable):
        gaps = (
            f"{game} (missing for {listing((n for n in agents if game not in agents[n]), 2)})"
            for game in usable
            if game not in shared
        )
        warnings.append(f"Aggregates cover only the games all agents share, not {listing(gaps)}.")
    return dict.fromkeys(agents, shared), warnings


def _with_suggestion(game: str) -> str:
    try:
        resolve_game(game)
    except ValueError as error:
        if "did you mean" in str(error) and not (is_known(game) or split_version(game)[1]):
            return f"{game} ({str(error).rpartition('; ')[2]})"
    return game


def _thresholds(agents: Agents, games: dict[str, list[str]], scale: Scale) -> Any:
    """Even steps over the bulk of the scores, then growing ones to just past the highest."""
    scores = [
        scale(game, run.score)
        for name, cells in agents.items()
        for game in games[name]
        for run in cells[game]
    ]
    low, high = np.percentile(scores or [0], [2, 85])
    low, high = min(low, 0), high if scale.name in ("none", "record") else max(high, 1)
    bulk, step = np.linspace(low, high + 0.05 * (high - low or 1), BULK_THRESHOLDS, retstep=True)
    rest = max(scores or [0]) - bulk[-1]
    tail = np.geomspace(step, 1.05 * rest + 5 * step, 60) if rest >= 0 else np.zeros(0)
    return np.concatenate([bulk, bulk[-1] + tail])


def _agent(
    name: str,
    cells: dict[str, list[Run]],
    games: list[str],
    thresholds: np.ndarray,
    scale: Scale,
    settings: ReportSettings,
) -> dict[str, Any]:
    row: dict[str, Any] = {"name": name, "games": games, "resampled": None, "aggregates": {}}
    row |= {"profile": None, "atari5_estimate": None, "curve": None}
    row["truncated"] = any(run.truncated for game in games for run in cells[game])
    first = next(iter(cells.values()))[0]
    row |= {"published": first.published, "other_rules": first.other_rules}
    if games:
        chosen = {game: cells[game] for game in games}
        options = _options(chosen.values(), settings)
        raw = samples(chosen, options["resampled"])
        scores = {game: scale(game, values) for game, values in raw.items()}
        estimates = stats.aggregates(scores, **options)
        row["aggregates"] = {metric: _plain(each) for metric, each in estimates.items()}
        row["resampled"] = estimates["iqm"].resampled
        options["resamples"] = min(settings.resamples, trends.CURVE_RESAMPLES)
        profile = stats.performance_profile(scores, thresholds, **options)
        row["profile"] = {"thresholds": thresholds.tolist(), **_plain(profile)}
        row["curve"] = trends.aggregate_curve(chosen, scale, settings)
    five = stats.suite_games("atari-5")
    if scale.name == "human" and all(game in cells for game in five):
        chosen = {game: cells[game] for game in five}
        options = _options(chosen.values(), settings)

        def estimate(batch: np.ndarray) -> np.ndarray:
            return stats.atari5_estimate(dict(zip(five, np.nanmean(batch, axis=1).T, strict=True)))

        scores = samples(chosen, options["resampled"])
        row["atari5_estimate"] = _plain(stats.bootstrap(estimate, scores, **options))
    return row


def _options(cells: Iterable[list[Run]], settings: ReportSettings) -> dict[str, Any]:
    return {"resampled": best_unit(cells), "resamples": settings.resamples, "seed": settings.seed}


def _plain(estimate: stats.Estimate) -> dict[str, Any]:
    value, ci95 = np.asarray(estimate.value).tolist(), np.asarray(estimate.ci95).tolist()
    return {"value": value, "ci95": ci95, "resampled": estimate.resampled}


def _score(runs: list[Run], scale: Scale) -> dict[str, Any]:
    game, unit = runs[0].game, best_unit([runs])
    found = stats.sample_mean(samples({game: runs}, unit)[game])
    summarised = runs[0].spread if len(runs) == 1 else None
    found = summarised or found
    played = sum(len(run.episodes) for run in runs if run.episodes is not None)
    return {
        "agent": runs[0].agent,
        "method": runs[0].method,
        "variant": runs[0].variant,
        "game": game,
        "mean": found.mean,
        "stderr": found.stderr,
        "ci95": found.ci95 and list(found.ci95),
        "resampled": found.ci95 and unit,
        "normalised": scale(game, found.mean),
        "runs": len(runs),
        "episodes": played + sum(run.spread.size for run in runs if run.spread) or None,
        "protocol": protocols.protocol_name(runs[0].protocol),
        "stopped_early": any(run.stopped_early for run in runs),
        "truncated": any(run.truncated for run in runs),
        "other_rules": runs[0].other_rules,
    }


def _run(run: Run) -> dict[str, Any]:
    steps = int(run.curves[0].steps[-1]) if run.curves else None
    fields = ("agent", "game", "score", "source", "planned_steps", "stopped_early")
    return {field: getattr(run, field) for field in fields} | {"steps": steps}


def _pairs(ranked: list[Any]) -> list[tuple[Any, Any]]:
    if len(ranked) <= _ALL_PAIRS:
        return list(itertools.combinations(ranked, 2))
    return [(ranked[0], other) for other in ranked[1:]]


def _compared(ranked: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """Pairs of the user's agents, and the best of those against each baseline."""
    own = [row["name"] for row in ranked if not row["published"]]
    published = [row["name"] for row in ranked if row["published"]]
    return _pairs(own) + [(own[0], name) for name in published] if own else _pairs(published)


def _comparison(
    agents: Agents, first: str, second: str, settings: ReportSettings
) -> dict[str, Any] | None:
    games = [game for game in agents[first] if game in agents[second]]
    if not games:
        return None
    sides = [{game: agents[name][game] for game in games} for name in (first, second)]
    cells = [cell for side in sides for cell in side.values()]
    # An episode is never compared with another agent's mean score.
    all_played = all(cell[0].episodes is not None for cell in cells)
    unit = best_unit(cells) if all_played else "runs"
    chance = stats.probability_of_improvement(
        *(samples(side, unit) for side in sides),
        resampled=unit,
        resamples=min(settings.resamples, trends.CURVE_RESAMPLES),
        seed=settings.seed,
    )
    return {
        "first": first,
        "second": second,
        "games": len(games),
        "same_protocol": all(_same_rules(sides[0][g][0], sides[1][g][0]) for g in games),
        "probability_of_improvement": _plain(chance),
    }


def _same_rules(first: Run, second: Run) -> bool:
    if second.published and not first.published:
        return not second.other_rules
    return first.protocol == second.protocol


def _paired(agents: Agents) -> list[dict[str, Any]]:
    """Compare single trained agents that played the same episodes of a game."""
    groups: dict[tuple[str, str], list[Run]] = {}
    for run, *others in (cell for cells in agents.values() for cell in cells.values()):
        if run.episode_ids and not others:
            groups.setdefault((run.game, protocols.protocol_name(run.protocol)), []).append(run)
    rows = []
    for key in sorted(groups):
        for first, second in _pairs(sorted(groups[key], key=lambda run: -run.score)):
            ours, theirs = _by_episode(first), _by_episode(second)
            if shared := [episode for episode in ours if episode in theirs]:
                found = stats.paired_comparison(
                    [ours[e] for e in shared], [theirs[e] for e in shared]
                )
                names = {"game": first.game, "first": first.agent, "second": second.agent}
                rows.append(names | vars(found) | {"difference": _plain(found.difference)})
    return rows


def _by_episode(run: Run) -> dict[tuple[int, int], float]:
    return dict(zip(run.episode_ids, () if run.episodes is None else run.episodes, strict=True))


def _interval_warnings(agents: Agents, rows: list[dict[str, Any]]) -> list[str]:
    warnings, few = [], []
    if names := [row["name"] for row in rows if row["resampled"] == "episodes"]:
        warnings.append(
            f"One training run per game for {listing(names)}: intervals resample episodes, so they "
            "describe these trained agents and not how another training seed would do."
        )
    for row in (row for row in rows if row["resampled"]):
        cells = {game: agents[row["name"]][game] for game in row["games"]}
        sizes = {game: len(each) for game, each in samples(cells, row["resampled"]).items()}
        if single := [game for game, size in sizes.items() if size == 1]:
            warnings.append(
                f"{row['name']} has {counted(1, row['resampled'][:-1])} of {listing(single)}, "
                "whose uncertainty is missing from its aggregate intervals."
            )
        if row["resampled"] == "runs" and min(sizes.values()) < _FEW_RUNS:
            few.append(row["name"])
    if few:
        warnings.append(
            f"Fewer than {_FEW_RUNS} runs per game for {listing(few)}: bootstrap intervals from so "
            "few tend to be too narrow."
        )
    return warnings
