"""The ways of acting that the planning experiment compares, and the paper's figures for them."""

from typing import NamedTuple

from jaxrl.studies.shift.family import DIFFICULTIES

SLOTS = {"CP": 8, "UP": None}  # The learned models, and the size of their bottleneck.
KINDS = (None, *DIFFICULTIES)  # None is the training kind.
MAIN = 0.35  # The difficulty nearest to the training kind's.
GREEDY, NOISY = "Greedy", "Noisy"


class Noise(NamedTuple):
    temperature: float
    epsilon: float


class Search(NamedTuple):
    model: str  # One of SLOTS, or the simulator.
    budget: int
    random: bool
    kinds: tuple[float | None, ...] = KINDS
    skips_visited: bool = False

    def __str__(self) -> str:
        name = f"{self.model}, {'random' if self.random else 'best-first'} {self.budget}"
        return f"{name}, skipping visited cells" if self.skips_visited else name


# As in the original, a learned model's best-first search is tested at one difficulty.
SEARCHES = (
    *(Search("Simulator", budget, random) for random in (True, False) for budget in (5, 20)),
    Search("Simulator", 20, False, skips_visited=True),
    *(Search(model, 5, True) for model in SLOTS),
    *(Search(model, 5, False, (MAIN,)) for model in SLOTS),
)

# The noisy control takes whichever (temperature, ε) does best on worlds that it is not tested on,
# chosen once for success and once for return.
NOISES = (
    *(Noise(temperature, 0.001) for temperature in (0.002, 0.005, 0.01, 0.02, 0.05)),
    *(Noise(0.0, epsilon) for epsilon in (0.02, 0.05, 0.1, 0.2)),
)

# Final mean scores of the planners of Zhao et al. (2021) on 8×8 RandDistShift-v3, at each
# difficulty, read by eye (±0.03) from the poster in mila-iqia/Conscious-Planning.
PUBLISHED_PLANNERS = {"CP": (0.69, 0.63, 0.56, 0.53), "UP": (0.58, 0.49, 0.41, 0.34)}


def label(kind: float | None) -> str:
    return "training" if kind is None else str(kind)
