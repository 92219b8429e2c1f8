"""Atari as pure functions of a state, for `jit`, `scan` and `vmap`."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl.atari import calls
from jaxrl.atari.cartridges import cartridge
from jaxrl.atari.native_lanes import open_environment
from jaxrl.atari.palette import screen_palette
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import RAM_BYTES, Recipe
from jaxrl.atari.rules import Rules, resolve_rules
from jaxrl.errors import InputError, require

if TYPE_CHECKING:
    import gymnasium


class State(struct.PyTreeNode):
    """One moment of an episode. It is a pytree, so cloning it is keeping it.

    Attributes:
        observation: uint8 [C, H, W]. It is also the frame stack that the next step adds to.
        reward: float32 []. The points of the step that led here, or their sign with `reward_clip`.
        terminated: bool []. The game is over, or with `episodic_life` a life was lost.
        truncated: bool []. A cap ended a game that was not over.
        life_lost: bool []. That step lost a life, and the game went on.
        lives: int32 []. As the game reports them.
        ram: uint8 [128]. A copy: changing it changes nothing.
        hidden: uint8 [about 80,000]. The console, its screens, the clocks and the randomness.
        rules: The game, protocol and recipe, so `make(*state.rules)` can play on from it.
        score: float32 []. The raw points of the whole game, up to and including that step.
        length: int32 []. The game's steps, up to and including that one.
        final_observation: uint8 [C, H, W]. What that step led to, before any `auto_reset`.
    """

    observation: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    life_lost: jax.Array
    lives: jax.Array
    ram: jax.Array
    hidden: jax.Array = struct.field(repr=False)
    rules: Rules = struct.field(repr=False, pytree_node=False)
    score: jax.Array
    length: jax.Array
    final_observation: jax.Array = struct.field(repr=False)

    @property
    def done(self) -> jax.Array:
        """Whether that step was `terminated` or `truncated`."""
        return self.terminated | self.truncated

    @property
    def game_ended(self) -> jax.Array:
        """Whether that step ended the whole game, so that `score` and `length` are final."""
        return (self.terminated & ~self.life_lost) | self.truncated

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if "score" not in stored:  # Release 0.2.0 did not count the points.
            stored = stored | {
                "score": jnp.full_like(stored["reward"], jnp.nan),
                "length": jnp.zeros_like(stored["lives"]),
                "final_observation": jnp.array(stored["observation"]),
            }
        vars(self).update(stored)


State.replace.__doc__ = """A copy with some fields changed.

Args:
    **updates: The new values, by name.

Returns:
    The new state.
"""


@dataclasses.dataclass(frozen=True)
class Environment:
    """What `make` gives. It is hashable, so it can be a static argument of `jit`.

    Each method is written for one game. Under `vmap`, however nested, a batch is one call that
    threads share.
    """

    rules: Rules
    auto_reset: bool
    episodic_life: bool = False
    reward_clip: bool = False

    @property
    def num_actions(self) -> int:
        """The size of the protocol's action set for this game."""
        return len(self.rules.protocol.action_codes(self.rules.game))

    @property
    def observation_shape(self) -> tuple[int, int, int]:
        """The recipe's [C, H, W]."""
        return self.rules.recipe.observation_shape

    @property
    def action_space(self) -> "gymnasium.spaces.Discrete":
        """Gymnasium's space for one game's action."""
        import gymnasium

        return gymnasium.spaces.Discrete(self.num_actions)

    @property
    def observation_space(self) -> "gymnasium.spaces.Box":
        """Gymnasium's space for one game's observation."""
        import gymnasium

        return gymnasium.spaces.Box(0, 255, self.observation_shape, np.uint8)

    def reset(self, seed: int | jax.Array) -> State:
        """The start of an episode. An integer gives the episode that it gives in `AtariLanes`.

        Args:
            seed: An integer or a JAX key.

        Returns:
            The first state.
        """
        return _reset(self.rules, _seed_words(seed))

    def step(self, state: State, action: int | jax.Array) -> State:
        """The state after one action. `state` itself can be stepped again.

        A finished game stays as it is, with reward 0. With `auto_reset`, the step that finishes a
        game has its reward, flags, score and length, and the next game's observation, lives
        and RAM.

        Args:
            state: From this game, protocol and recipe.
            action: An integer below `num_actions`. Any other is refused, except under `jit` or
                `vmap`, where its value is not known and it plays action 0.

        Returns:
            The next state, which holds the step's reward and flags.
        """
        self._check(state)
        if not isinstance(action, jax.core.Tracer):
            number = np.asarray(action)
            _check_action_type(number)
            require(
                0 <= number < self.num_actions,
                f"actions are 0 to {self.num_actions - 1}, got {number}",
            )
        return _step(self, state, action)

    def reseed(self, state: State, seed: int | jax.Array) -> State:
        """The same moment, with other no-ops, sticky frames and step lengths to come.

        Args:
            state: From this game, protocol and recipe.
            seed: An integer or a JAX key. The episode's own seed gives its own future.

        Returns:
            A state with the same observation.
        """
        self._check(state)
        return state.replace(hidden=_reseed(self.rules, state.hidden, _seed_words(seed)))

    def render(self, state: State) -> jax.Array:
        """The latest screen.

        Args:
            state: From this game, protocol and recipe.

        Returns:
            RGB uint8 [H, 160, 3].
        """
        self._check(state)
        return _render(self.rules, state.hidden)

    def _check(self, state: State) -> None:
        require(isinstance(state, State), f"expected a State, got {type(state).__name__}")
        if state.rules != self.rules:
            what = [
                n for n, a, b in zip(Rules._fields, state.rules, self.rules, strict=True) if a != b
            ]
            raise InputError(f"the state is of another {' and '.join(what)}")
        require(state.hidden.ndim == 1, "this is a batch of states; use jax.vmap")
        for name, wanted in (
            ("hidden", _shapes(self.rules)[0]),
            ("observation", _shapes(self.rules)[1]),
        ):
            leaf = getattr(state, name)
            if (leaf.shape, leaf.dtype) != (wanted.shape, wanted.dtype):
                raise InputError(
                    f"state.{name} must stay uint8 {list(wanted.shape)}, "
                    f"got {leaf.dtype} {list(leaf.shape)}"
                )


def make(
    game: str,
    protocol: str | Protocol = "dopamine",
    recipe: str | Recipe = "dopamine",
    *,
    auto_reset: bool = False,
    episodic_life: bool = False,
    reward_clip: bool = False,
) -> Environment:
    """An Atari game, on its real ROM, as pure functions.

    Args:
        game: Any common spelling of its name.
        protocol: The rules, or their name in `PROTOCOLS`.
        recipe: What the agent sees, or its name in `RECIPES`.
        auto_reset: Start a new episode in the step that ends one, as training loops want.
        episodic_life: Also report a lost life as `terminated`. The game goes on, after the
            protocol's no-ops and FIRE if it presses FIRE.
        reward_clip: Give each reward's sign. The score still counts raw points.

    Returns:
        An `Environment`, with `reset`, `step`, `reseed` and `render`.

    Example:
        >>> env = make("Seaquest")
        >>> states = jax.vmap(env.reset)(jnp.arange(8))
        >>> jax.vmap(env.step, (0, None))(states, 1).observation.shape
        (8, 4, 84, 84)
    """
    rules = resolve_rules(game, protocol, recipe, episodic_life=episodic_life)
    open_environment(*rules)
    return Environment(rules, bool(auto_reset), bool(episodic_life), bool(reward_clip))


@functools.cache
def _shapes(rules: Rules) -> tuple[jax.ShapeDtypeStruct, ...]:
    """Of the parts of a `Batch` in native/episode/batch.h."""
    observation = jax.ShapeDtypeStruct(rules.recipe.observation_shape, jnp.uint8)
    return (
        jax.ShapeDtypeStruct((open_environment(*rules).state_bytes,), jnp.uint8),
        observation,
        jax.ShapeDtypeStruct((7,), jnp.int32),
        jax.ShapeDtypeStruct((RAM_BYTES,), jnp.uint8),
        observation,
    )


def _state(rules: Rules, results: Any, earlier_score: jax.Array | None = None) -> State:
    hidden, observation, status, ram, final_observation = results
    points, terminated, truncated, life_lost, lives, length, earlier_length = status
    reward = points.astype(jnp.float32)
    if earlier_score is None:
        score = reward
    else:
        score = jnp.where(earlier_length == 0, 0, earlier_score) + reward
    return State(
        observation=observation,
        reward=reward,
        terminated=terminated != 0,
        truncated=truncated != 0,
        life_lost=life_lost != 0,
        lives=lives,
        ram=ram,
        hidden=hidden,
        rules=rules,
        score=score,
        length=length,
        final_observation=final_observation,
    )


@functools.partial(jax.jit, static_argnums=0)
def _reset(rules: Rules, seed: jax.Array) -> State:
    return _state(rules, calls.call(rules, "reset", _shapes(rules), seed))


def _check_action_type(action: Any) -> None:
    require(
        action.shape == () and jnp.issubdtype(action.dtype, jnp.integer),
        f"an action is one integer, got {action.dtype} {list(action.shape)}",
    )


@functools.partial(jax.jit, static_argnums=0)
def _step(env: Environment, state: State, action: jax.Array) -> State:
    action = jnp.asarray(action)
    _check_action_type(action)
    action = jnp.where((action >= 0) & (action < env.num_actions), action, 0).astype(jnp.int32)
    name = "step_and_reset" if env.auto_reset else "step"
    arguments = state.hidden, state.observation, action
    results = calls.call(env.rules, name, _shapes(env.rules), *arguments, reused=2)
    state = _state(env.rules, results, state.score)
    if env.reward_clip:
        state = state.replace(reward=jnp.sign(state.reward))
    if env.episodic_life:
        state = state.replace(terminated=state.terminated | state.life_lost)
    return state


@functools.partial(jax.jit, static_argnums=0)
def _reseed(rules: Rules, hidden: jax.Array, seed: jax.Array) -> jax.Array:
    return calls.call(rules, "reseed", _shapes(rules)[:1], hidden, seed, reused=1)[0]


@functools.partial(jax.jit, static_argnums=0)
def _render(rules: Rules, hidden: jax.Array) -> jax.Array:
    shape = jax.ShapeDtypeStruct(cartridge(rules.game).screen_shape, jnp.uint8)
    (screen,) = calls.call(rules, "screen", (shape,), hidden)
    palette = jnp.asarray(screen_palette(rules.game))
    return palette.at[screen].get(out_sharding=jax.typeof(screen[..., None]).sharding)


def _seed_words(seed: Any) -> Any:
    """uint32 [2], the low word first. JAX has no 64-bit integers by default."""
    if isinstance(seed, int | np.integer):
        return np.array(divmod(int(seed) % 2**64, 2**32)[::-1], np.uint32)
    require(hasattr(seed, "dtype"), f"a seed is an integer or a JAX key, got {seed!r}")
    is_key = jnp.issubdtype(seed.dtype, jax.dtypes.prng_key)
    if (is_key and seed.shape == ()) or (seed.dtype == np.uint32 and seed.shape == (2,)):
        return jax.random.bits(seed, (2,), jnp.uint32)
    require(
        seed.shape == () and jnp.issubdtype(seed.dtype, jnp.integer),
        f"a seed is one integer or one JAX key, got {seed.dtype} {list(seed.shape)}; "
        "for a batch, use jax.vmap",
    )
    return jnp.stack([seed, seed >> 31 >> 1]).astype(jnp.uint32)
