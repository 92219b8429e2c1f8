"""Results, training logs and score tables, as tables, figures and a page."""

import importlib
from typing import Any

__all__ = ["Report", "make_report"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("jaxrl.report.document"), name)
    raise AttributeError(f"module 'jaxrl.report' has no attribute {name!r}")
