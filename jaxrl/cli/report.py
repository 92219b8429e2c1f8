"""python -m jaxrl report PATH..."""

import argparse
import json
import sys

from jaxrl.cli.parser import add_settings, given_settings
from jaxrl.report.analysis import ReportSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="A score table (CSV), or a folder to search for jaxrl results and rl-zoo runs. "
        "NAME=PATH makes everything there one agent, called NAME.",
    )
    parser.add_argument(
        "--output",
        default="report",
        metavar="FOLDER",
        help="Where the page, tables and figures go. Default: report.",
    )
    add_settings(parser, ReportSettings)
    parser.add_argument("--json", action="store_true", help="Print the summary as JSON.")


def run(args: argparse.Namespace) -> None:
    from jaxrl.report.document import make_report

    report = make_report(args.paths, **given_settings(args, ReportSettings))
    page = report.write(args.output)
    print(json.dumps(report.summary) if args.json else report, flush=True)
    print(f"\nWrote {page}, with Markdown, LaTeX, CSV and PDF files beside it.", file=sys.stderr)
