"""The untrained agent that a run's settings describe."""

import dataclasses
import functools
import math
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks import FLAX_FIELDS, encoders
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.small import Small
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import ArraySpec, Box, EnvSpec
from jaxrl.envs.spec import Unnamed
from jaxrl.errors import require
from jaxrl.settings import differences, to_plain
from jaxrl.training.settings import TrainSettings

MAX_SCALED_REWARD = 10.0
MAX_ROLLOUT_BYTES = 2**34
_WIDEST_RANGE = 1e6
_SMALLEST_SIDE = {"small": 16, "nature": 36, "impala": 1}


def is_picture(observation: ArraySpec) -> bool:
    """Whether it is [C, H, W] or [H, W, C], and large enough for convolutions."""
    shape = observation.shape
    return len(shape) == 3 and min(_channels_first(shape)[1:]) >= _SMALLEST_SIDE["small"]


def new_agent(settings: TrainSettings, env: EnvSpec) -> Agent:
    """An agent with seeded random weights. Observations that it could not take are refused."""
    observation, horizons = env.observation, tuple(settings.heads()[0].tolist())
    _check_memory(settings, observation)
    encoder = _encoder(settings, observation)
    is_mlp = isinstance(encoder, encoders.Mlp)
    centres, scales = action_ranges(env.actions) if isinstance(env.actions, Box) else ((), ())
    network = ActorCritic(
        encoder=encoder,
        num_actions=env.actions.size,
        num_horizons=len(horizons),
        dual=settings.dual,
        value_is_last_head=settings.tvf,
        scaling="scaled" if observation.dtype == "uint8" else "none",
        normalise=settings.normalise_observations,
        normalise_epsilon=settings.observation_epsilon,
        channels_last=not is_mlp and _channels_first(observation.shape) != observation.shape,
        action_centres=centres,
        action_scales=scales,
    )
    ends_at_limit = not (settings.bootstrap_time_limits or isinstance(env, Unnamed))
    meaning = ValueMeaning(
        gamma=settings.gamma,
        horizons=horizons,
        tvf_gamma=settings.tvf_gamma if settings.tvf else None,
        value_is_last_head=settings.tvf,
        reward_transform=settings.reward_transform,
        max_scaled_reward=MAX_SCALED_REWARD if settings.normalise_rewards else None,
        life_ends_sum=settings.life_loss_ends,
        time_limit=env.max_steps if ends_at_limit else None,
    )
    params = _initial_params(network, observation.shape, np.uint32(settings.seed))
    return Agent(network=network, params=params, env=env, value_meaning=meaning)


def action_ranges(box: Box) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each dimension's centre and half-width. Bounds too wide to be meant count as ±1 about 0."""
    low, high = np.array(box.low), np.array(box.high)
    meant = (low < high) & (high - low < _WIDEST_RANGE)
    centres = np.where(meant, (low + high) / 2, np.clip(0, low, high))
    return tuple(centres.tolist()), tuple(np.where(meant, (high - low) / 2, 1.0).tolist())


def started_from(source: Agent, new: Agent) -> Agent:
    """`new` with the policy and input statistics of `source`, and its trunk under the values too.

    The value heads stay new, since they may be for another discount, reward or set of rules.
    """
    require(isinstance(source.network, ActorCritic), f"{source.name} was not made by `jaxrl train`")
    changed = differences(_architecture(source), _architecture(new))
    require(not changed, f"cannot start from {source.name}: its {'; '.join(changed[:4])}")
    old = source.params["params"]["policy_net"]
    kept = {name: part for name, part in old.items() if name not in ("value", "horizons")}
    towers = {name: {**tower, **kept} for name, tower in new.params["params"].items()}
    return dataclasses.replace(new, params=jax.device_put({**source.params, "params": towers}))


def _architecture(agent: Agent) -> dict[str, Any]:
    """All that decides whether one agent's trunk and policy fit another."""
    network, trunk = agent.network, agent.network.encoder
    shared: tuple[str, ...] = (
        "num_actions",
        "head_bias",
        "scaling",
        "normalise",
        "normalise_epsilon",
    )
    shared += ("channels_last", "action_centres", "action_scales")
    own = {f.name for f in dataclasses.fields(trunk)} - set(FLAX_FIELDS)
    return to_plain(
        {
            "encoder": type(trunk).__name__.lower(),
            **{name: getattr(trunk, name) for name in sorted(own)},
            **{name: getattr(network, name) for name in shared},
            "recipe": agent.recipe,
            "input_shape": agent.observation_shape,
        }
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def _initial_params(network: nn.Module, shape: tuple[int, ...], seed: jax.Array) -> Any:
    return network.init(jax.random.key(seed), np.zeros((1, *shape), np.uint8))


def _channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A picture's channels are the shorter of its first and last axes, if the last has up to 4."""
    is_last = len(shape) == 3 and shape[2] <= 4 and shape[2] < shape[0]
    return (shape[2], *shape[:2]) if is_last else shape


def _encoder(settings: TrainSettings, observation: ArraySpec) -> nn.Module:
    kind, shape = settings.encoder, _channels_first(observation.shape)
    if kind == "auto":
        kind = "small" if is_picture(observation) else "mlp"
    if kind == "mlp":
        return encoders.Mlp((settings.hidden_units,) * 2, settings.activation)
    side = _SMALLEST_SIDE[kind]
    require(
        len(shape) == 3 and min(shape[1:]) >= side,
        f"the {kind} encoder needs pictures of at least {side}×{side}, and observations have "
        f"shape {observation.shape}; use the mlp encoder, as --preset control does, or larger "
        "pictures",
    )
    trunks = {"small": Small, "nature": encoders.Nature, "impala": encoders.Impala}
    return trunks[kind](settings.hidden_units)


def _check_memory(settings: TrainSettings, observation: ArraySpec) -> None:
    seen = math.prod(observation.shape) * np.dtype(observation.dtype).itemsize
    size = settings.batch_size * (seen + 16 * len(settings.heads()[0]) * settings.tvf_samples)
    require(
        size <= MAX_ROLLOUT_BYTES,
        f"a rollout of {settings.batch_size} steps would take {size / 2**30:.0f} GiB, past the "
        "limit of 16; lower num_envs or rollout_steps",
    )
