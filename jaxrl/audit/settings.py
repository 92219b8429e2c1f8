"""What a user asks of an audit."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from jaxrl.settings import check_range, check_settings

MAX_FUTURES, MAX_STATES = 4096, 100_000
DEFAULT_STATES, DEFAULT_FUTURES, FUTURES_FOR_MOMENTS = 100, 10, 32
# The original script's names for them.
SPELLINGS = {"mv_samples": "states", "mv_return_samples": "futures", "mv_states": "chosen"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditSettings:
    """The keywords of `audit_values` that decide what is audited.

    Attributes:
        states: How many states to branch from. The default is 100.
        futures: How many futures to play from each. With 0, every step is compared with the one
            future that happened, which costs no play. That is the default wherever it is right.
        branches_by_default: Without `futures`, play 10 from each state wherever that can be done.
        chosen: Further states: "failures" (just before each), "drops" (where the value fell most)
            and (episode, step) pairs. They are reported apart.
        blunders: Try every action at each state, or a few continuous ones. That gives the agent's
            regret, and shows whether a critic of actions ranks them rightly.
        rediscount: Further discounts to convert the truncated heads to, and check.
        policy: What the futures follow: the policy that the critic `learned` about, or the one
            that was `scored`.
        critic: Your own, as a function or a `Critic`, in place of the agent's.
        value_units: Fields of the critic's `ValueMeaning` to override, such as `{"gamma": 0.98}`.
        name: What the figures call the agent.
    """

    states: int | None = None
    futures: int | None = None
    branches_by_default: bool = False
    chosen: str | Sequence[str | tuple[int, int]] = ()
    blunders: bool = False
    rediscount: Sequence[float] = ()
    policy: Literal["learned", "scored"] = "learned"
    critic: Any = None
    value_units: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    name: str | None = None

    def __post_init__(self) -> None:
        check_settings(self)
        check_range("futures (mv_return_samples)", self.futures, least=0, most=MAX_FUTURES)
        check_range("states (mv_samples)", self.states, least=1, most=MAX_STATES)
