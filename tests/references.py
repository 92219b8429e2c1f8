"""Where the reference data is. JAXRL_REQUIRE_REFERENCE=1 makes its absence a failure."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"
ROOT = Path(os.environ.get("JAXRL_REFERENCE_DATA", SHARED / "data"))


def folder(name):
    """The reference folder `name`, for use inside a test or fixture."""
    return _present(ROOT / name, "; set JAXRL_REFERENCE_DATA")


def breakout_pool():
    """The file of 320 real episodes of demo-breakout, whose scores are skewed."""
    return _present(SHARED / "faults" / "breakout_pool.npz")


def _present(path, advice=""):
    if not path.exists():
        stop = pytest.fail if os.environ.get("JAXRL_REQUIRE_REFERENCE") else pytest.skip
        stop(f"no reference data in {path}{advice}")
    return path


def cases(name, pattern):
    """Parametrize over the files that match. The test must also call `folder(name)`."""
    found = sorted((ROOT / name).glob(pattern))
    return [pytest.param(path, id=str(path.relative_to(ROOT / name))) for path in found] or [None]
