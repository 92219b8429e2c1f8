"""Pick a command, run it, and turn failures into one line and an exit code.

A command is the module `jaxrl.cli.<name>`, with `configure(parser)` and `run(args)`. `run` may
return an exit code. It imports heavy libraries itself, so that `--help` stays quick.
"""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

import jaxrl
from jaxrl import interrupts
from jaxrl.cli.parser import Parser
from jaxrl.errors import InputError, is_users_mistake
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.process import set_up_environment

COMMANDS = {
    "evaluate": "Score an agent.",
    "audit": "Measure whether a critic's predictions are true.",
    "video": "Film an episode, with what the agent sees, does and predicts.",
    "check": "Find out whether an agent was read rightly, by playing other readings.",
    "verify": "Check a result by replaying its episodes on the plain simulator.",
    "diagnose": "Say why an agent fails, and what would have saved it.",
    "compare": "Show how two agents differ in score, and where one of them is safer.",
    "train": "Train PPO, with or without truncated value heads.",
    "sweep": "Evaluate many checkpoints, protocols and temperatures.",
    "report": "Turn results, training logs or score tables into tables and a page.",
    "convert": "Save an imported agent in jaxrl's own format.",
    "benchmark": "Measure agent steps per second and show where the time goes.",
    "data": "Inspect, collect, mix and export trajectories.",
    "shift": "Study: does an agent survive a distribution shift?",
    "imitate": "Study: is an imitator copying its last action?",
    "vote": "Study: acting under moral uncertainty.",
    "experiment": "Test a paper's claim over several seeds, and tabulate the result.",
}
FAILED, BAD_INPUT = 1, 2
_SIGNALLED = 128  # Plus the signal's number, as a shell reports it.


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv and argv[0] in COMMANDS:
        return run_command(argv[0], argv[1:], prog=f"jaxrl {argv[0]}")
    parser = Parser(prog="jaxrl", description=jaxrl.__doc__)
    parser.add_argument("--version", action="version", version=jaxrl.__version__)
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    try:
        parser.parse_args(argv)
    except InputError as error:
        return _complain(error)
    parser.print_help(sys.stderr)
    return BAD_INPUT


def run_command(name: str, argv: Sequence[str], *, prog: str) -> int:
    """Run one command. With JAXRL_TRACEBACK=1 in the environment, errors propagate instead."""
    atexit.register(gc.freeze)  # Or Python takes 0.3 s to collect JAX's objects as it exits.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every encoding has ε or ±.
    with interrupts.raised() as signals:
        try:
            command = importlib.import_module(f"jaxrl.cli.{name}")
            parser = Parser(prog=prog, description=COMMANDS[name])
            command.configure(parser)
            args = parser.parse_args(argv)
            set_up_environment(Execution(device=getattr(args, "device", None) or "auto"))
            code = command.run(args) or 0
            sys.stdout.flush()
            return code
        except (KeyboardInterrupt, Exception) as error:
            _drop_unwritable_output()
            # A signal may surface as another error: a failed import, say.
            if signals or isinstance(error, KeyboardInterrupt):
                print("Interrupted.", file=sys.stderr)
                return _SIGNALLED + (signals[0] if signals else signal.SIGINT)
            if isinstance(error, BrokenPipeError):  # The reader left, as `head` does.
                return FAILED
            if os.environ.get("JAXRL_TRACEBACK"):
                raise
            return _complain(error)


def _drop_unwritable_output() -> None:
    """Or Python would fail again, with a traceback, as it flushes standard output to exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _complain(error: Exception) -> int:
    message = str(error) or type(error).__name__
    if not isinstance(
        error, InputError | OSError | RuntimeError | FloatingPointError | MemoryError
    ):
        message = (
            f"a fault in jaxrl, not in your input ({type(error).__name__}: {message}); "
            "JAXRL_TRACEBACK=1 shows where"
        )
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    print("error:", " ".join(message.split()), file=sys.stderr)
    for note in getattr(error, "__notes__", ()) if isinstance(error, InputError) else ():
        print(f"\n{note}", file=sys.stderr)
    return BAD_INPUT if is_users_mistake(error) else FAILED
