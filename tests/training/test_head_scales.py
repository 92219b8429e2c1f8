import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrl.envs import ArraySpec, Discrete
from jaxrl.envs.spec import Unnamed
from jaxrl.training import TrainSettings, head_scales, model, value_loss
from jaxrl.training.learner import Learner, Rollout


def test_a_scale_lies_between_a_heads_share_of_the_longest_ones_size_and_of_its_errors():
    horizons = np.arange(6)
    # Horizon 0; no reward yet; exact; a hundredth of the size with equal errors; larger; longest.
    targets, errors = np.array([[[[0, 0, 50, 4, 900, 500]]], [[[3, 0, 0, 3, 3, 3.0]]]])

    sizes = head_scales.observe(head_scales.no_sizes(6), targets, errors)

    want = [1, 0.001, 0.1, 0.01 * 100**0.15, 1, 1]
    np.testing.assert_allclose(head_scales.scales(sizes, horizons), want, rtol=1e-4)
    assert (head_scales.scales(head_scales.no_sizes(6), horizons) == 1).all()


def test_an_update_is_adams_on_a_layer_whose_outputs_are_scaled():
    sizes = {"num_envs": 2, "rollout_steps": 8, "minibatch_size": 16, "hidden_units": 8}
    settings = TrainSettings(encoder="mlp", dual=True, value_epochs=3, tvf_heads=4, **sizes)
    settings = dataclasses.replace(settings, max_grad_norm=0.05, normalise_observations=False)
    agent = model.new_agent(settings, Unnamed(observation=ArraySpec((3,)), actions=Discrete(2)))
    rng, learner = np.random.default_rng(0), Learner(agent.network, settings, values_only=True)
    seen, rewards = rng.normal(size=(9, 2, 3)).astype("f4"), rng.random((8, 2), "f4")
    state = learner.init(agent.params, jax.random.key(0))
    values = np.zeros((9, 2, 4), "f4") + np.float32([0, 3, 20, 200])
    played = np.zeros((8, 2), int), np.zeros((8, 2, 2)), values, rewards, rewards > 1
    ready = learner._prepare(state.key, state.head_sizes, Rollout(None, *played))
    assert ready.scales[1] < 0.9

    got = learner.update(state, Rollout(seen[:-1], *played), 0.01)[0].params["params"]["value_net"]

    def with_heads(tower, factor):
        return {**tower, "horizons": jax.tree.map(lambda x: x * factor, tower["horizons"])}

    @jax.jit
    @jax.grad
    def gradient(inner):
        params = {"params": {**agent.params["params"], "value_net": inner}}
        heads = agent.network.apply(params, seen[:-1].reshape(16, 3))[0].horizon_values
        weights = settings.heads()[1] / ready.scales**2
        targets = jnp.reshape(ready.samples.targets, (16, 4))
        return value_loss(ready.scales * heads, targets, weights=weights)

    adam = optax.chain(optax.clip_by_global_norm(0.05), optax.adam(0.01, eps=1e-5))
    inner = with_heads(agent.params["params"]["value_net"], 1 / ready.scales)
    moments = adam.init(inner)
    for _ in range(3):
        step, moments = adam.update(gradient(inner), moments)
        inner = optax.apply_updates(inner, step)
    for found, wanted in zip(*map(jax.tree.leaves, (got, with_heads(inner, ready.scales)))):  # noqa: B905
        np.testing.assert_allclose(found, wanted, atol=1e-5)
