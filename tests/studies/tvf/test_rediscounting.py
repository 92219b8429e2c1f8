import dataclasses

import jax
import numpy as np
import pytest

from jaxrl.envs import ArraySpec, Discrete
from jaxrl.envs.spec import Unnamed
from jaxrl.studies.tvf.config import VARIANTS
from jaxrl.studies.tvf.rediscounting import judge
from jaxrl.training import model
from jaxrl.training.learner import Learner, Rollout


def test_planted_errors_are_found_through_the_noise_of_the_futures():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        true, episodes = rng.normal(size=400), np.arange(400) // 10
        futures = true[:, None] + rng.normal(size=(400, 4))
        # Each seed has an offset of its own, beside its error at each state.
        heads = true + 0.2 + rng.normal(0, 0.05, (3, 1)) + rng.normal(0, 0.4, (3, 400))
        value = true + rng.normal(0, 0.3, (3, 400))
        found = judge({"heads": heads, "value": value}, futures, episodes)
        low, high = found["excess"]["ci95"]
        excess = 0.2**2 + 0.05**2 + 0.4**2 - 0.3**2
        covered.append((low < excess < high, found["value"]["rmse"], found["spread"], high - low))
    coverage, rmse, spread, width = np.mean(covered, axis=0)
    assert coverage >= 0.95 and width < 2 * excess
    assert (rmse, spread) == pytest.approx((0.3, 1), abs=0.02)


def test_a_values_only_learner_fits_the_discounted_sum_and_leaves_the_policy():
    sizes = {"num_envs": 2, "rollout_steps": 16, "minibatch_size": 32, "hidden_units": 16}
    settings = dataclasses.replace(VARIANTS["dual-undiscounted"], tvf=False, gamma=0.5, **sizes)
    env = Unnamed(observation=ArraySpec((1, 16, 16), "uint8"), actions=Discrete(2))
    agent = model.new_agent(settings, env)
    learner = Learner(agent.network, settings, values_only=True)
    state = learner.init(agent.params, jax.random.key(0))
    seen, ones = np.full((17, 2, 1, 16, 16), 200, np.uint8), np.ones((16, 2), np.float32)

    for _ in range(150):
        values = learner.values(state.params, seen)
        rollout = Rollout(seen[:-1], ones.astype(int), np.zeros((16, 2, 2)), values, ones, ones < 0)
        state, _ = learner.update(state, rollout, 3e-3)

    np.testing.assert_allclose(values, 1 / (1 - 0.5), atol=0.05)
    prediction, _ = agent.apply(state.params, seen[0], ())
    np.testing.assert_allclose(prediction.value, values[0, :, 0], atol=0.05)
    before, after = (each["params"]["policy_net"] for each in (agent.params, state.params))
    jax.tree.map(np.testing.assert_array_equal, before, after)
