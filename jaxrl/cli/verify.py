"""`jaxrl verify RESULT`."""

import argparse
import contextlib
import json
import sys

from jaxrl.cli import flags
from jaxrl.cli.parser import typed
from jaxrl.errors import InputError
from jaxrl.settings import to_plain


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", help="A folder that an evaluation wrote.")
    add("--samples", type=typed(int), metavar="N", help="Check only the first N episodes.")
    add("--workers", type=typed(int), metavar="N", help="Cores to use. Default: all.")
    flags.add_own_env(parser)
    add("--json", action="store_true", help="Print the outcome as JSON.")


def run(args: argparse.Namespace) -> int:
    from jaxrl.data.result import load_result
    from jaxrl.evaluation.verify import record_verification, verify_result

    with contextlib.redirect_stdout(sys.stderr):  # A user's environment may print.
        result = load_result(args.result, env=args.env)
        record = verify_result(result, samples=args.samples, workers=args.workers, progress=True)
    if args.json:
        print(json.dumps(to_plain(record)))
    elif record.complaint:
        print(record.complaint)
    else:
        seen = ["observations"] if record.observations else []
        compared = "frames, rewards, lives, endings and final RAM" if record.ale_py else None
        print(
            f"{record.episodes:,} of {len(result.scores):,} episodes ({record.steps:,} steps) were "
            f"replayed on {record.replayed_on}.\n"
            f"Their {', '.join([*seen, compared or 'rewards and endings'])} are the same."
        )
        if not seen:
            print("Observations were not compared, since the agent has its own preprocessing.")
    try:
        record_verification(result, record)
    except InputError as error:  # Someone else's result may be read-only.
        print(f"Warning: the outcome was not recorded: {error}", file=sys.stderr)
    return int(bool(record.difference))
