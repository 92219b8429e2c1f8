"""The policies of Stable-Baselines3 and sb3-contrib, as our own networks."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import numpy as np

from jaxrl.agents.networks.continuous import (
    ActorAndCritics,
    ConstantSpread,
    HeldNoise,
    LearnedSpread,
)
from jaxrl.agents.networks.heads import ACTIVATIONS, PolicyAndValue, QNetwork
from jaxrl.agents.networks.inputs import Flatten
from jaxrl.agents.networks.recurrent import NoMemory
from jaxrl.envs import Box
from jaxrl.errors import InputError, require
from jaxrl.importers.foreign import lstm_memory, nature_encoder, numbered, read_setting, widths
from jaxrl.importers.layers import Layer, TorchLayers, width
from jaxrl.importers.sb3_file import Sb3File, class_name

Built = tuple[nn.Module, dict[str, Any]]  # A module and its parameters.

_POLICY_MODULES = re.compile(
    r"stable_baselines3\.(common|ppo|a2c|dqn|sac|td3)\.policies"
    r"|sb3_contrib\.(qrdqn|trpo|tqc|ppo_recurrent|common\.recurrent)\.policies"
)
_EXTRACTORS = re.compile(
    r"stable_baselines3\.common\.(torch_layers|policies)\.(NatureCNN|(Flatten|Combined)Extractor)"
)
_COPIES = (
    *("q_net_target.", "quantile_net_target.", "actor_target.", "critic_target."),
    "pi_features_extractor.",
)


def build(file: Sb3File) -> Built:
    """The network, and all of its variables."""
    options = file.section("policy_kwargs")
    _check_classes(file.section("policy_class"), options)
    layers = TorchLayers(file.weights)
    if file.is_on_policy:
        network, params = _policy_and_value(file, layers, options)
        variables = {"params": params}
    elif isinstance(file.actions, Box):
        network, params = _actor_and_critics(file, layers, options, file.actions)
        variables = {"params": params}
    else:
        network, variables = _q_network(file, layers, options)
    file.weights.refuse_unread(ignore=_COPIES)
    return network, variables


def _check_classes(policy: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """A user's class may compute anything, even from weights that look standard."""
    if "features_extractor_class" in options:
        extractor = class_name(options["features_extractor_class"])
        require(
            _EXTRACTORS.fullmatch(extractor),
            f"its feature extractor, {extractor}, is not one of the library's own",
        )
    module = str(policy.get("__module__", "an unnamed module"))[:100]
    # The class's own name is only in the pickle, but its methods show it.
    methods = (re.match(r"<function (\S+)\.\w+ at", str(value)[:200]) for value in policy.values())
    name = next((f"{module}.{match[1]}" for match in methods if match), f"a class in {module}")
    require(_POLICY_MODULES.fullmatch(module), f"its policy, {name}, is not supported")


def _activation(options: Mapping[str, Any], default: str, *, used: object) -> str:
    if not used or "activation_fn" not in options:
        return default
    name = class_name(options["activation_fn"])
    short = name.removeprefix("torch.nn.modules.activation.").lower()
    require(short in ACTIVATIONS, f"its activation, {name}, is not supported")
    return short


def _pixel_divisor(file: Sb3File, options: Mapping[str, Any]) -> float:
    """The library scales pictures, whatever the extractor, and no other bytes, such as RAM."""
    low, high = file.bounds("observation_space") or (0, 255)
    is_picture = len(file.observation_shape or ()) == 3 and file.observation_dtype == "uint8"
    is_picture = is_picture and bool(np.all(low == 0) and np.all(high == 255))
    return 255.0 if is_picture and read_setting(options, "normalize_images", True) else 1.0


def _encoder(layers: TorchLayers, name: str = "features_extractor") -> Built:
    if f"{name}.cnn.0" not in layers:
        return Flatten(), {}
    trunk = layers.under(f"{name}.").nature("cnn.0", "cnn.2", "cnn.4", "linear.0")
    return nature_encoder(trunk), trunk


def _are_equal(first: Mapping[str, Layer], second: Mapping[str, Layer]) -> bool:
    return all(
        np.array_equal(array, second[name].get(part, ()))
        for name, layer in first.items()
        for part, array in layer.items()
    )


def _without_empty(params: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in params.items() if part}


def _held_noise(file: Sb3File, log_std: np.ndarray, options: Mapping[str, Any]) -> Built:
    std = np.exp(log_std)
    if read_setting(options, "use_expln", False):
        std = np.where(log_std > 0, np.log1p(np.abs(log_std) + 1e-6) + 1, std)
    require(std.shape[1] in (1, file.actions.size), "its log_std does not fit its actions")
    std = np.broadcast_to(std, (len(std), file.actions.size)).astype(np.float32)
    return HeldNoise(file.noise_steps), {"std": std}


def _policy_and_value(file: Sb3File, layers: TorchLayers, options: Mapping[str, Any]) -> Built:
    parts = {"encoder": _encoder(layers)}
    if "vf_features_extractor.cnn.0" in layers:  # A shared extractor is saved under every name.
        own = _encoder(layers, "vf_features_extractor")
        if not _are_equal(parts["encoder"][1], own[1]):
            parts["value_encoder"] = own
    for field, name in (("memory", "lstm_actor"), ("value_memory", "lstm_critic")):
        if f"{name}.weight_ih_l0" in file.weights:
            gates = layers.under(f"{name}.").lstm()
            parts[field] = lstm_memory(gates), gates
    if "critic" in layers:
        dense = layers.dense("critic")
        parts["value_memory"] = NoMemory(width(dense)), {"dense": dense}
    if file.setting("use_sde", False):
        parts["spread"] = _held_noise(file, layers.tensor("log_std", 2), options)
    elif isinstance(file.actions, Box):
        parts["spread"] = ConstantSpread(), {"log_std": layers.tensor("log_std", 1)}

    params = {name: weights for name, (_, weights) in parts.items()}
    params |= {"policy": layers.dense("action_net"), "value": layers.dense("value_net")}
    fields: dict[str, Any] = {name: module for name, (module, _) in parts.items()}
    has_hidden = False
    for name in ("shared", "policy", "value"):
        hidden = layers.under(f"mlp_extractor.{name}_net.").sequence()
        params |= numbered(name, hidden)
        fields[f"{name}_units"], has_hidden = widths(hidden), has_hidden or bool(hidden)
    network = PolicyAndValue(
        num_actions=file.actions.size,
        activation=_activation(options, "tanh", used=has_hidden),
        pixel_divisor=_pixel_divisor(file, options),
        **fields,
    )
    return network, _without_empty(params)


def _q_network(file: Sb3File, layers: TorchLayers, options: Mapping[str, Any]) -> Built:
    prefix, num_actions = (
        "quantile_net" if file.algorithm == "QR-DQN" else "q_net",
        file.actions.size,
    )
    layers = layers.under(f"{prefix}.")
    require(f"{prefix}.0" in layers, "it is a model of an algorithm that jaxrl does not know")
    encoder, trunk = _encoder(layers)
    *hidden, head = layers.under(f"{prefix}.").sequence()
    variables = {}
    if prefix == "quantile_net":
        fits = all(array.shape[-1] % num_actions == 0 for array in head.values())
        require(fits, f"its quantiles do not divide among {num_actions} actions")
        # Outputs are [quantiles, actions]. Their mean is linear, so take it once, in the weights.
        whole = {part: a.reshape(*a.shape[:-1], -1, num_actions) for part, a in head.items()}
        head = {part: a.mean(-2, np.float64).astype(np.float32) for part, a in whole.items()}
        variables["critic_only"] = whole
    network = QNetwork(
        encoder,
        num_actions,
        hidden_units=widths(hidden),
        activation=_activation(options, "relu", used=hidden),
        pixel_divisor=_pixel_divisor(file, options),
    )
    params = _without_empty({"encoder": trunk, **numbered("hidden", hidden), "q": head})
    return network, {"params": params, **variables}


def _actor_and_critics(
    file: Sb3File, layers: TorchLayers, options: Mapping[str, Any], actions: Box
) -> Built:
    actor, critic = layers.under("actor."), layers.under("critic.")
    spread, max_mean = None, None
    if file.algorithm in ("TD3", "DDPG"):
        require("mu.0" in actor, "it is a model of an algorithm that jaxrl does not know")
        *hidden, mean = actor.under("mu.").sequence()
    else:
        hidden = actor.under("latent_pi.").sequence()
        mean = actor.dense("mu.0" if "mu.0" in actor else "mu")
        if "mu.0" in actor:
            max_mean = read_setting(options, "clip_mean", 2.0)
        if "log_std" in actor:
            spread = LearnedSpread(), {"log_std": actor.dense("log_std")}
        else:
            spread = _held_noise(file, actor.tensor("log_std", 2), options)  # type: ignore[assignment]

    (encoder, trunk), (critic_encoder, critic_trunk) = _encoder(actor), _encoder(critic)
    params = {"encoder": trunk, "critic_encoder": critic_trunk, "spread": spread and spread[1]}
    params |= {**numbered("actor", hidden), "mean": mean}
    names = itertools.takewhile(lambda n: f"qf{n}.0" in critic, itertools.count())
    members = [critic.under(f"qf{number}.").sequence() for number in names]
    if not members:
        raise InputError("it lacks the weights of its critics")
    for number, (*member_hidden, last) in enumerate(members):
        params |= {**numbered(f"critic{number}_", member_hidden), f"q{number}": last}
    *critic_units, num_quantiles = widths(members[0])
    network = ActorAndCritics(
        encoder,
        critic_encoder,
        action_size=actions.size,
        actor_units=widths(hidden),
        critic_units=tuple(critic_units),
        num_critics=len(members),
        num_quantiles=num_quantiles,
        spread=spread and spread[0],
        max_mean=max_mean,
        activation=_activation(options, "relu", used=hidden or critic_units),
        pixel_divisor=_pixel_divisor(file, options),
        low=actions.low,
        high=actions.high,
    )
    return network, _without_empty(params)
