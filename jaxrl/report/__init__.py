"""Results, training logs and score tables, as tables, figures and a page."""

from jaxrl.lazy import lazy_names

_HOMES = {"Report": "document", "make_report": "document"}

__all__ = [*_HOMES]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
