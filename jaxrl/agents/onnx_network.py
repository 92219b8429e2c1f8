"""An ONNX model as an agent's network, run by ONNX Runtime on the CPU."""

import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.scaling import PIXEL_DIVISOR, Kind, Operation, input_divisor
from jaxrl.errors import InputError, require

try:
    import onnx
    import onnxruntime
except ImportError:
    raise InputError("ONNX agents need an extra: pip install 'jaxrl[onnx]'") from None

_TYPES = {
    "tensor(bool)": np.bool_,
    "tensor(uint8)": np.uint8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
}
_KINDS: dict[str, Kind] = {
    "Div": "divide",
    "Mul": "multiply",
    "ReduceSum": "sum",
    **dict.fromkeys(("Cast", "CastLike", "Identity", "Reshape", "Transpose"), "copy"),
    **dict.fromkeys(("Conv", "Gemm", "MatMul", "Einsum", "GRU", "LSTM"), "layer"),
}
_RANDOM = ("Random", "Bernoulli", "Multinomial")  # How the names of such operations begin.


class OnnxNetwork(HostNetwork):
    """The first input is the observation. Any others are a carry, renewed by the last outputs."""

    title = "an ONNX model"

    def __init__(self, path: files.PathLike) -> None:
        try:
            model = _load(path)
            self._bytes = model.SerializeToString()
            pixels, *self._carry_inputs = (
                (each.name, each.shape, each.type) for each in self._session.get_inputs()
            )
        except OSError:
            raise
        except Exception as error:  # Each library has error classes of its own.
            cause = str(error).splitlines()[0][:200]
            raise InputError(f"it is not an ONNX model that can be run: {cause}") from None
        self._input_name, shape, self._input_type = pixels
        for name, _, kind in (pixels, *self._carry_inputs):
            require(kind in _TYPES, f"its input {name} is a {kind}, which cannot be fed")
        self.input_shape = tuple(size if isinstance(size, int) else None for size in shape[1:])
        self.batch_size = shape[0] if shape and isinstance(shape[0], int) else None
        self._batch_axes = [self._batch_axis(*each[:2]) for each in self._carry_inputs]
        # Floats may run from 0 to 1 or from 0 to 255, and only the model's first steps can tell.
        self._divisor = input_divisor(_operations(model.graph), self._input_name)
        self.takes_raw_pixels = "float" not in np.dtype(_TYPES[self._input_type]).name
        self.takes_raw_pixels |= self._divisor >= PIXEL_DIVISOR
        kinds = (node.op_type for node in model.graph.node)
        self._random = [kind for kind in kinds if kind.startswith(_RANDOM)]

    def _batch_axis(self, name: str, shape: list[Any]) -> int:
        free = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
        axes = free or [axis for axis, size in enumerate(shape) if size == self.batch_size]
        require(
            len(axes) == 1 or (axes and not free and self.batch_size == 1),
            f"its input {name}, of shape {shape}, is taken for a carry, but has no batch axis",
        )
        return axes[0]

    @functools.cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # There is a playing thread for each core already.
        options.log_severity_level = 4  # Errors are raised, so they need not be printed too.
        return onnxruntime.InferenceSession(self._bytes, options, ["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def initial_carry(self, batch_size: int) -> tuple[np.ndarray, ...]:
        return tuple(
            np.zeros((batch_size, *shape[:axis], *shape[axis + 1 :]), _TYPES[kind])
            for (_, shape, kind), axis in zip(self._carry_inputs, self._batch_axes, strict=True)
        )

    def run(self, inputs: np.ndarray, carry: Any, key: np.ndarray | None) -> tuple[Any, Any]:
        feed: dict[str, np.ndarray] = {
            self._input_name: np.ascontiguousarray(inputs, _TYPES[self._input_type])
        }
        for (name, *_), axis, leaf in zip(self._carry_inputs, self._batch_axes, carry, strict=True):
            feed[name] = np.ascontiguousarray(np.moveaxis(leaf, 0, axis))
        outputs = self._session.run(None, feed)
        first_carry = len(outputs) - len(carry)
        require(
            first_carry >= 1, "it has further inputs, but no outputs that renew them as a carry"
        )
        pairs = zip(outputs[first_carry:], self._batch_axes, strict=True)
        carry = tuple(np.moveaxis(leaf, axis, 0) for leaf, axis in pairs)
        return outputs[:first_carry], carry

    def weights(self) -> dict[str, np.ndarray]:
        return {"model": np.frombuffer(self._bytes, np.uint8)}

    def fingerprint(self, inputs: np.ndarray) -> str:
        return hashlib.sha256(self._bytes).hexdigest()

    def input_divisor(self, inputs: np.ndarray) -> float:
        return self._divisor

    def draws_random_numbers(self, inputs: np.ndarray) -> bool:
        if self._random:
            raise InputError(
                f"it draws random numbers ({self._random[0]}), which ONNX cannot seed for each "
                "episode; export it without its noise or sampling, or use Agent.from_torch"
            )
        return False


def _operations(graph: Any) -> Iterator[Operation]:
    """They are stored in the order that they run in."""

    def constant(name: str, tensor: Any) -> Operation:
        is_number = tensor.data_type and np.prod(tensor.dims) == 1
        number = float(onnx.numpy_helper.to_array(tensor).item()) if is_number else None
        return Operation("copy", [number], [name])

    yield from (constant(tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant":
            yield constant(node.output[0], node.attribute[0].t)
        elif node.op_type != "Shape":
            kind = _KINDS.get(node.op_type, "other")
            yield Operation(kind, node.input[:1] if kind == "copy" else node.input, node.output)


def _load(path: files.PathLike) -> Any:
    """The model, with any weights in files beside it. ONNX refuses any from another folder."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    # It also refuses links, and in the Hub's cache a model and its weights link into one folder.
    home = Path(path).resolve().parent
    for tensor in onnx.external_data_helper._get_all_tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = os.path.relpath((Path(path).parent / entry.value).resolve(), home)
    onnx.load_external_data_for_model(model, str(home))
    return model
