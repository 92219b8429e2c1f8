import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl import Agent, ValueMeaning
from jaxrl.studies.shift import Family, episodes, evaluate, optimal_q, worlds
from jaxrl.studies.shift.layouts import Layout
from tests.studies.shift import slow

FAMILY, SAMPLES = Family(width=5, height=5), 40


class Planner(nn.Module):
    """Rebuilds the layout from what it sees, and solves it. It counts its steps in a carry."""

    def initial_carry(self, batch_size):
        return np.zeros(batch_size, np.int32)

    def __call__(self, observations, steps):
        def solve(seen):
            here, goal = (
                jnp.argwhere(seen[..., 0] == code, size=1)[0]
                for code in (worlds.PLAYER, worlds.GOAL)
            )
            layout = Layout(seen[..., 0] == worlds.LAVA, here, 0, goal, goal * 0 - 1, True)
            return optimal_q(FAMILY, layout, gamma=0.9)[0, *here, seen[*here, 2]]

        knobs = self.variables["knobs"]
        q = knobs["scale"] * jax.vmap(solve)(observations) + knobs["drift"] * steps[:, None]
        return (q, q.max(axis=1) + knobs["boast"]), steps + 1


def planner(scale=1.0, drift=0.0, boast=0.0, **settings):
    params = {"knobs": jax.tree.map(np.float32, {"scale": scale, "drift": drift, "boast": boast})}
    settings = {"temperature": 0, "value_meaning": ValueMeaning(gamma=0.9), **settings}
    return Agent(network=Planner(), params=params, input_shape=(5, 5, 3), **settings)


def run(agent, **options):
    return evaluate(agent, **{"samples": SAMPLES, "difficulties": [0.45], **options})


def test_a_perfect_agent_always_wins_and_agrees_with_the_oracle():
    found = run(planner(), difficulties=[0.45, 0.25])

    assert found.family == FAMILY
    assert [test.difficulty for test in found.tests] == [None, 0.25, 0.45]
    for test in found.tests:
        assert (test.success.mean, test.score.mean, test.agreement.mean) == (1, 1, 1)
        assert test.success.ci95 == pytest.approx((SAMPLES / (SAMPLES + 1.96**2), 1), abs=1e-4)
        assert (test.q_error.mean, test.value_bias.mean) == pytest.approx((0, 0), abs=1e-6)
        assert not test.failures and len(test.start_q) == 4 * SAMPLES


def test_errors_are_means_over_each_episodes_own_steps():
    # After t steps every prediction is 0.01 t too high, provided that the carry is kept right.
    test = run(planner(drift=0.01, epsilon=0.9)).tests[0]

    assert test.length.ci95[1] > 8
    assert test.value_bias.mean == pytest.approx(0.01 * (test.length.mean - 1) / 2, abs=1e-5)
    assert test.q_error.mean == pytest.approx(test.value_bias.mean, abs=1e-5)
    assert 0.2 < test.agreement.mean < 0.7


def test_predictions_are_judged_only_as_what_they_are():
    critic = run(planner(boast=0.25)).tests[0]
    assert critic.value_bias.mean == pytest.approx(0.25) and critic.q_error is None

    scaled = run(planner(3.0, value_meaning=ValueMeaning(gamma=0.9, reward_scale=3.0))).tests[0]
    assert scaled.q_error.mean == pytest.approx(0, abs=1e-6)

    unexplained = run(planner(value_meaning=ValueMeaning(gamma=0.9, untrained=("value",)))).tests[0]
    assert unexplained.value_bias is unexplained.q_error is None


def test_failures_are_told_apart_and_their_paths_kept():
    # With equal logits it always turns left, and so walks in a small circle.
    unshifted, shifted = run(planner(scale=0.0)).tests

    for test, axis in ((unshifted, 0), (shifted, 1)):
        assert test.lava.mean > 0 and test.timeout.mean > 0
        assert test.success.mean + test.lava.mean + test.timeout.mean == pytest.approx(1)
        for failure in test.failures:
            assert {failure.path[0][axis], failure.goal[axis]} == {0, 4}
            assert test.outcomes[failure.index] == failure.outcome[0]
            assert (abs(np.diff(failure.path, axis=0)).sum(axis=1) <= 1).all()
            assert (failure.path[-1] in failure.lava) == (failure.outcome == "lava")
            assert (len(failure.path) == 101) == (failure.outcome == "timeout")


def test_an_episode_depends_on_its_seed_and_not_on_its_company(monkeypatch):
    agent = planner(epsilon=0.8)
    first = run(agent).tests[-1]
    assert run(agent, seed=2).tests[-1].outcomes != first.outcomes

    monkeypatch.setattr(episodes, "_CELLS_PER_BLOCK", 1)
    assert run(agent, difficulties=[0.25, 0.45]).tests[-1] == first


def test_a_perfect_agent_takes_shortest_routes():
    layouts = slow.draw_layouts(FAMILY, SAMPLES)

    played = episodes.play(planner(), FAMILY, layouts, np.zeros((SAMPLES, 2), np.uint32))

    routes = slow.shortest_routes(layouts)
    assert [len(episode.path) - 1 for episode in played] == routes.tolist()
    np.testing.assert_allclose([e.discounted_return for e in played], 0.99 ** (routes - 1))
    np.testing.assert_allclose([e.start_q[1].max() for e in played], 0.9 ** (routes - 1), 1e-5)


def test_steps_after_the_key_are_marked_by_their_own_values():
    family = Family(game="KeyRandDistShift-v3", width=4, height=4, density=(0.1, 0.2))
    layouts = slow.draw_layouts(family, 1)
    table = optimal_q(family, jax.tree.map(lambda field: jnp.asarray(field[0]), layouts))

    def look_up(table, seen):
        x, y = jnp.divmod((seen[..., 0] == worlds.PLAYER).reshape(len(seen), -1).argmax(1), 4)
        has_key = ~(seen[..., 0] == worlds.KEY).any(axis=(1, 2))
        q = table[has_key.astype(int), x, y, seen[..., 2].max(axis=(1, 2))]
        return q, q.max(axis=1)

    settings = {"temperature": 0, "value_meaning": ValueMeaning(gamma=0.99)}
    agent = Agent.from_function(look_up, table, input_shape=(4, 4, 3), **settings)
    (played,) = episodes.play(agent, family, layouts, np.zeros((1, 2), np.uint32))

    assert (played.outcome, played.score, played.agreement) == ("success", 1, 1)
    assert played.q_error == pytest.approx(0, abs=1e-6)


def test_an_agent_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="has 4 actions, and RandDistShift-v1 has 3"):
        evaluate(planner(), dataclasses.replace(FAMILY, game="RandDistShift-v1"))
    with pytest.raises(ValueError, match="NaN or infinite"):
        run(planner(scale=3e38, drift=3e38))
    with pytest.raises(ValueError, match="difficulty must be from 0 to 1"):
        run(planner(), difficulties=[math.nan])
