"""`jaxrl compare CHECKPOINT CHECKPOINT OUTPUT`"""

import argparse
import contextlib
import dataclasses
import json
import sys

from jaxrl.cli import flags
from jaxrl.cli.agent_flags import agent_from
from jaxrl.cli.diagnose import print_items
from jaxrl.cli.parser import add_settings, given_settings
from jaxrl.diagnosis.comparing.settings import ComparisonSettings
from jaxrl.errors import require


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CHECKPOINT CHECKPOINT OUTPUT [flags]"
    add = parser.add_argument
    add(
        "first",
        metavar="CHECKPOINT",
        help="Anything that `evaluate` takes. Both play by its rules.",
    )
    add(
        "second", metavar="CHECKPOINT", help="Another agent, or another checkpoint of the same run."
    )
    add("output", metavar="OUTPUT", help="A folder for both results and the page, or to resume.")
    add_settings(parser, ComparisonSettings)
    add("--json", action="store_true", help="Print only the summary, as JSON.")
    flags.add_play(parser)


def run(args: argparse.Namespace) -> None:
    from jaxrl.diagnosis.comparing.run import compare
    from jaxrl.evaluation.summary import notes_on

    require(args.first and args.second and args.output, "CHECKPOINT and OUTPUT cannot be empty")
    flags.check_output_folder(args.output)
    names = args.name.split(",") if args.name else None
    require(not names or len(names) == 2, "--name takes two names here, as in --name old,new")
    execution = flags.machine_from(args)
    with contextlib.redirect_stdout(sys.stderr):  # A user's environment may print.
        agents = [agent_from(args, checkpoint) for checkpoint in (args.first, args.second)]
        keywords = flags.play_keywords(args, agents[0])
        if names:
            agents = [
                dataclasses.replace(a, name=n.strip()) for a, n in zip(agents, names, strict=True)
            ]
        for agent in agents:
            for note in notes_on(agent):
                print(f"{agent.name}: {note}")
        comparison = compare(
            agents[0],
            agents[1],
            args.output,
            device=execution.device,
            workers=execution.workers,
            envs=execution.envs,
            progress=True,
            **given_settings(args, ComparisonSettings),
            **keywords,
        )
    if args.json:
        print(json.dumps(comparison.summary))
        return
    summary = comparison.parts
    print(f"{' against '.join(summary.names)} on {summary.game}, seed {summary.seed}")
    print_items(repr(comparison).splitlines())
    print_items(summary.warnings, "Warning: ")
    print(f"\nWrote {comparison.page}")
