"""Calling a network of any kind, with its inputs in the form that it takes."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents import fingerprints, traces
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.jax_networks import apply_with_key
from jaxrl.agents.networks import is_ours
from jaxrl.agents.prediction import Form, Prediction, as_prediction, split_carry, unpack
from jaxrl.agents.trials import fixed_observations
from jaxrl.errors import InputError, require

if TYPE_CHECKING:
    from jaxrl.agents.agent import Agent

TRIAL_BATCH = 2


class Answer(NamedTuple):
    prediction: Prediction
    carry: Any


@dataclasses.dataclass(frozen=True)
class Trace:
    computation: Any  # A closed jaxpr of the leaves of (params, observations, carry, keys).
    shapes: Answer

    def sha256(self, arrays: Iterable[Any] = (), *, constants: bool = True) -> str:
        """Of the computation and `arrays`. Without `constants`, its own `consts` are left out."""
        own = self.computation.consts if constants else ()
        held = [*own, *traces.nested_constants(self.computation), *arrays]
        return fingerprints.hash_computation(self._text, held)

    @functools.cached_property
    def _text(self) -> str:
        return str(self.computation)


class Runner:
    """Gives an agent's outputs as its network does, whatever they mean.

    With `keys`, each row gets its random key. With that or with `alone`, each row is a batch of its
    own, so that no episode depends on another.
    """

    def __init__(self, agent: "Agent", *, keys: bool, alone: bool = False) -> None:
        self.agent, self.network = agent, agent.network
        self.keys, self.alone = keys, alone or keys
        self.form: Form = "arrays"  # It is known once the network has been called or traced.
        self._traces: dict[int, Trace] = {}

    def __call__(self, params: Any, observations: Any, carry: Any, keys: Any = None) -> Answer:
        if self.keys and keys is None:
            keys = np.zeros((len(observations), 2), np.uint32)
        arguments = params, observations, carry, keys if self.keys else None
        if traces.is_being_traced(arguments) or not self.on_host:
            return self._in_jax(*arguments)
        with self.blaming():
            answer = self._on_host(*arguments)
            found, wanted = (
                [leaf.shape[1:] for leaf in jax.tree.leaves(each)] for each in (answer, self.shapes)
            )
            require(found == wanted, f"its outputs changed shape, from {wanted} to {found}")
        return answer

    def as_input(self, observations: Any) -> Any:
        if observations.dtype == np.float64:
            observations = observations.astype(np.float32)
        if self.agent.channels_last:
            observations = observations.transpose(0, *range(2, observations.ndim), 1)
        if self.agent.divide_by is None:
            return observations
        return observations.astype(np.float32) / np.float32(self.agent.divide_by)

    def fixed_inputs(self, count: int) -> np.ndarray:
        return self.as_input(fixed_observations(self.agent.env.observation, count))

    def fixed_arguments(self, count: int) -> tuple[Any, ...]:
        keys = np.zeros((count, 2), np.uint32) if self.keys else None
        observations = fixed_observations(self.agent.env.observation, count)
        return self.agent.params, observations, self.agent.initial_carry(count), keys

    @functools.cached_property
    def on_host(self) -> bool:
        """Whether it is called uncompiled, on NumPy arrays: torch, ONNX, or JAX with callbacks."""
        if isinstance(self.network, HostNetwork) or is_ours(self.network):
            return isinstance(self.network, HostNetwork)
        return traces.has_callbacks(self.trace().computation.jaxpr)

    @functools.cached_property
    def shapes(self) -> Answer:
        """Things with the shapes and types of the answer to a batch of `TRIAL_BATCH`."""
        if isinstance(self.network, HostNetwork):
            with self.blaming():
                return self._on_host(*self.fixed_arguments(TRIAL_BATCH))
        if not is_ours(self.network):
            return self.trace().shapes
        agent, settings = self.agent, fingerprints.module_settings(self.network)
        leaves, tree = jax.tree.flatten(agent.params)
        inputs = agent.env.observation, agent.channels_last, agent.divide_by, self.keys
        known = fingerprints.remembered((settings, inputs, tree, *map(np.shape, leaves)))
        if "shapes" not in known:
            known["shapes"] = self.trace().shapes
        return known["shapes"]

    def trace(self, count: int = TRIAL_BATCH) -> Trace:
        if count not in self._traces:
            with self.blaming("the network and its weights do not fit"):
                untraced = functools.partial(self._in_jax)  # JAX would remember the method's.
                trace = jax.make_jaxpr(untraced, return_shape=True)
                self._traces[count] = Trace(*trace(*self.fixed_arguments(count)))
        return self._traces[count]

    def _unpack(self, output: Any, numpy: Any) -> tuple[Any, ...]:
        size = self.agent.env.actions.size if self.agent.outputs == "gaussian" else None
        parts, self.form = unpack(output, numpy, gaussian_size=size)
        return parts

    def _in_jax(self, params: Any, observations: Any, carry: Any, keys: Any) -> Answer:
        require(
            not isinstance(self.network, HostNetwork),
            f"{self.agent.name} is not a JAX network, so it cannot run under jit, vmap or grad",
        )
        has_carry = getattr(self.network, "initial_carry", None) is not None

        def call(inputs: tuple[Any, ...], key: Any) -> tuple[Any, Any]:
            output = apply_with_key(self.network, params, inputs, key)
            output, new_carry = split_carry(output) if has_carry else (output, ())
            return self._unpack(output, jnp), new_carry

        def call_alone(row: tuple[Any, ...], key: Any) -> tuple[Any, Any]:
            if key is not None:
                key = jax.random.wrap_key_data(key, impl="threefry2x32")
            outputs = call(jax.tree.map(lambda leaf: leaf[None], row), key)
            return jax.tree.map(_only_row, outputs)

        inputs = (self.as_input(observations), carry)[: 2 if has_carry else 1]
        one_call = not self.alone or (len(observations) == 1 and keys is None)
        parts, new_carry = call(inputs, None) if one_call else jax.vmap(call_alone)(inputs, keys)
        return Answer(as_prediction(parts), new_carry if has_carry else carry)

    def _on_host(self, params: Any, observations: Any, carry: Any, keys: Any) -> Answer:
        arrays = np.asarray(observations), carry, keys
        count = len(observations)
        if isinstance(self.network, HostNetwork):
            require(not params, "it holds its own weights, so load new ones into it, not as params")
            size = self.network.batch_size or (1 if self.alone else count)
            return _in_batches(self._run_host_network, arrays, size)
        # Each size of batch is traced anew, so there are only a few.
        size = 1 if self.alone else 1 << (count - 1).bit_length()
        return _in_batches(functools.partial(self._run_callbacks, params), arrays, size)

    def _run_host_network(self, observations: np.ndarray, carry: Any, keys: Any) -> Answer:
        key = None if keys is None else keys[0]
        output, carry = self.network.run(self.as_input(observations), carry, key)
        prediction = as_prediction(self._unpack(output, np))
        for name, array in prediction._asdict().items():
            require(
                array is None or array.shape[:1] == (len(observations),),
                f"it returned {name} of shape {np.shape(array)} for a batch of {len(observations)}",
            )
        return Answer(prediction, carry)

    def _run_callbacks(self, params: Any, observations: np.ndarray, *others: Any) -> Answer:
        trace = self.trace(len(observations))
        leaves = jax.tree.leaves((params, observations, others))
        outputs = map(np.asarray, traces.run_with_callbacks(trace.computation, leaves))
        return jax.tree.unflatten(jax.tree.structure(trace.shapes), outputs)

    @contextlib.contextmanager
    def blaming(self, fault: str = "the network failed on") -> Iterator[None]:
        """Turn whatever goes wrong in the block into one message that names the agent."""
        name = self.agent.name
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{name}: "):
                raise
            raise InputError(f"{name}: {error}") from error
        except jax.errors.TracerArrayConversionError as error:
            raise InputError(
                f"{name}: the network uses NumPy on its inputs; use jax.numpy, or put that part in "
                "a jax.pure_callback"
            ) from error
        except Exception as error:  # The network may be anyone's code, failing in any way.
            cause = f"{type(error).__name__}: {error}".split("(https:")[0].splitlines()[0]
            if isinstance(error, TypeError) and "required positional argument" in cause:
                cause += "; give needs_keys=True for a random key, or initial_carry= for a carry"
            shape = self.fixed_inputs(1).shape[1:]
            raise InputError(
                f"{name}: {fault} observations of shape {shape}: {cause[:300]}"
            ) from error


def rows_of(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[rows], tree)


def _only_row(leaf: Any) -> Any:
    require(leaf.shape[:1] == (1,), f"it returned the shape {leaf.shape} for a batch of 1")
    return leaf.squeeze(0)


def _in_batches(run: Callable[..., Answer], arrays: tuple[Any, ...], size: int) -> Answer:
    """Call `run` on `size` rows at a time. A short batch is filled with repeats."""
    count = len(arrays[0])
    if size == count:
        return run(*arrays)
    batches = (np.resize(np.arange(n, min(n + size, count)), size) for n in range(0, count, size))
    answers = [run(*rows_of(arrays, rows)) for rows in batches]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *answers)
