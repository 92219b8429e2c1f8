"""The flags that say how to read a checkpoint, for every command that loads one."""

import argparse
import ast
import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any, Literal

from jaxrl.atari.protocol import Protocol
from jaxrl.cli.parser import one_of, typed
from jaxrl.errors import require

if TYPE_CHECKING:
    from jaxrl.agents.agent import Agent

_WORDS = {"true": True, "false": False, "none": None}
_TRANSFORMS = Literal["none", "sign", "clip", "sqrt"]
# For each field of `ValueMeaning` that a flag sets: its type, its placeholder and its help.
_UNITS: dict[str, tuple[Any, str, str]] = {
    "gamma": (float, "X", "The discount that it was trained with."),
    "reward_transform": (_TRANSFORMS, "{none,sign,clip,sqrt}", "What training did to rewards."),
    "reward_scale": (float, "X", "What training then multiplied them by."),
    "life_ends_sum": (bool, "BOOL", "Whether training ended an episode at each lost life."),
    "time_limit": (int | None, "N", "The steps at which training ended the sum, or none."),
}


def add_agent_flags(parser: argparse.ArgumentParser, *, value_units: bool = True) -> None:
    """Add the flags. A command that never uses values leaves out `value_units`."""
    group = parser.add_argument_group("how to read the checkpoint")
    add = group.add_argument
    add("--game", help="An Atari game, in any spelling. Needed if the checkpoint names none.")
    add(
        "--env",
        metavar="ID",
        help="Any environment: Hopper-v5, gymnax:ID, pgx:ID, procgen:GAME or FILE.py:FUNCTION.",
    )
    add_env_option(group)
    add(
        "--outputs",
        **one_of(("logits", "q", "probabilities", "action", "gaussian")),
        help="What the network returns, if its file does not say.",
    )
    add(
        "--action-map",
        type=_actions,
        metavar="ACTION,...",
        help="The action that each output stands for, by name or number: NOOP,RIGHT,LEFT.",
    )
    add(
        "--life-clears-carry",
        type=typed(bool),
        metavar="BOOL",
        help="Whether a recurrent network's memory is cleared at each lost life.",
    )
    add("--statistics", metavar="FILE", help="VecNormalize's file, if not beside the model.")
    if value_units:
        add = parser.add_argument_group("what its values predict (default: as read)").add_argument
        for name, (kind, metavar, text) in _UNITS.items():
            flag = "--" + name.replace("_", "-")
            unset: dict[str, Any] = {"dest": f"unit_{name}", "default": argparse.SUPPRESS}
            add(flag, type=typed(kind), metavar=metavar, help=text, **unset)


def add_env_option(
    parser: argparse._ActionsContainer,
    help: str = "A setting of the environment, such as g=9.81. Repeat the flag for each.",
) -> None:
    parser.add_argument(
        "--env-option",
        action="append",
        default=[],
        type=env_option,
        metavar="NAME=VALUE",
        help=help,
    )


def env_option(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    with contextlib.suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return name.replace("-", "_"), ast.literal_eval(value)
    return name.replace("-", "_"), _WORDS.get(value.lower(), value)


def _actions(text: str) -> list[int | str]:
    names = typed(tuple[str, ...])(text)
    return [int(name) if name.isdecimal() else name for name in names]


def env_options_from(args: argparse.Namespace) -> dict[str, Any]:
    """`--env-option`, with the flags for single Atari rules where the command has them."""
    rules = (field.name for field in dataclasses.fields(Protocol))
    pairs = [*args.env_option, *((name, getattr(args, name)) for name in rules if name in args)]
    options = dict(pairs)
    for name, value in pairs:
        require(options[name] == value, f"{name} is given twice, as {value} and {options[name]}")
    return options


def agent_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `load_agent`, with those of the command's own flags that bear on it."""
    names = ["game", "env", "outputs", "action_map", "life_clears_carry", "statistics"]
    names += ["temperature", "epsilon", "protocol"]
    units = {name: getattr(args, f"unit_{name}") for name in _UNITS if f"unit_{name}" in args}
    keywords = {name: getattr(args, name, None) for name in names}
    return keywords | {"env_options": env_options_from(args), "value_units": units}


def agent_from(args: argparse.Namespace, checkpoint: str) -> "Agent":
    """Load `checkpoint` as the flags say."""
    from jaxrl.importers.load import load_agent

    return load_agent(checkpoint, **agent_keywords(args))
