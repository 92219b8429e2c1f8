"""Any agent's network, compiled for a few batch sizes and fed from NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.rollout.tuning import tuned
from jaxrl.timing import Stopwatch

# On a CPU, smaller batches use other kernels, whose results differ in more of their last bits.
MIN_BATCH = 4
_MOST_CONSTANTS = 2**23


def batch_size_for(count: int) -> int:
    """Round up to 4, 8, 16, 24, 32, 48, 64, 96...: few sizes to compile, and little padding."""
    size = max(MIN_BATCH, 1 << (count - 1).bit_length())
    return size * 3 // 4 if size > 16 and count <= size * 3 // 4 else size


class CompiledNetwork:
    def __init__(self, agent: Agent, device: Any, *, bfloat16: bool) -> None:
        self._agent, self._device, self._bfloat16 = agent, device, bfloat16
        # On a CPU, weights are compiled in as constants, so they are laid out once, not each call.
        size = sum(np.size(leaf) for leaf in jax.tree.leaves(agent.params))
        params = jax.device_put(agent.params, device)
        fold = device.platform == "cpu" and size <= _MOST_CONSTANTS
        self._constants: Any = params if fold else None
        self._arguments: Any = None if fold else params
        self._carry_tree = jax.tree.structure(agent.initial_carry(1))
        self._compiled: dict[tuple[int, bool], Callable[..., Any]] = {}

    def __call__(
        self,
        observations: np.ndarray,
        carry: list[np.ndarray],
        lanes: np.ndarray,
        values: bool,
        clock: Stopwatch,
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The logits, values and next carry of rows `lanes`."""
        count, size = len(lanes), batch_size_for(len(lanes))
        if not count == size == len(observations):
            rows = np.resize(lanes, size)
            observations, carry = observations[rows], [leaf[rows] for leaf in carry]
        if (size, values) not in self._compiled:
            forward = jax.jit(self._forward, static_argnums=3)
            with jax.default_device(self._device):
                lowered = forward.lower(self._arguments, observations, carry, values)
                self._compiled[size, values] = lowered.compile()
            clock.lap("compile")
        outputs = self._compiled[size, values](self._arguments, observations, carry)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[:count], outputs)

    def _forward(
        self, params: Any, observations: jax.Array, carry: list[jax.Array], values: bool
    ) -> tuple[jax.Array, jax.Array, list[jax.Array]]:
        weights = self._constants if params is None else params
        apply = tuned(functools.partial(self._agent.apply, weights), bfloat16=self._bfloat16)
        prediction, carry = apply(observations, jax.tree.unflatten(self._carry_tree, carry))
        # XLA drops whatever is not returned: for a dual agent, a whole network.
        wanted = [part for part in prediction[1:] if part is not None and values]
        predicted = jnp.column_stack([jnp.zeros((len(observations), 0)), *wanted])
        return prediction.logits, predicted.astype(jnp.float32), jax.tree.leaves(carry)
