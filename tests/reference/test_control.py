"""Trained agents for control tasks, against what Stable-Baselines3 itself output and scored."""

import functools
import re

import jax
import numpy as np
import pytest

import jaxrl
from jaxrl.agents.actions import continuous_actions, draws_needed
from jaxrl.envs import Box
from tests import references

each_agent = pytest.mark.parametrize("path", references.cases("control", "*/golden.npz"))


@functools.cache
def load(path):
    references.folder("control")
    return jaxrl.load_agent(path.parent), dict(np.load(path))


def assert_close(got, want):
    np.testing.assert_allclose(got, np.reshape(want, np.shape(got)), atol=1e-5, rtol=1e-5)


@each_agent
def test_outputs_match(path):
    agent, golden = load(path)
    observations, box = golden["obs"].astype(np.float32), agent.env.actions

    got, _ = jax.jit(agent.apply)(agent.params, observations, ())

    assert (agent.env.id, agent.temperature, agent.epsilon) == (golden["env_id"], 0, 0)
    assert agent.env.observation.shape == observations.shape[1:]
    logits = np.asarray(got.logits)
    if isinstance(box, Box):
        draws = np.zeros((len(logits), draws_needed(box)))
        rule = {"temperature": 0, "epsilon": 0, "bounds": agent.bounds}
        assert_close(continuous_actions(logits, draws, box, **rule)[1], golden["actions"])
    else:
        np.testing.assert_array_equal(logits.argmax(1), golden["actions"])
    ours = {
        "values": lambda: got.value,
        "log_policy": lambda: jax.nn.log_softmax(logits),
        "q_values": lambda: logits,
        "mean": lambda: logits[:, : box.size],
        "std": lambda: np.exp(logits[:, box.size : 2 * box.size]),
        "gamma": lambda: agent.value_meaning.gamma,
        "reward_scale": lambda: agent.value_meaning.reward_scale,
        "ent_coef": lambda: agent.value_meaning.entropy_bonus,
    }
    for name in ours.keys() & golden.keys():
        assert_close(ours[name](), golden[name])


@each_agent
def test_critics_of_state_and_action_match(path):
    agent, golden = load(path)
    if not hasattr(agent.network, "critic"):
        assert "values" in golden
        return
    critic = jax.jit(functools.partial(agent.network.apply, method="critic"))

    got = critic(agent.params, golden["obs"].astype(np.float32), golden["actions"])

    means = np.sum(got.outcomes * got.chances, axis=-1)
    if "q_values" in golden:
        assert_close(means[:, 0], golden["q_values"].max(1))
        assert_close(got.value, golden["q_values"].max(1))
        assert (got.outcomes.shape[-1] > 1) == ("QR-DQN" in agent.notes[0])
    elif "quantiles" in golden:
        assert_close(got.outcomes, golden["quantiles"])
        assert_close(got.value, golden["quantiles"].mean((1, 2)))
    else:
        assert_close(means, golden["critic_values"])
        assert_close(got.value, golden["critic_values"].min(1))


@each_agent
def test_observations_match_along_the_recorded_episode(path):
    agent, golden = load(path)
    with agent.env.open(1) as lanes:
        lanes.start(0, 0)
        seen = []
        for action in golden["episode_actions"][: golden["obs_steps"][8] + 1]:
            seen.append(lanes.observations[0].copy())
            lanes.step(np.array([0]), action[None])

    assert_close(np.array(seen)[golden["obs_steps"][:9]], golden["obs"][:9])


def is_chaotic(path):
    readme = (references.folder("control") / "README.md").read_text(encoding="utf-8")
    return bool(re.search(rf"`{path.parent.name}`[^|]*†", readme))


@each_agent
def test_ten_returns_match_where_they_are_stable(path):
    agent, golden = load(path)
    if is_chaotic(path):
        assert not np.allclose(golden["returns"], golden["returns_nudged"], rtol=0, atol=1e-5)
        return

    result = jaxrl.evaluate_agent(agent, samples=10, seed=0, workers=0, values=False)

    np.testing.assert_array_equal(result.lengths, golden["lengths"])
    assert_close(result.scores, golden["returns"])


@each_agent
@pytest.mark.slow
def test_chaotic_returns_match_in_mean(path):
    agent, golden = load(path)
    if not is_chaotic(path):
        pytest.skip("its single returns are compared")

    result = jaxrl.evaluate_agent(agent, samples=10, seed=0, workers=0, values=False)

    ours, theirs = np.asarray(result.scores), golden["returns"]
    print(f"{ours.mean():.1f} against {theirs.mean():.1f}")
    stderr = np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / len(ours))
    assert abs(ours.mean() - theirs.mean()) <= 3 * stderr
