"""An ONNX file as a checkpoint. It holds a whole network, but nothing of its environment."""

import dataclasses
from pathlib import Path
from typing import Any

from jaxrl.agents.agent import Agent
from jaxrl.atari.protocol import PROTOCOLS
from jaxrl.atari.recipe import RECIPES, Recipe
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.importers import env_ids, foreign, gym_rules, templates
from jaxrl.importers.foreign import Findings
from jaxrl.importers.given import Given

_MAX_STACK = 16


def is_onnx(start: bytes) -> bool:
    """Whether these first bytes are a protobuf whose first field is a small `ir_version`."""
    return len(start) > 2 and start[0] == 0x08 and start[1] < 0x40 and start[2] & 7 in (0, 2)


def import_agent(path: Path, given: Given) -> Agent:
    from jaxrl.agents.onnx_network import OnnxNetwork

    network, found = OnnxNetwork(path), Findings(notes=("An ONNX model.",))
    own_id = None if given.game else env_ids.gymnasium_id(path, given, found)
    settings: dict[str, Any]
    if given.is_atari or not (own_id or given.env or len(network.input_shape) == 1):
        named, notes = foreign.guess_game(path, given.game)
        try:
            recipe, channels_last = _pixels(network.input_shape)
            require(network.takes_raw_pixels, "it takes floats, and does not show their range")
        except InputError as error:
            raise templates.for_onnx(error, path, given) from None
        is_bare = recipe == RECIPES["rgb"]
        rules = gym_rules.rules_of_id(named) or PROTOCOLS["ale-v5" if is_bare else "dqn_zoo"]
        found.note(*notes)
        found.assume(
            "The file stores neither its pixels nor its rules, so these are assumed: "
            f"{'whole screens' if is_bare else 'the envpool recipe'}, {gym_rules.describe(rules)}."
        )
        env = AtariSpec(id=named.game if named else "", protocol=rules, recipe=recipe)
        settings = {"env": env, "channels_last": channels_last}
    else:
        settings = {"env": env_ids.environment_of(path, own_id, given, found)}
        found.assume("The file stores no wrappers or statistics, so it sees raw observations.")
    return Agent.from_onnx(path, name=path.stem, outputs=given.outputs, **settings, **vars(found))


def _pixels(shape: tuple[int | None, ...]) -> tuple[Recipe, bool]:
    """The recipe that an input's shape implies, and whether its channels are last."""
    match shape:
        case (3, 210, 160) | (210, 160, 3):
            return RECIPES["rgb"], shape[0] != 3
        case (int(stack), 84, 84) | (84, 84, int(stack)) if stack % 3 and stack <= _MAX_STACK:
            return dataclasses.replace(RECIPES["envpool"], stack=stack), shape[0] == 84
    raise InputError(f"its input has the shape {list(shape)}, which does not show how it is made")
