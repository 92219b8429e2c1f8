"""Acting under moral uncertainty: theories, each with its own reward, vote on every action."""

import importlib
from typing import Any

# Names resolve on first use, so that `jaxrl vote --help` and the solver do not load JAX.
_HOMES = {
    "MapSettings": "config",
    "PreferenceSettings": "config",
    "Preferences": "preferences",
    "Theory": "theories",
    "Trolley": "trolley",
    "TrolleySettings": "config",
    "learned_map": "maps",
    "load_theories": "theories",
    "solve": "maps",
    "train": "runs",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
