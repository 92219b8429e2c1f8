"""Gymnasium as a family of environments: any registered id, or a function that makes one."""

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from jaxrl.envs import gym_facts, gym_keywords, gym_making, gym_names, gym_registry
from jaxrl.envs.gym_features import FeatureLanes, Features
from jaxrl.envs.gym_games import OTHER_SEEDS
from jaxrl.envs.gym_making import STEPS_WITHOUT_LIMIT
from jaxrl.envs.gym_trial import Trial, play_trial
from jaxrl.envs.gym_workers import SpreadLanes
from jaxrl.envs.mujoco_robots import ROBOTS
from jaxrl.envs.options import with_values
from jaxrl.envs.pure import FunctionsSpec
from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.envs.spec import EnvSpec, FailureRule
from jaxrl.errors import prefixed, require
from jaxrl.lanes import Lanes
from jaxrl.seeds import derive_seed
from jaxrl.settings import as_text, check_settings, setting, unstored

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode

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
    from_function: bool = False  # If so, `id` is its name, and any id that it made in brackets.
    # For the environment's constructor, each as a Python literal.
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
        for text in self.keywords.values():
            gym_keywords.from_literal(text)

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
        except gym_making.OtherFamily as other:
            rest = {name: value for name, value in options.items() if name in _OPTIONS}
            made = other.spec.with_options(rest) if rest else other.spec
            return made.made_by(function, options) if isinstance(made, FunctionsSpec) else made

    @property
    def facts(self) -> gym_facts.Facts:
        return gym_facts.facts(self.simulator)

    @property
    def lanes_per_worker(self) -> int:  # type: ignore[override]
        """More lanes share the cost of a call of the network, but a user's own may be large."""
        return 64 if self.simulator else 32

    @property
    def observation(self) -> ArraySpec:
        return self.features.observation(self.raw_observation)

    @property
    def time_limit(self) -> int:
        """The length of an episode in the environment as it comes."""
        return self.max_episode_steps or STEPS_WITHOUT_LIMIT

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

    def with_options(self, options: Mapping[str, Any]) -> Self:
        return self._changed(options, is_new=False)

    def in_place_of(self, own: EnvSpec) -> EnvSpec:
        if not isinstance(own, GymSpec):
            return self
        spec = self
        if (self.id, self.from_function) == (own.id, False):
            kept = {name: getattr(own, name) for name in ("max_episode_steps", "max_steps")}
            kept["env_kwargs"] = own.arguments | self.arguments
            spec = self.with_options(kept | own.scales | self.scales)
        if spec.observation == own.observation:  # Such as a function that adds the features itself.
            return spec
        return dataclasses.replace(spec, features=own.features)

    def fingerprint(self) -> str:
        """The physics engine's version. Gymnasium itself gives an id a new number if it changes."""
        gym_making.creator(self)
        engine = gym_registry.SIMULATORS.get(self.facts.package)
        found = [f"{engine} {importlib.import_module(engine).__version__}"] if engine else []
        return ", ".join(found if self._is_known else [*found, self.trial.digest])

    def packages(self, backend: str) -> Sequence[str]:
        has_engine = self.facts.package in gym_registry.SIMULATORS
        return ["gymnasium", self.facts.package] if has_engine else ["gymnasium"]

    def episode_seed(self, seed: int, index: int) -> int:
        return index if seed == 0 else OTHER_SEEDS + (derive_seed(seed) + index) % OTHER_SEEDS

    @functools.cached_property
    def has_luck(self) -> bool:
        if self._is_known and self.facts.package == "toy_text":
            with contextlib.closing(gym_making.make(self)) as env:
                return gym_facts.may_have_luck(env.unwrapped)
        return self.wrapped or self.facts.has_luck

    @property
    def repeats(self) -> bool:
        return self._is_known or self.trial.repeats

    def failure_rule(self) -> FailureRule | None:
        return self.facts.failure

    def chance_score(self) -> float | None:
        if not self._is_known or self.keywords or self.scales:
            return None
        is_whole = (
            self.max_steps == (self.entry or gym_registry.registered(self.id)).max_episode_steps
        )
        return gym_facts.chance_score(self.id) if is_whole else None

    def variations(self) -> Mapping[str, Sequence[Any]]:
        return {
            name: [getattr(self, name) * factor for factor in (1.0, *_VARIED_SCALES)]
            for name in self.facts.scales
            if getattr(self, name)
        }

    @property
    def action_names(self) -> Sequence[str]:
        names = gym_names.action_names(self)
        return names if len(names) == self.actions.size else super().action_names

    @property
    def observation_names(self) -> Sequence[str]:
        is_vector = len(self.raw_observation.shape) == 1
        return self.features.names(gym_names.observation_names(self)) if is_vector else ()

    @property
    def rules(self) -> str:
        changes = [
            f"{name} {as_text(value)}" for name, value in (self.arguments | self.scales).items()
        ]
        return ", ".join([super().rules if self._has_limit else "to its own end", *changes])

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
        if not self._has_limit and episode.truncated and episode.length == self.max_steps:
            return [
                f"The environment has no time limit, and {{episodes}} had not ended after "
                f"{self.max_steps:,} steps. Set one with --env-option max_episode_steps=N."
            ]
        return ()

    @property
    def is_standard(self) -> bool:
        """Whether it is one of Gymnasium's own, with the rules that its id has by default."""
        import gymnasium

        entry = gymnasium.registry.get(self.id) if self._is_known else None
        is_changed = self.arguments or self.scales
        return entry is not None and self.max_steps == entry.max_episode_steps and not is_changed

    @property
    def _has_limit(self) -> bool:
        return self.max_episode_steps is not None or self.max_steps != STEPS_WITHOUT_LIMIT

    @property
    def _is_known(self) -> bool:
        return bool(self.simulator) and not self.wrapped and not self.from_function

    @functools.cached_property
    def trial(self) -> Trial:
        return play_trial(self)

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: gym_keywords.from_literal(text) for name, text in self.keywords.items()}

    @property
    def scales(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in gym_facts.SCALES if getattr(self, name) != 1}

    def _open_quick_path(self, num_lanes: int, threads: int) -> Lanes | None:
        """None if the installed Gymnasium's robot is not the one that we know."""
        gym_making.creator(self)  # It says what to install.
        from jaxrl.envs.mujoco_lanes import RobotLanes

        with contextlib.suppress(AttributeError), contextlib.ExitStack() as closing:
            lanes = closing.enter_context(RobotLanes(self, num_lanes, threads))
            if lanes.equals_gymnasium():
                closing.pop_all()
                return lanes
        return None

    def _changed(self, options: Mapping[str, Any], *, is_new: bool) -> Self:
        keywords = {name: value for name, value in options.items() if name not in _OPTIONS}
        explicit = options.get("env_kwargs") or {}
        require(isinstance(explicit, Mapping), "env_kwargs must be names with their values")
        if keywords:
            with gym_making.running(f"making {self.id}"), prefixed(self.id):
                keywords = gym_keywords.typed(gym_making.creator(self), keywords, _OPTIONS)
        texts = dict(self.keywords)
        for name, value in (keywords | dict(explicit)).items():
            with prefixed(name):
                texts[name] = gym_keywords.as_literal(value)
        spec: Any = dataclasses.replace(self, keywords=texts)
        if is_new or spec.keywords != self.keywords:
            spec = gym_making.described(spec, is_new=is_new)

        def among(names: Sequence[str]) -> dict[str, Any]:
            return {name: options[name] for name in names if name in options}

        if "max_episode_steps" in options:
            spec = with_values(spec, among(["max_episode_steps"]))
            spec = dataclasses.replace(spec, max_steps=spec.time_limit)
        spec = with_values(spec, among(_SETTINGS))
        gym_making.check_scales(spec)
        return dataclasses.replace(spec, features=with_values(spec.features, among(_FEATURES)))
