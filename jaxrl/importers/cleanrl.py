"""CleanRL's agents with discrete actions (DQN, QDagger, C51 and PPO), and cleanba's."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.encoders import Impala
from jaxrl.agents.networks.heads import PolicyAndValue, QNetwork
from jaxrl.agents.networks.inputs import Flatten
from jaxrl.atari.games import ACTION_NAMES, NamedGame, resolve_game
from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.atari.recipe import RECIPES
from jaxrl.data.meaning import ValueMeaning
from jaxrl.errors import require
from jaxrl.importers import cleanrl_control, foreign, gym_rules
from jaxrl.importers.foreign import Weights, nature_encoder, read_setting
from jaxrl.importers.given import Given
from jaxrl.importers.layers import Layer, TorchLayers, width

_EPSILON = 0.05  # The default of CleanRL's evaluation scripts.
_MAX_ATOMS = 4096
_WRAPPED = re.compile(r"^(module\.|_orig_mod\.)+")  # By DistributedDataParallel or torch.compile.
_DENSE_WIDTHS = (120, 84)  # Of the scripts for classic control.

Built = tuple[Any, dict[str, Any]]  # A network and its parameters.

_EPISODIC_LIVES = dataclasses.replace(PROTOCOLS["envpool"], restart_each_life=True)
_MACHADO = dataclasses.replace(
    PROTOCOLS["envpool"], sticky_probability=0.25, max_noops=1, full_action_space=True
)


def recognises(weights: Mapping[str, np.ndarray]) -> bool:
    first_layers = ("network.0.weight", "network.0.conv.weight")
    return any(_WRAPPED.sub("", name) in first_layers for name in weights)


def _unwrap(content: Any) -> tuple[Any, Mapping[str, Any]]:
    """The weights, and the script's arguments if it saved them."""
    if not (isinstance(content, dict) and "model_weights" in content):
        return content, {}
    args = content.get("args", {})
    require(isinstance(args, dict), "its args are not a dict")
    return content["model_weights"], args


def import_torch(
    state: Mapping[str, np.ndarray], args: Mapping[str, Any], path: Path, given: Given
) -> Agent:
    weights = Weights({_WRAPPED.sub("", name): array for name, array in state.items()})
    layers = TorchLayers(weights)
    with foreign.reading_a_network():
        if "network.0" in layers and weights["network.0.weight"].ndim == 2:
            dense = layers.under("network.").sequence()
            network, params = _dense_q_network(dense, _torch_atoms(layers, weights), path)
        else:
            network, params = _torch_convolutional(layers, weights)
        weights.refuse_unread()
    envpool = "actor" in layers and _names_envpool(path, args)
    return _agent(network, params, args, path, given, envpool=envpool)


def _torch_atoms(layers: TorchLayers, weights: Weights) -> np.ndarray:
    return layers.tensor("atoms", 1) if "atoms" in weights else np.zeros(0)


def _torch_convolutional(layers: TorchLayers, weights: Weights) -> Built:
    encoder: nn.Module
    if "network.0.conv" in layers:
        (encoder, trunk), last = _torch_impala(layers.under("network.")), "network.7"
    else:
        trunk, last = layers.under("network.").nature("0", "2", "4", "7"), "network.9"
        encoder = nature_encoder(trunk)
    if "actor" not in layers:
        head = layers.dense(last)
        return _q_network(encoder, head, _torch_atoms(layers, weights)), {
            "encoder": trunk,
            "q": head,
        }
    params = {"encoder": trunk, "policy": layers.dense("actor"), "value": layers.dense("critic")}
    memory = None
    if "lstm.weight_ih_l0" in weights:
        params["memory"] = gates = layers.under("lstm.").lstm()
        memory = foreign.lstm_memory(gates)
    return PolicyAndValue(encoder, width(layers.dense("actor")), memory=memory), params


def _dense_q_network(layers: list[Layer], atoms: np.ndarray, path: Path) -> Built:
    """Many people's networks have these names, so the widths or the file's must be CleanRL's."""
    *hidden, head = layers
    require(
        foreign.widths(hidden) == _DENSE_WIDTHS or path.suffix == cleanrl_control.SUFFIX,
        "it is a network that jaxrl does not know",
    )
    network = _q_network(Flatten(), head, atoms)
    network = network.clone(hidden_units=foreign.widths(hidden), pixel_divisor=1.0)
    return network, {**foreign.numbered("hidden", hidden), "q": head}


def _torch_impala(layers: TorchLayers) -> tuple[Impala, dict[str, Layer]]:
    """The trunk of QDagger's student."""
    trunk = {}
    for stack in range(3):
        trunk[f"stack{stack}_conv"] = layers.conv(f"{stack}.conv")
        for block, conv in np.ndindex(2, 2):
            name = f"{stack}.res_block{block}.conv{conv}"
            trunk[f"stack{stack}_block{block}_conv{conv}"] = layers.conv(name)
    channels = tuple(width(trunk[f"stack{stack}_conv"]) for stack in range(3))
    trunk["dense"] = layers.dense("5", after_channels=channels[-1])
    return Impala(width(trunk["dense"]), channels), trunk


def _names_envpool(path: Path, args: Mapping[str, Any]) -> bool:
    """The EnvPool script's network is the same as the Gym one's, so only names tell them apart.

    EnvPool's ids are like `Pong-v5`, and Gym's like `ALE/Pong-v5`, whose runs lie in `runs/ALE/`.
    """
    folder, stored = path.absolute().parent, [args.get(key, "") for key in ("env_id", "exp_name")]
    if any("envpool" in str(name).lower() for name in (folder.name, path.name, *stored)):
        return True
    names = str(stored[0] or f"{'ALE/' * (folder.parent.name == 'ALE')}{folder.name} {path.name}")
    return "-v5" in names.lower() and not re.search(r"(?<![a-z])ALE[/_-]", names, re.IGNORECASE)


def import_flax(content: dict[str, Any], path: Path, given: Given) -> Agent:
    if all(isinstance(part, dict) and "params" in part for part in map(content.get, "01")):
        with foreign.reading_a_network():  # [actor, critic] or [actor, critic, critic]
            weights = Weights(dict(flatten(content)))
            stacks = [_FlaxLayers(weights, f"{n}/params/").dense() for n in range(len(content))]
            weights.refuse_unread()
        return cleanrl_control.deterministic_agent(stacks, path, given)
    listed = content.keys() == {"0", "1"}  # [args, [network, actor, critic]]
    with foreign.reading_a_network():
        tree, args = (content["1"], content["0"] or {}) if listed else _unwrap(content)
        require(isinstance(args, dict), "its args are not a dict")
        weights = Weights(dict(flatten(tree)))
        layers = _FlaxLayers(weights, "0/params/" if listed else "params/")
        require(
            "Dense_0" in layers,
            "it is a Flax file, but not a checkpoint of a kind that jaxrl knows",
        )
        if listed:
            network, params = _flax_policy(layers, weights)
        elif "Conv_0" in layers or "ConvSequence_0/Conv_0" in layers:
            (encoder, trunk), head = layers.encoder(), layers.layer("Dense_1")
            network, params = _q_network(encoder, head, _atoms(args)), {"encoder": trunk, "q": head}
        else:
            network, params = _dense_q_network(layers.dense(), _atoms(args), path)
        weights.refuse_unread()
    return _agent(network, params, args, path, given, envpool=listed)


def flatten(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(tree, np.ndarray):
        yield "/".join(path), tree
    elif isinstance(tree, dict):
        require(len(path) <= 8, "its weights are nested too deeply")
        for name, branch in tree.items():
            yield from flatten(branch, (*path, str(name)[:100]))


class _FlaxLayers:
    def __init__(self, weights: Weights, prefix: str) -> None:
        self._weights, self._prefix = weights, prefix

    def __contains__(self, name: str) -> bool:
        return f"{self._prefix}{name}/kernel" in self._weights

    def layer(self, name: str) -> Layer:
        layer = {}
        for part, rank in (("kernel", 2 if name.startswith("Dense") else 4), ("bias", 1)):
            key = f"{self._prefix}{name}/{part}"
            require(key in self._weights, f"it lacks the weights {key}")
            array = self._weights[key]
            require(array.ndim == rank and array.size, f"{key} has the wrong shape, {array.shape}")
            layer[part] = array.astype(np.float32)
        return layer

    def count(self, pattern: str) -> int:
        return next(n for n in itertools.count() if pattern.format(n) not in self)

    def dense(self) -> list[Layer]:
        return [self.layer(f"Dense_{n}") for n in range(self.count("Dense_{}"))]

    def encoder(self) -> tuple[nn.Module, dict[str, Layer]]:
        if "ConvSequence_0/Conv_0" in self:
            return self._impala()
        convs = {f"conv{n + 1}": self.layer(f"Conv_{n}") for n in range(3)}
        trunk = convs | {"dense": self.layer("Dense_0")}
        return nature_encoder(trunk), trunk

    def _impala(self) -> tuple[Impala, dict[str, Layer]]:
        trunk = {"dense": self.layer("Dense_0")}
        stacks = range(self.count("ConvSequence_{}/Conv_0"))
        for stack in stacks:
            trunk[f"stack{stack}_conv"] = self.layer(f"ConvSequence_{stack}/Conv_0")
            for block, conv in np.ndindex(2, 2):
                name = f"ConvSequence_{stack}/ResidualBlock_{block}/Conv_{conv}"
                trunk[f"stack{stack}_block{block}_conv{conv}"] = self.layer(name)
        channels = tuple(width(trunk[f"stack{stack}_conv"]) for stack in stacks)
        return Impala(width(trunk["dense"]), channels, pool_padding="same"), trunk


def _flax_policy(layers: _FlaxLayers, weights: Weights) -> Built:
    encoder, trunk = layers.encoder()
    shared = layers.dense()[1:]
    policy, value = (_FlaxLayers(weights, f"{n}/params/").layer("Dense_0") for n in (1, 2))
    network = PolicyAndValue(encoder, width(policy), shared_units=tuple(map(width, shared)))
    heads = {**foreign.numbered("shared", shared), "policy": policy, "value": value}
    return network, {"encoder": trunk, **heads}


def _atoms(args: Mapping[str, Any]) -> np.ndarray:
    if "n_atoms" not in args:
        return np.zeros(0)
    count = read_setting(args, "n_atoms", 51)
    require(2 <= count <= _MAX_ATOMS, f"n_atoms must be from 2 to {_MAX_ATOMS}, got {count}")
    low, high = read_setting(args, "v_min", -10.0), read_setting(args, "v_max", 10.0)
    require(-1e30 < low < high < 1e30, f"its atoms cannot run from {low} to {high}")
    return np.linspace(low, high, count)


def _q_network(encoder: nn.Module, head: Layer, atoms: np.ndarray) -> QNetwork:
    num_actions, spare = divmod(width(head), max(len(atoms), 1))
    require(
        not spare and len(atoms) <= _MAX_ATOMS and np.isfinite(atoms).all(),
        f"its {width(head)} outputs do not fit its {len(atoms)} atoms",
    )
    require(
        num_actions <= len(ACTION_NAMES) or isinstance(encoder, Flatten),
        f"it has {num_actions} outputs, too many for Atari's actions; C51 weights need their atoms",
    )
    return QNetwork(encoder, num_actions, atoms=tuple(atoms.tolist()))


def _agent(
    network: Any,
    params: dict[str, Any],
    args: Mapping[str, Any],
    path: Path,
    given: Given,
    *,
    envpool: bool,
) -> Agent:
    is_q = isinstance(network, QNetwork)
    algorithm = ("C51" if network.atoms else "DQN") if is_q else "PPO"
    if isinstance(network.encoder, Flatten):
        return cleanrl_control.agent(algorithm, network, params, args, path, given)
    named_game = given.game
    named: NamedGame | None
    if "env_id" in args:
        env_id = read_setting(args, "env_id", "")
        named, game_notes = NamedGame(resolve_game(env_id), env_id), tuple[str, ...]()
    else:
        named, game_notes = foreign.guess_game(path, named_game)
    game, warnings = named and named.game, tuple[str, ...]()
    script = read_setting(args, "exp_name", "").lower()
    all_actions = foreign.needs_all_actions(network.num_actions, game or named_game)
    if envpool:
        protocol, rules = _envpool_rules(script, args, network.num_actions, all_actions)
    else:
        emulator = dataclasses.replace(gym_rules.emulator_of(named), full_action_space=all_actions)
        protocol, warnings = gym_rules.wrapped(emulator, gym_rules.Wrapper())
        rules = f"its Gym wrappers and OpenCV's greys: {gym_rules.describe(protocol)}"

    rule = f"It is ε-greedy, with ε = {_EPSILON}." if is_q else "It samples its actions."
    if not is_q and _is_impala(script):
        algorithm = "IMPALA"
    recipe = RECIPES["envpool" if envpool else "cleanrl"]
    if not is_q and network.memory is not None:  # Its script stacks one frame.
        recipe = dataclasses.replace(recipe, stack=params["encoder"]["conv1"]["kernel"].shape[2])
        rule += " Its LSTM is cleared at each lost life."
    library = "cleanba" if "cleanba" in script or "local_num_envs" in args else "CleanRL"
    return Agent(
        network=network,
        params={"params": params},
        name="-".join(filter(None, (library, algorithm, game))).lower(),
        game=game,
        protocol=protocol,
        recipe=recipe,
        outputs="q" if is_q else "logits",
        epsilon=_EPSILON if is_q else 0.0,
        value_meaning=ValueMeaning(
            gamma=read_setting(args, "gamma", 0.99),
            reward_transform="sign",
            life_ends_sum=protocol.restart_each_life,
            assumed=(*(() if "gamma" in args else ["gamma"]), "reward_transform", "life_ends_sum"),
        ),
        notes=(f"A {library} {algorithm} agent. {rule}", *game_notes),
        assumed=(
            f"The file does not store its environment, so {library}'s is assumed, with {rules}.",
        ),
        warnings=warnings,
    )


def _is_impala(script: str) -> bool:
    """Some PPO scripts are named after IMPALA's wrappers."""
    return "impala" in script and "ppo" not in script


def _envpool_rules(
    script: str, args: Mapping[str, Any], num_actions: int, all_actions: bool
) -> tuple[Protocol, str]:
    """The settings are in the script, so go by its name and the number of actions."""
    if num_actions != len(ACTION_NAMES):
        machado = False
    elif all_actions or "machado" in script:
        machado = True
    else:  # The game has 18 actions either way.
        machado = "impala_atari_wrapper" not in script and "local_num_envs" in args
        machado |= script in ("cleanba_ppo", "cleanba_impala")
    if machado:
        return _MACHADO, "EnvPool's pixels, sticky actions, all 18 actions and FIRE at the start"
    return _EPISODIC_LIVES, "EnvPool's pixels, no sticky actions, and no-ops and FIRE at each life"
