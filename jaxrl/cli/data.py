"""`jaxrl data`: inspect, collect, mix, export and draw trajectories."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxrl.cli import flags
from jaxrl.cli.agent_flags import env_option
from jaxrl.cli.parser import add_settings, given_settings, typed
from jaxrl.data.memories.collecting import Collection
from jaxrl.terminal import format_table

_SOURCE = "A memory, a result's folder, or a DQN Replay folder or file."


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", dest="command", required=True)

    def add(
        action: Callable[[argparse.Namespace], int | None], source: str, output: str = ""
    ) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")
        command = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.set_defaults(action=action)
        if name == "collect":
            command.add_argument("envs", nargs="+", metavar="ENV", help=source)
        else:
            nargs: Any = "+" if name == "mix" else 1
            command.add_argument("inputs", nargs=nargs, type=_path, metavar="INPUT", help=source)
        if name in ("info", "check", "export", "video"):
            flags.add_own_env(command)
        if output:
            command.add_argument("output", type=_path, metavar="OUTPUT", help=output)
            command.add_argument(
                "--overwrite", action="store_true", help="Replace OUTPUT, unless it is an input."
            )
        return command

    add(_info, _SOURCE).add_argument("--json", action="store_true", help="Print it as JSON.")
    add(_check, _SOURCE)

    collect = add(
        _collect,
        "Gymnasium ids, such as RandDistShift-v1, ALE/Pong-v5 or minigrid:MiniGrid-Empty-5x5-v0.",
        "The memory to write.",
    )
    add_settings(collect, Collection)
    collect.add_argument(
        "--env-arg",
        action="append",
        default=[],
        type=env_option,
        metavar="NAME=VALUE",
        help="A keyword for gymnasium.make, such as fixed_layout=true. May be repeated.",
    )

    add(_mix, "The memories to join, in order.", "The memory to write.").add_argument(
        "--fractions",
        type=typed(tuple[float, ...]),
        metavar="X,...",
        help="How much of each memory to take, from 0 to 1. Default: all of each.",
    )

    export = add(
        _export, "A result's folder, or a DQN Replay folder or file.", "The memory or new folder."
    )
    export.add_argument(
        "--to", choices=("memory", "minari"), default="memory", help="Default: memory."
    )
    _number(export, "--samples", None, "Export this many whole episodes. Default: everything.")
    export.add_argument("--recipe", help="Whose pixels, such as dopamine. Default: the agent's.")
    _number(export, "--stack", 1, "Frames in each observation of a result. Default: 1.")
    _number(export, "--env-index", 0, "The memory's `env`. Default: 0.")

    video = add(_video, _SOURCE, "An .mp4 or .gif file.")
    video.add_argument(
        "--episodes",
        type=typed(tuple[int, ...]),
        metavar="N,...",
        help="Which to show, counting from 0. Default: four of them.",
    )
    _number(video, "--max-len", None, "Stop after this many frames. Default: the longest episode.")
    _number(video, "--max-cols", 4, "Panels in a row. Default: 4.")
    video.add_argument("--fps", type=typed(float), default=20.0, metavar="X", help="Default: 20.")
    video.add_argument("--title", help="Default: the input's name.")

    add(_gallery, "A memory that has positions.", "A .png, .pdf or .svg file.")


def run(args: argparse.Namespace) -> int | None:
    from jaxrl.data import sources

    if "output" in args:
        sources.check_output(args.output, getattr(args, "inputs", []), overwrite=args.overwrite)
    return args.action(args)


def _info(args: argparse.Namespace) -> None:
    """Count transitions and episodes, and summarise their scores."""
    from jaxrl.data import sources

    about = sources.describe(sources.open_source(args.inputs[0], args.env))
    print(json.dumps(about, indent=1) if args.json else _table(about))


def _check(args: argparse.Namespace) -> int:
    """Read everything and report any fault; the exit status is 1 if there is one."""
    from jaxrl.data import sources

    source = sources.open_source(args.inputs[0], args.env)
    faults = sources.faults(source, progress=True)
    print(_table(sources.describe(source)), *(f"fault: {fault}" for fault in faults), sep="\n")
    if not faults:
        print("No faults.")
    return 1 if faults else 0


def _collect(args: argparse.Namespace) -> None:
    """Record random play in Gymnasium environments with discrete actions."""
    import jaxrl.studies.shift  # noqa: F401  Registers the gridworlds.
    from jaxrl.data.memories import collecting, save

    settings = Collection(**given_settings(args, Collection))
    parts = collecting.stream(args.envs, settings, dict(args.env_arg), progress=True)
    _wrote(save(args.output, parts, overwrite=args.overwrite), args.output)


def _mix(args: argparse.Namespace) -> None:
    """Join the leading whole episodes of several memories."""
    from jaxrl.data.memories import episodes, load, save

    parts = episodes.shares([load(path) for path in args.inputs], args.fractions)
    size = save(args.output, episodes.streamed(parts, progress=True), overwrite=args.overwrite)
    _wrote(size, args.output)


def _export(args: argparse.Namespace) -> None:
    """Turn a result or DQN Replay into a memory or a Minari dataset."""
    from jaxrl.data import sources

    options = {name: getattr(args, name) for name in ("to", "samples", "recipe", "stack")}
    size = sources.export(
        sources.open_source(args.inputs[0], args.env),
        args.output,
        env=args.env_index,
        overwrite=args.overwrite,
        progress=True,
        **options,
    )
    _wrote(size, args.output)


def _video(args: argparse.Namespace) -> None:
    """Play episodes side by side."""
    from jaxrl.data import sources

    (path,) = args.inputs
    options = {name: getattr(args, name) for name in ("episodes", "max_len", "max_cols", "fps")}
    title = path.name if args.title is None else args.title
    sources.film(
        sources.open_source(path, args.env), args.output, title=title, progress=True, **options
    )
    print(f"Wrote {args.output}")


def _gallery(args: argparse.Namespace) -> None:
    """Draw a map of what was seen at each position."""
    from jaxrl.data import memories

    memories.write_gallery(args.output, memories.load(*args.inputs))
    print(f"Wrote {args.output}")


def _wrote(size: int, path: Path) -> None:
    print(f"Wrote {size:,} transitions to {path}")


def _table(about: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name}: {text(item)}" for name, item in value.items())
        if isinstance(value, list):
            return "×".join(map(str, value)) or "scalar"
        if isinstance(value, bool) or value is None:
            return {True: "yes", False: "no", None: "-"}[value]
        return f"{value:,.6g}" if isinstance(value, float) else str(value)

    rows = [(name, value) for name, value in about.items() if name not in ("format", "warnings")]
    rows += [("warning", warning) for warning in about.get("warnings", ())]
    cells = [(name.replace("_", " "), text(value)) for name, value in rows]
    return format_table(None, cells, left=(0, 1))


def _number(parser: argparse.ArgumentParser, flag: str, default: int | None, help: str) -> None:
    parser.add_argument(flag, type=typed(int), default=default, metavar="N", help=help)


def _path(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)
