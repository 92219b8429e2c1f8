import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy import special

import jaxrl
from jaxrl import returns, training
from jaxrl.lanes import Lanes, Step
from jaxrl.training import run
from jaxrl.training.learner import baseline_weights

LENGTH, LIFE = 8, 4


class Cues(Lanes):
    """Eight steps, each paying 3 points for the action it shows. A life ends after the fourth."""

    num_actions = 2

    def __init__(self, num_lanes=16, poison_at=None, interrupt_at=None):
        self.observations = np.zeros((num_lanes, LENGTH + 1), np.uint8)
        self.times, self.cues = np.zeros(num_lanes, int), np.zeros((num_lanes, LENGTH + 1), int)
        self.calls, self.poison_at, self.interrupt_at = 0, poison_at, interrupt_at

    def start(self, lane, seed, log=None):
        self.times[lane], self.cues[lane] = 0, (seed >> np.arange(LENGTH + 1)) & 1
        self.observations[lane] = picture(0, self.cues[lane, 0])

    def step(self, lanes, actions):
        self.calls += 1
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        points = 3.0 * (actions == self.cues[lanes, self.times[lanes]])
        self.times[lanes] += 1
        times = self.times[lanes]
        self.observations[lanes] = picture(times, self.cues[lanes, times])
        points *= np.nan if self.calls == self.poison_at else 1
        return Step(points, times == LIFE, times == LENGTH, np.zeros(len(lanes), bool))

    snapshot = restore = None


def picture(times, cues):
    clock = np.asarray(times)[..., None] == np.arange(LENGTH)
    return 255 * np.concatenate([clock, np.asarray(cues)[..., None]], axis=-1).astype(np.uint8)


TIMES, CUES = np.indices((LENGTH, 2)).reshape(2, -1)
SINGLE = training.TrainSettings(
    steps=40 * 256,
    encoder="mlp",
    hidden_units=32,
    rollout_steps=16,
    warmup_steps=1,
    minibatch_size=64,
    learning_rate=5e-3,
    entropy_bonus=0.0,
    gamma=0.9,
    tvf_heads=6,
    tvf_max_horizon=10,
    tvf_samples=2,
    life_loss_ends=False,
)
DUAL = dataclasses.replace(
    SINGLE,
    dual=True,
    value_epochs=3,
    gamma=0.5,
    tvf_gamma=1.0,
    reward_transform="none",
    normalise_rewards=True,
    life_loss_ends=True,
)


def true_values(horizons, *, gamma, reward, life):
    """[state, horizon], for a policy that always follows the cue."""
    left = life - TIMES % life
    return np.array(
        [[reward * sum(gamma**i for i in range(min(h, n))) for h in horizons] for n in left]
    )


def predictions(agent):
    prediction, _ = jax.jit(agent.apply)(agent.params, picture(TIMES, CUES), ())
    assert np.all(
        special.softmax(np.array(prediction.logits), axis=1)[np.arange(len(CUES)), CUES] > 0.97
    )
    return prediction


def test_one_network_learns_the_game_and_its_value_at_every_horizon(tmp_path):
    training.train(Cues(), tmp_path, SINGLE)

    agent = jaxrl.load_agent(tmp_path)
    horizons = agent.value_meaning.horizons
    want = true_values(horizons, gamma=0.9, reward=1, life=LENGTH)
    np.testing.assert_allclose(predictions(agent).horizon_values, want, atol=0.15)
    scores = [
        row["Performance/train"] for row in training.read_log(tmp_path) if "Loss/value" in row
    ]
    assert scores[0] < 16 and scores[-1] > 23.5


def test_dual_networks_with_two_discounts_scaled_rewards_and_lives(tmp_path):
    agent = training.train(Cues(), tmp_path, DUAL).agent

    meaning = agent.value_meaning
    assert (meaning.gamma, meaning.head_gamma, meaning.life_ends_sum) == (0.5, 1.0, True)
    # The running return of a perfect player cycles through 3, 6, 9 and 12.
    assert meaning.reward_scale == pytest.approx(1 / np.std([3, 6, 9, 12]), rel=0.1)
    want = true_values(meaning.horizons, gamma=1.0, reward=3 * meaning.reward_scale, life=LIFE)
    np.testing.assert_allclose(predictions(agent).horizon_values, want, atol=0.15)
    towers = jax.jit(functools.partial(agent.network.apply, method="towers"))
    distilled, _ = towers(agent.params, picture(TIMES, CUES))
    np.testing.assert_allclose(distilled.horizon_values, want, atol=0.3)
    assert training.read_log(tmp_path)[-1]["Performance/train"] > 23.5  # Over both lives.
    moments = agent.params["statistics"]
    np.testing.assert_allclose(moments["mean"], [1 / 8] * 8 + [1 / 2], atol=0.03)
    np.testing.assert_allclose(moments["var"], [7 / 64] * 8 + [1 / 4], atol=0.02)


def test_a_run_can_start_from_another_agents_policy(tmp_path):
    source = training.train(Cues(), tmp_path / "source", SINGLE).agent
    checkpoint, seen = tmp_path / "source/agent.safetensors", picture(TIMES, CUES)
    changes = {"start_from": str(checkpoint), "steps": 256, "learning_rate": 1e-9, "seed": 2}
    settings = dataclasses.replace(SINGLE, **changes)

    started = training.train(Cues(), tmp_path / "started", settings).agent

    old, new = (agent.apply(agent.params, seen, ())[0] for agent in (source, started))
    np.testing.assert_allclose(new.logits, old.logits, atol=1e-4)
    assert new.value.mean() < 0.2 * old.value.mean()
    with pytest.raises(jaxrl.InputError, match=r"cannot start from .* is 32,32, not 8,8"):
        training.train(Cues(), tmp_path / "narrow", dataclasses.replace(settings, hidden_units=8))
    assert not (tmp_path / "narrow").exists()
    checkpoint.unlink()  # Resuming does not need it.
    longer = dataclasses.replace(settings, steps=512)
    assert training.train(Cues(), tmp_path / "started", longer).summary["steps"] == 512


def test_a_plain_value_head(tmp_path):
    plain = dataclasses.replace(SINGLE, tvf=False, normalise_observations=False)
    prediction = predictions(training.train(Cues(), tmp_path, plain).agent)

    assert prediction.horizon_values is None
    want = true_values([LENGTH], gamma=0.9, reward=1, life=LENGTH)[:, 0]
    np.testing.assert_allclose(prediction.value, want, atol=0.15)


class ForbiddenCues(Cues):
    """A third action would pay best, and is legal only at the first step."""

    num_actions = 3

    @property
    def legal(self):
        return np.column_stack([np.ones((len(self), 2), bool), self.times == 0])

    def step(self, lanes, actions):
        assert self.legal[lanes, actions].all()
        step = super().step(lanes, actions)
        return step._replace(rewards=step.rewards + 6.0 * (actions == 2))


def test_only_legal_actions_are_played_and_learned_from(tmp_path):
    training.train(ForbiddenCues(), tmp_path, dataclasses.replace(DUAL, warmup_steps=8))

    rows = training.read_log(tmp_path)
    assert rows[-1]["Performance/train"] > 6 + 7 * 3 - 1
    # The first policy is near uniform over three actions at one step in eight, and otherwise two.
    assert rows[0]["Debug/entropy"] == pytest.approx((np.log(3) + 7 * np.log(2)) / 8, abs=0.03)


def test_the_baseline_is_the_longest_head_under_the_policys_discount():
    horizons = DUAL.heads()[0]
    values = np.random.default_rng(0).normal(size=len(horizons))
    want = returns.rediscount(values, horizons, old_gamma=1.0, new_gamma=0.5)[-1]
    assert values @ baseline_weights(DUAL) == pytest.approx(want, abs=1e-6)
    raised = dataclasses.replace(DUAL, gamma=1.0, tvf_gamma=0.5)
    assert baseline_weights(raised)[-1] == 10


def test_resuming_carries_on_with_the_optimiser_and_the_schedule(tmp_path):
    short = dataclasses.replace(SINGLE, steps=6 * 256)
    with pytest.raises(KeyboardInterrupt):
        training.train(Cues(interrupt_at=3 * 16 + 5), tmp_path, short)
    assert [row["step"] for row in training.read_log(tmp_path)] == [256, 512, 768]

    games = Cues()
    summary = training.train(games, tmp_path, short, milestones=[1000]).summary

    assert games.calls == 1 + 3 * 16  # One step replays the episodes that were in play.
    rates = [row["Other/learning_rate"] for row in training.read_log(tmp_path)]
    np.testing.assert_allclose(rates, 5e-3 * np.arange(6, 0, -1) / 6)
    (count,) = (v for k, v in np.load(tmp_path / "state.npz").items() if k.endswith(".count"))
    assert count == 6 * 3 * 4  # Rollouts × epochs × minibatches.
    assert [row["step"] for row in summary["milestones"]] == [1024, 1536]
    last = jaxrl.load_agent(tmp_path / summary["milestones"][-1]["checkpoint"])
    assert last.sha256 == jaxrl.load_agent(tmp_path).sha256


def test_a_seed_decides_the_run_and_a_folder_keeps_its_settings(tmp_path):
    short = dataclasses.replace(SINGLE, steps=512)
    first = training.train(Cues(), tmp_path / "a", short).agent.sha256
    assert training.train(Cues(), tmp_path / "b", short).agent.sha256 == first
    reseeded = dataclasses.replace(short, seed=2)
    assert training.train(Cues(), tmp_path / "c", reseeded).agent.sha256 != first

    for other, cause in (
        (reseeded, "seed is 1, not 2"),
        (dataclasses.replace(short, steps=256), "already taken 512"),
    ):
        with pytest.raises(ValueError, match=cause):
            training.train(Cues(), tmp_path / "a", other)
    finished = Cues()
    assert training.train(finished, tmp_path / "a", short).agent.sha256 == first
    assert finished.calls == 0
    longer = training.train(Cues(), tmp_path / "a", dataclasses.replace(short, steps=700))
    assert longer.summary["steps"] == 768

    (tmp_path / "b" / "state.npz").unlink()
    with pytest.raises(ValueError, match="cannot resume"):
        training.train(Cues(), tmp_path / "b", short)
    assert jaxrl.load_agent(tmp_path / "b").sha256 == first


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        training.train(Cues(interrupt_at=2 * 16 + 5), tmp_path / "good", SINGLE)

    with pytest.raises(FloatingPointError, match=r"Loss/\w+ became NaN.* 768.* from step 512"):
        training.train(Cues(poison_at=2 * 16 + 5), tmp_path / "bad", SINGLE)

    assert jaxrl.load_agent(tmp_path / "bad").sha256 == jaxrl.load_agent(tmp_path / "good").sha256


def test_run_names_start_from_the_nearest_preset():
    tvf, pong = training.PRESETS["tvf"], jaxrl.envs.env_spec("Pong")
    assert run.name_run(pong, tvf) == "pong_tvf"
    changed = dataclasses.replace(tvf, seed=2, gamma=0.99, protocol=jaxrl.atari.PROTOCOLS["sb3"])
    assert run.name_run(pong, changed) == "pong_tvf_protocol=sb3_seed=2_gamma=0.99"
