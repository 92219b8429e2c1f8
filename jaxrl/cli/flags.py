"""Flags that several commands share, so that each means the same everywhere."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl import own_code
from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.cli.agent_flags import add_agent_flags, agent_keywords
from jaxrl.cli.parser import add_settings, one_of, typed
from jaxrl.errors import require
from jaxrl.rollout.execution import Execution

if TYPE_CHECKING:
    from jaxrl.agents.agent import Agent

BACKENDS = ("auto", "native", "ale", "envpool", "mujoco", "gymnasium")
_VIDEOS = (".mp4", ".gif", ".webm", ".mkv", ".mov", ".avi")
_DOCUMENTS = (".json", ".csv", ".txt", ".html", ".png", ".pdf")
_BUILT_IN = (
    *("random", "demo-pong", "demo-breakout", "tvf-breakout", "tvf-boxing"),
    *("ppo-breakout", "ppo-hopper"),
)
_AGENTS = (".safetensors", ".zip", ".pt", ".pth", ".tar", ".onnx", ".cleanrl_model")


def check_output_folder(text: str | None, checkpoint: str = "CHECKPOINT") -> None:
    """Refuse a new folder whose name was surely meant as something else."""
    path = Path(text or ".").expanduser()
    name, suffix = str(path), path.suffix.lower()
    if not path.is_dir():
        require(
            suffix not in _VIDEOS,
            f"the output is a folder, and {name} looks like a video; to film an episode, use "
            f"`jaxrl video {checkpoint} {name}`",
        )
        require(suffix not in _DOCUMENTS, f"the output is a folder, and {name} looks like a file")
        # A built-in agent and a folder of the same name would hide one another.
        require(
            not (name in _BUILT_IN or suffix in _AGENTS or ".py:" in name),
            f"the output is a folder, and {name} names an agent; choose a name such as "
            f"runs/{path.stem}, or use `jaxrl sweep` to score several agents",
        )


def output_folder(text: str | None, checkpoint: str) -> Path | None:
    if text is None:
        return None
    check_output_folder(text, checkpoint)
    return Path(text).expanduser()


def add_subject(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subject",
        metavar="CHECKPOINT|RESULT",
        help="Anything that `evaluate` takes, such as demo-breakout, or the folder that it wrote.",
    )
    parser.add_argument(
        "--agent", metavar="CHECKPOINT", help="A RESULT's weights, if it cannot find them safely."
    )


def add_horizons(parser: argparse._ActionsContainer, flag: str) -> None:
    parser.add_argument(
        flag,
        dest="eval_horizons",
        metavar="WHICH",
        help="Of truncated heads: debug (1, 3, 10, ... 30000; the default), last, full, heads, or "
        "a list: 1,10,100.",
    )
    parser.add_argument(
        "--rediscount",
        type=typed(tuple[float, ...]),
        metavar="GAMMA,...",
        default=(),
        help="Also convert the truncated heads to these discounts.",
    )


def add_filming(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--steps",
        type=_steps,
        default=slice(None),
        metavar="START:STOP",
        help="Film only these steps. Either end may be left out.",
    )
    parser.add_argument(
        "--fps", type=typed(float), metavar="X", default=30.0, help="Steps per second of video."
    )


def _steps(text: str) -> slice:
    match = re.fullmatch(r"\s*(\d{0,9})\s*:\s*(\d{0,9})\s*", text)
    if not match:
        raise argparse.ArgumentTypeError(f"it is START:STOP, such as 200:350 or 200:; got {text!r}")
    start, stop = int(match[1] or 0), int(match[2]) if match[2] else None
    if stop is not None and start >= stop:
        raise argparse.ArgumentTypeError(f"{text} holds no step; STOP is not included")
    return slice(start, stop)


def add_machine(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("machine (none of these changes an episode)")
    group.add_argument(
        "--device",
        default="auto",
        help="cpu, gpu, tpu or gpu:N. Default: auto, which takes a GPU or TPU if JAX has one.",
    )
    group.add_argument(
        "--workers", type=typed(int), metavar="N", help="Cores to use. Default: all."
    )
    group.add_argument(
        "--envs",
        type=typed(int),
        metavar="N",
        help="Environments per worker. Default: 32, or more in JAX.",
    )
    add_backend(group, "All play the same episodes. Default: auto, the quickest.")
    group.add_argument(
        "--split", action="store_true", help="Use the accelerator design even on a CPU."
    )


def add_backend(parser: argparse._ActionsContainer, note: str) -> None:
    help = f"Atari's emulator, or MuJoCo's quick or plain path. {note}"
    parser.add_argument("--backend", **one_of(BACKENDS), default="auto", help=help)


def add_own_env(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env",
        metavar="FILE.py:FUNCTION",
        help="Your own environment, if the result was played in one. A result holds no code.",
    )


def add_play(parser: argparse.ArgumentParser) -> None:
    """How a checkpoint is read and played, for each command that makes a result."""
    add_agent_flags(parser)
    whole, number = typed(int), typed(float)
    add = parser.add_argument_group(
        "how it plays", "A flag that is left out comes from a resumed OUTPUT, or else the agent."
    ).add_argument
    add("--name", help="What results and figures call the agent.")
    add("--seed", type=whole, metavar="N", help="Default: 1.")
    add("--temperature", type=number, metavar="X", help="1 samples, 0 is greedy; from -1 up.")
    add("--epsilon", type=number, metavar="X", help="The chance of a uniformly random action.")
    add(
        "--max-steps",
        "--max-frames",
        dest="max_steps",
        type=whole,
        metavar="N",
        help="Cut episodes off after this many agent STEPS, under either name.",
    )
    add(
        "--precision",
        choices=("float32", "bfloat16"),
        help="bfloat16 changes some actions, and is quicker only on hardware made for it.",
    )
    add_machine(parser)
    rules = parser.add_argument_group("Atari's rules (each overrides the protocol's own)")
    rules.add_argument("--protocol", metavar="NAME", help=f"{', '.join(PROTOCOLS)}.")
    add_settings(rules, Protocol, defaults=False)


def play_keywords(
    args: argparse.Namespace, agent: "Agent", *, with_units: bool = True
) -> dict[str, Any]:
    """What `add_play`'s flags give `EvaluationSettings`, for the agent that they have loaded."""
    names = ("seed", "game", "temperature", "epsilon", "max_steps", "precision", "backend")
    keywords = {name: getattr(args, name) for name in (*names, "protocol")}
    is_own_env = args.env is not None and own_code.is_reference(args.env)
    if (
        args.env is not None
    ):  # Making it a second time would be slow, and Atari's may have a suffix.
        keywords["env"] = args.env if agent.recipe else agent.env.id
    loading = agent_keywords(args)
    is_reread = (
        loading["outputs"] or loading["statistics"] or (with_units and loading["value_units"])
    )
    return keywords | {
        "env_options": {} if is_own_env else loading["env_options"],
        "agent_from_file": not (
            is_reread or is_own_env or own_code.is_reference(agent.source or "")
        ),
    }


def changes_play(args: argparse.Namespace) -> list[str]:
    """Those of `add_play`'s flags that were given, and that a stored result could not follow."""
    given = agent_keywords(args) | {"max_steps": args.max_steps, "precision": args.precision}
    del given["env"], given["value_units"]
    return [name for name, value in given.items() if value not in (None, {})]


def machine_from(args: argparse.Namespace) -> Execution:
    require(
        args.workers is None or args.workers >= 1, f"workers must be at least 1, got {args.workers}"
    )
    return Execution(device=args.device, workers=args.workers, envs=args.envs, split=args.split)
