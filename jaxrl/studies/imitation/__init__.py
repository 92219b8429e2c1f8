"""Is the imitator copying its last action? Confounded cloning, remedies and a probe."""

from jaxrl.lazy import lazy_names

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
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
