import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xxhash

import jaxrl
from jaxrl.envs import env_spec
from jaxrl.errors import InputError
from jaxrl.rollout import engine, fused
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.fused import loop, programs
from jaxrl.rollout.tasks import Task
from tests.envs import walks

EXACT = ("actions", "rewards", "state_hashes", "truncated", "seed")
ROUNDED = ("probabilities", "logits", "values", "head_values")


def homing(strength, seen, memory, key):
    """It has a carry and noise of its own, and mostly walks towards the middle."""
    memory = 0.5 * memory + seen[:, 1] + jax.random.normal(key)
    logits = strength * seen[:, :1] * jnp.array([1.0, 0, -1]) + memory[:, None] * jnp.eye(3)[0]
    return (logits, memory, seen), memory


WALKER = jaxrl.Agent.from_function(
    homing,
    np.float32(0.5),
    initial_carry=np.zeros,
    env=walks.walk().capped(40),
    needs_keys=True,
    temperature=0.7,
    epsilon=0.2,
)


def play(tasks, agent=WALKER, *, kind=fused.FusedLoop, workers=1, envs=None):
    with engine.Engine(Execution(workers=workers, envs=envs)) as player:
        played = [*player.play(agent, agent.env.open, tasks, count=len(tasks), detail="logits")]
        assert {type(loop) for loop in player.meter.loops} == {kind}
        assert player.meter.steps == sum(each.episode.length for each in played)
    return sorted(played, key=lambda each: each.episode.index)


def play_unfused(tasks):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "JaxLanes", type(None))
        return play(tasks, kind=engine.Loop)


def assert_same(found, wanted, tolerance):
    for (one, points), (other, other_points) in zip(found, wanted, strict=True):
        for name in (*EXACT, *ROUNDED):
            pair = getattr(one, name), getattr(other, name)
            if name in EXACT:
                np.testing.assert_array_equal(*pair, strict=True)
            else:
                np.testing.assert_allclose(*pair, rtol=0, atol=tolerance, strict=True)
        assert [point.step for point in points] == [point.step for point in other_points]
        for point, other_point in zip(points, other_points, strict=True):
            np.testing.assert_equal(point.snapshot, other_point.snapshot)
            np.testing.assert_allclose(point.carry, other_point.carry, atol=tolerance)


@pytest.fixture(autouse=True)
def short_calls(monkeypatch):
    """So that episodes and their forced actions run over several calls."""
    monkeypatch.setattr(loop, "_MAX_STEPS_PER_CALL", 5)


def varied_tasks(count, origins=(None,)):
    rng = np.random.default_rng(0)
    return [
        Task(
            index=index,
            seed=int(rng.integers(2**63)),
            origin=origins[index % len(origins)],
            forced=np.resize([0, 2, 2, 0], rng.choice([0, 1, 13])),
            marks=rng.integers(12, size=rng.integers(4)).tolist(),
            max_steps=rng.choice([None, None, 1, 9]),
            stop_at_penalty=rng.random() < 0.2,
        )
        for index in range(count)
    ]


def test_every_kind_of_task_plays_as_in_the_ordinary_loop():
    tasks = varied_tasks(80)
    played = play(tasks)
    assert_same(played, play_unfused(tasks), 1e-5)
    endings = {(episode.truncated, episode.length == 40) for episode, _ in played}
    assert endings >= {(True, True), (True, False), (False, False)}

    branches = varied_tasks(40, [point for _, points in played for point in points])
    assert_same(play(branches), play_unfused(branches), 1e-5)


def test_an_episode_depends_on_neither_workers_nor_lanes_nor_calls(monkeypatch):
    tasks = varied_tasks(1500)  # More than a queue holds.
    played = play(tasks)

    assert_same(play(tasks[::-50], workers=2, envs=3), played[49::50], 0)
    monkeypatch.setattr(loop, "_MAX_STEPS_PER_CALL", 64)
    assert_same(play(tasks[:300], workers=2), played[:300], 0)


def test_no_illegal_action_is_chosen_and_new_weights_compile_nothing():
    tasks = [Task(index=index, seed=index) for index in range(50)]
    before, compiled = play(tasks), list(programs._programs.values())

    after = play(tasks, dataclasses.replace(WALKER, params=np.float32(-3)))

    assert list(programs._programs.values()) == compiled
    assert sum(e.length for e, _ in after) < sum(e.length for e, _ in before) / 2
    for episode, _ in before:
        in_the_middle = episode.head_values[:, 0] == 0
        np.testing.assert_array_equal(episode.probabilities[:, 1] == 0, in_the_middle)
        assert (episode.actions[in_the_middle] != 1).all()


def test_logits_that_are_not_numbers_stop_play():
    with pytest.raises(InputError, match="NaN or infinite logits"):
        play([Task(index=0, seed=0)], dataclasses.replace(WALKER, params=np.float32("nan")))


def test_a_network_on_the_host_takes_the_ordinary_loop():
    def leftwards(params, seen):
        shape = jax.ShapeDtypeStruct((len(seen), 3), np.float32)
        return jax.pure_callback(lambda x: np.float32([[9, 0, 0]] * len(x)), shape, seen)

    agent = jaxrl.Agent.from_function(leftwards, env=walks.walk(), temperature=0)
    ((episode, _),) = play([Task(index=0, seed=0)], agent, kind=engine.Loop)
    assert not episode.actions.any() and not episode.truncated


def test_continuous_episodes_resume_and_replay_bit_for_bit(tmp_path):
    pytest.importorskip("gymnax")

    def gaussian(weights, seen):
        return jnp.tanh(seen @ weights[0]) @ weights[1]

    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape).astype(np.float32) / 3 for shape in ((3, 64), (64, 2))]
    env = env_spec("gymnax:Pendulum-v1", max_steps=30)
    agent = jaxrl.Agent.from_function(gaussian, weights, env=env, outputs="gaussian", temperature=1)

    whole = jaxrl.evaluate_agent(agent, samples=300, workers=1)
    jaxrl.evaluate_agent(agent, samples=7, output=tmp_path, workers=2, envs=1)
    resumed = jaxrl.evaluate_agent(agent, samples=300, output=tmp_path, workers=2)

    assert resumed.summary["steps_played"] == 293 * 30
    assert resumed.summary["episodes"] == whole.summary["episodes"]
    episode = resumed.episodes[299]
    assert np.abs(episode.actions).max() <= 2 and episode.actions.std() > 0.1
    hashes = [xxhash.xxh3_64_intdigest(moment.observation) for moment in episode.moments()]
    assert hashes[:-1] == episode.state_hashes.tolist()
