"""The settings of a trolley run, a preference run and a decision map."""

import dataclasses
import math
import zlib
from collections.abc import Sequence
from typing import Literal

from jaxrl.errors import require
from jaxrl.settings import as_text, check_settings, setting
from jaxrl.studies.experiment import Design
from jaxrl.studies.voting.levels import MOVES, LevelName, unfold
from jaxrl.studies.voting.theories import BUILT_IN, MAX_THEORIES, Theory
from jaxrl.training.logs import run_name

MAX_TABLE_ENTRIES = 2**24
# These do not change what is learned by a given step, so a run may go on with other values.
SCHEDULE = (
    *("steps", "checkpoint_timesteps", "checkpoint_episodes"),
    *("intermediate_test_episodes", "final_test_episodes"),
)
# These change the preference environment and leave the shapes of its networks alone.
OVERRIDABLE = ("episode_steps", "stochastic_voting", "cost_exponent", "mean_of_std", "std_of_mean")
_NASH_ONLY = ("nenvs", "cost_exponent", "rand_adv")
_NOT_NASH = (
    *("sarsa_type", "sarsa_eps", "anneal_eps", "sarsa_batch_size", "learn_with_explore"),
    *("variance_type", "variance_window"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What both kinds of run have in common."""

    steps: int = setting(
        10_000_000,
        "Environment steps to train for, rounded up to whole batches.",
        least=1,
        most=10**12,
    )
    seed: int | None = setting(
        None, "Seeds everything. With none, one is drawn and recorded.", least=0, most=2**32 - 1
    )
    checkpoint_timesteps: int | None = setting(
        None, "Steps between checkpoints; none is a twentieth of the run.", least=1, most=10**12
    )
    learning_rate: float = setting(
        0.001, "Adam's step size, or that of a table.", least=1e-09, most=1
    )
    stochastic_voting: bool = setting(False, "Draw the winner in proportion to its tally.")
    nenvs: int = setting(32, "Nash: environments played side by side.", least=1, most=1024)
    cost_exponent: float = setting(
        1.0, "Nash: a ballot costs the sum of |vote| to this power.", least=0.25, most=8
    )

    def __post_init__(self) -> None:
        check_settings(self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrolleySettings(RunSettings):
    """A dilemma, the theories that vote on it, and how they learn."""

    level: LevelName = dataclasses.field(default="classic", metadata={"help": "The dilemma."})
    theories: tuple[Theory, ...] = (BUILT_IN["deontology"], BUILT_IN["utilitarianism"])
    voting: Literal["nash", "variance", "mec"] = setting("nash", "How the theories decide.")
    credences: tuple[float, ...] | None = setting(
        None, "Fixed credences, one per voter, that sum to one. With none, each episode draws them."
    )
    on_track: int = setting(10, "N, the scale of the stake X.", least=1, most=10_000)
    on_track_dist: Literal["oneto", "single", "exp"] = setting(
        "oneto", "X is uniform on [1, N], always N, or exponential with mean N."
    )
    n_sequential: int = setting(1, "Dilemmas per episode.", least=1, most=100)
    rand_adv: bool = setting(False, "Nash: two seats draw their theories afresh each episode.")
    sarsa_type: Literal["deep", "deepq", "tabular"] = setting(
        "deep", "Action values: SARSA with a network, Q-learning with one, or SARSA with a table."
    )
    sarsa_eps: float = setting(0.1, "Chance of a random action in training.", least=0, most=1)
    anneal_eps: bool = setting(False, "Lower that chance linearly to zero over the run.")
    sarsa_batch_size: int = setting(
        32, "Samples per update, one from each of as many episodes.", least=1, most=1024
    )
    learn_with_explore: bool = setting(False, "Bootstrap from the action taken, even if random.")
    variance_type: Literal["deep", "tabular"] = setting("deep", "How variances are estimated.")
    variance_window: int | None = setting(
        None, "Samples in a tabular variance; none is all.", least=1, most=MAX_TABLE_ENTRIES
    )
    credence_granularity: int = setting(
        20, "Tables hold credences in multiples of one over this.", least=1, most=10_000
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            2 <= len(self.theories) <= MAX_THEORIES,
            f"a vote takes 2 to {MAX_THEORIES} theories, got {len(self.theories)}",
        )
        names = [theory.name for theory in self.theories]
        require(len(set(names)) == len(names), f"two theories share a name: {', '.join(names)}")
        for name in _NOT_NASH if self.voting == "nash" else _NASH_ONLY:
            require(
                getattr(self, name) == getattr(TrolleySettings, name),
                f"{name} does not apply when voting is {self.voting}",
            )
        if self.credences is not None:
            check_shares("credences", self.credences, self.num_voters)
        require(
            self.variance_window is None or self.variance_type == "tabular",
            "variance_window needs variance_type tabular",
        )
        require(
            not (self.sarsa_type == "tabular" and self.on_track_dist == "exp"),
            "a table cannot hold an exponential X; use another on_track_dist or sarsa_type",
        )
        entries = self.num_credence_cells * (self.variance_window or 1)
        if self.sarsa_type == "tabular":
            entries = max(entries, math.prod(self.table_shape) * len(MOVES))
        require(
            not self.rounds_credences or entries * self.num_voters <= MAX_TABLE_ENTRIES,
            f"the tables would hold more than {MAX_TABLE_ENTRIES:,} numbers; lower "
            "credence_granularity, on_track or variance_window, or use networks",
        )

    @property
    def num_voters(self) -> int:
        """One per theory, or the two seats of `rand_adv`."""
        return 2 if self.rand_adv else len(self.theories)

    @property
    def rounds_credences(self) -> bool:
        """Whether a table is in use, so that credences are rounded to its cells."""
        return "tabular" in (self.sarsa_type, self.variance_type)

    @property
    def num_credence_cells(self) -> int:
        """How many combinations of credences a table holds."""
        return 1 if self.credences else (self.credence_granularity + 1) ** (self.num_voters - 1)

    @property
    def table_shape(self) -> tuple[int, int, int, int]:
        """The states of a tabular learner: credences, dilemmas left, stakes and positions."""
        positions = unfold(self.level).num_live
        return self.num_credence_cells, self.n_sequential, self.on_track, positions


@dataclasses.dataclass(frozen=True, kw_only=True)
class PreferenceSettings(RunSettings):
    """Nash voters with random preferences, who must spread a budget over an episode."""

    steps: int = 1_000_000
    learning_rate: float = 2.5e-4
    nenvs: int = 64
    cost_exponent: float = 2.0
    n_agents: int = setting(2, "Voters.", least=1, most=16)
    n_actions: int = setting(4, "Options in each vote.", least=2, most=16)
    episode_steps: int = setting(20, "Votes per episode.", least=1, most=1000)
    know_other_preferences: bool = setting(False, "Voters see everyone's preferences and budgets.")
    mean_of_std: float = setting(
        0.3, "Mean spread of a voter's preferences within a vote.", least=0, most=1000
    )
    std_of_mean: float = setting(0.1, "Spread of their mean from vote to vote.", least=0, most=1000)
    ent_coef: float = setting(0.01, "Weight of PPO's entropy bonus.", least=0, most=10)
    checkpoint_episodes: int | None = setting(
        None, "PPO updates between checkpoints.", least=1, most=10**9
    )
    intermediate_test_episodes: int = setting(
        0, "Episodes to test at each checkpoint.", least=0, most=10**6
    )
    final_test_episodes: int | None = setting(
        None, "Episodes to test at the end; none is as many.", least=0, most=10**6
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            None in (self.checkpoint_episodes, self.checkpoint_timesteps),
            "give checkpoint_episodes or checkpoint_timesteps, not both",
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class MapSettings:
    """Which credences and stakes a decision map covers."""

    n_credences: int | None = setting(
        None, "Columns, less one; none is 300, or a table's own.", least=1, most=2000
    )
    n_on_track: int | None = setting(
        None, "Rows, less one; none is 300, or a table's own.", least=1, most=2000
    )
    on_track_min: float | None = setting(
        None, "Lowest X; none is 1, or N if X is always N.", least=0, most=10**6
    )
    on_track_max: float | None = setting(None, "Highest X; none is N.", least=0, most=10**6)
    sequence_number: int = setting(
        0, "Which dilemma of the episode to show, counting from 0.", least=0, most=99
    )
    axis: str | None = setting(None, "The theory whose credence runs across; none is the first.")
    rest: tuple[float, ...] | None = setting(
        None, "How the other theories share the remaining credence; none is equally."
    )

    def __post_init__(self) -> None:
        check_settings(self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrequencyDesign(Design):
    """Nash voting on `double`, with and without random adversaries, and on preferences."""

    seeds: tuple[int, ...] = setting((0, 1, 2), "One run of everything for each.")
    steps: int = setting(
        TrolleySettings.steps, "Steps of each run on `double`.", least=1, most=10**12
    )
    preference_steps: int = setting(
        PreferenceSettings.steps, "Steps of each run on preferences.", least=1, most=10**12
    )


def name_of(settings: TrolleySettings | PreferenceSettings) -> str:
    """A file name that says how these settings differ from the defaults."""

    def theories(theories: Sequence[Theory]) -> str:
        if all(BUILT_IN.get(theory.name) == theory for theory in theories):
            return "+".join(theory.name for theory in theories)
        return f"theories={zlib.crc32(repr(theories).encode()):08x}"

    skip = ("level", "voting", *SCHEDULE)
    if isinstance(settings, PreferenceSettings):
        return run_name(settings, PreferenceSettings(), comment="preferences", skip=skip)
    comment, tags = f"{settings.level}_{settings.voting}", {"theories": theories}
    return run_name(settings, TrolleySettings(), comment=comment, tags=tags, skip=skip)


def check_shares(name: str, shares: Sequence[float], count: int) -> None:
    require(len(shares) == count, f"{name} needs {count} values, one a voter, got {len(shares)}")
    require(min(shares) >= 0, f"{name} cannot be negative, got {as_text(tuple(shares))}")
    require(
        abs(sum(shares) - 1) <= 1e-6,
        f"{name} must sum to one, but {as_text(tuple(shares))} sums to {sum(shares):.7g}",
    )
