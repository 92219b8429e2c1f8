"""Frozen dataclasses as settings: documented fields, and checked reading from text and JSON."""

import dataclasses
import json
import math
import operator
import re
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin, overload

import msgspec

from jaxrl.errors import InputError, prefixed, require, unknown

T = TypeVar("T")

BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_NUMBERS = (int, float, int | None, float | None)
_NOUNS = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a finite number",
    "str": "text",
    "array": "a list",
    "object": "named settings",
    "null": "nothing",
}
_LIMITS = {
    "least": ("at least", operator.ge),
    "most": ("at most", operator.le),
    "above": ("above", operator.gt),
    "below": ("below", operator.lt),
}


def setting(default: T, help: str, *, if_absent: T | None = None, **limits: float) -> T:
    """A dataclass field with its sentence for `--help`, and the limits of `check_range`.

    `if_absent` is what a folder that lacks the field was made with, if that is not the default.
    """
    absent = {} if if_absent is None else {"if_absent": if_absent}
    return dataclasses.field(default=default, metadata={"help": help, "limits": limits, **absent})


def when_absent(field: dataclasses.Field) -> Any:
    """The value of a field in whatever was stored without it."""
    return field.metadata.get("if_absent", field.default)


def unstored() -> Any:
    """A dataclass field that no file holds, such as a function. It is None when read back."""
    return dataclasses.field(default=None, repr=False, metadata={"stored": False})


def check_settings(settings: Any) -> None:
    """Refuse a dataclass with a field outside its limits or choices. Call it in `__post_init__`."""
    for cls in filter(dataclasses.is_dataclass, type(settings).__mro__):  # Limits are inherited.
        for field in dataclasses.fields(cls):
            value = getattr(settings, field.name)
            check_range(field.name, value, **field.metadata.get("limits", {}))
            if get_origin(field.type) is Literal and value not in get_args(field.type):
                raise unknown(field.name, value, get_args(field.type))


def check_range(name: str, value: Any, **limits: float) -> None:
    """Refuse a number outside the limits `least`, `most`, `above` or `below`. None passes."""
    if limits and value is not None:
        wanted = " and ".join(f"{_LIMITS[kind][0]} {limit:,}" for kind, limit in limits.items())
        if limits.keys() == {"least", "most"}:
            wanted = "from {least:,} to {most:,}".format(**limits)
        fits = all(_LIMITS[kind][1](value, limit) for kind, limit in limits.items())
        require(fits and abs(value) != math.inf, f"{name} must be {wanted}, got {value}")


def to_plain(value: Any) -> Any:
    """Settings as the dicts, lists and scalars that JSON would give back."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        stored = (f.name for f in dataclasses.fields(value) if f.metadata.get("stored", True))
        # A class that has its own `from_plain` is one of several, so it is stored with its name.
        tag = {"family": value.family} if hasattr(value, "from_plain") else {}  # type: ignore[union-attr]
        return tag | {name: getattr(value, name) for name in stored}
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value, enc_hook=_plain)
    return value.tolist()  # NumPy scalars and arrays.


@overload
def from_plain(annotation: type[T], plain: Any) -> T: ...
@overload
def from_plain(annotation: Any, plain: Any) -> Any: ...
def from_plain(annotation: Any, plain: Any) -> Any:
    """Rebuild a value of this type from parsed JSON or TOML, checking every name and type."""
    value = checked(annotation, _with_whole_numbers(plain))
    _refuse_unknown_names(plain, value)
    return value


def checked(annotation: Any, plain: Any) -> Any:
    """Like `from_plain`, for what only jaxrl writes. Names that the type lacks are passed over."""
    try:
        return msgspec.convert(plain, annotation, dec_hook=_by_own_rule)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        where = re.sub(r"\[.*?\]|`", "", path).replace(".", ": ").removeprefix(": ")
        raise InputError(f"{where}: {_in_words(cause)}" if where else _in_words(cause)) from None


def _by_own_rule(cls: Any, plain: Any) -> Any:
    require(hasattr(cls, "from_plain"), "it cannot be stored")
    return cls.from_plain(plain)


def _with_whole_numbers(plain: Any, name: str = "") -> Any:
    """People and other tools write 1e6 for a whole number. NaN and infinity are never settings."""
    if isinstance(plain, Mapping):
        return {key: _with_whole_numbers(item, f"{key}: ") for key, item in plain.items()}
    if isinstance(plain, list | tuple):
        return [_with_whole_numbers(item, name) for item in plain]
    if isinstance(plain, float):
        require(math.isfinite(plain), f"{name}expected {_NOUNS['float']}, got {plain}")
        return int(plain) if plain.is_integer() and abs(plain) < 2**63 else plain
    return plain


def _in_words(cause: str) -> str:
    """msgspec's message, with our words for its types."""
    cause = re.sub(r"Object missing required field `(\w+)`", r"the setting '\1' is missing", cause)
    cause = cause.replace("Expected `", "expected `").replace(
        "Invalid enum value", "unknown choice"
    )
    return re.sub(r"`(\w+)(?: \| null)?`", lambda found: _NOUNS.get(found[1], found[0]), cause)


def _refuse_unknown_names(plain: Any, value: Any) -> None:
    """msgspec passes over a name that a dataclass lacks, and it may be a misspelt setting."""
    if isinstance(plain, Mapping) and dataclasses.is_dataclass(value):
        known = _plain(value)
        for name, inner in plain.items():
            if name not in known:
                raise unknown("setting", name, known)
            with prefixed(name):
                _refuse_unknown_names(inner, known[name])


def parse_text(text: str, annotation: Any) -> Any:
    """Read what a user typed: `none`, `true`, `1e6`, `10_000`, or `a,b` for a tuple.

    `27.000` is refused as a whole number, because it is 27 to some people and 27,000 to others.
    """
    return from_plain(annotation, _guess(text.strip(), annotation))


def _guess(text: str, annotation: Any) -> Any:
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return None if text.lower() == "none" else _guess(text, args[0])
    if origin is Literal:
        choices = {folded(str(arg)): arg for arg in args}
        if folded(text) not in choices:
            raise unknown("choice", text, map(str, args))
        return choices[folded(text)]
    if origin is tuple:
        require(
            not (args[0] in _NUMBERS and re.search(r"\d,0\d", text)),
            f"{text!r} could be one number or several; commas separate the items of a list, so "
            "write numbers like 1000 and 0.05",
        )
        return [_guess(part.strip(), args[0]) for part in text.split(",") if part.strip()]
    if annotation is bool and text.lower() in BOOLEANS:
        return BOOLEANS[text.lower()]
    if annotation is int and re.fullmatch(r"[+-]?\d+(\.\d{3})+", text):
        raise InputError(
            f"expected a whole number, got {text!r}; write it with no point, as in "
            f"{text.replace('.', '')}"
        )
    if annotation in (int, float):
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                continue
    if annotation in (bool, int, float):
        raise InputError(f"expected {_NOUNS[annotation.__name__]}, got {text!r}")
    return text


def folded(name: str) -> str:
    """A name without its letter case, and with hyphens for spaces and underscores."""
    return re.sub(r"[\s_]", "-", name.strip().lower())


def as_text(value: Any) -> str:
    """A value as `parse_text` would read it."""
    if isinstance(value, tuple | list):
        return ",".join(map(as_text, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def placeholder(annotation: Any) -> str:
    """How `--help` shows a value of this type."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return "{" + ",".join(map(str, args)) + "}"
    if origin is not None:
        return placeholder(args[0]) + (",..." if origin is tuple else "")
    return {bool: "BOOL", int: "N", float: "X"}.get(annotation, "TEXT")


def with_defaults(stored: Any, wanted: Any) -> Any:
    """Stored settings, with defaults for the fields that `wanted`'s dataclasses have gained since.

    So a new field's default, or its `if_absent`, must be what was done before the field existed.
    """
    if not isinstance(stored, dict):
        return stored
    if dataclasses.is_dataclass(wanted):
        optional = [f for f in dataclasses.fields(wanted) if f.default is not dataclasses.MISSING]
        absent = {f.name: to_plain(when_absent(f)) for f in optional}
        stored, wanted = absent | stored, _plain(wanted)
    if not isinstance(wanted, Mapping):
        return stored
    return {name: with_defaults(value, wanted.get(name)) for name, value in stored.items()}


def without_defaults(value: Any) -> Any:
    """The settings that are not at their defaults, to checksum: a release may add to the others."""
    if not dataclasses.is_dataclass(value):
        return float(value) if isinstance(value, int | float) else to_plain(value)  # 1 is 1.0.
    defaults = {field.name: field.default for field in dataclasses.fields(value)}
    return {
        name: without_defaults(inner)
        for name, inner in _plain(value).items()
        if dataclasses.is_dataclass(inner) or inner != defaults.get(name)
    }


def with_unstored(stored: T, live: Any) -> T:
    """Settings that were read from a file, with what no file holds taken from a `live` copy."""
    if type(stored) is not type(live) or not dataclasses.is_dataclass(live):
        return live if stored == live else stored  # An equal value may carry a function too.
    merged = {
        field.name: with_unstored(getattr(stored, field.name), getattr(live, field.name))
        if field.metadata.get("stored", True)
        else getattr(live, field.name)
        for field in dataclasses.fields(live)
        if field.init
    }
    return dataclasses.replace(stored, **merged)  # type: ignore[type-var]


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """One phrase per setting that differs, such as `seed is 1, not 2`. Nested names are dotted."""
    found = []
    for name in {**stored, **wanted}:
        old, new = stored.get(name), wanted.get(name)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            found += [f"{name}.{phrase}" for phrase in differences(old, new)]
        elif old != new:
            found.append(f"{name} is {as_text(old)[:40]}, not {as_text(new)[:40]}")
    return found
