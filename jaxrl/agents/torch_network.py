"""A PyTorch module as an agent's network. Importing this file imports torch."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import numpy as np
import torch

from jaxrl.agents import sb3_policies
from jaxrl.agents.examination import agree
from jaxrl.agents.fingerprints import hash_computation
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.jax_networks import ModuleMode, which_mode
from jaxrl.agents.prediction import as_distribution, split_carry
from jaxrl.agents.scaling import input_divisor
from jaxrl.agents.torch_trace import Trace
from jaxrl.agents.torch_translation import Translation
from jaxrl.errors import InputError, require

_GENERATOR = threading.RLock()  # Torch has one random generator for the whole process.
_THREADS = threading.RLock()
_this_thread = threading.local()
_ZERO_KEY = np.zeros(2, np.uint32)


class TorchNetwork(HostNetwork):
    """It plays a copy that shares the module's weights, so the module stays in its own mode."""

    def __init__(
        self,
        module: Any,
        forward: Callable[..., Any] | None,
        initial_carry: Callable[[int], Any] | None,
        *,
        translate: bool,
    ) -> None:
        self.title = type(module).__name__
        require(
            isinstance(module, torch.nn.Module),
            f"expected a torch.nn.Module, got a {self.title}; give a Stable-Baselines3 model's "
            "policy, or a module into which a state dict has been loaded",
        )
        require(
            initial_carry is None or callable(initial_carry),
            "initial_carry must be a function from a batch size to the carry's tensors",
        )
        self._original = module = _uncompiled(module)
        if forward is None and sb3_policies.is_policy(module):
            forward, initial_carry = sb3_policies.forward, sb3_policies.initial_carry_of(module)
            self.outputs = sb3_policies.outputs_of(module)
        self._forward = forward or _own_forward(module)
        self._given_carry, self._may_translate = initial_carry, translate
        self.mode: ModuleMode | None = None

    def as_now(self, mode: ModuleMode | None) -> Self:
        """One that copies the module anew. Without a `mode`, `eval` is taken if it is in that."""
        network = copy.copy(self)
        is_training = any(part.training for part in self._original.modules())
        network.mode = mode or (None if is_training else "eval")
        return network

    def __getstate__(self) -> dict[str, Any]:
        """Whatever was cached is left behind, by `copy` too."""
        cached = "_module", "_initial_carry", "_batch_axes"
        return {name: value for name, value in vars(self).items() if name not in cached}

    @functools.cached_property
    def _module(self) -> Any:
        return _copied(self._original, self.mode or "eval")

    @functools.cached_property
    def _initial_carry(self) -> Any:
        return self._given_carry or getattr(self._module, "initial_carry", None)

    @functools.cached_property
    def _batch_axes(self) -> list[int]:
        return _batch_axes(self._initial_carry) if self._initial_carry else []

    @property
    def _first_weights(self) -> Any:
        return next(self._module.parameters(), torch.empty(0))

    @property
    def _device(self) -> Any:
        return self._first_weights.device

    @property
    def platform(self) -> str:
        return {"cpu": "cpu", "xla": "tpu"}.get(self._device.type, "gpu")

    def initial_carry(self, batch_size: int) -> Any:
        return self._from_torch(self._initial_carry(batch_size)) if self._initial_carry else ()

    def _from_torch(self, carry: Any) -> tuple[np.ndarray, ...]:
        leaves = jax.tree.leaves(carry)
        require(
            len(leaves) == len(self._batch_axes),
            f"it returned a carry of {len(leaves)} tensors, but began with {len(self._batch_axes)}",
        )
        pairs = zip(leaves, self._batch_axes, strict=True)
        return tuple(np.moveaxis(_array(leaf), axis, 0) for leaf, axis in pairs)

    def _to_torch(self, carry: tuple[np.ndarray, ...], like: Any) -> Any:
        leaves, structure = jax.tree.flatten(like)
        tensors = [
            torch.tensor(np.moveaxis(array, 0, axis)).contiguous().to(self._device, leaf.dtype)
            for array, axis, leaf in zip(carry, self._batch_axes, leaves, strict=True)
        ]
        return jax.tree.unflatten(structure, tensors)

    def run(self, inputs: np.ndarray, carry: Any, key: np.ndarray | None) -> tuple[Any, Any]:
        _use_one_thread()
        with torch.no_grad(), _seeded(key, self._device):
            output = self._forward(self._module, *self._arguments(inputs, carry))
        if self._initial_carry:
            output, carry = split_carry(output)
            carry = self._from_torch(carry)
        return _arrays(output), carry

    def _arguments(self, inputs: np.ndarray, carry: Any) -> list[Any]:
        # A copy, since the module may change its input in place.
        pixels, weights = torch.from_numpy(np.array(inputs, order="C")), self._first_weights
        are_floats = pixels.is_floating_point() and weights.is_floating_point()
        pixels = pixels.to(weights.device, weights.dtype if are_floats else pixels.dtype)
        if self._initial_carry is None:
            return [pixels]
        return [pixels, self._to_torch(carry, self._initial_carry(1))]

    @contextlib.contextmanager
    def briefly(self) -> Iterator[None]:
        """Torch's threads wait for each other by spinning, which can outlast such a call."""
        with _THREADS:
            usual = torch.get_num_threads()
            torch.set_num_threads(1)
            try:
                yield
            finally:
                torch.set_num_threads(usual)

    def draws_random_numbers(self, inputs: np.ndarray) -> bool:
        with _seeded(_ZERO_KEY, self._device):
            before = _generator_state(self._device)
            try:
                self.run(inputs, self.initial_carry(len(inputs)), None)
            except RuntimeError as error:
                if not any(
                    word in str(error) for word in ("Byte", "unsigned char", "Bool", "bool")
                ):
                    raise
                raise InputError(
                    f"it cannot take {inputs.dtype} pixels; give divide_by=255 if it was trained "
                    "on floats from 0 to 1, or divide_by=1 for floats from 0 to 255"
                ) from error
            return _generator_state(self._device) != before

    def examine(self, inputs: np.ndarray) -> None:
        arguments = inputs[:1], self.initial_carry(1), _ZERO_KEY
        with self._refusing_the_original():
            answer = self.run(*arguments)
        recurrent = torch.nn.RNNBase | torch.nn.RNNCellBase
        others = jax.tree.leaves(answer[0][1:]) if isinstance(answer[0], tuple | list) else []
        require(
            self._initial_carry
            or all(np.size(leaf) == 1 for leaf in others)
            or not any(isinstance(part, recurrent) for part in self._module.modules()),
            "it seems to return a recurrent state, which would be forgotten at every step; give "
            "initial_carry=, and return (output, the new carry)",
        )
        if self.mode is None:
            for part in self._original.modules():
                if part.training and _depends_on_mode(part):
                    raise which_mode(self.title, type(part).__name__)
        if self.mode is None and self._original.training:
            own_mode, _ = self.as_now("train").run(*arguments)
            if not agree(own_mode, answer[0]) and agree(self.run(*arguments), answer):
                raise which_mode(self.title, "forward method")

    @contextlib.contextmanager
    def _refusing_the_original(self) -> Iterator[None]:
        """A `forward` that closes over the module would play it in whatever mode it is in."""
        thread = threading.current_thread()

        def refuse(*_: Any) -> None:
            require(
                threading.current_thread() is not thread,
                "forward must call the module that it is given as its first argument, since "
                "only that is in the mode to play in",
            )

        with contextlib.ExitStack() as hooks:
            for part in filter(_depends_on_mode, self._original.modules()):
                if part.training != (self.mode == "train"):
                    hooks.enter_context(part.register_forward_pre_hook(refuse))
            yield

    def input_divisor(self, inputs: np.ndarray) -> float:
        trace, pixels = self._trace(inputs)
        return input_divisor(trace.flow, str(id(pixels)))

    def translation(self) -> Translation | None:
        if self._may_translate and not self._initial_carry and self._device.type == "cpu":
            return Translation(functools.partial(self._forward, self._module), self._tensors)
        return None

    def _tensors(self) -> dict[str, Any]:
        return dict([*self._module.named_parameters(), *self._module.named_buffers()])

    def weights(self) -> dict[str, np.ndarray]:
        if self.mode == "train":  # That copy has running statistics of its own, which move.
            return self.as_now("eval").weights()
        tensors = {**self._tensors(), **self._module.state_dict()}
        return {name: _array(each) for name, each in tensors.items() if torch.is_tensor(each)}

    def fingerprint(self, inputs: np.ndarray) -> str:
        with self.briefly():
            trace, _ = self._trace(inputs)
        return hash_computation(str(trace.operations), map(_array, trace.unexplained))

    def _trace(self, inputs: np.ndarray) -> tuple[Trace, Any]:
        """The trace of one call, and the tensor that it was called on."""
        arguments = self._arguments(inputs, self.initial_carry(len(inputs)))
        trace = Trace(self._tensors().values())
        with torch.no_grad(), _seeded(_ZERO_KEY, self._device), trace:
            output = self._forward(self._module, *arguments)
        trace.operations.append(("return", trace.describe(output)))
        return trace, arguments[0]


def _array(value: Any) -> Any:
    if not torch.is_tensor(value):
        return value
    return (value.float() if value.is_floating_point() else value).numpy(force=True)


def _arrays(output: Any) -> Any:
    """With NumPy's arrays for tensors, and our distributions for torch's."""
    return jax.tree.map(_array, jax.tree.map(lambda leaf: as_distribution(leaf, torch), output))


def _depends_on_mode(layer: Any) -> bool:
    """Whether it is batch norm or dropout."""
    if isinstance(layer, torch.nn.modules.dropout._DropoutNd):
        return layer.p > 0
    return isinstance(layer, torch.nn.modules.batchnorm._NormBase) and layer.track_running_stats


def _own_forward(module: Any) -> Callable[..., Any]:
    require(
        torch.jit.ScriptModule in type(module).__mro__
        or getattr(module.forward, "__func__", None) is not torch.nn.Module.forward,
        f"{type(module).__name__} has no forward method, so say how to call it, as in "
        "forward=lambda module, x: module.actor(module.network(x / 255))",
    )
    return _call


def _call(module: Any, *inputs: Any) -> Any:
    return module(*inputs)


def _uncompiled(module: Any) -> Any:
    """What `torch.compile` wrapped. It would compile anew for each size of batch."""
    return getattr(module, "_orig_mod", module)


class _DetachingResults(torch.overrides.TorchFunctionMode):
    """Torch refuses to copy a result of training, such as a policy's last distribution."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach()
        return func(*args, **(kwargs or {}))


def _copied(module: Any, mode: ModuleMode) -> Any:
    """A copy in that mode with the same tensors. In training mode, its buffers are its own."""
    parts = list(module.modules())
    attributes = (value for part in parts for value in vars(part).values())
    # The tables of tensors too, since `.to()` and `self.mean = ...` replace what they hold.
    shared = [*module.parameters(), *(part._parameters for part in parts)]
    shared += filter(torch.is_tensor, attributes)
    if mode == "eval":
        shared += [*module.buffers(), *(part._buffers for part in parts)]
    try:
        with _DetachingResults():
            twin = copy.deepcopy(module, {id(each): each for each in shared})
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{type(module).__name__} cannot be copied: {error}") from error
    for part in list(twin.modules()):
        for name, child in list(part.named_children()):
            if _uncompiled(child) is not child:
                setattr(part, name, _uncompiled(child))
    with contextlib.suppress(NotImplementedError):  # An exported program has only one mode.
        if mode == "eval":
            twin.eval()
        elif not twin.training:  # Otherwise any layers that were frozen stay so.
            twin.train()
    return twin


def _batch_axes(initial_carry: Callable[[int], Any]) -> list[int]:
    """Where each tensor of the carry has its batch. `nn.LSTM` and `nn.GRU` have it second."""
    axes = []
    for one, two in zip(*(jax.tree.leaves(initial_carry(size)) for size in (1, 2)), strict=True):
        grown = np.flatnonzero(np.not_equal(np.shape(one), np.shape(two)))
        require(
            torch.is_tensor(one) and len(grown) == 1,
            "initial_carry(batch_size) must return tensors that each have one axis of that size",
        )
        axes.append(int(grown[0]))
    return axes


@contextlib.contextmanager
def _seeded(key: np.ndarray | None, device: Any) -> Iterator[None]:
    """Seed torch's generator with the key, and then give the caller's state back."""
    if key is None:
        yield
        return
    gpus = [device] if device.type == "cuda" else []
    with _GENERATOR, torch.random.fork_rng(gpus):
        for generator in (
            torch.default_generator,
            *(torch.cuda.default_generators[g.index] for g in gpus),
        ):
            generator.manual_seed(int(key[0]) << 32 | int(key[1]))
        yield


def _generator_state(device: Any) -> list[list[int]]:
    on_gpu = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return [state.tolist() for state in (torch.get_rng_state(), *on_gpu)]


def _use_one_thread() -> None:
    """There is a playing thread for each core already, so torch should not start more in each."""
    if threading.current_thread() is threading.main_thread() or hasattr(_this_thread, "limited"):
        return
    with _THREADS:
        usual = torch.get_num_threads()
        if usual == 1:
            return
        torch.set_num_threads(1)
        # That also set the number for threads yet to start. Another thread can set it back.
        other = threading.Thread(target=torch.set_num_threads, args=(usual,))
        other.start()
        other.join()
    _this_thread.limited = True
