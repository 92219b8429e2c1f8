"""Make a Gymnasium environment from an id or a function, and refuse one that would mislead."""

import contextlib
import dataclasses
import inspect
import json
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import gymnasium
import numpy as np
from gymnasium import wrappers

from jaxrl.errors import InputError, prefixed, require, unknown
from jaxrl.settings import from_plain, parse_text, to_plain

T = TypeVar("T")

# They change no observation, reward or ending.
_HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_MAKING = threading.RLock()  # Making one changes `sys.stdout`, which all threads share.


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def is_wrapped(env: gymnasium.Env) -> bool:
    return any(type(layer) not in _HARMLESS for layer in list(layers(env))[:-1])


def time_limits(env: gymnasium.Env) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]


@contextlib.contextmanager
def running(name: str) -> Iterator[None]:
    """An environment's own code may fail in any way, and must not print among our results."""
    try:
        with _MAKING, contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is out of date")  # The id was chosen.
            yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"{name} failed: {type(error).__name__}: {cause}") from error


def check_env(env: Any) -> None:
    require(
        isinstance(env, gymnasium.Env),
        f"expected one gymnasium.Env from the function, got {type(env).__name__}",
    )
    for layer in layers(env):
        name = type(layer).__name__
        require(
            not isinstance(layer, wrappers.NormalizeReward),
            f"{name} would change the scores; leave it out",
        )
        require(
            not (isinstance(layer, wrappers.NormalizeObservation) and layer.update_running_mean),
            f"{name} would learn its statistics anew in each episode; give it those of training "
            "as obs_rms, and set its update_running_mean to False",
        )
        if layer.render_mode == "human":
            env.unwrapped.render_mode = None


def with_values(settings: T, values: Mapping[str, Any]) -> T:
    """A dataclass with some fields changed, to values that are checked, or to text that is read."""
    kinds = {field.name: field.type for field in dataclasses.fields(settings)}  # type: ignore[arg-type]
    changes = {}
    for name, value in values.items():
        with prefixed(name):
            if isinstance(value, str):
                changes[name] = parse_text(value, kinds[name])
            else:
                changes[name] = from_plain(kinds[name], to_plain(value))
    return dataclasses.replace(settings, **changes)  # type: ignore[type-var]


def keywords_as_text(
    function: Callable[..., Any], keywords: Mapping[str, Any], own_options: Iterable[str]
) -> dict[str, str]:
    """Each keyword as JSON. Text is read as the kind of value that the keyword's default is."""
    parameters = _parameters(function)
    defaults = {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    texts = {}
    for name, value in keywords.items():
        if name not in defaults and not takes_any:
            raise unknown("option", name, [*defaults, *own_options])
        kind = type(defaults.get(name))
        with prefixed(name):
            if isinstance(value, str) and kind in (bool, int, float):
                value = parse_text(value, bool if kind is bool else float)
                value = int(value) if kind is int and value.is_integer() else value
            texts[name] = json.dumps(value, default=_as_list)
    return texts


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A class that takes `**kwargs` is taken to pass them to its base, if that is MuJoCo's."""
    parameters = list(inspect.signature(function).parameters.values())
    if getattr(function, "__module__", "").startswith("gymnasium.envs.mujoco"):
        base = inspect.signature(function.__mro__[1]).parameters.values()  # type: ignore[attr-defined]
        parameters = [p for p in (*base, *parameters) if p.default is not p.empty]
    return parameters


def _as_list(value: Any) -> Any:
    require(
        isinstance(value, np.ndarray | np.generic),
        f"a {type(value).__name__} cannot be stored with a result; pass it inside a function "
        "that makes the environment",
    )
    return value.tolist()
