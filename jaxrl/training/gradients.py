"""How a minibatch's gradient is computed: plainly, or in a form that suits a CPU."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl import native
from jaxrl.agents.networks import FLAX_FIELDS
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Nature
from jaxrl.agents.networks.small import Small
from jaxrl.training import patches, products
from jaxrl.training.patches import Scaling, Weights, Window


class Plain:
    """The network as it is."""

    def __init__(self, network: Any) -> None:
        self.network = network

    def suited_to(self, observations: jax.Array) -> "Plain":
        """This form, or one that is quicker on this rollout [T, N, ...]."""
        return self

    def arrange(self, params: Any, observations: jax.Array) -> tuple[Any, jax.Array]:
        """The variables, and a rollout's observations [T, N, ...], as `network` takes them."""
        return params, observations

    def mean(self, function: Callable[[jax.Array], Any], rows: jax.Array) -> Any:
        """`function(rows)`, which must be a pytree of means over the rows."""
        return function(rows)


class OnBlocks(Plain):
    """The same sums as matrix products, in XLA.

    Pixels are cut into blocks once a rollout, as bytes, and not in every gradient step as floats.
    Standardising treats each pixel alone, so it only needs its statistics cut in the same way.
    """

    def __init__(self, network: Any) -> None:
        kind = products.Small if isinstance(network.encoder, Small) else products.Nature
        super().__init__(network.clone(encoder=kind(**_fields(network.encoder))))

    def arrange(self, params: Any, observations: jax.Array) -> tuple[Any, jax.Array]:
        statistics = params.get("statistics", {})
        statistics, observations = _cut(self.network.encoder.cut, statistics, observations)
        return {**params, "statistics": statistics}, observations

    def mean(self, function: Callable[[jax.Array], Any], rows: jax.Array) -> Any:
        size = self.network.encoder.samples_in_cache
        return mean_over_parts(function, rows.reshape(-1, len(rows) if len(rows) % size else size))


class OnDistinctPatches(Plain):
    """The same sums in C++, without those that repeat.

    The rollout joins the variables, and the observations become the numbers of their samples.
    """

    _MOST_SAMPLES = 1024  # At once. If no two patches are equal, each takes 0.7 MB.
    # The small trunk's products are so few that finding the repeats pays only if there are many.
    _MOST_DISTINCT, _SAMPLES_TO_COUNT = 0.7, 128

    def __init__(self, network: Any) -> None:
        self._plain = network
        with jax.ensure_compile_time_eval():
            limit = (
                float(network.standardise(math.inf, 0.0, 1.0)) if network.normalise else math.inf
            )
        kind = _SmallOnPatches if isinstance(network.encoder, Small) else _NatureOnPatches
        encoder = kind(patches.Trunk(kind.convolutions, limit))
        changes: dict[str, Any] = {"encoder": encoder, "normalise": False}
        super().__init__(_OnSamples(**_fields(network) | changes))
        self._dense = OnBlocks(network) if isinstance(network.encoder, Small) else None

    def suited_to(self, observations: jax.Array) -> Plain:
        if self._dense is None:
            return self
        every = max(math.prod(observations.shape[:2]) // self._SAMPLES_TO_COUNT, 1)
        some = np.asarray(observations)[::every]
        numbers = np.asarray(self.network.encoder.trunk.number(some, Scaling(0.0, 1.0)).numbers[0])
        return self._dense if len(np.unique(numbers)) > self._MOST_DISTINCT * numbers.size else self

    def arrange(self, params: Any, observations: jax.Array) -> tuple[Any, jax.Array]:
        scaling = _scaling(self._plain, params.get("statistics"))
        rollout = {"encoder": {"rollout": self.network.encoder.trunk.number(observations, scaling)}}
        samples = jnp.arange(math.prod(observations.shape[:2]), dtype=jnp.int32)
        by_tower = dict.fromkeys(params["params"], rollout)
        return {**params, "patches": by_tower}, samples.reshape(observations.shape[:2])

    def mean(self, function: Callable[[jax.Array], Any], rows: jax.Array) -> Any:
        size = max(n for n in range(1, self._MOST_SAMPLES + 1) if len(rows) % n == 0)
        return mean_over_parts(function, rows.reshape(-1, size))


def mean_over_parts(function: Callable[[Any], Any], parts: Any) -> Any:
    """The mean of `function(part)` along the first axis of a pytree, one part after another."""
    first, count = jax.tree.map(lambda x: x[0], parts), len(jax.tree.leaves(parts)[0])
    if count == 1:
        return function(first)

    def add(total: Any, part: Any) -> tuple[Any, None]:
        return jax.tree.map(lambda t, x: t + x / count, total, function(part)), None

    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first)), parts)[
        0
    ]


def form_for(network: Any) -> Plain:
    """The quickest form that this network has on this machine."""
    encoder = network.encoder
    if jax.default_backend() != "cpu" or not isinstance(encoder, Nature | Small):
        return Plain(network)
    if native.extension() and set(encoder.channels) <= set(patches.CHANNELS):
        return OnDistinctPatches(network)
    return OnBlocks(network)


def _fields(module: nn.Module) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(module) if field.name not in FLAX_FIELDS]
    return {name: getattr(module, name) for name in names}


@functools.partial(jax.jit, static_argnums=0)
def _cut(
    blocks: Callable[..., jax.Array], statistics: Any, observations: jax.Array
) -> tuple[Any, jax.Array]:
    def as_words(pictures: jax.Array) -> jax.Array:  # Four bytes move as quickly as one.
        fours = pictures[..., : pictures.shape[-1] // 4 * 4].reshape(*pictures.shape[:-1], -1, 4)
        words = blocks(jax.lax.bitcast_convert_type(fours, jnp.uint32), patch_width=1)
        return jax.lax.collapse(jax.lax.bitcast_convert_type(words, jnp.uint8), -2)

    cut = jax.tree.map(lambda picture: blocks(picture[None])[0], statistics)
    return cut, jax.lax.map(as_words, observations)


@functools.partial(jax.jit, static_argnums=0)
def _scaling(network: ActorCritic, statistics: Any) -> Scaling:
    """What `network` does to a pixel, but for clipping."""
    black, white = network.scale(jnp.array([0, 255], jnp.uint8))
    step = (white - black) / 255
    if not network.normalise:
        return Scaling(-black / step, step)
    spread = jnp.sqrt(statistics["var"]) + network.normalise_epsilon
    return Scaling((statistics["mean"] - black) / step, step / spread)


class _OnSamples(ActorCritic):
    @nn.nowrap
    def scale(self, observations: Any) -> Any:
        return observations


class _OnPatches(nn.Module):
    trunk: patches.Trunk

    def weights(self, *names: str) -> list[Weights]:
        return [Weights(**self.get_variable("params", name)) for name in names]

    def features(self, weights: list[Weights], samples: jax.Array) -> jax.Array:
        return self.trunk.features(weights, self.get_variable("patches", "rollout"), samples)


class _NatureOnPatches(_OnPatches):
    convolutions = Window(8, 4), Window(4, 2), Window(3, 1)

    def __call__(self, samples: jax.Array) -> jax.Array:
        first, *others = self.weights("conv1", "conv2", "conv3", "dense")
        first = first._replace(kernel=jnp.moveaxis(first.kernel, 2, 0))
        return nn.relu(self.features([first, *others], samples))


class _SmallOnPatches(_OnPatches):
    convolutions = Window(4, 4), Window(4, 2, block=2)

    @nn.compact
    def __call__(self, samples: jax.Array) -> jax.Array:
        x = self.features(self.weights("conv1", "conv2", "dense"), samples)
        return nn.relu(nn.LayerNorm(name="norm")(x))
