"""Is the imitator copying its last action? Confounded behavioural cloning, remedies and a probe.

The package's names load on first use.
"""

import importlib
from typing import Any

_HOMES = {
    "Config": "config",
    "METHODS": "config",
    "PRESETS": "config",
    "compare": "comparison",
    "load_dataset": "dataset",
    "probe": "probing",
    "train": "runs",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
