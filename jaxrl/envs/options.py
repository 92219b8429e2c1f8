"""What families share in reading their options, and in saying what to install."""

import dataclasses
import importlib.util
from collections.abc import Mapping
from typing import Any, TypeVar

from jaxrl.errors import prefixed, require
from jaxrl.settings import from_plain, parse_text, to_plain

T = TypeVar("T")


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


def require_extra(extra: str, module: str, purpose: str) -> None:
    require(
        importlib.util.find_spec(module),
        f"{purpose} needs {module}; in jaxrl's folder, run: pip install '.[{extra}]'",
    )
