"""`jaxrl sweep CHECKPOINT... | FILE.toml`."""

import argparse
import contextlib
import dataclasses
import json
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.audit.settings import AuditSettings
from jaxrl.cli import flags
from jaxrl.cli.agent_flags import add_env_option
from jaxrl.cli.main import FAILED
from jaxrl.cli.parser import given_settings, typed
from jaxrl.cli.printing import PLUS_MINUS, mean_with_margin
from jaxrl.errors import require
from jaxrl.evaluation.sweep.settings import RULES_WITH_ALL, Sweep, is_sweep_file, parse_values
from jaxrl.rollout.process import set_up_own_process
from jaxrl.settings import as_text, placeholder
from jaxrl.terminal import format_table

if TYPE_CHECKING:
    from jaxrl.evaluation.sweep.cells import Outcome


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CHECKPOINT... [flags]\n       %(prog)s FILE.toml [flags]"
    parser.epilog = "Flags override the file. The same command resumes a sweep, or extends it."
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="CHECKPOINT",
        help="Anything that evaluate takes, a glob such as 'runs/**/*.zip' or "
        "'runs/{game}/seed*', or one sweep file.",
    )

    def add(*names: str, **options: Any) -> None:
        parser.add_argument(*names, default=argparse.SUPPRESS, **options)

    def add_list(name: str, metavar: str, help: str, kind: Any = _names) -> None:
        add(
            f"--{name}s",
            f"--{name}",
            type=kind,
            nargs="+",
            action=_Join,
            metavar=metavar,
            help=help,
        )

    whole = typed(int)
    add("--output", metavar="FOLDER", help="Default: sweep, or the sweep file's name.")
    add("--suite", metavar="NAME", help="atari-57, atari-100k or atari-5: its games, as --games.")
    add_list("game", "GAME", "Only checkpoints of these games. `random` plays each of them.")
    add(
        "--env",
        dest="environments",
        type=_names,
        nargs="+",
        action=_Join,
        metavar="ID",
        help="Play every checkpoint in each of these environments, in place of its own.",
    )
    add_env_option(
        parser, "A setting of the environment. A list, or the same name again, tries each value."
    )
    add_list("protocol", "NAME", f"{', '.join(PROTOCOLS)}, or own (the default).")
    temperatures = _listed("temperatures", float)
    add_list("temperature", "X", "1 samples, 0 is greedy; or own (the default).", temperatures)
    add("--samples", type=whole, metavar="N", help="Episodes per cell. Default: 64.")
    add("--seed", type=whole, metavar="N", help="Default: 1.")
    add(
        "--epsilon",
        type=_listed("epsilon", float),
        metavar="X,...",
        help="The chance of a random action, or a list of chances to try.",
    )
    add(
        "--max-steps",
        "--max-frames",
        dest="max_steps",
        type=whole,
        metavar="N",
        help="Cut episodes off after this many agent steps, as in evaluate.",
    )
    add("--values", action="store_true", help="Record value predictions too.")
    audit = parser.add_argument_group(
        "audit each cell too, for `report` to plot bias over training"
    )
    audit.add_argument(
        "--audit", action="store_true", help="As `jaxrl audit` does, on this machine."
    )
    audit.add_argument("--states", type=whole, metavar="N", help="Default: 100.")
    audit.add_argument("--futures", type=whole, metavar="N", help="From each state. Default: 10.")
    add("--precision", choices=("float32", "bfloat16"), help="bfloat16 changes some actions.")
    parser.add_argument("--json", action="store_true", help="Print only the table, as JSON.")
    parser.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="Play on Ray: HOST:PORT, ray://HOST:PORT or auto. Alone, it starts a local instance.",
    )
    flags.add_machine(parser)
    parser.set_defaults(backend=None)
    rules = parser.add_argument_group(
        "rules", "Each is set in every protocol. A list, such as 0,0.1,0.25, tries each value."
    )
    kinds = get_type_hints(Protocol)
    for field in dataclasses.fields(Protocol):
        kind = kinds[field.name]
        bare: dict[str, Any] = {"nargs": "?", "const": True} if kind is bool else {}
        rules.add_argument(
            "--" + field.name.replace("_", "-"),
            type=_listed(field.name, kind),
            default=argparse.SUPPRESS,
            metavar=placeholder(kind) + ",...",
            help=field.metadata["help"] + " `all` tries each one." * (field.name in RULES_WITH_ALL),
            **bare,
        )


class _Join(argparse.Action):
    """A list may be given as `a,b`, as `a b`, or by repeating its flag."""

    def __call__(self, parser: Any, args: Any, lists: Any, flag: Any = None) -> None:
        setattr(args, self.dest, sum(lists, getattr(args, self.dest, ())))


_names = typed(tuple[str, ...])


def _listed(name: str, kind: Any) -> Callable[[str], tuple]:
    """An argparse `type` for the values of a setting that a sweep can vary."""

    def parse(text: str) -> tuple:
        if re.search(r"\d,0\d", text) or (name, text) == ("epsilon", "0,1"):
            raise argparse.ArgumentTypeError(
                f"{text!r} could be one number or several; write a number like 1000 or 0.05, and "
                "a list like 0,1.0"
            )
        return parse_values(name, _names(text), typed(kind))

    return parse


def _sweep(args: argparse.Namespace) -> Sweep:
    from jaxrl.evaluation.sweep.sweep_file import read_sweep

    if any(map(is_sweep_file, args.sources)):
        require(len(args.sources) == 1, "give either one sweep file or checkpoints, not several")
        sweep = read_sweep(args.sources[0])
    else:
        sweep = Sweep(checkpoints=tuple(args.sources))
    given = {
        name: value for name, value in given_settings(args, Sweep).items() if value is not None
    }
    if given.keys() & {"suite", "games"}:  # Either replaces the file's choice of games.
        given = {"suite": None, "games": ()} | given
    options: dict[str, tuple] = {}
    for name, value in args.env_option:
        listed = tuple(value) if isinstance(value, tuple | list) else (value,)
        options[name] = options.get(name, ()) + listed
    rules = sweep.rules | given_settings(args, Protocol)
    return dataclasses.replace(sweep, rules=rules, env_options=sweep.env_options | options, **given)


def run(args: argparse.Namespace) -> int:
    sweep, machine = _sweep(args), flags.machine_from(args)
    flags.check_output_folder(sweep.output)
    audit = AuditSettings(states=args.states, futures=args.futures, branches_by_default=True)
    audits = args.audit or args.states is not None or args.futures is not None
    if audits and sweep.values is None and not Path(sweep.output).expanduser().exists():
        sweep = dataclasses.replace(sweep, values=True)
    set_up_own_process(dataclasses.replace(machine, device="cpu") if args.ray else machine)
    from jaxrl.evaluation.sweep.run import run_sweep

    with contextlib.redirect_stdout(sys.stderr):  # A user's environment may print.
        table = run_sweep(sweep, machine, ray=args.ray, progress=True, on_cell=_tell)
        if audits:
            from jaxrl.audit.sweeps import audit_cells

            table["cells"] = list(audit_cells(table, audit, machine, progress=True))
    if args.json:
        print(json.dumps(table))
    else:
        _print_table(table)
    return FAILED if any(cell["status"] == "failed" for cell in table["cells"]) else 0


def _name(cell: dict[str, Any]) -> str:
    temperature = "" if cell["temperature"] is None else f"temperature {cell['temperature']:g}"
    varied = (f"{name} {_value(value)}" for name, value in cell["varied"].items())
    known = ", ".join(filter(None, (cell["game"], cell["protocol"], temperature, *varied)))
    return f"{cell['checkpoint']} ({known})" if known else cell["checkpoint"]


def _value(value: Any) -> str:
    return "default" if value is None else as_text(value)


def _score(cell: dict[str, Any]) -> str:
    return mean_with_margin(cell["mean"], cell["stderr"], cell["episodes"])


def _tell(row: "Outcome") -> None:
    if row.status == "failed":
        print(f"Failed: {_name(vars(row))}: {row.error}", file=sys.stderr, flush=True)
    elif row.episodes_played:
        print(f"Done: {_name(vars(row))}: mean {row.mean:,.2f}", file=sys.stderr, flush=True)


def _print_table(table: dict[str, Any]) -> None:
    done, failed, skipped = (
        [cell for cell in table["cells"] if cell["status"] == status]
        for status in ("done", "failed", "skipped")
    )
    if done:
        names = ("checkpoint", "game", "protocol")
        rows = [
            (
                *(cell[name] for name in names),
                f"{cell['temperature']:g}",
                *map(_value, cell["varied"].values()),
                *(str(cell["episodes"]), _score(cell)),
            )
            for cell in done
        ]
        header = (*names, "temperature", *done[0]["varied"], "episodes", "score")
        print(format_table(header, rows, left=range(len(names))))
    for cell in failed:
        print(f"Failed: {_name(cell)}: {cell['error']}")
    for warning in table["warnings"]:
        print(f"Warning: {warning}")
    if warned := sum(bool(cell["warnings"]) for cell in done):
        print(f"Warning: {warned} of the results have warnings, which the report lists.")
    stored = sum(not cell["episodes_played"] for cell in done)
    print(
        f"{len(done)} done ({stored} already stored), {len(failed)} failed, "
        f"{len(skipped)} skipped for their game."
    )
    if any(cell["stderr"] for cell in done):
        print(PLUS_MINUS)
    if done:
        print(f"Next: python -m jaxrl report {shlex.quote(table['output'])}")
