"""An agent's network, compiled for a few batch sizes and fed from NumPy."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.actions import action_probabilities
from jaxrl.agents.agent import Agent
from jaxrl.rollout import incremental
from jaxrl.rollout.tuning import tuned
from jaxrl.timing import Stopwatch

# On a CPU, smaller batches use other kernels, whose results differ in more of their last bits.
MIN_BATCH = 4
_MOST_CONSTANTS = 2**23


class Decision(NamedTuple):
    probabilities: np.ndarray  # [B, A] float64
    values: np.ndarray  # [B, 1 + K] float32, the value and then the heads; [B, 0] if not wanted.
    carry: list[np.ndarray]  # Leaves, [B, ...] each.


def batch_size_for(count: int) -> int:
    """Round up to 4, 8, 16, 24, 32, 48, 64, 96...: few sizes to compile, and little padding."""
    size = max(MIN_BATCH, 1 << (count - 1).bit_length())
    return size * 3 // 4 if size > 16 and count <= size * 3 // 4 else size


class Policy:
    def __init__(
        self, agent: Agent, *, device: Any, precision: str = "float32", reuse: bool = False
    ) -> None:
        """`reuse` skips the convolutions of unchanged pixels, where the network allows it."""
        self.agent = agent
        self._bfloat16 = precision == "bfloat16"
        self._reuse = reuse and not self._bfloat16 and incremental.supports(agent)
        self._trunks: dict[tuple[str, int], incremental.Trunk] = {}
        # On a CPU, weights are compiled in as constants, so they are laid out once, not each call.
        size = sum(np.size(leaf) for leaf in jax.tree.leaves(agent.params))
        params = jax.device_put(agent.params, device)
        fold = device.platform == "cpu" and size <= _MOST_CONSTANTS
        self._constants: Any = params if fold else None
        self._arguments: Any = None if fold else params
        self._device = device
        leaves, self._carry_tree = jax.tree.flatten(agent.initial_carry(1))
        self.first_carry = [np.asarray(leaf)[0] for leaf in leaves]
        self._compiled: dict[tuple[int, bool], Callable[..., Any]] = {}

    def decide(
        self,
        observations: np.ndarray,
        carry: list[np.ndarray],
        lanes: np.ndarray,
        *,
        values: bool,
        clock: Stopwatch,
    ) -> Decision:
        """Run the network on rows `lanes`, in increasing order, of `observations` and `carry`."""
        count, size = len(lanes), batch_size_for(len(lanes))
        inputs = self._convolved(observations, lanes, values) if self._reuse else observations
        if not count == size == len(observations):
            rows = np.resize(lanes, size)
            inputs, carry = jax.tree.map(lambda leaf: leaf[rows], (inputs, carry))
        if (size, values) not in self._compiled:
            forward = jax.jit(self._forward, static_argnums=3)
            with jax.default_device(self._device):
                lowered = forward.lower(self._arguments, inputs, carry, values)
                self._compiled[size, values] = lowered.compile()
            clock.lap("compile")
        compiled = self._compiled[size, values]
        logits, predicted, carry = compiled(self._arguments, inputs, carry)
        logits = np.asarray(logits)[:count]
        if not np.isfinite(logits.max(axis=1)).all():
            raise ValueError(f"{self.agent.name} gave NaN or infinite logits")
        probabilities = action_probabilities(
            logits, temperature=self.agent.temperature, epsilon=self.agent.epsilon
        )
        carry = [np.asarray(leaf)[:count] for leaf in carry]
        return Decision(probabilities, np.asarray(predicted)[:count], carry)

    def _convolved(
        self, observations: np.ndarray, lanes: np.ndarray, values: bool
    ) -> dict[str, np.ndarray]:
        features = {}
        for tower in incremental.towers(self.agent, values=values):
            key = tower, len(observations)
            if key not in self._trunks:
                self._trunks[key] = incremental.Trunk(self.agent, *key)
            features[tower] = self._trunks[key].features(observations, lanes[-1] + 1)
        return features

    def _forward(
        self, params: Any, inputs: Any, carry: list[jax.Array], values: bool
    ) -> tuple[jax.Array, jax.Array, list[jax.Array]]:
        weights = self._constants if params is None else params
        forward = incremental.apply_after_convolutions if self._reuse else Agent.apply
        apply = tuned(functools.partial(forward, self.agent, weights), bfloat16=self._bfloat16)
        prediction, carry = apply(inputs, jax.tree.unflatten(self._carry_tree, carry))
        # XLA drops whatever is not returned: for a dual agent, a whole network.
        wanted = [part for part in prediction[1:] if part is not None and values]
        predicted = jnp.column_stack([jnp.zeros((len(prediction.logits), 0)), *wanted])
        return prediction.logits, predicted.astype(jnp.float32), jax.tree.leaves(carry)
