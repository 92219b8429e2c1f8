"""A trunk and its gradient on a CPU, multiplying each distinct patch of a minibatch once.

native/gradients/trunk.h describes the method. Here are its tables, and the calls that run it.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.cores import usable_cores
from jaxrl.rollout.reuse.kernel import registered

MAX_DEPTH = 64  # As in native/gradients/trunk.h.
CHANNELS = (16, 32, 64)  # What a convolution may have.
_WORD_BYTES = 4
_PANEL = 16


class Window(NamedTuple):
    """Of a square convolution with no padding."""

    side: int
    stride: int
    block: int = 1  # Its weights list the taps in square blocks of this side.

    def over(self, grid: np.ndarray) -> np.ndarray:
        """[H, W] as [h, w, taps]."""
        windows = np.lib.stride_tricks.sliding_window_view(grid, (self.side, self.side))
        windows, blocks = windows[:: self.stride, :: self.stride], self.side // self.block
        taps = windows.reshape(*windows.shape[:2], blocks, self.block, blocks, self.block)
        return taps.swapaxes(3, 4).reshape(*windows.shape[:2], -1)


class Weights(NamedTuple):
    """Of one layer. The first one's kernel is in the order [C, side, side, outputs]."""

    kernel: jax.Array  # [..., outputs]
    bias: jax.Array


class Scaling(NamedTuple):
    """A pixel becomes (byte - centre) * gain. Both are numbers, or both are pictures."""

    centre: Any
    gain: Any


class Numbered(NamedTuple):
    """A rollout, with equal numbers for its equal patches."""

    pictures: jax.Array  # [T, N, C, H, W] uint8
    scaling: Scaling  # With a row for each patch of a picture, or one row for all.
    numbers: tuple[jax.Array, ...]  # [T N, inputs] for each layer.


class _Tables(NamedTuple):
    num_planes: int  # Groups of channels. The first layer has a tap for each.
    pixels: np.ndarray  # [patches, depth]: where a patch's pixels lie in a plane.
    windows: list[np.ndarray]  # [sites, taps] for each layer: the inputs that each site reads.

    @property
    def words(self) -> np.ndarray:
        return self.pixels[:, ::_WORD_BYTES]


@dataclasses.dataclass(frozen=True)
class Trunk:
    """Convolutions, each with a ReLU, and a dense layer that reads them in H, W, C order."""

    convolutions: tuple[Window, ...]  # The first one's side is 4 or 8.
    limit: float = math.inf  # Scaled pixels are clipped to this, on both sides.
    threads: int = dataclasses.field(default_factory=usable_cores)

    def number(self, pictures: jax.Array, scaling: Scaling) -> Numbered:
        """Do once what all the minibatches of a rollout [T, N, C, H, W] need."""
        return Numbered(pictures, *self._number(pictures, scaling))

    def features(
        self, weights: Sequence[Weights], rollout: Numbered, samples: jax.Array
    ) -> jax.Array:
        """The dense layer's outputs [B, D], for `samples` [B], which count through T and N.

        It can be differentiated once, in reverse, with respect to `weights`.
        """
        *convolutions, dense = weights
        width = len(dense.bias)
        spare = (0, -width % _PANEL)
        dense = Weights(jnp.pad(dense.kernel, [(0, 0), spare]), jnp.pad(dense.bias, spare))
        windows = self._tables(rollout.pictures).windows
        by_tap = [
            Weights(kernel.reshape(table.shape[1], -1, len(bias)), bias)
            for (kernel, bias), table in zip([*convolutions, dense], windows, strict=True)
        ]
        return _features(self, by_tap, rollout, samples)[:, :width]

    @functools.partial(jax.jit, static_argnums=0)
    def _number(self, pictures: jax.Array, scaling: Scaling) -> tuple[Scaling, Any]:
        chex.assert_type(pictures, jnp.uint8)
        (steps, games), tables = pictures.shape[:2], self._tables(pictures)
        by_position = jnp.ndim(scaling.gain) > 0

        def number(source: jax.Array, num_planes: int, words: np.ndarray) -> jax.Array:
            result = jax.ShapeDtypeStruct((steps * games, num_planes * len(words)), np.int32)
            call = jax.ffi.ffi_call(registered("patches_number"), result)
            planes = source.reshape(steps, games, num_planes, -1)
            return call(planes, words, by_position=by_position, threads=np.int32(self.threads))

        def by_patch(values: jax.Array) -> jax.Array:
            values, depth = jnp.asarray(values, np.float32), tables.pixels.shape[1]
            if not by_position:
                return jnp.full((1, depth), values)
            return values.reshape(tables.num_planes, -1)[:, tables.pixels].reshape(-1, depth)

        numbers = [number(pictures, tables.num_planes, tables.words)]
        for windows in tables.windows[:-1]:
            numbers.append(number(numbers[-1], 1, windows * _WORD_BYTES))
        return Scaling(*map(by_patch, scaling)), tuple(numbers)

    def _tables(self, pictures: jax.Array) -> _Tables:
        (channels, height, width), (first, *others) = pictures.shape[2:], self.convolutions
        fit = range(1, MAX_DEPTH // first.side**2 + 1)
        per_plane = max(count for count in fit if channels % count == 0)
        plane = _counting(per_plane, height, width)
        pixels = np.concatenate([first.over(channel) for channel in plane], axis=-1)
        windows = [np.moveaxis(_counting(channels // per_plane, *pixels.shape[:2]), 0, -1)]
        for window in others:
            windows.append(window.over(_counting(*windows[-1].shape[:2])))
        windows.append(_counting(1, 1, math.prod(windows[-1].shape[:2])))
        pixels, *windows = (table.reshape(-1, table.shape[-1]) for table in (pixels, *windows))
        return _Tables(channels // per_plane, pixels, windows)

    def _call(
        self, name: str, results: Any, *first: jax.Array, weights: list[Weights], rollout: Numbered
    ) -> Any:
        tables = self._tables(rollout.pictures)
        arrays = [jax.lax.collapse(rollout.pictures, 0, 2), tables.words, *rollout.scaling]
        for numbers, windows, layer in zip(rollout.numbers, tables.windows, weights, strict=True):
            arrays += [numbers, windows, *layer]
        call = jax.ffi.ffi_call(registered(name), results)
        return call(*first, *arrays, limit=np.float32(self.limit), threads=np.int32(self.threads))


def _counting(*shape: int) -> np.ndarray:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _features(
    trunk: Trunk, weights: list[Weights], rollout: Numbered, samples: jax.Array
) -> jax.Array:
    return _forward(trunk, weights, rollout, samples)[0]


def _forward(
    trunk: Trunk, weights: list[Weights], rollout: Numbered, samples: jax.Array
) -> tuple[jax.Array, Any]:
    shapes = (
        jax.ShapeDtypeStruct((len(samples), len(weights[-1].bias)), np.float32),
        jax.ShapeDtypeStruct((), np.uint32),
    )
    features, ticket = trunk._call(
        "patches_forward", shapes, samples, weights=weights, rollout=rollout
    )
    return features, (ticket, weights, rollout, samples)


def _backward(trunk: Trunk, kept: Any, of_features: jax.Array) -> tuple[list[Weights], None, None]:
    ticket, weights, rollout, samples = kept
    leaves, tree = jax.tree.flatten(weights)
    shapes = [jax.ShapeDtypeStruct(leaf.shape, np.float32) for leaf in leaves]
    gradients = trunk._call(
        "patches_backward", shapes, ticket, of_features, samples, weights=weights, rollout=rollout
    )
    return jax.tree.unflatten(tree, gradients), None, None


_features.defvjp(_forward, _backward)
