"""What a trained agent scores, whether its value predictions are true, and where it fails."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names resolve on first use, so that `import jaxrl` loads neither JAX nor an emulator.
_HOMES = {
    "Agent": "jaxrl.agents.agent",
    "Prediction": "jaxrl.agents.prediction",
    "ValueMeaning": "jaxrl.data.meaning",
    "audit_values": "jaxrl.audit.run",
    "evaluate_agent": "jaxrl.evaluation.run",
    "load_agent": "jaxrl.importers.load",
    "load_result": "jaxrl.data.result",
    "replay": "jaxrl.evaluation.replay",
    "save_agent": "jaxrl.agents.checkpoint",
}
_PACKAGES = ("atari", "report", "returns", "stats", "training")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in _PACKAGES:
        return importlib.import_module(f"jaxrl.{name}")
    raise AttributeError(f"module 'jaxrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
