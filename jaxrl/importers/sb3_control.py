"""The environment of a Stable-Baselines3 model that does not play Atari, with its wrappers."""

import math
from typing import Any

import numpy as np

from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import Box, EnvSpec
from jaxrl.errors import InputError, require
from jaxrl.importers import contact_forces, env_ids
from jaxrl.importers.foreign import Findings
from jaxrl.importers.given import Given
from jaxrl.importers.sb3_file import Sb3File
from jaxrl.importers.sb3_statistics import Normaliser
from jaxrl.importers.zoo_settings import ZooSettings

_OWN_FUNCTION = "make the environment with its wrappers yourself, as --env FILE.py:FUNCTION"
_TIME_FEATURE = "TimeFeatureWrapper"
_CHANGE_NOTHING = {"Monitor", "RecordEpisodeStatistics", "FlattenObservation", "VecMonitor"}


def infer(
    file: Sb3File,
    own_id: str | None,
    zoo: ZooSettings | None,
    normaliser: Normaliser | None,
    given: Given,
    findings: Findings,
) -> tuple[EnvSpec, Normaliser | None]:
    """Its environment, and what is done to the observations of that."""
    kwargs = dict(zoo.env_kwargs) if zoo and not given.is_other_than(own_id) else {}
    kwargs.pop("render_mode", None)
    env = env_ids.spec_to_play(own_id, given, {"env_kwargs": kwargs} if kwargs else {})
    findings.note(*env_ids.moved(own_id, env))
    if env.family == "gymnasium" and file.observation_shape is not None:
        seen = [each for each in (file.last_seen, file.last_raw) if each is not None]
        variance, size = normaliser.variance if normaliser else None, file.observation_shape[0]
        forces = contact_forces.settle(env, size, variance, seen, findings)
        if forces.hidden:
            normaliser = (normaliser or Normaliser.identity(size)).hiding(forces.hidden)
    else:
        forces = contact_forces.Forces({})
    if env.family == "gymnasium" and not isinstance(given.env, EnvSpec):
        features = _features(file, env, forces.added, zoo, normaliser, findings)
        env = env.with_options({**forces.options, **features, **given.env_options})
    _check_spaces(file, env)
    return env, normaliser


def _features(
    file: Sb3File,
    env: Any,
    added: int,
    zoo: ZooSettings | None,
    normaliser: Normaliser | None,
    found: Findings,
) -> dict[str, Any]:
    """The options of a Gymnasium spec that make the observations which the model saw."""
    listed = zoo.wrappers if zoo and not env.from_function else {}
    vector = zoo.vector_wrappers.keys() - {"VecFrameStack"} if zoo else set()
    for name in sorted((listed.keys() - {_TIME_FEATURE} | vector) - _CHANGE_NOTHING):
        raise InputError(f"its wrapper {name[:100]} is not supported; {_OWN_FUNCTION}")
    require(
        not listed.get(_TIME_FEATURE, {}).get("test_mode"),
        f"its {_TIME_FEATURE} has test_mode, which is not supported; {_OWN_FUNCTION}",
    )
    if file.observation_shape is None:
        require(
            not (zoo and zoo.frame_stack > 1) and _TIME_FEATURE not in listed,
            f"a Dict with a stack or a time feature is not supported; {_OWN_FUNCTION}",
        )
        return {}
    options: dict[str, Any] = {}
    size, frame = math.prod(file.observation_shape), math.prod(env.raw_observation.shape) + added

    is_listed = bool(zoo and zoo.config and not env.from_function)
    if _TIME_FEATURE in listed if is_listed else _shows_time_feature(file, frame):
        options["time_feature"], frame = "remaining", frame + 1
        if env.max_episode_steps is None:
            options["time_scale"] = listed.get(_TIME_FEATURE, {}).get("max_steps", 1000)
        if not is_listed:
            found.assume(f"It has one more input, from 0 to 1, so {_TIME_FEATURE} is assumed.")
    depth = zoo.frame_stack if zoo and zoo.config else size // frame if size % frame == 0 else 1
    if depth > 1:
        options["frame_stack"] = depth
        if not (zoo and zoo.config):
            found.assume(f"Its input is {depth} observations, so VecFrameStack is assumed.")
        if normaliser and normaliser.mean.shape == (frame,):  # Zeros were stacked after scaling.
            options["stack_fill"] = normaliser.mean.tolist()
    return options


def _shows_time_feature(file: Sb3File, frame: int) -> bool:
    """It is bounded by 0 and 1. A stack repeats each input's bounds in a row."""
    low, high = file.bounds("observation_space") or (np.ones(1), np.ones(1))
    is_fraction = ((low == 0) & (high == 1)).ravel()
    if low.ndim != 1 or len(low) % (frame + 1) or not is_fraction[-1]:
        return False
    return bool(len(low) % frame or not is_fraction[-(len(low) // frame) :].all())


def _check_spaces(file: Sb3File, env: EnvSpec) -> None:
    require(not file.has_picture_in_dict, "a picture within a Dict observation is not supported")
    seen, made = file.observation_shape, env.observation.shape
    require(
        seen in (None, made, (*made[-1:], *made[:-1])),
        f"it takes observations of shape {list(seen or ())}, but {env.id} gives {list(made)}. If "
        f"that is its environment, it had wrappers; {_OWN_FUNCTION}",
    )
    own, offered = file.actions, env.actions
    require(
        (type(own), own.size) == (type(offered), offered.size),
        f"it has {own}, but {env.id} has {offered}",
    )
    if isinstance(own, Box) and isinstance(offered, Box):
        require(
            np.allclose(own.low + own.high, offered.low + offered.high),
            f"its actions have other bounds than those of {env.id}, as under RescaleAction; "
            + _OWN_FUNCTION,
        )


def value_meaning(file: Sb3File, env: EnvSpec, *, knows_wrappers: bool) -> ValueMeaning:
    """Before any scaling of rewards."""
    assumed = [] if knows_wrappers else ["reward_transform"]
    if file.bootstrapped is None:
        assumed.append("time_limit")
    limit = getattr(env, "max_episode_steps", env.max_steps)
    return ValueMeaning(
        gamma=file.setting("gamma", 0.99),
        time_limit=None if file.bootstrapped else limit,
        entropy_bonus=file.entropy_coefficient,
        assumed=tuple(assumed),
    )
