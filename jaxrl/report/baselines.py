"""Put built-in baselines beside a user's agents, and say whose rules differ from theirs."""

import dataclasses
from typing import Any, NamedTuple

from jaxrl.atari.games import games as atari_games
from jaxrl.atari.protocol import PROTOCOLS
from jaxrl.errors import require
from jaxrl.media.words import counted, listing
from jaxrl.report import environments
from jaxrl.report.games import split_version
from jaxrl.report.grouping import Agents
from jaxrl.report.protocols import differing_rules, value_text
from jaxrl.report.runs import NOT_RECORDED, STANDARD, Run
from jaxrl.report.settings import COMPARABLE, ReportSettings
from jaxrl.settings import to_plain
from jaxrl.stats.baselines import Baseline, baselines

_NOT_AGENTS = ("human", "random")  # They are the ends of the scale, so `comparable` skips them.
_ENOUGH = 0.8  # Of the games that the fullest comparable baseline has.


class Added(NamedTuple):
    agents: Agents
    described: list[dict[str, Any]]  # The summary's `baselines`.
    warnings: list[str]


def describe(baseline: Baseline) -> dict[str, Any]:
    """What a report, or the list of baselines, says of one."""
    fields = ("name", "algorithm", "budget", "checkpoint", "episodes", "citation", "source", "note")
    counts = [len(runs) for runs in baseline.scores.values()]
    base = STANDARD if baseline.control else baseline.protocol
    changes = [f"{rule} {value_text(value)}" for rule, value in baseline.rules.items()]
    if changes and not base:
        changes.append(f"the rest {NOT_RECORDED}")
    return {field: getattr(baseline, field) for field in fields} | {
        "rules": ", ".join(filter(None, (base, *changes))) or NOT_RECORDED,
        "games": len(counts),
        "runs": [min(counts), max(counts)],
        "papers": baseline.papers,
    }


def add_baselines(own: Agents, settings: ReportSettings) -> Added:
    """The chosen baselines' runs on the user's games, or on all theirs if the user gave none."""
    ours = [cell[0] for cells in own.values() for cell in cells.values()]
    added, games = Added({}, [], []), sorted({run.game for run in ours})
    for baseline in _chosen(ours, settings, added.warnings):
        runs = _runs(baseline, ours, settings)
        require(
            runs,
            f"the baseline {baseline.name} has no score on {listing(games, 3)}; "
            "--list-baselines shows the others",
        )
        rivals = ours or [cell[0] for cell in next(iter(added.agents.values()), {}).values()]
        found = _differences(runs, rivals)
        differs = list(dict.fromkeys(rule for _, rules in found for rule in rules))
        agent = f"{baseline.name} (published)" if baseline.name in own else baseline.name
        for run in runs:
            run = dataclasses.replace(run, agent=agent, method=agent, other_rules=bool(differs))
            added.agents.setdefault(agent, {}).setdefault(run.game, []).append(run)
        added.described.append(describe(baseline) | {"agent": agent, "differs_in": differs})
    return added


def _protocol(baseline: Baseline, game: str) -> dict[str, Any] | None:
    if game not in atari_games():
        return {"name": STANDARD}
    if baseline.protocol:
        return to_plain(PROTOCOLS[baseline.protocol]) | baseline.rules
    return {"name": "partly recorded", **baseline.rules} if baseline.rules else None


def _runs(baseline: Baseline, ours: list[Run], settings: ReportSettings) -> list[Run]:
    """Its runs of the user's environments: in the user's version if it has that, or else in one."""
    wanted = {environments.full_id(run) for run in ours}
    ids = [game for game in baseline.scores if game in wanted or not ours]
    missing = {split_version(game)[0] for game in wanted} - {split_version(g)[0] for g in ids}
    others = {split_version(game)[0]: game for game in baseline.scores}
    runs, source = [], f"the built-in {baseline.name}"
    for game in sorted([*ids, *(others[name] for name in missing & others.keys())]):
        protocol = _protocol(baseline, game)
        runs += [
            Run(game=game, score=score, source=source, protocol=protocol, published=True)
            for score in baseline.scores[game]
        ]
    return environments.without_versions(runs) if settings.merge_versions else runs


def _differences(runs: list[Run], rivals: list[Run]) -> list[tuple[str, list[str]]]:
    """Each rival's game that a baseline played, and the rules that are not known to match there."""
    theirs = {split_version(run.game)[0]: run for run in runs}
    pairs = ((theirs.get(split_version(rival.game)[0]), rival) for rival in rivals)
    return [(rival.game, _differing(run, rival)) for run, rival in pairs if run]


def _differing(published: Run, rival: Run) -> list[str]:
    if published.game in atari_games():
        return differing_rules(published.protocol, rival.protocol)
    is_standard = (rival.protocol or {}).get("name", STANDARD) == STANDARD  # An id names its rules.
    same_id = environments.full_id(published) == environments.full_id(rival)
    return [*(() if same_id else ["version"]), *(() if is_standard else ["options"])]


def _chosen(ours: list[Run], settings: ReportSettings, warnings: list[str]) -> list[Baseline]:
    chosen: list[Baseline] = []
    for name in settings.baselines:
        is_named = name != COMPARABLE
        chosen += [baselines()[name]] if is_named else _comparable(ours, settings, warnings)
    return list({baseline.name: baseline for baseline in chosen}.values())


def _comparable(ours: list[Run], settings: ReportSettings, warnings: list[str]) -> list[Baseline]:
    """The baselines that have the rules of some run of the user's, and enough of its games."""
    require(ours, f"--baselines {COMPARABLE} needs a path, with scores to compare them with")
    require(
        any(run.game not in atari_games() or "frame_skip" in (run.protocol or ()) for run in ours),
        "these scores do not record their rules, so no baseline is known to be comparable; name "
        "the rules with --protocol, or the baselines with --baselines NAME,...",
    )
    matching, nearly = {}, {}
    for baseline in (each for each in baselines().values() if each.name not in _NOT_AGENTS):
        found = _differences(_runs(baseline, ours, settings), ours)
        if games := {game for game, differs in found if not differs}:
            matching[baseline.name] = len(games)
        elif found and NOT_RECORDED not in found[0][1]:
            nearly[baseline.name] = found[0][1]
    if not matching:
        nearest = sorted(nearly, key=lambda name: len(nearly[name]))[:3]
        hints = "; ".join(f"{name} differs in {listing(nearly[name])}" for name in nearest)
        warnings.append(
            "No built-in baseline has these environments and rules."
            + (f" Of the nearest, {hints}. Name one to show it, marked." if hints else "")
        )
    # Aggregates cover the games that all agents share, so one baseline could cut them to a few.
    few = [name for name, count in matching.items() if count < _ENOUGH * max(matching.values())]
    if few:
        warnings.append(
            f"Left out: {counted(len(few), 'comparable baseline')} with fewer of these games "
            f"({listing(few)}). Name one to show it."
        )
    return [baselines()[name] for name in matching if name not in few]
