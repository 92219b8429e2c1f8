"""A Nature encoder on a CPU, redone only where the picture changed.

A convolution's output depends on one patch of its input, and most patches of an Atari screen are
the same as a step ago. Nothing is approximated and no error builds up, since each output is either
kept or computed afresh. The number of patches differs at every step, which suits NumPy and not a
compiled function.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from jaxrl.agents.networks.encoders import BLOCK, kernel_over_blocks
from jaxrl.rollout.products import Product

Layer = Mapping[str, np.ndarray]  # Its kernel, and its bias if it has one.


class Tower:
    """A Nature encoder and linear heads, with the latest activations of each lane."""

    def __init__(
        self,
        encoder: Mapping[str, Layer],
        heads: Sequence[Layer],
        shape: tuple[int, ...],
        scale: Callable[..., np.ndarray],
        statistics: Sequence[np.ndarray] = (),
    ) -> None:
        """`shape` is [N, C, H, W]. `scale` takes pixels, and each [C, H, W] statistic at them."""
        num_lanes, channels, height, width = shape
        rows, columns = height // BLOCK, width // BLOCK
        self._scale, self._crop = scale, np.s_[..., : BLOCK * rows, : BLOCK * columns]
        self._statistics = [
            self._cells(each[None])[0].transpose(1, 3, 0, 2, 4).reshape(rows, columns, -1)
            for each in statistics
        ]

        # A word is the four pixels in one row of a block.
        self._seen = np.zeros((num_lanes, channels, rows, BLOCK, columns), np.uint32)
        self._unseen = np.ones(num_lanes, bool)
        self._blocks = np.zeros((num_lanes, rows, columns, channels * BLOCK**2), np.float32)
        first, second, third = (encoder[f"conv{number}"] for number in (1, 2, 3))
        self._layers = [_Conv(self._blocks, kernel_over_blocks(first["kernel"]), first["bias"], 1)]
        for layer, stride in ((second, 2), (third, 1)):
            self._layers.append(_Conv(self._layers[-1].outputs, **layer, stride=stride))
        self._features = self._layers[-1].outputs.reshape(num_lanes, -1)
        self._dense = _side_by_side(encoder["dense"])
        self._heads = _side_by_side(*heads)

    def __call__(self, observations: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        """Every head's outputs for `lanes`, which are in increasing order."""
        changed = self._read(observations[: lanes[-1] + 1])
        for layer in self._layers:
            changed = layer.update(changed)
        return self._heads(np.maximum(self._dense(self._features, lanes), 0), np.arange(len(lanes)))

    def _read(self, observations: np.ndarray) -> np.ndarray:
        """Scale the blocks of pixels that changed, and say which they are: [N, rows, columns]."""
        count = len(observations)
        words = self._cells(observations).view(np.uint32)[..., 0]
        changed = (words != self._seen[:count]).any(axis=1).any(axis=2)
        changed[self._unseen[:count]] = True
        self._unseen[:count] = False

        lane, row, column = np.nonzero(changed)
        self._seen[lane, :, row, :, column] = new = words[lane, :, row, :, column]
        pixels = np.ascontiguousarray(new).view(np.uint8).reshape(-1, self._blocks.shape[3])
        statistics = (each[row, column] for each in self._statistics)
        self._blocks[lane, row, column] = self._scale(pixels, *statistics)
        return changed

    def _cells(self, images: np.ndarray) -> np.ndarray:
        """[N, C, H, W] as [N, C, rows, BLOCK, columns, BLOCK]."""
        cropped = images[self._crop]
        return cropped.reshape(*images.shape[:2], -1, BLOCK, cropped.shape[3] // BLOCK, BLOCK)


def _side_by_side(*layers: Layer) -> Product:
    """Dense layers that read the same input, as one."""
    biases = [layer.get("bias", np.zeros_like(layer["kernel"][0])) for layer in layers]
    return Product(np.hstack([layer["kernel"] for layer in layers]), np.hstack(biases))


class _Conv:
    """An unpadded convolution and ReLU from `inputs`, [N, H, W, C], to `outputs`."""

    def __init__(
        self, inputs: np.ndarray, kernel: np.ndarray, bias: np.ndarray, stride: int
    ) -> None:
        self._size, self._stride = len(kernel), stride
        self._product = Product(kernel.reshape(-1, len(bias)), bias)
        lanes, height, width, channels = inputs.shape
        rows, columns = ((side - self._size) // stride + 1 for side in (height, width))
        self.outputs = np.zeros((lanes, rows, columns, len(bias)), np.float32)
        lane, down, across, item = inputs.strides
        self._patches = as_strided(
            inputs,
            (lanes, rows, columns, self._size, self._size * channels),
            (lane, stride * down, stride * across, down, item),
        )

    def update(self, changed: np.ndarray) -> np.ndarray:
        """Given which inputs changed, [N, H, W], redo the outputs that see them, and say which."""
        for _ in range(2):
            changed = self._spread(changed).swapaxes(1, 2)
        if len(found := np.flatnonzero(changed)):
            sums = self._product(self._patches, *np.unravel_index(found, changed.shape))
            self.outputs.reshape(-1, sums.shape[1])[found] = np.maximum(sums, 0, out=sums)
        return changed

    def _spread(self, changed: np.ndarray) -> np.ndarray:
        """Along axis 1, whether each of the kernel's positions covers a change."""
        last = changed.shape[1] - self._size
        covered = changed[:, : last + 1 : self._stride]
        for offset in range(1, self._size):
            covered = covered | changed[:, offset : offset + last + 1 : self._stride]
        return covered
