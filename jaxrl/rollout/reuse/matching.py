"""Finding the kernel's layers in a traced function.

Each array that might feed a layer is followed as positions in a buffer. Reshaping it, transposing
it or cutting it into patches is then done to the positions, in NumPy, so it does not matter how a
network spells its layers. Whatever is not recognised is left to XLA.
"""

import collections
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from jaxrl.rollout.jaxprs import Atom, Equation, variables
from jaxrl.rollout.reuse import formulas
from jaxrl.rollout.reuse.formulas import Constant, Formula
from jaxrl.rollout.reuse.layers import PADDING, Input, Layer, Operation

_WITH_OPERAND = ("add", "sub", "mul", "div", "max", "min")  # Those that a patch can be given.
_MAX_PATCH_NUMBERS = 2**24  # In all of a layer's patches. Its tables are made from them.


class View(NamedTuple):
    """One lane's part of an array: `pending` operations on some positions of a buffer."""

    source: Input | Layer
    positions: np.ndarray
    pending: tuple[Operation, ...] = ()

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "View":
        pending = (
            each if each.positions is None else each._replace(positions=move(each.positions))
            for each in self.pending
        )
        return View(self.source, move(self.positions), tuple(pending))


def is_elu(equation: Equation) -> bool:
    """Whether it is a call of jax.nn.elu, rather than of anyone's function of that name."""
    if equation.primitive.name != "jit" or equation.params["name"] != "elu":
        return False
    known = jax.make_jaxpr(jax.nn.elu)(equation.invars[0].aval).eqns[0]
    return str(equation.params["jaxpr"]) == str(known.params.get("jaxpr"))


def find_layers(
    equations: Sequence[Equation],
    results: Sequence[Atom],
    observations: Atom,
    fixed: set[Atom],
    once: Sequence[Equation],
) -> dict[Atom, Layer]:
    """The variables that a layer can compute.

    Those in `fixed` depend on the weights alone, and `once` has the equations that make them.
    """
    uses = variables([*results, *(atom for each in equations for atom in each.invars)])
    matcher = _Matcher(observations, fixed, _spread(once), collections.Counter(uses))
    for equation in equations:
        matcher.match(equation)
    return matcher.layers


def _spread(equations: Sequence[Equation]) -> dict[Atom, Atom]:
    """For each array that only repeats one number, that number."""
    numbers: dict[Atom, Atom] = {}
    for equation in equations:
        if equation.primitive.name in ("broadcast_in_dim", "reshape"):
            (x, *_), (result,) = equation.invars, equation.outvars
            if x.aval.size == 1:
                numbers[result] = x
            elif not isinstance(x, core.Literal) and x in numbers:
                numbers[result] = numbers[x]
    return numbers


class _Matcher:
    def __init__(
        self, observations: Atom, fixed: set[Atom], spread: dict[Atom, Atom], uses: dict[Atom, int]
    ) -> None:
        self.layers: dict[Atom, Layer] = {}
        self._views: dict[Atom, View] = {}
        self._formulas: dict[Atom, Formula] = {}
        self._spread = spread
        self._fixed, self._uses, self._num_lanes = fixed, uses, observations.aval.shape[0]
        self._view(observations)

    def match(self, equation: Equation) -> None:
        if len(equation.outvars) != 1 or all(map(self._is_fixed, equation.invars)):
            return
        name = "elu" if is_elu(equation) else equation.primitive.name
        result = equation.outvars[0]
        found: View | Layer | None = None
        if self._fits(result, ("float32", "bool")) and (formula := self._formula(name, equation)):
            self._formulas[result] = formula
            found = self._extended(result, formula)
        if found is None and self._fits(result):
            if name in ("dot_general", "conv_general_dilated"):
                found = self._product(equation)
            elif name == "reduce_window_max":
                found = self._pool(equation)
            elif name in _WITH_OPERAND or name == "elu":
                found = self._pointwise(name, equation)
            elif (view := self._followed(equation.invars[0])) and (move := self._move(equation)):
                found = view.moved(move)
        if isinstance(found, Layer):
            self.layers[result], self._views[result] = found, View(found, found.positions())
            self._formulas[result] = Formula(result, found, found.positions())
        elif found is not None:
            self._views[result] = found

    def _is_fixed(self, atom: Atom) -> bool:
        return isinstance(atom, core.Literal) or atom in self._fixed

    def _fits(self, atom: Atom, dtypes: tuple[str, ...] = ("uint8", "float32")) -> bool:
        """Whether it has one of these types, and its first axis divides among the lanes."""
        shape = getattr(atom.aval, "shape", ())
        if not shape or 0 in shape or shape[0] % self._num_lanes:
            return False
        return str(atom.aval.dtype) in dtypes

    def _lane_shape(self, atom: Atom) -> tuple[int, ...]:
        return (atom.aval.shape[0] // self._num_lanes, *atom.aval.shape[1:])

    def _followed(self, atom: Atom) -> View | None:
        return None if self._is_fixed(atom) else self._views.get(atom)

    def _view(self, atom: Atom) -> View | None:
        """Its view, which is of a new layer or input if it has not been followed."""
        if self._is_fixed(atom) or not self._fits(atom):
            return None
        if atom not in self._views:
            shape = self._lane_shape(atom)
            positions = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
            self._views[atom] = self._computed(atom) or View(Input(atom, positions.size), positions)
        return self._views[atom]

    def _move(self, equation: Equation) -> Callable[[np.ndarray], np.ndarray] | None:
        """What it does to the positions of its input, if it only rearranges each lane's numbers."""
        name, params = equation.primitive.name, equation.params
        x, result = equation.invars[0], equation.outvars[0]
        converts = name == "convert_element_type" and _is_float(result)
        if name in ("stop_gradient", "copy") or converts:
            return lambda each: each
        keeps_order = name == "reshape" and params["dimensions"] is None
        if keeps_order or (name in ("squeeze", "broadcast_in_dim") and _only_adds_ones(equation)):
            return lambda each: each.reshape(self._lane_shape(result))
        if name == "transpose" and params["permutation"][0] == 0:
            return lambda each: each.transpose(params["permutation"])
        if name == "slice" and result.aval.shape[0] == x.aval.shape[0]:
            steps = params["strides"] or [1] * x.aval.ndim
            cuts = tuple(map(slice, params["start_indices"], params["limit_indices"], steps))
            return lambda each: each[cuts]
        return None

    def _constant(self, atom: Atom, result: Atom) -> Constant | None:
        """A fixed input of the equation that gives `result`, unless it differs between lanes."""
        if not isinstance(atom, core.Literal):
            atom = self._spread.get(atom, atom)
        if atom.aval.shape == () and isinstance(atom, core.Literal):
            return Constant(np.array(atom.val, np.float32), None)
        if atom.aval.size == 1:
            return Constant(atom, None)
        if atom.aval.shape[0] != 1:
            return None
        positions = np.arange(atom.aval.size, dtype=np.int32).reshape(atom.aval.shape)
        return Constant(atom, np.broadcast_to(positions, self._lane_shape(result)))

    def _formula(self, name: str, equation: Equation) -> Formula | None:
        result, inputs = equation.outvars[0], []
        for atom in equation.invars:
            found = None if self._is_fixed(atom) else self._formulas.get(atom)
            if found is None and not self._is_fixed(atom):
                return None
            inputs.append(found)
        if (move := self._move(equation)) and name != "slice":
            return inputs[0] and inputs[0].moved(equation, move)
        if name == "reduce_sum":
            return inputs[0] and formulas.summed(equation, inputs[0])
        if name not in formulas.PRIMITIVES:
            return None
        arguments = []
        for atom, formula in zip(equation.invars, inputs, strict=True):
            argument = formula or self._constant(atom, result)
            if argument is None or (formula and atom.aval.shape[0] != result.aval.shape[0]):
                return None
            arguments.append(argument)
        return formulas.combined(equation, name, arguments, self._lane_shape(result))

    def _extended(self, result: Atom, formula: Formula) -> Layer | None:
        """The formula's layer with the formula after it, if `result` can take that one's place."""
        layer = formula.layer
        if not _is_float(result) or formula.per_site or not formula.is_alone(self._uses):
            return None
        if not np.array_equal(formula.positions, layer.positions()):
            return None
        return dataclasses.replace(layer, after=layer.after + formula.operations())

    def _computed(self, atom: Atom) -> View | None:
        """The view of a layer that computes the formula of `atom`, if it has one."""
        formula = self._formulas.get(atom)
        if formula is None or formula.per_site:
            return None
        layer = formula.layer
        if not formula.is_alone(self._uses):  # A pool of one site each copies the layer.
            layer = Layer(layer, layer.by_site(layer.positions()), layer.shape, layer.axes)
        layer = dataclasses.replace(layer, after=layer.after + formula.operations())
        return View(layer, formula.positions)

    def _pointwise(self, code: str, equation: Equation) -> View | Layer | None:
        (x, *others), result = equation.invars, equation.outvars[0]
        operations = [Operation(code)]
        if others:
            (y,) = others
            if self._is_fixed(x) and code not in ("sub", "div"):
                x, y = y, x
            if not self._is_fixed(y):
                return (self._residual(x, y) or self._residual(y, x)) if code == "add" else None
            if (constant := self._constant(y, result)) is None:
                return None
            simple = formulas.simplified(code, constant)
            operations = [Operation(simple[0], *simple[1])] if simple else []
        view = self._followed(x)
        if view is None or x.aval.shape != result.aval.shape or not _is_float(x, result):
            return None
        return view._replace(pending=(*view.pending, *operations))

    def _residual(self, x: Atom, y: Atom) -> Layer | None:
        if self._is_fixed(x) or self._is_fixed(y) or not {x, y} <= self.layers.keys():
            return None
        layer, other = self.layers[x], self.layers[y]
        alike = (layer.shape, layer.axes) == (other.shape, other.axes)
        if not alike or layer.residual or self._uses[x] > 1:
            return None
        after = (*layer.after, Operation("add_residual"))
        return dataclasses.replace(layer, after=after, residual=other)

    def _product(self, equation: Equation) -> Layer | None:
        (x, kernel), result = equation.invars, equation.outvars[0]
        if not self._is_fixed(kernel) or not _is_float(x, kernel, result):
            return None
        is_dense = equation.primitive.name == "dot_general"
        form = _dense(equation) if is_dense else _convolution(equation)
        if form is None:
            return None
        shape = tuple(self._lane_shape(result)[axis] for axis in form.result_axes)
        num_sites, view = math.prod(shape[:-1]), self._view(x)
        if view is None or num_sites * kernel.aval.size // shape[-1] > _MAX_PATCH_NUMBERS:
            return None
        source, patches, before = view.moved(lambda each: form.cut(each).reshape(num_sites, -1))
        if not all(map(_keeps_zero, before)) and (patches == PADDING).any():
            inside = (patches != PADDING).astype(np.int32)
            before += (Operation("mul", np.array([0, 1], np.float32), inside),)
        axes = tuple(np.argsort(form.result_axes).tolist())
        return Layer(
            source, patches, shape, axes, kernel, form.kernel_axes, before, is_3x3=form.is_3x3
        )

    def _pool(self, equation: Equation) -> Layer | None:
        (x,), params = equation.invars, equation.params
        view = self._followed(x) or self._computed(x)
        if view is None or view.pending or not isinstance(view.source, Layer):
            return None
        sizes, strides = params["window_dimensions"], params["window_strides"]
        forms = list(zip(sizes, strides, map(tuple, params["padding"]), strict=True))
        whole = [axis for axis, form in enumerate(forms) if form == (1, 1, (0, 0))]
        dilated = {*params["base_dilation"], *params["window_dilation"]} != {1}
        spills = any(not 0 <= pad < size for size, _, pads in forms for pad in pads)
        if len(whole) != 2 or whole[0] != 0 or dilated or spills:
            return None
        across = [axis for axis in range(len(forms)) if axis not in whole]
        order = (0, *across, whole[1])
        positions = view.positions.transpose(order)
        if not across or (np.diff(positions) != 1).any():
            return None
        # The edge is in any window that its padding is in, so repeating it changes no maximum.
        padded = np.pad(positions, [forms[axis][2] for axis in order], mode="edge")
        windows = _windows(padded, [sizes[i] for i in across], [strides[i] for i in across])
        shape = (*windows.shape[: len(order) - 1], positions.shape[-1])
        patches = windows.reshape(math.prod(shape[:-1]), -1)
        return Layer(view.source, patches, shape, tuple(np.argsort(order).tolist()))


class _Form(NamedTuple):
    """How a product comes down to patches times a matrix."""

    cut: Callable[[np.ndarray], np.ndarray]  # From its input to [*sites, *patch].
    kernel_axes: tuple[int, ...]  # The order [*patch, channels].
    result_axes: tuple[int, ...]  # The order [*sites, channels].
    is_3x3: bool = False


def _dense(equation: Equation) -> _Form | None:
    (summed, kernel_summed), (batch, _) = equation.params["dimension_numbers"]
    if batch or len(summed) != 1 or summed[0] == 0 or equation.invars[1].aval.ndim != 2:
        return None
    return _Form(
        lambda x: np.moveaxis(x, summed[0], -1),
        (kernel_summed[0], 1 - kernel_summed[0]),
        tuple(range(equation.invars[0].aval.ndim)),
    )


def _convolution(equation: Equation) -> _Form | None:
    params = equation.params
    (batch, channel, *across), kernel_axes, result_axes = params["dimension_numbers"]
    groups = params["feature_group_count"], params["batch_group_count"]
    plain = {*groups, *params["lhs_dilation"], *params["rhs_dilation"]} == {1}
    if not (plain and across and batch == result_axes[0] == 0) or np.min(params["padding"]) < 0:
        return None
    sizes = [equation.invars[1].aval.shape[axis] for axis in kernel_axes[2:]]

    def cut(x: np.ndarray) -> np.ndarray:
        padding = [(0, 0), *params["padding"], (0, 0)]
        x = np.pad(x.transpose(0, *across, channel), padding, constant_values=PADDING)
        return _windows(x, sizes, params["window_strides"])

    return _Form(
        cut,
        (*kernel_axes[2:], kernel_axes[1], kernel_axes[0]),
        (0, *result_axes[2:], result_axes[1]),
        sizes == [3, 3] and set(params["window_strides"]) == {1},
    )


def _windows(x: np.ndarray, sizes: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """[N, *picture, C] as [N, *sites, *window, C]."""
    across: Any = tuple(range(1, x.ndim - 1))
    windows = np.lib.stride_tricks.sliding_window_view(x, tuple(sizes), across)
    windows = windows[:, *(slice(None, None, stride) for stride in strides)]
    return np.moveaxis(windows, x.ndim - 1, -1)


def _keeps_zero(operation: Operation) -> bool:
    return operation.has_zero_operand or operation.code in ("mul", "div", "elu")


def _only_adds_ones(equation: Equation) -> bool:
    """Whether a squeeze or broadcast leaves the numbers as they are, in the same order."""
    axes = list(equation.params.get("broadcast_dimensions", ()))
    return equation.invars[0].aval.size == equation.outvars[0].aval.size and axes == sorted(axes)


def _is_float(*atoms: Atom) -> bool:
    return all(atom.aval.dtype == np.float32 for atom in atoms)
