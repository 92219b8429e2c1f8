"""Quicker matrix products for any network, by rewriting its traced function.

It needs nothing from the network's own code. Products inside a nested `jit` or `scan` stay as
they are.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

_DOT, _CONV = core.primitives.dot_general_p, core.primitives.conv_general_dilated_p
_ROWS_BY_COLUMNS = (((1,), (0,)), ((), ()))
_ROWS_BY_ROWS = (((1,), (1,)), ((), ()))
_LARGE = 2**16


def tuned(function: Callable[..., Any], *, bfloat16: bool = False) -> Callable[..., Any]:
    """`function`, with two changes.

    A large constant weight matrix goes on the left of its product, transposed. XLA's CPU kernel
    repacks the right-hand side on every call, which at small batches costs more than multiplying.

    With `bfloat16`, each product's inputs are rounded. Sums and everything else stay in float32.
    """

    def rewritten(*args: Any) -> Any:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        jaxpr = traced.jaxpr
        known = dict(zip(jaxpr.constvars, traced.consts, strict=True))
        known |= zip(jaxpr.invars, jax.tree.leaves(args), strict=True)

        def read(atom: Any) -> Any:
            return atom.val if isinstance(atom, core.Literal) else known[atom]

        for equation in jaxpr.eqns:
            primitive, inputs = equation.primitive, [read(atom) for atom in equation.invars]
            params = primitive.get_bind_params(equation.params)
            outputs: Any
            if primitive in (_DOT, _CONV) and all(x.dtype == jnp.float32 for x in inputs):
                outputs = _product(primitive, *inputs, params=params, bfloat16=bfloat16)
            else:
                outputs = primitive.bind(*inputs, **params)
            outputs = outputs if primitive.multiple_results else [outputs]
            known |= zip(equation.outvars, outputs, strict=True)
        return jax.tree.unflatten(jax.tree.structure(shapes), map(read, jaxpr.outvars))

    return rewritten


def _product(
    primitive: Any, x: Any, weights: Any, *, params: dict[str, Any], bfloat16: bool
) -> jax.Array:
    dense = primitive is _DOT and params["dimension_numbers"] == _ROWS_BY_COLUMNS
    constant = not isinstance(weights, jax.core.Tracer)
    swap = dense and constant and x.ndim == weights.ndim == 2 and weights.size >= _LARGE
    if swap:
        x, weights = np.ascontiguousarray(np.asarray(weights).T), x
        params = {**params, "dimension_numbers": _ROWS_BY_ROWS}
    if bfloat16:
        x, weights = (jnp.asarray(operand, jnp.bfloat16) for operand in (x, weights))
        params = {**params, "preferred_element_type": jnp.dtype("float32")}
    product = primitive.bind(x, weights, **params)
    return product.T if swap else product
