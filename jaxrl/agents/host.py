"""Networks that run outside JAX, on NumPy arrays: what torch and ONNX agents share."""

import abc
import contextlib
from typing import Any

import numpy as np

from jaxrl.agents.prediction import Outputs


class HostNetwork(abc.ABC):
    """In each method, `inputs` is a batch of observations in the form that the network takes."""

    title: str
    batch_size: int | None = None  # The only size of batch that it takes, if there is one.
    outputs: Outputs | None = None  # What it returns, if its kind shows that.

    @property
    def platform(self) -> str:
        """Where it runs, as a result records it."""
        return "cpu"

    @abc.abstractmethod
    def run(self, inputs: np.ndarray, carry: Any, key: np.ndarray | None) -> tuple[Any, Any]:
        """What one call returns, and the new carry. Every array has the batch first."""

    @abc.abstractmethod
    def initial_carry(self, batch_size: int) -> Any: ...

    @abc.abstractmethod
    def weights(self) -> dict[str, np.ndarray]: ...

    @abc.abstractmethod
    def fingerprint(self, inputs: np.ndarray) -> str:
        """A hash of what the network does with its weights."""

    @abc.abstractmethod
    def input_divisor(self, inputs: np.ndarray) -> float:
        """What it divides its input by, before its first layer."""

    @abc.abstractmethod
    def draws_random_numbers(self, inputs: np.ndarray) -> bool:
        """Whether it needs a key. It refuses randomness that a key would not decide."""

    def examine(self, inputs: np.ndarray) -> None:  # noqa: B027
        """Refuse any fault that only this kind of network can have."""

    def briefly(self) -> contextlib.AbstractContextManager[None]:
        """A block for a few small calls, which are not worth sharing among threads."""
        return contextlib.nullcontext()

    def translation(self) -> Any:
        """A network in JAX, with `apply` and `params()`, that may turn out to be the same."""
        return None
