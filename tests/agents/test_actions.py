import numpy as np
import pytest
import scipy.special
import scipy.stats

from jaxrl.agents.actions import action_probabilities, sample_actions, uniform_draws

LOGITS = np.array([[0.5, 2.0, -1.0]])
SOFT, GREEDY = scipy.special.softmax(LOGITS, axis=1), np.array([[0.0, 1.0, 0.0]])


@pytest.mark.parametrize(
    ("temperature", "epsilon", "want"),
    [
        (1, 0, SOFT),
        (2, 0, scipy.special.softmax(LOGITS / 2, axis=1)),
        (1e-320, 0, GREEDY),
        (0, 0, GREEDY),
        (-0.25, 0, 0.75 * GREEDY + 0.25 * SOFT),
        (-1, 0, SOFT),
        (0, 0.3, 0.7 * GREEDY + 0.1),
    ],
)
def test_probabilities(temperature, epsilon, want):
    got = action_probabilities(LOGITS, temperature=temperature, epsilon=epsilon)
    np.testing.assert_allclose(got, want)


def test_samples_follow_the_probabilities_and_never_pick_a_zero():
    probabilities, count = np.array([0.0, 0.2, 0.0, 0.8, 0.0]), 50_000
    draws = uniform_draws(np.full(count, 7, np.uint64), np.arange(count, dtype=np.uint64))
    draws[:2] = 0.0, np.nextafter(1.0, 0.0)
    counts = np.bincount(sample_actions(np.tile(probabilities, (count, 1)), draws), minlength=5)
    assert not counts[::2].any()
    assert scipy.stats.binomtest(counts[1], count, 0.2).pvalue > 0.01


def test_draws_are_splitmix64():
    # The generator's published first output for seed 0.
    (draw,) = uniform_draws(np.zeros(1, np.uint64), np.zeros(1, np.uint64))
    assert draw == (0xE220A8397B1DCDAF >> 11) / 2**53
