"""What a network says about a batch of observations."""

from typing import NamedTuple

import jax


class Prediction(NamedTuple):
    logits: jax.Array  # [B, A]; a Q-network's Q-values.
    value: jax.Array | None = None  # [B]; in training units.
    horizon_values: jax.Array | None = None  # [B, K]; one per horizon in `ValueMeaning`.
