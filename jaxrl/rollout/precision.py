"""Running any network's matrix products and convolutions in bfloat16."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

_PRODUCTS = (core.primitives.dot_general_p, core.primitives.conv_general_dilated_p)


def with_bfloat16_products(function: Callable[..., Any]) -> Callable[..., Any]:
    """Round each product's inputs to bfloat16. Sums, and everything else, stay in float32.

    It rewrites the traced function, so it needs nothing from the network's own code. Products
    inside a nested `jit` or `scan` are left as they are.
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
            if primitive in _PRODUCTS and all(x.dtype == jnp.float32 for x in inputs):
                inputs = [jnp.asarray(x, jnp.bfloat16) for x in inputs]
                params = {**params, "preferred_element_type": jnp.dtype("float32")}
            outputs = primitive.bind(*inputs, **params)
            outputs = outputs if primitive.multiple_results else [outputs]
            known |= zip(equation.outvars, outputs, strict=True)
        return jax.tree.structure(shapes).unflatten(map(read, jaxpr.outvars))

    return rewritten
