"""The arguments that `make` and `VectorEnv` share."""

import dataclasses
from typing import NamedTuple

from jaxrl.atari.games import resolve_game
from jaxrl.atari.protocol import Protocol, named_protocol
from jaxrl.atari.recipe import Recipe, named_recipe
from jaxrl.errors import require


class Rules(NamedTuple):
    game: str
    protocol: Protocol
    recipe: Recipe


def resolve_rules(
    game: str, protocol: str | Protocol, recipe: str | Recipe, *, episodic_life: bool
) -> Rules:
    """With `episodic_life`, a protocol that presses FIRE does so again after each lost life."""
    game = resolve_game(game)
    protocol = named_protocol(protocol) if isinstance(protocol, str) else protocol
    recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe
    require(isinstance(protocol, Protocol), f"{protocol!r} is not a protocol or its name")
    require(isinstance(recipe, Recipe), f"{recipe!r} is not a recipe or its name")
    protocol.check_game(game)
    if episodic_life and protocol.fire != "never":
        protocol = dataclasses.replace(protocol, restart_each_life=True)
    return Rules(game, protocol, recipe)
