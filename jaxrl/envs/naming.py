"""From what a user typed or a file stores to an `EnvSpec`. A family is imported when named."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from jaxrl import own_code
from jaxrl.envs.spaces import ArraySpec
from jaxrl.envs.spec import EnvSpec, Unnamed
from jaxrl.errors import InputError, require, unknown
from jaxrl.settings import from_plain

EnvName = str | EnvSpec | Callable[..., Any]

# Each family's module in this package, and its class there. A class has `named(id, options)`.
_FAMILIES = {
    "atari": ("atari", "AtariSpec"),
    "gymnasium": ("gym", "GymSpec"),
    "gymnax": ("jax_libraries", "GymnaxSpec"),
    "pgx": ("jax_libraries", "PgxSpec"),
    "jax": ("pure", "FunctionsSpec"),
    "procgen": ("procgen", "ProcgenSpec"),
}
_PREFIXES = ("gymnax", "pgx", "procgen")


def env_spec(env: EnvName, /, **options: Any) -> EnvSpec:
    """Name an environment.

    Args:
        env: A Gymnasium id such as `Hopper-v5`; an Atari game; `gymnax:ID`, `pgx:ID` or
            `procgen:GAME`; a function that makes a Gymnasium environment or an `EnvSpec`;
            `FILE.py:FUNCTION` for such a function; or an `EnvSpec`.
        **options: Its settings, such as `gravity=-5.0` or `sticky_probability=0.25`.

    Returns:
        The spec.

    Example:
        >>> env_spec("Pong", sticky_probability=0.25).actions
        Discrete(size=6)
    """
    if isinstance(env, EnvSpec):
        return env.with_options(options) if options else env
    if isinstance(env, str) and own_code.is_reference(env):
        with own_code.imported(env, example="make_env") as factory:
            return _family("gymnasium").from_factory(factory, options)
    if callable(env):
        return _family("gymnasium").from_factory(env, options)
    require(isinstance(env, str), f"an environment is an id or a function, not {env!r}")
    name = env.strip()
    prefix, _, rest = name.partition(":")
    if prefix.lower() in _PREFIXES:
        return _family(prefix.lower()).named(rest.strip(), options)
    family = "atari" if _family("atari").is_name(name) else "gymnasium"
    return _family(family).named(name, options)


def env_for(own: EnvSpec | None, env: EnvName | None, options: Mapping[str, Any]) -> EnvSpec:
    """Where an agent plays that was made for `own`. A spec that is given stands as it is."""
    if env is None:
        if own is None:
            raise InputError("no environment is named; give one with --env")
        return env_spec(own, **options)
    spec = env_spec(env, **options)
    if own is None or isinstance(env, EnvSpec):
        return spec
    moved = spec.in_place_of(own)
    return spec if moved is spec else env_spec(moved, **options)


def env_from_keywords(
    env: EnvName | None, game: str | None, protocol: Any, recipe: Any, input_shape: Any
) -> EnvSpec:
    """An agent's environment. `game`, `protocol` and `recipe` make or change an Atari one."""
    own = None if env is None else env_spec(env)
    if input_shape is not None:
        require(recipe is None, "an agent needs either a recipe or an input_shape, not both")
        observation = ArraySpec(tuple(map(int, input_shape)), "uint8")
        return Unnamed(id=game or (own.id if own else ""), observation=observation)
    atari, on_atari = _family("atari"), own is None or own.family == "atari"
    require(
        recipe is not None or isinstance(env, EnvSpec) or not on_atari,
        "an agent needs an env, such as env='CartPole-v1', or on Atari a recipe, such as "
        "recipe='envpool'",
    )
    rules = {"protocol": protocol, "recipe": recipe}
    rules = {name: value for name, value in rules.items() if value is not None}
    require(on_atari or not rules, f"{' and '.join(rules)}: only Atari has such a setting")
    return env_for(own or atari(), game and atari.named(game, {}).id, rules)


def stored_spec(plain: Any) -> EnvSpec:
    require(isinstance(plain, Mapping), "expected the settings of an environment")
    fields = dict(plain)
    family = fields.pop("family", None)
    if family == Unnamed.family:
        return from_plain(Unnamed, fields)
    if not isinstance(family, str) or family not in _FAMILIES:
        raise InputError(f"{unknown('family of environments', family, _FAMILIES)}; upgrade jaxrl")
    return from_plain(_family(family), fields)


def _family(name: str) -> Any:
    module, cls = _FAMILIES[name]
    return getattr(importlib.import_module(f"jaxrl.envs.{module}"), cls)
