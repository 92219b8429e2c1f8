"""JAX's settings for a process that is ours: a command, or a Ray worker. Never a library call."""

import gc
import os
import sys
import warnings
from pathlib import Path

from jaxrl.rollout.execution import Execution

_MAX_CACHE_BYTES = 2**29


def set_up_environment(execution: Execution) -> None:
    """Set the variables that JAX reads, should it be imported. If it has been, nothing changes."""
    if "jax" in sys.modules:
        return
    platforms = os.environ.get("JAX_PLATFORMS")
    if execution.platform == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"  # Or JAX would open every GPU that it finds.
    elif platforms and "cpu" not in platforms.split(","):
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"  # Some work is always done there.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR") and (folder := _cache_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(_MAX_CACHE_BYTES)  # Also locks it.
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    # A damaged entry or a full disk costs only a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def set_up_own_process(execution: Execution) -> None:
    """Also import JAX, for playing. If it is already in use, its user's settings stay."""
    if "jax" in sys.modules:
        return
    set_up_environment(execution)
    gc.disable()  # Imports make many objects and little garbage.
    try:
        import flax.linen  # noqa: F401
        import jax
    finally:
        gc.freeze()
        gc.enable()
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Our own threads fill the cores.


def _cache_folder() -> Path | None:
    """Where compiled networks are kept, or None if that is turned off or cannot be written."""
    chosen = os.environ.get("JAXRL_CACHE_DIR")
    try:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = Path(chosen) if chosen else home / "jaxrl"
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except (OSError, RuntimeError):
        return None
    return folder if chosen != "" and os.access(folder, os.W_OK) else None
