"""The untrained agent that a run's settings describe."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks import FLAX_FIELDS, encoders
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.small import Small
from jaxrl.data.meaning import ValueMeaning
from jaxrl.errors import require
from jaxrl.settings import differences, to_plain
from jaxrl.training.settings import TrainSettings

MAX_SCALED_REWARD = 10.0
_SMALLEST_SIDE = {"small": 16, "nature": 36, "impala": 1}


def check_encoder(settings: TrainSettings, shape: tuple[int, ...]) -> None:
    """Refuse observations that the trunk cannot take."""
    side = _SMALLEST_SIDE.get(settings.encoder)
    require(
        side is None or (len(shape) == 3 and min(shape[1:]) >= side),
        f"the {settings.encoder} encoder needs pictures of at least {side}×{side}, and "
        f"observations have shape {shape}; use the mlp encoder, or larger pictures",
    )


def new_agent(
    settings: TrainSettings, *, game: str | None, shape: tuple[int, ...], num_actions: int
) -> Agent:
    """An agent with seeded random weights. `game` is None for lanes that are not Atari."""
    horizons = tuple(settings.heads()[0].tolist())
    network = ActorCritic(
        encoder=_encoder(settings),
        num_actions=num_actions,
        num_horizons=len(horizons),
        dual=settings.dual,
        value_is_last_head=settings.tvf,
        normalise=settings.normalise_observations,
        normalise_epsilon=settings.observation_epsilon,
    )
    params = _initial_params(network, shape, np.uint32(settings.seed))
    meaning = ValueMeaning(
        gamma=settings.gamma,
        horizons=horizons,
        tvf_gamma=settings.tvf_gamma if settings.tvf else None,
        value_is_last_head=settings.tvf,
        reward_transform=settings.reward_transform,
        max_scaled_reward=MAX_SCALED_REWARD if settings.normalise_rewards else None,
        life_ends_sum=settings.life_loss_ends,
    )
    if game is None:
        return Agent(network=network, params=params, input_shape=shape, value_meaning=meaning)
    return Agent(
        network=network,
        params=params,
        game=game,
        protocol=settings.protocol,
        recipe=settings.recipe,
        value_meaning=dataclasses.replace(meaning, time_limit=settings.protocol.max_steps),
    )


def started_from(source: Agent, new: Agent) -> Agent:
    """`new` with the policy and pixel statistics of `source`, and its trunk under the values too.

    The value heads stay new, since they may be for another discount, reward or set of rules.
    """
    require(isinstance(source.network, ActorCritic), f"{source.name} was not made by `jaxrl train`")
    changed = differences(_architecture(source), _architecture(new))
    require(not changed, f"cannot start from {source.name}: its {'; '.join(changed[:4])}")
    old = source.params["params"]["policy_net"]
    towers = {
        name: {**tower, "encoder": old["encoder"], "policy": old["policy"]}
        for name, tower in new.params["params"].items()
    }
    return dataclasses.replace(new, params=jax.device_put({**source.params, "params": towers}))


def _architecture(agent: Agent) -> dict[str, Any]:
    """All that decides whether one agent's trunk and policy fit another."""
    network, trunk = agent.network, agent.network.encoder
    shared = ("num_actions", "head_bias", "scaling", "normalise", "normalise_epsilon")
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


def _encoder(settings: TrainSettings) -> nn.Module:
    if settings.encoder == "mlp":
        return encoders.Mlp((settings.hidden_units,) * 2)
    trunks = {"small": Small, "nature": encoders.Nature, "impala": encoders.Impala}
    return trunks[settings.encoder](settings.hidden_units)
