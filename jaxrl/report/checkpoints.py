"""Checkpoints of one training run are points of a curve. They are never runs of their own."""

import collections
import dataclasses
import re

import numpy as np

from jaxrl.audit.bias import value_bias
from jaxrl.data.result import load_result
from jaxrl.errors import require
from jaxrl.media.words import listing
from jaxrl.report.runs import Curve, Run

_NUMBER = r"(?<![\d.])(?P<number>\d{1,15}(?:\.\d+(?=[kKM]))?)(?P<size>[kKM](?![a-z]))?(?!\d)"
_COUNTED = r"(?i:(?P<word>(?:global_?|time)?step|frame|iter(?:ation)?|epoch|update|episode)s?)"
# In the order in which they are believed. A match is cut out of the path to give the run's.
_STEPS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<![a-z]){_COUNTED}[-_=. ]?{_NUMBER}",
        rf"{_NUMBER}[-_ ]?{_COUNTED}(?![a-z])",
        rf"(?<![a-z])(?i:(?P<word>checkpoint|ckpt|chkpt|snapshot)s?)[-_=. /]?{_NUMBER}",
        r"(?<=/model\.)(?P<number>\d+)(?P<size>)(?P<word>)(?=\.tar$)",  # Baby A3C.
    )
]
_BARE = re.compile(_NUMBER.replace(r"(?<![\d.])", r"(?<!\d)"))
_NOT_A_STEP = re.compile(r"(?i)(seed|run|trial|[-_]v|[-_]s|lr|job)[-_= ]?$")
_TIME = re.compile(r"1[3-9]\d{8}|20[1-4]\d(0[1-9]|1[0-2])[0-3]\d\d*")
_STAGE = re.compile(r"(?i)(?<![a-z])(best|final|last|latest)(?![a-z])")
_FOLDERS = ("milestones", "checkpoints", "checkpoint", "ckpts", "ckpt")
_CURVE_RULE = "the numbered checkpoints of a run are its curve, and the last gives its score"
_LEAST_STEPS = 10_000  # A smaller number with no word beside it may be a seed.


def mark_checkpoints(runs: list[Run], numbered: str) -> tuple[list[Run], list[str]]:
    """Give each numbered checkpoint its step, and the origin that its training run shares.

    Args:
        runs: Every run that was read. Only evaluations of checkpoints change.
        numbered: Whether bare numbers in their names are `steps` or `runs`; or `auto`.

    Returns:
        The runs, and warnings.
    """
    runs, warnings = _without_evaluated_training(runs)
    results = [run for run in runs if run.episode_ids]
    marked = _worded(results)
    marked |= _bare([run for run in results if run not in marked], numbered, warnings)
    return _mark_stages([marked.get(run, run) for run in runs]), warnings


def _at_step(run: Run, path: str, number: re.Match[str], unit: str) -> Run:
    step = float(number["number"]) * {"k": 1e3, "K": 1e3, "M": 1e6}.get(number["size"], 1)
    origin = tuple(part.strip("-_= ") for part in path.split("/"))
    return dataclasses.replace(run, origin=origin, checkpoint=(step, unit))


def _worded(results: list[Run]) -> dict[Run, Run]:
    """The checkpoints whose names say what their number is, such as `model_50000_steps.zip`."""
    marked = {}
    for run in results:
        path, found = "/".join(run.origin[-3:])[-600:], list[re.Match[str]]()
        for pattern in _STEPS:
            matches = [
                match
                for match in pattern.finditer(path)
                if not _NOT_A_STEP.search(path[: match.start("number")])
            ]
            # In `ppo_5_steps/model_100_steps.zip`, only the nearest part holds the checkpoint's.
            nearest = [m for m in matches if "/" not in path[m.end() : matches[-1].start()]]
            if nearest and not (found and "/" in path[nearest[-1].end() :]):
                found += nearest
                for match in reversed(nearest):
                    path = path[: match.start()] + path[match.end() :]
        if found:
            best = max(found, key=lambda match: "step" in match["word"].lower())
            unit = re.sub("^iter$", "iteration", best["word"].lower()) + "s"
            if "step" in unit or best["size"] or float(best["number"]) >= _LEAST_STEPS:
                unit = "frames" if unit == "frames" else "steps"
            elif unit not in ("frames", "iterations", "epochs", "updates", "episodes"):
                unit = "checkpoints"
            marked[run] = _at_step(run, "/".join((*run.origin[:-3], path)), best, unit)
    # One number alone shows no curve, so it stays part of the name unless others in its place do.
    steps = collections.defaultdict(set)
    for run in marked.values():
        steps[run.origin, run.game].add(run.checkpoint)
    curves = {origin[-1] for (origin, _), found in steps.items() if len(found) > 1}
    return {old: new for old, new in marked.items() if new.origin[-1] in curves}


def _bare(results: list[Run], numbered: str, warnings: list[str]) -> dict[Run, Run]:
    """The checkpoints of one folder whose names differ only in a number that is a step."""
    families = collections.defaultdict(list)
    for run in results if numbered != "runs" else ():
        name = run.origin[-1][:255]
        for match in _BARE.finditer(name):
            if not _NOT_A_STEP.search(name[: match.start()]) and not _TIME.fullmatch(match[0]):
                path = "/".join((*run.origin[:-1], name[: match.start()] + name[match.end() :]))
                families[path, run.game, run.agent].append((run, match))
    marked: dict[Run, Run] = {}
    for (path, _, label), family in families.items():
        at_steps = {run: _at_step(run, path, match, "steps") for run, match in family}
        steps = sorted({run.checkpoint[0] for run in at_steps.values() if run.checkpoint})
        if len(steps) < 2:
            continue
        if numbered == "steps" or all(step >= _LEAST_STEPS or not step for step in steps):
            marked |= at_steps
            continue
        names = listing(dict.fromkeys(run.origin[-1] for run in at_steps), 3)
        # Without a label they are separate agents, which claims nothing.
        require(
            not label or (steps[0] <= 1 and steps[-1] - steps[0] == len(steps) - 1),
            f"{names} could be training runs, or checkpoints of one; say --numbered runs or "
            "--numbered steps",
        )
        warnings.append(
            f"{names} count as separate {'training runs' if label else 'agents'}. If they are "
            "checkpoints of one run, say --numbered steps."
        )
    return marked


def _home(run: Run) -> tuple[str, ...]:
    """The folder of a checkpoint's training run."""
    folder = tuple(part for part in run.origin[:-1] if part.strip("/"))
    return folder[:-1] if folder and folder[-1].lower() in _FOLDERS else folder


def _mark_stages(runs: list[Run]) -> list[Run]:
    """Keep `best_model.zip` apart from the checkpoints beside it, even under one label."""
    folders = collections.defaultdict(list)
    for run in (run for run in runs if run.episode_ids):
        folders[_home(run), run.game, run.agent].append(run)
    changed: dict[Run, Run] = {}
    for (_, _, label), found in folders.items():
        curve = {run.identity: run for run in found if run.checkpoint}
        names = {run: re.sub(r"\d+", "", run.origin[-1]) for run in found}
        staged = len(set(names.values())) > 1 and (curve or any(map(_STAGE.search, names.values())))
        for run in (run for run in found if not run.checkpoint):
            if twin := curve.get(run.identity):  # Such as the copy of the last milestone.
                changed[run] = dataclasses.replace(
                    run, origin=twin.origin, checkpoint=twin.checkpoint
                )
            elif label and staged:
                stage = names[run].partition(".")[0] if _STAGE.search(names[run]) else "final"
                settings = run.settings | {"checkpoint": stage}
                changed[run] = dataclasses.replace(run, settings=settings)
    return [changed.get(run, run) for run in runs]


def _without_evaluated_training(runs: list[Run]) -> tuple[list[Run], list[str]]:
    """A training folder and an evaluation of its checkpoints are the same run."""
    trained = {tuple(run.origin[1:]): run for run in runs if run.folder and not run.episode_ids}
    replaced, kept = dict[Run, None](), []
    for run in runs:
        if run.episode_ids and (training := trained.get(_home(run))):
            replaced[training] = None
            if run.origin[-1] == "agent.safetensors":
                run = dataclasses.replace(run, curves=training.curves, biases=training.biases)
        kept.append(run)
    warnings = [
        f"The score of the training run {run.source} is taken from the evaluations of its "
        "checkpoints."
        for run in replaced
    ]
    return [run for run in kept if run not in replaced], warnings


def join_checkpoints(cell: list[Run]) -> list[Run]:
    """Of one agent's runs on a game, make each run's checkpoints one: the last, with a curve."""
    lineages = collections.defaultdict(list)
    for run in cell:
        lineages[run.origin if run.checkpoint else id(run)].append(run)
    return [_joined(runs) if runs[0].checkpoint else runs[0] for runs in lineages.values()]


def _joined(runs: list[Run]) -> Run:
    runs = sorted(runs, key=lambda run: run.checkpoint or ())
    steps, units = zip(*(run.checkpoint for run in runs if run.checkpoint), strict=True)
    episodes = [run.episodes for run in runs if run.episodes is not None]
    curve = Curve(
        steps=np.array(steps),
        rows=np.concatenate(episodes),
        starts=np.cumsum([0, *map(len, episodes)]),
        unit=units[-1],
        played=True,
    )
    biases, warnings = [], list(runs[-1].warnings)
    for step, run in zip(steps, runs, strict=True):
        try:
            if run.folder and (found := value_bias(load_result(run.folder))):
                biases.append({"step": step, **found})
        except (ValueError, OSError) as error:
            warnings.append(f"the value bias at step {step:,.0f} is left out: {error}")
    return dataclasses.replace(
        runs[-1],
        curves=(curve,),
        biases=tuple(biases),
        warnings=tuple(warnings),
        readings=tuple(
            source._replace(read_as=f"{source.read_as}; {_CURVE_RULE}")
            for source in dict.fromkeys(source for run in runs for source in run.readings)
        ),
    )
