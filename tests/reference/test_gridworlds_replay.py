"""Prioritised replay against what cpprb's buffer did."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.data.buffers import ReplayBuffer, Transition
from tests import references

BATCH = 64


@pytest.mark.parametrize("path", references.cases("gridworlds", "prioritised_replay*.json"))
def test_frequencies_weights_and_the_next_priority(path):
    references.folder("gridworlds")
    cases = json.loads(path.read_text())
    buffer = ReplayBuffer(capacity=max(len(case["weights"]) for case in cases), prioritised=True)
    step = Transition(*[np.zeros(1, np.float32)] * 6)
    add, update = jax.jit(buffer.add), jax.jit(buffer.update)
    draw = jax.jit(jax.vmap(lambda state, key: buffer.sample(state, key, BATCH), (None, 0)))

    for case in cases:
        state = buffer.init(np.float32(0))
        for index, priority in enumerate(case["priorities"]):
            state = update(add(state, step), np.array([index]), jnp.array([priority]))
        state = add(state, step)
        keys = jax.random.split(jax.random.key(0), case["draws"] // BATCH)
        sample = jax.device_get(draw(state, keys))

        assert state.max_priority == pytest.approx(case["priority_given_to_next_insert"])
        weights = np.array(case["weights"])
        np.testing.assert_allclose(sample.weights, weights[sample.indices], atol=1e-5)
        counts = np.bincount(sample.indices.ravel())
        assert counts.all()
        # Each of the two samples is within 0.001 of the true share.
        np.testing.assert_allclose(counts / counts.sum(), case["frequency"], atol=0.002)
        # One draw from each slice of the mass gives a batch in the buffer's order.
        assert (np.diff(sample.indices, axis=1) >= 0).all()
