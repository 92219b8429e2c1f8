"""One PPO update: from a rollout to new weights."""

import copy
import dataclasses
import functools
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrl import returns
from jaxrl.agents.distributions import Categorical, Gaussian
from jaxrl.agents.networks.encoders import Mlp
from jaxrl.agents.prediction import Prediction
from jaxrl.rollout.tuning import tuned
from jaxrl.training import gradients, head_scales, losses, targets
from jaxrl.training.settings import TrainSettings

Metrics = dict[str, jax.Array]

_MAX_REDISCOUNT_WEIGHT = 10.0
_TRAINED_BY = {"policy": "policy_net", "value": "value_net", "distil": "policy_net"}


def _jit(*, static_argnums: int | tuple[int, ...]) -> Any:
    """A GPU's usual kernels add in any order, so a resumed run would drift from an unbroken one."""
    options = {"xla_gpu_deterministic_ops": True}
    return functools.partial(jax.jit, static_argnums=static_argnums, compiler_options=options)


class Rollout(NamedTuple):
    """T steps of N games. K is the number of truncated heads, or 1 for a plain value."""

    observations: Any  # [T, N, ...]
    actions: Any  # [T, N] int32, or [T, N, D] samples that are not yet within their bounds.
    logits: Any  # [T, N, A], and -inf where an action was not legal; or [T, N, 2D].
    values: Any  # [T + 1, N, K]
    rewards: Any  # [T, N], in training units.
    ended: Any  # [T, N] bool
    truncated: Any = None  # [T, N] bool: the ends that returns go on past, if any do.
    final_values: Any = None  # [T, N, K], of the states that those ends cut off. Elsewhere 0.


class LearnerState(NamedTuple):
    params: Any  # The network's variables: `params`, and `statistics` if it normalises.
    optimisers: dict[str, optax.OptState]  # One Adam for each phase.
    key: jax.Array
    head_sizes: head_scales.Sizes | None = None  # If the heads are scaled.


class _Samples(NamedTuple):
    """What gradient steps learn from: [T, N, ...] for a rollout, [B, ...] for a minibatch."""

    observations: Any
    actions: jax.Array
    logits: jax.Array
    advantages: jax.Array
    targets: jax.Array


class _Prepared(NamedTuple):
    """What is computed once a rollout."""

    key: jax.Array  # For the next rollout.
    seed: jax.Array  # For shuffling.
    samples: _Samples  # Without their observations.
    head_sizes: head_scales.Sizes | None
    scales: jax.Array | None
    metrics: Metrics


class Learner:
    """Holds only what never changes in a run, so its methods are pure.

    With `values_only`, it trains a dual agent's value network and leaves the policy's alone.
    """

    def __init__(
        self,
        network: Any,
        settings: TrainSettings,
        *,
        values_only: bool = False,
        platform: str = "cpu",
        bfloat16: bool = False,
    ) -> None:
        self._network, self._settings, self._bfloat16 = network, settings, bfloat16
        has_forms = platform == "cpu" and not (bfloat16 or network.channels_last)
        has_forms = has_forms and network.scaling != "none"  # The quick forms take bytes.
        self._form = gradients.form_for(network) if has_forms else gradients.Plain(network)
        # Inside a `scan`, XLA on a CPU gives the gradients of convolutions to a fallback that is
        # over ten times slower.
        convolves = type(self._form) is gradients.Plain and not isinstance(network.encoder, Mlp)
        self._scans = platform != "cpu" or not convolves
        self._horizons, weights = settings.heads()
        self._head_weights = weights if settings.tvf else np.ones(1, np.float32)
        self._adam = optax.chain(
            optax.clip_by_global_norm(settings.max_grad_norm), optax.scale_by_adam(eps=1e-5)
        )
        self._epochs = {"policy": settings.policy_epochs}
        if settings.dual:
            self._epochs |= {"value": settings.value_epochs, "distil": settings.distil_epochs}
        if values_only:
            self._epochs = {"value": settings.value_epochs}

        # Runs that differ only in what never enters a trace share their compiled functions.
        traced = dataclasses.replace(settings, seed=0, steps=1, learning_rate=1.0)
        self._identity = network, traced, values_only, platform, bfloat16

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Learner):
            return False
        return self._identity == other._identity and type(self._form) is type(other._form)

    def __hash__(self) -> int:
        return hash(self._identity)

    @_jit(static_argnums=0)
    def init(self, params: Any, key: jax.Array) -> LearnerState:
        towers = params["params"]
        optimisers = {phase: self._adam.init(towers[_TRAINED_BY[phase]]) for phase in self._epochs}
        scaled = self._settings.tvf and self._settings.scale_heads
        sizes = head_scales.no_sizes(len(self._horizons)) if scaled else None
        return LearnerState(params, optimisers, key, sizes)

    @_jit(static_argnums=0)
    def values(self, params: Any, observations: jax.Array) -> jax.Array:
        """The values [T, N, K] of observations [T, N, ...]."""
        params, arranged = self._form.arrange(params, observations)
        return jax.lax.map(lambda batch: self._values(self._towers(params, batch)[1]), arranged)

    @_jit(static_argnums=0)
    def observe(self, params: Any, observations: jax.Array, share: float) -> Any:
        """Mix the moments of observations [T, N, ...] into the running ones."""

        def moments(batch: jax.Array) -> tuple[jax.Array, jax.Array]:
            inputs = self._network.scale(batch)
            return inputs.mean(0), inputs.var(0)

        means, variances = jax.lax.map(moments, observations)  # Never the whole rollout as floats.
        old = params["statistics"]
        mean, var = merge_moments(
            (old["mean"], old["var"]), (means.mean(0), variances.mean(0) + means.var(0)), share
        )
        return {**params, "statistics": {"mean": mean, "var": var}}

    def update(
        self, state: LearnerState, rollout: Rollout, learning_rate: float
    ) -> tuple[LearnerState, dict[str, float]]:
        """Run every phase on one rollout. Returns the mean of each metric too."""
        learner = copy.copy(self)
        learner._form = self._form.suited_to(rollout.observations)
        return learner._update(state, rollout, learning_rate)

    def _update(
        self, state: LearnerState, rollout: Rollout, learning_rate: float
    ) -> tuple[LearnerState, dict[str, float]]:
        settings = self._settings
        params, observations = self._form.arrange(state.params, rollout.observations)
        optimisers = dict(state.optimisers)
        ready = self._prepare(state.key, state.head_sizes, rollout._replace(observations=None))
        samples, seen = ready.samples._replace(observations=observations), [ready.metrics]
        rng = np.random.default_rng(int(ready.seed))
        for phase, epochs in self._epochs.items():
            if not epochs:
                continue
            if phase == "distil":
                # It holds the policy where PPO left it, not where the rollout found it.
                logits = self._logits(params, samples)
                samples = samples._replace(logits=logits, targets=rollout.values[:-1])
            orders = [rng.permutation(settings.batch_size) for _ in range(epochs)]
            minibatches = np.array(orders, np.int32).reshape(-1, settings.minibatch_size)
            for part in [minibatches] if self._scans else minibatches[:, None]:
                tower, optimisers[phase], metrics = self._descend(
                    phase, params, optimisers[phase], samples, part, ready.scales, learning_rate
                )
                params = _with_tower(params, phase, tower)
                seen.append(metrics)
        seen = jax.device_get(seen)
        tags = dict.fromkeys(tag for metrics in seen for tag in metrics)
        means = {tag: float(np.mean([m[tag] for m in seen if tag in m])) for tag in tags}
        params = {**state.params, "params": params["params"]}
        return LearnerState(params, optimisers, ready.key, ready.head_sizes), means

    @_jit(static_argnums=0)
    def _prepare(
        self, key: jax.Array, sizes: head_scales.Sizes | None, rollout: Rollout
    ) -> _Prepared:
        key, n_key, order_key = jax.random.split(key, 3)
        advantages, value_targets = self._advantages_and_targets(rollout, n_key)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        errors, scales = value_targets - rollout.values[:-1], None
        if sizes is not None:
            sizes = head_scales.observe(sizes, value_targets, errors)
            scales = head_scales.scales(sizes, self._horizons)
        explained = 1 - errors[..., -1].var() / (value_targets[..., -1].var() + 1e-12)
        samples = _Samples(None, rollout.actions, rollout.logits, advantages, value_targets)
        metrics = {"Debug/explained_variance": explained}
        return _Prepared(key, jax.random.bits(order_key), samples, sizes, scales, metrics)

    @_jit(static_argnums=(0, 1))
    def _descend(
        self,
        phase: str,
        params: Any,
        adam: optax.OptState,
        samples: _Samples,
        minibatches: jax.Array,  # [M, B] row numbers.
        scales: jax.Array | None,  # [K]
        learning_rate: float,
    ) -> tuple[Any, optax.OptState, Metrics]:
        """A gradient step for each minibatch, on the tower that `phase` trains."""
        loss = {"policy": self._policy, "value": self._value, "distil": self._distil}[phase]
        weights = self._head_weights if scales is None else self._head_weights / scales**2

        def gradient_of(tower: Any, rows: jax.Array) -> tuple[Any, Metrics]:
            batch = jax.tree.map(lambda column: jax.lax.collapse(column, 0, 2)[rows], samples)
            return jax.grad(
                lambda tower: loss(_with_tower(params, phase, tower), batch, weights), has_aux=True
            )(tower)

        def step(carry: tuple[Any, Any], rows: jax.Array) -> tuple[tuple[Any, Any], Metrics]:
            tower, adam = carry
            of_rows = functools.partial(tuned(gradient_of, bfloat16=self._bfloat16), tower)
            gradient, metrics = self._form.mean(of_rows, rows)
            gradient = head_scales.times(gradient, scales)
            direction, adam = self._adam.update(gradient, adam)
            direction = head_scales.times(direction, scales)
            tower = jax.tree.map(lambda old, way: old - learning_rate * way, tower, direction)
            norm = optax.tree.norm(gradient)
            return (tower, adam), {**metrics, f"Debug/{phase}_grad_norm": norm}

        first = params["params"][_TRAINED_BY[phase]], adam
        if len(minibatches) == 1:
            (tower, adam), metrics = step(first, minibatches[0])
        else:
            (tower, adam), metrics = jax.lax.scan(step, first, minibatches)
        return tower, adam, jax.tree.map(jnp.mean, metrics)

    @_jit(static_argnums=0)
    def _logits(self, params: Any, samples: _Samples) -> jax.Array:
        logits = jax.lax.map(lambda x: self._towers(params, x)[0].logits, samples.observations)
        return jnp.where(jnp.isneginf(samples.logits), -jnp.inf, logits)

    def _advantages_and_targets(
        self, rollout: Rollout, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:  # [T, N], [T, N, K]
        settings, of_heads = self._settings, baseline_weights(self._settings)
        n_steps = targets.sample_n_steps(
            key,
            (len(self._horizons), settings.tvf_samples),
            lambda_=settings.value_lambda,
            max_n=settings.rollout_steps,
        )

        def one_game(game: Rollout) -> Any:
            baseline, rewards = game.values @ of_heads, game.rewards
            if game.final_values is not None:
                rewards += settings.gamma * (game.final_values @ of_heads)
            gae = functools.partial(
                targets.gae, rewards, game.ended, baseline, gamma=settings.gamma
            )
            if settings.tvf:
                value_targets = targets.tvf_targets(
                    game.rewards,
                    game.ended,
                    game.values,
                    self._horizons,
                    n_steps,
                    gamma=settings.value_gamma,
                    truncated=game.truncated,
                    final_values=game.final_values,
                )
            else:
                value_targets = (gae(lambda_=settings.value_lambda) + baseline[:-1])[:, None]
            return gae(lambda_=settings.gae_lambda), value_targets

        return jax.vmap(one_game, 1, 1)(rollout)

    def _policy(self, params: Any, batch: _Samples, weights: Any) -> tuple[jax.Array, Metrics]:
        settings, tower = self._settings, self._towers(params, batch.observations)[0]
        loss, parts = losses.policy_loss(
            self._distribution(tower.logits, batch),
            batch.actions,
            self._distribution(batch.logits, batch).log_prob(batch.actions),
            batch.advantages,
            clip=settings.clip,
            entropy_bonus=settings.entropy_bonus,
        )
        metrics = {"Loss/policy": loss, **{f"Debug/{name}": part for name, part in parts.items()}}
        if not settings.dual:
            metrics["Loss/value"] = self._value_error(tower, batch, weights)
            loss += settings.value_weight * metrics["Loss/value"]
        return loss, metrics

    def _value(self, params: Any, batch: _Samples, weights: Any) -> tuple[jax.Array, Metrics]:
        loss = self._value_error(self._towers(params, batch.observations)[1], batch, weights)
        return loss, {"Loss/value": loss}

    def _distil(self, params: Any, batch: _Samples, weights: Any) -> tuple[jax.Array, Metrics]:
        tower = self._towers(params, batch.observations)[0]
        new, old = (self._distribution(logits, batch) for logits in (tower.logits, batch.logits))
        drift = jnp.mean(new.kl(old))
        loss = self._value_error(tower, batch, weights) + self._settings.distil_kl_weight * drift
        return loss, {"Loss/distil": loss, "Debug/distil_kl": drift}

    def _distribution(self, logits: jax.Array, batch: _Samples) -> Any:
        """What a network's outputs stand for. Actions that were not legal are ruled out."""
        if self._network.action_scales:
            mean, log_std = jnp.split(logits, 2, axis=-1)
            return Gaussian(mean, log_std)
        return Categorical(jnp.where(jnp.isneginf(batch.logits), -jnp.inf, logits))

    def _towers(self, params: Any, observations: jax.Array) -> tuple[Prediction, Prediction]:
        return self._form.network.apply(params, observations, method="towers")

    def _values(self, tower: Any) -> jax.Array:
        return tower.horizon_values if self._settings.tvf else tower.value[:, None]

    def _value_error(self, tower: Prediction, batch: _Samples, weights: Any) -> jax.Array:
        return losses.value_loss(self._values(tower), batch.targets, weights=weights)


def _with_tower(params: Any, phase: str, tower: Any) -> Any:
    return {**params, "params": {**params["params"], _TRAINED_BY[phase]: tower}}


def baseline_weights(settings: TrainSettings) -> np.ndarray:  # [K]
    """`values @ weights` is the longest head under the policy's discount, GAE's baseline."""
    horizons = settings.heads()[0]
    if not settings.tvf:
        return np.ones(1, np.float32)
    # Row k is a curve that steps up by 1 at head k, so its rediscounted end is that step's weight.
    unit_steps = np.triu(np.ones((len(horizons),) * 2))
    with warnings.catch_warnings(action="ignore"):  # The cap below is the answer to the warning.
        moved = returns.rediscount(
            unit_steps, horizons, old_gamma=settings.value_gamma, new_gamma=settings.gamma
        )
    of_steps = np.minimum(moved[:, -1], _MAX_REDISCOUNT_WEIGHT)
    return np.where(horizons > 0, -np.diff(of_steps, append=0), 0).astype(np.float32)


def merge_moments(old: tuple[Any, Any], new: tuple[Any, Any], share: Any) -> tuple[Any, Any]:
    """The mean and variance of two samples together, `new` being `share` of the whole."""
    shift = new[0] - old[0]
    return old[0] + share * shift, (1 - share) * (old[1] + share * shift**2) + share * new[1]
