"""Our Atari behind gymnax's interface, which PureJaxRL and PQN train on."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

from jaxrl import atari
from jaxrl.atari.environment import Environment, State

__all__ = ["make"]


@struct.dataclass
class EnvState(environment.EnvState):
    game: State


@struct.dataclass
class EnvParams(environment.EnvParams):
    # The console applies it, so it is fixed when a function is compiled.
    max_steps_in_episode: int = struct.field(pytree_node=False, default=27_000)


class Atari(environment.Environment):
    """What `make` gives."""

    def __init__(self, env: Environment, channels_last: bool) -> None:
        self._env, self._channels_last = env, channels_last

    @property
    def name(self) -> str:
        """The game's ROM id."""
        return self._env.rules.game

    @property
    def num_actions(self) -> int:
        """The size of the action set."""
        return self._env.num_actions

    @property
    def default_params(self) -> EnvParams:
        """They hold only `max_steps_in_episode`."""
        return EnvParams(self._env.rules.protocol.max_steps)

    def action_space(self, params: EnvParams | None = None) -> Any:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: EnvParams | None = None) -> Any:
        channels, *size = self._env.observation_shape
        shape = (*size, channels) if self._channels_last else (channels, *size)
        return spaces.Box(0, 255, shape, jnp.uint8)

    def reset_env(self, key: jax.Array, params: EnvParams | None) -> tuple[jax.Array, EnvState]:
        game = self._under(params).reset(key)
        return self._laid_out(game.observation), EnvState(game.length, game)

    def step(self, key: Any, state: EnvState, action: Any, params: EnvParams | None = None) -> Any:
        # gymnax's own would start a new game at every step, in case this one ends.
        game = self._under(params, auto_reset=True).step(state.game, action)
        info = _info(game) | {
            "terminated": game.terminated,
            "truncated": game.truncated,
            "final_observation": self._laid_out(game.final_observation),
        }
        state = EnvState(jnp.where(game.game_ended, 0, game.length), game)
        results = game.reward, game.terminated, game.truncated, info
        return self._laid_out(game.observation), state, *results

    def step_env(self, key: Any, state: EnvState, action: Any, params: EnvParams | None) -> Any:
        game = self._under(params).step(state.game, action)
        results = game.reward, game.terminated, _info(game)
        return self._laid_out(game.observation), EnvState(game.length, game), *results

    def get_obs(self, state: EnvState, params: Any = None, key: Any = None) -> jax.Array:
        return self._laid_out(state.game.observation)

    def is_terminated(self, state: EnvState, params: EnvParams | None) -> jax.Array:
        return state.game.terminated

    def is_truncated(self, state: EnvState, params: EnvParams | None) -> jax.Array:
        return state.game.truncated

    def _under(self, params: EnvParams | None, *, auto_reset: bool = False) -> Environment:
        rules = self._env.rules
        if params is not None and params.max_steps_in_episode != rules.protocol.max_steps:
            capped = dataclasses.replace(rules.protocol, step_cap=params.max_steps_in_episode)
            rules = rules._replace(protocol=capped)
        return dataclasses.replace(self._env, rules=rules, auto_reset=auto_reset)

    def _laid_out(self, observation: jax.Array) -> jax.Array:
        return jnp.moveaxis(observation, 0, -1) if self._channels_last else observation


def _info(game: State) -> dict[str, jax.Array]:
    names = ("score", "length", "game_ended", "lives")
    return {name: getattr(game, name) for name in names} | {"discount": 1.0 - game.terminated}


def make(game: str, *, channels_last: bool = True, **options: Any) -> tuple[Atari, EnvParams]:
    """As `gymnax.make`, for an Atari game.

    A game's randomness is in its state, so `step` ignores its key. The `info` of a step also has
    `score` and `length`, which count raw points and steps over all of a game's lives, `game_ended`,
    which says when they are final, and `lives`.

    Args:
        game: Any common spelling of its name.
        channels_last: Observations are uint8 [H, W, C], as gymnax's pictures are, or [C, H, W].
        **options: Those of `jaxrl.atari.make`: `protocol`, `recipe`, `episodic_life` and
            `reward_clip`.

    Returns:
        The environment and its default parameters.

    Example:
        >>> env, params = make("Pong", episodic_life=True, reward_clip=True)
        >>> observation, state = env.reset(jax.random.key(0), params)
        >>> observation.shape
        (84, 84, 4)
    """
    env = Atari(atari.make(game, **options), channels_last)
    return env, env.default_params
