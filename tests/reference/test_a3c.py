"""Trained recurrent agents, against what torch computes and scores with them."""

import math
import re

import jax
import numpy as np
import pytest

import jaxrl
from jaxrl.atari import AtariLanes
from tests import references

each_agent = pytest.mark.parametrize("golden", references.cases("a3c", "*/golden.npz"))


@each_agent
def test_observations_and_outputs(golden):
    references.folder("a3c")
    agent, want = jaxrl.load_agent(golden.parent), dict(np.load(golden))
    lanes = AtariLanes(agent.game, agent.protocol, agent.recipe, 1)
    luck = {"noop_draws": np.zeros(1, int), "step_skips": want["frames"], "frame_actions": []}
    lanes.start(0, 0, luck)
    apply, carry = jax.jit(agent.apply), agent.initial_carry(1)
    params, observations = jax.device_put(agent.params), []
    for t, action in enumerate(want["actions"]):
        observations.append(lanes.observations.copy())
        prediction, carry = apply(params, observations[-1], carry)
        np.testing.assert_allclose(prediction.logits[0], want["logits"][t], atol=1e-3)
        np.testing.assert_allclose(prediction.value[0], want["values"][t], atol=1e-3)
        assert lanes.step([0], [action]).rewards[0] == want["rewards"][t]
    got = np.concatenate(observations)[want["observation_steps"], 0]
    np.testing.assert_array_equal(got, want["observations"])


@pytest.mark.slow
@each_agent
def test_scores(golden):
    readme = (references.folder("a3c") / "README.md").read_text()
    agent = jaxrl.load_agent(golden.parent)
    row = re.search(rf"\| {agent.game} \|.*\| ([\d.]+) ± ([\d.]+) \(", readme, re.IGNORECASE)
    summary = jaxrl.evaluate_agent(agent, samples=64).summary
    assert abs(summary["mean"] - float(row[1])) < 3 * math.hypot(summary["stderr"], float(row[2]))
