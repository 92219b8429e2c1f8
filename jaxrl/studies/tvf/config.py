"""The experiments' designs, and the agents that they train. This does not load JAX."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from jaxrl.atari.protocol import PROTOCOLS
from jaxrl.settings import setting
from jaxrl.studies.experiment import Design
from jaxrl.training.settings import TrainSettings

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
_SCALE_HEADS = "Train each head in units of its own size, as `jaxrl train` does."
# In each set of variants, the first is the one that the others are compared with.
VARIANTS = {
    "plain": dataclasses.replace(_SHARED, tvf=False),
    "tvf": _SHARED,
    "dual-undiscounted": dataclasses.replace(_SHARED, dual=True, **_UNDISCOUNTED),
}
# The original's discount and longest horizon. Skiing pays for its gates in one sum, at the finish,
# so rewards keep their size.
_FAR_SIGHTED = dataclasses.replace(
    _SHARED, gamma=0.99997, tvf_max_horizon=30_000, reward_transform="none"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreDesign(Design):
    """PPO on Breakout with sticky actions, with each kind of value."""

    name: ClassVar[str] = "tvf"
    games: ClassVar[tuple[str, ...]] = ("breakout",)
    variants: ClassVar[Mapping[str, TrainSettings]] = VARIANTS

    steps: int = setting(1_000_000, "Steps that train each agent.", least=1, most=10**12)
    samples: int = setting(64, "Games to score each agent on.", least=1, most=10**6)
    scale_heads: bool = setting(True, _SCALE_HEADS, if_absent=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LateRewardDesign(ScoreDesign):
    """PPO at γ = 0.99997 on Skiing and Surround, with a plain value and with truncated heads."""

    name: ClassVar[str] = "late-rewards"
    games: ClassVar[tuple[str, ...]] = ("skiing", "surround")
    variants: ClassVar[Mapping[str, TrainSettings]] = {
        "plain": dataclasses.replace(_FAR_SIGHTED, tvf=False),
        "tvf": _FAR_SIGHTED,
    }

    steps: int = setting(750_000, "Steps that train each agent.", least=1, most=10**12)
    samples: int = setting(16, "Games to score each agent on.", least=1, most=10**6)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RediscountDesign(Design):
    """New values for a frozen policy, judged by one multiverse."""

    agent: str = setting(
        "tvf-breakout", "The policy: an agent of `jaxrl train` whose heads reach the game's end."
    )
    steps: int = setting(
        500_000, "Steps of play that every value learns from.", least=1, most=10**12
    )
    samples: int = setting(64, "Games to draw the judged states from.", least=2, most=10**6)
    mv_samples: int = setting(256, "States to judge the values at.", least=2, most=10_000)
    mv_return_samples: int = setting(8, "Futures of each state.", least=2, most=4096)
    scale_heads: bool = setting(True, _SCALE_HEADS, if_absent=False)
