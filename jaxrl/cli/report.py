"""python -m jaxrl report PATH..."""

import argparse
import json
import sys

from jaxrl.cli.parser import add_settings, given_settings, typed
from jaxrl.report.settings import ROLES, ReportSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="A score table or log (CSV, .xlsx, Markdown or JSON), or a folder to search for jaxrl "
        "results and training runs, and Stable-Baselines3's and TensorBoard's logs. "
        "NAME=PATH makes everything there one agent, called NAME.",
    )
    parser.add_argument(
        "--output",
        default="report",
        metavar="FOLDER",
        help="Where the page, tables and figures go. Default: report.",
    )
    parser.add_argument(
        "--columns",
        type=typed(tuple[str, ...]),
        action="extend",
        default=argparse.SUPPRESS,
        metavar="ROLE=COLUMN,...",
        help="Say what columns hold, as in score=reward,run=seed. A column is given by its heading "
        f"or its number, and a logged tag by its name. The roles are {', '.join(ROLES)}.",
    )
    add_settings(parser, ReportSettings, skip=["columns"])
    parser.add_argument(
        "--list-baselines", action="store_true", help="List the built-in baselines, and stop."
    )
    parser.add_argument("--json", action="store_true", help="Print the summary as JSON.")


def _list_baselines(as_json: bool) -> None:
    from jaxrl.report.baselines import describe
    from jaxrl.stats.baselines import baselines
    from jaxrl.terminal import format_table

    found = list(map(describe, baselines().values()))
    keys = ("name", "algorithm", "games", "budget", "checkpoint", "rules")
    rows = ([str(each[key]) for key in keys] for each in found)
    table = format_table([key.title() for key in keys], rows, left=(0, 1, 3, 4, 5))
    print(json.dumps(found) if as_json else table)


def run(args: argparse.Namespace) -> None:
    from jaxrl.report.document import make_report
    from jaxrl.report.tables import source_lines

    if args.list_baselines:
        return _list_baselines(args.json)
    report = make_report(args.paths, **given_settings(args, ReportSettings))
    page = report.write(args.output)
    if args.json:
        print(*source_lines(report.summary), sep="\n", file=sys.stderr)
    print(json.dumps(report.summary) if args.json else report, flush=True)
    print(f"\nWrote {page}, with Markdown, LaTeX, CSV and PDF files beside it.", file=sys.stderr)
