"""A plain convolutional torch module as a JAX function, so that it can use the CPU kernel.

The module runs once, and each torch operation is mirrored in JAX. If it does anything that is not
listed here, or looks at the numbers in a tensor, there is no translation and torch runs it.
"""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch

from jaxrl.errors import InputError

# What may be asked of a tensor without depending on the numbers in it.
_QUERIES = {"size", "shape", "dim", "ndim", "ndimension", "numel", "__len__", "dtype", "device"}
_QUERIES |= {"is_floating_point", "is_cuda", "requires_grad"}
_RESHAPES = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "view_as", "reshape_as"}
_SAME_NUMBERS = {"float", "to", "type", "type_as", "contiguous", "clone", "detach"}


class Untranslatable(InputError):
    """The module did something that has no mirror here."""


def _pair(size: Any) -> tuple[int, ...]:
    return tuple(int(each) for each in np.broadcast_to(size, 2))


def _conv2d(
    x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, *rest: Any
) -> Any:
    dilation, groups = rest or (1, 1)
    pads = padding.upper() if isinstance(padding, str) else [(p, p) for p in _pair(padding)]
    y = jax.lax.conv_general_dilated(
        x, weight, _pair(stride), pads, rhs_dilation=_pair(dilation), feature_group_count=groups
    )
    return y if bias is None else y + bias[:, None, None]


def _max_pool2d(x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, **rest: Any) -> Any:
    if rest.get("ceil_mode") or _pair(rest.get("dilation", 1)) != (1, 1):
        raise Untranslatable("an unusual max_pool2d")
    window, strides = ((1, 1, *_pair(size)) for size in (kernel_size, stride or kernel_size))
    pads = [(p, p) for p in (0, 0, *_pair(padding))]
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, strides, pads)


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, dim=None, keepdim=False: reduce(x, dim, keepdims=keepdim)


def _dropout(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if training and p:
        raise Untranslatable("dropout")
    return x


# Each takes torch's arguments, with JAX arrays for tensors. Any other argument is a TypeError.
_MIRRORS: dict[str, Callable[..., Any]] = {
    "conv2d": _conv2d,
    "max_pool2d": _max_pool2d,
    "linear": lambda x, weight, bias=None: x @ weight.T + (0 if bias is None else bias),
    "relu": lambda x, inplace=False: jax.nn.relu(x),
    "leaky_relu": lambda x, negative_slope=0.01, inplace=False: jax.nn.leaky_relu(
        x, negative_slope
    ),
    "elu": lambda x, alpha=1.0, inplace=False: (
        jax.nn.elu(x) if alpha == 1 else jax.nn.elu(x, alpha)
    ),
    "tanh": jnp.tanh,
    "dropout": _dropout,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "mean": _reduction(jnp.mean),
    "sum": _reduction(jnp.sum),
    "amax": _reduction(jnp.max),
    "softmax": lambda x, dim, **_: jax.nn.softmax(x, dim),
    "log_softmax": lambda x, dim, **_: jax.nn.log_softmax(x, dim),
    "permute": lambda x, *axes: x.transpose(*axes),
    "__getitem__": operator.getitem,
}


class _Known(NamedTuple):
    tensor: Any  # It is kept, so that no id is reused.
    version: int  # Torch counts the changes in place to a tensor, and to any view of it.
    array: Any


class _Mirror(torch.overrides.TorchFunctionMode):
    def __init__(self, known: list[tuple[Any, Any]]) -> None:
        super().__init__()
        self._known = {id(tensor): _known(tensor, array) for tensor, array in known}
        self.convolved = False

    def array(self, value: Any) -> Any:
        if not torch.is_tensor(value):
            return value
        if id(value) not in self._known:
            raise Untranslatable("a tensor that is neither a weight nor computed from the input")
        known = self._known[id(value)]
        if known.version != _known(value, None).version:
            raise Untranslatable("a tensor that was changed through a view")
        return known.array

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        name = function.__self__.__name__ if name == "__get__" else name
        if name in _QUERIES:
            return function(*args, **kwargs or {})
        # A name such as `relu_` changes its tensor in place, and then gives that same tensor.
        name = name if name.endswith("__") else name.removesuffix("_")
        if name not in (*_MIRRORS, *_RESHAPES, *_SAME_NUMBERS, "expand", "expand_as"):
            raise Untranslatable(name)
        (x, *rest), options = jax.tree.map(self.array, (args, kwargs or {}))
        result = function(*args, **kwargs or {})
        if not torch.is_tensor(result) or result.dtype not in (torch.uint8, torch.float32):
            raise Untranslatable(f"{name} of another type than float32")
        if name in _MIRRORS:
            array = _MIRRORS[name](x, *rest, **options)
        elif name in _RESHAPES:
            array = x.reshape(tuple(result.shape))
        else:
            array = jnp.broadcast_to(x, tuple(result.shape))
        self.convolved |= name == "conv2d"
        array = array.astype(str(result.dtype).removeprefix("torch."))
        self._known[id(result)] = _known(result, array)
        return result


def _known(tensor: Any, array: Any) -> _Known:
    return _Known(tensor, tensor._version, array)


@dataclasses.dataclass(frozen=True, eq=False)
class Translation:
    """It is called as a linen module is, with `tensors()`, as NumPy arrays, for its params."""

    call: Callable[[Any], Any]  # Runs the torch module on a tensor.
    tensors: Callable[[], Mapping[str, Any]]
    is_examined = True  # The module that it mirrors was.

    def apply(self, params: Mapping[str, Any], inputs: jax.Array) -> Any:
        blank = torch.from_numpy(np.zeros(inputs.shape, inputs.dtype))
        weights = [(tensor, params[name]) for name, tensor in self.tensors().items()]
        with torch.no_grad(), _Mirror([(blank, inputs), *weights]) as mirror:
            output = self.call(blank)
        if not mirror.convolved:
            raise Untranslatable("it has no convolution, so it has nothing to gain")
        return jax.tree.map(mirror.array, output)

    def params(self) -> dict[str, np.ndarray]:
        """A copy, since JAX may use an array where it lies while torch goes on training it."""
        return {name: tensor.numpy(force=True).copy() for name, tensor in self.tensors().items()}
