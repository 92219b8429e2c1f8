"""Checkpoints of the original TVF code (maitchison/PPO), with their `params.txt`."""

import ast
import dataclasses
from pathlib import Path
from typing import Any, Literal

import flax.linen as nn
import numpy as np

from jaxrl import files, settings
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Impala, Mlp, Nature
from jaxrl.atari.games import resolve_game
from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.atari.recipe import RECIPES, Recipe
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import EnvSpec, env_spec
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.importers import contact_forces, env_ids
from jaxrl.importers.foreign import Findings
from jaxrl.importers.given import Given
from jaxrl.importers.layers import TorchLayers, width
from jaxrl.importers.torch_file import TorchFile
from jaxrl.returns import spaced_horizons

_SIZES = {"nature": 84, "muzero": 96, "half": 105, "full": 210, "procgen": 64}

# Settings that would change play or predictions, with the values that leave them off.
_OFF = {
    "tvf_feature_window": (-1, 0),
    "tvf_feature_sparsity": (0,),
    "env_deferred_rewards": (0,),
    "env_per_step_termination_probability": (0,),
    "env_embed_state": (False,),
    "debug_zero_obs": (False,),
}
# Settings of the environment and model that matter only while training.
_TRAINING_ONLY = {
    *("env_atari_rom_check", "env_max_repeated_actions", "env_repeated_action_penalty"),
    *("env_warmup_period", "model_head_scale"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Params:
    """The part of `params.txt` that evaluation needs, with the original's defaults."""

    env_type: Literal["atari", "mujoco", "procgen"] = "atari"
    env_name: str = "Pong"
    env_procgen_difficulty: str = "hard"
    env_noop_duration: int = 30
    env_frame_skip: int = 4
    env_frame_stack: int = 4
    env_repeat_action_probability: float = 0.0
    env_full_action_space: bool = False
    env_timeout: int = 27_000
    env_resolution: Literal["nature", "muzero", "half", "full", "procgen"] = "nature"
    env_color_mode: Literal["bw", "rgb", "yuv", "hsv"] = "bw"
    env_embed_action: bool = True
    env_embed_time: bool = True
    env_atari_terminal_on_loss_of_life: bool = False
    env_reward_clipping: Any = "off"
    env_reward_normalization: str = "rms"
    env_reward_normalization_clipping: float | None = 10.0
    observation_scaling: Literal["scaled", "centered", "unit"] = "scaled"
    observation_normalization: bool = False
    observation_normalization_epsilon: float = 0.003
    model_architecture: Literal["dual", "single"] = "dual"
    model_encoder: str = "nature"
    model_encoder_args: Any = None
    model_hidden_units: int = 256
    model_head_bias: bool = True
    gamma: float = 0.999
    tvf_gamma: float | None = None
    tvf_enabled: bool = False
    tvf_include_ext: bool = False
    tvf_value_heads: int = 128
    tvf_max_horizon: int = 30_000
    tvf_head_spacing: Literal["geometric", "linear"] = "geometric"


def recognises(state: dict[Any, Any]) -> bool:
    return {"policy_net.policy_head.weight", "policy_net.value_head.weight"} <= state.keys()


def import_agent(
    file: TorchFile, weights: dict[str, np.ndarray], path: Path, given: Given
) -> Agent:
    params = _read_params(path.parent / "params.txt")
    require(isinstance(file.content, dict), "it is not laid out as the TVF code saves it")
    layers = TorchLayers(weights)
    dual = params.model_architecture == "dual"
    # A dual TVF run trains its value head only if asked to; a single one never trains its heads.
    value_is_last_head = params.tvf_enabled and dual and not params.tvf_include_ext
    untrained = ("value",) * value_is_last_head + ("horizons",) * (params.tvf_enabled and not dual)

    encoder = _encoder(params)
    names = ("policy_net", "value_net") if dual else ("policy_net",)
    towers = {name: _tower(layers.under(f"{name}."), encoder, params) for name in names}
    variables: dict[str, Any] = {"params": towers}
    if params.observation_normalization:
        state = getattr(file.content.get("obs_rms"), "state", None)
        if not isinstance(state, dict):
            raise InputError("it lacks obs_rms, which observation_normalization needs")
        variables["statistics"] = {
            name: file.array(state.get(name)).astype(np.float32) for name in ("mean", "var")
        }
    horizons = _horizons(params, towers["policy_net"])
    num_actions, is_mujoco = width(towers["policy_net"]["policy"]), params.env_type == "mujoco"
    found = Findings(
        notes=("A checkpoint of the original TVF code; its rules are from params.txt.",)
    )
    if is_mujoco:
        env = _mujoco(params, variables, given, found)
    else:
        env = _procgen(params) if params.env_type == "procgen" else _atari(params)
    network = ActorCritic(
        encoder,
        num_actions=num_actions,
        num_horizons=len(horizons),
        dual=dual,
        head_bias=params.model_head_bias,
        value_is_last_head=value_is_last_head,
        scaling="none" if is_mujoco else params.observation_scaling,
        normalise=params.observation_normalization,
        normalise_epsilon=params.observation_normalization_epsilon,
    )
    if is_mujoco:
        network = network.clone(
            action_centres=(0.0,) * num_actions, action_scales=(1.0,) * num_actions
        )
    scale = file.array(file.content.get("reward_scale", 1.0))
    require(scale.size == 1, "its reward_scale is not a number")
    bound = params.env_reward_normalization_clipping or 0
    meaning = ValueMeaning(
        gamma=params.gamma,
        horizons=horizons,
        tvf_gamma=params.tvf_gamma if horizons else None,
        value_is_last_head=value_is_last_head,
        untrained=untrained,  # type: ignore[arg-type]
        **_reward_transform(params.env_reward_clipping),
        reward_scale=float(scale.item()),
        max_scaled_reward=bound if bound > 0 and params.env_reward_normalization == "rms" else None,
        life_ends_sum=params.env_atari_terminal_on_loss_of_life and params.env_type == "atari",
        time_limit=(params.env_timeout or None)
        if params.env_type == "atari"
        else _limit(params, env),
    )
    return Agent(
        network=network,
        params=variables,
        name=path.resolve().parent.name,
        env=env,
        bounds="ignore" if is_mujoco else "clip",  # Its control costs saw the raw sample.
        value_meaning=meaning,
        **vars(found),
    )


def _limit(params: _Params, env: EnvSpec) -> int:
    """The step at which training ended an episode, whatever cap the user sets."""
    own = getattr(env, "max_episode_steps", None) or env.max_steps
    return min(params.env_timeout or own, own)


def _atari(params: _Params) -> EnvSpec:
    game = resolve_game(params.env_name)
    return AtariSpec(id=game, protocol=_protocol(params), recipe=_recipe(params))


def _procgen(params: _Params) -> EnvSpec:
    require(params.env_name.isalpha(), f"unknown Procgen game {params.env_name[:40]!r}")
    env = env_spec(
        f"procgen:{params.env_name}",
        difficulty=params.env_procgen_difficulty,
        colour=params.env_color_mode,
        time_channel=params.env_timeout if params.env_embed_time else 0,
        action_mark=params.env_embed_action,
    )
    return env.capped(params.env_timeout or env.max_steps)


def _mujoco(params: _Params, variables: dict[str, Any], given: Given, found: Findings) -> EnvSpec:
    options: dict[str, Any] = {}
    if params.env_embed_time:
        options = {"time_feature": "elapsed", "time_scale": params.env_timeout}
    own_id = f"{params.env_name}-v2"
    env = env_ids.spec_to_play(own_id, given, options)
    found.note(*env_ids.moved(own_id, env))
    require(env.family == "gymnasium", f"it plays {own_id}, and cannot play {env.id}")
    size = len(variables["params"]["policy_net"]["encoder"]["dense0"]["kernel"])
    variance = variables.get("statistics", {}).get("var")
    forces = contact_forces.settle(env, size, variance, (), found)
    if forces.hidden:
        for tower in variables["params"].values():
            tower["encoder"]["dense0"]["kernel"][forces.hidden] = 0
    if isinstance(given.env, EnvSpec):
        return env
    env = env.with_options({**forces.options, **given.env_options})
    return env if given.sets("max_steps") else env.capped(params.env_timeout or env.max_steps)


def _read_params(path: Path) -> _Params:
    require(path.is_file(), f"its settings, {path}, are missing; copy the run's params.txt there")
    saved = files.read_json(path)
    require(
        any(key.startswith("env_") for key in saved) and "environment" not in saved,
        f"{path} has no env_ settings; runs from before 22 November 2022 are not supported",
    )
    for key, off in _OFF.items():
        require(saved.get(key, off[0]) in off, f"{key}={saved.get(key)!r} is not supported")
    known = {field.name for field in dataclasses.fields(_Params)}
    for key in saved.keys() - known - _OFF.keys() - _TRAINING_ONLY:
        require(not key.startswith(("env_", "model_")), f"the setting {key} is not supported")
    params = settings.from_plain(_Params, {key: saved[key] for key in known & saved.keys()})
    require(
        params.env_timeout or not params.env_embed_time,
        "env_timeout=0 with env_embed_time is not supported",
    )
    return params


def _encoder(params: _Params) -> nn.Module:
    kind, arguments = params.model_encoder, params.model_encoder_args or {}
    require(
        kind in (("mlp",) if params.env_type == "mujoco" else ("nature", "impala")),
        f"model_encoder={kind!r} is not supported with env_type={params.env_type}",
    )
    try:
        if isinstance(arguments, str) and len(arguments) < 1000:
            arguments = ast.literal_eval(arguments) or {}
        arguments = dict(arguments)
    except (ValueError, SyntaxError, TypeError):
        raise InputError("model_encoder_args is not a dict literal") from None
    if kind == "mlp":
        require(not arguments, "model_encoder_args are not supported for mlp")
        return Mlp((params.model_hidden_units,) * 2, activation="tanh")
    size = arguments.pop("base_channels", 32) if kind == "nature" else arguments.pop("n_block", 2)
    for key, value in arguments.items():
        default = kind == "impala" and (key, value) in (("down_sample", "pool"), ("batch_norm", 0))
        require(default, f"model_encoder_args {key}={value!r} is not supported")
    require(type(size) is int and 1 <= size <= 1024, f"model_encoder_args has a bad size, {size!r}")
    if kind == "nature":
        return Nature(params.model_hidden_units, (size, 2 * size, 2 * size))
    return Impala(params.model_hidden_units, num_blocks=size)


def _tower(layers: TorchLayers, encoder: nn.Module, params: _Params) -> dict[str, Any]:
    trunk = layers.under("encoder.")
    if isinstance(encoder, Impala):
        weights = {"dense": trunk.dense("dense", after_channels=encoder.channels[-1])}
        for stack in range(len(encoder.channels)):
            weights[f"stack{stack}_conv"] = trunk.conv(f"stacks.{stack}.firstconv")
            for block, conv in np.ndindex(encoder.num_blocks, 2):
                weights[f"stack{stack}_block{block}_conv{conv}"] = trunk.conv(
                    f"stacks.{stack}.blocks.{block}.conv{conv}"
                )
        extra = f"stacks.0.blocks.{encoder.num_blocks}.conv0"
        require(extra not in trunk, "it has more residual blocks than params.txt says")
    elif isinstance(encoder, Mlp):
        weights = {"dense0": trunk.dense("fc1"), "dense1": trunk.dense("fc2")}
    else:
        weights = trunk.nature("conv1", "conv2", "conv3", "fc")

    # Outputs are [heads, kinds of reward], and kind 0 is the game's; any other is intrinsic.
    value = layers.dense("value_head")
    heads = {"value": value}
    if params.tvf_enabled:
        heads["horizons"] = layers.dense("tvf_head")
    heads = {
        name: {part: array[..., :: width(value)].copy() for part, array in head.items()}
        for name, head in heads.items()
    }
    spread = {"log_std": layers.tensor("log_std", 1)} if params.env_type == "mujoco" else {}
    return {"encoder": weights, "policy": layers.dense("policy_head"), **heads, **spread}


def _horizons(params: _Params, tower: dict[str, Any]) -> tuple[int, ...]:
    if not params.tvf_enabled:
        return ()
    count = width(tower["horizons"])
    require(
        count == params.tvf_value_heads,
        f"it has {count} truncated value heads, but tvf_value_heads is {params.tvf_value_heads}",
    )
    horizons, _ = spaced_horizons(count, params.tvf_max_horizon, spacing=params.tvf_head_spacing)
    return tuple(horizons.tolist())


def _reward_transform(clipping: Any) -> dict[str, Any]:
    if clipping in ("off", "sqrt"):
        return {"reward_transform": "sqrt" if clipping == "sqrt" else "none"}
    try:
        return {"reward_transform": "clip", "reward_clip": float(clipping)}
    except (TypeError, ValueError):
        raise InputError(f"env_reward_clipping={clipping!r} is not supported") from None


def _protocol(params: _Params) -> Protocol:
    return dataclasses.replace(
        PROTOCOLS["tvf"],
        sticky_probability=params.env_repeat_action_probability,
        min_noops=min(params.env_noop_duration, 1),
        max_noops=params.env_noop_duration,
        frame_skip=params.env_frame_skip or 4,
        full_action_space=params.env_full_action_space,
        step_cap=params.env_timeout or None,
    )


def _recipe(params: _Params) -> Recipe:
    return dataclasses.replace(
        RECIPES["tvf"],
        colour="opencv_grey" if params.env_color_mode == "bw" else params.env_color_mode,
        height=_SIZES[params.env_resolution],
        width=_SIZES[params.env_resolution],
        stack=params.env_frame_stack,
        mark_action=params.env_embed_action,
        time_limit=params.env_timeout if params.env_embed_time else None,
    )
