import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests.compiling import quick_compilation  # noqa: F401

# Push the cart the way that the pole is falling, or the other way, or go by its position.
WEIGHTS = np.float32([[0, 0, 1, 1], [0, 0, -1, -1], [1, 0, 0, 0]])


def push(weights, observations):
    lean = observations @ weights
    return jnp.stack([-lean, lean], -1)


@pytest.fixture(scope="module")
def evaluator():
    agent = jaxrl.Agent.from_function(push, WEIGHTS[0], env="CartPole-v1", outputs="q")
    return jaxrl.Evaluator(agent, samples=3, max_steps=60)


@pytest.fixture(scope="module")
def wanted(evaluator):
    scores = np.stack([evaluator(weights).scores for weights in WEIGHTS])
    assert len({tuple(row) for row in scores}) == 3
    return scores


def test_inside_a_scan_it_gives_what_it_gives_outside(evaluator, wanted):
    def sometimes(step, weights):
        mean = jax.lax.cond(step != 1, lambda: evaluator(weights).mean, lambda: -1.0)
        return step + 1, mean

    _, means = jax.jit(lambda stacked: jax.lax.scan(sometimes, 0, stacked))(WEIGHTS)
    np.testing.assert_allclose(means, [wanted[0].mean(), -1, wanted[2].mean()], rtol=1e-6)


def test_weights_can_be_stacked_over_seeds_and_one_may_diverge(evaluator, wanted):
    np.testing.assert_array_equal(jax.vmap(evaluator)(WEIGHTS).lengths, wanted)
    stacked = np.stack([WEIGHTS, WEIGHTS[::-1]])
    stacked[1, 1] = np.nan
    got = evaluator(stacked)
    np.testing.assert_array_equal(got.scores, [wanted, [wanted[2], [np.nan] * 3, wanted[0]]])
    assert got.mean.shape == (2, 3)


SCRIPT = """
import jax, numpy as np, jaxrl
from jax.sharding import PartitionSpec as P
agent = jaxrl.load_agent("demo-pong")
evaluator = jaxrl.Evaluator(agent, samples=2, max_steps=20)
stacked = jax.tree.map(lambda leaf: np.stack([leaf] * jax.device_count()), agent.params)
mesh = jax.make_mesh((jax.device_count(),), "d", axis_types=(jax.sharding.AxisType.Auto,))
sharded = jax.shard_map(evaluator, mesh=mesh, in_specs=P("d"), out_specs=P("d"))
assert (np.asarray(jax.jit(sharded)(stacked).lengths) == 20).all()
"""


@pytest.mark.slow
@pytest.mark.parametrize("variable", [{"JAX_NUM_CPU_DEVICES": "4"}, {"PJRT_NPROC": "1"}, {}])
def test_it_does_not_wait_for_threads_that_wait_for_it(variable):
    subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | variable, check=True, timeout=150
    )
