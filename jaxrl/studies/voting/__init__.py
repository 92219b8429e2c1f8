"""Acting under moral uncertainty: theories, each with its own reward, vote on every action."""

from jaxrl.lazy import lazy_names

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
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
