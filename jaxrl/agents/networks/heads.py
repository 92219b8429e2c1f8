"""An encoder, hidden layers and heads, arranged as other libraries arrange them."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.networks import Network
from jaxrl.agents.prediction import Prediction

# By torch's class names in lower case, and with torch's default parameters.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": nn.relu,
    "tanh": nn.tanh,
    "elu": nn.elu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "leakyrelu": nn.leaky_relu,
    "mish": jax.nn.mish,
    "selu": nn.selu,
    "sigmoid": nn.sigmoid,
    "silu": nn.silu,
}


class ActionValues(NamedTuple):
    """What a network's `critic(observations, actions)` predicts of each pair's return.

    It has E members, such as twins. Each gives N outcomes: its quantiles or atoms, or one mean.
    """

    value: (
        jax.Array | np.ndarray
    )  # [B]; the figure that the agent learns from, such as the lesser twin.
    outcomes: jax.Array | np.ndarray  # [B, E, N]
    chances: jax.Array | np.ndarray  # [B, E, N]; each member's sum to 1.

    @classmethod
    def equally_likely(cls, value: jax.Array, outcomes: jax.Array) -> "ActionValues":
        return cls(value, outcomes, jnp.full_like(outcomes, 1 / outcomes.shape[-1]))


def hidden_layers(name: str, widths: tuple[int, ...], activation: str) -> Callable[..., jax.Array]:
    """Dense layers of the module that is being applied, each followed by the activation."""
    layers = [nn.Dense(units, name=f"{name}{number}") for number, units in enumerate(widths)]

    def through(x: jax.Array) -> jax.Array:
        for layer in layers:
            x = ACTIVATIONS[activation](layer(x))
        return x

    return through


class PolicyAndValue(Network):
    """Features pass through any memory, the shared layers, and then each head's own."""

    encoder: nn.Module
    num_actions: int
    value_encoder: nn.Module | None = None  # If the critic has its own.
    shared_units: tuple[int, ...] = ()
    policy_units: tuple[int, ...] = ()
    value_units: tuple[int, ...] = ()
    activation: str = "relu"
    pixel_divisor: float = 255.0
    spread: nn.Module | None = None  # For continuous actions; see `continuous`.
    memory: nn.Module | None = None  # See `recurrent`.
    value_memory: nn.Module | None = None  # If the critic does not share `memory`.

    @property
    def key_steps(self) -> int:
        return getattr(self.spread, "key_steps", 1)

    @nn.nowrap
    def initial_carry(self, batch_size: int) -> Any:
        memories = filter(None, (self.memory, self.value_memory))
        return tuple(memory.initial_carry(batch_size) for memory in memories)

    @nn.compact
    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        x = observations.astype(jnp.float32) / self.pixel_divisor
        actor = self.encoder(x)
        critic = actor if self.value_encoder is None else self.value_encoder(x)
        if self.memory is not None:
            actor, state = self.memory(actor, carry[0])
            if self.value_memory is None:
                critic, carry = actor, (state,)
            else:
                critic, value_state = self.value_memory(critic, carry[1])
                carry = state, value_state
        shared, is_one = (
            hidden_layers("shared", self.shared_units, self.activation),
            critic is actor,
        )
        actor = shared(actor)
        critic = actor if is_one else shared(critic)
        actor = hidden_layers("policy", self.policy_units, self.activation)(actor)
        critic = hidden_layers("value", self.value_units, self.activation)(critic)
        outputs = nn.Dense(self.num_actions, name="policy")(actor)
        if self.spread is not None:
            outputs = self.spread(actor, outputs)
        return Prediction(outputs, nn.Dense(1, name="value")(critic)[:, 0]), carry


class QNetwork(Network):
    """Its logits are Q-values, and its value is their maximum.

    With `atoms`, it predicts each action's distribution over those returns, as C51 does. A network
    of quantiles plays by their mean, which is a layer like any other. Its whole last layer is kept
    in the collection `critic_only`, as `kernel` [features, N, A] and `bias` [N, A].
    """

    outputs: ClassVar[str] = "q"

    encoder: nn.Module
    num_actions: int
    hidden_units: tuple[int, ...] = ()
    atoms: tuple[float, ...] = ()
    activation: str = "relu"
    pixel_divisor: float = 255.0

    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        q = self._layers(observations).q
        return Prediction(q, q.max(axis=-1)), carry

    def critic(self, observations: jax.Array, actions: jax.Array) -> ActionValues:
        """`actions` are int32 [B]."""
        found, rows = self._layers(observations), jnp.arange(len(actions))
        q = found.q[rows, actions]
        if found.chances is not None:
            chances = found.chances[rows, actions][:, None]
            return ActionValues(q, jnp.broadcast_to(jnp.array(self.atoms), chances.shape), chances)
        if self.has_variable("critic_only", "kernel"):
            kernel, bias = (self.variables["critic_only"][part] for part in ("kernel", "bias"))
            quantiles = jnp.tensordot(found.features, kernel, 1) + bias
            return ActionValues.equally_likely(q, quantiles[rows, :, actions][:, None])
        return ActionValues.equally_likely(q, q[:, None, None])

    @nn.compact
    def _layers(self, observations: jax.Array) -> "_QLayers":
        x = self.encoder(observations.astype(jnp.float32) / self.pixel_divisor)
        x = hidden_layers("hidden", self.hidden_units, self.activation)(x)
        q = nn.Dense(self.num_actions * max(len(self.atoms), 1), name="q")(x)
        if not self.atoms:
            return _QLayers(x, q, None)
        chances = nn.softmax(q.reshape(len(q), self.num_actions, -1))
        return _QLayers(x, jnp.sum(chances * jnp.array(self.atoms, jnp.float32), axis=-1), chances)


class _QLayers(NamedTuple):
    features: jax.Array  # [B, features]
    q: jax.Array  # [B, A]
    chances: jax.Array | None  # [B, A, atoms]
