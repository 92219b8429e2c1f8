"""What a user says of a value's units, over what was read or assumed."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any

from jaxrl.data.meaning import ValueMeaning
from jaxrl.errors import prefixed, unknown
from jaxrl.settings import from_plain, to_plain


def with_units(meaning: ValueMeaning, given: Mapping[str, Any]) -> ValueMeaning:
    """`given` has fields of the meaning, which are then no longer assumed."""
    kinds, units = typing.get_type_hints(ValueMeaning), {}
    for name, value in given.items():
        if name not in kinds:
            raise unknown("unit of a value", name, kinds)
        with prefixed(name):
            units[name] = from_plain(kinds[name], to_plain(value))
    assumed = tuple(name for name in meaning.assumed if name not in units)
    changes: dict[str, Any] = {"assumed": assumed} | units
    return dataclasses.replace(meaning, **changes)
