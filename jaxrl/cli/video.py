"""`jaxrl video CHECKPOINT|RESULT OUTPUT`"""

import argparse
from pathlib import Path

from jaxrl.audit.settings import AuditSettings
from jaxrl.cli import flags
from jaxrl.cli.parser import typed
from jaxrl.errors import require


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CHECKPOINT|RESULT OUTPUT [flags]"
    flags.add_subject(parser)
    add, whole = parser.add_argument, typed(int)
    add("output", metavar="OUTPUT", help="An .mp4 or .gif file.")
    add("--episode", type=whole, default=0, metavar="N", help="Which to film. Default: 0.")
    flags.add_filming(parser)
    add("--futures", type=whole, metavar="N", help="Play and draw this many from some states.")
    add("--states", type=whole, metavar="N", help="How many such states. Default: 100.")
    flags.add_horizons(parser, "--horizons")
    add("--hide-time", action="store_true", help="Zero the agent's time channel, if it has one.")
    add("--json", action="store_true", help="Print only the result's summary, as JSON.")
    flags.add_play(parser)


def run(args: argparse.Namespace) -> None:
    from jaxrl.cli.printing import print_outcome
    from jaxrl.cli.request import Film, Request, run_request

    require(args.subject and args.output, "CHECKPOINT and OUTPUT cannot be empty")
    film = Film(
        path=Path(args.output).expanduser(),
        episode=args.episode,
        fps=args.fps,
        steps=args.steps,
        exact_name=True,
        hide_time=args.hide_time,
    )
    audit = None
    if args.futures or args.states:
        audit = AuditSettings(
            states=args.states,
            futures=args.futures,
            branches_by_default=True,
            rediscount=args.rediscount,
        )
    request = Request(
        args=args,
        subject=args.subject,
        default_samples=max(args.episode, 0) + 1,
        audit=audit,
        film=film,
        agent=args.agent,
    )
    is_new = bool(audit or not request.stored)
    print_outcome(run_request(request), as_json=args.json, with_summary=is_new)
