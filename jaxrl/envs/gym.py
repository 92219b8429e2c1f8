"""Gymnasium as a family of environments: any registered id, or a function that makes one."""

import contextlib
import dataclasses
import functools
import importlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import gymnasium

from jaxrl.envs import gym_facts, gym_making, gym_registry, gym_spaces
from jaxrl.envs.gym_features import FeatureLanes, Features
from jaxrl.envs.gym_games import OTHER_SEEDS
from jaxrl.envs.gym_trial import Trial, play_trial
from jaxrl.envs.gym_workers import SpreadLanes
from jaxrl.envs.mujoco_robots import ROBOTS
from jaxrl.envs.options import with_values
from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.envs.spec import EnvSpec, FailureRule
from jaxrl.errors import InputError, prefixed, require
from jaxrl.lanes import Lanes
from jaxrl.seeds import derive_seed
from jaxrl.settings import as_text, check_settings, setting, unstored

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode

_STEPS_WITHOUT_LIMIT = 100_000
_FEATURES = [field.name for field in dataclasses.fields(Features)]
_SETTINGS = ["max_steps", "reuse", *gym_facts.SCALES]
_OPTIONS = [*_SETTINGS, *_FEATURES, "max_episode_steps", "env_kwargs"]
_VARIED_SCALES = (0.5, 0.75, 1.25, 1.5)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GymSpec(EnvSpec):
    """A Gymnasium environment. Its options are its own keywords, and those in the manual."""

    family: ClassVar[str] = "gymnasium"
    acts_greedily: ClassVar[bool] = True
    plain_backend: ClassVar[str] = "gymnasium"

    id: str
    retired_id: str = ""  # The id that this one stands in for.
    from_function: bool = False  # If so, `id` is only the function's name.
    # For the environment's constructor. Each is JSON, which keeps 1.0 apart from 1, and infinity.
    keywords: dict[str, str] = dataclasses.field(default_factory=dict, hash=False)
    features: Features = Features()  # noqa: RUF009  # It is frozen.
    max_steps: int = setting(1, "Episodes are cut off here, sooner or later than usual.", least=1)
    max_episode_steps: int | None = setting(None, "The environment's own time limit.", least=1)
    reuse: bool = setting(False, "Reset an environment, rather than make one for each episode.")
    mass_scale: float = setting(1.0, "Multiplies every mass.", above=0)
    friction_scale: float = setting(1.0, "Multiplies the friction of contacts.", least=0)
    gravity_scale: float = setting(1.0, "Multiplies gravity.", least=0)

    # These are found by making the environment.
    raw_observation: ArraySpec = ArraySpec((1,))  # noqa: RUF009  # Before the features.
    actions: Discrete | Box = Discrete(0)  # noqa: RUF009
    simulator: str = ""  # Its module, if it is one of Gymnasium's own.
    wrapped: bool = False  # Whether it has wrappers that may change it.

    function: Callable[..., Any] | None = unstored()  # noqa: RUF009
    entry: Any = dataclasses.field(  # Gymnasium's, for processes that have not registered it.
        default=None, repr=False, compare=False, metadata={"stored": False}
    )

    def __post_init__(self) -> None:
        check_settings(self)
        self.features.observation(self.raw_observation)
        for name, text in self.keywords.items():
            try:
                json.loads(text)
            except ValueError:
                raise InputError(f"the keyword {name} is not JSON: {text[:40]}") from None

    @classmethod
    def named(cls, name: str, options: Mapping[str, Any]) -> Self:
        found = gym_registry.find(name)
        return cls(id=found.id, retired_id=found.retired_id)._changed(options, is_new=True)

    @classmethod
    def from_factory(cls, function: Callable[..., Any], options: Mapping[str, Any]) -> EnvSpec:
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        spec = cls(id=name, from_function=True, function=function)
        try:
            return spec._changed(options, is_new=True)
        except _OtherFamily as other:
            rest = {name: value for name, value in options.items() if name in _OPTIONS}
            return other.spec.with_options(rest) if rest else other.spec

    @property
    def facts(self) -> gym_facts.Facts:
        return gym_facts.facts(self.simulator)

    @property
    def observation(self) -> ArraySpec:
        return self.features.observation(self.raw_observation)

    @property
    def time_limit(self) -> int:
        """The length of an episode in the environment as it comes."""
        return self.max_episode_steps or _STEPS_WITHOUT_LIMIT

    def open(self, num_lanes: int, *, threads: int = 1, backend: str = "auto") -> Lanes:
        lanes = None
        if self.choose_backend(backend) == "mujoco":
            lanes = self._open_quick_path(num_lanes, threads)
            require(
                lanes is not None or backend == "auto",
                f"this version of Gymnasium has changed {self.id}; use --backend gymnasium",
            )
        if lanes is None:
            lanes = SpreadLanes(self, num_lanes, threads)
        limits = {"time_limit": self.time_limit, "max_steps": self.max_steps}
        return FeatureLanes(lanes, self.features, **limits)

    def choose_backend(self, choice: str) -> str:
        is_quick = self._is_known and self.simulator in ROBOTS and "xml_file" not in self.keywords
        offered = ["mujoco", "gymnasium"] if is_quick else ["gymnasium"]
        require(
            choice in ("auto", *offered),
            f"{self.id} cannot be played on {choice}; its backend is {' or '.join(offered)}",
        )
        return offered[0] if choice == "auto" else choice

    def make(self) -> gymnasium.Env:
        """One environment, without the features. Its own time limit is no less than `max_steps`."""
        env = self._construct()
        found = gym_spaces.observation_spec(env.observation_space)
        require(
            (found, gym_spaces.action_spec(env.action_space))
            == (self.raw_observation, self.actions),
            f"{self.id} no longer has the observations and actions that were stored for it",
        )
        require(
            gym_facts.simulator_name(env.unwrapped) == self.simulator
            and gym_making.is_wrapped(env) == self.wrapped,
            f"{self.id} is no longer the environment that was stored; name it anew with --env",
        )
        if self._scales:
            self._check_scales()
            gym_facts.scale_physics(env.unwrapped, self._scales)
        limits = gym_making.time_limits(env)
        shortest = min((limit._max_episode_steps for limit in limits), default=self.max_steps)
        if self.max_steps > shortest:
            # In proportion, because a limit beneath a frame skip counts shorter steps than ours.
            for limit in limits:
                limit._max_episode_steps = limit._max_episode_steps * self.max_steps // shortest
        return env

    def with_options(self, options: Mapping[str, Any]) -> Self:
        return self._changed(options, is_new=False)

    def in_place_of(self, own: EnvSpec) -> EnvSpec:
        if not isinstance(own, GymSpec):
            return self
        spec = self
        if (self.id, self.from_function) == (own.id, False):
            kept = {name: getattr(own, name) for name in ("max_episode_steps", "max_steps")}
            kept["env_kwargs"] = own._arguments | self._arguments
            spec = self.with_options(kept | own._scales | self._scales)
        if spec.observation == own.observation:  # Such as a function that adds the features itself.
            return spec
        return dataclasses.replace(spec, features=own.features)

    def fingerprint(self) -> str:
        """The physics engine's version. Gymnasium itself gives an id a new number if it changes."""
        self._creator()
        engine = gym_registry.SIMULATORS.get(self.facts.package)
        found = [f"{engine} {importlib.import_module(engine).__version__}"] if engine else []
        return ", ".join(found if self._is_known else [*found, self.trial.digest])

    def packages(self, backend: str) -> Sequence[str]:
        has_engine = self.facts.package in gym_registry.SIMULATORS
        return ["gymnasium", self.facts.package] if has_engine else ["gymnasium"]

    def episode_seed(self, seed: int, index: int) -> int:
        return index if seed == 0 else OTHER_SEEDS + (derive_seed(seed) + index) % OTHER_SEEDS

    @property
    def has_luck(self) -> bool:
        if self._is_known and self.facts.package == "toy_text":
            with contextlib.closing(self.make()) as env:
                return gym_facts.may_have_luck(env.unwrapped)
        return self.wrapped or self.facts.has_luck

    @property
    def repeats(self) -> bool:
        return self._is_known or self.trial.repeats

    def failure_rule(self) -> FailureRule | None:
        return self.facts.failure

    def chance_score(self) -> float | None:
        if not self._is_known or self.keywords or self._scales:
            return None
        is_whole = self.max_steps == gymnasium.spec(self.id).max_episode_steps
        return gym_facts.chance_score(self.id) if is_whole else None

    def variations(self) -> Mapping[str, Sequence[Any]]:
        return {
            name: [getattr(self, name) * factor for factor in (1.0, *_VARIED_SCALES)]
            for name in self.facts.scales
            if getattr(self, name)
        }

    @property
    def action_names(self) -> Sequence[str]:
        is_continuous = isinstance(self.actions, Box)
        names: Sequence[str] = (
            self.facts.continuous_actions if is_continuous else self.facts.actions
        )
        if self.facts.package == "mujoco":
            from jaxrl.envs.mujoco_model import actuator_names

            with contextlib.closing(self.make()) as env:
                names = actuator_names(env.unwrapped.model)  # type: ignore[attr-defined]
        return names if len(names) == self.actions.size else super().action_names

    @property
    def observation_names(self) -> Sequence[str]:
        """A name for each entry of an observation that is a vector, and none for a picture."""
        size, *other_sizes = self.raw_observation.shape
        if other_sizes:
            return ()
        with contextlib.closing(self.make()) as env:
            space, names = env.observation_space, list(self.facts.observations)
            if self.facts.package == "mujoco":
                from jaxrl.envs.mujoco_model import observation_names

                names = observation_names(env.unwrapped, size)
            if space != env.unwrapped.observation_space or len(names) != size:
                is_dict = isinstance(space, gymnasium.spaces.Dict)
                names = gym_spaces.part_names(space, "" if is_dict else "observation")
        return self.features.names(names)

    @property
    def rules(self) -> str:
        changes = [
            f"{name} {as_text(value)}" for name, value in (self._arguments | self._scales).items()
        ]
        return ", ".join([super().rules, *changes])

    def notices(self, backend: str) -> Sequence[str]:
        found = []
        if self.retired_id:
            found.append(
                f"{self.retired_id} no longer exists, so {self.id} is played in its place. Scores "
                "may differ from those published."
            )
        if not self.repeats:
            found.append(
                f"{self.id} does not repeat from its seed, so its episodes cannot be replayed or "
                "cloned. To mend that, draw all its randomness from self.np_random."
            )
        return found

    def doubts(self, episode: "Episode") -> Sequence[str]:
        if (
            self.max_episode_steps is None
            and episode.length >= _STEPS_WITHOUT_LIMIT == self.max_steps
        ):
            return [
                f"The environment has no time limit, and {{episodes}} had not ended after "
                f"{self.max_steps:,} steps. Set one with --env-option max_episode_steps=N."
            ]
        return ()

    @property
    def _is_known(self) -> bool:
        return bool(self.simulator) and not self.wrapped and not self.from_function

    @functools.cached_property
    def trial(self) -> Trial:
        return play_trial(self)

    @property
    def _arguments(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in self.keywords.items()}

    @property
    def _scales(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in gym_facts.SCALES if getattr(self, name) != 1}

    def _open_quick_path(self, num_lanes: int, threads: int) -> Lanes | None:
        """None if the installed Gymnasium's robot is not the one that we know."""
        self._creator()  # It says what to install.
        from jaxrl.envs.mujoco_lanes import RobotLanes

        with contextlib.suppress(AttributeError), contextlib.ExitStack() as closing:
            lanes = closing.enter_context(RobotLanes(self, num_lanes, threads))
            if lanes.equals_gymnasium():
                closing.pop_all()
                return lanes
        return None

    def _check_scales(self) -> None:
        for name in self._scales:
            offered = " or ".join(self.facts.scales)
            hint = f"it takes {offered}" if offered else "use one of its own keywords"
            require(name in self.facts.scales, f"{self.id} has no {name}; {hint}")

    def _creator(self) -> Callable[..., Any]:
        """The user's function, or the class behind the id."""
        if self.entry is not None:
            gymnasium.registry.setdefault(self.entry.id, self.entry)
        if not self.from_function:
            return gym_registry.creator(gym_registry.registered(self.id))
        if self.function is None:
            raise InputError(
                f"the environment was made by the function {self.id}, and no file holds code; "
                f"name it with --env FILE.py:{self.id}"
            )
        return self.function

    def _construct(self) -> Any:
        with gym_making.running(f"making {self.id}"):
            creator = self._creator()
            if self.from_function:
                env = creator(**self._arguments)
            else:
                entry = gym_registry.registered(self.id)
                entry = dataclasses.replace(entry, kwargs=entry.kwargs | self._arguments)
                env = gym_registry.make(entry)
        if isinstance(env, EnvSpec):
            raise _OtherFamily(env)
        with prefixed(self.id):
            gym_making.check_env(env)
        return env

    def _changed(self, options: Mapping[str, Any], *, is_new: bool) -> Self:
        keywords = {name: value for name, value in options.items() if name not in _OPTIONS}
        explicit = options.get("env_kwargs") or {}
        require(isinstance(explicit, Mapping), "env_kwargs must be names with their values")
        keywords |= explicit
        spec = self
        if keywords:
            with gym_making.running(f"making {self.id}"), prefixed(self.id):
                texts = gym_making.keywords_as_text(self._creator(), keywords, _OPTIONS)
            spec = dataclasses.replace(self, keywords=self.keywords | texts)
        if is_new or spec.keywords != self.keywords:
            spec = spec._described(is_new=is_new)

        def among(names: Sequence[str]) -> dict[str, Any]:
            return {name: options[name] for name in names if name in options}

        if "max_episode_steps" in options:
            spec = with_values(spec, among(["max_episode_steps"]))
            spec = dataclasses.replace(spec, max_steps=spec.time_limit)
        spec = with_values(spec, among(_SETTINGS))
        spec._check_scales()
        return dataclasses.replace(spec, features=with_values(spec.features, among(_FEATURES)))

    def _described(self, *, is_new: bool) -> Self:
        """With all that is found by making the environment and taking a step in it."""
        with contextlib.closing(self._construct()) as env, prefixed(self.id):
            simulator, wrapped = gym_facts.simulator_name(env.unwrapped), gym_making.is_wrapped(env)
            spec = dataclasses.replace(
                self,
                raw_observation=gym_spaces.observation_spec(env.observation_space),
                actions=gym_spaces.action_spec(env.action_space),
                simulator=simulator,
                wrapped=wrapped,
                entry=gym_registry.portable_entry(env),
            )
            with gym_making.running("its first step"):
                env.reset(seed=0)
                env.action_space.seed(0)
                _, _, _, _, _ = env.step(env.action_space.sample())
            limit = min((x._max_episode_steps for x in gym_making.time_limits(env)), default=None)
        if is_new:
            spec = dataclasses.replace(spec, reuse=spec.facts.reusable and not wrapped)
        if is_new or self.from_function:  # Its keywords may set the limit.
            spec = dataclasses.replace(
                spec, max_episode_steps=limit, max_steps=limit or _STEPS_WITHOUT_LIMIT
            )
        return spec


class _OtherFamily(InputError):
    """The user's function gave a spec of its own, as it does for a JAX environment."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__("the function must return the same kind of environment each time")
        self.spec = spec
