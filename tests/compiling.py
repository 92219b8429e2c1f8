"""Import `quick_compilation` into a test module whose time would otherwise go on compiling."""

import jax
import pytest
from jax._src import compiler

_UNOPTIMISED = "jax_disable_most_optimizations"


@pytest.fixture(autouse=True, scope="module")
def quick_compilation():
    usual, before = compiler.get_compile_options, jax.config.read(_UNOPTIMISED)

    # XLA's older code generator takes half the time, and has no public switch. It is gone from
    # later releases.
    def quick(*args, env_options_overrides=None, **kwargs):
        has_older = jax.__version_info__ < (0, 11) and jax.config.read(_UNOPTIMISED)
        older = {"xla_cpu_use_fusion_emitters": False} if has_older else {}
        return usual(*args, env_options_overrides=older | (env_options_overrides or {}), **kwargs)

    jax.config.update(_UNOPTIMISED, True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "get_compile_options", quick)
        yield
    jax.config.update(_UNOPTIMISED, before)
