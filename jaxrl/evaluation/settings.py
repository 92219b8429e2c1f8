"""What a user asks of an evaluation."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.naming import EnvName
from jaxrl.errors import require, unknown
from jaxrl.settings import check_range

MAX_SAMPLES = 1_000_000
DEFAULT_SAMPLES, DEFAULT_SEED = 64, 1
PRECISIONS = ("float32", "bfloat16")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationSettings:
    """The keywords of `evaluate_agent` that decide what is played.

    One that is None was not given. It then comes from the folder that is being resumed, or else
    from the agent.

    Attributes:
        samples: How many episodes. By default there are 64.
        seed: Decides every episode's randomness. Two agents with one seed meet the same. By
            default it is 1. With 0, Gymnasium's episode i is `reset(seed=i)`.
        env: Where to play, in any form that `jaxrl.envs.env_spec` takes.
        game: The same, for an Atari game in any spelling.
        env_options: Settings of the environment. On Atari each may be a keyword by itself, such as
            `protocol="dopamine"` or `sticky_probability=0.25`.
        max_steps: Cut episodes off after this many agent steps.
        temperature: 1 samples from the policy, and 0 is greedy.
        epsilon: The chance of a uniformly random action.
        values: Record value predictions, as is the default. A dual agent is quicker without.
        eval_horizons: What `Episode.values_at()` gives: last, debug, full, heads or a list.
        backend: The emulator or simulator. All of them play the same episodes.
        precision: float32, the default, or bfloat16, which changes some actions.
        agent_from_file: The agent's own settings are only what its file says, beside the ones given
            here. They then yield to a folder that is being resumed.
    """

    samples: int | None = None
    seed: int | None = None
    env: EnvName | None = None
    game: str | None = None
    env_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    max_steps: int | None = None
    temperature: float | None = None
    epsilon: float | None = None
    values: bool | None = None
    eval_horizons: str | Sequence[int] = "debug"
    backend: str = "auto"
    precision: str | None = None
    agent_from_file: bool = False

    def __post_init__(self) -> None:
        samples, seed, cap = self.samples, self.seed, self.max_steps
        check_range("samples", samples, least=1, most=MAX_SAMPLES)
        require(seed is None or 0 <= seed < 2**63, f"seed must be from 0 to 2^63 - 1, got {seed}")
        require(cap is None or cap >= 1, f"an episode needs at least one step, got a cap of {cap}")
        require(self.env is None or self.game is None, "give either an env or a game, not both")
        if self.precision not in (None, *PRECISIONS):
            raise unknown("precision", self.precision, PRECISIONS)
        if not isinstance(self.eval_horizons, str):
            listed = ",".join(map(str, np.ravel(self.eval_horizons)))
            object.__setattr__(self, "eval_horizons", listed)

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Settings from keywords.

        Args:
            **keywords: The attributes, and Atari's options.

        Returns:
            The settings.
        """
        own = [field.name for field in dataclasses.fields(cls)]
        options = dict(keywords.pop("env_options", None) or {})
        for name in [name for name in keywords if name not in own]:
            if name not in AtariSpec.option_names():
                raise unknown("keyword", name, [*own, *AtariSpec.option_names()])
            options[name] = keywords.pop(name)
        if options.get("protocol", "") is None:
            del options["protocol"]
        return cls(env_options=options, **keywords)
