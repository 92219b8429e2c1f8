"""Environments made of pure JAX functions. Importing this does not load JAX."""

import abc
import dataclasses
import struct
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import xxhash

from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.envs.spec import EnvSpec
from jaxrl.errors import InputError, prefixed, require, unknown
from jaxrl.lanes import Lanes
from jaxrl.settings import check_range, from_plain, to_plain, unstored

if TYPE_CHECKING:
    from jaxrl.envs.pure_simulator import Simulator

_MAX_STEPS = 10**9  # Steps are counted in 32 bits.


@dataclasses.dataclass(frozen=True, kw_only=True)
class JaxSpec(EnvSpec):
    """What the JAX families share. Each says where its functions come from."""

    lanes_per_worker: ClassVar[int] = 256

    id: str
    observation: ArraySpec
    actions: Discrete | Box
    max_steps: int

    def __post_init__(self) -> None:
        check_range("max_steps", self.max_steps, least=1, most=_MAX_STEPS)

    @abc.abstractmethod
    def simulator(self) -> "Simulator":
        """The environment's functions, ready to play many games at once."""

    def open(self, num_lanes: int, *, threads: int = 1, backend: str = "auto") -> Lanes:
        from jaxrl.envs.pure_lanes import JaxLanes

        return JaxLanes(self.simulator(), num_lanes, self.max_steps)

    @property
    def has_luck(self) -> bool:
        return self.simulator().has_luck

    def episode_seed(self, seed: int, index: int) -> int:
        # The default takes as long as a short episode does here.
        return xxhash.xxh3_64_intdigest(struct.pack("<QQ", seed, index)) >> 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class FunctionsSpec(JaxSpec):
    """Anyone's `reset` and `step`, from `from_functions`. Its one option is `max_steps`."""

    family: ClassVar[str] = "jax"

    functions: Any = unstored()  # noqa: RUF009  # A `Simulator`.

    def simulator(self) -> "Simulator":
        if self.functions is None:
            raise InputError(
                f"{self.id} is made of your own functions, and no file holds code; name it again "
                "with --env FILE.py:FUNCTION"
            )
        return self.functions

    def fingerprint(self) -> str:
        return self.simulator().sha256

    def with_options(self, options: Mapping[str, Any]) -> Self:
        for name in options.keys() - {"max_steps"}:
            raise unknown(f"option of {self.id}", name, ["max_steps"])
        max_steps = checked_option("max_steps", options.get("max_steps", self.max_steps), int)
        return dataclasses.replace(self, max_steps=max_steps)


def checked_option(name: str, value: Any, kind: Any) -> Any:
    with prefixed(name):
        return from_plain(kind, to_plain(value))


def from_functions(
    reset: Callable[..., Any],
    step: Callable[..., Any],
    *,
    actions: int | Discrete | Box,
    max_steps: int,
    name: str = "jax-env",
    legal: Callable[[Any], Any] | None = None,
    render: Callable[[Any], Any] | None = None,
) -> EnvSpec:
    """An environment from pure JAX functions of one game, which jaxrl batches and compiles.

    Args:
        reset: `reset(key)` returns (state, observation). A state is any pytree of arrays.
        step: `step(state, action, key)` returns (state, observation, reward, terminated), and
            perhaps truncated. It must not restart a game that has ended. All its luck must come
            from `key`, or every branch of a state would meet the same.
        actions: How many there are, or a `Box` of continuous ones.
        max_steps: An episode is truncated after this many steps.
        name: What results call it.
        legal: `legal(state)` gives bool [A]. Agents choose only among these.
        render: `render(state)` gives uint8 [H, W, 3] from a state of NumPy arrays, for videos. By
            default the observation is drawn.

    Returns:
        A spec, to give as `env` or to return from the function that `--env` names.

    Example:
        >>> import jax, jaxrl.envs
        >>> def reset(key):
        ...     position = jax.random.uniform(key, (1,))
        ...     return position, position
        >>> def step(position, action, key):
        ...     position += 0.2 * action - 0.1
        ...     return position, position, -1.0, position[0] > 1
        >>> jaxrl.envs.from_functions(reset, step, actions=2, max_steps=50).observation
        ArraySpec(shape=(1,), dtype='float32')
    """
    from jaxrl.envs.pure_simulator import Functions, Simulator

    if not isinstance(actions, Discrete | Box):
        actions = Discrete(checked_option("actions", actions, int))
    require(actions.size >= 1, f"{name} needs at least one action")
    require(isinstance(name, str) and name.strip(), "an environment's name must be some text")
    simulator = Simulator(name, Functions(reset, step, legal, render), actions)
    return FunctionsSpec(
        id=name,
        observation=simulator.observation,
        actions=actions,
        max_steps=checked_option("max_steps", max_steps, int),
        functions=simulator,
    )
