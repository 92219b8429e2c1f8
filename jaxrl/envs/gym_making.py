"""Make a Gymnasium environment from an id or a function, and refuse one that would mislead."""

import contextlib
import dataclasses
import re
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium import wrappers

from jaxrl.envs import gym_facts, gym_registry, gym_spaces
from jaxrl.envs.spec import EnvSpec
from jaxrl.errors import InputError, prefixed, require

if TYPE_CHECKING:
    from jaxrl.envs.gym import GymSpec

STEPS_WITHOUT_LIMIT = 100_000
# They change no observation, reward or ending.
_HARMLESS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)
_MAKING = threading.RLock()  # Making one changes `sys.stdout`, which all threads share.
_MADE: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_LIBRARY = re.compile(r"/lib/python3|/jaxrl/envs/|^<")


class OtherFamily(InputError):
    """The user's function gave a spec of its own, as it does for a JAX environment."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__("the function must return the same kind of environment each time")
        self.spec = spec


def creator(spec: "GymSpec") -> Callable[..., Any]:
    """The user's function, or the class behind the id."""
    if not spec.from_function:
        return gym_registry.creator(spec.entry or gym_registry.registered(spec.id))
    if spec.function is None:
        name = spec.id.partition("(")[0]
        raise InputError(
            f"the environment was made by the function {name}, and jaxrl stores no code; name it "
            f"again, with --env FILE.py:{name.replace('<lambda>', 'FUNCTION')}"
        )
    return spec.function


def described(spec: "GymSpec", *, is_new: bool) -> "GymSpec":
    """The spec, with all that is found by making the environment and taking a step in it."""
    with contextlib.closing(_construct(spec)) as env, prefixed(spec.id):
        found = _description(env) | {"entry": gym_registry.portable_entry(env)}
        limit = min((layer._max_episode_steps for layer in _time_limits(env)), default=None)
        with running("its first step"):
            env.reset(seed=0)
            env.action_space.seed(0)
            _, _, _, _, _ = env.step(env.action_space.sample())
    if spec.from_function and found["entry"]:
        found["id"] = f"{spec.id.partition('(')[0]}({found['entry'].id})"
    if is_new:
        found["reuse"] = gym_facts.facts(found["simulator"]).reusable and not found["wrapped"]
    if is_new or spec.from_function:  # A function's keywords may set the limit.
        found |= {"max_episode_steps": limit, "max_steps": limit or STEPS_WITHOUT_LIMIT}
    return dataclasses.replace(spec, **found)


def make(spec: "GymSpec") -> Any:
    """One environment, without the features. Its time limit is no less than `max_steps`."""
    env = _construct(spec)
    for name, value in _description(env).items():
        require(
            getattr(spec, name) == value,
            f"{spec.id} is not the environment that it was: its {name} is now {value}",
        )
    if spec.scales:
        check_scales(spec)
        gym_facts.scale_physics(env.unwrapped, spec.scales)
    limits = _time_limits(env)
    shortest = min((layer._max_episode_steps for layer in limits), default=spec.max_steps)
    if spec.max_steps > shortest:
        # In proportion, because a limit beneath a frame skip counts shorter steps than ours.
        for layer in limits:
            layer._max_episode_steps = layer._max_episode_steps * spec.max_steps // shortest
    return env


def check_scales(spec: "GymSpec") -> None:
    offered = " or ".join(spec.facts.scales)
    hint = f"it takes {offered}" if offered else "use one of its own keywords"
    for name in spec.scales:
        require(name in spec.facts.scales, f"{spec.id} has no {name}; {hint}")


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def _is_wrapped(env: gymnasium.Env) -> bool:
    """Whether it may behave other than its class does."""
    *outer, inner = layers(env)
    is_patched = any(callable(getattr(type(inner), name, None)) for name in vars(inner))
    is_noisy = getattr(inner, "torque_noise_max", 0) > 0  # Acrobot's only luck.
    return is_patched or is_noisy or any(type(layer) not in _HARMLESS for layer in outer)


def _time_limits(env: gymnasium.Env) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]


class Failing:
    """An environment's own code may fail in any way. In this block, that is a refusal."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: Any) -> None:
        if isinstance(error, Exception) and not isinstance(error, InputError):
            frames = traceback.extract_tb(trace)
            own = [frame for frame in frames if not _LIBRARY.search(frame.filename)]
            where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
            cause = str(error).partition(" was raised from the environment creator")[0]
            message = f"{self._doing} failed{where}: {type(error).__name__}: {cause}"
            raise InputError(message) from error


@contextlib.contextmanager
def running(doing: str) -> Iterator[None]:
    """As `Failing`, and what the code prints does not mix with our results."""
    with Failing(doing), _MAKING, contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*is out of date")  # That id was chosen.
        yield


def _construct(spec: "GymSpec") -> Any:
    with running(f"making {spec.id}"), gym_registry.registering(spec.entry):
        if spec.from_function:
            env = creator(spec)(**spec.arguments)
        else:
            entry = gym_registry.registered(spec.id)
            env = gym_registry.make(
                dataclasses.replace(entry, kwargs=entry.kwargs | spec.arguments)
            )
    if isinstance(env, EnvSpec):
        raise OtherFamily(env)
    with prefixed(spec.id):
        _check(env)
    return env


def _description(env: gymnasium.Env) -> dict[str, Any]:
    return {
        "raw_observation": gym_spaces.observation_spec(env.observation_space),
        "actions": gym_spaces.action_spec(env.action_space),
        "simulator": gym_facts.simulator_name(env.unwrapped),
        "wrapped": _is_wrapped(env),
    }


def _check(env: Any) -> None:
    require(
        isinstance(env, gymnasium.Env),
        f"expected one gymnasium.Env from the function, got {type(env).__name__}",
    )
    require(
        id(env.unwrapped) not in _MADE,
        "the function must make a new environment each time that it is called",
    )
    _MADE[id(env.unwrapped)] = env.unwrapped
    for layer in layers(env):
        name = type(layer).__name__
        require(
            not isinstance(layer, wrappers.NormalizeReward),
            f"{name} would change the scores; leave it out",
        )
        require(
            not (isinstance(layer, wrappers.NormalizeObservation) and layer.update_running_mean),
            f"{name} would learn its statistics anew in each episode; give it those of training "
            "as obs_rms, and set its update_running_mean to False",
        )
        require(
            not isinstance(layer, wrappers.RecordVideo),
            f"{name} would write over its videos in each episode; leave it out",
        )
        if layer.render_mode == "human":
            env.unwrapped.render_mode = None
