"""Independent PPO voters, one to a seat, with Gaussian votes. They can play any `Game`."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrl.studies.voting import networks
from jaxrl.training.losses import clipped_surrogate, value_loss
from jaxrl.training.targets import gae

ROLLOUT_STEPS, EPOCHS, MINIBATCHES = 128, 4, 4
LAMBDA, CLIP, VALUE_WEIGHT, MAX_GRADIENT_NORM = 0.95, 0.2, 0.5, 0.5
_HIDDEN = (64, 64)
# Where the size of a ballot is immaterial, the entropy bonus would raise its spread for ever.
_MAX_LOG_STD = 20.0


class Game(Protocol):
    """One episode among several seats. All its randomness comes in as a `chance` from `draw`."""

    @property
    def num_actions(self) -> int: ...

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> Any: ...

    def reset(self, chance: Any) -> Any: ...

    def observe(self, state: Any) -> jax.Array:
        """[seats, features]"""

    def step(self, state: Any, votes: jax.Array, chance: Any) -> tuple[Any, jax.Array, jax.Array]:
        """From votes [seats, actions]: the next state, rewards [seats], and whether it is over."""


class Voter(NamedTuple):
    policy: networks.Layers
    log_std: jax.Array  # [actions]
    value: networks.Layers


class Training(NamedTuple):
    model: Voter  # Every leaf has a first axis of seats.
    adam: Any  # Likewise.
    states: Any  # [nenvs]


class Rollout(NamedTuple):
    """What one seat saw and did in T steps of N environments."""

    observations: jax.Array  # [T + 1, N, features]
    votes: jax.Array  # [T, N, actions]
    rewards: jax.Array  # [T, N]


class Samples(NamedTuple):
    observations: jax.Array
    votes: jax.Array
    log_probs: jax.Array
    values: jax.Array
    advantages: jax.Array


def mean_votes(voters: Voter, observations: jax.Array) -> jax.Array:
    """[B, seats, actions] from observations [B, seats, features]."""
    each = jax.vmap(networks.forward, in_axes=(0, 1, None), out_axes=1)
    return each(voters.policy, observations, jnp.tanh)


def log_prob(voter: Voter, observations: jax.Array, votes: jax.Array) -> jax.Array:
    mean = networks.forward(voter.policy, observations, jnp.tanh)
    distance = (votes - mean) * jnp.exp(-voter.log_std)
    return -jnp.sum(0.5 * distance**2 + voter.log_std + 0.5 * math.log(math.tau), axis=-1)


def voter_loss(
    voter: Voter, samples: Samples, *, entropy_bonus: float
) -> tuple[jax.Array, dict[str, jax.Array]]:
    advantages = samples.advantages - samples.advantages.mean()
    advantages /= advantages.std() + 1e-8
    log_ratio = log_prob(voter, samples.observations, samples.votes) - samples.log_probs
    surrogate, metrics = clipped_surrogate(log_ratio, advantages, clip=CLIP)
    entropy = jnp.sum(voter.log_std + 0.5 * math.log(math.tau * math.e))

    values, targets = _values(voter, samples.observations), samples.values + samples.advantages
    clipped = samples.values + jnp.clip(values - samples.values, -CLIP, CLIP)
    worse = jnp.where(jnp.abs(clipped - targets) > jnp.abs(values - targets), clipped, values)
    error = value_loss(worse, targets)
    loss = surrogate - entropy_bonus * entropy + VALUE_WEIGHT * error
    return loss, {**metrics, "entropy": entropy, "value_loss": error}


def _values(voter: Voter, observations: jax.Array) -> jax.Array:
    return networks.forward(voter.value, observations, jnp.tanh)[..., 0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class PpoLearner:
    game: Game
    nenvs: int
    learning_rate: float
    gamma: float
    entropy_bonus: float

    @property
    def steps_per_round(self) -> int:
        return ROLLOUT_STEPS * self.nenvs

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        adam = optax.adam(self.learning_rate, eps=1e-5)
        return optax.flatten(optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), adam))

    def init(self, rng: np.random.Generator) -> Training:
        states = jax.jit(self._first_states)(rng.integers(2**31))
        _, seats, features = jax.eval_shape(jax.vmap(self.game.observe), states).shape
        sizes, actions = (features, *_HIDDEN), self.game.num_actions
        voters = Voter(
            networks.init_layers(rng, seats, (*sizes, actions), output_gain=0.01),
            jnp.zeros((seats, actions)),
            networks.init_layers(rng, seats, (*sizes, 1)),
        )
        return Training(voters, jax.jit(jax.vmap(self._optimiser.init))(voters), states)

    def _first_states(self, seed: jax.Array) -> Any:
        return jax.vmap(self.game.reset)(self.game.draw(jax.random.key(seed), (self.nenvs,)))

    def train_round(
        self, training: Training, key: jax.Array, progress: jax.Array
    ) -> tuple[Training, dict[str, jax.Array]]:
        """One rollout, and each seat's update from it. Every metric has one value per seat."""
        for_rollout, for_order = jax.random.split(key)
        states, rollouts, ended = self._play(training.model, training.states, for_rollout)
        order = jax.random.permutation(
            for_order, jnp.tile(jnp.arange(ended.size), (EPOCHS, 1)), axis=1, independent=True
        ).reshape(EPOCHS * MINIBATCHES, -1)
        # One seat after another: on a CPU, plain matrix products beat batched ones.
        voters, adam, metrics = jax.lax.map(
            lambda seat: self._update(seat[0], seat[1], seat[2], ended, order),
            (training.model, training.adam, rollouts),
        )
        returns = rollouts.rewards.sum(axis=(1, 2)) / jnp.maximum(ended.sum(), 1)
        return Training(voters, adam, states), {"return": returns, **metrics}

    def _play(self, voters: Voter, states: Any, key: jax.Array) -> tuple[Any, Rollout, jax.Array]:
        for_game, for_noise = jax.random.split(key)
        shape, observe = (ROLLOUT_STEPS, self.nenvs), jax.vmap(self.game.observe)
        noises = jnp.exp(voters.log_std) * jax.random.normal(
            for_noise, (*shape, *voters.log_std.shape)
        )

        def step(states: Any, random: tuple[Any, jax.Array]) -> tuple[Any, Any]:
            chance, noise = random
            observations = observe(states)
            votes = mean_votes(voters, observations) + noise
            states, rewards, done = jax.vmap(self._step_or_restart)(states, votes, chance)
            return states, (observations, votes, rewards, done)

        chances = self.game.draw(for_game, shape)
        states, (seen, votes, rewards, ended) = jax.lax.scan(step, states, (chances, noises))
        seen = jnp.concatenate([seen, observe(states)[None]])
        by_seat = (jnp.moveaxis(array, 2, 0) for array in (seen, votes, rewards))
        return states, Rollout(*by_seat), ended

    def _step_or_restart(
        self, state: Any, votes: jax.Array, chance: Any
    ) -> tuple[Any, jax.Array, jax.Array]:
        state, rewards, done = self.game.step(state, votes, chance)
        state = jax.tree.map(functools.partial(jnp.where, done), self.game.reset(chance), state)
        return state, rewards, done

    def _update(
        self, voter: Voter, adam: Any, rollout: Rollout, ended: jax.Array, order: jax.Array
    ) -> tuple[Voter, Any, dict[str, jax.Array]]:
        values, observations = _values(voter, rollout.observations), rollout.observations[:-1]
        estimate = functools.partial(gae, gamma=self.gamma, lambda_=LAMBDA)
        advantages = jax.vmap(estimate, in_axes=1, out_axes=1)(rollout.rewards, ended, values)
        log_probs = log_prob(voter, observations, rollout.votes)
        samples = Samples(observations, rollout.votes, log_probs, values[:-1], advantages)
        samples = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), samples)

        def descend(carry: tuple[Voter, Any], rows: jax.Array) -> tuple[tuple[Voter, Any], Any]:
            voter, adam = carry
            gradients, metrics = jax.grad(voter_loss, has_aux=True)(
                voter, jax.tree.map(lambda a: a[rows], samples), entropy_bonus=self.entropy_bonus
            )
            updates, adam = self._optimiser.update(gradients, adam)
            voter = jax.tree.map(jnp.add, voter, updates)
            return (voter._replace(log_std=jnp.minimum(voter.log_std, _MAX_LOG_STD)), adam), metrics

        (voter, adam), metrics = jax.lax.scan(descend, (voter, adam), order)
        return voter, adam, jax.tree.map(jnp.mean, metrics)
