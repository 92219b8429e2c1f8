"""The losses of PPO and of distillation. Each is a mean over a minibatch of B steps."""

import chex
import jax
import jax.numpy as jnp

from jaxrl.agents.distributions import Categorical, Gaussian
from jaxrl.shapes import check_broadcast, check_shapes, same_shape


def ppo_loss(
    logits: jax.Array,
    actions: jax.Array,
    old_log_probs: jax.Array,
    advantages: jax.Array,
    *,
    clip: float | jax.Array = 0.2,
    entropy_bonus: float | jax.Array = 0.01,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """PPO's clipped surrogate (Schulman et al. 2017), less an entropy bonus.

    Args:
        logits: [B, A], from the policy being trained.
        actions: [B] whole numbers.
        old_log_probs: [B]. Of each action, under the policy that took it.
        advantages: [B], already normalised if that is wanted.
        clip: How far a probability ratio may move from 1.
        entropy_bonus: The weight of the policy's entropy.

    Returns:
        The mean loss, and a dict of `entropy`, `kl` and `clip_fraction`.
    """
    check_shapes(
        logits=(logits, "B A"),
        actions=(actions, "B"),
        old_log_probs=(old_log_probs, "B"),
        advantages=(advantages, "B"),
        clip=(clip, "|B"),
        entropy_bonus=(entropy_bonus, ""),
    )
    rest = actions, old_log_probs, advantages
    return policy_loss(Categorical(logits), *rest, clip=clip, entropy_bonus=entropy_bonus)


def policy_loss(
    policy: Categorical | Gaussian,
    actions: jax.Array,  # [B], or [B, D] samples of a Gaussian.
    old_log_probs: jax.Array,  # [B]
    advantages: jax.Array,  # [B]
    *,
    clip: float | jax.Array,
    entropy_bonus: float | jax.Array,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """`ppo_loss`, for either kind of policy."""
    log_ratio = policy.log_prob(actions) - old_log_probs
    loss, metrics = clipped_surrogate(log_ratio, advantages, clip=clip)
    entropy = jnp.mean(policy.entropy())
    return loss - entropy_bonus * entropy, {"entropy": entropy, **metrics}


def clipped_surrogate(
    log_ratio: jax.Array,  # [B]; log π(a) − log π_old(a), for any kind of policy.
    advantages: jax.Array,  # [B]
    *,
    clip: float | jax.Array = 0.2,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The mean of −min(ratio · A, clip(ratio, 1 ± clip) · A), and `kl` and `clip_fraction`."""
    chex.assert_equal_shape([log_ratio, advantages])
    ratio, advantages = jnp.exp(log_ratio), jax.lax.stop_gradient(advantages)
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - clip, 1 + clip) * advantages)
    return -jnp.mean(gain), {
        "kl": jnp.mean(ratio - 1 - log_ratio),  # An unbiased estimate of KL(old ‖ new).
        "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > clip),
    }


def value_loss(
    values: jax.Array,
    targets: jax.Array,
    *,
    weights: jax.typing.ArrayLike = 1.0,
) -> jax.Array:
    """The mean of weight · ½ (target − value)².

    Args:
        values: [B], or [B, K] for truncated value heads.
        targets: The same shape. No gradient flows into them.
        weights: A number, or [K]: each head's multiplicity, from `spaced_horizons`.

    Returns:
        A single number.
    """
    check_broadcast("weights", weights, to=same_shape(values=values, targets=targets))
    return jnp.mean(0.5 * jnp.square(jax.lax.stop_gradient(targets) - values) * weights)


def policy_kl(logits: jax.Array, old_logits: jax.Array) -> jax.Array:
    """KL(new ‖ old), which holds a policy in place while its network learns something else.

    Args:
        logits: [B, A], from the policy being trained.
        old_logits: [B, A]. No gradient flows into them.

    Returns:
        The mean over the batch, in nats.
    """
    same_shape(logits=logits, old_logits=old_logits)
    return jnp.mean(Categorical(logits).kl(Categorical(jax.lax.stop_gradient(old_logits))))
