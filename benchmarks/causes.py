"""Whether a diagnosis's claims hold: python -m benchmarks.causes FOLDER [CASE...]

It plants weaknesses and looks for them with the default settings, shuffles the labels of unplanted
agents, tries reported rescues on further seeds, and compares agents. Each case's row is kept in
FOLDER, so the same command resumes. The control agents are rl-zoo's, from the reference data.
"""

import argparse
import dataclasses
import fnmatch
import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import jaxrl
from benchmarks import plants
from jaxrl import Agent, files
from jaxrl.audit.failures import Failure, Stakes
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes import conditions
from jaxrl.diagnosis.causes.search import causes_in, default_trials
from jaxrl.diagnosis.causes.survey import Survey, take_survey
from jaxrl.diagnosis.controls import as_actions
from jaxrl.diagnosis.rescue import Rescue
from jaxrl.diagnosis.settings import DEFAULT_SAMPLES
from jaxrl.diagnosis.survival import try_rescues
from jaxrl.evaluation.plan import plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.terminal import format_table

CONTROL = Path(os.environ.get("JAXRL_REFERENCE_DATA", "../shared/data")) / "control"
FAULTS = {"action", "delay", "blind_spot", "stall"}
MAX_STEPS = 6000  # Only a stalled game is this long.
SHUFFLES, FURTHER_SEEDS = 60, 32
Row = dict[str, Any]


@functools.cache
def load(name: str) -> Agent:
    sources = {"hopper": CONTROL / "sac_hopper", "lander": CONTROL / "ppo_lunarlander"}
    return (
        plants.freeway()
        if name == "freeway"
        else jaxrl.load_agent(sources.get(name, f"demo-{name}"))
    )


def seek(
    base: str, plant: Callable[[Agent], Agent] | None = None, kind: str = "", mark: Any = ""
) -> Row:
    """A cause of this kind must have `mark` in its text, or match it as a span of steps."""
    agent = plant(load(base)) if plant else load(base)
    plan = plan_evaluation(agent, EvaluationSettings(samples=DEFAULT_SAMPLES, max_steps=MAX_STEPS))
    with Engine(Execution()) as engine, evaluated(plan, engine, None, progress=False) as result:
        player = Brancher.of(plan, engine, Stakes.of(result.episodes, plan.setup.env))
        survey = take_survey(plan, player, default_trials(result.lengths), result.episodes)
        found = causes_in(survey, plan, player)
    causes = [each.cause for each in found.found]
    row: Row = {"score": result.mean, "texts": [f"{c.kind}: {c.text}" for c in causes]}
    row["repairs"] = found.repairs
    if not plant:
        alarms = sum(_shuffled(survey, seed) for seed in range(SHUFFLES if survey.failures else 0))
        note = f"{alarms} of {SHUFFLES} shuffles gave a condition" if survey.failures else ""
        return row | {"passed": not FAULTS & {cause.kind for cause in causes}, "note": note}
    if kind == "condition":
        match = _best_match(survey, *mark)
        return row | {"passed": match >= 0.5, "note": f"correlation {match:.2f}"}
    return row | {"passed": any(cause.kind == kind and mark in cause.text for cause in causes)}


def _confirmed(survey: Survey) -> list[conditions.Condition]:
    proposed = conditions.propose(survey, survey.events_of(survey.finding))
    return [
        each
        for each, _ in conditions.confirm(survey, survey.events_of(survey.confirming), proposed)
    ]


def _shuffled(survey: Survey, seed: int) -> bool:
    events = dataclasses.replace(
        survey.events, failed=np.random.default_rng(seed).permutation(survey.events.failed)
    )
    return bool(_confirmed(dataclasses.replace(survey, events=events)))


def _best_match(survey: Survey, start: int, stop: int) -> float:
    """The highest correlation of a confirmed condition with threats soon after random play."""
    steps = survey.events.steps
    planted = (steps >= start + survey.lag // 2) & (steps < stop + 2 * survey.lag)
    inside = conditions.holds(_confirmed(survey), survey.events, survey)
    return max((float(np.corrcoef(each, planted)[0, 1]) for each in inside), default=0.0)


def rescues(name: str, folder: Path) -> Row:
    """Of the rescues that a default diagnosis reports, how many gain on further seeds."""
    diagnosis = jaxrl.diagnose(name, folder / name, trials=0, clips=0, robustness=0)
    found = {
        Failure(row["episode"], row["step"], row["kind"], 0): Rescue(
            row["last_chance"], row["hold"], as_actions(row["rescue"]), 0
        )
        for row in diagnosis.failures
        if row["rescue"]
    }
    plan = plan_evaluation(jaxrl.load_agent(name), EvaluationSettings(samples=DEFAULT_SAMPLES))
    with Engine(Execution()) as engine:
        player = Brancher.of(plan, engine, Stakes.of(diagnosis.episodes, plan.setup.env))
        player.study(dict(enumerate(diagnosis.episodes)))
        trials = try_rescues(found, player, seeds=FURTHER_SEEDS, purpose=99).values()
    again = sum(trial.survived > trial.survived_otherwise for trial in trials)
    note = f"{again} of {len(found)} rescues, for {len(diagnosis.failures)} failures, gain again"
    return {"score": diagnosis.mean, "passed": again >= 0.9 * len(found), "note": note, "texts": []}


def compare(base: str, span: tuple[int, int] | None, folder: Path) -> Row:
    """An agent against itself, or against a copy that plays a span of steps at random."""
    other = plants.erratic(load(base), *span) if span else load(base)
    found = jaxrl.compare(load(base), other, folder / f"compare-{base}-{bool(span)}")
    rows, (low, high) = found.parts.conditions, found.parts.difference_ci95 or (0, 0)
    passed = not rows and low <= 0 <= high
    if span:
        passed = any(
            r.safer == "first"
            and r.feature == "step"
            and (r.low or 0) < span[1]
            and (r.high or np.inf) > span[0]
            for r in rows
        )
    return {"score": found.second.mean, "passed": passed, "texts": repr(found).splitlines()}


def cases(folder: Path) -> dict[str, Callable[[], Row]]:
    def planted(base: str, kind: str, mark: Any, plant: Any, *arguments: Any) -> Callable[[], Row]:
        return lambda: seek(base, lambda agent: plant(agent, *arguments), kind, mark)

    def erratic(base: str, *span: int) -> Callable[[], Row]:
        return planted(base, "condition", span, plants.erratic, *span)

    return {
        **{
            f"{base}-unplanted": functools.partial(seek, base)
            for base in ("breakout", "pong", "freeway", "lander", "hopper")
        },
        "breakout-masked-left": planted("breakout", "action", "LEFT", plants.shunning, [3]),
        "breakout-blind-patch": planted(
            "breakout", "blind_spot", "left", plants.blind, np.s_[:, 30:42, 4:19]
        ),
        "breakout-random-span": erratic("breakout", 150, 300),
        "breakout-delay-2": planted("breakout", "delay", "", plants.delayed, 2),
        "breakout-stale-picture": planted("breakout", "delay", "", plants.stale),
        "breakout-never-serves": planted("breakout", "stall", "FIRE", plants.shunning, [1]),
        "pong-seldom-down": planted("pong", "action", "down", plants.shunning, [3, 5], 8.0),
        "pong-blind-patch": planted(
            "pong", "blind_spot", "upper", plants.blind, np.s_[:, 8:21, 25:39], 87
        ),
        "pong-random-span": erratic("pong", 600, 900),
        "pong-delay-3": planted("pong", "delay", "", plants.delayed, 3),
        "freeway-seldom-up": planted("freeway", "action", "UP", plants.shunning, [1], 6.0),
        "freeway-stands-still": planted("freeway", "stall", "UP", plants.idle, 600),
        "lander-no-main-engine": planted(
            "lander", "action", "main engine", plants.shunning, [2], 30.0
        ),
        "lander-dead-sensor": planted("lander", "blind_spot", "y velocity", plants.blind, 3),
        "lander-random-span": erratic("lander", 100, 160),
        "lander-delay-4": planted("lander", "delay", "", plants.delayed, 4),
        "hopper-weak-foot": planted("hopper", "action", "foot", plants.weak, 2, 0.05),
        "hopper-dead-leg": planted("hopper", "action", "leg", plants.weak, 1, 0.0),
        "hopper-dead-sensor": planted(
            "hopper", "blind_spot", "torso angular velocity", plants.blind, 7
        ),
        "hopper-random-span": erratic("hopper", 150, 165),
        "hopper-delay-3": planted("hopper", "delay", "", plants.delayed, 3),
        "hopper-stands-still": planted("hopper", "stall", "", plants.standing),
        "rescues-breakout": lambda: rescues("demo-breakout", folder),
        "rescues-pong": lambda: rescues("demo-pong", folder),
        "compare-regression": lambda: compare("breakout", (150, 300), folder),
        "compare-itself": lambda: compare("breakout", None, folder),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], metavar="CASE", help="Such as pong-*."
    )
    args, table = parser.parse_args(), []
    every = cases(args.folder)
    for name in dict.fromkeys(
        n for pattern in args.patterns for n in fnmatch.filter(every, pattern)
    ):
        path, started = args.folder / f"{name}.json", time.process_time()
        if not path.exists():
            files.write_json(path, every[name]() | {"seconds": time.process_time() - started})
        row = files.read_json(path)
        cells = [
            name,
            "yes" if row["passed"] else "NO",
            f"{row['score']:.1f}",
            f"{row['seconds']:.0f}",
            row.get("note", ""),
        ]
        table.append(cells)
        print("\n  ".join([" ".join(cells), *row["texts"]]), flush=True)
    print(format_table(["case", "as wanted", "score", "CPU s", ""], table, left=(0, 1, 4)))


if __name__ == "__main__":
    main()
