"""jaxrl shift {train,evaluate,plot}"""

import argparse
import dataclasses
import json
import os
import sys
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.cli import flags
from jaxrl.cli.parser import add_commands, add_settings, given_settings, one_of, typed
from jaxrl.errors import require
from jaxrl.settings import as_text
from jaxrl.studies.shift.config import PRESETS, Config
from jaxrl.studies.shift.family import DIFFICULTIES, Family
from jaxrl.studies.shift.results import Evaluation, is_evaluation


def configure(parser: argparse.ArgumentParser) -> None:
    train, evaluate, plot = add_commands(
        parser,
        train="Train the DQN baseline on random lava worlds, then evaluate it.",
        evaluate="Score an agent on new worlds, unshifted and shifted.",
        plot="Tabulate and draw learning curves, scores, Q-values and failures.",
    )
    train.add_argument(
        "output",
        metavar="OUTPUT",
        nargs="?",
        default="runs",
        help="The run goes in OUTPUT/game/method/tags/seed. Default: runs.",
    )
    train.add_argument(
        "--preset",
        **one_of(PRESETS),
        default="cpu",
        help="cpu (the default) takes minutes; paper is the published setup, for an accelerator.",
    )
    train.add_argument(
        "--seed", type=typed(int), help="Default: a random one. Repeat a seed to resume its run."
    )
    train.add_argument("--comment", default="", help="Starts the run's tags.")

    evaluate.add_argument(
        "checkpoint",
        metavar="CHECKPOINT",
        help="A run's folder, a checkpoint, FILE.py:FUNCTION, or random.",
    )
    evaluate.add_argument("output", metavar="OUTPUT", nargs="?", help="A .json file, for plot.")
    evaluate.add_argument("--seed", type=typed(int), default=1, help="Picks worlds. Default: 1.")
    evaluate.add_argument(
        "--difficulties",
        type=typed(tuple[float, ...]),
        default=DIFFICULTIES,
        metavar="X,...",
        help=f"Shares of lava in the transposed worlds. Default: {as_text(DIFFICULTIES)}.",
    )
    for flag, text in (("--temperature", "0 is greedy."), ("--epsilon", "Share of random moves.")):
        evaluate.add_argument(flag, type=typed(float), help=f"{text} Default: the agent's own.")

    for each, note in ((train, None), (evaluate, "An agent's own replace the defaults shown.")):
        each.add_argument(
            "--samples", type=typed(int), default=1000, help="Worlds of each kind. Default: 1000."
        )
        each.add_argument("--json", action="store_true", help="Print the summary as JSON.")
        add_settings(each.add_argument_group("worlds of the training kind", note), Family)
    add_settings(train.add_argument_group("learner"), Config, presets=PRESETS)

    plot.add_argument(
        "runs", metavar="RUN", nargs="+", help="A folder with runs in it, or an evaluation's file."
    )
    plot.add_argument("--output", default="shift-plots", help="A folder. Default: shift-plots.")


def run(args: argparse.Namespace) -> None:
    {"train": _train, "evaluate": _evaluate, "plot": _plot}[args.command](args)


def _train(args: argparse.Namespace) -> None:
    flags.check_output_folder(args.output)
    family = Family(**given_settings(args, Family))
    config = dataclasses.replace(PRESETS[args.preset], **given_settings(args, Config))
    from jaxrl.studies.shift.training import train

    options = {"seed": args.seed, "comment": args.comment, "samples": args.samples}
    folder, evaluation = train(family, config, args.output, **options, progress=True)
    _show(evaluation, args, folder=str(folder))
    print(f"Saved in {folder}", file=sys.stderr)


def _evaluate(args: argparse.Namespace) -> None:
    require(
        args.output is None or Path(args.output).suffix.lower() == ".json",
        f"OUTPUT must end in .json, got {args.output}",
    )
    if args.output and os.path.lexists(args.output):
        files.check_writable(Path(args.output), is_evaluation)
    from jaxrl.studies.shift import agents
    from jaxrl.studies.shift.evaluation import evaluate

    agent, family = agents.load(args.checkpoint, given_settings(args, Family))
    rule = {k: v for k in ("temperature", "epsilon") if (v := getattr(args, k)) is not None}
    options = {"seed": args.seed, "samples": args.samples, "difficulties": args.difficulties}
    evaluation = evaluate(dataclasses.replace(agent, **rule), family, **options, progress=True)
    _show(evaluation, args)
    if args.output:
        files.write_json(args.output, evaluation)


def _show(evaluation: Evaluation, args: argparse.Namespace, **extra: Any) -> None:
    print(json.dumps(evaluation.summary() | extra) if args.json else evaluation)


def _plot(args: argparse.Namespace) -> None:
    from jaxrl.studies.shift import runs

    groups = runs.find_runs(args.runs)
    print(runs.table(groups))
    from jaxrl.studies.shift.plots import plot

    for path in plot(groups, args.output):
        print(f"Wrote {path}", file=sys.stderr)
