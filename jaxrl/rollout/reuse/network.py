"""A traced function, with its layers handed to the kernel and the rest left to XLA."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl import native
from jaxrl.rollout.jaxprs import Atom, Equation, bind, needed_for, read, rewrite, variables
from jaxrl.rollout.reuse import kernel
from jaxrl.rollout.reuse.layers import Input, Layer
from jaxrl.rollout.reuse.matching import find_layers, is_elu


def with_reuse(forward: Callable[..., Any], params: Any, *inputs: Any) -> "ReusingNetwork":
    """`forward(params, observations, *rest)` for a CPU, at the shapes of these arguments."""

    def keep_elu(equation: Equation, values: list[Any]) -> Sequence[Any] | None:
        return bind(equation, values) if is_elu(equation) else None

    traced, shapes = jax.make_jaxpr(rewrite(forward, keep_elu), return_shape=True)(params, *inputs)
    return ReusingNetwork(traced, len(jax.tree.leaves(params)), jax.tree.structure(shapes))


class ReusingNetwork:
    """Three steps: `prepare` for each set of weights, then `new_cache`, then `apply` at will.

    No bit of the kernel's results for a lane depends on the cache, the batch or the other lanes.
    """

    def __init__(self, traced: Any, num_params: int, structure: Any) -> None:
        jaxpr = traced.jaxpr
        self._device, self._constants = jax.local_devices(backend="cpu")[0], traced.consts
        self._params = [*jaxpr.constvars, *jaxpr.invars[:num_params]]
        self._inputs, self._results = jaxpr.invars[num_params:], jaxpr.outvars
        self._structure, self._num_lanes = structure, self._inputs[0].aval.shape[0]

        fixed, once, always = set(self._params), [], []
        for equation in needed_for(jaxpr.eqns, self._results):
            if equation.effects or not fixed.issuperset(variables(equation.invars)):
                always.append(equation)
            else:
                once.append(equation)
                fixed.update(equation.outvars)
        found = native.extension() and find_layers(
            always, self._results, self._inputs[0], fixed, once
        )
        self._layers: dict[Atom, Layer] = found or {}
        self._equations, self._nodes = self._schedule(always)
        self._compiled = {x: kernel.CompiledLayer(x) for x in self._nodes if isinstance(x, Layer)}
        self._tables = self._put([each.tables for each in self._compiled.values()])

        for_xla = [atom for each in self._left_to_xla() for atom in each.invars] + self._results
        self._for_xla = [x for x in dict.fromkeys(variables(for_xla)) if x in fixed]
        wanted = self._fixed_inputs()
        self._derived = [x for each in once for x in each.outvars if x in wanted]
        once = needed_for(once, self._derived)
        self._derive = jax.jit(functools.partial(_evaluate, once, self._params, self._derived))

    @property
    def uses_kernel(self) -> bool:
        return bool(self._nodes)

    def prepare(self, params: Any) -> Any:
        """Do all that depends on the weights alone. A cache serves only one result of this."""
        values = [*self._constants, *jax.tree.leaves(params)]
        known = dict(zip(self._params, values, strict=True))
        if self._derived:
            known |= zip(self._derived, self._derive(*self._put(values)), strict=True)
        packed = [each.pack(functools.partial(read, known)) for each in self._compiled.values()]
        arrays = [(*a, *b) for a, b in zip(self._tables, self._put(packed), strict=True)]
        return self._put([known[atom] for atom in self._for_xla]), arrays

    def new_cache(self) -> Any:
        """Room for each lane's latest inputs and activations."""
        buffers = [np.zeros((self._num_lanes, kernel.buffer_size(x)), x.dtype) for x in self._nodes]
        return jax.device_put(tuple(buffers), self._device, may_alias=False)

    def apply(self, weights: Any, cache: Any, active: Any, *inputs: Any) -> tuple[Any, Any]:
        """The function's results, and the next cache. Call it under jit, and donate the cache.

        Results are meaningless in the rows where `active`, bool [B], is false.
        """
        known = dict(zip(self._for_xla, weights[0], strict=True))
        known |= zip(self._inputs, jax.tree.leaves(inputs), strict=True)
        arrays = dict(zip(self._compiled, weights[1], strict=True))
        kept = dict(zip(self._nodes, cache, strict=True))
        done: dict[Input | Layer, kernel.Updated] = {}

        # Each call waits for the one before. Given several that could start, XLA would move them
        # to threads of its own, away from the core whose caches hold the observations.
        def previous() -> Any:
            return next(reversed(done.values())).changes if done else active

        def updated(node: Input | Layer) -> kernel.Updated:
            if node in done:
                return done[node]
            if isinstance(node, Input):
                # The first axis of any other array might not be the lanes.
                rows = active if node.variable is self._inputs[0] else jnp.ones(len(active), bool)
                done[node] = kernel.watch(node, kept[node], previous(), known[node.variable], rows)
            else:
                sources = updated(node.source), updated(node.residual or node.source)
                update = self._compiled[node].update
                done[node] = update(kept[node], previous(), *sources, arrays[node])
            return done[node]

        for equation in self._equations:
            if layer := self._layer_of(equation):
                outputs: Sequence[Any] = [kernel.outputs_of(layer, updated(layer).buffer)]
            else:
                outputs = bind(equation, [read(known, atom) for atom in equation.invars])
            known |= zip(equation.outvars, outputs, strict=True)
        results = jax.tree.unflatten(self._structure, [read(known, x) for x in self._results])
        return results, tuple(done[node].buffer for node in self._nodes)

    def _schedule(self, equations: list[Equation]) -> tuple[list[Equation], list[Input | Layer]]:
        """The equations whose results XLA needs, and all the inputs and layers behind them."""
        needed, kept = set(variables(self._results)), []
        nodes: dict[Input | Layer, None] = {}

        def need(node: Input | Layer | None) -> None:
            if node is None or node in nodes:
                return
            nodes[node] = None
            if isinstance(node, Input):
                needed.add(node.variable)
            else:
                need(node.source)
                need(node.residual)

        for equation in reversed(equations):
            if equation.effects or needed.intersection(equation.outvars):
                kept.append(equation)
                if layer := self._layer_of(equation):
                    need(layer)
                else:
                    needed.update(variables(equation.invars))
        return kept[::-1], list(nodes)

    def _layer_of(self, equation: Equation) -> Layer | None:
        return self._layers.get(equation.outvars[0]) if equation.outvars else None

    def _left_to_xla(self) -> list[Equation]:
        return [each for each in self._equations if not self._layer_of(each)]

    def _fixed_inputs(self) -> set[Atom]:
        operations = [each for x in self._compiled for each in x.before + x.after]
        operands = [x.operand for x in operations if not isinstance(x.operand, np.ndarray)]
        return {*self._for_xla, *variables([*operands, *(x.kernel for x in self._compiled)])}

    def _put(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self._device)


def _evaluate(
    equations: list[Equation], inputs: list[Atom], results: list[Atom], *values: Any
) -> list[Any]:
    known = dict(zip(inputs, values, strict=True))
    for equation in equations:
        outputs = bind(equation, [read(known, atom) for atom in equation.invars])
        known |= zip(equation.outvars, outputs, strict=True)
    return [known[atom] for atom in results]
