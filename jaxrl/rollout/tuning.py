"""How a network is compiled: with products in bfloat16, and with kernels that repeat."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.rollout.jaxprs import Equation, bind, rewrite

_PRODUCTS = ("dot_general", "conv_general_dilated")


def compiler_options(device: Any) -> dict[str, Any]:
    """For `compile`. A GPU would otherwise choose kernels by timing them, and sum in any order."""
    return {"xla_gpu_deterministic_ops": True} if device.platform == "gpu" else {}


def tuned(function: Callable[..., Any], *, bfloat16: bool = False) -> Callable[..., Any]:
    """With `bfloat16`, each product's inputs are rounded. Sums and all else stay in float32."""
    return rewrite(function, _rounded) if bfloat16 else function


def _rounded(equation: Equation, inputs: list[Any]) -> Sequence[Any] | None:
    atoms = [*equation.invars, *equation.outvars]
    if equation.primitive.name not in _PRODUCTS or any(x.aval.dtype != "float32" for x in atoms):
        return None
    rounded = [jnp.asarray(operand, jnp.bfloat16) for operand in inputs]

    def product(result_type: str) -> Callable[..., Sequence[Any]]:
        changes = {"preferred_element_type": jnp.dtype(result_type), "precision": None}
        return lambda *each: [x.astype("float32") for x in bind(equation, each, **changes)]

    if equation.primitive.name == "dot_general":
        return product("float32")(*rounded)
    # A GPU has no bfloat16 convolution with a float32 result, and would do it all in float32.
    return jax.lax.platform_dependent(
        *rounded, cuda=product("bfloat16"), rocm=product("bfloat16"), default=product("float32")
    )
