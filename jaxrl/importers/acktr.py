"""Whole models of ikostrikov/pytorch-a2c-ppo-acktr-gail, saved as `[policy, obs_rms]`.

The pickle names each layer's class and settings, so the network is checked without being built.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.continuous import ConstantSpread
from jaxrl.agents.networks.heads import PolicyAndValue
from jaxrl.agents.networks.inputs import Flatten, Prepared
from jaxrl.agents.networks.recurrent import Gru
from jaxrl.atari.recipe import RECIPES
from jaxrl.data.inert_pickle import Inert, called
from jaxrl.data.meaning import ValueMeaning
from jaxrl.errors import InputError, require
from jaxrl.importers import env_ids, foreign, gym_rules
from jaxrl.importers.foreign import Findings, Weights, numbered, widths
from jaxrl.importers.given import Given
from jaxrl.importers.layers import TorchLayers, width
from jaxrl.importers.sb3_statistics import Normaliser
from jaxrl.importers.torch_file import MAX_TENSORS, TOO_MANY, TorchFile

_CONVOLUTIONAL = ("Conv2d", "ReLU") * 3 + ("Flatten", "Linear", "ReLU")
_DENSE = ("Linear", "Tanh") * 2
_STRIDES = {"base.main.0": 4, "base.main.2": 2, "base.main.4": 1}
_HOMES = ("a2c_ppo_acktr.", "torch.nn.modules.")
_BASES, _DISTRIBUTIONS = ("CNNBase", "MLPBase"), ("Categorical", "DiagGaussian")


def recognises(module: Inert) -> bool:
    """A policy with any class of its user's own may compute anything."""
    if module.name != "a2c_ppo_acktr.model.Policy":
        return False
    modules = dict(_walk(module))
    return (
        all(each.name.startswith(_HOMES) for each in modules.values())
        and called(modules.get("base")) in _BASES
        and called(modules.get("dist")) in _DISTRIBUTIONS
        and _has_usual_layers(modules)
    )


def _walk(root: Inert) -> Iterator[tuple[str, Inert]]:
    """Each module with its dotted name. A pickle may hold itself, so they are counted."""
    waiting = [("", root)]
    for name, module in waiting:
        state: Any = getattr(module, "state", None)
        tables = (
            [state.get(key) for key in ("_modules", "_parameters")]
            if isinstance(state, dict)
            else [None]
        )
        require(all(isinstance(table, dict) for table in tables), "one of its modules is damaged")
        require(len(waiting) <= MAX_TENSORS, TOO_MANY)
        yield name, module
        waiting += [(f"{name}.{key}".lstrip(".")[:100], m) for key, m in state["_modules"].items()]


def _has_usual_layers(modules: dict[str, Inert]) -> bool:
    def kinds(sequence: str) -> tuple[str, ...]:
        inner = modules[sequence].state["_modules"].values() if sequence in modules else ()
        return tuple(map(called, inner))

    if called(modules["base"]) == "MLPBase":
        return kinds("base.actor") == kinds("base.critic") == _DENSE
    return kinds("base.main") == _CONVOLUTIONAL and all(
        name in modules
        and [modules[name].state.get(key) for key in ("stride", "padding", "dilation")]
        == [(stride, stride), (0, 0), (1, 1)]
        for name, stride in _STRIDES.items()
    )


def import_agent(file: TorchFile, policy: Inert, path: Path, given: Given) -> Agent:
    tensors = {
        f"{name}.{key}": tensor
        for name, module in _walk(policy)
        for key, tensor in module.state["_parameters"].items()
    }
    network, params = _network(Weights(file.state_dict(tensors)))
    found = Findings(notes=("An a2c_ppo_acktr agent.",))
    if isinstance(network.encoder, Flatten):
        settings = _for_control(file, network, params, path, given, found)
    else:
        settings = _for_atari(network, params, path, given, found)
    return Agent(name=f"a2c-ppo-acktr-{path.stem}", **settings, **vars(found))


def _network(weights: Weights) -> tuple[PolicyAndValue, dict[str, Any]]:
    layers = TorchLayers(weights)
    params: dict[str, Any] = {"value": layers.dense("base.critic_linear")}
    fields: dict[str, Any]
    if "base.main.0" in layers:
        params["encoder"] = trunk = layers.under("base.main.").nature("0", "2", "4", "7")
        fields = {"encoder": foreign.nature_encoder(trunk)}
    else:
        fields = {"encoder": Flatten(), "activation": "tanh", "pixel_divisor": 1.0}
        for ours, theirs in (("policy", "actor"), ("value", "critic")):
            hidden = layers.under(f"base.{theirs}.").sequence()
            params, fields[f"{ours}_units"] = params | numbered(ours, hidden), widths(hidden)
    if "base.gru.weight_ih_l0" in weights:
        cell = layers.under("base.gru.").gru("_l0")
        params["memory"], fields["memory"] = {"cell": cell}, Gru(width(cell["hn"]))
    params["policy"] = layers.dense("dist.linear" if "dist.linear" in layers else "dist.fc_mean")
    if "dist.fc_mean" in layers:
        params["spread"] = {"log_std": layers.tensor("dist.logstd._bias", 2)[:, 0]}
        fields["spread"] = ConstantSpread()
    weights.refuse_unread()
    return PolicyAndValue(num_actions=width(params["policy"]), **fields), params


def _for_atari(
    network: PolicyAndValue, params: dict[str, Any], path: Path, given: Given, found: Findings
) -> dict[str, Any]:
    named, notes = foreign.guess_game(path, given.game)
    game = named and named.game
    all_actions = foreign.needs_all_actions(network.num_actions, game or given.game)
    emulator = dataclasses.replace(gym_rules.emulator_of(named), full_action_space=all_actions)
    protocol, found.warnings = gym_rules.wrapped(emulator, gym_rules.Wrapper())
    found.note(*notes)
    found.assume(f"Its script's wrappers are assumed: {gym_rules.describe(protocol)}.")
    assumed = ("gamma", "reward_transform", "life_ends_sum")
    return {
        "network": network,
        "params": {"params": params},
        "game": game,
        "protocol": protocol,
        "recipe": RECIPES["sb3"],
        "value_meaning": ValueMeaning(reward_transform="sign", life_ends_sum=True, assumed=assumed),
    }


def _for_control(
    file: TorchFile,
    network: PolicyAndValue,
    params: dict[str, Any],
    path: Path,
    given: Given,
    found: Findings,
) -> dict[str, Any]:
    env = env_ids.environment_of(path, None, given, found)
    meaning = ValueMeaning(max_scaled_reward=10, assumed=("gamma", "time_limit"))
    settings = {
        "network": network,
        "params": {"params": params},
        "env": env,
        "outputs": "gaussian" if network.spread else "logits",
        "bounds": "ignore",  # Its script gives the environment the raw sample.
        "value_meaning": foreign.with_unknown_scale(meaning),
    }
    match file.content:
        case _ if given.has_no_statistics:
            return settings
        case [_, Inert(state={"mean": mean, "var": variance})]:
            mean, variance = (np.asarray(file.array(each), float) for each in (mean, variance))
            normaliser = Normaliser(mean, variance, epsilon=1e-8, clip=10.0)
            statistics, _ = normaliser.for_inputs(env.observation.shape)
            variables = {"params": {"network": params}, "statistics": statistics}
            return settings | {"network": Prepared(network, clip=10.0), "params": variables}
    raise InputError(
        "its script normalises observations, and those statistics are not in it; if it saw raw "
        "observations, give --statistics none"
    )
