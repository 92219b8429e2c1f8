"""The shapes of observations and actions."""

import math
from typing import Any, Self

import msgspec
import numpy as np

from jaxrl.errors import require

_UNBOUNDED = float(np.finfo(np.float32).max)  # JSON has no infinity.


class ArraySpec(msgspec.Struct, frozen=True):
    """One observation: a single array, with its shape and the name of its NumPy type."""

    shape: tuple[int, ...]
    dtype: str = "float32"

    def __post_init__(self) -> None:
        require(all(size >= 1 for size in self.shape), f"{self.shape} is not an array's shape")
        require(
            self.dtype in np.sctypeDict and np.dtype(self.dtype).kind in "biuf",
            f"observations must be numbers, not {self.dtype}",
        )


class Discrete(msgspec.Struct, frozen=True, tag="discrete"):
    """An action is an int32 from 0 to `size` - 1."""

    size: int

    def __str__(self) -> str:
        return f"{self.size} actions"

    @property
    def array(self) -> ArraySpec:
        """The shape and type of one action."""
        return ArraySpec((), "int32")


class Box(msgspec.Struct, frozen=True, tag="box"):
    """An action is a float32 vector, whose entries lie between `low` and `high`."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __post_init__(self) -> None:
        require(
            len(self.low) == len(self.high) > 0 and all(np.less_equal(self.low, self.high)),
            "each dimension of an action needs a low bound, and a high one that is no lower",
        )

    def __str__(self) -> str:
        return f"continuous actions of size {self.size}"

    @classmethod
    def between(cls, low: Any, high: Any) -> Self:
        """A box from arrays of any shape, which are flattened.

        Args:
            low: Each dimension's least value, which may be minus infinity.
            high: Its greatest.

        Returns:
            The box.
        """
        bounds = np.clip(np.broadcast_arrays(low, high), -_UNBOUNDED, _UNBOUNDED)
        return cls(*(tuple(bound.astype(np.float32).ravel().tolist()) for bound in bounds))

    @property
    def size(self) -> int:
        """The number of dimensions, D."""
        return len(self.low)

    @property
    def array(self) -> ArraySpec:
        """The shape and type of one action."""
        return ArraySpec((self.size,), "float32")

    @property
    def is_bounded(self) -> bool:
        """Whether every bound is finite."""
        return max(map(math.fabs, self.low + self.high)) < _UNBOUNDED

    def from_unit(self, unit: Any) -> Any:
        """Stretch actions from the range -1 to 1 onto the bounds.

        Args:
            unit: [..., D], in NumPy or JAX.

        Returns:
            An array of that shape.
        """
        low, high = np.array([self.low, self.high], np.float32)
        return low + (unit + 1) * (high - low) / 2
