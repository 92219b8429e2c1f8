"""`jaxrl diagnose CHECKPOINT|RESULT OUTPUT`"""

import argparse
import contextlib
import dataclasses
import json
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl.cli import flags
from jaxrl.cli.agent_flags import agent_from
from jaxrl.cli.parser import add_settings, given_settings, typed
from jaxrl.data.result import load_result
from jaxrl.data.setup import is_result
from jaxrl.data.summary import SUMMARY
from jaxrl.diagnosis.settings import DEFAULT_SAMPLES, DiagnosisSettings
from jaxrl.errors import require
from jaxrl.media.words import clean_name
from jaxrl.terminal import format_table

if TYPE_CHECKING:
    from jaxrl.diagnosis.run import Diagnosis

_WORST_SHOWN, _WIDTH = 6, 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CHECKPOINT|RESULT OUTPUT [flags]"
    add = parser.add_argument
    flags.add_subject(parser)
    add("output", metavar="OUTPUT", help="A folder for the result and its page, or to resume.")
    add(
        "--samples",
        type=typed(int),
        metavar="N",
        help=f"Episodes whose failures are searched. Default: {DEFAULT_SAMPLES}, or all stored.",
    )
    add_settings(parser, DiagnosisSettings)
    add("--json", action="store_true", help="Print only the summary, as JSON.")
    flags.add_play(parser)


def run(args: argparse.Namespace) -> None:
    from jaxrl.diagnosis.run import diagnose

    require(args.subject and args.output, "CHECKPOINT and OUTPUT cannot be empty")
    flags.check_output_folder(args.output)
    execution = flags.machine_from(args)
    with contextlib.redirect_stdout(sys.stderr):  # A user's environment may print.
        diagnosis = diagnose(
            output=args.output,
            agent=args.agent,
            samples=args.samples,
            device=execution.device,
            workers=execution.workers,
            envs=execution.envs,
            progress=True,
            **given_settings(args, DiagnosisSettings),
            **_subject(args),
        )
    if args.json:
        print(json.dumps(diagnosis.summary))
    else:
        _print(diagnosis)


def _subject(args: argparse.Namespace) -> dict[str, Any]:
    path = Path(args.subject).expanduser()
    if path.name == SUMMARY or is_result(path):
        changes = dict.fromkeys(flags.changes_play(args), True) | {"seed": args.seed}
        return {"subject": load_result(path, env=args.env), "backend": args.backend, **changes}
    agent = agent_from(args, args.subject)
    keywords = flags.play_keywords(args, agent)
    if args.name:
        agent = dataclasses.replace(agent, name=args.name)
    return {"subject": agent, **keywords}


def print_items(sentences: Iterable[str], bullet: str = "- ") -> None:
    for sentence in sentences:
        indent = " " * min(len(bullet), 3)
        print(textwrap.fill(sentence, _WIDTH, initial_indent=bullet, subsequent_indent=indent))


def _print(diagnosis: "Diagnosis") -> None:
    from jaxrl.audit.failures import Stakes
    from jaxrl.diagnosis import findings
    from jaxrl.diagnosis.controls import Controls

    parts, env = diagnosis.parts, diagnosis.setup.env
    about, failures = parts.additions.diagnosis, parts.additions.failures
    assert about is not None
    print(f"{clean_name(parts.played.agent.name)} on {env.id}, seed {diagnosis.setup.seed}")
    if about.repairs is not None:
        print("\nCauses" if about.causes else "\nNo cause was confirmed.")
    for number, cause in enumerate(about.causes or (), 1):
        print_items([cause.text], f"{number}. ")
        is_byte = cause.evidence.clip and (cause.evidence.feature or "").startswith("RAM byte")
        hint = " The page shows what this byte moves on the screen." if is_byte else ""
        print_items([findings.cost(cause) + hint], "   ")
    if any(cause.kind == "condition" for cause in about.causes or ()):
        print(findings.WHERE_NOT_WHY)
    print_items(about.untested or (), "")
    print("\nFindings")
    print_items(about.findings)
    if failures:
        worst = findings.worst_first(failures)[:_WORST_SHOWN]
        table = findings.failure_table(worst, Controls.of(env), Stakes(**about.stakes))
        header, rows = (
            [name.lower() for name in table.header],
            [[*map(str, row)] for row in table.rows],
        )
        print("\nThe worst failures")
        print(format_table(header, rows, left=(2, 4, 7, 8), indent=2))
    print_items(diagnosis.warnings, "Warning: ")
    print(f"\nWrote {diagnosis.page}")
