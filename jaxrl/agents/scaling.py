"""What a computation divides its input by before its first layer, in any library's terms."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

# From this divisor up, the input is being taken for pixels from 0 to 255. Some nets use 127.5.
PIXEL_DIVISOR = 100

Kind = Literal["divide", "multiply", "copy", "sum", "layer", "other"]


class Operation(NamedTuple):
    """One step of a computation. A `copy` keeps the numbers, and may change their type or shape."""

    kind: Kind
    inputs: Sequence[Hashable]  # A name for each array, or a float for a single known number.
    outputs: Sequence[Hashable]


def input_divisor(operations: Iterable[Operation], start: Hashable) -> float:
    """The product of the numbers that divide the array `start`, before a layer reads it."""
    divisors, latest = {start: 1.0}, 1.0
    numbers: dict[Hashable, float] = {}
    for kind, names, outputs in operations:
        inputs = [numbers.get(name, name) for name in names]
        known = [each for each in inputs if isinstance(each, float)]
        scaled = [divisors[each] for each in inputs if each in divisors]
        if not scaled:
            if kind == "copy" and inputs and isinstance(inputs[0], float):
                numbers |= dict.fromkeys(outputs, inputs[0])
            continue
        if kind == "sum":  # Dividing that gives a mean, and scales nothing.
            continue
        latest = max(scaled)
        if kind == "layer":
            break
        if kind == "divide" and known and inputs[0] in divisors:
            latest *= abs(known[0])
        elif kind == "multiply" and known and known[0]:
            latest /= abs(known[0])
        divisors |= dict.fromkeys(outputs, latest)
    return latest
