"""`jaxrl train ENV OUTPUT`"""

import argparse
import contextlib
import dataclasses
import json
import sys
from pathlib import Path
from typing import Any, get_args

from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.atari.recipe import RECIPES
from jaxrl.cli import agent_flags, flags
from jaxrl.cli.parser import add_settings, given_settings, one_of, typed
from jaxrl.cli.printing import PLUS_MINUS, mean_with_margin
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import require
from jaxrl.progress import duration
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.process import set_up_own_process
from jaxrl.training.plan import Scoring, plan_run
from jaxrl.training.settings import PRESETS, Precision, TrainSettings

_NESTED = ("protocol", "recipe")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "env",
        metavar="ENV",
        help="An Atari game such as Pong, a Gymnasium id such as Hopper-v5, gymnax:ID, pgx:ID, "
        "procgen:GAME, or FILE.py:FUNCTION for your own.",
    )
    add(
        "output",
        metavar="OUTPUT",
        help="The run's folder. If it holds a run, that resumes, and supplies what is not given.",
    )
    add(
        "--preset",
        **one_of(PRESETS),
        help="`small` learns Atari on a laptop's CPU; `nature` is the PPO that papers use there; "
        "`tvf` has the original's settings; `control` is for MuJoCo and the like. "
        "Default: small on Atari, and control elsewhere.",
    )
    agent_flags.add_env_option(parser)
    unset: dict[str, Any] = {"default": argparse.SUPPRESS, "metavar": "N"}
    add(
        "--samples",
        type=typed(int),
        help="Episodes that score each milestone; 0 skips scoring. Default: 20.",
        **unset,
    )
    add(
        "--milestones",
        type=typed(tuple[int, ...]),
        default=argparse.SUPPRESS,
        metavar="N,...",
        help="Steps at which to keep and score a checkpoint, as well as at the end. "
        "Default: 0.1, 0.2, 0.5, 1, 2 and 5 million, then every 5 million.",
    )
    flags.add_backend(parser, "All play the same episodes.")
    add(
        "--device",
        default="auto",
        help="cpu, gpu, tpu or gpu:N. Default: auto, which takes a GPU or TPU if JAX has one.",
    )
    add(
        "--precision",
        **one_of(get_args(Precision)),
        default="tf32",
        help="Of the products in gradients. Default: tf32, which on a CPU is float32.",
    )
    add("--workers", type=typed(int, least=1), metavar="N", help="Cores to play on. Default: all.")
    add("--json", action="store_true", help="Print the summary alone on standard output.")

    add_settings(
        parser.add_argument_group("learning"), TrainSettings, skip=_NESTED, presets=PRESETS
    )
    rules = parser.add_argument_group("Atari's rules and pixels", "The preset's, unless given.")
    add = rules.add_argument
    add("--protocol", metavar="NAME", help=f"One of {', '.join(PROTOCOLS)}.")
    add("--recipe", **one_of(RECIPES), help="What the agent sees.")
    add("--resolution", type=typed(int), metavar="N", help="The side of each picture, in pixels.")
    add_settings(rules, Protocol)


def run(args: argparse.Namespace) -> None:
    flags.check_output_folder(args.output)
    with contextlib.redirect_stdout(sys.stderr):  # A user's environment may print.
        summary = _train(args)
    print(json.dumps(summary) if args.json else _describe(summary, Path(args.output)))


def _train(args: argparse.Namespace) -> dict[str, Any]:
    execution = Execution(device=args.device, workers=args.workers)
    set_up_own_process(execution)
    named = {name: getattr(args, name) for name in _NESTED if getattr(args, name) is not None}
    given: dict[str, Any] = {
        "changes": given_settings(args, TrainSettings, skip=_NESTED),
        "env_options": named | agent_flags.env_options_from(args),
        "scoring": given_settings(args, Scoring),
    }
    plan = plan_run(args.env, args.output, args.preset, **given)
    if args.resolution is not None:
        require(isinstance(plan.env, AtariSpec), "--resolution is only for Atari")
        side = {"height": args.resolution, "width": args.resolution}
        given["env_options"]["recipe"] = dataclasses.replace(plan.settings.recipe, **side)
        plan = plan_run(args.env, args.output, args.preset, **given)

    from jaxrl.training.run import Machine, carry_out

    machine = Machine(execution, args.backend, args.precision)
    return carry_out(plan, args.output, machine, progress=True).summary


def _describe(summary: dict[str, Any], folder: Path) -> str:
    seconds = sum(summary["seconds"].values())
    lines = [f"{summary['name']}: {summary['steps']:,} steps in {duration(seconds)}"]
    lines += [f"note: {text}" for text in summary["notices"]]
    for row in summary["milestones"]:
        if row["samples"]:
            score = mean_with_margin(row["mean"], row["stderr"], row["samples"])
            lines.append(f"{row['step']:>13,} steps: {score} in {row['samples']} episodes")
    lines += [PLUS_MINUS] * any(row.get("stderr") for row in summary["milestones"])
    lines += [f"warning: {text}" for text in summary["milestones"][-1].get("warnings", ())]
    return "\n".join([*lines, f"Saved {folder / summary['checkpoint']}"])
