"""Everything that decides what a training run learns."""

import dataclasses
import types
from typing import Literal

import numpy as np

from jaxrl import returns
from jaxrl.envs.atari import PROTOCOLS, RECIPES, Protocol, Recipe, named_protocol, named_recipe
from jaxrl.errors import require
from jaxrl.settings import check_settings, setting

Precision = Literal["tf32", "float32", "bfloat16"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """Everything that decides a training run. The defaults are the `small` preset.

    `protocol` and `recipe` are Atari's rules and pixels. Other environments ignore them.
    """

    steps: int = setting(
        1_000_000, "Agent steps in all. A larger number extends a run.", least=1, most=10**12
    )
    seed: int = setting(1, "Decides the first weights and all randomness.", least=0, most=2**32 - 1)
    start_from: str | None = setting(
        None, "A checkpoint from `train`, whose trunk and policy replace the first weights."
    )
    protocol: Protocol = PROTOCOLS["envpool"]
    recipe: Recipe = dataclasses.field(default=Recipe(height=48, width=48))

    num_envs: int = setting(16, "Games played side by side.", least=1, most=4096)
    rollout_steps: int = setting(128, "Steps of each game between updates.", least=1, most=4096)
    warmup_steps: int = setting(
        250, "Each game first takes from 1 to this many random steps.", least=1, most=100_000
    )
    life_loss_ends: bool = setting(True, "End returns at a lost life. Scores are of whole games.")
    bootstrap_time_limits: bool = setting(
        False, "Let returns go on past a time limit, from the value of the state that it cut off."
    )
    reward_transform: Literal["none", "sign", "clip", "sqrt"] = setting(
        "sign", "What is done to each step's points. `clip` is to ±1."
    )
    normalise_rewards: bool = setting(False, "Divide rewards by the spread of the return.")
    normalise_observations: bool = setting(True, "Standardise each input by its running moments.")
    observation_epsilon: float = setting(0.03, "Added to each input's standard deviation.", above=0)

    encoder: Literal["small", "nature", "impala", "mlp", "auto"] = setting(
        "small", "The network's trunk. `auto` is `small` for pictures, and otherwise `mlp`."
    )
    activation: Literal["relu", "tanh"] = setting("relu", "Of the `mlp` trunk.")
    hidden_units: int = setting(256, "Width of the trunk's last layer.", least=1, most=8192)
    dual: bool = setting(False, "Give values their own network, and distil it into the policy's.")

    gamma: float = setting(0.99, "The policy's discount.", above=0, most=1)
    tvf: bool = setting(True, "Learn truncated value heads, in place of one plain value.")
    tvf_gamma: float | None = setting(
        None, "The heads' discount, if it is not gamma.", above=0, most=1
    )
    tvf_heads: int = setting(32, "How many heads.")
    tvf_max_horizon: int = setting(1000, "The longest head's horizon, in steps.")
    tvf_spacing: Literal["geometric", "linear"] = setting("geometric", "How heads are spread.")
    tvf_samples: int = setting(
        8, "How many n-step returns each head's target averages.", least=1, most=64
    )
    scale_heads: bool = setting(
        True, "Train each head in units of its own size, without which short ones barely learn."
    )
    gae_lambda: float = setting(0.95, "λ of the advantages.", least=0, most=1)
    value_lambda: float = setting(
        0.95, "λ of the value targets: n is drawn in proportion to λ^n.", least=0, most=1
    )

    learning_rate: float = setting(1e-3, "Adam's step size.", above=0)
    anneal: bool = setting(True, "Lower the learning rate in a straight line to zero.")
    minibatch_size: int = setting(
        256, "Steps per gradient. It divides num-envs × rollout-steps.", least=1, most=2**24
    )
    max_grad_norm: float = setting(0.5, "Gradients are scaled down to this norm.", above=0)
    policy_epochs: int = setting(3, "Passes of PPO over each rollout.", least=1, most=1000)
    clip: float = setting(0.2, "How far PPO lets a probability ratio move from 1.", above=0)
    entropy_bonus: float = setting(0.01, "Weight of the policy's entropy.", least=0, most=1000)
    value_weight: float = setting(
        1.0, "Weight of the value loss beside PPO's, in one network.", least=0, most=1000
    )
    value_epochs: int = setting(1, "Passes of the value network, if dual.", least=1, most=1000)
    distil_epochs: int = setting(2, "Passes of distillation, if dual.", least=0, most=1000)
    distil_kl_weight: float = setting(
        1.0, "How firmly distillation holds the policy in place.", least=0, most=1000
    )

    def __post_init__(self) -> None:
        for field, named in (("protocol", named_protocol), ("recipe", named_recipe)):
            if isinstance(name := getattr(self, field), str):
                object.__setattr__(self, field, named(name))
        check_settings(self)
        require(
            self.batch_size % self.minibatch_size == 0,
            f"minibatch_size {self.minibatch_size} does not divide a rollout of "
            f"{self.num_envs} envs × {self.rollout_steps} steps = {self.batch_size}",
        )
        self.heads()  # It refuses a number of heads that the horizons cannot hold.

    @property
    def batch_size(self) -> int:
        """Steps in one rollout, over all games."""
        return self.num_envs * self.rollout_steps

    @property
    def value_gamma(self) -> float:
        """The discount that values are learned with."""
        return self.tvf_gamma if self.tvf and self.tvf_gamma is not None else self.gamma

    def heads(self) -> tuple[np.ndarray, np.ndarray]:
        """The truncated heads' horizons and loss weights. Both are empty without TVF."""
        if not self.tvf:
            return np.zeros(0, np.int32), np.zeros(0, np.float32)
        return returns.spaced_horizons(
            self.tvf_heads, self.tvf_max_horizon, spacing=self.tvf_spacing
        )


# `small` learns Atari on a laptop's CPU, and `tvf` has the original's settings. `nature` is the PPO
# that Stable-Baselines3 and CleanRL publish for Atari, and `control` the one for MuJoCo.
PRESETS = types.MappingProxyType(
    {
        "small": TrainSettings(),
        "tvf": TrainSettings(
            steps=50_000_000,
            # The original notices game over a frame late, which EnvPool cannot and need not do.
            protocol=dataclasses.replace(PROTOCOLS["tvf"], late_game_over=False),
            recipe=RECIPES["tvf"],
            num_envs=256,
            rollout_steps=256,
            life_loss_ends=False,
            reward_transform="none",
            normalise_rewards=True,
            observation_epsilon=0.003,
            encoder="nature",
            dual=True,
            gamma=0.999,
            tvf_heads=128,
            tvf_max_horizon=30_000,
            learning_rate=2.5e-4,
            anneal=False,
            max_grad_norm=20.0,
            policy_epochs=2,
        ),
        "nature": TrainSettings(
            steps=10_000_000,
            protocol=PROTOCOLS["sb3"],
            recipe=RECIPES["sb3"],
            num_envs=8,
            normalise_observations=False,
            encoder="nature",
            hidden_units=512,
            learning_rate=2.5e-4,
            policy_epochs=4,
            clip=0.1,
            value_weight=0.5,
        ),
        "control": TrainSettings(
            life_loss_ends=False,
            bootstrap_time_limits=True,
            reward_transform="none",
            normalise_rewards=True,
            observation_epsilon=1e-4,
            encoder="auto",
            activation="tanh",
            hidden_units=64,
            dual=True,
            learning_rate=3e-4,
            minibatch_size=64,
            policy_epochs=10,
            entropy_bonus=0.0,
            value_epochs=10,
            distil_epochs=0,
        ),
    }
)
