"""Decide which runs belong to one agent. Unlike runs of a game are never pooled."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator

import numpy as np

from jaxrl.errors import require
from jaxrl.media.words import clean_name, listing
from jaxrl.report.checkpoints import join_checkpoints, mark_checkpoints
from jaxrl.report.names import name_agents
from jaxrl.report.protocols import protocol_name, value_text
from jaxrl.report.runs import NOT_RECORDED, Run, grouped
from jaxrl.report.tidy import LAST_EPISODES

Agents = dict[str, dict[str, list[Run]]]  # By agent, then by game.

MAX_AGENTS, MAX_RUNS = 500, 1_000
_FINISHED = 0.95  # A log that covers this share of its plan is complete.
_ALIKE = 0.8  # One that covers less than this share of another run's is not pooled with it.


def group_runs(runs: list[Run], numbered: str) -> tuple[Agents, list[str]]:
    """The runs of each agent on each game, and warnings. `numbered` is the report's setting."""
    runs, warnings = mark_checkpoints(runs, numbered)
    runs, naming = name_agents(_mark_overwritten(runs), numbered)
    methods = grouped(runs, lambda run: run.agent)
    variants = (run for each in methods.values() for run in _split(each))
    cells = grouped(variants, lambda run: (run.agent, run.game)).values()
    joined = [run for cell in cells for run in join_checkpoints(_merge(cell))]
    split = grouped(_mark_early_stops(joined), lambda run: run.agent)
    require(len(split) <= MAX_AGENTS, f"a report takes {MAX_AGENTS} agents; these are {len(split)}")
    agents: Agents = {}
    stops = []
    for agent, own in split.items():
        by_game = grouped(own, lambda run: run.game)
        agents[agent] = {game: by_game[game] for game in sorted(by_game)}
        for game, cell in agents[agent].items():
            require(
                len(cell) <= MAX_RUNS,
                f"{agent} has more than {MAX_RUNS:,} runs of {game}; if these rows are episodes "
                "or steps, give the table an episode or step column",
            )
            kept = _without_short_runs(cell)
            stops += [_early_stop(r, left_out=r not in kept) for r in cell if r.stopped_early]
            agents[agent][game] = cell = kept
            notes = dict.fromkeys(text.rstrip(".") for run in cell for text in run.warnings)
            warnings += [f"{agent} on {game}: {text}." for text in notes]
        warnings += _changing_settings(agent, own)
    firsts = (own[0] for own in split.values())
    for alike in grouped(firsts, lambda run: re.sub(r"[ _-]|\.$", "", run.agent.lower())).values():
        if len(alike) > 1:
            warnings.append(
                f"{listing(run.agent for run in alike)} are treated as different agents."
            )
    return agents, stops + naming + warnings


def _mark_early_stops(runs: list[Run]) -> list[Run]:
    """Without a plan of its own, a run is held to the longest log of its kind that has none."""

    def kind(run: Run) -> tuple[str, str]:
        return run.readings[0].read_as.partition(";")[0], run.curves[0].unit

    unplanned = grouped((run for run in runs if run.curves and not run.planned_steps), kind)
    ends = {key: max(run.curves[0].steps[-1] for run in each) for key, each in unplanned.items()}
    marked = []
    for run in runs:
        if run.curves:
            curve, plan = run.curves[0], run.planned_steps or ends[kind(run)]
            steps, recent = curve.steps, LAST_EPISODES if curve.training else 2
            interval = np.diff(steps, prepend=0)[-recent:].max() if len(steps) > 1 else 0
            # A last evaluation may fall up to one interval short of the end.
            if steps[-1] < _FINISHED * plan and steps[-1] + interval <= plan:
                run = dataclasses.replace(run, stopped_early=True)
        marked.append(run)
    return marked


def _without_short_runs(cell: list[Run]) -> list[Run]:
    """A run that stopped well before the others of its agent is another stage of training."""
    longest = max((run.curves[0].steps[-1] for run in cell if run.curves), default=0)
    return [r for r in cell if not r.stopped_early or r.curves[0].steps[-1] >= _ALIKE * longest]


def _mark_overwritten(runs: list[Run]) -> list[Run]:
    """Other weights from the same file are another stage of training, not another run."""
    weights = collections.defaultdict(set)
    for run in runs:
        weights[run.origin, run.game, run.checkpoint].add(run.identity)
    return [
        dataclasses.replace(run, settings=run.settings | {"weights": run.identity[-8:]})
        if run.episode_ids
        and not run.agent
        and len(weights[run.origin, run.game, run.checkpoint]) > 1
        else run
        for run in runs
    ]


def _early_stop(run: Run, *, left_out: bool) -> str:
    plan = f" of {run.planned_steps:,} planned" if run.planned_steps else ", well before others"
    curve = run.curves[0]
    outcome = "It is left out, since other runs went on" if left_out else "Its score there is used"
    return (
        f"{run.agent} on {run.game} stopped early: its log ends at {curve.unit.removesuffix('s')} "
        f"{curve.steps[-1]:,.0f}{plan} ({run.source}). {outcome}."
    )


def _conditions(run: Run) -> dict[str, str]:
    settings = {clean_name(key): value_text(value) for key, value in run.settings.items()}
    return settings | {"protocol": protocol_name(run.protocol)}


def _split(runs: list[Run]) -> Iterator[Run]:
    """Where runs of one game differ in protocol or settings, each variant is its own agent."""
    conditions = {run: _conditions(run) for run in runs}
    varying: dict[str, None] = {}
    for cell in grouped(runs, lambda run: run.game).values():
        for key in dict.fromkeys(key for run in cell for key in ("protocol", *conditions[run])):
            if len({conditions[run].get(key) for run in cell}) > 1:
                varying[key] = None
    variants = grouped(runs, lambda run: tuple(conditions[run].get(key) for key in varying))
    for number, (values, alike) in enumerate(variants.items(), 1):
        words = {
            key: value if key == "protocol" and value != NOT_RECORDED else f"{key} {value}"
            for key, value in zip(varying, values, strict=True)
            if value is not None
        }
        suffix = f" [{_bounded(words.values(), number) or 'default'}]" if varying else ""
        variant = _bounded((words[key] for key in words if key != "protocol"), number)
        for run in alike:
            yield dataclasses.replace(
                run, agent=run.agent + suffix, method=run.agent, variant=variant
            )


def _bounded(words: Iterable[str], number: int) -> str:
    text = ", ".join(words)
    return text if len(text) <= 70 else f"{number}: {text[:60]}..."


def _merge(cell: list[Run]) -> list[Run]:
    """Evaluations of the same weights are one run, in which each episode counts once."""
    merged = []
    for first, *others in grouped(cell, lambda r: (r.identity or id(r), r.checkpoint)).values():
        if others:
            require(
                all(run.episode_ids for run in (first, *others)),
                f"{first.agent} on {first.game}: {first.identity} is in both {first.source} and "
                f"{others[0].source}; remove one, or name them apart with NAME=PATH",
            )
            scores = {
                key: score
                for run in (first, *others)
                if run.episodes is not None
                for key, score in zip(run.episode_ids, run.episodes, strict=True)
            }
            episodes = np.array(list(scores.values()))
            audited = next((run for run in (first, *others) if run.audit), first)
            first = dataclasses.replace(
                audited,
                score=float(episodes.mean()),
                episodes=episodes,
                episode_ids=tuple(scores),
                readings=sum((run.readings for run in others), first.readings),
                truncated=any(run.truncated for run in (first, *others)),
                source=", ".join(run.source for run in (first, *others)),
                warnings=sum((run.warnings for run in others), first.warnings),
            )
        merged.append(first)
    return merged


def _changing_settings(agent: str, runs: list[Run]) -> list[str]:
    changes = []
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        games = collections.defaultdict(set)
        for run in runs:
            games[value_text(run.settings.get(key, "unset"))].add(run.game)
        if len(games) > 1:
            uses = (f"{value} on {listing(sorted(where), 2)}" for value, where in games.items())
            changes.append(f"{clean_name(key)} is {', but '.join(uses)}")
    return [f"{agent} is not set up alike on all games: {'; '.join(changes)}."] if changes else []
