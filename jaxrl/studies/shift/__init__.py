"""Does an agent survive a distribution shift? Random lava worlds in pure JAX.

Importing this package registers the worlds with Gymnasium. Its names load on first use.
"""

import importlib
from typing import Any

import gymnasium

from jaxrl.studies.shift.family import GAMES

_HOMES = {
    "Config": "config",
    "Family": "family",
    "PRESETS": "config",
    "evaluate": "evaluation",
    "observe": "worlds",
    "optimal_q": "oracle",
    "render": "rendering",
    "require_complete": "layouts",
    "reset": "worlds",
    "step": "worlds",
    "train": "training",
}

__all__ = [*_HOMES, "endless"]

for _game in GAMES:
    gymnasium.register(_game, f"{__name__}.gym_env:GridworldEnv", kwargs={"game": _game})


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "endless":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
