"""One played episode."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxrl.data.setup import Setup
from jaxrl.errors import InputError, require
from jaxrl.lanes import Log, Moment
from jaxrl.returns import interpolate


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Episode:
    """One played episode. Row t describes the observation before action t, and its result."""

    index: int
    seed: int  # Of this episode's luck and action draws.
    actions: np.ndarray  # [T] int32 indices into the action set, as requested; or [T, D] float32.
    rewards: np.ndarray  # [T] float64; raw points.
    life_lost: np.ndarray  # [T] bool
    truncated: bool  # A cap ended it, not the game.
    probabilities: np.ndarray  # [T, A] float32; after temperature and ε. [T, 0] if continuous.
    state_hashes: np.ndarray  # [T] uint64; XXH3 of each observation's bytes.
    values: np.ndarray | None = None  # [T] float32; in the agent's training units.
    head_values: np.ndarray | None = None  # [T, K] float32; the truncated heads.
    logits: np.ndarray | None = None  # [T, A] float32, if they were asked for. Never stored.
    log: Log = dataclasses.field(default_factory=dict)  # Frame by frame; see docs/formats.md.
    device: str = "cpu"  # Where the network ran: cpu, gpu or tpu.
    setup: Setup | None = None
    eval_horizons: Sequence[int] = ()

    def __repr__(self) -> str:
        return f"Episode(index={self.index}, score={self.score}, length={self.length})"

    @property
    def score(self) -> float:
        """The sum of raw points."""
        return float(self.rewards.sum())

    @property
    def length(self) -> int:
        """The number of agent steps, T."""
        return len(self.actions)

    @property
    def noops(self) -> int:
        """How many no-ops it started with."""
        return int(self.log.get("noops", 0))

    def values_at(self, horizons: Sequence[int] | None = None) -> np.ndarray:
        """The truncated values, interpolated between the heads.

        Args:
            horizons: [H], in steps. The default is the evaluation's `eval_horizons`.

        Returns:
            float32 [T, H].
        """
        meaning = self.setup.value_meaning if self.setup else None
        if self.head_values is None or meaning is None:
            raise InputError("this episode has no truncated value predictions")
        at = np.asarray(self.eval_horizons if horizons is None else horizons)
        return interpolate(self.head_values, np.array(meaning.horizons), at).astype(np.float32)

    def moments(self, recipe: Any = None, *, screens: bool = False) -> Iterator[Moment]:
        """Replay the action log. It needs no weights.

        Args:
            recipe: On Atari, another `Recipe` for the observations, or its name.
            screens: Give the full RGB screens too.

        Returns:
            T + 1 moments: the start, and the state after each action.
        """
        if self.setup is None:
            raise InputError("this episode does not say which environment it is of")
        env = self.setup.env
        require(env.repeats, f"{env.id} does not repeat from its seed, so it cannot be replayed")
        self.setup.check_fingerprint()
        if recipe is not None:
            require(env.family == "atari", f"a recipe is for Atari's screens, not for {env.id}")
            env = env.with_options({"recipe": recipe})
        return env.moments(self, screens=screens)
