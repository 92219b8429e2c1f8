"""Compile an agent's network once, for one batch size, and make policies that share it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.prediction import Prediction
from jaxrl.agents.translating import in_jax_if_possible
from jaxrl.errors import InputError, require
from jaxrl.planes import Parcel, Sender, stacked, stored
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.policy import (
    ActiveLanesPolicy,
    Carry,
    NewestFramePolicy,
    Outputs,
    Policy,
    WholeGroupPolicy,
)
from jaxrl.rollout.reuse import with_reuse
from jaxrl.rollout.tuning import compiler_options, tuned

# On a CPU, smaller batches use other kernels, whose results differ in more of their last bits.
MIN_BATCH = 4
_CPU_BATCH = 8  # Larger batches are no quicker per row there, and need more padding.


@contextlib.contextmanager
def float32_on(device: Any) -> Iterator[None]:
    """Full float32 on `device`, in this thread only. A GPU's default is TF32, a TPU's bfloat16."""
    with jax.default_device(device), jax.default_matmul_precision("highest"), jax.enable_x64(False):
        yield


class Networks:
    """The compiled forms of the latest network. Weights are arguments, so new ones are cheap."""

    def __init__(self) -> None:
        self._computation: Any = None
        self._compiled: dict[Any, _Compiled | _OnSlots] = {}

    def policies(
        self,
        agent: Agent,
        observations: np.ndarray,
        count: int,
        *,
        device: Any,
        values: bool,
        precision: str = "float32",
        split: bool = False,
        new_planes: int | None = None,
    ) -> list[Policy]:
        """A policy for each of `count` groups of lanes with such observations and `new_planes`."""
        agent = in_jax_if_possible(agent)
        if agent.on_host:
            require(precision == "float32", f"{agent.name} does not run in JAX, so not in bfloat16")
            function = functools.partial(forward_function(agent, values, np), agent.params)
            return [
                ActiveLanesPolicy(agent, len(observations), function, None) for _ in range(count)
            ]
        if agent.checked.computation != self._computation:
            self._computation, self._compiled = agent.checked.computation, {}
        with float32_on(device):
            params = jax.device_put(agent.params, device)
            leaves, tree = jax.tree.flatten((params, observations))
            shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
            key = shapes, tree, device, values, precision, split, new_planes
            if key not in self._compiled:
                forward = forward_function(agent, values, jnp)
                if precision == "bfloat16":
                    forward = tuned(forward, bfloat16=True)
                whole = split or device.platform != "cpu"
                reuse = not whole and precision == "float32"
                if whole and new_planes:
                    compiled: Any = _OnSlots(
                        agent, forward, params, observations, new_planes, device
                    )
                else:
                    compiled = _Compiled(agent, forward, params, observations, whole, reuse, device)
                self._compiled[key] = compiled
            return self._compiled[key].policies(agent, params, count, device)


def _inputs(agent: Agent, observations: np.ndarray) -> tuple[Any, ...]:
    """The shapes of the observations, the carry and the keys."""
    size = len(observations)
    carry = jax.tree.leaves(jax.eval_shape(lambda: agent.initial_carry(size)))
    keys = np.zeros((size, 2), np.uint32) if agent.needs_keys else None
    return jax.tree.map(_shape, (observations, carry, keys))


class _OnSlots:
    """A network that is sent only the new planes of its frame stacks."""

    def __init__(
        self,
        agent: Agent,
        forward: Callable[..., Outputs],
        params: Any,
        stacks: np.ndarray,
        new_planes: int,
        device: Any,
    ) -> None:
        def step(params: Any, slots: Any, parcel: Parcel, sources: Any, *others: Any) -> Any:
            slots = stored(slots, parcel)
            seen = stacked(slots, sources)
            return forward(params, seen, *others), slots, seen

        self._new_sender = functools.partial(Sender, stacks.shape, new_planes)
        sender = self._new_sender()
        sent = jax.tree.map(_shape, (sender.slots, sender.next_parcel(), sender.sources))
        lowered = jax.jit(step, donate_argnums=1).lower(params, *sent, *_inputs(agent, stacks)[1:])
        self._function = lowered.compile(compiler_options(device))

    def policies(self, agent: Agent, params: Any, count: int, device: Any) -> list[Policy]:
        function = functools.partial(self._function, params)
        return [
            NewestFramePolicy(agent, device, function, self._new_sender()) for _ in range(count)
        ]


class _Compiled:
    def __init__(
        self,
        agent: Agent,
        forward: Callable[..., Outputs],
        params: Any,
        observations: np.ndarray,
        whole: bool,
        reuse: bool,
        device: Any,
    ) -> None:
        self._num_lanes = size = len(observations)
        self._batch_size, inputs = None, _inputs(agent, observations)
        self._reusing = with_reuse(forward, params, *inputs) if reuse else None
        if self._reusing and self._reusing.uses_kernel:
            state = self._reusing.prepare(params), self._reusing.new_cache()
            active = np.ones(size, bool)
            apply = jax.jit(self._reusing.apply, donate_argnums=1)
            self._function = apply.lower(*state, active, *inputs).compile()
            return
        self._reusing = None
        if not whole:
            self._batch_size = size = min(size, _CPU_BATCH)
        lowered = jax.jit(forward).lower(params, *_inputs(agent, observations[:size]))
        self._function = lowered.compile(compiler_options(device))

    def policies(self, agent: Agent, params: Any, count: int, device: Any) -> list[Policy]:
        platform = device.platform
        weights = self._reusing.prepare(params) if self._reusing else params
        function = functools.partial(self._function, weights)

        def uncached(cache: Any, active: np.ndarray, *inputs: Any) -> tuple[Outputs, Any]:
            return function(*inputs), cache

        def policy() -> Policy:
            size = self._num_lanes
            if self._batch_size:
                return ActiveLanesPolicy(agent, size, function, self._batch_size)
            if self._reusing:
                return WholeGroupPolicy(agent, size, platform, function, self._reusing.new_cache())
            return WholeGroupPolicy(agent, size, platform, uncached, (), device)

        return [policy() for _ in range(count)]


def _shape(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))


def forward_function(agent: Agent, values: bool, numpy: Any) -> Callable[..., Outputs]:
    """`agent.apply` on plain arrays. `numpy` is NumPy for a network on the host, or JAX's."""
    carry_tree = jax.tree.structure(agent.initial_carry(1))

    def forward(params: Any, observations: Any, carry: Carry, keys: Any) -> Outputs:
        size, whole_carry = len(observations), jax.tree.unflatten(carry_tree, carry)
        try:
            prediction, new = agent.apply(params, observations, whole_carry, keys)
        except InputError:
            raise
        except Exception as error:  # The network may be anyone's code, failing in any way.
            cause = (str(error) or type(error).__name__).splitlines()[0]
            raise InputError(f"{agent.name} fails on a batch of {size}: {cause}") from error
        # XLA drops whatever is not returned: for a dual agent, a whole network.
        wanted = [part for part in prediction[1:] if part is not None and values]
        new = jax.tree.leaves(new)
        require(
            all(part.shape[:1] == (size,) for part in (prediction.logits, *wanted))
            and [leaf.shape for leaf in new] == [leaf.shape for leaf in carry],
            f"{agent.name} must give one row of outputs for each of {size} observations, and a "
            "carry shaped like the one it was given",
        )
        columns = numpy.column_stack([numpy.zeros((size, 0), np.float32), *wanted])
        new = [leaf.astype(old.dtype) for leaf, old in zip(new, carry, strict=True)]
        return prediction.logits.astype(np.float32), columns.astype(np.float32), new

    return forward


def predict_episode(
    agent: Agent, observations: Iterable[np.ndarray], seed: int, life_lost: np.ndarray | None = None
) -> Prediction:
    """What `agent` predicts at each step of the episode with this seed, observations and losses.

    It runs as it would in play: with its carry and random keys, and in full float32.
    """
    agent = dataclasses.replace(agent)  # Its owner may have changed the network since it played.
    rows, lanes = [], np.zeros(1, np.intp)
    logits: Any
    values: Any  # A `Prediction` can hold NumPy's arrays too.
    batch = np.zeros((MIN_BATCH, *agent.observation_shape), agent.env.observation.dtype)
    seeds, steps = np.full(MIN_BATCH, seed, np.uint64), np.zeros(MIN_BATCH, np.uint64)
    device = Execution().find_device(prefer_cpu=agent.on_host)
    (policy,) = Networks().policies(agent, batch, 1, device=device, values=True)
    for step, batch[0] in enumerate(observations):
        steps[0] = step
        rows.append(policy.predict(batch, lanes, seeds, steps))
        if life_lost is not None:
            policy.lose_lives(lanes, life_lost[step : step + 1])
    logits, values = map(np.concatenate, zip(*rows, strict=True))
    columns = values.shape[1]
    return Prediction(
        logits, values[:, 0] if columns else None, values[:, 1:] if columns > 1 else None
    )
