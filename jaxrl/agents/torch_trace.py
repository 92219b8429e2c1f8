"""What a torch module does in one call, operation by operation."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import torch

from jaxrl.agents.scaling import Kind, Operation

_KINDS: dict[str, Kind] = {
    "sum": "sum",
    **dict.fromkeys(("div", "truediv", "itruediv", "true_divide", "divide"), "divide"),
    **dict.fromkeys(("mul", "rmul", "imul", "multiply"), "multiply"),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "linear", "matmul", "einsum", "mm"), "layer"),
    **dict.fromkeys(("addmm", "bmm", "lstm", "gru", "lstm_cell", "gru_cell"), "layer"),
}


class Trace(torch.overrides.TorchFunctionMode):
    """Notes each operation, and each tensor that came from none and is not one of `weights`.

    Unlike a hash of the outputs, that is exact and yet the same on every processor.
    """

    def __init__(self, weights: Iterable[Any]) -> None:
        super().__init__()
        self.operations: list[tuple[str, list[str]]] = []
        self.unexplained: list[Any] = []
        self.flow: list[Operation] = []  # An array is named by its id, as text.
        # It keeps each tensor, so that no id is reused.
        self._seen = {id(tensor): (number, tensor) for number, tensor in enumerate(weights)}

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        made = [leaf for leaf in jax.tree.leaves(result) if torch.is_tensor(leaf)]
        name = getattr(function, "__name__", "")
        if made or name == "__setitem__":
            self.operations.append((name, self.describe((args, kwargs))))
            kind = _KINDS.get(name.strip("_"), "other")
            inputs = [_name(leaf) for leaf in jax.tree.leaves(args)]
            self.flow.append(Operation(kind, inputs, [str(id(tensor)) for tensor in made]))
            for tensor in made:
                self._seen.setdefault(id(tensor), (len(self._seen), tensor))
        return result

    def describe(self, tree: Any) -> list[str]:
        described = []
        for leaf in jax.tree.leaves(tree):
            if isinstance(leaf, torch.distributions.Categorical):
                leaf = leaf.logits
            elif isinstance(leaf, torch.distributions.Distribution):
                leaf = type(leaf).__name__  # Its repr would print numbers.
            if torch.is_tensor(leaf) or isinstance(leaf, np.ndarray):
                if id(leaf) not in self._seen:
                    self._seen[id(leaf)] = len(self._seen), leaf
                    self.unexplained.append(leaf)
                described.append(f"tensor {self._seen[id(leaf)][0]}")
            elif not isinstance(leaf, torch.device):
                described.append(repr(leaf))
        return described


def _name(value: Any) -> Any:
    """For an `Operation`."""
    is_number = isinstance(value, int | float) or (torch.is_tensor(value) and value.numel() == 1)
    return float(value) if is_number else str(id(value))
