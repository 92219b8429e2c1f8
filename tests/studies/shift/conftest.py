import jax
import pytest

from tests.compiling import quick_compilation  # noqa: F401


@pytest.fixture(autouse=True)
def optimise_long_runs(request):
    slow = request.node.get_closest_marker("slow") is not None
    jax.config.update("jax_disable_most_optimizations", not slow)
