"""A layer's operations as native/network/pointwise.h runs them, with registers and operands."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl.rollout.jaxprs import Atom
from jaxrl.rollout.reuse.layers import CODES, OPERAND, PIECE, Layer, Operation, round_up

_NO_REGISTER = _NO_BIAS = -1


class _Value(NamedTuple):
    register: int
    per_site: bool


class Program:
    """`order` is that of a patch's numbers, as the kernel reads them."""

    def __init__(self, layer: Layer, order: np.ndarray) -> None:
        channels = np.arange(layer.shape[-1])
        self._operations = layer.before + layer.after
        self._tables = [
            *(_operand_table(each, order) for each in layer.before),
            *(_operand_table(each, channels) for each in layer.after),
        ]
        starts = np.cumsum([0, *(table.size for table in self._tables)])[:-1]
        strides = [table.shape[1] if len(table) > 1 else 0 for table in self._tables]
        operands = np.column_stack([starts, strides]).tolist()
        first, after = len(layer.before), list(layer.after)

        def ends_with(matches: Callable[[Operation], bool]) -> bool:
            if not after or not after[-1].is_chained or not matches(after[-1]):
                return False
            if len(after) > 1 and after[-2].per_site:
                return False
            after.pop()
            return True

        has_relu = ends_with(lambda each: each.is_relu)
        adds_residual = ends_with(lambda each: each.code == "add_residual")
        has_bias = ends_with(
            lambda each: each.code == "add" and not strides[first + len(after) - 1]
        )
        rows, num_registers = _rows(after, operands[first:])
        self.attributes = {
            "before": _rows(layer.before, operands)[0],
            "after": rows,
            "num_registers": np.int32(num_registers),
            "bias": np.int32(starts[first + len(after)] if has_bias else _NO_BIAS),
            "adds_residual": adds_residual,
            "has_relu": has_relu,
        }

    def operands(self, value_of: Callable[[Atom], Any]) -> np.ndarray:
        parts = [np.zeros(0, np.float32)]
        for operation, table in zip(self._operations, self._tables, strict=True):
            operand = operation.operand
            values = operand if isinstance(operand, np.ndarray) else value_of(operand)
            parts.append(np.asarray(values, np.float32).ravel()[table.ravel()])
        return np.concatenate(parts)


def _rows(operations: Sequence[Operation], operands: list[list[int]]) -> tuple[np.ndarray, int]:
    """The fields of each operation's struct, and the number of registers that they use."""
    last_read = {
        step - back: step
        for step, each in enumerate(operations, 1)
        for back in each.inputs
        if back != OPERAND
    }
    values, rows = [_Value(0, False)], []  # The start, and then each operation's result.
    for step, (operation, operand) in enumerate(zip(operations, operands, strict=False), 1):
        own = _Value(_NO_REGISTER, operation.positions is None)
        inputs = [own if back == OPERAND else values[step - back] for back in operation.inputs]
        # A result may overwrite an input, unless all of its channels read the same vector there.
        busy = {value.register for i, value in enumerate(values) if last_read.get(i, 0) > step}
        busy |= {each.register for each in inputs if each.per_site and not operation.per_site}
        register = next(index for index in itertools.count() if index not in busy)
        values.append(_Value(register, operation.per_site))
        inputs += inputs[:1] * (3 - len(inputs))
        rows += [CODES.index(operation.code), *values[-1], *itertools.chain(*inputs), *operand]
    return np.array(rows, np.int32), 1 + max(value.register for value in values)


def _operand_table(operation: Operation, columns: np.ndarray) -> np.ndarray:
    """Positions in the operand: a row for each site, or one row if they are all alike."""
    positions, width = operation.positions, round_up(len(columns), PIECE)
    if positions is None:
        return np.zeros((1, width), np.int32)
    if (positions == positions[0]).all():
        positions = positions[:1]
    return np.take(positions, np.resize(columns, width), axis=1)
