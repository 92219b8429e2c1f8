"""The tables and weights of native/network/winograd.h, for the layers that gain by it."""

from typing import NamedTuple

import numpy as np

from jaxrl.lanes import aligned_zeros
from jaxrl.rollout.reuse.layers import PADDING, PIECE, Layer

# Tiles mix their cells, so no zeros are left to skip, and that alone saves nearly this much.
_LEAST_SAVING = 1.8
_KERNEL_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2


class Tiles(NamedTuple):
    patches: np.ndarray  # [tiles, 16, channels]: positions in the source.
    sites: np.ndarray  # [tiles, 4], with PADDING past an edge.
    of_site: np.ndarray  # [sites, 1]


def tiles_of(layer: Layer) -> Tiles | None:
    """None if the layer cannot be computed in tiles, or is quicker without."""
    plain_input = layer.source.dtype == np.float32 and all(each.is_relu for each in layer.before)
    if not (layer.is_3x3 and plain_input):
        return None
    count, height, width, _ = layer.shape
    rows, columns = -(-height // 2), -(-width // 2)
    windows = layer.patches.reshape(count, height, width, 3, 3, -1)
    depth, saving = windows.shape[-1], 9 * height * width / (16 * rows * columns)
    in_runs = (np.diff(windows) == (windows[..., 1:] != PADDING)).all()
    if depth % PIECE or saving < _LEAST_SAVING or not in_runs:
        return None

    cells = np.full((count, 2 * rows + 2, 2 * columns + 2, depth), PADDING, np.int32)
    for i, j in np.ndindex(3, 3):
        cells[:, i : i + height, j : j + width] = windows[:, :, :, i, j]
    patches = np.lib.stride_tricks.sliding_window_view(cells, (4, 4), (1, 2))[:, ::2, ::2]
    sites = np.full((count, 2 * rows, 2 * columns), PADDING, np.int32)
    sites[:, :height, :width] = np.arange(len(layer.patches)).reshape(count, height, width)
    sites = sites.reshape(count, rows, 2, columns, 2).swapaxes(2, 3).reshape(-1, 4)
    of_site = np.empty((len(layer.patches), 1), np.int32)
    of_site[sites[sites != PADDING], 0] = np.nonzero(sites != PADDING)[0]
    return Tiles(np.moveaxis(patches, 3, -1).reshape(-1, 16, depth), sites, of_site)


def matrices(kernel: np.ndarray, width: int) -> np.ndarray:
    """[3, 3, C, F] as [panels, 16, C, PIECE], with F filled up to `width`."""
    both_axes = np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM)
    kernel = np.pad(kernel, [(0, 0)] * 3 + [(0, width - kernel.shape[3])])
    with np.errstate(invalid="ignore", over="ignore"):  # Broken weights give NaN, as they must.
        panels = (both_axes @ kernel.reshape(9, -1)).reshape(16, kernel.shape[2], -1, PIECE)
        out = aligned_zeros((width // PIECE, 16, kernel.shape[2], PIECE), np.float32)
        out[:] = np.moveaxis(panels, 2, 0)
    return out
