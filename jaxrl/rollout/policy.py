"""An agent's network as the loop calls it: on some lanes of a group, with a carry for each lane."""

import abc
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrl.agents.actions import step_keys
from jaxrl.agents.agent import Agent
from jaxrl.errors import InputError
from jaxrl.planes import Sender, stored

Carry = list[Any]  # The leaves of an agent's carry.
Outputs = tuple[Any, Any, Carry]  # Logits [B, A], values [B, V], and the next carry.


class NotFiniteError(InputError):
    """A network gave NaN or infinity."""


def first_carry(agent: Agent) -> Carry:
    """One lane's carry at an episode's start."""
    return [np.asarray(leaf)[0] for leaf in jax.tree.leaves(agent.initial_carry(1))]


def network_keys(agent: Agent, seeds: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """Each row's random key, if needed. A network may keep one for several steps, as gSDE does."""
    if not agent.needs_keys:
        return None
    return step_keys(seeds, steps // np.uint64(getattr(agent.network, "key_steps", 1)))


class Policy(abc.ABC):
    seen: jax.Array | None = None  # The last step's observations, if they were sent to a device.

    def __init__(self, agent: Agent, num_lanes: int, platform: str) -> None:
        self.agent, self.platform = agent, platform
        self.first_carry = first_carry(agent)
        self._carry: Carry = [np.stack([leaf] * num_lanes) for leaf in self.first_carry]

    def predict(
        self, observations: np.ndarray, lanes: np.ndarray, seeds: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits and values of `lanes`. The other arguments have a row for every lane."""
        logits, values = self._run(observations, lanes, network_keys(self.agent, seeds, steps))
        if not np.isfinite(logits.max(axis=1)).all():  # -inf may rule out an action.
            raise NotFiniteError(f"{self.agent.name} gave NaN or infinite logits")
        if not np.isfinite(values).all():
            raise NotFiniteError(f"{self.agent.name} gave NaN or infinite values")
        return logits, values

    @abc.abstractmethod
    def _run(self, observations: np.ndarray, lanes: np.ndarray, keys: Any) -> tuple[Any, Any]: ...

    def lose_lives(self, lanes: np.ndarray, life_lost: np.ndarray) -> None:
        """Clear the carry of each of `lanes` that has just lost a life, if training did."""
        if self.first_carry and self.agent.life_clears_carry:
            for lane in lanes[life_lost]:
                self.set_carry(lane, self.first_carry)

    def get_carry(self, lane: int) -> Carry:
        return [np.array(np.asarray(leaves)[lane]) for leaves in self._carry]

    def set_carry(self, lane: int, carry: Carry) -> None:
        """This brings a carry that is on a device to the host, until the next step."""
        self._carry = [np.require(leaves, requirements="W") for leaves in self._carry]
        for leaves, leaf in zip(self._carry, carry, strict=True):
            leaves[lane] = leaf


class WholeGroupPolicy(Policy):
    """One call takes every lane, so the carry and the kernel's cache stay where they were made.

    It is for accelerators and for the CPU kernel, where an idle lane costs next to nothing. An idle
    lane's carry is not kept.
    """

    def __init__(
        self,
        agent: Agent,
        num_lanes: int,
        platform: str,
        function: Callable[..., Any],
        cache: Any,
        send_to: Any = None,  # The device, unless the function reads the host's memory.
    ) -> None:
        super().__init__(agent, num_lanes, platform)
        self._function, self._cache, self._send_to = function, cache, send_to

    def _run(self, observations: np.ndarray, lanes: np.ndarray, keys: Any) -> tuple[Any, Any]:
        active = np.zeros(len(observations), bool)
        active[lanes] = True
        if self._send_to is not None:  # A CPU would share the memory that the next step overwrites.
            own = observations.copy() if self.platform == "cpu" else observations
            self.seen = jax.device_put(own, self._send_to)
        (logits, values, self._carry), self._cache = self._function(
            self._cache, active, observations if self.seen is None else self.seen, self._carry, keys
        )
        return np.asarray(logits)[lanes], np.asarray(values)[lanes]


class NewestFramePolicy(Policy):
    """As `WholeGroupPolicy`, for frame stacks on a device, which keeps the older frames."""

    def __init__(
        self, agent: Agent, device: Any, function: Callable[..., Any], sender: Sender
    ) -> None:
        super().__init__(agent, len(sender.sources), device.platform)
        self._function, self._sender = function, sender
        self._slots = jax.numpy.zeros(sender.slots.shape, np.uint8, device=device)

    def _run(self, observations: np.ndarray, lanes: np.ndarray, keys: Any) -> tuple[Any, Any]:
        parcel = self._sender.take(observations)
        while self._sender.has_more:
            self._slots = _store(self._slots, self._sender.next_parcel())
        (logits, values, self._carry), self._slots, self.seen = self._function(
            self._slots, parcel, self._sender.sources, self._carry, keys
        )
        return np.asarray(logits)[lanes], np.asarray(values)[lanes]


_store = jax.jit(stored, donate_argnums=0)


class ActiveLanesPolicy(Policy):
    """Only the lanes in play are computed, `batch_size` at a time, or all at once if it is None."""

    def __init__(
        self, agent: Agent, num_lanes: int, function: Callable[..., Outputs], batch_size: int | None
    ) -> None:
        super().__init__(agent, num_lanes, getattr(agent.network, "platform", "cpu"))
        self._function, self._batch_size = function, batch_size

    def _run(self, observations: np.ndarray, lanes: np.ndarray, keys: Any) -> tuple[Any, Any]:
        size, parts = self._batch_size or len(lanes), []
        padded = np.concatenate([lanes, lanes[:1].repeat(-len(lanes) % size)])
        for rows in padded.reshape(-1, size):
            carry = [leaves[rows] for leaves in self._carry]
            logits, values, carry = self._function(
                observations[rows], carry, None if keys is None else keys[rows]
            )
            parts.append((logits, values, *carry))
        logits, values, *carry = (
            np.concatenate([np.asarray(part) for part in column])[: len(lanes)]
            for column in zip(*parts, strict=True)
        )
        for leaves, new in zip(self._carry, carry, strict=True):
            leaves[lanes] = new
        return logits, values
