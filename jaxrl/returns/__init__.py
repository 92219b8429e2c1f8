"""Returns, horizons and rediscounting, as pure functions.

V_h is the discounted sum of the next h rewards, so V_0 = 0. Time and horizons run along the last
axis, and any leading axes are a batch. Given a JAX array, a function computes in JAX and works
under `jit`, `vmap` and `grad`. Otherwise it computes in NumPy's float64, and JAX is never imported.
"""

from jaxrl.returns.horizons import interpolate, spaced_horizons
from jaxrl.returns.rediscounting import rediscount, rediscount_dcyc, rediscount_min_error
from jaxrl.returns.sums import discounted_return, returns_by_horizon

__all__ = [
    "discounted_return",
    "interpolate",
    "rediscount",
    "rediscount_dcyc",
    "rediscount_min_error",
    "returns_by_horizon",
    "spaced_horizons",
]
