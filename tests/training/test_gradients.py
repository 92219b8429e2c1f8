import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl import native
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Impala, Nature
from jaxrl.agents.networks.small import Small
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.training import gradients
from jaxrl.training.patches import Scaling, Trunk, Weights, Window
from tests import toys
from tests.instruction_sets import each_isa

needs_extension = pytest.mark.skipif(not native.extension(), reason=str(native.absence()))

STEPS, GAMES = 16, 4


@functools.cache
def played(game):
    rng, every, pictures = np.random.default_rng(0), np.arange(GAMES), []
    with AtariLanes(game, PROTOCOLS["envpool"], RECIPES["envpool"], GAMES) as lanes:
        for lane in range(GAMES):
            lanes.start(lane, lane)
        for _ in range(20 + STEPS):
            lanes.step(every, rng.integers(lanes.num_actions, size=GAMES))
            pictures.append(lanes.observations.copy())
    return np.stack(pictures[-STEPS:])


def noise(*shape):
    return np.random.default_rng(1).integers(256, size=(STEPS, GAMES, *shape), dtype=np.uint8)


def variables(network, pictures):
    params = toys.random_params(network, pictures.shape[2:])
    if network.normalise:  # Of the first steps alone, so that later pixels are clipped.
        first = np.asarray(network.scale(pictures[:2]))
        params["statistics"] = {"mean": first.mean((0, 1)), "var": first.var((0, 1))}
    return params


def gradient_function(form, params, pictures, rows):
    @jax.jit
    def gradient(params, arranged):
        def loss(weights, rows):
            batch = jax.lax.collapse(arranged, 0, 2)[rows]
            prediction, _ = form.network.apply({**params, "params": weights}, batch)
            return jnp.mean((prediction.logits - 1) ** 2) + jnp.mean(prediction.value**2)

        return form.mean(lambda rows: jax.value_and_grad(loss)(params["params"], rows), rows)

    return lambda: jax.device_get(gradient(*form.arrange(params, pictures)))


def assert_close(got, want):
    for found, wanted in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())
    assert all(np.any(leaf) for leaf in jax.tree.leaves(want[1]["policy_net"]["encoder"]))


CASES = {
    "nature, Breakout": (ActorCritic(Nature(128), 3), lambda: played("Breakout")),
    "nature, standardised": (
        ActorCritic(
            Nature(32), 3, dual=True, normalise=True, scaling="unit", normalise_epsilon=0.2
        ),
        lambda: played("Qbert")[..., 10:55, 20:71],
    ),
    "nature, noise": (
        ActorCritic(Nature(20, (16, 32, 16)), 3, scaling="centered"),
        lambda: noise(3, 37, 46),
    ),
    "small, standardised": (
        ActorCritic(Small(48), 3, normalise=True, normalise_epsilon=0.03),
        lambda: played("Breakout")[..., 36:, :48],
    ),
    "small, noise": (ActorCritic(Small(7), 3), lambda: noise(6, 21, 26)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_quick_forms_have_the_plain_gradient(case, monkeypatch):
    network, pictures = CASES[case][0], CASES[case][1]()
    rows = np.random.default_rng(2).integers(STEPS * GAMES, size=64, dtype=np.int32)
    arguments = variables(network, pictures), pictures, rows
    want = gradient_function(gradients.Plain(network), *arguments)()

    assert_close(gradient_function(gradients.OnBlocks(network), *arguments)(), want)
    if native.extension():
        if "noise" in case:
            monkeypatch.setattr(gradients.OnDistinctPatches, "_MOST_SAMPLES", 40)
        gradient = gradient_function(gradients.OnDistinctPatches(network), *arguments)
        for _ in each_isa():
            assert_close(gradient(), want)


@needs_extension
def test_the_small_trunk_is_dense_where_few_patches_repeat():
    small, nature = (gradients.form_for(ActorCritic(each, 3)) for each in (Small(), Nature()))
    assert small.suited_to(played("Breakout")) is small
    assert type(small.suited_to(noise(4, 48, 48))) is gradients.OnBlocks
    assert nature.suited_to(noise(4, 48, 48)) is nature


@needs_extension
def test_each_network_gets_the_quickest_form_that_fits_it(monkeypatch):
    def form(encoder):
        return type(gradients.form_for(ActorCritic(encoder, 3)))

    assert form(Nature()) is form(Small()) is gradients.OnDistinctPatches
    assert form(Nature(16, (4, 4, 4))) is gradients.OnBlocks
    assert form(Impala()) is gradients.Plain
    monkeypatch.setattr(native, "extension", lambda: None)
    assert form(Nature()) is gradients.OnBlocks


NATURE = Trunk((Window(8, 4), Window(4, 2), Window(3, 1)))


def nature_weights():
    rng, shapes = np.random.default_rng(3), [(256, 32), (512, 64), (576, 64), (3136, 128)]
    kernels = [(rng.normal(size=shape) / shape[0] ** 0.5).astype("f") for shape in shapes]
    return [Weights(kernel, kernel[0]) for kernel in kernels]


@needs_extension
@pytest.mark.parametrize("by_position", [False, True])
def test_patches_have_equal_numbers_exactly_when_their_pixels_are_equal(by_position):
    pictures = played("Qbert")[:6]
    ones = np.ones(pictures.shape[2:] if by_position else ())
    numbers = NATURE.number(pictures, Scaling(ones, ones)).numbers

    # The second layer's inputs see 8×8 pixels of every frame, the third's 20×20, and so on.
    for found, side, stride in zip(numbers, (8, 8, 20, 36), (4, 4, 8, 8), strict=True):
        seen = np.lib.stride_tricks.sliding_window_view(pictures, (side, side), (3, 4))
        seen = seen[:, :, :, ::stride, ::stride]
        seen = seen if found is numbers[0] else np.moveaxis(seen, 2, 4)
        positions, first = ((84 - side) // stride + 1) ** 2, {}
        wanted = [
            first.setdefault((patch.tobytes(), by_position and index % positions), len(first))
            for index, patch in enumerate(seen.reshape(found.size, -1))
        ]
        np.testing.assert_array_equal(np.ravel(found), wanted)
        assert len(first) < found.size


@needs_extension
def test_no_bit_depends_on_the_threads_or_on_other_calls_between_the_two_passes():
    weights, samples = nature_weights(), np.arange(STEPS * GAMES, dtype=np.int32)

    def results(threads, interrupted):
        trunk = dataclasses.replace(NATURE, threads=threads)
        rollout = trunk.number(played("Qbert"), Scaling(0.0, 1 / 255))
        features, backward = jax.vjp(lambda w: trunk.features(w, rollout, samples), weights)
        if interrupted:
            trunk.features(weights, rollout, samples[::-1].copy()).block_until_ready()
        return b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(backward(features)))

    assert results(1, False) == results(8, False) == results(8, True)


@needs_extension
def test_a_sample_outside_the_rollout_is_an_error():
    rollout = NATURE.number(played("Qbert"), Scaling(0.0, 1.0))
    with pytest.raises(jax.errors.JaxRuntimeError, match="no such sample"):
        NATURE.features(nature_weights(), rollout, np.int32([STEPS * GAMES])).block_until_ready()
