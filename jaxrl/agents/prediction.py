"""What a network says about a batch of observations."""

from typing import Any, Literal, NamedTuple

import jax

from jaxrl.errors import require

# What the first array that a network returns may hold.
Outputs = Literal["logits", "probabilities", "q", "action", "gaussian"]


class Prediction(NamedTuple):
    """A network's outputs for B observations. They are NumPy arrays for torch and ONNX networks.

    Attributes:
        logits: [B, A], one for each action. A Q-network gives its Q-values. For continuous actions
            of size D it is the action, [B, D], or a Gaussian's means and then its log standard
            deviations, [B, 2D]. A network that draws its own standard noise, as gSDE does, appends
            that, for [B, 3D].
        value: [B], in the units that the agent's `ValueMeaning` describes.
        horizon_values: [B, K], one truncated value for each horizon in that `ValueMeaning`.
    """

    logits: jax.Array
    value: jax.Array | None = None
    horizon_values: jax.Array | None = None


def as_prediction(output: Any) -> Prediction:
    """Read logits, (logits, value) or (logits, value, horizon values)."""
    parts = tuple(output) if isinstance(output, tuple | list) else (output,)
    arrays = all(hasattr(part, "shape") or (part is None and n) for n, part in enumerate(parts))
    require(
        arrays and 1 <= len(parts) <= 3,
        f"it returned ({', '.join(type(part).__name__ for part in parts)}), where logits or "
        "(logits, value) were expected; a recurrent network also needs an initial_carry",
    )
    prediction = Prediction(*parts)
    if prediction.value is not None and prediction.value.shape[1:] == (1,):
        return prediction._replace(value=prediction.value[:, 0])
    return prediction


def split_carry(output: Any) -> tuple[Any, Any]:
    """Read a recurrent network's (output, carry) or (logits, value, carry)."""
    require(
        isinstance(output, tuple | list) and len(output) >= 2,
        "it has an initial_carry, so it must return (output, the new carry)",
    )
    return output[0] if len(output) == 2 else tuple(output[:-1]), output[-1]
