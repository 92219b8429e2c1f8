"""The network of the `random` agent."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.agents.networks import Network
from jaxrl.agents.prediction import Prediction


class Uniform(Network):
    num_actions: int

    def __call__(self, observations: jax.Array, carry: Any = ()) -> tuple[Prediction, Any]:
        return Prediction(jnp.zeros((len(observations), self.num_actions))), carry
