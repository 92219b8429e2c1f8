"""The losses of PPO and of distillation. Each is a mean over a minibatch of B steps."""

import chex
import jax
import jax.numpy as jnp


def ppo_loss(
    logits: jax.Array,  # [B, A], from the policy being trained.
    actions: jax.Array,  # [B] int
    old_log_probs: jax.Array,  # [B]; of each action, under the policy that took it.
    advantages: jax.Array,  # [B], already normalised if that is wanted.
    *,
    clip: float | jax.Array = 0.2,
    entropy_bonus: float | jax.Array = 0.01,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The clipped surrogate less an entropy bonus, and `entropy`, `kl` and `clip_fraction`."""
    chex.assert_rank([logits, actions], [2, 1])
    chex.assert_equal_shape([logits[:, 0], actions, old_log_probs, advantages])
    log_policy = jax.nn.log_softmax(logits)
    log_ratio = jnp.take_along_axis(log_policy, actions[:, None], axis=1)[:, 0] - old_log_probs
    loss, metrics = clipped_surrogate(log_ratio, advantages, clip=clip)
    entropy = -jnp.mean(jnp.sum(jnp.exp(log_policy) * log_policy, axis=1))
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
    values: jax.Array,  # [B], or [B, K] for truncated value heads.
    targets: jax.Array,  # The same shape. No gradient flows into them.
    *,
    weights: jax.typing.ArrayLike = 1.0,  # [K]; each head's multiplicity.
) -> jax.Array:
    """The mean of weight · ½ (target − value)²."""
    chex.assert_equal_shape([values, targets])
    return jnp.mean(0.5 * jnp.square(jax.lax.stop_gradient(targets) - values) * weights)


def policy_kl(logits: jax.Array, old_logits: jax.Array) -> jax.Array:  # Both [B, A].
    """KL(new ‖ old), which holds a policy in place while its network learns something else."""
    chex.assert_equal_shape([logits, old_logits])
    new, old = jax.nn.log_softmax(logits), jax.nn.log_softmax(jax.lax.stop_gradient(old_logits))
    return jnp.mean(jnp.sum(jnp.exp(new) * (new - old), axis=-1))
