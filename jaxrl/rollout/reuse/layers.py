"""What the kernel computes, described for one lane.

A site is one position of a layer's output, with all its channels. Each input and layer has a flat
buffer, and arrays of positions in it stand in for all of shapes, strides and orders of axes.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxrl.rollout.jaxprs import Atom

PIECE = 16  # As in native/network/layer.h.
PADDING = -1  # The position of a zero outside the picture.
OPERAND = 0  # Among an operation's inputs, its operand.
# In the order of native/network/layer.h.
CODES = (
    *("add", "sub", "mul", "div", "max", "min", "gt", "ge", "select_n", "copy", "neg", "abs"),
    *("sqrt", "rsqrt", "exp", "elu", "logistic", "tanh", "erf", "erfc", "reduce_sum"),
    "add_residual",
)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Operation(NamedTuple):
    """One step of a program. By default, x = code(x, operand[positions]) for each number x."""

    code: str
    # A variable that depends on the weights alone, or a constant. It is read flattened.
    operand: Atom | np.ndarray = np.zeros((), np.float32)
    positions: np.ndarray | None = None  # None if the operand is one number.
    # Each is OPERAND, or how many steps back it was computed. The start is before the first step.
    inputs: tuple[int, ...] = (1, OPERAND)
    per_site: bool = False  # Whether it gives one number for all the channels of a site.

    @property
    def is_chained(self) -> bool:
        return self.inputs == (1, OPERAND) and not self.per_site

    @property
    def has_zero_operand(self) -> bool:
        return isinstance(self.operand, np.ndarray) and not self.operand.any()

    @property
    def is_relu(self) -> bool:
        return self.code == "max" and self.is_chained and self.has_zero_operand


@dataclasses.dataclass(frozen=True, eq=False)
class Input:
    """Bytes or floats that XLA computes, and that the kernel compares with their last values."""

    variable: Atom
    size: int

    @property
    def dtype(self) -> np.dtype:
        return self.variable.aval.dtype

    @property
    def cell_size(self) -> int:
        """How many numbers are found to have changed together."""
        return 4 // self.dtype.itemsize


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """after(before(patch) @ kernel) at each site. With no kernel, it is after(max(patch))."""

    source: "Input | Layer"
    patches: np.ndarray  # [sites, patch size]: positions in the source.
    shape: tuple[int, ...]  # Of the outputs: the sites' axes, then channels.
    axes: tuple[int, ...]  # The order in which the traced function has those axes.
    kernel: Atom | None = None
    kernel_axes: tuple[int, ...] = ()  # The order that makes it [patch size, channels].
    before: tuple[Operation, ...] = ()  # Their positions are [sites, patch size].
    after: tuple[Operation, ...] = ()  # Their positions are [sites, channels].
    residual: "Layer | None" = None  # What the operation add_residual adds.
    is_3x3: bool = False  # Whether it is a convolution with that window, and a stride of 1.

    dtype = np.dtype("float32")

    @property
    def cell_size(self) -> int:
        """The room that a site takes."""
        return round_up(self.shape[-1], PIECE)

    @property
    def size(self) -> int:
        return len(self.patches) * self.cell_size

    def positions(self) -> np.ndarray:
        """Where each output lies, in the shape that the traced function has."""
        sites = np.arange(self.size, dtype=np.int32).reshape(-1, self.cell_size)
        return sites[:, : self.shape[-1]].reshape(self.shape).transpose(self.axes)

    def by_site(self, array: np.ndarray) -> np.ndarray:
        """An array of the shape that the traced function has, as [sites, channels]."""
        return array.transpose(np.argsort(self.axes)).reshape(-1, self.shape[-1])
