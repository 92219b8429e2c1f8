import pytest
from jax._src import compiler

_OPTIONS = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


@pytest.fixture(scope="module", autouse=True)
def unoptimised():
    """Import this into a module whose runs are so short that compiling is most of their cost.

    JAX takes these options only per function or per process, hence the private name.
    """
    usual = compiler.get_compile_options

    def quick(*args, env_options_overrides=None, **kwargs):
        overrides = _OPTIONS | (env_options_overrides or {})
        return usual(*args, env_options_overrides=overrides, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "get_compile_options", quick)
        yield
