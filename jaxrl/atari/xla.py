"""A `VectorEnv` inside compiled code, as EnvPool's XLA interface has it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.atari.callback import call_host
from jaxrl.errors import require
from jaxrl.planes import Sender, Update, updated

if TYPE_CHECKING:
    from jaxrl.atari.vector import VectorEnv

_NUM_RESULTS = 6  # For each game: the fields of `Outcome`, its lives and its steps.


class Handle(NamedTuple):
    """The device's side. It is not a state: the games go on, whichever handle is used."""

    observations: jax.Array  # uint8 [N, C, H, W], as of `version`.
    version: jax.Array  # int32 []. It counts steps, so the host can tell an old handle.
    actions: jax.Array  # int32 [N], from `send`.


Timestep = tuple[jax.Array, jax.Array, jax.Array, jax.Array, dict[str, jax.Array]]


class Link:
    """Only actions, new frames and a few numbers cross between the host and the device."""

    def __init__(self, envs: "VectorEnv") -> None:
        self._envs, self._stacks, self._version = envs, envs._lanes.observations, 0
        recipe = envs.rules.recipe
        new_planes = recipe.picture_shape[0] + (recipe.time_limit is not None)
        self._sender = Sender(self._stacks.shape, new_planes)
        self._no_update = Update(
            np.zeros(self._sender.planes_shape, np.uint8),
            np.zeros(self._sender.sources_shape, np.int32),
        )

    def functions(
        self,
    ) -> tuple[Handle, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        """A handle, `recv`, `send` and `step`."""
        actions = jnp.zeros(len(self._stacks), jnp.int32)
        handle = Handle(jnp.zeros(self._stacks.shape, jnp.uint8), jnp.int32(0), actions)
        recv = jax.jit(self._recv)

        def step(handle: Handle, action: Any, env_id: Any = None) -> tuple[Handle, Timestep]:
            return recv(self._send(handle, action, env_id))

        return handle, recv, self._send, step

    def _send(self, handle: Handle, action: Any, env_id: Any = None) -> Handle:
        action = jnp.asarray(action)
        require(
            action.shape == handle.actions.shape and jnp.issubdtype(action.dtype, jnp.integer),
            f"give {len(self._stacks)} integer actions, got {action.dtype} {list(action.shape)}",
        )
        if env_id is not None:
            require(np.shape(env_id) == action.shape, "every game takes part in every step")
            action = jnp.full_like(handle.actions, -1).at[env_id].set(action)
        return handle._replace(actions=action.astype(jnp.int32))

    def _recv(self, handle: Handle) -> tuple[Handle, Timestep]:
        count, depth = self._sender.sources_shape
        shapes = (
            jax.ShapeDtypeStruct(self._sender.planes_shape, jnp.uint8),
            jax.ShapeDtypeStruct((2 + count * (depth + _NUM_RESULTS),), jnp.int32),
        )
        request = jnp.append(handle.actions, handle.version)
        planes, numbers = call_host(self._step_on_host, shapes, request)
        (version, is_enough), sources, results = jnp.split(numbers, [2, 2 + count * depth])
        whole = jax.ShapeDtypeStruct(self._stacks.shape, jnp.uint8)
        observations = jax.lax.cond(
            is_enough,
            lambda: updated(handle.observations, Update(planes, sources.reshape(count, depth))),
            lambda: call_host(lambda _: [self._stacks], [whole], version)[0],
        )
        points, game_over, terminated, truncated, lives, steps = results.reshape(-1, count)
        points = points.astype(jnp.float32)
        info = {
            "reward": points,
            "lives": lives,
            "terminated": game_over,
            "elapsed_step": steps,
            "env_id": jnp.arange(count, dtype=jnp.int32),
        }
        rewards = jnp.sign(points) if self._envs.reward_clip else points
        timestep = observations, rewards, terminated != 0, truncated != 0, info
        return Handle(observations, version, handle.actions), timestep

    def _step_on_host(self, request: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        envs = self._envs
        outcome = envs._play(request[:-1])
        update = self._sender.update(self._stacks)
        is_enough = update is not None and request[-1] == self._version
        self._version = (self._version + 1) % 2**31
        planes, sources = update or self._no_update
        numbers = [self._version, is_enough], sources, *outcome, envs._lanes._lives(), envs._steps
        return planes, np.concatenate(numbers, axis=None, dtype=np.int32, casting="unsafe")
