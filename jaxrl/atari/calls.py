"""How compiled code reaches the native console: by XLA's FFI on a CPU, else by a host callback.

This is a primitive of our own, because `ffi_call` knows nothing of sharding: it types its results
as equal on every device, and has each device play the whole batch.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import batching, mlir, xla

from jaxrl import native
from jaxrl.atari.callback import Shapes, lower_callback
from jaxrl.atari.native_lanes import open_environment, setup_key
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import Recipe

_TARGET = "jaxrl_atari"


def call(
    rules: tuple[str, Protocol, Recipe],
    name: str,
    results: Shapes,
    *arguments: Any,
    reused: int = 0,
) -> Sequence[jax.Array]:
    """Run a call of native/python/pure.cpp. The first `reused` results can overwrite arguments."""
    # One number for each game, which is never computed. JAX's own rules give it the shape and the
    # sharding of the batch, and the results copy those from it.
    games = sum(each[(0,) * each.ndim].astype(jnp.int32) for each in arguments)
    settings = {"key": _registered(*rules), "name": name, "reused": reused}
    return _call.bind(games, *arguments, results=tuple(results), **settings)


def _result_types(games: Any, *_: Any, results: Shapes, **__: Any) -> list[Any]:
    return [games.update(games.shape + each.shape, each.dtype) for each in results]


def _batched(arguments: Sequence[Any], axes: Sequence[int | None], **settings: Any) -> Any:
    size = arguments[0].shape[axes[0]]
    fronted = [
        jnp.broadcast_to(each, (size, *each.shape)) if axis is None else jnp.moveaxis(each, axis, 0)
        for each, axis in zip(arguments, axes, strict=True)
    ]
    results = _call.bind(*fronted, **settings)
    return results, [0] * len(results)


def through_xla(context: Any, *arguments: Any, key: int, name: str, reused: int, **_: Any) -> Any:
    batch_rank = context.avals_in[0].ndim
    context = context.replace(avals_in=context.avals_in[1:])
    lowering = jax.ffi.ffi_lowering(
        _TARGET,
        operand_output_aliases={index: index for index in range(reused)},
        extra_attributes={
            "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(batch_rank)}),
            "sdy.sharding_rule": _sharding_rule(batch_rank, context.avals_in, context.avals_out),
        },
    )
    return lowering(context, *arguments[1:], key=np.int64(key), name=name)


def through_host(context: Any, *arguments: Any, key: int, name: str, **_: Any) -> Any:
    results = context.avals_out

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        inputs = [np.asarray(array, order="C") for array in arrays]
        outputs = [np.empty(result.shape, result.dtype) for result in results]
        native.extension().run_atari(key, name, inputs, outputs)
        return outputs

    return lower_callback(context.replace(avals_in=context.avals_in[1:]), run, *arguments[1:])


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


_call = Primitive(_TARGET)
_call.multiple_results = True
_call.def_impl(functools.partial(xla.apply_primitive, _call))
_call.def_abstract_eval(_result_types)
batching.primitive_batchers[_call] = _batched
mlir.register_lowering(_call, _lower, cacheable=False)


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
