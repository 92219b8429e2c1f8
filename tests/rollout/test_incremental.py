import jax
import numpy as np
import pytest

from jaxrl import Agent
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Impala, Nature
from jaxrl.agents.networks.heads import PolicyAndValue, QNetwork
from jaxrl.rollout import incremental
from jaxrl.rollout.policy import Policy
from jaxrl.timing import Stopwatch
from tests import toys

LANES, NATURE = 6, Nature(96, (8, 16, 16))


def seeded(shape, network):
    params = toys.random_params(network, shape)
    if "statistics" in params:
        params["statistics"]["var"] = np.abs(params["statistics"]["var"])
    return Agent(network=network, params=params, input_shape=shape)


def changing_pictures(shape, steps):
    """All black at first. Then nothing, single pixels or whole pictures change."""
    rng, pictures = np.random.default_rng(1), np.zeros((LANES, *shape), np.uint8)
    for step in range(steps):
        yield pictures
        for _ in range(step % 4 * LANES):
            pictures[tuple(rng.integers(pictures.shape))] = rng.integers(256)
        if step % 5 == 4:
            pictures[rng.integers(LANES)] = rng.integers(256, size=shape)


@pytest.mark.parametrize(
    ("shape", "network"),
    [
        ((4, 84, 84), ActorCritic(NATURE, 3, 2)),
        ((3, 53, 42), ActorCritic(NATURE, 3, 2, dual=True, normalise=True, scaling="unit")),
        ((1, 36, 47), ActorCritic(NATURE, 3, 2, head_bias=False, value_is_last_head=True)),
        ((2, 40, 40), PolicyAndValue(NATURE, 3, pixel_divisor=100.0)),
        ((2, 40, 40), PolicyAndValue(NATURE, 3, value_encoder=NATURE.clone())),
        ((2, 40, 40), QNetwork(NATURE, 3)),
        ((2, 40, 40), QNetwork(NATURE, 3, atoms=(-1.0, 0.0, 0.5, 2.0))),
    ],
)
def test_reuse_gives_what_the_whole_network_does(shape, network):
    agent, rng = seeded(shape, network), np.random.default_rng(2)
    assert incremental.supports(agent)
    policy, whole = Policy(agent, device=jax.devices()[0], reuse=True), jax.jit(agent.apply)
    for step, pictures in enumerate(changing_pictures(shape, 40)):
        # Lanes and the value tower sit out some steps, and must catch up.
        lanes = np.sort(rng.choice(LANES, rng.integers(1, 5), replace=False))
        found = policy.decide(pictures, [], lanes, values=step % 3 > 0, clock=Stopwatch())
        wanted, _ = whole(agent.params, pictures, ())
        chances = np.asarray(jax.nn.softmax(wanted.logits))[lanes]
        np.testing.assert_allclose(found.probabilities, chances, atol=1e-5)
        if step % 3:
            values = np.column_stack([part for part in wanted[1:] if part is not None])[lanes]
            np.testing.assert_allclose(found.values, values, atol=1e-5)


def test_no_bit_depends_on_earlier_pictures_or_other_lanes():
    agent = seeded((4, 84, 84), ActorCritic(NATURE, 3, 2))
    network = incremental.IncrementalNetwork(agent)
    for pictures in changing_pictures((4, 84, 84), 12):
        kept = network(pictures, np.arange(LANES), values=True)
        afresh = incremental.IncrementalNetwork(agent)(pictures[5:], np.arange(1), values=True)
        np.testing.assert_array_equal(np.hstack(kept)[5:], np.hstack(afresh))


@pytest.mark.parametrize(
    "network",
    [
        ActorCritic(Impala(), 3),
        PolicyAndValue(NATURE, 3, value_units=(8,)),
        PolicyAndValue(NATURE, 3, value_encoder=Impala()),
        QNetwork(NATURE, 3, hidden_units=(8,)),
    ],
)
def test_other_networks_run_whole(network):
    assert not incremental.supports(Agent(network=network, params={}, input_shape=(4, 84, 84)))
