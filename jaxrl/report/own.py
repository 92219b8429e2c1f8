"""Read jaxrl's own results and training runs."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files, stats
from jaxrl.atari.games import resolve_game
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.stored_rules import without_corrections
from jaxrl.data import result as stored
from jaxrl.errors import InputError, require
from jaxrl.report.runs import Curve
from jaxrl.report.tidy import Reading, tidy
from jaxrl.settings import from_plain, to_plain
from jaxrl.stats.sample import t_critical
from jaxrl.training import logs

_TRAINING_SCORE, _MILESTONE_SCORE = "Performance/train", "Performance/milestone"


def read_result(folder: Path) -> Reading:
    """The episodes of one evaluation."""
    result = stored.load_result(folder)
    setup, scores = result.setup, result.scores
    audit = result.summary.get("audit", {})
    cautions = audit.get("warnings", ())
    facts = {
        "folder": folder,
        "origin": _origin(result),
        "identity": f"weights {setup.agent_sha256[:16]}",
        "protocol": to_plain(setup.protocol),
        "settings": {
            "temperature": setup.temperature,
            "epsilon": setup.epsilon,
            "precision": setup.precision,
            **to_plain(without_corrections(setup.recipe)),
        },
        "episode_ids": tuple((setup.seed, index) for index in range(len(scores))),
        "truncated": any(row.get("truncated") for row in result.summary["episodes"]),
        "warnings": (*result.warnings, *(f"in its audit: {text}" for text in cautions)),
        "audit": audit,
        "plots": tuple(sorted(folder.glob("[!.]*.png"))),
    }
    return Reading(
        points=tidy(game=setup.game, episode=np.arange(len(scores)), score=scores),
        place=str(folder),
        read_as="jaxrl results; agents are named after their checkpoints",
        facts=facts,
    )


def _origin(result: stored.Result) -> tuple[str, ...]:
    """The checkpoint's path, or else the name its author gave the agent, or else the folder."""
    agent = result.summary.get("agent")
    for field in ("source", "name"):
        text = agent.get(field) if isinstance(agent, dict) else None
        if isinstance(text, str) and text not in ("", "agent"):
            return Path(text[:4096]).parts
    return result.folder.resolve().parts


def is_training_run(folder: Path) -> bool:
    """Whether `jaxrl train` wrote this folder. The studies' folders have no protocol."""
    if not ((folder / logs.LOG_NAME).is_file() and (folder / stored.SETTINGS).is_file()):
        return False
    try:
        return {"game", "protocol"} <= files.read_json(folder / stored.SETTINGS).keys()
    except ValueError:
        return True  # Reading it will say what is wrong.


def read_training_run(folder: Path) -> Reading:
    """The scores of a run's milestones, or of its training games if none was scored."""
    try:
        return _read_training_run(folder)
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{folder} is a damaged training run") from None


def _read_training_run(folder: Path) -> Reading:
    settings = files.read_json(folder / stored.SETTINGS)
    files.check_format(settings.get("format"), logs.FORMAT, folder / stored.SETTINGS)
    require(settings["game"], "it was not trained on an Atari game")
    game, log = resolve_game(settings["game"]), logs.read_log(folder)
    milestones = _milestones(folder, log)
    rows = [(row["step"], row.get(_TRAINING_SCORE)) for row in log]
    played = np.array([row for row in rows if row[1] is not None], float)
    protocol = to_plain(from_plain(Protocol, settings["protocol"]))
    facts: dict[str, Any] = {
        "folder": folder,
        "origin": folder.resolve().parts,
        "protocol": protocol,
        "settings": {k: v for k, v in settings.items() if k not in ("game", "protocol", "seed")},
    }
    if not milestones:
        require(len(played), "it has scored no milestone and finished no game yet")
        facts["protocol"] = protocol | {"episodes": "training"}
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


def _milestones(folder: Path, log: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The scored milestones. A run that is still going has its latest only in the log."""
    found = {
        row["step"]: {"step": row["step"], "mean": row[_MILESTONE_SCORE]}
        for row in log
        if row.get(_MILESTONE_SCORE) is not None
    }
    if (folder / stored.SUMMARY).is_file():
        rows = files.read_json(folder / stored.SUMMARY)["milestones"]
        found |= {row["step"]: row for row in rows if row["samples"]}
    return [found[step] for step in sorted(found)]


def _margin(milestone: dict[str, Any]) -> float:
    if milestone.get("stderr") is None:
        return np.nan
    return t_critical(max(from_plain(int, milestone["samples"]) - 1, 1)) * milestone["stderr"]
