"""CleanRL's and a2c_ppo_acktr's scripts are not packages, so their networks are rebuilt here."""

import argparse
import functools
import itertools
import sys
import types

import jax
import numpy as np
import pytest
import torch
from torch import nn

import jaxrl
from tests.importers.foreign_files import layer, write_flax

RNG = np.random.default_rng(0)
STATES, ACTIONS = (RNG.normal(size=(5, size)).astype(np.float32) for size in (3, 1))


def module(**parts):
    return nn.ModuleDict(parts).requires_grad_(False)


def dense(*sizes, activation=nn.ReLU):
    pairs = [(nn.Linear(a, b), activation()) for a, b in itertools.pairwise(sizes)]
    return nn.Sequential(*[each for pair in pairs for each in pair][:-1])


def saved(folder, content, env="Pendulum-v1"):
    (run := folder / f"{env}__script__1__1700000000").mkdir()
    torch.save(content, run / "script.cleanrl_model")
    return run


def predict(agent, observations=STATES, carry=()):
    return jax.jit(agent.apply)(agent.params, observations, carry)


def critic(agent, *arguments):
    return jax.jit(functools.partial(agent.network.apply, method="critic"))(
        agent.params, *arguments
    )


def test_cleanrl_dqn_is_greedy(tmp_path):
    model = module(network=dense(2, 120, 84, 3))

    agent = jaxrl.load_agent(saved(tmp_path, model.state_dict(), "MountainCar-v0"))

    want = model.network(torch.tensor(STATES[:, :2]))
    np.testing.assert_allclose(predict(agent, STATES[:, :2])[0].logits, want, atol=1e-5)
    assert (agent.env.id, agent.temperature, agent.epsilon) == ("MountainCar-v0", 0, 0)


def test_cleanrl_c51_keeps_its_atoms(tmp_path):
    model = module(network=dense(2, 120, 84, 3 * 5))
    model.register_buffer("atoms", torch.linspace(-3, 7, 5))
    content = {"model_weights": model.state_dict(), "args": {"env_id": "MountainCar-v0"}}

    got = critic(jaxrl.load_agent(saved(tmp_path, content, "x")), STATES[:, :2], np.ones(5, int))

    chances = model.network(torch.tensor(STATES[:, :2])).view(5, 3, 5).softmax(2)[:, 1]
    np.testing.assert_allclose(got.chances[:, 0], chances, atol=1e-6)
    np.testing.assert_allclose(got.outcomes[0, 0], model.atoms)


def test_someone_elses_dense_layers_are_not_taken_for_cleanrls(tmp_path):
    torch.save(module(network=dense(4, 64, 64, 2)).state_dict(), tmp_path / "CartPole-v1.pt")

    with pytest.raises(ValueError, match="does not know") as refusal:
        jaxrl.load_agent(tmp_path)

    offered = refusal.value.__notes__[0]
    assert "env='CartPole-v1'" in offered and "recipe" not in offered


@pytest.mark.parametrize("num_critics", [1, 2])
def test_cleanrl_td3_and_ddpg_in_torch_and_flax(tmp_path, num_critics):
    stacks = [
        [layer(RNG, *shape) for shape in ((inputs, 6), (6, 5), (5, 1))]
        for inputs in (3, *[4] * num_critics)
    ]
    states = [
        {
            f"{name}.{theirs}": torch.tensor(each[ours].T)
            for name, each in zip(("fc1", "fc2", "fc3" if number else "fc_mu"), stack, strict=True)
            for ours, theirs in (("kernel", "weight"), ("bias", "bias"))
        }
        for number, stack in enumerate(stacks)
    ]
    states[0] |= {"action_scale": torch.tensor([2.0]), "action_bias": torch.tensor([0.0])}
    trees = [{"params": {f"Dense_{n}": each for n, each in enumerate(stack)}} for stack in stacks]

    def through(stack, x):
        for each in stack[:-1]:
            x = np.maximum(x @ each["kernel"] + each["bias"], 0)
        return x @ stack[-1]["kernel"] + stack[-1]["bias"]

    want = np.hstack([through(stack, np.hstack([STATES, ACTIONS])) for stack in stacks[1:]])
    flax = write_flax(tmp_path / "Pendulum-v1.cleanrl_model", trees)
    for agent in map(jaxrl.load_agent, (saved(tmp_path, tuple(states)), flax)):
        np.testing.assert_allclose(predict(agent)[0].logits, through(stacks[0], STATES), atol=1e-5)
        np.testing.assert_allclose(critic(agent, STATES, ACTIONS).outcomes[..., 0], want, atol=1e-5)
        assert (agent.bounds, "DDPG" in agent.notes[0]) == ("tanh", num_critics == 1)


def test_cleanrl_continuous_ppo_lacks_its_statistics(tmp_path):
    model = module(
        **{name: dense(3, 8, 8, 1, activation=nn.Tanh) for name in ("actor_mean", "critic")}
    )
    run = saved(tmp_path, model.state_dict() | {"actor_logstd": torch.tensor([[-0.5]])})

    with pytest.raises(ValueError, match="does not save the statistics") as refusal:
        jaxrl.load_agent(run)
    got = predict(jaxrl.load_agent(run, statistics="none"))[0].logits

    assert not refusal.value.__notes__
    np.testing.assert_allclose(got[:, :1], model.actor_mean(torch.tensor(STATES)), atol=1e-5)
    np.testing.assert_array_equal(got[:, 1], -0.5)


def test_cleanrl_lstm_sees_one_frame_and_forgets_at_a_lost_life(tmp_path):
    convs = [nn.Conv2d(*shape) for shape in ((1, 3, 8, 4), (3, 5, 4, 2), (5, 6, 3, 1))]
    trunk = [each for conv in convs for each in (conv, nn.ReLU())]
    trunk = nn.Sequential(*trunk, nn.Flatten(), nn.Linear(6 * 49, 16), nn.ReLU())
    model = module(
        network=trunk, lstm=nn.LSTM(16, 7), actor=nn.Linear(7, 4), critic=nn.Linear(7, 1)
    )
    frames = RNG.integers(0, 256, (3, 1, 84, 84), np.uint8)

    agent = jaxrl.load_agent(saved(tmp_path, model.state_dict(), "BreakoutNoFrameskip-v4"))

    hidden, _ = model.lstm(trunk(torch.tensor(frames) / 255))
    carry, apply = agent.initial_carry(1), jax.jit(agent.apply)
    for frame, want in zip(frames, model.actor(hidden), strict=True):
        got, carry = apply(agent.params, frame[None], carry)
        np.testing.assert_allclose(got.logits[0], want, atol=1e-5)
    assert agent.life_clears_carry and agent.recipe.stack == 1


@pytest.fixture
def acktr(monkeypatch):
    """Makes modules of that package's classes. The package is gone before the file is read."""
    monkeypatch.setitem(sys.modules, "a2c_ppo_acktr", types.ModuleType("a2c_ppo_acktr"))
    monkeypatch.setitem(sys.modules, "a2c_ppo_acktr.model", home := types.ModuleType("model"))

    def make(kind, **parts):
        setattr(home, kind, cls := type(kind, (nn.Module,), {"__module__": "a2c_ppo_acktr.model"}))
        made = cls()
        for name, part in parts.items():
            setattr(made, name, part)
        return made.requires_grad_(False)

    return make


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source code")
@pytest.mark.parametrize("is_zip", [True, False])
def test_a_whole_recurrent_acktr_model_with_its_statistics(acktr, tmp_path, monkeypatch, is_zip):
    towers = {name: dense(6, 5, 5, 1, activation=nn.Tanh)[:-1] for name in ("actor", "critic")}
    base = acktr("MLPBase", gru=nn.GRU(3, 6), **towers, critic_linear=nn.Linear(5, 1))
    log_std = acktr("AddBias", _bias=nn.Parameter(torch.tensor([[-0.5]])))
    head = acktr("DiagGaussian", fc_mean=nn.Linear(5, 1), logstd=log_std)
    statistics = argparse.Namespace(mean=np.ones(3), var=np.full(3, 4.0))
    content = [acktr("Policy", base=base, dist=head), statistics]
    torch.save(content, tmp_path / "Pendulum-v1.pt", _use_new_zipfile_serialization=is_zip)
    monkeypatch.undo()

    agent = jaxrl.load_agent(tmp_path)

    hidden, _ = base.gru(torch.tensor((STATES - 1) / 2))
    carry, apply = agent.initial_carry(1), jax.jit(agent.apply)
    for state, features in zip(STATES, hidden, strict=True):
        got, carry = apply(agent.params, state[None], carry)
        np.testing.assert_allclose(
            got.logits[0], [*head.fc_mean(base.actor(features)), -0.5], atol=1e-5
        )
        np.testing.assert_allclose(got.value, base.critic_linear(base.critic(features)), atol=1e-5)


def test_an_acktr_model_with_other_layers_is_not_guessed_at(acktr, tmp_path):
    towers = {name: dense(3, 5, 5, 1)[:-1] for name in ("actor", "critic")}
    base = acktr("MLPBase", **towers, critic_linear=nn.Linear(5, 1))
    policy = acktr("Policy", base=base, dist=acktr("Categorical", linear=nn.Linear(5, 2)))
    torch.save([policy, None], tmp_path / "CartPole-v1.pt")

    with pytest.raises(ValueError, match="runs no code"):
        jaxrl.load_agent(tmp_path)
