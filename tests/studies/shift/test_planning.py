import functools
import re
import types

import jax
import numpy as np
import pytest
import scipy.special

import jaxrl
from jaxrl.data.buffers import ReplayBuffer, Transition
from jaxrl.studies.shift import Family, endless, evaluate
from jaxrl.studies.shift.config import PlanningDesign
from jaxrl.studies.shift.evaluation import play_fresh
from jaxrl.studies.shift.planning import arms, experiment, runs
from jaxrl.studies.shift.planning.accuracy import accuracy
from jaxrl.studies.shift.planning.fitting import ModelLearner
from jaxrl.studies.shift.planning.planner import Planner, simulate
from jaxrl.studies.shift.planning.set_model import Attention, SetModel

FAMILY = Family(width=3, height=3, density=(0.34, 0.4))
BUFFER = ReplayBuffer(capacity=4096, lanes=64, max_episodes=4096)


@pytest.fixture(scope="module")
def replay():
    def step(carry, key):
        batch, replay = carry
        actions = jax.random.randint(key, (64,), 0, 4)
        after, reached, rewards = endless.step(FAMILY, batch, actions)
        before, seen = (endless.observe(FAMILY, each, key) for each in (batch.states, reached))
        steps = Transition(before, actions, rewards, seen, reached.terminated, reached.truncated)
        return (after, BUFFER.add(replay, steps)), None

    def play(key):
        start = endless.start(FAMILY, key, 64), BUFFER.init(np.zeros((3, 3, 3), np.uint8))
        return jax.lax.scan(step, start, jax.random.split(key, 64))[0][1]

    return jax.jit(play)(jax.random.key(0))


@pytest.mark.parametrize("slots", [4, None])
def test_each_model_learns_the_rules(replay, slots):
    jax.config.update("jax_disable_most_optimizations", False)
    model, key = SetModel(4, slots), jax.random.key(1)
    learner = ModelLearner(
        network=model, buffer=BUFFER, updates=1000, batch_size=32, learning_rate=3e-3
    )
    untrained = learner.init(key, replay.frames[0])

    trained, _ = learner.advance(untrained, replay, learner.updates)

    before, after = (accuracy(model, s.params, FAMILY, key, 200) for s in (untrained, trained))
    assert before["move"] < 0.2
    assert min(after.values()) >= 0.9, after


def test_semi_hard_attention_reads_only_the_heaviest_rows():
    rng, layer = np.random.default_rng(0), Attention(heads=4, keep=3)
    queries, rows = rng.normal(size=(1, 2, 32)), rng.normal(size=(1, 9, 32))
    params = layer.init(jax.random.key(0), queries, rows)

    def dense(number, x):
        weights = params["params"][f"Dense_{number}"]
        return np.asarray(x @ weights["kernel"] + weights["bias"])

    q, k, v = (dense(n, x[0]).reshape(-1, 4, 8) for n, x in enumerate([queries, rows, rows]))
    read = np.zeros((2, 4, 8))
    for query, head in np.ndindex(2, 4):
        weights = scipy.special.softmax(k[:, head] @ q[query, head] / 8**0.5)
        weights[weights.argsort()[:-3]] = 0
        read[query, head] = weights @ v[:, head] / weights.sum()
    got = jax.jit(layer.apply)(params, queries, rows)[0]
    np.testing.assert_allclose(got, dense(3, read.reshape(2, 32)), atol=1e-5)


def test_the_simulator_repeats_what_really_happened(replay):
    steps = BUFFER.sample(replay, jax.random.key(0), 500).transitions

    got = jax.jit(jax.vmap(functools.partial(simulate, FAMILY)))(steps.observation, steps.action)

    for found, true in zip(
        got, (steps.next_observation, steps.reward, steps.terminated), strict=True
    ):
        np.testing.assert_array_equal(found, true)
    assert 0 < steps.reward.sum() < steps.terminated.sum() < 500


class Clueless:
    """Every action is worth a little, so only a search that finds the goal can prefer one."""

    def apply(self, params, observations):
        return jaxrl.Prediction(jax.numpy.full((len(observations), 4), 0.1)), ()


# With equal values the search is breadth first. 340 calls cover every route of 4 steps, and 36 try
# every action from each of the 9 cells.
@pytest.mark.parametrize("search", [{"budget": 340}, {"budget": 36, "skips_visited": True}])
def test_a_planner_with_the_true_rules_reaches_goals_that_its_values_know_nothing_of(search):
    network, options = Clueless(), {"input_shape": (3, 3, 3), "temperature": 0}
    greedy = jaxrl.Agent.from_function(lambda _, seen: network.apply(_, seen)[0], **options)
    planner = Planner(
        family=FAMILY, q_network=network, gamma=0.99, model=None, random=False, **search
    )

    alone, planning = (
        evaluate(agent, FAMILY, samples=32, difficulties=()).tests[0].success.mean
        for agent in (greedy, planner.agent(greedy))
    )

    assert alone < 0.5 and planning == 1


def test_a_noisy_network_gets_a_new_key_at_each_step():
    def wander(params, observations, key):
        return jax.random.normal(key, (1, 4))

    options = {"input_shape": (3, 3, 3), "temperature": 0, "needs_keys": True}
    agent = jaxrl.Agent.from_function(wander, **options)

    ((_, episodes),) = play_fresh(agent, FAMILY, jax.random.key(0), [(None, 32)])

    # One action for ever would circle or pace among four cells, or run into a wall.
    assert max(len(np.unique(episode.path, axis=0)) for episode in episodes) > 4


def test_differences_are_paired_by_seed():
    def seed(level):
        names = [arms.GREEDY, arms.NOISY, "CP, random 5", "UP, random 5"]
        success = {
            name: {arms.label(kind): level + lead - (kind or 0) / 10 for kind in arms.KINDS}
            for name, lead in zip(names, (0, 0.1, 0.25, 0.2), strict=True)
        }
        marks = {"grid": 0.1, "move": 0.2, "termination": 0.3}
        returns = {name: dict.fromkeys(success[name], level / n) for n, name in enumerate(names, 1)}
        noises = {"noise": {}, "noise_for_return": {}}
        return {"success": success, "return": returns, "accuracy": {"CP": {"0.35": marks}}} | noises

    design = PlanningDesign(seeds=(1, 2))
    summary = experiment.summarise([seed(0.2), seed(0.6)], design)

    assert summary["bottleneck"]["ci95"] == pytest.approx([0.05, 0.05])
    assert summary["rows"]["CP, random 5"]["gain"]["ci95"] == pytest.approx([0.15, 0.15])
    assert summary["rows"][arms.GREEDY]["shifted"]["values"] == pytest.approx([0.16, 0.56])
    assert summary["rows"][arms.GREEDY]["return_gain"]["values"] == pytest.approx([0.1, 0.3])
    table = experiment.table({**summary, "design": vars(design)})
    assert re.search(r"Move.*Ending.*grid.*\n.*\n.* 20.0% .* 30.0% .* 10.0% ", table)


def test_the_noisy_control_is_chosen_once_for_success_and_once_for_return(tmp_path, monkeypatch):
    def play(agent, family, key, tests, **options):
        """Only the hottest noise succeeds, and the return grows with ε."""
        outcome = "success" if agent.temperature == 0.05 else "timeout"
        episode = types.SimpleNamespace(outcome=outcome, discounted_return=agent.epsilon)
        return [(None, [episode])] * len(tests)

    greedy = jaxrl.Agent.from_function(print, input_shape=(8, 8, 3), temperature=0)
    monkeypatch.setattr(runs.evaluation, "play_fresh", play)
    monkeypatch.setattr(runs.SeedRun, "_greedy", greedy)
    monkeypatch.setattr(runs.SeedRun, "_models", dict.fromkeys(arms.SLOTS, (None, None)))
    monkeypatch.setattr(runs.SeedRun, "_accuracy", lambda run, name: {})
    design = PlanningDesign(seeds=(1,))

    measured = runs.SeedRun(tmp_path, design, 1).measure()

    rows = experiment.summarise([measured], design)["rows"]
    assert rows[arms.NOISY]["shifted"]["mean"] == 1
    assert rows[arms.NOISY]["return"]["mean"] == pytest.approx(0.2)
    assert "return_gain" in rows["Simulator, best-first 20, skipping visited cells"]
    monkeypatch.delattr(runs.evaluation, "play_fresh")
    assert runs.SeedRun(tmp_path, design, 1).measure() == measured
    experiment.plot(experiment.summarise([measured], design), tmp_path / "planning.png")
