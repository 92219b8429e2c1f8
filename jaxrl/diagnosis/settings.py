"""How much work a diagnosis does."""

import dataclasses

from jaxrl.audit.failures import Rule
from jaxrl.settings import check_settings, setting

DEFAULT_SAMPLES, BUDGET_PER_ACTION = 8, 5000
FAILURE_HELP = (
    "What counts as one: the episode's end, an end with a negative reward, any negative reward, or "
    "a stretch of unusually low return. auto is the environment's own rule, or else the last."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiagnosisSettings:
    failure: Rule = setting("auto", FAILURE_HELP)  # noqa: RUF009
    trials: int | None = setting(
        None,
        "Episodes in which to seek causes; 0 skips that. If none, 32, or up to 128 short ones.",
        least=0,
        most=4096,
    )
    look_back: int = setting(
        200, "How many steps before a failure to search for its last chance.", least=0, most=5000
    )
    budget: int | None = setting(
        None,
        f"Steps of play for each failure's search. If none, {BUDGET_PER_ACTION:,} for each action.",
        least=1,
        most=10**8,
    )
    futures: int = setting(
        16, "The agent's own futures that tell luck from habit.", least=1, most=1024
    )
    clips: int = setting(
        6,
        "How many of the worst failures to film. With 0, no cause is filmed either.",
        least=0,
        most=24,
    )
    robustness: int = setting(
        DEFAULT_SAMPLES, "Episodes to play under each of the other rules; 0 skips that.", least=0
    )

    def __post_init__(self) -> None:
        check_settings(self)
