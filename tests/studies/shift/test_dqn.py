import dataclasses
import statistics

import jax
import numpy as np
import pytest

from jaxrl.agents.networks.gridworld import GridworldTransformer
from jaxrl.data.buffers import Sample, Transition
from jaxrl.studies.shift import PRESETS, Config, Family, train
from jaxrl.studies.shift.config import run_path
from jaxrl.studies.shift.dqn import Learner, target_distribution

ATOMS = np.arange(4) / 3


def slow_target(reward, terminated, next_q, next_target_q, gamma):
    target = reward if terminated else reward + gamma * next_target_q[np.argmax(next_q)]
    place = min(max(target, 0), 1) * 3
    below = min(int(place), 2)
    chances = np.zeros(4)
    chances[below], chances[below + 1] = below + 1 - place, place - below
    return chances


def test_targets_are_double_dqns_and_split_between_two_atoms():
    rng = np.random.default_rng(0)
    cases = rng.choice([-1, 0, 0.5, 1], 60), rng.random(60) < 0.3, *rng.random((2, 60, 3))

    got = jax.jit(jax.vmap(lambda *case: target_distribution(*case, gamma=0.9)))(*cases)

    want = [slow_target(*case, 0.9) for case in zip(*cases, strict=True)]
    np.testing.assert_allclose(got, want, atol=1e-6)


class Tabular(Learner):
    """Its parameters are the logits themselves, and an observation is a row of them."""

    def _logits(self, params, observations):
        return params[observations]


@pytest.mark.parametrize("prioritised", [True, False])
def test_the_loss_is_a_kl_that_bootstraps_through_a_time_limit(prioritised):
    rng = np.random.default_rng(0)
    online, target = rng.normal(size=(2, 6, 4, 4))
    now, after, actions = rng.integers(4, size=(3, 9))
    rewards, ends, weights = rng.choice([0, 0.5], 9), np.arange(9) % 3, rng.random(9)
    sample = Sample(Transition(now, actions, rewards, after, ends == 1, ends == 2), now, weights)
    learner = Tabular(Family(), Config(prioritised=prioritised, gamma=0.8))

    loss, (_, errors) = jax.jit(learner.loss)(online, target, sample)

    p, old_p = (np.exp(each) / np.exp(each).sum(-1, keepdims=True) for each in (online, target))
    kl = np.zeros(9)
    for i in range(9):
        want = slow_target(
            rewards[i], ends[i] == 1, p[after[i]] @ ATOMS, old_p[after[i]] @ ATOMS, 0.8
        )
        got = p[now[i], actions[i]]
        kl[i] = sum(w * np.log(w / g) for w, g in zip(want, got, strict=True) if w)
        assert errors[i] == pytest.approx(abs((want - got) @ ATOMS), abs=1e-6)
    assert loss == pytest.approx(weights @ kl if prioritised else kl.mean(), rel=1e-5)


def test_the_transformer_has_the_published_shape():
    network, seen = GridworldTransformer(num_actions=3), np.zeros((2, 8, 8, 3), np.uint8)

    (prediction, _), params = jax.eval_shape(network.init_with_output, jax.random.key(0), seen)

    def dense(*widths):
        return sum((a + 1) * b for a, b in zip(widths, widths[1:], strict=False))  # noqa: RUF007

    layer = 4 * dense(32, 32) + dense(32, 64, 64, 32) + 2 * 2 * 32
    want = 3 * 32 * 24 + 2 * 24 + 64 * 8 + 3 * layer + dense(32, 64, 64, 64, 3 * 4)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == want
    assert (prediction.logits.shape, prediction.value.shape) == ((2, 3), (2,))


@pytest.mark.parametrize(
    ("family", "config", "comment", "want"),
    [
        (Family(), Config(), "", "RandDistShift-v3/DQN_UP/CPU_modelfree_bow"),
        (
            Family(),
            PRESETS["cpu"],
            "a/b",
            "RandDistShift-v3/DQN_UP/a-b_CPU_modelfree_conv_bs256_lr_4x",
        ),
        (
            Family(game="KeyRandDistShift-v3", width=6, height=6, routes=2),
            Config(prioritised=False, batch_size=32, learning_rate=1.25e-4, gamma=0.9, envs=8),
            "",
            "KeyRandDistShift-v3/DQN_UP/"
            "CPU_noprior_modelfree_worldsize6_unclip_bow_bs32_lr_0.5x_0.90_routes=2_envs=8",
        ),
    ],
)
def test_run_names(family, config, comment, want):
    assert run_path(family, config, seed=7, comment=comment, on_cpu=True).as_posix() == f"{want}/7"


def test_uniform_replay_waits_longer_before_learning():
    assert (Config().first_update, Config(prioritised=False).first_update) == (20_000, 50_000)


@pytest.mark.slow
def test_the_cpu_preset_solves_most_worlds_of_the_training_kind(tmp_path):
    runs = [train(Family(), PRESETS["cpu"], tmp_path, seed=seed)[1] for seed in (1, 2, 3)]
    assert statistics.median(run.tests[0].success.mean for run in runs) >= 0.7


@pytest.mark.slow
def test_the_transformer_learns_a_small_world_from_uniform_replay(tmp_path):
    family = Family(game="RandDistShift-v2", width=3, height=3, density=(0, 0.3))
    changes = {"steps": 16_000, "envs": 16, "learning_starts": 500, "learning_rate": 1e-3}
    config = Config(prioritised=False, exploration_steps=4000, target_period=500, gamma=0.8)

    _, found = train(family, dataclasses.replace(config, **changes), tmp_path, seed=1, samples=100)

    assert found.tests[0].success.mean > 0.8
