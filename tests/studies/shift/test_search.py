import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.studies.shift import Family, oracle, worlds
from jaxrl.studies.shift.planning.search import search
from tests.studies.shift import slow

# Rewards and Q-values are quarters and the discount is a half, so sums are exact and ties are many.
STATES, ACTIONS, GAMMA = 6, 3, 0.5


def random_problems(count):
    """Tables [count, state, action]: next state, reward, end, Q. Some end at every step."""
    rng, shape = np.random.default_rng(0), (count, STATES, ACTIONS)
    rewards, q = rng.integers(-4, 5, (2, *shape)).astype(np.float32) / 4
    ends = rng.random(shape) < np.linspace(0, 1.1, count)[:, None, None]
    return rng.integers(STATES, size=shape), rewards, ends, q


def slow_search(successors, rewards, ends, q, priorities, budget, skips):
    edges, leaves, visited = [], [], {0}

    def open_edges(node, state, depth, earned, first):
        for action in range(ACTIONS):
            value = earned + GAMMA**depth * q[state, action]
            edges.append(
                {
                    "step": (state, action),
                    "depth": depth,
                    "earned": earned,
                    "first": action if first is None else first,
                    "value": value,
                    "priority": value if priorities is None else priorities[node, action],
                }
            )

    open_edges(0, 0, 0, 0.0, None)
    for node in range(1, budget + 1):
        if not edges:
            break
        edge = max(edges, key=lambda edge: edge["priority"])  # The first of equals is the oldest.
        edges[:] = [other for other in edges if other is not edge]
        earned = edge["earned"] + GAMMA ** edge["depth"] * rewards[edge["step"]]
        if ends[edge["step"]]:
            leaves.append({"first": edge["first"], "value": earned})
        elif not (skips and successors[edge["step"]] in visited):
            visited.add(successors[edge["step"]])
            open_edges(node, successors[edge["step"]], edge["depth"] + 1, earned, edge["first"])
    nothing = {"first": 0, "value": -np.inf}
    best = max(edges + leaves, key=lambda each: each["value"], default=nothing)
    return best["first"], best["value"]


def table_search(successors, rewards, ends, q, priorities, budget, skips=False):
    def model(state, action):
        return successors[state, action], rewards[state, action], ends[state, action]

    options = {"budget": budget, "gamma": GAMMA, "priorities": priorities}
    return search(
        jnp.int32(0),
        model,
        lambda state: q[state],
        **options,
        place_of=jnp.asarray if skips else None,
    )


@pytest.mark.parametrize("budget", [1, 5, 12])
@pytest.mark.parametrize(("random", "skips"), [(False, False), (True, False), (False, True)])
def test_the_search_agrees_with_one_made_of_lists(budget, random, skips):
    problems = random_problems(300)
    drawn = np.random.default_rng(1).random((300, budget + 1, ACTIONS), np.float32)

    searches = jax.jit(jax.vmap(functools.partial(table_search, budget=budget, skips=skips)))
    actions, values = searches(*problems, drawn if random else None)

    want = [
        slow_search(*problem, priorities if random else None, budget, skips)
        for *problem, priorities in zip(*problems, drawn, strict=True)
    ]
    assert list(zip(actions.tolist(), values.tolist(), strict=True)) == want
    assert (actions != problems[3][:, 0].argmax(axis=1)).mean() > 0.05  # It is not just greedy.


def test_a_search_with_no_budget_is_greedy():
    problems = random_problems(100)

    actions, values = jax.vmap(functools.partial(table_search, budget=0))(*problems, None)

    np.testing.assert_array_equal(actions, problems[3][:, 0].argmax(axis=1))
    np.testing.assert_array_equal(values, problems[3][:, 0].max(axis=1))


@pytest.mark.parametrize("random", [False, True])
def test_the_true_model_with_the_optimal_q_values_acts_optimally(random):
    family = Family(game="KeyRandDistShift-v3", width=4, height=4, density=(0.1, 0.2))

    def model(state, action):
        state, reward = worlds.step(family, state, action)
        return state, reward, state.terminated

    def plan(layout, priorities):
        def q(state):
            return table[state.has_key.astype(int), *state.position, state.heading]

        table, state = oracle.optimal_q(family, layout), worlds.begin(layout)
        options = {"budget": 10, "gamma": oracle.GAMMA, "priorities": priorities}
        action, value = search(state, model, q, **options)
        return oracle.is_optimal(q(state))[action], value, q(state).max()

    priorities = np.random.default_rng(0).random((50, 11, 4)) if random else None
    optimal, value, best = jax.jit(jax.vmap(plan))(slow.draw_layouts(family, 50), priorities)

    assert optimal.all()
    np.testing.assert_allclose(value, best, rtol=1e-6)
