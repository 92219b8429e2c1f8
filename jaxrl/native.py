"""The C++ part of jaxrl, which an installation made without a compiler lacks."""

import functools
import importlib
import os
from typing import Any

from jaxrl.cores import usable_cores
from jaxrl.errors import require


def extension() -> Any:
    """The module `jaxrl._native`, or None."""
    return _load()[0]


def absence() -> str | None:
    """Why there is no extension, or None if there is one."""
    return _load()[1]


@functools.cache
def _load() -> tuple[Any, str | None]:
    try:
        module = importlib.import_module("jaxrl._native")
    except ModuleNotFoundError:
        return None, (
            "jaxrl was installed without its C++ part, which needs GCC or Clang with C++20 and "
            "Python's headers: install those, then reinstall jaxrl with pip's --no-cache-dir"
        )
    except ImportError as error:
        return None, f"jaxrl's C++ part does not load here ({error}): reinstall jaxrl"
    module.set_cores(usable_cores())
    if wanted := os.environ.get("JAXRL_ISA", "").strip().lower():
        supported = module.supported_isas()
        require(
            wanted in supported, f"JAXRL_ISA is {wanted!r}; this CPU has {', '.join(supported)}"
        )
        module.set_isa(wanted)
    return module, None
