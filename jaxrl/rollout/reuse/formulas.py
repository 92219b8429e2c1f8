"""Following what a traced function does to each site of a layer by itself.

Activations and norms are traced as several primitives, which read some values more than once. So
none is recognised as such: any formula in the channels of one site can run in the kernel.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl.rollout.jaxprs import Atom, Equation, variables
from jaxrl.rollout.reuse.layers import CODES, OPERAND, Layer, Operation

_SWAPPED = {"lt": "gt", "le": "ge"}
PRIMITIVES = {*CODES, *_SWAPPED, "square", "integer_pow"}
_COMMUTATIVE = ("add", "mul", "max", "min")
_IDENTITIES = {("add", 0.0), ("sub", 0.0), ("mul", 1.0)}
_MOST_EQUATIONS = 64  # Each copies the list of those before it.


class Constant(NamedTuple):
    """A value that depends on the weights alone."""

    operand: Atom | np.ndarray
    positions: np.ndarray | None  # In the flattened operand, or None if it is one number.


@dataclasses.dataclass(frozen=True, eq=False)
class _Step:
    operation: Operation
    inputs: tuple["_Step | Constant | None", ...]  # None is the layer's own output.


class Formula(NamedTuple):
    """One lane's part of an array that is computed from one layer, site by site."""

    start: Atom  # The variable that holds the layer's outputs.
    layer: Layer
    # For each number, the position of its site and channel among those outputs. If `per_site`, a
    # site's numbers are all equal, and the channels mean nothing.
    positions: np.ndarray
    step: _Step | None = None
    equations: tuple[Equation, ...] = ()

    @property
    def per_site(self) -> bool:
        return self.step is not None and self.step.operation.per_site

    @property
    def sites(self) -> np.ndarray:
        return self.positions // self.layer.cell_size

    def is_alone(self, uses: Mapping[Atom, int]) -> bool:
        """Whether nothing else reads its start, or any value on the way."""
        inside = collections.Counter(x for each in self.equations for x in variables(each.invars))
        on_the_way = [self.start, *(each.outvars[0] for each in self.equations[:-1])]
        return all(inside[atom] == uses[atom] for atom in on_the_way)

    def operations(self) -> tuple[Operation, ...]:
        place: dict[_Step | None, int] = {None: 0}
        operations: list[Operation] = []

        def add(step: _Step | None) -> int:
            if step is not None and step not in place:
                places = [None if isinstance(x, Constant) else add(x) for x in step.inputs]
                place[step] = len(operations) + 1
                inputs = tuple(OPERAND if at is None else place[step] - at for at in places)
                operations.append(step.operation._replace(inputs=inputs))
            return place[step]

        add(self.step)
        return tuple(operations)

    def moved(self, equation: Equation, move: Callable[[np.ndarray], np.ndarray]) -> "Formula":
        return self._replace(positions=move(self.positions), equations=(*self.equations, equation))


def simplified(code: str, constant: Constant) -> tuple[str, Constant] | None:
    """What x = code(x, constant) comes to, or None if it leaves x as it is."""
    if not isinstance(constant.operand, np.ndarray):
        return code, constant
    if code == "div" and constant.operand != 0:  # As XLA does.
        code, constant = "mul", Constant(np.array(1 / constant.operand, np.float32), None)
    return None if (code, float(constant.operand)) in _IDENTITIES else (code, constant)


def summed(equation: Equation, x: Formula) -> Formula | None:
    """The result of a `reduce_sum`, if each sum is of the channels of one site."""
    axes = tuple(equation.params["axes"])
    sites = x.sites.min(axes)
    if 0 in axes or x.per_site or sites.size != len(x.layer.patches):
        return None
    if (sites != x.sites.max(axes)).any():
        return None
    step = _Step(Operation("reduce_sum", per_site=True), (x.step,))
    return x.moved(equation, lambda _: sites * x.layer.cell_size)._replace(step=step)


def combined(
    equation: Equation, name: str, inputs: Sequence[Formula | Constant], shape: tuple[int, ...]
) -> Formula | None:
    """The result, of this `shape`, of a primitive that works on each number by itself."""
    formulas = [each for each in inputs if isinstance(each, Formula)]
    first = next((each for each in formulas if not each.per_site), formulas[0])
    equations = {id(each): each for formula in formulas for each in formula.equations}
    if any(each.start is not first.start for each in formulas) or len(equations) > _MOST_EQUATIONS:
        return None
    positions = np.broadcast_to(first.positions, shape)
    tables = [x for x in inputs if isinstance(x, Constant) and x.positions is not None]
    per_site = first.per_site and not tables
    if not per_site and positions.size != len(first.layer.patches) * first.layer.shape[-1]:
        return None
    if first.per_site and tables:
        positions = _with_channels(first.layer, positions)
    for each in formulas:
        unit = first.layer.cell_size if each.per_site else 1
        if (each.positions // unit != positions // unit).any():
            return None

    def argument(x: Formula | Constant) -> Any:
        if isinstance(x, Formula):
            return x.step
        if x.positions is None:
            return x
        by_site = x.positions.ravel()[np.argsort(positions, axis=None)]
        return x._replace(positions=by_site.reshape(len(first.layer.patches), -1))

    found = _steps(name, equation.params, [argument(each) for each in inputs], per_site)
    if not found:
        return None
    return Formula(first.start, first.layer, positions, found[0], (*equations.values(), equation))


def _with_channels(layer: Layer, positions: np.ndarray) -> np.ndarray:
    """Positions for an array whose sites alone are known, with each one's channels in order."""
    result = np.empty(positions.size, positions.dtype)
    order = np.argsort(positions // layer.cell_size, axis=None, kind="stable")
    result[order] = layer.by_site(layer.positions()).ravel()
    return result.reshape(positions.shape)


def _steps(name: str, params: Any, inputs: list[Any], per_site: bool) -> list[_Step | None]:
    """The last step of a primitive, in a list, which is empty if the kernel lacks it."""

    def step(code: str, *inputs: Any) -> _Step:
        constants = [x for x in inputs if isinstance(x, Constant)]
        # An operation has one operand, so any other is first copied to a register.
        inputs = tuple(
            _Step(Operation("copy", *x, per_site=x.positions is None), (x,))
            if isinstance(x, Constant) and x is not constants[0]
            else x
            for x in inputs
        )
        operand = constants[0] if constants else ()
        return _Step(Operation(code, *operand)._replace(per_site=per_site), inputs)

    if name == "square" or (name == "integer_pow" and params["y"] in (2, 3)):
        square = step("mul", *inputs, *inputs)
        return [step("mul", square, *inputs) if params.get("y") == 3 else square]
    if name in _SWAPPED or (name in _COMMUTATIVE and isinstance(inputs[0], Constant)):
        name, inputs = _SWAPPED.get(name, name), inputs[::-1]
    if name not in CODES or (name == "select_n" and len(inputs) != 3):
        return []
    if len(inputs) == 2 and isinstance(inputs[1], Constant):
        if (simple := simplified(name, inputs[1])) is None:
            return inputs[:1]
        name, inputs[1] = simple
    return [step(name, *inputs)]
