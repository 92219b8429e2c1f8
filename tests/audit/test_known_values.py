"""The audit on a small game where every true value is known."""

import numpy as np
import pytest

from jaxrl import ValueMeaning, returns
from jaxrl.audit import blunders
from jaxrl.audit.compare import against_multiverse, against_realised
from jaxrl.audit.multiverse import Multiverse
from jaxrl.audit.states import choose_states
from jaxrl.audit.targets import list_targets
from jaxrl.audit.truth import FOREVER, earliest_cut
from jaxrl.data.episode import Episode
from jaxrl.data.summary import EpisodeRow
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.player import Player
from jaxrl.rollout.tasks import State, Task, derive_seed
from tests import toys

MIXED, OPTIMAL = np.array([[0.1, 0.9], [0.2, 0.8]]), np.array([[0.0, 1.0], [1.0, 0.0]])


class MemoryStore(dict):
    branch_steps = toys.DAYS

    def __init__(self, branches):
        self.branches = branches

    def has(self, state, action):
        return (state, action) in self

    def write(self, state, action, futures):
        self[state, action] = futures

    def read(self, state, action=None):
        return self[state, action]


@pytest.fixture(scope="module")
def engine():
    with Engine(Execution(workers=0, envs=64)) as engine:
        yield engine


def play(engine, agent, episodes, seed):
    tasks = (Task(index=index, seed=derive_seed(seed, index)) for index in range(episodes))
    played = engine.play(agent, toys.Weather, tasks, count=episodes, detail="values")
    return sorted((episode for episode, _ in played), key=lambda episode: episode.index)


def explore(engine, agent, *, episodes, states, branches, seed=0, tries_actions=False):
    played = play(engine, agent, episodes, seed)
    chosen, store = choose_states(np.full(episodes, toys.DAYS), states, seed), MemoryStore(branches)
    multiverse = Multiverse(
        player=Player(agent=agent, make_lanes=toys.Weather, engine=engine),
        meaning=agent.value_meaning,
        episodes=played,
        tries_actions=tries_actions,
    )
    multiverse.grow(chosen, store)
    return agent.value_meaning, played, chosen, store


def test_the_true_curve_is_recovered_and_noise_is_not_blamed_on_the_agent(engine):
    found = explore(engine, toys.weather_agent(MIXED), episodes=200, states=600, branches=8)
    meaning, episodes, states, store = found
    targets = list_targets(meaning, "heads", (), spreads=True)
    comparison = against_multiverse(targets, *found)
    # This agent's predictions are the exact values, so the futures must average to them.
    np.testing.assert_allclose(comparison.true.mean(0), comparison.predicted.mean(0), atol=0.03)
    naive = np.sqrt(np.mean((comparison.true - comparison.predicted) ** 2, axis=0))
    for row, noisy in zip(comparison.rows, naive, strict=True):
        assert row.rmse < 0.4 * noisy and row.explained_variance > 0.9
    # Different seeds give independent futures: neighbours' first rewards are uncorrelated.
    first = np.array([store.read(state).points[:, 0] for state in states])
    luck = first - comparison.predicted[:, :1]
    assert abs(np.corrcoef(luck[:, :-1].ravel(), luck[:, 1:].ravel())[0, 1]) < 0.05
    realised = against_realised(targets, meaning, episodes, 200 * toys.DAYS).rows
    assert all(row.states == 2000 and abs(row.bias) < 0.12 for row in realised)


def test_a_planted_error_is_found(engine):
    agent = toys.weather_agent(MIXED, error=(0.7, -0.1))  # A bias of 0.3 and an RMSE of 0.5.
    found = explore(engine, agent, episodes=300, states=400, branches=4)
    for row in against_multiverse(list_targets(found[0], "heads", (), spreads=True), *found).rows:
        assert row.bias_ci95[0] > 0.15 and row.bias == pytest.approx(0.3, abs=0.12)
        assert row.rmse == pytest.approx(0.5, abs=0.1)


# The error follows the weather, so states of one episode share it. Its mean is 0.1.
SHARED_ERROR = (0.6, -0.4)


def assert_covered_95_times_in_100(tables):
    covered = [[row.bias_ci95[0] <= 0.1 <= row.bias_ci95[1] for row in t] for t in tables]
    coverage = np.mean(covered, axis=0)
    assert ((coverage >= 0.91) & (coverage <= 0.98)).all(), coverage


def test_intervals_cover_the_true_bias(engine):
    agent = toys.weather_agent(MIXED, error=SHARED_ERROR)
    targets = list_targets(agent.value_meaning, "heads", (), spreads=True)
    assert_covered_95_times_in_100(
        against_realised(targets, agent.value_meaning, play(engine, agent, 20, seed), 200).rows
        for seed in range(400)
    )


def test_a_multiverses_intervals_cover_the_true_bias(engine):
    agent = toys.weather_agent(MIXED, error=SHARED_ERROR)
    targets = list_targets(agent.value_meaning, "heads", (), spreads=True)
    tables, naively = [], []
    for seed in range(400):
        found = explore(engine, agent, episodes=20, states=50, branches=2, seed=seed)
        multiverse = against_multiverse(targets, *found)
        tables.append(multiverse.rows)
        errors = (multiverse.predicted - multiverse.true)[:, 0]
        naively.append(abs(errors.mean() - 0.1) <= 2.01 * errors.std(ddof=1) / 50**0.5)
    assert_covered_95_times_in_100(tables)
    assert np.mean(naively) < 0.88  # An interval that ignored episodes would fail here.


def test_rediscounted_claims(engine):
    found = explore(engine, toys.weather_agent(MIXED), episodes=100, states=200, branches=8)
    meaning, episodes, states, store = found
    targets = list_targets(meaning, "last", (0.5,), spreads=True)
    assert [target.kind for target in targets] == ["head", "rediscounted", "min_error", "dcyc"]
    comparison = against_multiverse(targets, *found)
    assert abs(comparison.rows[1].bias) < 0.05 < comparison.rows[0].true / 20
    state, horizons = states[0], np.array(toys.HORIZONS)
    spread = returns.returns_by_horizon(store.read(state).points, horizons, gamma=toys.GAMMA)
    heads = episodes[state.episode].head_values[state.step]
    settings = {"std": spread.std(axis=0, ddof=1), "old_gamma": toys.GAMMA, "new_gamma": 0.5}
    want = [
        f(heads, horizons, **settings)
        for f in (returns.rediscount_min_error, returns.rediscount_dcyc)
    ]
    np.testing.assert_allclose(comparison.predicted[0, 2:], want)


def regret(engine, policy, branches):
    agent = toys.weather_agent(policy)
    found = explore(engine, agent, episodes=60, states=120, branches=branches, tries_actions=True)
    meaning, episodes, states, store = found
    moments = []
    for state in states:
        sums = [
            store.read(state, a).returns(meaning, toys.GAMMA, np.array([toys.DAYS])) for a in (0, 1)
        ]
        chosen, sums = int(episodes[state.episode].actions[state.step]), np.array(sums)[..., 0]
        moments.append(blunders.judge(blunders.Tried(state, chosen, [0, 1], sums, sums), 2))
    return blunders.summarise(moments, toys.DAYS, toys.GAMMA)


def test_an_optimal_policy_has_no_regret(engine):
    found = regret(engine, OPTIMAL, 4)
    assert found.regret == 0 and found.regret_ci95 is None


def test_the_worst_policy_has_the_known_regret(engine):
    found = regret(engine, 1 - OPTIMAL, 16)
    assert found.regret_ci95[0] < 0.5 < found.regret_ci95[1] < 0.56
    worst = found.moments[0]
    assert worst.action_values[worst.best] > worst.action_values[worst.chosen]


def test_noise_between_equal_actions_does_not_look_like_regret():
    noise = np.random.default_rng(0).normal(size=(300, 6, 8))
    trials = [blunders.Tried(State(n // 3, n), 0, range(6), q, q) for n, q in enumerate(noise)]
    moments = [blunders.judge(trial, 6) for trial in trials]
    low, high = blunders.summarise(moments, None, 0.9).regret_ci95
    assert low < 0 < high < 0.2
    assert np.mean([moment.apparent_regret for moment in moments]) > 0.5


def test_a_cap_does_not_favour_the_futures_that_ended_before_it():
    """A point a step, and a 1 in 30 chance of dying; the prediction is exact."""
    rng, meaning, cap = np.random.default_rng(0), ValueMeaning(gamma=0.9), 80
    episodes = [
        Episode(
            index=index,
            **dict.fromkeys(("seed", "probabilities", "state_hashes")),
            actions=np.zeros(length, int),
            rewards=np.ones(length),
            life_lost=np.zeros(length, bool),
            truncated=life > cap,
            values=np.full(length, 1 / (1 - 0.9 * 29 / 30)),
        )
        for index, life in enumerate(rng.geometric(1 / 30, 3000))
        for length in [min(life, cap)]
    ]
    rows = [EpisodeRow(index=0, score=0, length=e.length, truncated=e.truncated) for e in episodes]
    cut = earliest_cut(rows, meaning)
    targets = list_targets(meaning, "debug", (), spreads=False)
    (fair,), (unfair,) = (
        against_realised(targets, meaning, episodes, 1, c).rows for c in (cut, FOREVER)
    )
    assert cut == cap and abs(fair.bias) < 0.12 and unfair.bias_ci95[0] > 0.12
