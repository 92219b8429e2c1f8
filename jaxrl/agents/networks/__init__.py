"""Every Flax module that a checkpoint can describe.

A module is saveable if its class is defined in this package and its fields are numbers, text,
tuples of those, or other saveable modules. A checkpoint names classes as `file.Class` and stores
their fields, so neither may be renamed; a new field needs a default that keeps old behaviour.
"""

from typing import Any

import flax.linen as nn


class Network(nn.Module):
    """A whole agent's network: `__call__(observations, carry) -> (Prediction, carry)`."""

    @nn.nowrap
    def initial_carry(self, batch_size: int) -> Any:
        """The carry at an episode's start: a pytree of [batch_size, ...] arrays."""
        return ()
