import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.data import sum_tree
from jaxrl.data.buffers import ReplayBuffer, Transition

LANES, STEPS, STACK = 3, 120, 3
# Neither ring divides by the lanes, and both wrap many times.
SMALL = {"capacity": 20, "lanes": LANES, "max_episodes": 2}


def play(seed, end_chance):
    """Steps [STEPS, LANES] whose frames are all different, and each one's stack, by id."""
    rng = np.random.default_rng(seed)
    frames = iter(range(1, 10**6))
    histories = [[next(frames)] * STACK for _ in range(LANES)]
    rows, stacks = [], []
    for number in range(STEPS * LANES):
        history = histories[number % LANES]
        history.append(next(frames))
        terminated, truncated = rng.random(2) < end_chance
        rows.append((history[-2], number, number / 4, history[-1], terminated, truncated))
        stacks.append(history[-STACK - 1 :])
        if terminated or truncated:
            history[:] = [next(frames)] * STACK
    columns = (jnp.array(np.reshape(column, (STEPS, LANES))) for column in zip(*rows, strict=True))
    return Transition(*columns), np.array(stacks)


@pytest.fixture(scope="module", params=["uniform", "prioritised stacks"])
def run(request):
    extras = {} if request.param == "uniform" else {"prioritised": True, "stack": STACK}
    buffer = ReplayBuffer(**SMALL, **extras)

    def step(state, inputs):
        state = buffer.add(state, inputs[0])
        sample = buffer.sample(state, inputs[1], 400)
        return buffer.update(state, sample.indices, jnp.ones(400)), (state.size, sample)

    keys = jax.random.split(jax.random.key(0), STEPS)
    return buffer, jax.jit(lambda steps: jax.lax.scan(step, buffer.init(0), (steps, keys))[1])


@pytest.mark.parametrize("end_chance", [0.0, 0.03, 0.3, 1.0])
def test_samples_are_exactly_the_newest_transitions(run, end_chance):
    buffer, scan = run
    steps, stacks = play(1, end_chance)

    sizes, samples = jax.device_get(scan(steps))

    got = samples.transitions
    for t, size in enumerate(sizes):
        assert set(got.action[t]) == set(range((t + 1) * LANES - size, (t + 1) * LANES))
    want = Transition(*(np.ravel(column)[got.action] for column in steps))
    if buffer.stack:
        stack = stacks[got.action]
        want = want._replace(observation=stack[..., :-1], next_observation=stack[..., 1:])
    jax.tree.map(np.testing.assert_array_equal, got, want)
    np.testing.assert_allclose(samples.weights, 1, rtol=1e-6)

    ended = np.ravel(steps.terminated | steps.truncated)
    for t in range(buffer.capacity, STEPS):
        ends = ended[(t + 1) * LANES - buffer.capacity : (t + 1) * LANES].sum()
        assert buffer.capacity // 2 <= sizes[t] <= buffer.capacity
        assert sizes[t] == buffer.capacity or ends > buffer.max_episodes


def test_an_empty_buffer_gives_no_weight_and_bad_errors_spoil_nothing():
    buffer = ReplayBuffer(capacity=8, lanes=LANES, prioritised=True)
    step = jax.tree.map(lambda column: column[0], play(0, 0.0)[0])

    @jax.jit
    def weights(key):
        empty = buffer.init(0)
        state = buffer.add(empty, step, jnp.array([3.0, 0.5, 0.5]))
        # Row 5 holds nothing, and must stay undrawn.
        state = buffer.update(state, jnp.array([1, 5]), jnp.array([jnp.nan, 2.0]))
        return buffer.sample(empty, key, 64).weights, buffer.sample(state, key, 64, beta=1.0)

    none, sample = jax.device_get(weights(jax.random.key(0)))

    assert not none.any()
    assert set(sample.indices) == {0, 1, 2}
    want = (np.array([3.0001, 3.0001, 0.5001]) / 0.5001) ** -0.6
    np.testing.assert_allclose(sample.weights, want[sample.indices], rtol=1e-5)


def test_frames_are_stored_once_and_a_scan_copies_no_ring():
    buffer = ReplayBuffer(capacity=50_000, lanes=LANES, stack=4, prioritised=True)
    state = jax.eval_shape(buffer.init, 0)

    def step(state, inputs):
        state = buffer.add(state, inputs[0])
        sample = buffer.sample(state, inputs[1], 8)
        batch = sample.transitions
        errors = batch.reward + (batch.next_observation - batch.observation).sum(axis=1)
        return buffer.update(state, sample.indices, errors), sample

    scan = jax.jit(lambda state, inputs: jax.lax.scan(step, state, inputs), donate_argnums=0)
    inputs = play(0, 0.1)[0], jax.random.split(jax.random.key(0), STEPS)
    program = scan.lower(state, inputs).compile().as_text()

    assert len(state.frames) < 1.26 * buffer.capacity
    copied = re.findall(r"= \w+\[([\d,]+)\]\S* copy\(", program)
    assert copied and max(np.prod(list(map(int, shape.split(",")))) for shape in copied) < 50_000


def test_the_tree_inverts_the_cumulative_mass():
    rng = np.random.default_rng(0)
    masses = rng.integers(0, 9, 3000) * (rng.random(3000) < 0.3)  # Whole, so sums are exact.
    masses[-200:] = 0
    quantiles = (np.arange(masses.sum()) + 0.5) / masses.sum()

    @jax.jit
    def find(masses, quantiles):
        tree = sum_tree.assign(sum_tree.init(len(masses)), jnp.arange(len(masses)), masses)
        return sum_tree.find(tree, quantiles), tree.smallest

    (indices, found), smallest = find(masses.astype(np.float32), np.append(quantiles, [0, 1.001]))

    want = np.repeat(np.arange(3000), masses)
    np.testing.assert_array_equal(indices, np.append(want, want[[0, -1]]))
    np.testing.assert_array_equal(found, masses[indices])
    assert smallest == 1


@pytest.mark.parametrize(
    "settings", [{"lanes": 0}, {"lanes": 9}, {"stack": 0}, {"alpha": 2}, {"max_episodes": -1}]
)
def test_impossible_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ReplayBuffer(capacity=8, **settings)
