"""Other pixels and rules that an Atari agent may have been trained with."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxrl.atari.games import FIRE
from jaxrl.atari.recipe import RECIPES, Recipe
from jaxrl.envs.atari import AtariSpec
from jaxrl.settings import as_text

_LIBRARIES = ("envpool", "sb3", "cleanrl", "dqn_zoo", "dopamine")
# What a recipe says of how each picture looks, as against its size and how pictures are stacked.
_LOOK = ("rows", "pool", "colour", "colour_at", "odd_greys", "resize")
_PLAYING_AREA = (34, 194)  # The rows that many tutorials and A3C agents keep.
_FRAME_SKIPS: dict[str, dict[str, Any]] = {
    "4 frames a step": {"frame_skip": 4, "inner_frame_skip": 1},
    "2 to 4 frames a step, as in -v4": {
        "frame_skip": 2,
        "max_frame_skip": 4,
        "inner_frame_skip": 1,
    },
    "16 frames a step, as under wrappers over -v5": {"frame_skip": 16, "inner_frame_skip": 4},
    "1 frame a step": {"frame_skip": 1, "inner_frame_skip": 1},
}


class OtherAtari(NamedTuple):
    kind: str
    description: str
    env: AtariSpec
    setting: str  # How a user asks for it.


def other_readings(env: AtariSpec) -> Iterator[OtherAtari]:
    """Each differs from `env` in one respect, or else equals it."""
    recipe = env.recipe
    if recipe.stack > 1:
        first = "oldest" if recipe.newest_first else "newest"
        changes = {"newest_first": not recipe.newest_first}
        yield _with_pixels(env, "channel order", f"the {first} frame first", changes)
    if recipe.source == "screen" and not recipe.preprocess:
        for description, changes in _other_looks(recipe):
            yield _with_pixels(env, "recipe", description, changes)
    for description, rules in _FRAME_SKIPS.items():
        yield _with_rules(env, "frame skip", description, rules)
    if FIRE in env.protocol.action_codes(env.id) and not env.protocol.restart_each_life:
        rules = {"fire": "pair", "restart_each_life": True}
        yield _with_rules(env, "serving", "FIRE pressed for it at each life", rules)


def _other_looks(recipe: Recipe) -> Iterator[tuple[str, dict[str, Any]]]:
    if recipe.picture_shape[0] == 1:
        for name in _LIBRARIES:
            yield f"{name}'s pixels", {field: getattr(RECIPES[name], field) for field in _LOOK}
    if recipe.rows == _PLAYING_AREA:
        yield "the whole screen", {"rows": None}
    else:
        yield "only the playing area", {"rows": _PLAYING_AREA}


def _with_pixels(env: AtariSpec, kind: str, description: str, changes: Any) -> OtherAtari:
    recipe = dataclasses.replace(env.recipe, **changes)
    changed = [name for name in changes if changes[name] != getattr(env.recipe, name)]
    listed = ", ".join(f"{name}={changes[name]!r}" for name in changed)
    named = (f'recipe="{name}"' for name, known in RECIPES.items() if known == recipe)
    setting = next(named, f"recipe=dataclasses.replace(agent.recipe, {listed})")
    return OtherAtari(kind, description, dataclasses.replace(env, recipe=recipe), setting)


def _with_rules(env: AtariSpec, kind: str, description: str, rules: Any) -> OtherAtari:
    """Its episodes last as many frames as those of `env`."""
    other = env.with_options(rules)
    steps = env.max_steps * _mean_frames(env) / _mean_frames(other)
    other = other.with_options({"step_cap": max(round(steps), 1)})
    needed = {name: value for name, value in rules.items() if name != "inner_frame_skip"}
    if other.protocol.inner_frame_skip != env.protocol.inner_frame_skip:
        needed = rules
    flags = (f"--{name.replace('_', '-')} {as_text(value)}" for name, value in needed.items())
    return OtherAtari(kind, description, other, " ".join(flags))


def _mean_frames(env: AtariSpec) -> float:
    rules = env.protocol
    return (rules.frame_skip + (rules.max_frame_skip or rules.frame_skip)) / 2


def recipe_in_words(recipe: Recipe) -> str:
    """The nearest named recipe, and how this one differs from it."""
    if recipe.preprocess:
        return f"a stack of {recipe.stack} from its own preprocessing"
    own = dataclasses.asdict(recipe)
    changes = {
        name: [f"{key} {as_text(own[key])}" for key in own if getattr(named, key) != own[key]]
        for name, named in RECIPES.items()
    }
    nearest = min(changes, key=lambda name: len(changes[name]))
    return f"{nearest} with {', '.join(changes[nearest])}" if changes[nearest] else nearest
