"""Torch modules and ONNX files, as people write them."""

import concurrent.futures
import dataclasses
import pickle

import cloudpickle
import gymnasium
import jax
import numpy as np
import pytest
import torch
from torch import nn

import jaxrl
from jaxrl import Agent
from jaxrl.envs import ArraySpec, Box
from jaxrl.envs.spec import Unnamed
from tests.agents.twins import export

SHAPE = (2, 3, 5)
PIXELS = np.random.default_rng(0).integers(0, 256, (3, *SHAPE), np.uint8)


class Net(nn.Module):
    """`finish` stands for the rest of somebody's `forward`."""

    def __init__(self, finish=lambda self, q: q, divisor=255, **parts):
        super().__init__()
        torch.manual_seed(0)
        self.dense, self.finish, self.divisor = nn.Linear(30, 4), finish, divisor
        self.parts = nn.ModuleDict(parts)

    def forward(self, x):
        x = x / self.divisor if self.divisor else x
        return self.finish(self, self.dense(x.flatten(1)))


def make(module, **settings):
    return Agent.from_torch(module, input_shape=SHAPE, name="mine", **settings)


def logits(agent, rows=slice(None), keys=None):
    pixels = PIXELS[rows]
    return agent.apply(None, pixels, agent.initial_carry(len(pixels)), keys)[0].logits


def plain_logits():
    dense = Net().dense.requires_grad_(False)
    return (PIXELS.reshape(3, -1) / 255) @ dense.weight.numpy().T + dense.bias.numpy()


def test_it_plays_in_evaluation_mode_and_leaves_the_module_in_its_own():
    module = Net(lambda self, q: self.parts.drop(q), drop=nn.Dropout(0.5))

    agent = make(module, module_mode="eval")

    np.testing.assert_allclose(logits(agent), plain_logits(), atol=1e-5)
    assert module.parts.drop.training and agent.notes == () and not agent.needs_keys
    np.testing.assert_array_equal(logits(pickle.loads(cloudpickle.dumps(agent))), logits(agent))


@pytest.mark.parametrize(
    ("module", "part"),
    [
        (Net(lambda self, q: self.parts.drop(q), drop=nn.Dropout(0.5)), "Dropout"),
        (Net(lambda self, q: self.parts.norm(q), norm=nn.BatchNorm1d(4)), "BatchNorm1d"),
        (Net(lambda self, q: q + self.training * torch.randn_like(q)), "forward method"),
    ],
)
def test_a_module_whose_training_mode_matters_must_be_told_its_mode(module, part):
    with pytest.raises(ValueError, match=f'its {part} .*module_mode="eval".*module_mode="train"'):
        make(module)

    agent = make(module.eval())
    module.train()  # As a training loop does between evaluations.

    np.testing.assert_allclose(logits(dataclasses.replace(agent)), plain_logits(), atol=1e-4)


def test_in_training_mode_each_observation_is_its_own_batch_and_no_statistic_moves():
    module = Net(lambda self, q: self.parts.norm(q[:, None])[:, 0], norm=nn.BatchNorm1d(1))
    agent, q = make(module, module_mode="train"), plain_logits()

    want = (q - q.mean(1, keepdims=True)) / np.sqrt(q.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(logits(agent), want, atol=1e-4)
    assert module.parts.norm.num_batches_tracked == 0
    in_eval = dataclasses.replace(agent, module_mode="eval")
    assert agent.sha256 == in_eval.sha256 and agent.network_sha256 != in_eval.network_sha256


def test_a_forward_that_would_escape_the_mode_is_refused():
    module = Net(lambda self, q: self.parts.drop(q), drop=nn.Dropout(0.5))

    with pytest.raises(ValueError, match="must call the module that it is given"):
        make(module, forward=lambda _, x: module(x), module_mode="eval")


def test_a_module_that_keeps_results_of_its_training_can_be_played():
    module = Net()
    module.latest = torch.distributions.Categorical(logits=module(torch.tensor(PIXELS)))

    np.testing.assert_allclose(logits(make(module)), plain_logits(), atol=1e-5)


def test_the_range_of_floats_is_never_guessed():
    with pytest.raises(ValueError, match=r"cannot take uint8 pixels.*divide_by=255"):
        make(Net(divisor=None))

    agent = make(Net(divisor=None), divide_by=255)

    np.testing.assert_allclose(logits(agent), plain_logits(), atol=1e-5)


def test_floats_are_of_the_modules_own_type():
    agent = make(Net(divisor=None).bfloat16(), divide_by=255)

    np.testing.assert_allclose(logits(agent), plain_logits(), atol=0.01)


def test_compiled_modules_play_uncompiled():
    def compiled(module):
        return torch.compile(module, backend=lambda *_: pytest.fail("it was compiled"))

    agent = make(compiled(nn.Sequential(compiled(Net()))))

    np.testing.assert_allclose(logits(agent), plain_logits(), atol=1e-5)


def test_it_follows_tensors_that_are_replaced():
    module = Net(lambda self, q: q - self.mean)
    module.register_buffer("mean", torch.zeros(4))
    agent = make(module)
    weights, code = agent.sha256, agent.network_sha256

    module.mean = torch.ones(4)

    np.testing.assert_allclose(logits(agent), plain_logits() - 1, atol=1e-5)
    assert agent.sha256 != weights and agent.network_sha256 == code


def test_torchs_distributions_need_no_outputs():
    box = Unnamed(observation=ArraySpec(SHAPE, "uint8"), actions=Box((-1.0, -1.0), (1.0, 1.0)))
    normal = Net(lambda _, q: torch.distributions.Normal(q[:, :2], q[:, 2:].exp()))
    agent = make(Net(lambda _, q: torch.distributions.Categorical(logits=q)))

    np.testing.assert_allclose(logits(agent), jax.nn.log_softmax(plain_logits()), atol=1e-5)
    np.testing.assert_allclose(logits(Agent.from_torch(normal, env=box)), plain_logits(), atol=1e-5)
    assert agent.temperature == 1


def test_stable_baselines_3s_q_network_is_known_for_one():
    spaces = gymnasium.spaces.Box(0, 255, SHAPE, np.uint8), gymnasium.spaces.Discrete(4)
    policy = pytest.importorskip("stable_baselines3.dqn").MlpPolicy(*spaces, lambda _: 0.1)

    assert make(policy).temperature == 0


def test_hashes_follow_the_weights_and_the_code():
    def hashes(agent):
        return agent.sha256, agent.network_sha256

    module, hidden = Net(), np.ones(4, np.float32)
    agent = make(module)
    first = hashes(agent)
    others = [
        Net(lambda _, q: q.relu()),
        Net(divisor=256),
        Net(lambda _, q: q * torch.from_numpy(hidden)),
        Net(lambda _, q: torch.from_numpy(q.numpy() * hidden)),
    ]
    before = [make(other).network_sha256 for other in others]

    hidden[1] += 1e-5
    with torch.no_grad():
        module.dense.bias[0] += 1e-5

    assert hashes(make(Net())) == first and agent.sha256 != first[0]
    assert len({first[1], *before, *(make(other).network_sha256 for other in others[2:])}) == 7


def test_playing_threads_leave_torchs_thread_count_alone():
    agent, usual = make(Net()), torch.get_num_threads()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(logits, agent).result()
        assert pool.submit(torch.get_num_threads).result() == 1
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == usual


def remembers(self, q):
    self.total = getattr(self, "total", 0) + q
    return self.total


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Net(lambda _, q: q[:, 9]), "failed on observations of shape .* IndexError"),
        (Net(lambda _, q: q[0]), r"logits of shape \(4,\) for a batch of 2"),
        (Net(lambda _, q: q.argmax(1)), r"must be \[batch, actions\]"),
        (Net(lambda _, q: {"policy_logits": q}), r"returned \(dict\)"),
        (Net(remembers), "two answers to one observation"),
        (Net(lambda self, q: (q, self.parts.gru(q)), gru=nn.GRUCell(4, 4)), "initial_carry="),
        (nn.ModuleDict(), "no forward method"),
        (Net().state_dict(), "expected a torch.nn.Module"),
    ],
)
def test_a_faulty_module_gets_one_message(module, cause):
    with pytest.raises(jaxrl.InputError, match=cause):
        make(module).check()


def test_other_ways_to_give_a_module_or_its_weights_are_refused():
    with pytest.raises(ValueError, match=r"Agent\.from_torch"):
        Agent(network=Net(), input_shape=SHAPE)
    with pytest.raises(ValueError, match="initial_carry must be a function"):
        make(Net(), initial_carry=torch.zeros(1, 4))
    with pytest.raises(ValueError, match="holds its own weights"):
        dataclasses.replace(make(Net()), params=Net().state_dict()).check()


@pytest.mark.parametrize("batch", [None, 1, 2])
def test_an_onnx_export_with_any_batch_size(tmp_path, batch):
    path = export(Net(), tmp_path / "model.onnx", torch.zeros(batch or 2, *SHAPE), free=not batch)

    agent = Agent.from_onnx(path, input_shape=SHAPE)

    np.testing.assert_allclose(logits(agent), plain_logits(), atol=1e-5)
    np.testing.assert_array_equal(logits(pickle.loads(cloudpickle.dumps(agent))), logits(agent))


def test_an_onnx_model_that_does_not_show_its_range_needs_to_be_told(tmp_path):
    path = export(Net(divisor=None), tmp_path / "model.onnx", torch.zeros(2, *SHAPE))

    with pytest.raises(ValueError, match="divide_by=255"):
        Agent.from_onnx(path, input_shape=SHAPE)
    agent = Agent.from_onnx(path, input_shape=SHAPE, divide_by=255)

    np.testing.assert_allclose(logits(agent), plain_logits(), atol=1e-5)
