"""Make a Gymnasium environment from an id or a function, and refuse one that would mislead."""

import contextlib
import inspect
import json
import re
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from jaxrl.errors import InputError, prefixed, require, unknown
from jaxrl.settings import parse_text

# They change no observation, reward or ending.
_HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_MAKING = threading.RLock()  # Making one changes `sys.stdout`, which all threads share.
_MADE: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_LIBRARY = re.compile(r"/lib/python3|/jaxrl/envs/|^<")


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def is_wrapped(env: gymnasium.Env) -> bool:
    """Whether it may behave other than its class does."""
    *outer, inner = layers(env)
    is_patched = any(callable(getattr(type(inner), name, None)) for name in vars(inner))
    is_noisy = getattr(inner, "torque_noise_max", 0) > 0  # Acrobot's only luck.
    return is_patched or is_noisy or any(type(layer) not in _HARMLESS for layer in outer)


def time_limits(env: gymnasium.Env) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]


class Failing:
    """An environment's own code may fail in any way. In this block, that is a refusal."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: Any) -> None:
        if isinstance(error, Exception) and not isinstance(error, InputError):
            frames = traceback.extract_tb(trace)
            own = [frame for frame in frames if not _LIBRARY.search(frame.filename)]
            where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
            cause = str(error).partition(" was raised from the environment creator")[0]
            message = f"{self._doing} failed{where}: {type(error).__name__}: {cause}"
            raise InputError(message) from error


@contextlib.contextmanager
def running(doing: str) -> Iterator[None]:
    """As `Failing`, and what the code prints does not mix with our results."""
    with Failing(doing), _MAKING, contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*is out of date")  # That id was chosen.
        yield


def check_env(env: Any) -> None:
    require(
        isinstance(env, gymnasium.Env),
        f"expected one gymnasium.Env from the function, got {type(env).__name__}",
    )
    require(
        id(env.unwrapped) not in _MADE,
        "the function must make a new environment each time that it is called",
    )
    _MADE[id(env.unwrapped)] = env.unwrapped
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
