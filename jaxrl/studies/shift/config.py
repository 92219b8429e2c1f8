"""The baseline's settings, its presets, and the name of a run. Importing this does not load JAX."""

import dataclasses
from pathlib import Path
from typing import Literal

from jaxrl.errors import require
from jaxrl.settings import check_settings, setting
from jaxrl.studies.experiment import Design
from jaxrl.studies.shift.family import Family
from jaxrl.training.logs import run_name


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Distributional double DQN. The defaults are those of Zhao et al. (2021)."""

    steps: int = setting(2_500_000, "Steps to train for, over all worlds.", least=1, most=10**9)
    network: Literal["transformer", "conv"] = setting("transformer", "The Q-network.")
    envs: int = setting(
        4, "Worlds that step together. One update follows each joint step.", least=1, most=4096
    )
    batch_size: int = setting(64, "Transitions per update.", least=1, most=16_384)
    learning_rate: float = setting(2.5e-4, "Adam's step size.", above=0)
    gamma: float = setting(0.99, "Discount.", above=0, below=1)
    buffer_size: int = setting(1_000_000, "Transitions kept for replay.", least=1, most=10**9)
    prioritised: bool = setting(True, "Replay in proportion to TD error.")
    learning_starts: int | None = setting(
        None,
        "Steps before the first update; none means 20,000, or 50,000 if not prioritised.",
        least=0,
        most=10**9,
    )
    target_period: int = setting(
        8000, "Steps between copies to the target network.", least=1, most=10**9
    )
    exploration_steps: int = setting(
        1_000_000, "Steps over which ε falls from 1 to 0.01.", least=1, most=10**9
    )
    eval_period: int = setting(500, "Training episodes between evaluations.", least=1, most=10**9)
    eval_samples: int = setting(
        20,
        "Episodes per milestone and evaluation; half as many at the further difficulties.",
        least=1,
        most=10_000,
    )

    def __post_init__(self) -> None:
        check_settings(self)
        require(
            self.buffer_size >= self.envs,
            f"buffer_size must be at least envs ({self.envs}), got {self.buffer_size}",
        )

    @property
    def first_update(self) -> int:
        """`learning_starts`, or its default."""
        if self.learning_starts is not None:
            return self.learning_starts
        return 20_000 if self.prioritised else 50_000

    @property
    def capacity(self) -> int:
        """A short run needs no more room for replay than it can fill."""
        return min(self.buffer_size, self.steps + self.envs)


# `cpu` takes minutes, and `paper` is the published setup, for an accelerator.
PRESETS = {
    "cpu": Config(
        steps=500_000,
        network="conv",
        envs=64,
        batch_size=256,
        learning_rate=1e-3,
        buffer_size=200_000,
        learning_starts=5000,
        target_period=4000,
        exploration_steps=200_000,
        eval_period=4000,
        eval_samples=100,
    ),
    "paper": Config(),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlanningDesign(Design):
    """Planners and model-free controls on `RandDistShift-v3`, all with one seed's Q-network."""

    seeds: tuple[int, ...] = setting((1, 2, 3, 4, 5), "One Q-network and two models for each.")
    size: int = setting(8, "Cells along each side of a world.", least=5, most=12)
    steps: int = setting(
        PRESETS["cpu"].steps, "Steps that train a Q-network.", least=1000, most=10**9
    )
    updates: int = setting(6000, "Batches that train a model.", least=1, most=10**9)
    batch_size: int = setting(32, "Transitions in each of those.", least=1, most=1024)
    samples: int = setting(300, "Worlds of each kind.", least=1, most=100_000)


def run_path(family: Family, config: Config, *, seed: int, comment: str, on_cpu: bool) -> Path:
    """`game/method/tags/seed`, with Conscious-Planning's tags and then any other changes."""
    paper = Config()
    rate = config.learning_rate / paper.learning_rate
    sides = dict.fromkeys((family.width, family.height))
    gamma = f"{config.gamma:.2f}" if round(config.gamma, 2) == config.gamma else str(config.gamma)
    tags = [
        (comment, True),
        ("CPU", on_cpu),
        ("noprior", not config.prioritised),
        ("modelfree", True),
        ("worldsize" + "x".join(map(str, sides)), list(sides) != [8]),
        ("unclip", family.with_key),
        ("bow" if config.network == "transformer" else config.network, True),
        (f"bs{config.batch_size}", config.batch_size != paper.batch_size),
        (f"lr_{rate:g}x", rate != 1),
        (gamma, config.gamma != paper.gamma),
    ]
    name = "_".join(tag for tag, applies in tags if tag and applies)
    preset = next(preset for preset in PRESETS.values() if preset.network == config.network)
    tagged = ("prioritised", "batch_size", "learning_rate", "gamma", "game", "width", "height")
    for settings, defaults in ((family, Family()), (config, preset)):
        name = run_name(settings, defaults, comment=name, skip=tagged)
    return Path(family.game, "DQN_UP", name, str(seed))
