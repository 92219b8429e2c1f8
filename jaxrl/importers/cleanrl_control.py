"""CleanRL's agents for Gymnasium: TD3, DDPG and continuous PPO, and DQN's environment."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.continuous import ActorAndCritics, ConstantSpread
from jaxrl.agents.networks.heads import PolicyAndValue
from jaxrl.agents.networks.inputs import Flatten
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import Box
from jaxrl.errors import require
from jaxrl.importers import env_ids, foreign
from jaxrl.importers.foreign import Findings, Weights, numbered, read_setting, widths
from jaxrl.importers.given import Given
from jaxrl.importers.layers import Layer, TorchLayers, width

SUFFIX = ".cleanrl_model"
_ACTOR_WIDTHS = (256, 256)

State = Mapping[str, np.ndarray]


def recognises(weights: State) -> bool:
    return any(
        names <= weights.keys()
        for names in ({"fc_mu.weight", "action_scale"}, {"actor_mean.0.weight", "actor_logstd"})
    )


def import_torch(actor: State, critics: Sequence[State], path: Path, given: Given) -> Agent:
    if "actor_logstd" in actor:
        return _ppo(Weights(actor), path, given)
    with foreign.reading_a_network():
        stacks = []
        for state in (actor, *critics):
            layers = TorchLayers(weights := Weights(state))
            last = "fc_mu" if state is actor else "fc3"
            stacks.append([layers.dense(name) for name in ("fc1", "fc2", last)])
            weights.refuse_unread(ignore=("action_scale", "action_bias"))
        require("action_bias" in actor, "it lacks the weights action_bias")
    found = deterministic_agent(stacks, path, given, is_sure=True)
    scale, centre, offered = actor["action_scale"], actor["action_bias"], found.env.actions
    own = Box.between(centre - scale, centre + scale)
    require(
        isinstance(offered, Box)
        and own.size == offered.size
        and np.allclose(own.low + own.high, offered.low + offered.high, atol=1e-6),
        f"its actions have other bounds than those of {found.env.id}",
    )
    return found


def deterministic_agent(
    stacks: list[list[Layer]], path: Path, given: Given, *, is_sure: bool = False
) -> Agent:
    """`stacks` are the dense layers of the actor, and then of each critic."""
    with foreign.reading_a_network():
        require(
            all(stacks)
            and (is_sure or path.suffix == SUFFIX or widths(stacks[0][:-1]) == _ACTOR_WIDTHS),
            "it is a list of networks that jaxrl does not know",
        )
    (*hidden, mean), *critics = stacks
    params = {**numbered("actor", hidden), "mean": mean}
    for number, (*critic_hidden, last) in enumerate(critics):
        params |= {**numbered(f"critic{number}_", critic_hidden), f"q{number}": last}
    network = ActorAndCritics(
        Flatten(),
        Flatten(),
        action_size=width(mean),
        actor_units=widths(hidden),
        critic_units=widths(critics[0][:-1]) if critics else (),
        num_critics=len(critics),
    )
    found = agent("DDPG" if len(critics) == 1 else "TD3", network, params, {}, path, given)
    meaning = found.value_meaning if critics else None
    return dataclasses.replace(found, outputs="action", bounds="tanh", value_meaning=meaning)


def _ppo(weights: Weights, path: Path, given: Given) -> Agent:
    require(
        given.has_no_statistics,
        "it is of CleanRL's ppo_continuous_action, which normalises observations and does not save "
        "the statistics, so it cannot be played as it was trained. If you took "
        "NormalizeObservation out, or put it with its statistics in --env FILE.py:FUNCTION, give "
        "--statistics none",
    )
    with foreign.reading_a_network():
        layers = TorchLayers(weights)
        require("critic.0" in layers, "it lacks the weights of its critic")
        *policy_hidden, policy = layers.under("actor_mean.").sequence()
        *value_hidden, value = layers.under("critic.").sequence()
        params = {**numbered("policy", policy_hidden), **numbered("value", value_hidden)}
        spread = {"log_std": layers.tensor("actor_logstd", 2)[0]}
        params |= {"policy": policy, "value": value, "spread": spread}
        weights.refuse_unread()
    network = PolicyAndValue(
        Flatten(),
        width(policy),
        policy_units=widths(policy_hidden),
        value_units=widths(value_hidden),
        activation="tanh",
        pixel_divisor=1.0,
        spread=ConstantSpread(),
    )
    found = agent("PPO", network, params, {}, path, given)
    meaning = ValueMeaning(max_scaled_reward=10, time_limit=found.env.max_steps, assumed=("gamma",))
    meaning = foreign.with_unknown_scale(meaning)
    return dataclasses.replace(found, outputs="gaussian", value_meaning=meaning)


def agent(
    algorithm: str,
    network: Any,
    params: dict[str, Any],
    args: Mapping[str, Any],
    path: Path,
    given: Given,
) -> Agent:
    found = Findings(notes=(f"A CleanRL {algorithm} agent.",))
    env = env_ids.environment_of(path, read_setting(args, "env_id", ""), given, found)
    found.assume("The file stores no wrappers, so those of CleanRL's script are assumed.")
    return Agent(
        network=network,
        params={"params": params},
        name=f"cleanrl-{algorithm.lower()}-{env.id}",
        env=env,
        value_meaning=ValueMeaning(
            gamma=read_setting(args, "gamma", 0.99), assumed=() if "gamma" in args else ("gamma",)
        ),
        **vars(found),
    )
