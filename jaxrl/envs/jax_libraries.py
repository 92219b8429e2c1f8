"""The environments of gymnax and pgx, as pure functions."""

import abc
import dataclasses
import functools
import importlib
import importlib.metadata
import inspect
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from jaxrl.envs.options import require_extra
from jaxrl.envs.pure import JaxSpec, checked_option
from jaxrl.envs.pure_simulator import Functions, Simulator
from jaxrl.envs.spaces import Box, Discrete
from jaxrl.envs.spec import FailureRule
from jaxrl.errors import InputError, require, unknown
from jaxrl.settings import folded

_PGX_MAX_STEPS = 27_000  # pgx has no limit, and a good agent may never lose. This is Atari's.
_DRAWING = threading.Lock()
_NO_LIMIT = 2**31 - 1
_GAME_OVER = FailureRule("always", "game over")
_FAILURES = {
    "gymnax:CartPole-v1": FailureRule("always", "fall"),
    "gymnax:Catch-bsuite": FailureRule("penalised", "miss"),
    **{
        f"gymnax:{name}": FailureRule("never")
        for name in ("Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Freeway-MinAtar")
    },
    **{
        f"gymnax:{game}-MinAtar": _GAME_OVER
        for game in ("Asterix", "Breakout", "Seaquest", "SpaceInvaders")
    },
    **{
        f"pgx:minatar-{game}": _GAME_OVER
        for game in ("asterix", "breakout", "seaquest", "space_invaders")
    },
    "pgx:minatar-freeway": FailureRule("never"),
    "pgx:2048": _GAME_OVER,
}


class _Made(NamedTuple):
    simulator: Simulator
    max_steps: int  # The library's own limit.
    options: dict[str, Any]  # Those that are not at their defaults.


@dataclasses.dataclass(frozen=True, kw_only=True)
class _LibrarySpec(JaxSpec):
    """Its id is `LIBRARY:NAME`. Its options are `max_steps` and the library's own."""

    @classmethod
    def named(cls, name: str, options: Mapping[str, Any]) -> Self:
        known = {folded(each): each for each in cls._names()}
        if folded(name) not in known:
            raise unknown(f"{cls.family} environment", name, known.values())
        own = {
            key: checked_option(key, value, bool | int | float | str)
            for key, value in options.items()
            if key != "max_steps"
        }
        made = _made(cls, known[folded(name)], **own)
        return cls(
            id=made.simulator.name,
            observation=made.simulator.observation,
            actions=made.simulator.actions,
            max_steps=checked_option("max_steps", options.get("max_steps", made.max_steps), int),
            options=made.options,
        )

    @classmethod
    @abc.abstractmethod
    def _names(cls) -> Iterable[str]: ...

    @classmethod
    @abc.abstractmethod
    def _make(cls, name: str, options: Mapping[str, Any]) -> _Made: ...

    @classmethod
    def _library(cls) -> Any:
        require_extra(cls.family, cls.family, "this environment")
        return importlib.import_module(cls.family)

    @property
    def _name(self) -> str:
        return self.id.partition(":")[2]

    def simulator(self) -> Simulator:
        checked = self.named(self._name, self.options)  # This spec may have come from a file.
        return _made(type(self), checked._name, **checked.options).simulator

    def fingerprint(self) -> str:
        self._library()
        return f"{self.family} {importlib.metadata.version(self.family)}"

    def with_options(self, options: Mapping[str, Any]) -> Self:
        is_capped = self.max_steps != self.named(self._name, self.options).max_steps
        cap = {"max_steps": self.max_steps} if is_capped else {}
        return self.named(self._name, {**self.options, **cap, **options})

    def failure_rule(self) -> FailureRule | None:
        return _FAILURES.get(self.id)

    def packages(self, backend: str) -> Sequence[str]:
        return [self.family]


def _made(spec: type[_LibrarySpec], name: str, /, **options: Any) -> _Made:
    """Specs with the same options share a simulator, and so its compilations."""
    return _made_once(spec, name, **dict(sorted(options.items())))


@functools.lru_cache(maxsize=32, typed=True)
def _made_once(spec: type[_LibrarySpec], name: str, /, **options: Any) -> _Made:
    with jax.enable_x64(False), jax.threefry_partitionable(True):
        return spec._make(name, options)


def _changes(
    env_id: str, options: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """The options that differ from their defaults, each checked against its default's type."""
    scalars = {
        name: np.asarray(default).item()
        for name, default in defaults.items()
        if np.isscalar(default) or getattr(default, "shape", None) == ()
    }
    for name in options.keys() - scalars.keys():
        raise unknown(f"option of {env_id}", name, ["max_steps", *scalars])
    typed = {name: checked_option(name, options[name], type(scalars[name])) for name in options}
    return {name: value for name, value in typed.items() if value != scalars[name]}


def _keywords(cls: type) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(cls).parameters.items()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GymnaxSpec(_LibrarySpec):
    """Any registered gymnax environment. Its options are its keywords and its `EnvParams`."""

    family: ClassVar[str] = "gymnax"

    @classmethod
    def _names(cls) -> Iterable[str]:
        return cls._library().registered_envs

    @classmethod
    def _make(cls, name: str, options: Mapping[str, Any]) -> _Made:
        gymnax, env_id = cls._library(), f"gymnax:{name}"
        env, params = _make_gymnax(name, {})
        require(  # A wrapper would pass `step_env` through, and so be left out.
            isinstance(env, gymnax.environments.environment.Environment),
            f"{env_id} is wrapped; give its functions to jaxrl.envs.from_functions",
        )
        keywords = _keywords(type(env))
        made_with = _changes(env_id, {k: options[k] for k in options if k in keywords}, keywords)
        if made_with:
            env, params = _make_gymnax(name, made_with)
        changes = _changes(env_id, options, vars(params) | keywords)
        params = params.replace(**{k: changes[k] for k in changes if k in vars(params)})

        space, spaces = env.action_space(params), gymnax.environments.spaces
        require(
            isinstance(space, spaces.Discrete | spaces.Box),
            f"{env_id} has a {type(space).__name__} of actions; only Discrete and Box are played",
        )
        actions: Discrete | Box
        if isinstance(space, spaces.Box):
            actions = Box.between(np.broadcast_to(space.low, space.shape), space.high)
        else:
            actions = Discrete(int(space.n))

        def reset(key: jax.Array) -> tuple[Any, Any]:
            observation, state = env.reset_env(key, params)
            return state, observation

        def step(state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
            # `env.step` would restart an ended game, and `max_steps` keeps the time limit.
            action = action.reshape(space.shape).astype(space.dtype)
            observation, state, reward, terminated, _ = env.step_env(key, state, action, params)
            truncated = env.is_truncated(state, params.replace(max_steps_in_episode=_NO_LIMIT))
            return state, observation, reward, jax.numpy.bool(terminated), truncated

        def render(state: Any) -> np.ndarray:
            return _draw_classic_control(name, state, params)

        is_classic = ".classic_control." in type(env).__module__
        functions = Functions(reset, step, render=render if is_classic else None)
        return _Made(Simulator(env_id, functions, actions), params.max_steps_in_episode, changes)


def _make_gymnax(name: str, keywords: Mapping[str, Any]) -> tuple[Any, Any]:
    try:
        return GymnaxSpec._library().make(name, **keywords)
    except Exception as error:  # It may be anyone's code, failing in any way.
        raise InputError(f"gymnax cannot make {name}: {type(error).__name__}: {error}") from error


def _draw_classic_control(name: str, state: Any, params: Any) -> np.ndarray:
    """Gymnasium draws its own environment of that name, once it has been put in this state."""
    from gymnax.visualize import vis_gym

    from jaxrl.envs import gym_drawing

    with _DRAWING:
        twin = _gymnasium_twin(name).unwrapped
        vis_gym.set_gym_params(twin, name, params)
        twin.state = vis_gym.get_gym_state(state, name)
        twin.last_u = getattr(state, "last_u", None)  # Pendulum shows its torque.
        return gym_drawing.draw(twin, name)


@functools.cache
def _gymnasium_twin(name: str) -> Any:
    import gymnasium

    return gymnasium.make(name)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PgxSpec(_LibrarySpec):
    """A one-player game of pgx, with its legal actions. Its options are its keywords."""

    family: ClassVar[str] = "pgx"
    ends_at_limit: ClassVar[bool] = False

    @classmethod
    def _names(cls) -> Iterable[str]:
        return cls._library().available_envs()

    @classmethod
    def _make(cls, name: str, options: Mapping[str, Any]) -> _Made:
        env, env_id = cls._library().make(name), f"pgx:{name}"
        require(
            env.num_players == 1,
            f"{env_id} has {env.num_players} players, so a score would depend on the opponent; "
            "pgx's one-player games are 2048 and MinAtar's",
        )
        changes = _changes(env_id, options, _keywords(type(env)))
        chance = changes.get("sticky_action_prob", 0)
        require(0 <= chance <= 1, f"sticky_action_prob must be from 0 to 1, got {chance}")
        env = type(env)(**changes)

        def reset(key: jax.Array) -> tuple[Any, Any]:
            state = env.init(key)
            return state, state.observation

        def step(state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
            state = env.step(state, action, key)
            return state, state.observation, state.rewards[0], state.terminated, state.truncated

        def legal(state: Any) -> jax.Array:
            return state.legal_action_mask

        def tiles(state: Any) -> np.ndarray:
            from jaxrl.envs.pure_pictures import of_tiles

            return of_tiles(state.observation.argmax(axis=-1))

        functions = Functions(reset, step, legal, tiles if name == "2048" else None)
        actions = Discrete(jax.eval_shape(env.init, jax.random.key(0)).legal_action_mask.size)
        return _Made(Simulator(env_id, functions, actions), _PGX_MAX_STEPS, changes)
