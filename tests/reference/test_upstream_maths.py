"""Returns, rediscounting and training targets against the original code's outputs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl import returns, training
from tests import references

pytestmark = pytest.mark.filterwarnings("ignore:rediscounting from")


@pytest.fixture(params=references.cases("upstream", "**/maths*.npz"))
def maths(request):
    references.folder("upstream")
    return dict(np.load(request.param))


def pairs(maths):
    return enumerate({"old_gamma": old, "new_gamma": new} for old, new in maths["gamma_pairs"])


def test_discounted_returns(maths):
    got = [returns.discounted_return(maths["rewards"], gamma=gamma) for gamma in maths["gammas"]]
    np.testing.assert_allclose(got, maths["discounted"], rtol=1e-10, atol=1e-12)


def test_the_three_estimates_on_dense_heads(maths):
    for row, gammas in pairs(maths):
        values = maths["dense_values"][row]
        curve = values, np.arange(1, len(values) + 1)
        risky = {"std": maths["dense_std"], **gammas}
        got = {
            "dense_rediscounted": returns.rediscount(*curve, **gammas),
            "dense_min_error": returns.rediscount_min_error(*curve, **risky),
            "dense_dcyc": returns.rediscount_dcyc(*curve, **risky),
            "dense_dcyc_alpha1": returns.rediscount_dcyc(*curve, **risky, alpha=1),
        }
        for name, value in got.items():
            np.testing.assert_allclose(value, maths[name][row], rtol=1e-8, atol=1e-10, err_msg=name)


def test_sparse_heads_give_the_closed_form(maths):
    horizons = maths["sparse_horizons"]
    for row, gammas in pairs(maths):
        values, want = maths["sparse_values"][row], maths["sparse_true"][row]
        got = returns.rediscount(values, horizons, **gammas)
        if gammas["new_gamma"] <= gammas["old_gamma"]:
            np.testing.assert_allclose(got, want, rtol=1e-8)
            single = returns.rediscount(jnp.asarray(values, jnp.float32), horizons, **gammas)
            np.testing.assert_allclose(single, want, rtol=1e-5)
        else:
            # Rewards discounted to below float64's resolution are missing from the input.
            kept = gammas["old_gamma"] ** horizons > 1e-6
            np.testing.assert_allclose(got[kept], want[kept], rtol=1e-8)
            lost = gammas["new_gamma"] ** horizons[gammas["old_gamma"] ** horizons > 1e-15][-1]
            np.testing.assert_allclose(got, want, rtol=lost + 1e-8)


def test_geometric_heads(maths):
    sizes = [name.split("_")[1:] for name in maths if name.startswith("horizons_")]
    assert sizes
    for heads, longest in sizes:
        horizons, weights = returns.spaced_horizons(int(heads), int(longest))
        np.testing.assert_array_equal(horizons, maths[f"horizons_{heads}_{longest}"])
        np.testing.assert_array_equal(weights, maths[f"weights_{heads}_{longest}"])


def test_training_targets(maths):
    def one_lane(rewards, ended, values):
        heads = maths["target_horizons"], maths["target_n_steps"]
        return training.tvf_targets(rewards, ended, values, *heads, gamma=maths["target_gamma"])

    rollout = (maths[f"target_{name}"] for name in ("rewards", "dones", "values"))
    got = jax.jit(jax.vmap(one_lane, in_axes=1, out_axes=1))(*rollout)
    np.testing.assert_allclose(got, maths["target_returns"], rtol=1e-5, atol=1e-5)
