"""Torch's layer layouts as Flax's."""

import itertools
from collections.abc import Mapping

import numpy as np

from jaxrl.errors import require

Layer = dict[str, np.ndarray]


class TorchLayers:
    """The layers under one prefix of a state dict."""

    def __init__(self, state: Mapping[str, np.ndarray], prefix: str = "") -> None:
        self._state, self._prefix = state, prefix

    def __contains__(self, layer: str) -> bool:
        return f"{self._prefix}{layer}.weight" in self._state

    def under(self, prefix: str) -> "TorchLayers":
        return TorchLayers(self._state, self._prefix + prefix)

    def tensor(self, name: str, rank: int) -> np.ndarray:
        key = self._prefix + name
        require(key in self._state, f"it lacks the weights {key}")
        tensor = self._state[key]
        require(tensor.ndim == rank and tensor.size, f"{key} has the wrong shape, {tensor.shape}")
        return tensor.astype(np.float32, copy=False)

    def conv(self, layer: str) -> Layer:
        return self._with_bias(layer, self.tensor(f"{layer}.weight", 4).transpose(2, 3, 1, 0))

    def dense(self, layer: str, *, after_channels: int = 1) -> Layer:
        """`after_channels` is the channel count of the convolution that feeds it, if one does."""
        return self._with_bias(
            layer, dense_kernel(self.tensor(f"{layer}.weight", 2), after_channels)
        )

    def nature(self, *names: str) -> dict[str, Layer]:
        """The parameters of `encoders.Nature`, from its three convolutions and dense layer."""
        convs = {f"conv{n}": self.conv(name) for n, name in enumerate(names[:3], 1)}
        return convs | {"dense": self.dense(names[3], after_channels=width(convs["conv3"]))}

    def sequence(self) -> list[Layer]:
        """The dense layers of a `Sequential` that has an activation after each."""
        names = itertools.takewhile(self.__contains__, map(str, itertools.count(0, 2)))
        return [self.dense(name) for name in names]

    def lstm(self) -> dict[str, Layer]:
        """The parameters of `recurrent.Lstm`, from those of torch's `LSTM`."""
        found: dict[str, Layer] = {}
        while not found or f"{self._prefix}weight_ih_l{len(found)}" in self._state:
            names = [f"{part}_l{len(found)}" for part in ("ih", "hh")]
            found[f"gates{len(found)}"] = {
                "kernel": np.vstack([self.tensor(f"weight_{name}", 2).T for name in names]),
                "bias": np.add(*(self.tensor(f"bias_{name}", 1) for name in names)),
            }
        return found

    def gru(self, suffix: str = "", *, after_channels: int = 1) -> dict[str, Layer]:
        """The parameters of Flax's `GRUCell`. Torch stacks three gates, with two biases each."""
        inputs = np.split(dense_kernel(self.tensor(f"weight_ih{suffix}", 2), after_channels), 3, 1)
        hidden = np.split(dense_kernel(self.tensor(f"weight_hh{suffix}", 2)), 3, 1)
        input_bias = np.split(self.tensor(f"bias_ih{suffix}", 1), 3)
        hidden_bias = np.split(self.tensor(f"bias_hh{suffix}", 1), 3)
        return {
            "ir": {"kernel": inputs[0], "bias": input_bias[0] + hidden_bias[0]},
            "iz": {"kernel": inputs[1], "bias": input_bias[1] + hidden_bias[1]},
            "in": {"kernel": inputs[2], "bias": input_bias[2]},
            "hr": {"kernel": hidden[0]},
            "hz": {"kernel": hidden[1]},
            "hn": {"kernel": hidden[2], "bias": hidden_bias[2]},
        }

    def _with_bias(self, layer: str, kernel: np.ndarray) -> Layer:
        found = {"kernel": np.ascontiguousarray(kernel)}
        if f"{self._prefix}{layer}.bias" in self._state:
            found["bias"] = self.tensor(f"{layer}.bias", 1)
        return found


def dense_kernel(weight: np.ndarray, channels: int = 1) -> np.ndarray:
    """Torch's [out, in] as Flax's [in, out]. Torch flattens C, H, W and Flax flattens H, W, C."""
    outputs, inputs = weight.shape
    require(inputs % channels == 0, f"{inputs} inputs cannot come from {channels} channels")
    return weight.reshape(outputs, channels, -1).transpose(2, 1, 0).reshape(inputs, outputs)


def width(layer: Layer) -> int:
    """A layer's number of output features."""
    return layer["kernel"].shape[-1]
