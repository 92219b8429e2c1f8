"""Calls from compiled code to the host.

JAX's own callbacks first put their arguments on a CPU device. That takes time, fails under
`JAX_PLATFORMS=cuda`, and can wait for ever on the thread that is running the callback.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import callback as jax_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from jaxrl.errors import InputError

Function = Callable[..., Sequence[np.ndarray]]
Shapes = Sequence[jax.ShapeDtypeStruct]


def lower_callback(
    context: Any, function: Function, *arguments: Any, has_side_effect: bool = False
) -> Any:
    """The lowering of a primitive that `function` computes on the host."""
    sharding = jax_callback._callback_op_sharding(
        context.module_context.axis_context, None, context.avals_out
    )
    results, _, _ = mlir.emit_python_callback(
        context,
        function,
        None,
        list(arguments),
        context.avals_in,
        context.avals_out,
        has_side_effect=has_side_effect,
        returns_token=False,
        sharding=sharding,
    )
    return results


def batched_primitive(name: str, lower: Callable[..., Any]) -> Callable[..., Sequence[jax.Array]]:
    """A pure function, `f(arguments, results, **settings)`, that takes a whole batch in one call.

    Under `vmap`, however nested, every argument and result gains the batch's axes in front. The
    results are sharded as the batch is, where JAX's own calls type them as equal on all devices.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))

    def call(arguments: Iterable[Any], results: Shapes, **settings: Any) -> Sequence[jax.Array]:
        # One number for each item, which is never computed. JAX's own rules give it the shape and
        # the sharding of the batch, and the results copy those from it.
        arguments = tuple(arguments)
        items = sum(each[(0,) * each.ndim].astype(jnp.int32) for each in arguments if each.size)
        return primitive.bind(items, *arguments, results=tuple(results), **settings)

    def result_types(items: Any, *_: Any, results: Shapes, **__: Any) -> list[Any]:
        return [items.update(items.shape + each.shape, each.dtype) for each in results]

    def batched(arguments: Sequence[Any], axes: Sequence[Any], **settings: Any) -> Any:
        size = arguments[0].shape[axes[0]]
        fronted = [
            jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
            for x, axis in zip(arguments, axes, strict=True)
        ]
        results = primitive.bind(*fronted, **settings)
        return results, [0] * len(results)

    def lowering(context: Any, _: Any, *arguments: Any, results: Shapes, **settings: Any) -> Any:
        return lower(context.replace(avals_in=context.avals_in[1:]), *arguments, **settings)

    primitive.def_abstract_eval(result_types)
    batching.primitive_batchers[primitive] = batched
    mlir.register_lowering(primitive, lowering, cacheable=False)
    return call


def call_host(function: Function, results: Shapes, *arguments: Any) -> Sequence[jax.Array]:
    """As `io_callback`, for games that live on the host. Only data orders the calls."""
    return _call.bind(*arguments, function=function, results=tuple(results))


def _result_types(*_: Any, function: Function, results: Shapes) -> Any:
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.manual_axes:
        refuse_copies()
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    types = [jax.core.ShapedArray(each.shape, each.dtype, sharding=sharding) for each in results]
    return types, {jax_callback._IOEffect}


def refuse_copies(*_: Any, **__: Any) -> Any:
    raise InputError(
        "the games of xla() exist once, on the host, so vmap and shard_map cannot copy them; "
        "use jaxrl.atari.make, or more num_envs"
    )


def _lower(context: Any, *arguments: Any, function: Function, results: Shapes) -> Any:
    return lower_callback(context, function, *arguments, has_side_effect=True)


_call = Primitive("jaxrl_call_host")
_call.multiple_results = True
_call.def_impl(functools.partial(xla.apply_primitive, _call))
_call.def_effectful_abstract_eval(_result_types)
batching.primitive_batchers[_call] = refuse_copies
mlir.register_lowering(_call, _lower, cacheable=False)  # On a TPU each has its own channel.
