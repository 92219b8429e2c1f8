"""PPO with truncated value heads, and the pure functions and logging it is built from."""

import importlib
from typing import Any

# Names resolve on first use, so that `jaxrl train --help` does not load JAX.
_HOMES = {
    "PRESETS": "settings",
    "TrainSettings": "settings",
    "train": "run",
    "read_log": "logs",
    "gae": "targets",
    "n_step_returns": "targets",
    "sample_n_steps": "targets",
    "tvf_targets": "targets",
    "policy_kl": "losses",
    "ppo_loss": "losses",
    "value_loss": "losses",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
