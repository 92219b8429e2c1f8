"""Audits of trained agents, against a slow loop over Gymnasium and Stable-Baselines3 themselves."""

import pickle

import gymnasium
import numpy as np
import pytest

import jaxrl
from tests import references

torch = pytest.importorskip("torch")


def load(name, library="stable_baselines3"):
    (path,) = (references.folder("control") / name).glob("*.zip")
    env_id = str(np.load(path.with_name("golden.npz"))["env_id"])
    env = gymnasium.make(env_id)
    replaced = {"observation_space": env.observation_space, "action_space": env.action_space}
    replaced |= {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.0, "buffer_size": 1}
    replaced |= {"exploration_schedule": None}
    algorithm = getattr(pytest.importorskip(library), name.partition("_")[0].upper())
    return jaxrl.load_agent(path), algorithm.load(path, custom_objects=replaced), path


def reached(audit, state):
    """A new environment at that state, with no time limit; its observation; the action there."""
    episode = audit.result.episodes[state.episode]
    env = gymnasium.make(audit.result.setup.env.id).unwrapped
    observation, _ = env.reset(seed=episode.seed)
    for action in episode.actions[: state.step]:
        observation = env.step(action)[0]
    return env, observation, episode.actions[state.step]


def slow_return(audit, state, act, gamma, *, first_is_given):
    """`act(observation)` gives an action and its bonus."""
    env, observation, action = reached(audit, state)
    limit = audit.summary["units"]["time_limit"] or 10**9
    total = bonus = 0.0
    for step in range(min(audit.summary["branch_steps"], limit - state.step)):
        if step or not first_is_given:
            action, bonus = act(observation)
        observation, reward, ended, _, _ = env.step(action)
        total += gamma**step * (reward + bonus)
        if ended:
            break
    return total


@pytest.mark.parametrize(
    ("name", "library"),
    [("td3_pendulum", "stable_baselines3"), ("qrdqn_mountaincar", "sb3_contrib")],
)
def test_a_deterministic_policys_critic(name, library):
    agent, model, _ = load(name, library)
    audit = jaxrl.audit_values(agent, seed=0, samples=2, states=4, futures=2, workers=1)

    def act(observation):
        return model.predict(observation, deterministic=True)[0], 0.0

    for state, predicted, true in zip(audit.states, audit.predicted, audit.true, strict=True):
        want = slow_return(audit, state, act, model.gamma, first_is_given=True)
        assert true[0] == pytest.approx(want, rel=1e-3, abs=1e-2)
        _, observation, action = reached(audit, state)
        seen = torch.tensor(observation[None])
        if name == "td3_pendulum":
            unit = torch.tensor(model.policy.scale_action(action)[None])
            twins = [q.item() for q in model.critic(seen, unit)]
            np.testing.assert_allclose(predicted, [min(twins), *twins], rtol=1e-4, atol=1e-4)
        else:
            best = model.quantile_net(seen).mean(1).max().item()
            assert predicted[0] == pytest.approx(best, rel=1e-4)
    assert ("spread" in audit.summary) == (name == "qrdqn_mountaincar")


def test_sacs_return_has_its_entropy():
    agent, model, _ = load("sac_hopper")
    audit = jaxrl.audit_values(agent, seed=0, samples=1, states=3, futures=24, workers=1)
    alpha = model.log_ent_coef.exp().item()
    torch.manual_seed(0)

    @torch.no_grad()
    def act(observation):
        action, log_prob = model.actor.action_log_prob(torch.tensor(observation[None]).float())
        return action[0].numpy(), -alpha * log_prob.item()

    slow = np.array(
        [
            [slow_return(audit, state, act, model.gamma, first_is_given=True) for _ in range(6)]
            for state in audit.states
        ]
    )
    error = np.sqrt(slow.var(axis=1, ddof=1).mean() / slow.size * 1.25)
    (row, *_) = audit.summary["rows"]
    assert abs(row["true"] - slow.mean()) < 3 * error < abs(row["true"] - row["true_points"])


def test_ppo_on_the_inverted_pendulum_is_nearly_unbiased():
    agent, model, path = load("ppo_invertedpendulum")
    audit = jaxrl.audit_values(agent, seed=0, samples=4, states=16, futures=2, workers=1)
    assert "nearly unbiased" in audit.summary["verdict"]["text"]
    statistics = pickle.loads(path.with_name("vecnormalize.pkl").read_bytes())
    torch.manual_seed(0)

    def act(observation):
        return model.predict(statistics.normalize_obs(observation))[0], 0.0

    latest = max(range(16), key=lambda n: audit.states[n].step)
    assert audit.states[latest].step > 900  # Cut at the limit, its return would be under 64.
    points = slow_return(audit, audit.states[latest], act, model.gamma, first_is_given=False)
    want = statistics.normalize_reward(np.array(1.0)) * points
    assert points > 99 and audit.true[latest, 0] == pytest.approx(want, rel=1e-3)
