import dataclasses
import functools
import itertools
import subprocess
import sys
import threading

import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxrl import Agent, InputError
from jaxrl.agents.actions import sample_actions, uniform_draws
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.policy import WholeGroupPolicy
from jaxrl.rollout.recorder import Recorder
from jaxrl.rollout.tasks import Task, derive_seed
from jaxrl.rollout.tuning import tuned
from tests import toys

POLICY = np.array([[0.3, 0.7], [0.9, 0.1]])
GAME = functools.partial(toys.Weather, random_length=True)


def play(engine, count, agent=None):
    tasks = (Task(index=index, seed=derive_seed(1, index)) for index in range(count))
    played = engine.play(
        agent or toys.weather_agent(POLICY), GAME, tasks, count=count, detail="values"
    )
    return sorted((episode for episode, _ in played), key=lambda episode: episode.index)


def slow_episode(index):
    seed, game, actions, rewards = derive_seed(1, index), GAME(1), [], []
    game.start(0, seed)
    while True:
        draw = uniform_draws(np.uint64([seed]), np.uint64([len(actions)]))
        action = sample_actions(POLICY[game.observations[:, 1]], draw)
        step = game.step(np.array([0]), action)
        actions.append(action[0])
        rewards.append(step.rewards[0])
        if step.terminated[0]:
            return actions, rewards


@pytest.mark.parametrize(
    "execution",
    [
        Execution(workers=0, envs=1),
        Execution(workers=0, envs=7),
        Execution(workers=3, envs=11),
        Execution(workers=2, envs=3, split=True),
    ],
    ids=["one lane", "seven lanes", "threads", "split"],
)
def test_the_episodes_are_those_played_one_at_a_time(execution):
    """Lengths vary tenfold, so keeping the first to finish would change which ones these are."""
    with Engine(execution) as engine:
        episodes = play(engine, 40)
        assert engine.meter.steps == sum(episode.length for episode in episodes)
        toys.same_episodes(play(engine, 5), episodes[:5])
    assert [(list(e.actions), list(e.rewards)) for e in episodes] == list(
        map(slow_episode, range(40))
    )
    assert {episode.length for episode in episodes} >= {1, toys.DAYS}


def test_an_agent_that_gives_nan_is_an_error_not_a_score():
    agent = toys.weather_agent(POLICY)
    agent = dataclasses.replace(agent, params=jax.tree.map(lambda x: x * np.nan, agent.params))
    with Engine(Execution(workers=0)) as engine, pytest.raises(ValueError, match="NaN"):
        play(engine, 2, agent)


def test_a_script_keeps_its_own_settings_of_jax(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import os, gymnasium, jax, jaxrl\n"  # Importing Gymnasium sets a variable of its own.
        "before = dict(jax.config.values), dict(os.environ)\n"
        "agent = jaxrl.load_agent('random', 'Pong')\n"
        "print(jaxrl.evaluate_agent(agent, samples=2, max_steps=5, workers=2).lengths)\n"
        "assert before == (dict(jax.config.values), dict(os.environ))\n"
    )
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (ran.returncode, ran.stdout) == (0, "[5 5]\n"), ran.stderr


def test_a_million_tasks_are_read_only_as_lanes_come_free():
    read = itertools.count()
    tasks = (Task(index=next(read), seed=index) for index in range(10**6))
    before = threading.active_count()
    with Engine(Execution(workers=2, envs=4)) as engine:
        played = engine.play(toys.weather_agent(POLICY), GAME, tasks, count=10**6, detail="values")
        next(played)
        threading.Event().wait(0.2)  # Play must pause for a caller that reads no more.
        assert threading.active_count() == before + 2
    assert threading.active_count() == before and next(read) < 100


def test_an_error_in_one_thread_stops_them_all():
    class Broken(toys.Weather):
        def start(self, lane, seed, log=None):
            assert seed != 30, "no such game"
            super().start(lane, seed)

    tasks, before = (Task(index=i, seed=i) for i in range(10**6)), threading.active_count()
    with pytest.raises(AssertionError, match="no such game"):
        engine = Engine(Execution(workers=2, envs=4))
        list(engine.play(toys.weather_agent(POLICY), Broken, tasks, count=10**6, detail="policy"))
    assert threading.active_count() == before


def test_an_accelerators_two_groups_are_even_and_emulate_while_the_other_waits(monkeypatch):
    """The first call of this slow network lasts until the other group has emulated three steps."""
    run, calls, emulated = WholeGroupPolicy._run, itertools.count(), threading.Semaphore(0)
    widths = {}

    def slow_network(*args):
        if next(calls) == 0:
            assert all(emulated.acquire(timeout=60) for _ in range(3)), "nothing overlapped"
        return run(*args)

    class Counted(toys.Weather):
        def step(self, lanes, actions):
            widths.setdefault(id(self), len(lanes))
            emulated.release()
            return super().step(lanes, actions)

    monkeypatch.setattr(WholeGroupPolicy, "_run", slow_network)
    tasks = (Task(index=index, seed=index) for index in range(64))
    with Engine(Execution(workers=16, split=True)) as engine:
        played = engine.play(toys.weather_agent(POLICY), Counted, tasks, count=64, detail="policy")
        assert len(list(played)) == 64
    assert list(widths.values()) == [32, 32]


@pytest.mark.parametrize("split", [False, True])
def test_a_network_is_compiled_once_in_full_float32(split, monkeypatch):
    programs, compile_ = [], jax.stages.Lowered.compile

    def counted(lowered, *options):
        programs.append(lowered.as_text())
        return compile_(lowered, *options)

    class Product(nn.Module):
        def __call__(self, observations):
            return observations.astype("f") @ self.get_variable("params", "kernel")

    monkeypatch.setattr(jax.stages.Lowered, "compile", counted)
    agent = Agent(network=Product(), params={}, outputs="logits", input_shape=(2,))
    with Engine(Execution(workers=2, envs=20, split=split)) as engine:
        for count, best in ((40, 0), (3, 1)):
            kernel = np.float32([[0, 0], [9, 9]]) + 99 * np.eye(2, dtype="f")[best]
            agent = dataclasses.replace(agent, params={"params": {"kernel": kernel}})
            tasks = (Task(index=index, seed=index) for index in range(count))
            for episode, _ in engine.play(agent, GAME, tasks, count=count, detail="policy"):
                assert (episode.actions[1:] == best).all()
    assert len(programs) == 1
    if split:  # Otherwise our own kernel multiplies.
        assert "precision = [HIGHEST, HIGHEST]" in programs[0]


@pytest.mark.parametrize("split", [False, True])
def test_forced_actions_marks_and_stop_rules_with_a_carry(split):
    class Counter(nn.Module):
        """Its value is the number of steps that it has seen."""

        def initial_carry(self, batch_size):
            return {"seen": jax.numpy.zeros(batch_size)}

        def __call__(self, observations, carry):
            logits = jax.numpy.zeros((len(observations), 2))
            return (logits, carry["seen"]), {"seen": carry["seen"] + 1}

    class Costly(toys.Weather):
        def step(self, lanes, actions):
            day = self.observations[lanes, 0]
            return super().step(lanes, actions)._replace(rewards=-1.0 * (day == 7))

    agent = Agent(network=Counter(), params={}, input_shape=(2,))
    with Engine(Execution(workers=2, envs=2, split=split)) as engine:

        def play_all(*tasks):
            played = engine.play(agent, Costly, tasks, count=len(tasks), detail="values")
            return sorted(played, key=lambda each: each.episode.index)

        ((whole, points),) = play_all(Task(index=0, seed=1, forced=[1, 0, 1], marks={0, 4, 5, 99}))
        settings = [{}, {"forced": [0] * 5}, {"max_steps": 2}, {"stop_at_penalty": True}, {}]
        tasks = [Task(index=i, seed=1, origin=points[1], **s) for i, s in enumerate(settings)]
        branches = [episode for episode, _ in play_all(*tasks)]
    assert whole.actions[:3].tolist() == [1, 0, 1] and [p.step for p in points] == [0, 4, 5]
    assert [branch.length for branch in branches] == [6, 6, 2, 4, 6]
    assert branches[1].actions[:5].tolist() == [0] * 5
    for branch in branches[::2]:
        assert branch.values.tolist() == list(range(4, 4 + branch.length))
        assert branch.actions.tolist() == whole.actions[4 : 4 + branch.length].tolist()


@pytest.mark.parametrize(
    ("output", "phrase"),
    [
        (lambda x: x.reshape(2, 2) / 1, "fails on a batch of 4"),
        (lambda x: x[:2] / 1, "one row of outputs for each of 4"),
        (lambda x: (x / 1, x[:, 0] / 0), "NaN or infinite values"),
    ],
)
def test_a_network_that_fails_only_in_play_gets_one_message(output, phrase):
    class Faulty(nn.Module):
        def __call__(self, observations):
            return output(observations)

    agent = Agent(network=Faulty(), params={}, input_shape=(2,))
    with Engine(Execution(workers=2)) as engine, pytest.raises(InputError, match=phrase):
        play(engine, 2, agent)


def test_auto_takes_an_accelerator_unless_the_cpu_is_preferred(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend: [f"{backend} 0", f"{backend} 1"])
    assert Execution().find_device() == "gpu 0"
    assert Execution().find_device(prefer_cpu=True) == "cpu 0"
    assert Execution(device="CUDA:1").find_device(prefer_cpu=True) == "gpu 1"


def test_the_recorder_keeps_lanes_apart_across_chunks():
    recorder, rng, want = Recorder(3), np.random.default_rng(0), [[], [], []]
    for step in range(900):
        lanes = np.flatnonzero(rng.random(3) < 0.7)
        recorder.add(lanes, {"x": lanes * 1000 + step})
        for lane in lanes:
            want[lane].append(lane * 1000 + step)
    assert [recorder.take(lane)["x"].tolist() for lane in range(3)] == want
    assert recorder.take(0)["x"].size == 0


def test_bfloat16_rounds_the_inputs_of_products_and_nothing_else():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 8, 8)).astype("f")
    got = jax.jit(tuned(lambda x, w: jax.nn.relu(x @ w) + x, bfloat16=True))(x, w)
    rounded = [a.astype(jax.numpy.bfloat16).astype("f") for a in (x, w)]
    np.testing.assert_allclose(got, np.maximum(rounded[0] @ rounded[1], 0) + x, atol=1e-5)
    assert np.abs(got - (np.maximum(x @ w, 0) + x)).max() > 1e-3
