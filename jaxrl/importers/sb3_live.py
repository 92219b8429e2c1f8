"""A Stable-Baselines3 model in memory. Its own policy plays, so the agent follows its training.

All else is read as from a saved model, with its environment described as rl-zoo would describe it.
"""

import dataclasses
import io
import itertools
import threading
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from jaxrl.agents import sb3_policies
from jaxrl.agents.agent import Agent
from jaxrl.agents.distributions import Gaussian
from jaxrl.envs import Box
from jaxrl.errors import require
from jaxrl.importers import sb3, sb3_statistics, torch_file
from jaxrl.importers.given import Given
from jaxrl.importers.sb3_file import Sb3File
from jaxrl.importers.sb3_statistics import Normaliser
from jaxrl.importers.zoo_settings import ZooSettings, find_settings

_CHANGE_NOTHING = {
    *("Monitor", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage"),
    *("VecNormalize", "VecFrameStack"),  # These two are read apart.
}
_IN_ATARI_WRAPPER = {
    *("StickyActionEnv", "NoopResetEnv", "MaxAndSkipEnv", "EpisodicLifeEnv", "FireResetEnv"),
    *("WarpFrame", "ClipRewardEnv"),
}
_ONE_DISTRIBUTION = threading.Lock()  # A policy keeps its latest distribution in an attribute.


def from_sb3(model: Any, env: Any = None, **settings: Any) -> Agent:
    """`Agent.from_sb3` explains the arguments."""
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

    require(
        isinstance(model, BaseAlgorithm),
        f"expected a Stable-Baselines3 model, such as PPO(...), not a {type(model).__name__}",
    )
    live = DummyVecEnv([lambda: env]) if isinstance(env, gymnasium.Env) else env
    live, named = (live, None) if isinstance(live, VecEnv) else (model.get_env(), env)
    named, statistics = named or settings.pop("game", None), settings.pop("statistics", None)
    options: dict[str, Any] = {
        name: settings.pop(name) for name in ("protocol", "recipe") if name in settings
    }
    options |= settings.pop("env_options", {})
    source = settings.get("source")
    require(
        live is not None or named is not None or source,
        "the model has no environment; give env=, as the one that it was trained in or its id",
    )
    path = Path(source or "/dev/null/model.zip")  # It names nothing, and has no neighbours.
    zoo = normalisation = vec_normalize = None
    if live is not None:
        zoo, limit = _described(live, named)
        options = limit | options
        if statistics is None:
            vec_normalize, normalisation = (
                unwrap_vec_normalize(live),
                sb3_statistics.Normalisation(),
            )
        if vec_normalize is not None:
            normalisation = sb3_statistics.from_state(vars(vec_normalize), None)
    elif source:
        zoo = find_settings(path.parent)

    saved = io.BytesIO()
    model.save(saved)
    file = Sb3File(torch_file.open_zip(saved.getvalue()))
    given = Given(env=named, env_options=options, statistics=statistics and Path(statistics))
    require(
        vec_normalize is not None or normalisation is None or not file.needs_statistics,
        "the model was trained under VecNormalize, and this environment has none; wrap it with "
        "VecNormalize.load, or give statistics= as that file",
    )
    training = sb3.infer(file, path, given, zoo, normalisation)
    found = training.settings | {"env": given.env_for(training.settings["env"])}
    if isinstance(file.actions, Box) and not file.is_on_policy:
        found["value_meaning"] = None  # Its critics need an action too.
    policy = model.policy
    forward = _Forward(
        space=model.observation_space,
        transpose=training.transposes(file),
        statistics=vec_normalize or training.normaliser,
        shape=file.observation_shape or found["env"].observation.shape,
        blank_frames=training.stacks_blank_frames,
    )
    require(
        not hasattr(policy, "lstm_actor") or _is_plain(policy),
        f"its recurrent policy, {type(policy).__name__}, has gSDE or a class of its own; play it "
        "with Agent.from_torch and your own forward=",
    )
    carry = sb3_policies.initial_carry_of(policy)
    settings = found | {"module_mode": "eval"} | settings
    return Agent.from_torch(policy, forward=forward, initial_carry=carry, **settings)


def _described(live: Any, named: Any) -> tuple[ZooSettings, dict[str, Any]]:
    """The environment's settings, and the option for a time limit that is not its usual one."""
    layers = [live]
    while "venv" in vars(layers[-1]):
        layers.append(layers[-1].venv)
    *vector, base = layers
    (spec,) = base.get_attr("spec", [0])
    require(
        spec is not None or named is not None,
        "its environment is not a registered one; give env= as a function that makes it",
    )
    wrappers = {each.name: each.kwargs or {} for each in getattr(spec, "additional_wrappers", ())}

    def attribute(wrapper: str, name: str, otherwise: Any) -> Any:
        return base.get_attr(name, [0])[0] if wrapper in wrappers else otherwise

    if wrappers.get("AtariWrapper") == {}:  # Only our own `make_atari_env` records its arguments.
        wrappers["AtariWrapper"] = {
            "noop_max": attribute("NoopResetEnv", "noop_max", 0),
            "frame_skip": attribute("MaxAndSkipEnv", "_skip", 1),
            "action_repeat_probability": attribute(
                "StickyActionEnv", "action_repeat_probability", 0
            ),
            "terminal_on_life_loss": "EpisodicLifeEnv" in wrappers,
            "clip_reward": "ClipRewardEnv" in wrappers,
        }
        wrappers = {name: kept for name, kept in wrappers.items() if name not in _IN_ATARI_WRAPPER}
    if "TimeFeatureWrapper" in wrappers:
        wrappers["TimeFeatureWrapper"] = {
            name: attribute("TimeFeatureWrapper", f"_{name}", None)
            for name in ("max_steps", "test_mode")
        }
    stacks = [layer.stacked_obs.n_stack for layer in vector if "stacked_obs" in vars(layer)]
    config = {
        "env_wrapper": [
            {name: each} for name, each in wrappers.items() if name not in _CHANGE_NOTHING
        ],
        "vec_env_wrapper": sorted({type(layer).__name__ for layer in vector} - _CHANGE_NOTHING),
        "frame_stack": stacks[0] if stacks else getattr(base, "n_stack", 1),
    }
    if spec is None:
        args = {"env": named} if isinstance(named, str) else {}
        return ZooSettings(args, config, {}, title="the model"), {}
    usual = gymnasium.registry.get(spec.id, spec)
    kwargs = {
        name: value
        for name, value in spec.kwargs.items()
        if name not in usual.kwargs or not np.array_equal(value, usual.kwargs[name])
    }
    is_usual = named is not None or spec.max_episode_steps == usual.max_episode_steps
    limit = {} if is_usual else {"max_episode_steps": spec.max_episode_steps}
    return ZooSettings({"env": spec.id}, config, kwargs, title="the model"), limit


@dataclasses.dataclass(frozen=True)
class _Forward:
    """From our observations, through the wrappers' arithmetic and the policy, to its outputs."""

    space: Any
    transpose: bool
    statistics: Any  # A live `VecNormalize`, a `Normaliser` or None.
    shape: tuple[int, ...]
    blank_frames: bool

    def __call__(self, policy: Any, x: Any, *carry: Any) -> Any:
        x = x.movedim(-1, 1) if self.transpose else x
        normaliser = self.statistics
        if normaliser is not None and not isinstance(normaliser, Normaliser):
            normaliser = sb3_statistics.from_state(vars(normaliser), False).observations
        if normaliser is not None:
            statistics, frames = normaliser.for_inputs(self.shape)
            mean, scale = (torch.from_numpy(statistics[k]).to(x.device) for k in ("mean", "scale"))
            raw = x.reshape(len(x), frames, -1)
            x = ((raw.flatten(1) - mean) * scale).clamp(-normaliser.clip, normaliser.clip)
            if frames > 1 and self.blank_frames:
                x = x.reshape(raw.shape) * (raw != 0).any(-1, keepdim=True)
        return _outputs(policy, _in_space(self.space, x), *carry)


def _in_space(space: Any, x: Any) -> Any:
    """Undo the flattening of an observation."""
    if isinstance(space, gymnasium.spaces.Dict):
        ends = itertools.accumulate(map(gymnasium.spaces.flatdim, space.values()))
        parts = x.flatten(1).tensor_split(list(ends), dim=1)
        return {key: _in_space(space[key], part) for key, part in zip(space, parts, strict=False)}
    if isinstance(space, gymnasium.spaces.Discrete):
        return x.argmax(1)
    return x if x.shape[1:] == space.shape else x.reshape(len(x), *space.shape)


def _is_plain(policy: Any) -> bool:
    """Whether its parts, called in the library's order, give what it gives."""
    is_own = type(policy).forward.__module__.startswith(("stable_baselines3.", "sb3_contrib."))
    return is_own and not getattr(policy, "use_sde", False)


def _outputs(policy: Any, x: Any, *carry: Any) -> Any:
    actor = getattr(policy, "actor", None)
    if actor is not None and not hasattr(actor, "get_action_dist_params"):
        return actor(x).clamp(-1 + 1e-7, 1 - 1e-7).atanh()  # The agent applies the tanh again.
    if actor is not None:
        mean, log_std, more = actor.get_action_dist_params(x)
        if actor.use_sde:
            variance = more["latent_sde"] ** 2 @ actor.action_dist.get_std(log_std) ** 2
            log_std = (variance + 1e-6).log() / 2
        return Gaussian(mean, log_std)
    if not hasattr(policy, "action_dist") or _is_plain(policy):
        return sb3_policies.forward(policy, x, *carry)
    with _ONE_DISTRIBUTION:
        _, value, _ = policy(x, deterministic=True)
        return policy.action_dist.distribution, value
