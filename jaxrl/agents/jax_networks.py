"""Plain JAX functions and Flax NNX modules, called in the way that a linen module is."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
import jax

from jaxrl.errors import InputError

ModuleMode = Literal["eval", "train"]


@dataclasses.dataclass(frozen=True)
class Function:
    """`apply(params, observations)`, followed by the carry and the key if it has them."""

    apply: Callable[..., Any]
    initial_carry: Callable[[int], Any] | None = None
    title = "a function"


class NnxNetwork:
    """An NNX module's structure as it is now. Its `weights` follow the module's training."""

    def __init__(self, module: Any, mode: ModuleMode | None) -> None:
        from flax import nnx

        self.module, self.title = module, type(module).__name__
        self.initial_carry = getattr(module, "initial_carry", None)
        parts: Any = nnx.split(module, nnx.RngState, ...)
        self._graph, self._streams, self.weights = parts
        self.has_random_streams = bool(jax.tree.leaves(self._streams))
        if mode is None and (training := _layers_in_training(module)):
            raise which_mode(self.title, training[0])
        self.mode: ModuleMode = mode or "eval"

    def apply(self, params: Any, *inputs: Any, key: jax.Array | None = None) -> Any:
        from flax import nnx

        weights = nnx.filter_state(params, nnx.Not(nnx.RngState))
        module = nnx.merge(self._graph, weights, self._streams, copy=True)
        getattr(module, self.mode)()
        if key is not None:
            streams = (
                node for _, node in nnx.iter_graph(module) if isinstance(node, nnx.RngStream)
            )
            for number, stream in enumerate(streams):
                stream.key[...] = jax.random.split(
                    jax.random.fold_in(key, number), stream.key.shape
                )
                stream.count[...] = jax.numpy.zeros_like(stream.count[...])
        return module(*inputs)


def _layers_in_training(module: Any) -> list[str]:
    """The names of those whose outputs `module.eval()` would change."""
    from flax import nnx

    def is_training(layer: Any) -> bool:
        rate = getattr(layer, "rate", getattr(layer, "dropout_rate", 1))
        is_random = getattr(layer, "deterministic", True) is False and rate != 0
        return is_random or getattr(layer, "use_running_average", True) is False

    return [type(layer).__name__ for _, layer in nnx.iter_modules(module) if is_training(layer)]


def which_mode(title: str, part: str) -> InputError:
    """The refusal of a module that is in training mode, where that changes what `part` does."""
    return InputError(
        f"{title} is in training mode, which changes what its {part} does. Say how it should play: "
        'module_mode="eval", as after module.eval(), or module_mode="train" if its author never '
        "called that"
    )


def is_nnx(network: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")  # It is slow to import, and whoever has a module has done so.
    return nnx is not None and isinstance(network, nnx.Module)


def apply_with_key(network: Any, params: Any, inputs: tuple[Any, ...], key: Any) -> Any:
    """Call the network, and hand it any random key in the way that its kind expects."""
    if key is None:
        return network.apply(params, *inputs)
    if isinstance(network, nn.Module):
        # Flax falls back on the `params` stream for any name given to `make_rng`.
        return network.apply(params, *inputs, rngs={"params": key})
    if isinstance(network, NnxNetwork):
        return network.apply(params, *inputs, key=key)
    return network.apply(params, *inputs, key)
