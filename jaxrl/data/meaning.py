"""What an agent's value predictions are predictions of."""

import dataclasses
import itertools
import math
from typing import Literal

import numpy as np

from jaxrl.errors import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class ValueMeaning:
    """What an agent's values predict: sums of discounted rewards, in the units of its training.

    A step's points become a reward in this order: `reward_transform`, `reward_scale`, and then
    `max_scaled_reward`. An audit compares the values with sums of those rewards.

    Attributes:
        gamma: The discount per agent step that the policy and `Prediction.value` were trained with.
        horizons: For each truncated value head, the number of steps that it sums over. They
            increase, and match the last axis of `Prediction.horizon_values`.
        tvf_gamma: The discount of those heads, if it is not `gamma`.
        value_is_last_head: `Prediction.value` is the longest truncated head, and so has that
            head's horizon and discount.
        untrained: Which of `value` and `horizons` training never touched. They are not audited.
        reward_transform: `none`; `sign`, which gives -1, 0 or 1; `clip`, to ±`reward_clip`; or
            `sqrt`, which is sign(r)(√(|r| + 1) − 1) + 0.001 r.
        reward_clip: The bound of the `clip` transform.
        reward_scale: Multiplies the transformed reward, as reward normalisation does.
        max_scaled_reward: Clips the scaled reward to plus or minus this.
        life_ends_sum: Nothing after a lost life counts, as with episodic-life wrappers.
        time_limit: Nothing after this many steps of an episode counts. Give it if training treated
            its time limit as the end of the game. None means that training bootstrapped there.
        entropy_bonus: The α of a soft critic, such as SAC's, whose sum gains −α log π at each step
            after the first.
        assumed: The names of the fields that were assumed, since no file or person gave them.
            If `reward_scale` is among them, the values' units are not known.

    Example:
        >>> ValueMeaning(reward_transform="sign").training_rewards(np.array([0.0, 25.0])).tolist()
        [0.0, 1.0]
    """

    gamma: float = 0.99
    horizons: tuple[int, ...] = ()
    tvf_gamma: float | None = None
    value_is_last_head: bool = False
    untrained: tuple[Literal["value", "horizons"], ...] = ()

    reward_transform: Literal["none", "sign", "clip", "sqrt"] = "none"
    reward_clip: float = 1.0
    reward_scale: float = 1.0
    max_scaled_reward: float | None = None
    life_ends_sum: bool = False
    time_limit: int | None = None
    entropy_bonus: float = 0.0
    assumed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "horizons", tuple(np.asarray(self.horizons).tolist()))
        for name, gamma in (("gamma", self.gamma), ("tvf_gamma", self.head_gamma)):
            require(0.0 < gamma <= 1.0, f"{name} must be in (0, 1], got {gamma}")
        for name in ("reward_clip", "reward_scale", "max_scaled_reward", "time_limit"):
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"{name} must be positive, got {value}")
        require(
            all(a < b for a, b in itertools.pairwise((-1, *self.horizons, 2**31))),
            "horizons must increase, from 0 or more",
        )
        require(0 <= self.entropy_bonus < math.inf, "entropy_bonus must be 0 or more")
        require(self.horizons or not self.value_is_last_head, "there is no last head")
        require(
            self.reward_transform in ("none", "sign", "clip", "sqrt"),
            f"unknown reward transform {self.reward_transform!r}",
        )

    @property
    def head_gamma(self) -> float:
        """The discount of the truncated heads."""
        return self.gamma if self.tvf_gamma is None else self.tvf_gamma

    @property
    def needs_rediscounting(self) -> bool:
        """Whether the truncated heads and the policy use different discounts."""
        return bool(self.horizons) and abs(self.head_gamma - self.gamma) > 1e-8

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Apply the reward transform, without scaling.

        Args:
            points: Each step's raw points, of any shape.

        Returns:
            An array of that shape.
        """
        if self.reward_transform == "sign":
            return np.sign(points)
        if self.reward_transform == "clip":
            return np.clip(points, -self.reward_clip, self.reward_clip)
        if self.reward_transform == "sqrt":
            return np.sign(points) * (np.sqrt(np.abs(points) + 1) - 1) + 0.001 * points
        return points

    def training_rewards(self, points: np.ndarray) -> np.ndarray:
        """Convert raw points to the units of the values.

        Args:
            points: Each step's raw points, of any shape.

        Returns:
            An array of that shape.
        """
        bound = self.max_scaled_reward or math.inf
        return np.clip(self.transform(points) * self.reward_scale, -bound, bound)
