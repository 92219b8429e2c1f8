"""A Nature trunk's convolutions, redone only where the picture changed.

A convolution's output depends on one patch of its input, and most patches of an Atari screen are
the same as a step ago: in Pong, 93%, 75% and 50% in the three layers. Nothing is approximated and
no error builds up, since each output is either kept or computed afresh. The number of patches
differs at every step, which suits NumPy and not a compiled function.
"""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import as_strided

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import BLOCK, Nature, kernel_over_blocks
from jaxrl.agents.prediction import Prediction

# BLAS orders its sums by a product's shape and by the place in it. With 16 patches on the right,
# OpenBLAS treats all alike under AVX2 and AVX-512, so no patch's last bits depend on the others.
_PATCHES_PER_PRODUCT = 16


def supports(agent: Agent) -> bool:
    network = agent.network
    return (
        type(network) is ActorCritic
        and type(network.encoder) is Nature
        and all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(agent.params))
    )


def towers(agent: Agent, *, values: bool) -> tuple[str, ...]:
    """The names of the towers that must run."""
    return ("policy_net", "value_net") if values and agent.network.dual else ("policy_net",)


def apply_after_convolutions(
    agent: Agent, params: Any, features: Mapping[str, jax.Array], carry: Any
) -> tuple[Prediction, Any]:
    """`agent.apply`, with each tower's dense layer reading `features`. XLA drops what is unused."""
    inputs = {(tower, "encoder", "dense"): x for tower, x in features.items()}

    def replace(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        given = inputs.get(context.module.path) if context.method_name == "__call__" else None
        return method(*args, **kwargs) if given is None else method(given)

    blank = jnp.zeros((len(features["policy_net"]), *agent.observation_shape), np.uint8)
    with nn.intercept_methods(replace):
        return agent.apply(params, blank, carry)


class Trunk:
    """One tower's convolutions, with the latest activations of each lane."""

    def __init__(self, agent: Agent, tower: str, num_lanes: int) -> None:
        params = jax.device_get(agent.params)
        channels, height, width = agent.observation_shape
        rows, columns = height // BLOCK, width // BLOCK
        self._network, self._crop = agent.network, np.s_[..., : BLOCK * rows, : BLOCK * columns]
        self._statistics = []
        if agent.network.normalise:
            for name in ("mean", "var"):
                cells = self._cells(params["statistics"][name][None])[0]
                self._statistics.append(cells.transpose(1, 3, 0, 2, 4).reshape(rows, columns, -1))

        # A word is the four pixels in one row of a block.
        self._seen = np.zeros((num_lanes, channels, rows, BLOCK, columns), np.uint32)
        self._unseen = np.ones(num_lanes, bool)
        self._blocks = np.zeros((num_lanes, rows, columns, channels * BLOCK**2), np.float32)
        first, second, third = (params["params"][tower]["encoder"][f"conv{n}"] for n in (1, 2, 3))
        self._layers = [_Layer(self._blocks, kernel_over_blocks(first["kernel"]), first["bias"], 1)]
        for layer, stride in ((second, 2), (third, 1)):
            self._layers.append(_Layer(self._layers[-1].outputs, **layer, stride=stride))

    def features(self, observations: np.ndarray, count: int) -> np.ndarray:
        """The dense layer's input for every lane. The first `count` rows are brought up to date."""
        words = self._cells(observations[:count]).view(np.uint32)[..., 0]
        changed = (words != self._seen[:count]).any(axis=1).any(axis=2)
        changed[self._unseen[:count]] = True
        self._unseen[:count] = False

        lane, row, column = np.nonzero(changed)
        self._seen[lane, :, row, :, column] = new = words[lane, :, row, :, column]
        pixels = np.ascontiguousarray(new).view(np.uint8).reshape(-1, self._blocks.shape[3])
        x = self._network.scale(pixels)
        if self._statistics:
            mean, var = (each[row, column] for each in self._statistics)
            x = self._network.standardise(x, mean, var, np)
        self._blocks[lane, row, column] = x

        for layer in self._layers:
            changed = layer.update(changed)
        return self._layers[-1].outputs.reshape(len(self._seen), -1)

    def _cells(self, images: np.ndarray) -> np.ndarray:
        """[N, C, H, W] as [N, C, rows, BLOCK, columns, BLOCK]."""
        cropped = images[self._crop]
        return cropped.reshape(*images.shape[:2], -1, BLOCK, cropped.shape[3] // BLOCK, BLOCK)


class _Layer:
    """An unpadded convolution and ReLU from `inputs`, [N, H, W, C], to `outputs`."""

    def __init__(
        self, inputs: np.ndarray, kernel: np.ndarray, bias: np.ndarray, stride: int
    ) -> None:
        self._size, self._stride, self._bias = len(kernel), stride, bias
        self._weights = np.ascontiguousarray(kernel.reshape(-1, len(bias)).T)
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
        found = np.flatnonzero(changed)
        if len(found):
            spare = np.full(-len(found) % _PATCHES_PER_PRODUCT, found[0])
            where = np.unravel_index(np.concatenate([found, spare]), changed.shape)
            patches = self._patches[where].reshape(-1, _PATCHES_PER_PRODUCT, self._weights.shape[1])
            sums = (self._weights @ patches.swapaxes(1, 2)).swapaxes(1, 2)
            sums = sums.reshape(-1, len(self._bias))[: len(found)]
            sums += self._bias
            self.outputs.reshape(-1, len(self._bias))[found] = np.maximum(sums, 0, out=sums)
        return changed

    def _spread(self, changed: np.ndarray) -> np.ndarray:
        """Along axis 1, whether each of the kernel's positions covers a change."""
        last = changed.shape[1] - self._size
        covered = changed[:, : last + 1 : self._stride]
        for offset in range(1, self._size):
            covered = covered | changed[:, offset : offset + last + 1 : self._stride]
        return covered
