"""Where the reference data is. JAXRL_REQUIRE_REFERENCE=1 makes its absence a failure."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("JAXRL_REFERENCE_DATA", Path(__file__).parents[2] / "shared" / "data"))


def folder(name):
    """The reference folder `name`, for use inside a test or fixture."""
    if not (ROOT / name).is_dir():
        stop = pytest.fail if os.environ.get("JAXRL_REQUIRE_REFERENCE") else pytest.skip
        stop(f"no reference data in {ROOT / name}; set JAXRL_REFERENCE_DATA")
    return ROOT / name


def cases(name, pattern):
    """Parametrize over the files that match. The test must also call `folder(name)`."""
    found = sorted((ROOT / name).glob(pattern))
    return [pytest.param(path, id=str(path.relative_to(ROOT / name))) for path in found] or [None]
