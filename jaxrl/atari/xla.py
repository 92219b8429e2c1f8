"""A `VectorEnv` inside compiled code, as EnvPool's XLA interface has it."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl import native
from jaxrl.atari.records import RECORD
from jaxrl.callback import call_host, refuse_copies
from jaxrl.errors import require
from jaxrl.planes import Parcel, Sender, stacked, stored

if TYPE_CHECKING:
    from jaxrl.atari.vector import VectorEnv

_TARGET = "jaxrl_atari_vector"
_WORDS = RECORD.itemsize // 4  # A record, seen as int32.


class Handle(NamedTuple):
    """The device's side. It is not a state: the games go on, whichever handle is used."""

    slots: jax.Array  # Its frames, as `jaxrl.planes` has them. A CPU needs none.
    version: jax.Array  # int32 []. It orders the steps, and lets the host tell an old handle.
    actions: jax.Array  # int32 [N], from `send`.


Timestep = tuple[jax.Array, jax.Array, jax.Array, jax.Array, dict[str, jax.Array]]
Function = Callable[..., Any]


def interface(envs: "VectorEnv") -> tuple[Handle, Function, Function, Function]:
    """A handle, `recv`, `send` and `step`."""
    route = Direct(envs) if is_direct(envs) else ByCallback(envs)

    @jax.jit
    def recv(handle: Handle) -> tuple[Handle, Timestep]:
        handle, observations, records = route.step(handle)

        def field(name: str) -> jax.Array:
            return records[:, RECORD.fields[name][1] // 4]  # type: ignore[index]

        points = field("points").astype(jnp.float32)
        info = {
            "reward": points,
            "lives": field("lives"),
            "terminated": field("game_over"),
            "elapsed_step": field("steps"),
            "env_id": jnp.arange(envs.num_envs, dtype=jnp.int32),
        }
        rewards = jnp.sign(points) if envs.reward_clip else points
        flags = field("terminated") != 0, field("truncated") != 0
        return handle, (observations, rewards, *flags, info)

    def send(handle: Handle, action: Any, env_id: Any = None) -> Handle:
        action = jnp.asarray(action)
        require(
            action.shape == handle.actions.shape and jnp.issubdtype(action.dtype, jnp.integer),
            f"give {envs.num_envs} integer actions, got {action.dtype} {list(action.shape)}",
        )
        if env_id is not None:
            require(np.shape(env_id) == action.shape, "every game takes part in every step")
            action = jnp.full_like(handle.actions, -1).at[env_id].set(action)
        return handle._replace(actions=action.astype(jnp.int32))

    def step(handle: Handle, action: Any, env_id: Any = None) -> tuple[Handle, Timestep]:
        return recv(send(handle, action, env_id))

    slots = jnp.zeros(route.slots_shape, jnp.uint8)
    return Handle(slots, jnp.int32(0), jnp.zeros(envs.num_envs, jnp.int32)), recv, send, step


def is_direct(envs: "VectorEnv") -> bool:
    """Whether all compiled code runs on one CPU device, and can call the console itself."""
    return envs._native is not None and [each.platform for each in jax.devices()] == ["cpu"]


class Direct:
    """The threads that play the games write their observations into XLA's arrays."""

    slots_shape = (0,)

    def __init__(self, envs: "VectorEnv") -> None:
        _register_target()
        self._envs = envs

    def step(self, handle: Handle) -> tuple[Handle, jax.Array, jax.Array]:
        results = (
            jax.ShapeDtypeStruct(self._envs._lanes.observations.shape, jnp.uint8),
            jax.ShapeDtypeStruct((self._envs.num_envs, _WORDS), jnp.int32),
        )
        call = jax.ffi.ffi_call(_TARGET, results, has_side_effect=True)
        key = np.int64(self._envs._native.key)
        unbatched = jax.custom_batching.custom_vmap(lambda request: call(request, key=key))
        unbatched.def_vmap(refuse_copies)
        observations, records = unbatched(jnp.append(handle.actions, handle.version))
        return handle._replace(version=records[0, -1]), observations, records


class ByCallback:
    """Only actions, new frames and a few numbers cross between the host and the device."""

    def __init__(self, envs: "VectorEnv") -> None:
        self._envs, self._version = envs, 0
        self._sender = Sender(envs._lanes.observations.shape, envs._lanes.new_planes or 1)
        self.slots_shape = self._sender.slots.shape

    def step(self, handle: Handle) -> tuple[Handle, jax.Array, jax.Array]:
        sender, games = self._sender, self._envs.num_envs

        def fetch(slots: jax.Array, function: Function, request: jax.Array, more: int) -> Any:
            results = (
                jax.ShapeDtypeStruct((sender.parcel_size, *self.slots_shape[1:]), jnp.uint8),
                jax.ShapeDtypeStruct((2 + sender.parcel_size + more,), jnp.int32),
            )
            planes, numbers = call_host(function, results, request)
            (version, has_more), places, rest = jnp.split(numbers, [2, 2 + sender.parcel_size])
            return (stored(slots, Parcel(planes, places)), version, has_more != 0), rest  # type: ignore[arg-type]

        request = jnp.append(handle.actions, handle.version)
        first, rest = fetch(handle.slots, self._play, request, sender.sources.size + games * _WORDS)
        slots, version, _ = jax.lax.while_loop(
            lambda sent: sent[2], lambda sent: fetch(sent[0], self._send_more, sent[1], 0)[0], first
        )
        sources, records = (part.reshape(games, -1) for part in jnp.split(rest, [len(slots)]))
        return Handle(slots, version, handle.actions), stacked(slots, sources), records

    def _play(self, request: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        envs = self._envs
        envs._play(request[:-1])
        parcel = self._sender.take(envs._lanes.observations, resend=request[-1] != self._version)
        self._version = (self._version + 1) % 2**31
        return self._reply(parcel, self._sender.sources, envs._records.view(np.int32))

    def _send_more(self, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._reply(self._sender.next_parcel())

    def _reply(self, parcel: Parcel, *more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        status = np.array([self._version, self._sender.has_more], np.int32)
        return parcel.planes, np.concatenate([status, parcel.places, *more], axis=None)


@functools.cache
def _register_target() -> None:
    jax.ffi.register_ffi_target(_TARGET, native.extension().vector_handler(), platform="cpu")
