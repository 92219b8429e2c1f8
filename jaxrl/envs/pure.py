"""Environments made of pure JAX functions. Importing this does not load JAX."""

import abc
import dataclasses
import json
import struct
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import xxhash

from jaxrl.envs.naming import env_spec
from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.envs.spec import EnvSpec
from jaxrl.errors import InputError, prefixed, require
from jaxrl.lanes import Lanes
from jaxrl.settings import as_text, check_range, from_plain, to_plain, unstored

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
    options: dict[str, Any] = dataclasses.field(default_factory=dict, hash=False)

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

    @property
    def rules(self) -> str:
        changes = (f"{name} {as_text(value)}" for name, value in self.options.items())
        return ", ".join([super().rules, *changes])

    def episode_seed(self, seed: int, index: int) -> int:
        # The default takes as long as a short episode does here.
        return xxhash.xxh3_64_intdigest(struct.pack("<QQ", seed, index)) >> 1


@dataclasses.dataclass(frozen=True, eq=False)
class _Code:
    """The part of a `FunctionsSpec` that no file holds."""

    simulators: dict[frozenset[Any], "Simulator"]  # Those made so far, by their options.
    factory: Callable[..., Any] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class FunctionsSpec(JaxSpec):
    """Anyone's `reset` and `step`, from `from_functions`.

    Its options are `max_steps`, and the keywords of any function that it was named by.
    """

    family: ClassVar[str] = "jax"

    code: Any = unstored()  # noqa: RUF009  # A `_Code`.

    def made_by(self, factory: Callable[..., Any], options: Mapping[str, Any]) -> Self:
        """Remember how to make it again, with these options or others."""
        own = _keywords_as_json(options)
        code = _Code({frozenset(own.items()): self.simulator()}, factory)
        return dataclasses.replace(self, options=own, code=code)

    def simulator(self) -> "Simulator":
        if self.code is None:
            raise InputError(
                f"{self.id} is made of your own functions, and no file holds code; name it again "
                "with --env FILE.py:FUNCTION"
            )
        if (
            key := frozenset((name, str(text)) for name, text in self.options.items())
        ) not in self.code.simulators:
            self.code.simulators[key] = self._made_with(self.options).simulator()
        return self.code.simulators[key]

    def fingerprint(self) -> str:
        return self.simulator().sha256

    def with_options(self, options: Mapping[str, Any]) -> Self:
        spec, own = self, self.options | _keywords_as_json(options)
        if own != self.options:
            self.simulator()  # A stored spec has no function to call.
            spec = self._made_with(own)
            if self.max_steps != self._made_with(self.options).max_steps:
                options = {"max_steps": self.max_steps, **options}
        max_steps = checked_option("max_steps", options.get("max_steps", spec.max_steps), int)
        return dataclasses.replace(spec, max_steps=max_steps)

    def _made_with(self, options: Mapping[str, str]) -> Self:
        require(
            self.code.factory,
            f"{self.id} has no option {', '.join(options)}; for options other than max_steps, "
            "name a function that takes them and returns the environment",
        )
        try:
            keywords = {name: json.loads(text) for name, text in options.items()}
        except (TypeError, ValueError):
            raise InputError(f"the stored options of {self.id} are damaged") from None
        spec = env_spec(self.code.factory, **keywords)
        assert isinstance(spec, type(self))
        return spec


def _keywords_as_json(options: Mapping[str, Any]) -> dict[str, str]:
    """As text, since a stored 1.0 is read back as 1, and the function may tell them apart."""
    return {name: json.dumps(to_plain(options[name])) for name in options if name != "max_steps"}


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
        code=_Code({frozenset(): simulator}),
    )
