"""Atari games, the rules they are played under, and what an agent sees of them."""

from jaxrl.atari.games import games, resolve_game
from jaxrl.atari.lanes import AtariLanes
from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.atari.recipe import RECIPES, Recipe

__all__ = ["PROTOCOLS", "RECIPES", "AtariLanes", "Protocol", "Recipe", "games", "resolve_game"]
