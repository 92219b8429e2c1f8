"""Layers in the form that native/network/layer.h describes, and the calls that run them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl import native
from jaxrl.lanes import aligned_zeros
from jaxrl.rollout.jaxprs import Atom
from jaxrl.rollout.reuse import winograd
from jaxrl.rollout.reuse.layers import PADDING, PIECE, Input, Layer, round_up
from jaxrl.rollout.reuse.programs import Program

_CHUNK = _LINE_BYTES = 64
_READERS_AT_ONCE = 4


class Updated(NamedTuple):
    buffer: jax.Array  # [B, buffer_size]
    changes: jax.Array  # [B, 1 + cells]: how many cells changed, then which.


def buffer_size(node: Input | Layer) -> int:
    """Its numbers in whole cache lines, a line of zeros, and a line for the kernel's own use."""
    line = _LINE_BYTES // node.dtype.itemsize
    return round_up(node.size, line) + 2 * line


def watch(
    node: Input, seen: jax.Array, previous: jax.Array, values: jax.Array, active: jax.Array
) -> Updated:
    """Take in the new `values` of the active lanes, once `previous` has been computed."""
    call = _call("network_watch", node, seen)
    return Updated(*call(seen, previous, values.reshape(len(seen), -1), active))


def outputs_of(layer: Layer, buffer: jax.Array) -> jax.Array:
    """The array that the traced function has."""
    sites = buffer[:, : layer.size].reshape(-1, *layer.shape[1:-1], layer.cell_size)
    return sites[..., : layer.shape[-1]].transpose(layer.axes)


class CompiledLayer:
    def __init__(self, layer: Layer) -> None:
        self._layer, patches = layer, layer.patches
        self._tiles = winograd.tiles_of(layer)
        self._order = np.arange(patches.shape[1])
        if self._tiles is not None:
            patches = self._tiles.patches.reshape(len(self._tiles.sites), -1)
            columns = np.arange(0, patches.shape[1], self._tiles.patches.shape[2])
        elif layer.kernel is None:
            columns = self._order[:: layer.shape[-1]]
        else:
            # In the order of the source, a patch is a few long runs.
            fullest = patches[(patches != PADDING).sum(axis=1).argmax()]
            self._order = np.argsort(fullest, kind="stable")
            patches = np.take(patches, self._order, axis=1)
            columns = _first_columns(patches)
        pieces = patches[:, columns]
        if self._tiles is None:
            pieces = np.where(pieces == PADDING, buffer_size(layer.source) - 2 * PIECE, pieces)
            of_tiles = (np.zeros((0, 0), np.int32),) * 2
        else:
            of_tiles = self._tiles.sites, self._tiles.of_site
        self.tables = _readers(patches, layer.source), pieces.astype(np.int32), *of_tiles

        self._program = Program(layer, self._order)
        self._attributes = {
            "patch_size": np.int32(patches.shape[1]),
            "num_channels": np.int32(layer.shape[-1]),
            "columns": columns.astype(np.int32),
            **self._program.attributes,
        }

    def pack(self, value_of: Callable[[Atom], Any]) -> tuple[Any, ...]:
        """The layer's weights, whether they are finite, and its operands, for the kernel."""
        layer, weights = self._layer, np.zeros((0, 0, 0, 0), np.float32)
        if layer.kernel is not None:
            kernel = np.asarray(value_of(layer.kernel)).transpose(layer.kernel_axes)
            if self._tiles is None:
                weights = _panels(kernel.reshape(-1, layer.shape[-1]), self._order, layer.cell_size)
            else:
                weights = winograd.matrices(kernel, layer.cell_size)
        return weights, np.isfinite(weights).all(), self._program.operands(value_of)

    def update(
        self, kept: jax.Array, previous: jax.Array, source: Updated, residual: Updated, arrays: Any
    ) -> Updated:
        """Run once `previous` has been computed. `arrays` are the tables, then `pack`'s."""
        call = _call("network_layer", self._layer, kept)
        return Updated(*call(kept, previous, *source, *residual, *arrays, **self._attributes))


def _call(name: str, node: Input | Layer, kept: jax.Array) -> Callable[..., Any]:
    changes = jax.ShapeDtypeStruct((len(kept), 1 + _num_cells(node)), np.int32)
    results = jax.ShapeDtypeStruct(kept.shape, kept.dtype), changes
    return jax.ffi.ffi_call(registered(name), results, input_output_aliases={0: 0})


@functools.cache
def registered(name: str) -> str:
    """Make the extension's handler `name` known to XLA, and give what `ffi_call` must call."""
    jax.ffi.register_ffi_target(f"jaxrl_{name}", getattr(native.extension(), name), platform="cpu")
    return f"jaxrl_{name}"


def _num_cells(node: Input | Layer) -> int:
    return -(-node.size // node.cell_size)


def _first_columns(patches: np.ndarray) -> np.ndarray:
    """Where pieces start. At each site, a piece is a run of the source, or all padding."""
    left, right = patches[:, :-1], patches[:, 1:]
    follows = (right == left + (left != PADDING)).all(axis=0).tolist()
    columns = [0]
    for column in range(1, patches.shape[1]):
        if not follows[column - 1] or column - columns[-1] == PIECE or column % _CHUNK == 0:
            columns.append(column)
    return np.array(columns)


def _readers(patches: np.ndarray, source: Input | Layer) -> np.ndarray:
    """[cells, most readers]: the sites that read each cell, and then the number of sites."""
    num_sites, cells = len(patches), patches // source.cell_size
    cells = cells[:, np.append(True, (cells[:, 1:] != cells[:, :-1]).any(axis=0))]
    pairs = np.sort((cells * np.int64(num_sites) + np.arange(num_sites)[:, None])[cells >= 0])
    cell, site = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], num_sites)
    place = np.arange(len(cell)) - np.searchsorted(cell, cell)
    most = round_up(place.max(initial=0) + 1, _READERS_AT_ONCE)
    readers = np.full((_num_cells(source), most), num_sites, np.int32)
    readers[cell, place] = site
    return readers


def _panels(matrix: np.ndarray, order: np.ndarray, width: int) -> np.ndarray:
    """`matrix[order]` as [chunks, panels, _CHUNK, panel], the order in which it is read."""
    panel = next(size for size in (64, 32, 16) if width % size == 0)
    if matrix.shape[1] < width:
        matrix = np.pad(matrix, [(0, 0), (0, width - matrix.shape[1])])
    rows = np.resize(order, round_up(len(order), _CHUNK)).reshape(-1, 1, _CHUNK)
    num_panels = width // panel
    rows = rows * num_panels + np.c_[:num_panels]
    out = aligned_zeros((*rows.shape, panel), np.float32)
    return np.take(matrix.reshape(-1, panel), rows, axis=0, out=out, mode="clip")
