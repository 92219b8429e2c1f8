"""Read jaxrl's own results and training runs."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files, own_code, stats
from jaxrl.data import format_1
from jaxrl.data.result import Result, load_result
from jaxrl.data.setup import SETTINGS
from jaxrl.data.summary import SUMMARY
from jaxrl.envs import EnvSpec
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.gym import GymSpec
from jaxrl.envs.procgen import ProcgenSpec
from jaxrl.errors import InputError, require
from jaxrl.report.runs import STANDARD, Curve
from jaxrl.report.tidy import Reading, tidy
from jaxrl.settings import from_plain, to_plain
from jaxrl.stats.sample import t_critical
from jaxrl.training import logs
from jaxrl.training.plan import read_plan

_NO_SETTING = ("steps", "protocol", "recipe", "seed")
_TRAINING_SCORE, _MILESTONE_SCORE = "Performance/train", "Performance/milestone"


def read_result(folder: Path) -> Reading:
    """The episodes of one evaluation."""
    result = load_result(folder)
    setup, scores = result.setup, result.scores
    audit = result.summary.get("audit", {})
    cut_short = not setup.env.ends_at_limit or any("by a cap" in text for text in result.warnings)
    cautions = audit.get("warnings", ())
    facts = {
        "folder": folder,
        "origin": _origin(result),
        "identity": f"weights {setup.agent_sha256[:16]}",
        "protocol": _rules(setup.env),
        "settings": {
            "temperature": setup.temperature,
            "epsilon": setup.epsilon,
            "precision": setup.precision,
            **_pixels(setup.env),
        },
        "episode_ids": tuple((setup.seed, index) for index in range(len(scores))),
        "truncated": any(row.truncated for row in result.parts.scores.episodes) and cut_short,
        "warnings": (*result.warnings, *(f"in its audit: {text}" for text in cautions)),
        "audit": audit,
        "plots": tuple(sorted(folder.glob("[!.]*.png"))),
    }
    return Reading(
        points=tidy(game=setup.env.id, episode=np.arange(len(scores)), score=scores),
        place=str(folder),
        read_as="jaxrl results; agents are named after their checkpoints",
        facts=facts,
    )


def _rules(env: EnvSpec) -> dict[str, Any]:
    """Whether wraps were corrected sets no runs apart: a result that had one says so itself."""
    if isinstance(env, AtariSpec):
        return to_plain(env.protocol) | {"correct_score_wraps": True}
    if isinstance(env, ProcgenSpec):
        return {"name": env.rules, "difficulty": env.difficulty}
    return {"name": STANDARD if isinstance(env, GymSpec) and env.is_standard else env.rules}


def _pixels(env: EnvSpec) -> dict[str, Any]:
    """Less what makes no difference to the pictures of the 57 standard games."""
    if not isinstance(env, AtariSpec):
        return {}
    rows = None if env.recipe.rows == (0, 210) else env.recipe.rows
    return to_plain(env.seen_as(rows=rows, odd_greys=False).recipe)


def _origin(result: Result) -> tuple[str, ...]:
    """The checkpoint's path, or else the name its author gave the agent, or else the folder."""
    agent = result.parts.played.agent
    if own_code.is_reference(agent.source or ""):
        file, function = own_code.split_reference(str(agent.source))
        # Of `make_agent` or `make_dqn`, only what tells one function from another is kept.
        words = re.sub(r"(?i)(?<![a-z])(make|load|build|create|get|agent)(?![a-z])", "", function)
        parts = Path(file).with_suffix("").parts
        if agent.name != parts[-1]:  # Its author named it.
            return *parts, words.strip(":_"), agent.name
        return *parts, words.strip(":_") or "agent"
    for text in (agent.source, agent.name):
        if text and text != "agent":
            return Path(text[:4096]).parts
    return result.folder.resolve().parts


def is_training_run(folder: Path) -> bool:
    """Whether `jaxrl train` wrote this folder. The studies' folders have other settings."""
    if not ((folder / logs.LOG_NAME).is_file() and (folder / SETTINGS).is_file()):
        return False
    try:
        keys = format_1.upgraded(files.read_json(folder / SETTINGS)).keys()
        return {"env", "rollout_steps", "tvf"} <= keys
    except ValueError:
        return True  # Reading it will say what is wrong.


def read_training_run(folder: Path) -> Reading:
    """The scores of a run's milestones, or of its training games if none was scored."""
    try:
        return _read_training_run(folder)
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{folder} is a damaged training run") from None


def _read_training_run(folder: Path) -> Reading:
    plan = read_plan(folder)
    if plan is None or plan.env is None:
        raise InputError("it was trained on lanes of the user's own, which have no name")
    env, settings = plan.env, vars(plan.settings)
    game, log = env.id, logs.read_log(folder)
    milestones = _milestones(folder, log)
    rows = [(row["step"], row.get(_TRAINING_SCORE)) for row in log]
    played = np.array([row for row in rows if row[1] is not None], float)
    protocol = _rules(env)
    facts: dict[str, Any] = {
        "folder": folder,
        "origin": folder.resolve().parts,
        "protocol": protocol,
        "settings": {k: v for k, v in settings.items() if k not in _NO_SETTING} | _pixels(env),
    }
    if not milestones:
        require(len(played), "it has scored no milestone and finished no game yet")
        return Reading(
            points=tidy(game=game, step=played[:, 0], score=played[:, 1]),
            place=str(folder),
            read_as="jaxrl training runs with no scored milestone; a run's score is the mean of "
            "its training games over the last tenth of its steps",
            training=True,
            window=int((played[:, 0] >= 0.9 * played[-1, 0]).sum()),
            facts=facts,
        )

    if len(played):
        facts["curves"] = (Curve.of_training(*played.T),)
    last = milestones[-1]
    facts["warnings"] = from_plain(tuple[str, ...], last.get("warnings", []))
    facts["truncated"] = any("truncated by a cap" in text for text in facts["warnings"])
    facts["biases"] = tuple(
        {"step": row["step"], **to_plain(from_plain(_Bias, row["value_bias"]))}
        for row in milestones
        if row.get("value_bias")
    )
    read_as = "jaxrl training runs; the last scored milestone gives a run's score"
    steps, means = np.array([(row["step"], row["mean"]) for row in milestones], float).T
    if all(row.get("scores") for row in milestones):
        scores = [from_plain(tuple[float, ...], row["scores"]) for row in milestones]
        step = np.repeat(steps, list(map(len, scores)))
        points = tidy(game=game, step=step, episode=range(len(step)), score=np.concatenate(scores))
        return Reading(points=points, place=str(folder), read_as=read_as, facts=facts)

    margins = np.array([_margin(row) for row in milestones])
    if margins[-1] >= 0:
        ends = float(means[-1] - margins[-1]), float(means[-1] + margins[-1])
        facts["spread"] = stats.SampleMean(last["mean"], last["stderr"], ends, last["samples"])
    return Reading(
        points=tidy(game=game, step=steps, score=means),
        place=str(folder),
        read_as=read_as,
        left_out=("unrecorded value bias, which `sweep --values` over the milestones gives",),
        margins=margins,
        facts=facts,
    )


@dataclasses.dataclass(frozen=True)
class _Bias:
    bias: float
    ci95: tuple[float, float] | None
    predicted: float | None = None
    true: float | None = None


def _milestones(folder: Path, log: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The scored milestones. A run that is still going has its latest only in the log."""
    found = {
        row["step"]: {"step": row["step"], "mean": row[_MILESTONE_SCORE]}
        for row in log
        if row.get(_MILESTONE_SCORE) is not None
    }
    if (folder / SUMMARY).is_file():
        rows = files.read_json(folder / SUMMARY)["milestones"]
        found |= {row["step"]: row for row in rows if row["samples"]}
    return [found[step] for step in sorted(found)]


def _margin(milestone: dict[str, Any]) -> float:
    if milestone.get("stderr") is None:
        return np.nan
    return t_critical(max(from_plain(int, milestone["samples"]) - 1, 1)) * milestone["stderr"]
