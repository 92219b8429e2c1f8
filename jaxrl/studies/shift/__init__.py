"""Does an agent survive a distribution shift? Random lava worlds in pure JAX.

Importing this package registers the worlds with Gymnasium.
"""

import gymnasium

from jaxrl.lazy import lazy_names
from jaxrl.studies.shift.family import GAMES

_HOMES = {
    "Config": "config",
    "Family": "family",
    "PRESETS": "config",
    "endless": "",
    "evaluate": "evaluation",
    "observe": "worlds",
    "optimal_q": "oracle",
    "render": "rendering",
    "require_complete": "layouts",
    "reset": "worlds",
    "step": "worlds",
    "train": "training",
}

__all__ = [*_HOMES]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)

for _game in GAMES:
    gymnasium.register(_game, f"{__name__}.gym_env:GridworldEnv", kwargs={"game": _game})
