"""Torch modules that play through JAX, against torch itself."""

import jax
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import jaxrl
from jaxrl.agents import torch_translation
from jaxrl.agents.agent import Agent
from jaxrl.agents.translating import in_jax_if_possible

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 2, 9, 8), np.uint8)
PONG = {"game": "Pong", "recipe": "sb3", "outputs": "logits"}


class Net(nn.Module):
    def __init__(self, finish, conv=None):
        super().__init__()
        self.conv, self.finish = conv or nn.Conv2d(2, 4, 3, 2), finish
        self.dense, self.drop = nn.LazyLinear(5), nn.Dropout()
        self.register_buffer("atoms", torch.linspace(-1, 1, 5))

    def forward(self, x):
        x = x.float().div_(255).sub(0.5)
        return self.finish(self, self.conv(x))


def dueling(self, x):
    x = self.drop(self.dense(functional.relu(x, inplace=True).view(x.size(0), -1)))
    value, advantage = x[:, :1], x[:, 1:]
    q = value.expand_as(advantage) + advantage - advantage.mean(dim=1, keepdim=True)
    return q, q.amax(1)


def residual(self, x):
    x = nn.MaxPool2d(3, 2, 1)(x)
    x = x + 2 * functional.leaky_relu(x, 0.2) - functional.elu(x).tanh()
    return functional.softmax(self.dense(x.permute(0, 2, 3, 1).flatten(1)) * self.atoms, dim=1)


def changes_a_view(self, x):
    x.flatten(1).relu_()
    return self.dense(x.flatten(1))


def agent_of(finish, conv=None, **options):
    torch.manual_seed(0)
    module = Net(finish, conv).eval()
    module(torch.tensor(PIXELS))
    return module, Agent.from_torch(module, input_shape=PIXELS.shape[1:], **options)


@pytest.mark.parametrize(
    ("finish", "conv"),
    [(dueling, None), (residual, nn.Conv2d(2, 4, (3, 2), 1, "same", 2, 2, bias=False))],
)
def test_a_translation_gives_torchs_outputs_and_follows_training(finish, conv):
    module, agent = agent_of(finish, conv)
    in_jax_if_possible(agent)
    nn.init.normal_(module.conv.weight)

    twin = in_jax_if_possible(agent)

    assert not twin.on_host
    got, want = jax.jit(twin.apply)(twin.params, PIXELS, ()), agent.apply(None, PIXELS, ())
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), got, want)


@pytest.mark.parametrize(
    ("finish", "options"),
    [
        (dueling, {"translate": False}),
        (lambda self, x: self.dense(x.flatten(1)).sin(), {}),
        (lambda self, x: self.dense(x.flatten(1)) * (2 if x.sum() > 1e9 else 1), {}),
        (lambda self, x: self.dense(x.flatten(1)) * (1 + (x.numpy(force=True).sum() > 1e9)), {}),
        (lambda self, x: self.dense(x.flatten(1)).add(self.atoms, alpha=2), {}),
        (changes_a_view, {}),
    ],
    ids=["refused", "unknown", "branch", "numpy", "option", "alias"],
)
def test_anything_else_is_left_to_torch(finish, options):
    _, agent = agent_of(finish, **options)

    assert in_jax_if_possible(agent) is agent


def test_a_change_through_a_view_is_seen_even_while_the_outputs_are_zero():
    def scales_a_slice(self, x):
        x[:, :2].mul_(3)
        return 0 * self.dense(x.flatten(1))

    _, agent = agent_of(scales_a_slice)

    assert in_jax_if_possible(agent) is agent


def test_a_translation_is_compared_again_on_real_frames_when_the_weights_change(monkeypatch):
    # This wrong mirror is right wherever neighbouring pixels differ, as they do in noise.
    monkeypatch.setitem(torch_translation._MIRRORS, "tanh", lambda x: jax.numpy.tanh(x) + (x == 0))
    edges, head = nn.Conv2d(4, 1, 2, 21, bias=False), nn.Linear(16, 6)
    edges.weight.data = torch.tensor([[1.0, -1.0], [256.0, -256.0]]).repeat(1, 4, 1, 1)
    nn.init.zeros_(head.weight)
    module = nn.Sequential(edges, nn.Tanh(), nn.Flatten(), head)
    agent = Agent.from_torch(module, **PONG, divide_by=1)
    assert in_jax_if_possible(agent) is not agent

    head.weight.data.fill_(1)

    assert in_jax_if_possible(agent) is agent


def test_it_plays_the_episodes_that_torch_plays():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(4, 8, 8, 4), nn.ReLU(), nn.Flatten(), nn.Linear(3200, 6))
    agents = [
        Agent.from_torch(module, **PONG, divide_by=25, translate=translate)
        for translate in (True, False)
    ]

    got, want = (jaxrl.evaluate_agent(a, samples=1, max_steps=50).episodes[0] for a in agents)

    assert [in_jax_if_possible(agent).on_host for agent in agents] == [False, True]
    np.testing.assert_array_equal(got.actions, want.actions)
    np.testing.assert_allclose(got.probabilities, want.probabilities, atol=1e-5)
