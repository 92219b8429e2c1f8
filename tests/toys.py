"""Small agents, and a small game whose values are known exactly."""

import random

import flax.linen as nn
import jax
import numpy as np

from jaxrl import Agent, Prediction, ValueMeaning
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Nature
from jaxrl.atari import PROTOCOLS, RECIPES, resolve_game
from jaxrl.envs import ArraySpec, Discrete
from jaxrl.envs.spec import Unnamed
from jaxrl.evaluation.plan import plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.lanes import Lanes, Step


def random_params(network, shape, seed=0):
    """Seeded weights, large enough that the outputs depend visibly on the input."""
    rng = np.random.default_rng(seed)
    observations = np.zeros((1, *shape), np.uint8)
    shapes = jax.eval_shape(network.init, jax.random.key(0), observations, network.initial_carry(1))
    return jax.tree.map(
        lambda s: (rng.normal(size=s.shape) * (2 / np.prod(s.shape[:-1])) ** 0.5 / 1.5).astype("f"),
        shapes,
    )


def small_agent(game="Breakout", *, horizons=(0, 1, 5, 20), dual=False, seed=0, **settings):
    settings = {"protocol": PROTOCOLS["dqn_zoo"], "recipe": RECIPES["envpool"], **settings}
    settings.setdefault("value_meaning", ValueMeaning(gamma=0.9, horizons=horizons))
    actions = len(settings["protocol"].action_codes(resolve_game(game)))
    network = ActorCritic(Nature(16, (4, 4, 4)), actions, len(horizons), dual=dual)
    params = random_params(network, settings["recipe"].observation_shape, seed)
    return Agent(network=network, params=params, name="small", game=game, **settings)


def plan(agent, **keywords):
    return plan_evaluation(agent, EvaluationSettings.of(**keywords))


# The weather game lasts DAYS steps. Each action pays 1 with a chance that depends on the weather,
# which seldom changes, so the states of one episode are strongly alike.
DAYS, CHANGE, GAMMA = 10, 0.05, 0.9
PAYS = np.array([[0.2, 0.7], [0.6, 0.1]])  # [weather, action]
HORIZONS = (0, 1, 3, DAYS)


class Weather(Lanes):
    num_actions = 2

    def __init__(self, num_lanes, *, threads=1, random_length=False):
        self.observations = np.zeros((num_lanes, 2), np.uint8)  # Day and weather.
        self._luck, self._random_length = {}, random_length

    def _seed(self, lane, seed):
        rng = random.Random(seed)
        self._luck[lane] = [[rng.random() for _ in range(3)] for _ in range(DAYS + 1)]

    def start(self, lane, seed, log=None):
        self._seed(lane, seed)
        self.observations[lane] = 0, self._luck[lane][DAYS][0] < 0.5

    def step(self, lanes, actions):
        day, weather = self.observations[lanes].T
        pay, change, stop = np.array(
            [self._luck[lane][d] for lane, d in zip(lanes, day, strict=True)]
        ).T
        self.observations[lanes] = np.stack([day + 1, weather ^ (change < CHANGE)], axis=1)
        over = (day + 1 == DAYS) | (self._random_length & (stop < 0.2))
        never = np.zeros(len(lanes), bool)
        return Step((pay < PAYS[weather, actions]).astype(float), never, over, never)

    def snapshot(self, lane):
        return self.observations[lane].copy()

    def restore(self, lane, snapshot, seed):
        self._seed(lane, seed)
        self.observations[lane] = snapshot


def weather_value(policy, day, weather, horizon, gamma=GAMMA):
    """The expected return of `policy` [weather, action], by adding up day after day."""
    chances, total = np.eye(2)[weather], 0.0
    for k in range(min(horizon, DAYS - day)):
        total += gamma**k * chances @ (policy * PAYS).sum(axis=1)
        chances = (1 - CHANGE) * chances + CHANGE * chances[::-1]
    return total


class Table(nn.Module):
    def __call__(self, observations):
        day, weather = observations.T
        logits, heads = (self.get_variable("params", name) for name in ("logits", "heads"))
        return Prediction(logits[weather], heads[day, weather, -1], heads[day, weather])


def weather_agent(policy, error=(0.0, 0.0)):
    """Plays `policy`, and predicts its true values plus `error[weather]`."""
    policy = np.array(policy, float)
    heads = [
        [[weather_value(policy, day, w, h) + error[w] for h in HORIZONS] for w in range(2)]
        for day in range(DAYS)
    ]
    params = {"logits": np.log(policy + 1e-30), "heads": np.array(heads)}
    return Agent(
        network=Table(),
        params={"params": jax.tree.map(np.float32, params)},
        env=Unnamed(observation=ArraySpec((2,), "uint8"), actions=Discrete(2), max_steps=DAYS),
        value_meaning=ValueMeaning(gamma=GAMMA, horizons=HORIZONS, value_is_last_head=True),
    )


def same_episodes(first, second):
    """Assert that two lists of episodes are equal in everything that was played."""
    assert len(first) == len(second) > 0
    for a, b in zip(first, second, strict=True):
        assert (a.index, a.seed, a.truncated) == (b.index, b.seed, b.truncated)
        for name in ("state_hashes", "actions", "rewards", "life_lost"):
            np.testing.assert_array_equal(getattr(a, name), getattr(b, name), name)
        np.testing.assert_equal(dict(a.log), dict(b.log))
        np.testing.assert_allclose(a.probabilities, b.probabilities, atol=1e-5)
