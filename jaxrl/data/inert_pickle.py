"""Reading a pickle as plain data.

`pickle.Unpickler` imports and calls what the file names. This reader only notes the names: a call
becomes an `Inert` record of its arguments. It has no way to run anything.
"""

import dataclasses
import pickletools
from typing import IO, Any

import numpy as np

from jaxrl.errors import InputError, require

MAX_OPCODES = 20_000_000

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BYTEARRAY8"),
}
PERSISTENT = "persistent id"


@dataclasses.dataclass(eq=False, repr=False)
class Inert:
    """Stands in for a class or function, or for the result of calling one with `args`."""

    name: str  # Such as `torch._utils._rebuild_tensor_v2`.
    args: Any = ()
    state: Any = None
    items: list[Any] = dataclasses.field(default_factory=list)  # Appended to it, as to a deque.


def read_pickle(stream: IO[bytes], persistent: list[Inert] | None = None) -> Any:
    """Read one pickle. Sets come back as lists, and dicts keep only text and integer keys.

    Its references to data stored outside it are added to `persistent`.
    """
    machine = _Machine([] if persistent is None else persistent)
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            if count > MAX_OPCODES:
                raise InputError(f"it has more than {MAX_OPCODES:,} instructions")
            machine.do(opcode.name, argument)
        return machine.stack.pop()
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(f"its pickle is damaged or cut short ({str(error)[:80]})") from None


def called(value: Any) -> str:
    """The last part of the name of the function or class that would have made `value`."""
    return value.name.rpartition(".")[2] if isinstance(value, Inert) else ""


def as_array(value: Any) -> np.ndarray:
    """A pickled NumPy array, NumPy scalar or Python number, as an array."""
    try:
        if called(value) == "_reconstruct":
            _, shape, dtype, fortran, data = value.state
            return _numbers(dtype, data).reshape(shape, order="F" if fortran is True else "C")
        if called(value) == "_frombuffer":
            data, dtype, shape, order, *axes = value.args
            array = _numbers(dtype, data).reshape(shape, order="F" if order == "F" else "C")
            return array.transpose(*axes) if axes else array
        if called(value) == "scalar":
            return _numbers(*value.args).reshape(())
        require(isinstance(value, int | float), "expected numbers")
        return np.array(float(value))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"an array in it cannot be read ({str(error)[:100]})") from None


def _numbers(dtype: Inert, data: Any) -> np.ndarray:
    code = dtype.args[0]
    require(code in ("f2", "f4", "f8", "i4", "i8", "u1", "b1"), "its type is not a plain number")
    if called(data) == "encode":  # Pickle protocol 2 has no bytes.
        data = data.args[0]
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, (">" if dtype.state[1] == ">" else "<") + code)


class _Machine:
    def __init__(self, persistent: list[Inert]) -> None:
        self._persistent = persistent
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def _pop_to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self._below_marks.pop()
        return items

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _push(self, value: Any) -> None:
        self.stack.append(value)

    def do(self, name: str, argument: Any) -> None:
        match name:
            case _ if name in _LITERALS:
                self._push(argument)
            case "MEMOIZE":
                self._memo[len(self._memo)] = self.stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = self.stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                self._push(self._memo[argument])
            case _ if name in _CONSTANTS:
                self._push(_CONSTANTS[name])
            case "MARK":
                self._below_marks.append(self.stack)
                self.stack = []
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                self._push(tuple(self._pop(int(name[-1]))))
            case "TUPLE":
                self._push(tuple(self._pop_to_mark()))
            case "LIST" | "FROZENSET":
                self._push(self._pop_to_mark())
            case "EMPTY_LIST" | "EMPTY_SET":
                self._push([])
            case "EMPTY_DICT":
                self._push({})
            case "DICT":
                self._push(_fill({}, self._pop_to_mark()))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._pop(1) if name == "APPEND" else self._pop_to_mark()
                if isinstance(self.stack[-1], list):
                    self.stack[-1].extend(items)
                elif isinstance(self.stack[-1], Inert):
                    self.stack[-1].items.extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if name == "SETITEM" else self._pop_to_mark()
                if isinstance(self.stack[-1], dict):
                    _fill(self.stack[-1], items)
            case "GLOBAL":
                self._push(Inert(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                self._push(Inert(".".join(self._pop(2))))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                self._push(_call(*self._pop(3 if name == "NEWOBJ_EX" else 2)[:2]))
            case "BUILD":
                state = self.stack.pop()
                if isinstance(self.stack[-1], Inert):
                    self.stack[-1].state = state
            case "BINPERSID":
                match reference := self.stack.pop():
                    case ("module", Inert() as cls, *_):  # Before 1.6, torch adds its source.
                        self._push(cls)
                    case _:
                        self._push(Inert(PERSISTENT, reference))
                        self._persistent.append(self.stack[-1])
            case "POP":
                self._pop(1)
            case "POP_MARK":
                self._pop_to_mark()
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case _:
                raise InputError(f"unsupported instruction {name}")


def _fill(target: dict, items: list[Any]) -> dict:
    # Hashing other keys could take forever: a few bytes can nest tuples without limit.
    pairs = zip(items[::2], items[1::2], strict=True)
    target.update((key, value) for key, value in pairs if isinstance(key, str | int))
    return target


def _call(function: Any, args: Any) -> Any:
    if not (isinstance(function, Inert) and isinstance(args, tuple)):
        raise InputError("a call of something that is not a function")
    if called(function) in ("set", "frozenset") and len(args) == 1:  # Before protocol 4.
        return args[0]
    if function.name != "collections.OrderedDict":
        return Inert(function.name, args)
    # Python 2 passed the items as an argument.
    pairs = args[0] if args else ()
    if len(pairs) > 10_000:
        raise InputError("an ordered dict is too long")
    return _fill({}, [part for key, value in pairs for part in (key, value)])
