"""Sending frame stacks to a device, which has all but the newest frame already."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl import native


class Update(NamedTuple):
    """From one batch of stacks, uint8 [N, C, H, W], to the next."""

    planes: np.ndarray  # uint8 [K, H, W]: those that the device lacks.
    sources: np.ndarray  # int32 [N, C]: indices into the N × C old planes and then the new ones.


class Sender:
    """Keeps a copy of the stacks that a device holds, which start as zeros.

    It compares bytes, so it is right whatever the recipe, and whichever games were stepped, reset
    or restored.
    """

    def __init__(self, shape: tuple[int, ...], new_planes: int = 1) -> None:
        """Each step usually adds `new_planes` to a stack."""
        self._held = np.zeros(shape, np.uint8)
        spare = max(2, math.ceil(shape[0] / 4))  # For games that start again.
        room = min((shape[0] + spare) * new_planes, shape[0] * shape[1])
        self.planes_shape, self.sources_shape = (room, *shape[2:]), shape[:2]

    def update(self, stacks: np.ndarray) -> Update | None:
        """How to get from the last stacks to these, or None if they have to be sent whole."""
        if (extension := native.extension()) is None:
            return None
        update = Update(
            np.empty(self.planes_shape, np.uint8), np.empty(self.sources_shape, np.int32)
        )
        count = extension.pack_planes(self._held, stacks, *update)
        return update if count <= len(update.planes) else None


def updated(stacks: jax.Array, update: Update) -> jax.Array:
    """The next stacks, on the device."""
    old = stacks.reshape(update.sources.size, -1)
    new = jnp.asarray(update.planes).reshape(len(update.planes), -1)
    planes = jnp.where(
        (update.sources < len(old))[..., None],
        old.at[update.sources].get(mode="clip"),
        new.at[update.sources - len(old)].get(mode="clip", wrap_negative_indices=False),
    )
    return planes.reshape(stacks.shape)
