"""What a traced JAX computation holds: its operations, constants and Python callbacks."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxrl.agents.scaling import Kind, Operation
from jaxrl.errors import require

_CALLBACKS = ("pure_callback", "io_callback", "debug_callback", "debug_print")
_DRAWS = ("random_bits", "random_gamma")
# Primitives that only call another computation, with the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
_KINDS: dict[str, Kind] = {
    "div": "divide",
    "mul": "multiply",
    "convert_element_type": "copy",
    "broadcast_in_dim": "copy",
    "reduce_sum": "sum",
    "reduce_window_sum": "sum",
    "conv_general_dilated": "layer",
    "dot_general": "layer",
}


def is_being_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        yield from _equations_in(equation)


def _equations_in(equation: core.JaxprEqn) -> Iterator[core.JaxprEqn]:
    for inner in core.jaxprs_in_params(equation.params):
        yield from _equations(inner)


def nested_constants(traced: core.ClosedJaxpr) -> Iterator[Any]:
    """The arrays that neither the printed computation nor its own `consts` show."""
    for equation in _equations(traced.jaxpr):
        for atom in equation.invars:
            if isinstance(atom, core.Literal) and np.ndim(atom.val):
                yield atom.val
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else (value,):
                if isinstance(inner, core.ClosedJaxpr):
                    yield from inner.consts


def operations(traced: core.ClosedJaxpr) -> Iterator[Operation]:
    """Its operations in order, with those of the functions that it calls."""

    def name(atom: Any) -> Any:
        return _as_number(atom.val) if isinstance(atom, core.Literal) else atom

    def copies(sources: Sequence[Any], targets: Sequence[Any]) -> Iterator[Operation]:
        return (Operation("copy", [a], [b]) for a, b in zip(sources, targets, strict=True))

    yield from copies([*map(_as_number, traced.consts)], traced.jaxpr.constvars)
    for equation in traced.jaxpr.eqns:
        primitive, inputs = equation.primitive.name, [name(atom) for atom in equation.invars]
        if primitive in _CALLS:
            inner = equation.params[_CALLS[primitive]]
            yield from copies(inputs, inner.jaxpr.invars)
            yield from operations(inner)
            yield from copies([*map(name, inner.jaxpr.outvars)], equation.outvars)
        else:
            inner_names = (each.primitive.name for each in _equations_in(equation))
            has_layer = any(_KINDS.get(each) == "layer" for each in inner_names)
            kind = "layer" if has_layer else _KINDS.get(primitive, "other")
            yield Operation(kind, inputs, equation.outvars)


def _as_number(value: Any) -> float | None:
    is_number = np.size(value) == 1 and jax.numpy.issubdtype(jax.typeof(value).dtype, np.number)
    return float(np.asarray(value).real.item()) if is_number else None


def draws_random_numbers(jaxpr: core.Jaxpr) -> bool:
    return any(equation.primitive.name in _DRAWS for equation in _equations(jaxpr))


def has_callbacks(jaxpr: core.Jaxpr) -> bool:
    return any(equation.primitive.name in _CALLBACKS for equation in _equations(jaxpr))


def run_with_callbacks(traced: core.ClosedJaxpr, arguments: Sequence[Any]) -> list[Any]:
    """Evaluate one operation at a time, and call each callback from this thread.

    Inside a compiled computation, a callback waits for XLA's threads while it occupies one of
    them, and so it can wait for ever.
    """
    jaxpr = traced.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        primitive, inputs = equation.primitive, [read(atom) for atom in equation.invars]
        outputs: Any
        holds_one = any(map(has_callbacks, core.jaxprs_in_params(equation.params)))
        if primitive.name in _CALLBACKS and "callback" in equation.params:
            outputs = _call_back(equation, inputs)
        elif holds_one and primitive.name == "cond":
            outputs = run_with_callbacks(equation.params["branches"][int(inputs[0])], inputs[1:])
        elif holds_one:
            require(
                primitive.name in _CALLS,
                f"it has a callback inside JAX's {primitive.name}, which could hang; "
                "move the callback outside it",
            )
            outputs = run_with_callbacks(equation.params[_CALLS[primitive.name]], inputs)
        else:
            outputs = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
            outputs = outputs if primitive.multiple_results else [outputs]
        known |= zip(equation.outvars, outputs, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _call_back(equation: core.JaxprEqn, inputs: list[Any]) -> list[np.ndarray]:
    returned = jax.tree.leaves(equation.params["callback"](*map(jax.numpy.asarray, inputs)))
    declared: list[Any] = [variable.aval for variable in equation.outvars]
    found, wanted = [np.shape(array) for array in returned], [each.shape for each in declared]
    require(found == wanted, f"its callback returned shapes {found}, but declared {wanted}")
    return [np.asarray(array, each.dtype) for array, each in zip(returned, declared, strict=True)]
