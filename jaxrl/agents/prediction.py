"""What a network says about a batch of observations, and the forms in which it may say it."""

from typing import Any, Literal, NamedTuple

import jax

from jaxrl.agents.distributions import Categorical, Gaussian
from jaxrl.errors import require

# What the first array that a network returns may hold.
Outputs = Literal["logits", "probabilities", "q", "action", "gaussian"]
# What it came wrapped in. `squashed` is a Gaussian whose samples go through tanh.
Form = Literal["arrays", "prediction", "categorical", "gaussian", "squashed"]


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


def as_distribution(value: Any, numpy: Any) -> Any:
    """Ours in place of a categorical or normal distribution of torch or distrax, or else `value`.

    `numpy` is the library that its arrays are of.
    """
    kind = type(value).__name__
    if kind == "Independent":
        inner = value.base_dist if hasattr(value, "base_dist") else value.distribution
        return as_distribution(inner, numpy)
    if kind == "Categorical":
        return Categorical(value.logits)
    if kind in ("Normal", "MultivariateNormalDiag"):
        return Gaussian(value.loc, numpy.log(value.scale if kind == "Normal" else value.scale_diag))
    return value


def unpack(
    output: Any, numpy: Any, *, gaussian_size: int | None = None
) -> tuple[tuple[Any, ...], Form]:
    """The parts of a `Prediction`, and the form that they came in.

    With `gaussian_size`, a first array of that width is a mean, and the next its log deviation.
    """
    first, *rest = output if isinstance(output, tuple | list) and output else (output,)
    first = as_distribution(first, numpy)
    if rest and getattr(first, "shape", ())[1:] == (gaussian_size,):
        first = Gaussian(first, rest.pop(0))
    form: Form = "prediction" if isinstance(output, Prediction) else "arrays"
    if isinstance(first, Categorical):
        first, form = first.logits, "categorical"
    elif isinstance(first, Gaussian):
        form = "squashed" if first.squash else "gaussian"
        log_std = numpy.broadcast_to(first.log_std, first.mean.shape)
        first = numpy.concatenate([first.mean, log_std], axis=-1)
    parts = first, *rest
    arrays = hasattr(first, "shape") and all(
        part is None or hasattr(part, "shape") for part in rest
    )
    require(
        arrays and len(parts) <= len(Prediction._fields),
        f"it returned ({', '.join(type(part).__name__ for part in parts)}), where an array or "
        "(array, value) was expected; a recurrent network also needs an initial_carry",
    )
    return parts, form


def as_prediction(parts: tuple[Any, ...]) -> Prediction:
    """From what `unpack` gives. A value may be [B] or [B, 1]."""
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
