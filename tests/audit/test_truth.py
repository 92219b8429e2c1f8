import numpy as np
import pytest

from jaxrl import ValueMeaning
from jaxrl.audit.truth import FOREVER, NEGLIGIBLE, Futures, Realised
from jaxrl.data.episode import Episode


def slow_return(episode, meaning, gamma, start, horizon):
    total = 0.0
    for k in range(min(horizon, 1000)):
        t = start + k
        if t == episode.length:
            return total if gamma**k <= NEGLIGIBLE else np.nan
        total += gamma**k * max(min(np.sign(episode.rewards[t]) * 0.5, 0.4), -0.4)
        game_over = t == episode.length - 1 and not episode.truncated
        life_over = meaning.life_ends_sum and episode.life_lost[t]
        if game_over or life_over or t + 1 == meaning.time_limit:
            break
    return total


@pytest.mark.parametrize("gamma", [0.5, 1.0])
@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize("ending", [{}, {"life_ends_sum": True}, {"time_limit": 30}])
def test_realised_returns(gamma, truncated, ending):
    rng, steps = np.random.default_rng(0), 30
    episode = Episode(
        index=0,
        seed=0,
        actions=np.zeros(steps, int),
        rewards=rng.integers(-3, 9, steps).astype(float),
        life_lost=np.isin(np.arange(steps), (4, 5, 17)),
        truncated=truncated,
        probabilities=np.ones((steps, 1)),
        state_hashes=np.arange(steps),
    )
    meaning = ValueMeaning(
        reward_transform="sign", reward_scale=0.5, max_scaled_reward=0.4, **ending
    )
    horizons = [0, 1, 4, 12, 30, FOREVER]
    got = Realised(episode, meaning, gamma).at(np.arange(steps)[:, None], np.array(horizons))
    want = [[slow_return(episode, meaning, gamma, t, h) for h in horizons] for t in range(steps)]
    np.testing.assert_allclose(got, want, atol=1e-12)
    assert np.isnan(got).any() == (truncated and "time_limit" not in ending)


def test_a_future_that_was_cut_off_says_nothing_of_later_horizons():
    futures = Futures(
        np.array([[4.0, 4, 4], [4, 4, 0], [4, 4, 0]]),
        np.array([3, 2, 2]),
        np.array([False, True, False]),
    )
    horizons = np.array([1, 3, 4])
    want = np.array([[1, 1.75, np.nan], [1, 1.5, 1.5], [1, np.nan, np.nan]])
    np.testing.assert_equal(
        futures.returns(ValueMeaning(reward_transform="clip"), 0.5, horizons), want
    )
    np.testing.assert_equal(futures.returns(None, 0.5, horizons), 4 * want)
