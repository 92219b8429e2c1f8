"""The two experiments' designs, and the agents that they train. This does not load JAX."""

import dataclasses
from typing import Any

from jaxrl.atari.protocol import PROTOCOLS
from jaxrl.settings import setting
from jaxrl.studies.experiment import Design
from jaxrl.training.settings import TrainSettings

GAME = "breakout"
GAMMAS = (0.9, 0.99, 0.999)
HYPERBOLIC_RATE = 0.01  # A reward t steps ahead has the weight 1 / (1 + rate × t).

_PROTOCOL = PROTOCOLS["dopamine"]
_SHARED = TrainSettings(
    protocol=_PROTOCOL,
    life_loss_ends=False,
    normalise_rewards=True,
    policy_epochs=2,
    distil_epochs=1,
)
_UNDISCOUNTED: Any = {"tvf_gamma": 1.0, "tvf_max_horizon": 27_001}  # Past the longest game.
_SCALE_HEADS = "Scale each head's error, as `jaxrl train` does by default."
# The first is the one that the others are compared with.
VARIANTS = {
    "plain": dataclasses.replace(_SHARED, tvf=False),
    "tvf": _SHARED,
    "dual-undiscounted": dataclasses.replace(_SHARED, dual=True, **_UNDISCOUNTED),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreDesign(Design):
    """PPO on Breakout with sticky actions, with each kind of value."""

    steps: int = setting(1_000_000, "Steps that train each agent.", least=1, most=10**12)
    samples: int = setting(64, "Games to score each agent on.", least=1, most=10**6)
    scale_heads: bool = setting(False, _SCALE_HEADS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RediscountDesign(Design):
    """New values for the frozen policy of `tvf-breakout`, judged by one multiverse."""

    steps: int = setting(
        500_000, "Steps of play that every value learns from.", least=1, most=10**12
    )
    samples: int = setting(64, "Games to draw the judged states from.", least=2, most=10**6)
    mv_samples: int = setting(256, "States to judge the values at.", least=2, most=10_000)
    mv_return_samples: int = setting(8, "Futures of each state.", least=2, most=4096)
    scale_heads: bool = setting(False, _SCALE_HEADS)
