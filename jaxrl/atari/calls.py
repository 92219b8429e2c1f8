"""How compiled code reaches the native console: by XLA's FFI on a CPU, else by a host callback."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxrl import native
from jaxrl.atari.native_lanes import open_environment, setup_key
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import Recipe
from jaxrl.callback import Shapes, batched_primitive, lower_callback

_TARGET = "jaxrl_atari"


def call(
    rules: tuple[str, Protocol, Recipe],
    name: str,
    results: Shapes,
    *arguments: Any,
    reused: int = 0,
) -> Sequence[jax.Array]:
    """Run a call of native/python/pure.cpp. The first `reused` results can overwrite arguments."""
    return _call(arguments, results, key=_registered(*rules), name=name, reused=reused)


def through_xla(context: Any, *arguments: Any, key: int, name: str, reused: int) -> Any:
    batch_rank = context.avals_in[0].ndim - 1  # A first argument has one axis of its own.
    lowering = jax.ffi.ffi_lowering(
        _TARGET,
        operand_output_aliases={index: index for index in range(reused)},
        extra_attributes={
            "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(batch_rank)}),
            "sdy.sharding_rule": _sharding_rule(batch_rank, context.avals_in, context.avals_out),
        },
    )
    return lowering(context, *arguments, key=np.int64(key), name=name)


def through_host(context: Any, *arguments: Any, key: int, name: str, **_: Any) -> Any:
    results = context.avals_out

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        inputs = [np.asarray(array, order="C") for array in arrays]
        outputs = [np.empty(result.shape, result.dtype) for result in results]
        native.extension().run_atari(key, name, inputs, outputs)
        return outputs

    return lower_callback(context, run, *arguments)


def _lower(context: Any, *arguments: Any, **settings: Any) -> Any:
    on_cpu = tuple(context.platforms or context.module_context.platforms) == ("cpu",)
    return (through_xla if on_cpu else through_host)(context, *arguments, **settings)


def _sharding_rule(batch_rank: int, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """Tells XLA that all the arrays share their leading axes, and no others."""
    sizes = list(outputs[0].shape[:batch_rank])

    def factor(index: int) -> str:  # They are named i to z, then z_1 and so on.
        return chr(ord("i") + index) if index < 18 else f"z_{index - 17}"

    def axes(array: Any) -> str:
        first = len(sizes)
        sizes.extend(array.shape[batch_rank:])
        return f"[{', '.join(map(factor, [*range(batch_rank), *range(first, len(sizes))]))}]"

    mapping = f"({', '.join(map(axes, inputs))})->({', '.join(map(axes, outputs))})"
    listed = ", ".join(f"{factor(index)}={size}" for index, size in enumerate(sizes))
    return ir.Attribute.parse(f"#sdy.op_sharding_rule<{mapping} {{{listed}}}, custom>")


_call = batched_primitive(_TARGET, _lower)


@functools.cache
def _registered(game: str, protocol: Protocol, recipe: Recipe) -> int:
    _register_target()
    key = setup_key(game, protocol, recipe)
    native.extension().register_environment(key, open_environment(game, protocol, recipe))
    return key


@functools.cache
def _register_target() -> None:
    jax.ffi.register_ffi_target(_TARGET, native.extension().atari_handler(), platform="cpu")
    jax.ffi.register_ffi_target_as_batch_partitionable(_TARGET)
