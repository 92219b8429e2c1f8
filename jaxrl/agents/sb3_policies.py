"""How to call a Stable-Baselines3 policy, whose own `forward` gives actions and not logits."""

import functools
from collections.abc import Callable
from typing import Any

from jaxrl.agents.distributions import Gaussian
from jaxrl.agents.prediction import Outputs
from jaxrl.errors import require


def is_policy(module: Any) -> bool:
    homes = (cls.__module__ for cls in type(module).__mro__)
    return "stable_baselines3.common.policies" in homes


def outputs_of(policy: Any) -> Outputs:
    if hasattr(policy, "q_net") or hasattr(policy, "quantile_net"):
        return "q"
    require(
        hasattr(policy, "action_net") and not policy.use_sde,
        f"give the whole model of this {type(policy).__name__} to Agent.from_sb3",
    )
    return "gaussian" if hasattr(policy, "log_std") else "logits"


def initial_carry_of(policy: Any) -> Callable[[int], Any] | None:
    """RecurrentPPO's carry is the actor's LSTM state, and then the critic's."""
    return functools.partial(_zeros, policy.lstm_actor) if hasattr(policy, "lstm_actor") else None


def _zeros(lstm: Any, batch_size: int) -> Any:
    zeros = lstm.weight_ih_l0.new_zeros(lstm.num_layers, batch_size, lstm.hidden_size)
    return (zeros, zeros), (zeros, zeros)


def forward(policy: Any, pixels: Any, carry: Any = None) -> Any:
    if hasattr(policy, "q_net"):
        return _with_value(policy.q_net(pixels))
    if hasattr(policy, "quantile_net"):
        return _with_value(policy.quantile_net(pixels).mean(1))
    features = policy.extract_features(pixels)
    actor, critic = features if isinstance(features, tuple) else (features, features)
    if carry is None:
        return _heads(policy, actor, critic)
    (actor,), actor_state = policy.lstm_actor(actor[None], carry[0])
    if policy.lstm_critic is None:
        critic, critic_state = actor if policy.shared_lstm else policy.critic(critic), actor_state
    else:
        (critic,), critic_state = policy.lstm_critic(critic[None], carry[1])
    return _heads(policy, actor, critic), (actor_state, critic_state)


def _with_value(q: Any) -> tuple[Any, Any]:
    return q, q.amax(1)


def _heads(policy: Any, actor: Any, critic: Any) -> tuple[Any, Any]:
    outputs = policy.action_net(policy.mlp_extractor.forward_actor(actor))
    value = policy.value_net(policy.mlp_extractor.forward_critic(critic))
    return Gaussian(outputs, policy.log_std) if hasattr(policy, "log_std") else outputs, value
