"""The study's settings, presets and names."""

import dataclasses
import types
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from jaxrl.errors import require, unknown
from jaxrl.settings import check_range, check_settings, folded, setting
from jaxrl.studies.experiment import Design, check_seeds

# Plain behavioural cloning, then the remedies for causal confusion.
METHODS = (
    *("bc", "dropout", "dropblock", "cutout", "random-shift"),
    *("oreo", "ccil", "ccil-interactive", "crlr"),
)
VIEWS = ("clean", "confounded")
PLAYED_VIEWS = ("same", *VIEWS, "both")
# Without sticky actions a greedy expert plays so few games that a clone can recall them.
STICKY_PROBABILITY = 0.25


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """How a clone is trained. The defaults are those that the original published."""

    network: Literal["original", "patches"] = setting(
        "original", "The original's convolutions, or small ones that a CPU can train."
    )
    stack: int = setting(1, "Frames in an observation.", least=1, most=16)
    held_out: float = setting(
        0.1, "Share of the demonstrations kept for accuracy and the probe.", least=0.001, most=0.9
    )
    epochs: int = setting(
        1000, "Passes over the demonstrations that train the policy.", least=1, most=100_000
    )
    pretrain_epochs: int = setting(
        1000, "Passes that train the VAE of OREO, CCIL or CRLR.", least=1, most=100_000
    )
    batch_size: int = setting(1024, "Samples per update.", least=1, most=16_384)
    learning_rate: float = setting(3e-4, "Adam's step size.", above=0)
    anneal: bool = setting(False, "Lower it linearly to zero over each stage.")

    drop_probability: float = setting(
        0.5,
        "Chance of dropping a feature (dropout), a code (OREO) or a latent (CCIL).",
        least=0,
        most=0.99,
    )
    block_probability: float = setting(0.3, "DropBlock's final rate.", least=0, most=0.99)
    num_codes: int = setting(512, "Size of the VQ-VAE's codebook.", least=2, most=4096)
    num_masks: int = setting(5, "OREO averages its loss over this many masks.", least=1, most=64)
    quantise: bool = setting(False, "OREO plays with each cell replaced by its nearest code.")

    vae_divisor: int = setting(4, "Divides the widths of the original's β-VAE.", least=1, most=64)
    beta: float = setting(4.0, "Weight of the β-VAE's KL term.", least=0, most=10**6)
    kl_tolerance: float = setting(
        0.0, "Nats per latent that the KL term does not penalise.", least=0, most=1000
    )
    action_loss_weight: float = setting(
        10.0, "Weight of the β-VAE's action prediction.", least=0, most=10**6
    )
    search_episodes: int = setting(
        20, "Episodes that interactive CCIL plays to choose its mask.", least=2, most=10_000
    )
    search_temperature: float = setting(10.0, "Lower makes that search greedier.", above=0)

    crlr_samples: int = setting(
        15_000, "Samples that CRLR draws, without replacement.", least=1, most=10**6
    )
    crlr_rounds: int = setting(
        10, "Times that CRLR fits its policy and then its weights.", least=1, most=100_000
    )
    crlr_steps: int = setting(10, "Steps on the weights in each round.", least=0, most=10_000)

    def __post_init__(self) -> None:
        check_settings(self)


# `cpu` takes minutes, and `paper` is the published setup, for an accelerator.
PRESETS = types.MappingProxyType(
    {
        "cpu": Config(
            network="patches",
            epochs=10,
            pretrain_epochs=3,
            batch_size=128,
            learning_rate=2e-3,
            anneal=True,
            num_codes=64,
            num_masks=1,
        ),
        "paper": Config(),
    }
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConfusionDesign(Design):
    """Clones of `demo-pong`, as it is given more and more inertia."""

    inertias: tuple[float, ...] = setting(
        (0.0, 2.0, 4.0, 5.5), "What is added to the logit of the expert's last action."
    )
    methods: tuple[str, ...] = setting(METHODS, "Trained confounded where confusion is clearest.")
    demo_steps: int = setting(50_000, "Steps in each dataset.", least=100, most=10**6)
    epochs: int = setting(PRESETS["cpu"].epochs, "Passes over a dataset.", least=1, most=100_000)
    samples: int = setting(12, "Episodes to score a clone on.", least=1, most=10**6)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.inertias, "name at least one inertia")
        require(len(set(self.inertias)) == len(self.inertias), "an inertia is listed twice")
        for inertia in self.inertias:
            check_inertia(inertia)
        methods = dict.fromkeys(choice("method", method, METHODS) for method in self.methods)
        object.__setattr__(self, "methods", tuple(methods))


def check_inertia(inertia: float) -> None:
    check_range("inertia", inertia, least=0, most=10**6)


class Arm(NamedTuple):
    """A method, and what it trains on."""

    method: str
    view: str

    def __str__(self) -> str:
        return f"{self.method}:{self.view}"


def choice(kind: str, text: str, known: Iterable[str]) -> str:
    """One of `known`, whatever the letter case and separators."""
    if (name := folded(text)) not in known:
        raise unknown(kind, text, known)
    return name


def check_runs(seeds: Sequence[int], samples: int) -> None:
    check_range("samples", samples, least=1, most=10**6)
    check_seeds(seeds, most=2**63 - 1)


def parse_arms(names: Iterable[str]) -> list[Arm]:
    """`oreo:confounded` is one arm, a bare `oreo` is both, and `all` stands for every method."""
    arms = []
    for name in [names] if isinstance(names, str) else names:
        method, colon, view = name.partition(":")
        method = choice("method", method, (*METHODS, "all"))
        views = [choice("view", view, VIEWS)] if colon else VIEWS
        arms += [Arm(m, v) for m in (METHODS if method == "all" else [method]) for v in views]
    require(arms, "name at least one method")
    return list(dict.fromkeys(arms))
