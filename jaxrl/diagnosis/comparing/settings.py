"""How much work a comparison does."""

import dataclasses

from jaxrl.audit.failures import Rule
from jaxrl.diagnosis.settings import FAILURE_HELP
from jaxrl.settings import check_settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class ComparisonSettings:
    samples: int = setting(32, "Episodes for each agent.", least=2, most=4096)
    failure: Rule = setting("auto", FAILURE_HELP)  # noqa: RUF009
    futures: int = setting(
        4,
        "Each agent's futures from each failure. With 0, only scores are compared.",
        least=0,
        most=256,
    )
    clips: int = setting(6, "The most clips to film.", least=0, most=24)

    def __post_init__(self) -> None:
        check_settings(self)
