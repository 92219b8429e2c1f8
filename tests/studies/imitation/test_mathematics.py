import jax
import numpy as np
import pytest

from jaxrl.studies.imitation import ccil, crlr
from jaxrl.studies.imitation.losses import balancing_loss, quantise, vae_terms


def slow_balancing_loss(weights, codes, num_codes):
    cells, total = range(codes.shape[1]), 0.0
    for q in cells:
        for code in range(num_codes):
            has = codes == code
            given = max(weights[has[:, q]].sum(), 1e-12)
            shares = [(p != q) * weights[has[:, p] & has[:, q]].sum() / given for p in cells]
            total += np.var(shares, ddof=1)
    return total


def tangled_codes(size):
    """Cell 1 usually copies cell 0, and nobody has the last code."""
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(size, 3))
    codes[:, 1] = np.where(rng.random(size) < 0.8, codes[:, 0], codes[:, 1])
    return codes


def test_the_balancing_loss_and_its_gradient_match_the_definition():
    codes, weights = tangled_codes(40), np.random.default_rng(1).dirichlet(np.ones(40))
    loss, gradient = jax.jit(jax.value_and_grad(balancing_loss), static_argnums=2)(
        weights, codes, 5
    )
    slow = slow_balancing_loss(weights, codes, 5)
    slopes = [(slow_balancing_loss(weights + h, codes, 5) - slow) / 1e-8 for h in 1e-8 * np.eye(40)]
    np.testing.assert_allclose(loss, slow, rtol=1e-5)
    np.testing.assert_allclose(gradient, slopes, atol=1e-4)


@pytest.mark.parametrize("size", [40, 15_000])
def test_crlrs_weights_lower_the_balancing_loss(size):
    codes, equal = tangled_codes(size), np.full(size, 1 / size)
    steps = 300 if size < 100 else 5
    weights = crlr.rebalance(equal, codes, np.zeros(size), num_codes=5, steps=steps)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert slow_balancing_loss(weights, codes, 5) < 0.75 * slow_balancing_loss(equal, codes, 5)
    copied = codes[:, 0] == codes[:, 1]
    assert weights[copied].mean() < weights[~copied].mean()


def test_crlrs_fit_is_the_optimum_with_weights_of_mean_one():
    codes, weights = tangled_codes(60), np.random.default_rng(2).dirichlet(np.ones(60))
    actions = codes[:, 2] % 3
    fit = crlr.fit_logistic(codes, actions, weights, num_codes=5, num_actions=3)
    one_hot = np.eye(5)[codes]
    chances = np.exp(np.einsum("npk,pka->na", one_hot, fit.coefficients) + fit.intercept)
    chances /= chances.sum(axis=1, keepdims=True)
    errors = 60 * weights[:, None] * (chances - np.eye(3)[actions])
    slopes = np.einsum("npk,na->pka", one_hot, errors) + fit.coefficients
    assert np.abs(slopes).max() < 0.01 and np.abs(errors.sum(axis=0)).max() < 0.01
    np.testing.assert_allclose(fit.entropies, -np.log(chances[np.arange(60), actions]))
    assert (chances.argmax(axis=1) == actions).all()


def test_the_quantiser_takes_the_nearest_code_and_passes_gradients_straight_through():
    rng = np.random.default_rng(3)
    features, upstream = rng.normal(size=(2, 2, 3, 3, 4)).astype(np.float32)
    codebook = rng.normal(size=(7, 4)).astype(np.float32)

    def downstream(features, codebook):
        quantised = quantise(features, codebook)
        return (quantised.features * upstream).sum(), quantised

    gradients, quantised = jax.jit(jax.grad(downstream, (0, 1), has_aux=True))(features, codebook)
    nearest = np.linalg.norm(features[..., None, :] - codebook, axis=-1).argmin(axis=-1)
    np.testing.assert_array_equal(quantised.codes, nearest.reshape(2, 9))
    np.testing.assert_allclose(quantised.features, codebook[nearest], atol=1e-6)
    np.testing.assert_allclose(gradients[0], upstream)
    assert not np.any(gradients[1])


def test_only_kl_below_the_tolerance_loses_its_gradient():
    def kl(means):
        return vae_terms(means, means, means, 0 * means, tolerance=0.1)[1]

    means = np.array([[0.1, 0.1], [30.0, -30.0]], np.float32)
    np.testing.assert_allclose(jax.jit(jax.grad(kl))(means), [[0, 0], [15, -15]])


def test_the_ridge_fit_solves_the_stacked_least_squares_problem():
    rng = np.random.default_rng(4)
    masks, rewards = rng.random((6, 9)) < 0.5, rng.normal(size=6)
    design = np.block([[masks, np.ones((6, 1))], [np.eye(9), np.zeros((9, 1))]])
    want = np.linalg.lstsq(design, np.append(rewards, np.zeros(9)))[0]
    np.testing.assert_allclose(np.append(*ccil.fit_ridge(masks, rewards)), want, atol=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_ccils_search_finds_a_planted_mask(seed):
    rng = np.random.default_rng(100 + seed)
    planted = rng.random(50) < 0.3

    def play(episode, mask):
        return np.mean(mask == planted) + rng.normal(0, 0.01)

    search = ccil.search_mask(play, 50, episodes=120, temperature=10, seed=seed)
    np.testing.assert_array_equal(search.mask, planted)


def test_a_lower_temperature_makes_the_search_try_better_masks():
    def late_reward(temperature):
        search = ccil.search_mask(
            lambda _, mask: mask[:4].mean(), 8, episodes=60, temperature=temperature, seed=0
        )
        return search.rewards[30:].mean()

    assert late_reward(10) < 0.65 and late_reward(0.02) > 0.9
