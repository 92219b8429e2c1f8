"""Sending frame stacks to a device, which has all but the newest frame already.

The device keeps each game's planes in slots. A step overwrites the slots that are no longer needed,
and says which slot each plane of the stack is in.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxrl import native


class Parcel(NamedTuple):
    """Always of one size, so that nothing is compiled twice."""

    planes: np.ndarray  # uint8 [K, H, W]
    places: np.ndarray  # int32 [K]: the slot of each, or a number past the last slot.


class Sender:
    """The host's copy of the slots, uint8 [N × C, H, W], which start as zeros.

    It compares bytes, so it is right whatever the recipe, and whichever games were stepped, reset
    or restored.
    """

    def __init__(self, shape: tuple[int, ...], new_planes: int = 1) -> None:
        """For stacks of shape [N, C, H, W], to each of which a step usually adds `new_planes`."""
        games, depth, *size = shape
        self.slots = np.zeros((games * depth, *size), np.uint8)
        self.sources = np.arange(games * depth, dtype=np.int32).reshape(games, depth)
        spare = max(2, math.ceil(games / 8))  # For games that start again.
        self.parcel_size = min((games + spare) * new_planes, games * depth)
        self._parcel = np.zeros((self.parcel_size, *size), np.uint8)
        self._unsent = np.zeros(0, np.int32)

    def take(self, stacks: np.ndarray, *, resend: bool = False) -> Parcel:
        """Put these stacks in the slots, and give the first parcel, whose planes the next reuses.

        With `resend`, the device's slots are not trusted.
        """
        room = self.parcel_size
        written = np.full(len(self.slots), len(self.slots), np.int32)
        if (extension := native.extension()) is None:
            self.slots[:] = stacks.reshape(self.slots.shape)
        else:
            count = extension.place_planes(stacks, self.slots, self.sources, written, self._parcel)
            if not resend:
                self._unsent = written[room:count]
                return Parcel(self._parcel, written[:room])
        self._unsent = np.arange(len(self.slots), dtype=np.int32)
        return self.next_parcel()

    @property
    def has_more(self) -> bool:
        """Whether the device still lacks some planes. One parcel is usually enough."""
        return len(self._unsent) > 0

    def next_parcel(self) -> Parcel:
        now, self._unsent = self._unsent[: self.parcel_size], self._unsent[self.parcel_size :]
        places = np.full(self.parcel_size, len(self.slots), np.int32)
        places[: len(now)] = now
        return Parcel(self.slots.take(places, axis=0, mode="clip"), places)


def stored(slots: jax.Array, parcel: Parcel) -> jax.Array:
    """The device's slots, after a parcel."""
    return slots.at[parcel.places].set(parcel.planes, mode="drop", wrap_negative_indices=False)


def stacked(slots: jax.Array, sources: jax.Array) -> jax.Array:
    """The stacks, uint8 [N, C, H, W]."""
    return slots.at[sources].get(mode="clip", wrap_negative_indices=False)
