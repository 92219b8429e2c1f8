"""The keywords of an environment's constructor: as users type them, and as results store them.

Each is stored as a Python literal. JSON would lose infinity, and turn a tuple into a list.
"""

import ast
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from jaxrl.errors import InputError, prefixed, require, unknown
from jaxrl.settings import parse_text


def typed(
    function: Callable[..., Any], keywords: Mapping[str, Any], own_options: Iterable[str]
) -> dict[str, Any]:
    """Check the names, and read text as the kind of value that each keyword's default is."""
    parameters = _parameters(function)
    named = {p.name: p for p in parameters if p.kind is not p.VAR_KEYWORD}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    values = dict(keywords)
    for name, value in keywords.items():
        if name not in named and not takes_any:
            raise unknown("option", name, [*named, *own_options])
        if name in named and "str" not in str(named[name].annotation):
            with prefixed(name):
                values[name] = _like(named[name].default, value)
    return values


def as_literal(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        items = (f"{as_literal(key)}: {as_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list | tuple):
        items_text = ", ".join(map(as_literal, value))
        if isinstance(value, list):
            return f"[{items_text}]"
        return f"({items_text},)" if len(value) == 1 else f"({items_text})"
    require(
        value is None or type(value) in (bool, int, float, str),
        f"a {type(value).__name__} cannot be stored with a result; pass it inside a function that "
        "makes the environment",
    )
    require(not (isinstance(value, float) and math.isnan(value)), "expected a number, got nan")
    return ast.unparse(ast.Constant(value))  # It writes infinity as 1e309.


def from_literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise InputError(f"{text[:40]!r} is not the value of a keyword") from None


def _like(default: Any, value: Any) -> Any:
    if isinstance(default, tuple | list) and default and isinstance(value, str):
        parts = value.strip().strip("()[]").split(",")
        return tuple(_like(default[0], part) for part in parts if part.strip())
    if not isinstance(default, int | float):
        return value
    require(not isinstance(value, tuple | list), f"expected one value, got {value}")
    if not isinstance(value, str):
        return value
    if isinstance(default, bool):
        return parse_text(value, bool)
    if value.strip().lower().lstrip("+-") in ("inf", "infinity"):
        return float(value)
    number = parse_text(value, float)
    return int(number) if isinstance(default, int) and number.is_integer() else number


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Gymnasium's robots pass their `**kwargs` to their base class."""
    parameters = list(inspect.signature(function).parameters.values())
    if isinstance(function, type) and function.__module__.startswith("gymnasium.envs.mujoco"):
        base = inspect.signature(function.__mro__[1]).parameters.values()
        parameters = [p for p in (*base, *parameters) if p.default is not p.empty]
    return parameters
