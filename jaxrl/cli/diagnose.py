"""`python -m jaxrl diagnose CHECKPOINT|RESULT OUTPUT`"""

import argparse
import json
import textwrap

from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.cli import flags
from jaxrl.cli.parser import add_settings, given_settings, typed
from jaxrl.diagnosis.settings import DEFAULT_SAMPLES, DiagnosisSettings
from jaxrl.errors import require
from jaxrl.terminal import format_table

_WORST_SHOWN = 6


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CHECKPOINT|RESULT OUTPUT [flags]"
    whole, number = typed(int), typed(float)
    add = parser.add_argument
    add(
        "subject",
        metavar="CHECKPOINT|RESULT",
        help="Anything that `evaluate` takes, such as demo-breakout, or the folder that it wrote.",
    )
    add("output", metavar="OUTPUT", help="A folder for the result and its page, or to resume.")
    add("--agent", metavar="CHECKPOINT", help="A RESULT's weights, if it cannot find them safely.")
    add(
        "--samples",
        type=whole,
        metavar="N",
        help=f"Episodes. Default: {DEFAULT_SAMPLES}, or all that are stored.",
    )
    add_settings(parser, DiagnosisSettings)
    add("--json", action="store_true", help="Print only the summary, as JSON.")

    add = parser.add_argument_group("how a CHECKPOINT plays, as in `evaluate`").add_argument
    add("--seed", type=whole, metavar="N", help="Default: 1.")
    add("--game", help="Any spelling. Needed where the checkpoint does not name one.")
    add("--protocol", metavar="NAME", help=f"{', '.join(PROTOCOLS)}. Default: the agent's own.")
    add("--temperature", type=number, metavar="X", help="1 samples, 0 is greedy; from -1 up.")
    add("--epsilon", type=number, metavar="X", help="The chance of a uniformly random action.")
    add(
        "--max-frames",
        dest="max_steps",
        type=whole,
        metavar="N",
        help="Cut episodes off after this many agent STEPS.",
    )
    add("--precision", choices=("float32", "bfloat16"), help="Default: float32.")
    flags.add_machine(parser)
    rules = parser.add_argument_group("rules (each overrides the protocol's own)")
    add_settings(rules, Protocol, defaults=False)


def run(args: argparse.Namespace) -> None:
    from jaxrl.diagnosis.findings import failure_table, worst_first
    from jaxrl.diagnosis.run import diagnose
    from jaxrl.media.words import clean_name

    require(args.subject and args.output, "CHECKPOINT and OUTPUT cannot be empty")
    flags.check_output_folder(args.output)
    execution = flags.machine_from(args)
    playing = ("seed", "game", "protocol", "temperature", "epsilon", "max_steps", "precision")
    diagnosis = diagnose(
        args.subject,
        args.output,
        agent=args.agent,
        samples=args.samples,
        backend=args.backend,
        device=execution.device,
        workers=execution.workers,
        envs=execution.envs,
        progress=True,
        env_options=given_settings(args, Protocol),
        **given_settings(args, DiagnosisSettings),
        **{name: value for name in playing if (value := getattr(args, name)) is not None},
    )
    summary = diagnosis.summary
    if args.json:
        print(json.dumps(summary))
        return
    print(f"{clean_name(summary['agent']['name'])} on {summary['game']}, seed {summary['seed']}")
    for sentence in summary["diagnosis"]["findings"]:
        print(textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  "))
    if diagnosis.failures:
        table = failure_table(summary, worst_first(diagnosis.failures)[:_WORST_SHOWN])
        rows = [list(map(str, row)) for row in table.rows]
        print("\nThe worst failures")
        print(
            format_table([name.lower() for name in table.header], rows, left=(2, 4, 6, 7), indent=2)
        )
    for warning in summary["warnings"]:
        print(textwrap.fill(f"Warning: {warning}", 100, subsequent_indent="  "))
    print(f"\nWrote {diagnosis.page}")
