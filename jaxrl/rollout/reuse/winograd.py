"""The tables and weights of native/network/winograd.h, for the layers that gain by it."""

from typing import NamedTuple

import numpy as np

from jaxrl.lanes import aligned_zeros
from jaxrl.rollout.reuse.layers import PADDING, PIECE, Layer

_SIDE, _CELLS = 3, 5  # A tile's side in sites, and that of the square of cells that it reads.
# Tiles take time to mix their cells, and that leaves no zeros to skip.
_LEAST_SAVING = 2.2
_KERNEL_TRANSFORM = np.array([[3, 0, 0], [-3, -3, -3], [-1, 1, -1], [1, 2, 4], [0, 0, 6]]) / 6


class Tiles(NamedTuple):
    patches: np.ndarray  # [tiles, 25, channels]: positions in the source.
    sites: np.ndarray  # [tiles, 9], with PADDING past an edge.
    of_site: np.ndarray  # [sites, 1]


def tiles_of(layer: Layer) -> Tiles | None:
    """None if the layer cannot be computed in tiles, or is quicker without."""
    plain_input = layer.source.dtype == np.float32 and all(each.is_relu for each in layer.before)
    if not (layer.is_3x3 and plain_input):
        return None
    count, height, width, _ = layer.shape
    rows, columns = -(-height // _SIDE), -(-width // _SIDE)
    windows = layer.patches.reshape(count, height, width, 3, 3, -1)
    depth, saving = windows.shape[-1], 9 * height * width / (_CELLS**2 * rows * columns)
    in_runs = (np.diff(windows) == (windows[..., 1:] != PADDING)).all()
    if depth % PIECE or saving < _LEAST_SAVING or not in_runs:
        return None

    cells = np.full((count, _SIDE * rows + 2, _SIDE * columns + 2, depth), PADDING, np.int32)
    for i, j in np.ndindex(3, 3):
        cells[:, i : i + height, j : j + width] = windows[:, :, :, i, j]
    patches = np.lib.stride_tricks.sliding_window_view(cells, (_CELLS, _CELLS), (1, 2))
    patches = np.moveaxis(patches[:, ::_SIDE, ::_SIDE], 3, -1).reshape(-1, _CELLS**2, depth)
    sites: np.ndarray = np.full((count, _SIDE * rows, _SIDE * columns), PADDING, np.int32)
    sites[:, :height, :width] = np.arange(len(layer.patches)).reshape(count, height, width)
    sites = sites.reshape(count, rows, _SIDE, columns, _SIDE).swapaxes(2, 3).reshape(-1, _SIDE**2)
    of_site = np.empty((len(layer.patches), 1), np.int32)
    of_site[sites[sites != PADDING], 0] = np.nonzero(sites != PADDING)[0]
    return Tiles(patches, sites, of_site)


def matrices(kernel: np.ndarray, width: int) -> np.ndarray:
    """[3, 3, C, F] as [panels, 25, C, PIECE], with F filled up to `width`."""
    both_axes = np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM)
    kernel = np.pad(kernel, [(0, 0)] * 3 + [(0, width - kernel.shape[3])])
    with np.errstate(invalid="ignore", over="ignore"):  # Broken weights give NaN, as they must.
        panels = (both_axes @ kernel.reshape(9, -1)).reshape(_CELLS**2, kernel.shape[2], -1, PIECE)
        out = aligned_zeros((width // PIECE, _CELLS**2, kernel.shape[2], PIECE), np.float32)
        out[:] = np.moveaxis(panels, 2, 0)
    return out
