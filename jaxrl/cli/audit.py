"""`jaxrl audit CHECKPOINT|RESULT [OUTPUT]`"""

import argparse
from typing import Any

from jaxrl import own_code
from jaxrl.audit.settings import DEFAULT_FUTURES, AuditSettings
from jaxrl.cli import flags
from jaxrl.cli.parser import one_of, typed
from jaxrl.errors import require

_DEFAULT_SAMPLES = 32


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CHECKPOINT|RESULT [OUTPUT] [flags]"
    flags.add_subject(parser)
    add, whole = parser.add_argument, typed(int)
    add("output", nargs="?", metavar="OUTPUT", help="A folder for the futures and the figures.")
    add("--states", type=whole, metavar="N", help="States to branch from. Default: 100.")
    add(
        "--futures",
        type=whole,
        metavar="N",
        help=f"Futures to play from each. Default: {DEFAULT_FUTURES}. With 0, each step is "
        "compared with the return that followed it.",
    )
    flags.add_horizons(parser, "--horizons")
    add(
        "--blunders",
        "--actions",
        action="store_true",
        help="Try other actions at each state too: the agent's regret, and whether Q ranks them.",
    )
    add(
        "--at",
        dest="chosen",
        default="",
        metavar="WHICH,...",
        help="Further states, reported apart: failures, drops (in the value) or EPISODE:STEP.",
    )
    add(
        "--policy",
        **one_of(("learned", "scored")),
        default="learned",
        help="What the futures follow. Default: the policy that the critic learned about.",
    )
    add(
        "--critic",
        metavar="FILE.py:NAME",
        help="Your own: a function of observations, or of those and actions, or a jaxrl.Critic.",
    )
    add("--samples", type=whole, metavar="N", help=f"Episodes. Default: {_DEFAULT_SAMPLES}.")
    add("--json", action="store_true", help="Print only the result's summary, as JSON.")
    flags.add_play(parser)


def run(args: argparse.Namespace) -> None:
    from jaxrl.cli.printing import print_outcome
    from jaxrl.cli.request import Request, run_request

    require(args.subject and args.output != "", "CHECKPOINT and OUTPUT cannot be empty")
    output = flags.output_folder(args.output, args.subject)
    settings = AuditSettings(
        states=args.states,
        futures=args.futures,
        branches_by_default=True,
        chosen=args.chosen,
        blunders=args.blunders,
        rediscount=args.rediscount,
        policy=args.policy,
        critic=args.critic and _critic(args.critic),
    )
    request = Request(
        args=args,
        subject=args.subject,
        output=output,
        samples=args.samples,
        default_samples=_DEFAULT_SAMPLES,
        audit=settings,
        agent=args.agent,
    )
    print_outcome(run_request(request), as_json=args.json)


def _critic(reference: str) -> Any:
    from jaxrl.audit.critics import Critic

    require(own_code.is_reference(reference), f"--critic is FILE.py:NAME, got {reference!r}")
    with own_code.imported(reference, example="critic") as function:
        named = function.__wrapped__  # type: ignore[attr-defined]
    return named if isinstance(named, Critic) else function
