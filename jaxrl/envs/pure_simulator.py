"""Pure functions of one game, checked, and made to act on batches of plain arrays."""

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import partial_eval

from jaxrl.envs.pure import JaxSpec
from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.errors import InputError, prefixed, require

_BATCH_BYTES, _MIN_WIDTH = 2**21, 16


class Functions(NamedTuple):
    """See `from_functions`."""

    reset: Callable[..., Any]
    step: Callable[..., Any]
    legal: Callable[[Any], Any] | None = None
    render: Callable[[Any], Any] | None = None


class Games(NamedTuple):
    """B games, in NumPy or JAX."""

    state: list[Any]  # The state's leaves, [B, ...] each. A random key is kept as its bits.
    observation: Any  # [B, ...]
    legal: Any  # [B, A] bool, or None if every action always is.
    seed: Any  # [B, 2] uint32: its high and low half.
    steps: Any  # [B] int32
    terminated: Any  # [B] bool
    truncated: Any  # [B] bool


def take(arrays: Any, rows: Any) -> Any:
    """These rows of every array in a pytree."""
    return jax.tree.map(lambda array: array[rows], arrays)


def put(arrays: Any, rows: Any, new: Any) -> None:
    """Overwrite these rows of every NumPy array in a pytree."""
    for array, part in zip(jax.tree.leaves(arrays), jax.tree.leaves(new), strict=True):
        array[rows] = part


def seed_halves(seeds: Any) -> np.ndarray:
    """Seeds [...] as uint32 [..., 2]."""
    return np.asarray(seeds, ">u8")[..., None].view(">u4").astype(np.uint32)


@contextlib.contextmanager
def _standard_settings() -> Iterator[None]:
    """The caller's settings of JAX must not change what a seed gives."""
    with (
        jax.enable_x64(False),
        jax.threefry_partitionable(True),
        jax.default_matmul_precision("highest"),
    ):
        yield


class Simulator:
    """An environment's functions, compiled when first used. Luck depends on the seed and step."""

    def __init__(self, name: str, functions: Functions, actions: Discrete | Box) -> None:
        self.name, self.functions, self.actions = name, functions, actions
        with _standard_settings(), prefixed(name):
            self._state = self._state_shapes()
            self._reset, self._step = jax.jit(self._reset_one), jax.jit(self._step_one)
            self._game: Games = jax.eval_shape(self._reset, np.zeros(2, np.uint32))
            after, _ = jax.eval_shape(self._step, *self._step_arguments())
            require(
                after.observation.shape == self._game.observation.shape,
                f"reset gives an observation of shape {self._game.observation.shape}, and step "
                f"one of shape {after.observation.shape}",
            )
        seen = self._game.observation
        self.observation = ArraySpec(seen.shape, seen.dtype.name)
        # A CPU computes games in batches of this one size. XLA compiles each size differently, so
        # with several, the last bits of a game could depend on how many others were being played.
        fitting = _BATCH_BYTES // sum(leaf.nbytes for leaf in jax.tree.leaves(self.blank(1)))
        self.width = min(2 ** int(math.log2(max(fitting, _MIN_WIDTH))), JaxSpec.lanes_per_worker)
        self._reset_batch = jax.jit(jax.vmap(self._reset))
        self._step_batch = jax.jit(self.step)

    def __reduce__(self) -> tuple[Any, ...]:
        return Simulator, (self.name, self.functions, self.actions)

    def step(self, games: Games, actions: Any, max_steps: Any) -> tuple[Games, jax.Array]:
        """For use under `jit`: the games after one action each, and their rewards [B]."""
        with _standard_settings():
            return jax.vmap(self._step, (0, 0, None))(games, actions, max_steps)

    def blank(self, count: int) -> Games:
        """Room for `count` games."""
        return jax.tree.map(lambda leaf: np.zeros((count, *leaf.shape), leaf.dtype), self._game)

    def started(self, seeds: Sequence[int]) -> Games:
        """A new game for each seed, in NumPy."""
        return _in_batches(self._reset_batch, self.width, seed_halves(seeds))

    def stepped(self, games: Games, actions: np.ndarray, max_steps: int) -> tuple[Games, Any]:
        """`step`, in NumPy, for any number of games."""
        limit = np.int32(max_steps)
        return _in_batches(
            lambda *batch: self._step_batch(*batch, limit), self.width, games, actions
        )

    def check_rewards(self, rewards: np.ndarray) -> None:
        require(np.isfinite(rewards).all(), f"{self.name} gave a reward that is NaN or infinite")

    def snapshot(self, game: Games) -> dict[str, np.ndarray]:
        """One game, without its seed, as named arrays."""
        return {name: np.array(part) for name, part in _named(game).items()}

    def restored(self, snapshot: Mapping[str, np.ndarray], seed: int) -> Games:
        """One game, from `snapshot`."""
        wanted = {name: (leaf.shape, leaf.dtype) for name, leaf in _named(self._game).items()}
        require(
            {name: (part.shape, part.dtype) for name, part in snapshot.items()} == wanted,
            f"this saved game is not one of {self.name} as it is now",
        )
        state = [snapshot[f"state{number}"] for number in range(len(self._game.state))]
        rest: dict[str, Any] = {name: snapshot.get(name) for name in Games._fields}
        rest.update(state=state, seed=seed_halves(seed))
        return Games(**rest)

    def state_of(self, leaves: Sequence[Any]) -> Any:
        """One game's state, as its own functions know it."""
        shapes, tree = jax.tree.flatten(self._state)
        return tree.unflatten(  # type: ignore[attr-defined]
            jax.random.wrap_key_data(leaf, dtype=shape.dtype) if _is_key(shape) else leaf
            for leaf, shape in zip(leaves, shapes, strict=True)
        )

    @functools.cached_property
    def sha256(self) -> str:
        """Identifies what the functions compute, with the arrays that they hold."""
        with _standard_settings():
            programs = (
                self._reset.lower(np.zeros(2, np.uint32)),
                self._step.lower(*self._step_arguments()),
            )
        return hashlib.sha256("".join(each.as_text() for each in programs).encode()).hexdigest()

    @functools.cached_property
    def has_luck(self) -> bool:
        """Whether anything that `step` returns depends on its key."""
        game, action, _ = self._step_arguments()

        def step(seed: jax.Array, leaves: list[jax.Array], action: jax.Array) -> Any:
            return self._call_step(self.state_of(leaves), action, _key(seed, 1))

        with _standard_settings():
            jaxpr = jax.make_jaxpr(step)(game.seed, game.state, action).jaxpr
        _, used = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
        return used[0]

    def _step_arguments(self) -> tuple[Any, ...]:
        action = self.actions.array
        return self._game, np.zeros(action.shape, action.dtype), np.int32(1)

    def _state_shapes(self) -> Any:
        """`reset` may give a plain 0 where `step` gives floats, so a leaf takes the wider type."""
        key, action = jax.eval_shape(lambda: _key(np.zeros(2, np.uint32), 0)), self.actions.array
        first, _ = jax.eval_shape(self._call_reset, key)
        later, *_ = jax.eval_shape(
            self._call_step, first, np.zeros(action.shape, action.dtype), key
        )
        shapes = [jax.tree.map(lambda leaf: leaf.shape, state) for state in (first, later)]
        require(
            jax.tree.flatten(shapes[0]) == jax.tree.flatten(shapes[1]),
            f"a state must keep its shapes, but reset gives {shapes[0]} and step {shapes[1]}",
        )

        def wider(one: Any, other: Any) -> jax.ShapeDtypeStruct:
            dtype = one.dtype if _is_key(one) else jnp.result_type(one, other)
            return jax.ShapeDtypeStruct(one.shape, dtype)

        return jax.tree.map(wider, first, later)

    def _call_reset(self, key: jax.Array) -> tuple[Any, ...]:
        return _call("reset", self.functions.reset, (key,), (2,), "(state, observation)")

    def _call_step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        wanted = "(state, observation, reward, terminated), and perhaps truncated"
        return _call("step", self.functions.step, (state, action, key), (4, 5), wanted)

    def _reset_one(self, seed: jax.Array) -> Games:
        state, observation = self._call_reset(_key(seed, 0))
        no = jnp.zeros((), bool)
        leaves, legal = self._leaves(state), self._legal(state)
        return Games(leaves, _one_array(observation), legal, seed, jnp.int32(0), no, no)

    def _step_one(self, game: Games, action: jax.Array, max_steps: Any) -> tuple[Games, jax.Array]:
        steps = game.steps + 1
        state, observation, *numbers = self._call_step(
            self.state_of(game.state), action, _key(game.seed, steps)
        )
        require(
            all(_is_array(x) and jnp.size(x) == 1 for x in numbers),
            "step must give one number for each of reward, terminated and truncated",
        )
        reward, terminated, truncated, *_ = (jnp.reshape(x, ()) for x in (*numbers, False))
        require(
            terminated.dtype == truncated.dtype == bool,
            "step must give bools for terminated and truncated, after the reward",
        )
        after = game._replace(
            state=self._leaves(state),
            observation=_one_array(observation).astype(game.observation.dtype),
            legal=self._legal(state),
            steps=steps,
            terminated=terminated,
            truncated=~terminated & (truncated | (steps >= max_steps)),
        )
        return after, reward.astype(jnp.float32)

    def _leaves(self, state: Any) -> list[jax.Array]:
        return [
            jax.random.key_data(leaf) if _is_key(shape) else jnp.asarray(leaf, shape.dtype)
            for leaf, shape in zip(*map(jax.tree.leaves, (state, self._state)), strict=True)
        ]

    def _legal(self, state: Any) -> jax.Array | None:
        if self.functions.legal is None:
            return None
        require(isinstance(self.actions, Discrete), "continuous actions cannot have `legal`")
        with _blaming("legal"):
            legal = jnp.asarray(self.functions.legal(state), bool)
        require(
            legal.shape == (self.actions.size,),
            f"legal must give one bool for each of {self.actions}, not the shape {legal.shape}",
        )
        return legal


def _key(seed: Any, number: Any) -> jax.Array:
    """Key 0 starts a game, and key t plays its step t, counting from 1."""
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), number)


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") or np.isscalar(value)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _named(game: Games) -> dict[str, Any]:
    parts = game._replace(state=None, seed=None)._asdict()  # type: ignore[arg-type]
    parts |= {f"state{number}": leaf for number, leaf in enumerate(game.state)}
    return {name: part for name, part in parts.items() if part is not None}


def _one_array(observation: Any) -> jax.Array:
    """A dict or tuple of arrays becomes one float32 vector, with a dict's keys in sorted order."""
    if _is_array(observation):
        return jnp.array(observation, jnp.result_type(observation))
    parts = [jnp.ravel(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(observation)]
    require(parts, "an observation must be an array, or a dict or tuple of them")
    return jnp.concatenate(parts)


def _call(
    name: str, function: Any, arguments: tuple[Any, ...], counts: tuple[int, ...], wanted: str
) -> tuple[Any, ...]:
    with _blaming(name):
        results = function(*arguments)
        require(
            isinstance(results, tuple) and len(results) in counts, f"{name} must return {wanted}"
        )
        for leaf in jax.tree.leaves(results):
            jax.typeof(leaf)  # It fails on what is not an array.
    return results


@contextlib.contextmanager
def _blaming(function: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # It may be anyone's code, failing in any way.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"{function} fails under jit: {cause[:300]}") from error


def _in_batches(function: Callable[..., Any], width: int, *arguments: Any) -> Any:
    """Apply a compiled function of `width` rows to any number. Copies fill the last batch."""
    count, parts = len(arguments[-1]), []
    for first in range(0, count, width):
        rows = np.minimum(np.arange(first, first + width), count - 1)
        with _standard_settings():
            parts.append(function(*take(arguments, rows)))
    return jax.tree.map(lambda *column: np.concatenate(column)[:count], *parts)
