"""`jaxrl experiment NAME OUTPUT`"""

import argparse
import importlib
import json
import sys
from pathlib import Path
from typing import NamedTuple

from jaxrl.cli import flags
from jaxrl.cli.parser import add_commands, add_settings, given_settings
from jaxrl.studies.experiment import FIGURE, TABLE, Design
from jaxrl.studies.imitation.config import ConfusionDesign
from jaxrl.studies.shift.config import PlanningDesign
from jaxrl.studies.tvf.config import LateRewardDesign, RediscountDesign, ScoreDesign
from jaxrl.studies.voting.config import FrequencyDesign


class _Experiment(NamedTuple):
    question: str
    design: type[Design]
    module: str  # Under `jaxrl.studies`, with `run(output, design, progress=)`.


_EXPERIMENTS = {
    "tvf": _Experiment("Do truncated value heads change PPO's score?", ScoreDesign, "tvf.scores"),
    "late-rewards": _Experiment(
        "Do truncated heads help where rewards come late?", LateRewardDesign, "tvf.scores"
    ),
    "rediscounting": _Experiment(
        "Are rediscounted heads as true as a value fitted for the discount?",
        RediscountDesign,
        "tvf.rediscounting",
    ),
    "confusion": _Experiment(
        "Is a clone confused once its expert repeats itself?",
        ConfusionDesign,
        "imitation.confusion",
    ),
    "planning": _Experiment(
        "Does planning help under shift, and does a bottleneck?",
        PlanningDesign,
        "shift.planning.experiment",
    ),
    "voting": _Experiment(
        "How often does Nash voting compromise?", FrequencyDesign, "voting.frequencies"
    ),
}


def configure(parser: argparse.ArgumentParser) -> None:
    commands = add_commands(parser, **{name: each.question for name, each in _EXPERIMENTS.items()})
    for command, experiment in zip(commands, _EXPERIMENTS.values(), strict=True):
        command.add_argument(
            "output", metavar="OUTPUT", help="A new folder, or one to resume or to add seeds to."
        )
        command.add_argument("--json", action="store_true", help="Print the summary as JSON.")
        group = command.add_argument_group("design", experiment.design.__doc__)
        add_settings(group, experiment.design)


def run(args: argparse.Namespace) -> None:
    experiment, folder = _EXPERIMENTS[args.command], Path(args.output).expanduser()
    flags.check_output_folder(args.output)
    design = experiment.design(**given_settings(args, experiment.design))
    module = importlib.import_module(f"jaxrl.studies.{experiment.module}")
    summary = module.run(folder, design, progress=True)
    print(json.dumps(summary) if args.json else (folder / TABLE).read_text("utf-8").rstrip())
    print(f"Wrote {folder / TABLE} and {folder / FIGURE}", file=sys.stderr)
