"""An environment as a value: all that decides its episodes, and what its family knows of it."""

import abc
import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.errors import InputError, require
from jaxrl.lanes import Lanes, Log, Moment
from jaxrl.seeds import derive_seed

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode

DOES_NOT_REPLAY = (
    "the action log does not replay: it is damaged, or the environment or its version is not the "
    "one that it was played on"
)


class FailureRule(NamedTuple):
    """What counts as a failure in an environment."""

    # Whether the episode's own end is one. `penalised` is an end whose last reward is negative, and
    # `unrewarded` one whose last reward is not positive.
    ending: Literal["always", "never", "penalised", "unrewarded"]
    name: str = "failure"  # What to call it, such as `fall` or `crash`.


class EnvSpec(abc.ABC):
    """An environment with its rules and its observations. Each family is a frozen dataclass.

    Results and checkpoints store a spec whole, with its family's name, so they open without the
    simulator. A field made by `settings.unstored`, such as a user's function, is left out.
    """

    family: ClassVar[str]
    acts_greedily: ClassVar[bool] = False  # Whether published scores take the policy's mode.
    lanes_per_worker: ClassVar[int] = 32
    file_per_episode: ClassVar[bool] = False  # Short episodes share files, and have no log.
    plain_backend: ClassVar[str] = "auto"  # The one that `verify` replays on.
    # Whether reaching `max_steps` is how episodes are meant to end, and so needs no warning.
    ends_at_limit: ClassVar[bool] = True
    ways_to_variety: ClassVar[str] = "A non-zero --temperature or --epsilon gives variety."

    if TYPE_CHECKING:  # A family may make each of these a field or a property.

        @property
        def id(self) -> str: ...  # As a user would name it. Empty if it is not yet known.
        @property
        def observation(self) -> ArraySpec: ...
        @property
        def actions(self) -> Discrete | Box: ...
        @property
        def max_steps(self) -> int: ...  # No episode is longer.

    @abc.abstractmethod
    def open(self, num_lanes: int, *, threads: int = 1, backend: str = "auto") -> Lanes:
        """Make copies of the environment.

        Args:
            num_lanes: How many.
            threads: The cores that they may use.
            backend: What simulates them, where the family has a choice. All play the same episodes.

        Returns:
            The lanes, none of them started.
        """

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """What else the episodes depend on: a ROM's hash, or the installed simulator's version."""

    @abc.abstractmethod
    def with_options(self, options: Mapping[str, Any]) -> Self:
        """The same environment with some settings changed, as `--env-option` changes them.

        Args:
            options: Each setting's name and value. An unknown name is refused.

        Returns:
            The new spec.
        """

    def capped(self, max_steps: int) -> Self:
        """Cut episodes off sooner.

        Args:
            max_steps: A cap in agent steps. One that is no shorter than today's changes nothing.

        Returns:
            The new spec.
        """
        spec: Any = self
        return dataclasses.replace(spec, max_steps=min(max_steps, self.max_steps))

    def lengthened(self, steps: int) -> Self:
        """Let episodes run on past the time limit, as an audit's futures may need to.

        Args:
            steps: How many more. The family's episodes must be ones that `ends_at_limit`.

        Returns:
            A spec whose episodes begin as this one's do.
        """
        spec: Any = self
        return dataclasses.replace(spec, max_steps=self.max_steps + steps)

    def in_place_of(self, own: "EnvSpec") -> "EnvSpec":
        """This environment, for an agent that was made for another.

        Args:
            own: The agent's, which says how its observations are made, such as by a frame stack.

        Returns:
            A spec that makes this environment's observations in that way.
        """
        return self

    def choose_backend(self, choice: str) -> str:
        """Settle `auto`, and refuse a backend that cannot play this environment exactly.

        Args:
            choice: What the user asked for.

        Returns:
            The backend's name.
        """
        require(choice in ("auto", self.family), f"{self.id} cannot be played on {choice}")
        return self.family

    def episode_seed(self, seed: int, index: int) -> int:
        """The seed that starts an episode.

        Args:
            seed: The evaluation's.
            index: The episode's number.

        Returns:
            A whole number below 2^63.
        """
        return derive_seed(seed, index)

    @property
    def has_luck(self) -> bool:
        """Whether luck may affect play after the start. If not, a greedy agent has one future."""
        return True

    @property
    def repeats(self) -> bool:
        """Whether a seed and the actions decide an episode, as replaying and cloning need."""
        return True

    @property
    def num_starts(self) -> int | None:
        """How many values `duplicate_key` takes, or None if every seed has its own start."""
        return None

    def duplicate_key(self, seed: int) -> Hashable | None:
        """What an episode's start depends on, if many seeds give one start.

        Args:
            seed: The episode's.

        Returns:
            A value that is equal for equal starts, or None if every seed has its own.
        """
        return None

    def failure_rule(self) -> FailureRule | None:
        """What counts as a failure here, or None if that is not known."""
        return None

    def variations(self) -> Mapping[str, Sequence[Any]]:
        """For each option that a test of robustness varies: its value here, and then the others."""
        return {}

    @property
    def title(self) -> str:
        """Its name in a heading."""
        return self.id

    @property
    def action_names(self) -> Sequence[str]:
        """A name for each discrete action, or each dimension of a continuous one."""
        return [str(number) for number in range(self.actions.size)]

    @property
    def observation_names(self) -> Sequence[str]:
        """A name for each entry of an observation that is a vector, where those are known."""
        return ()

    @property
    def rules(self) -> str:
        """The rules, in a few words."""
        return f"up to {self.max_steps:,} steps"

    def notices(self, backend: str) -> Sequence[str]:
        """What a result should say of the environment, such as that it stands in for another.

        Args:
            backend: What the user asked for, which may be `auto`.

        Returns:
            Whole sentences.
        """
        return ()

    def doubts(self, episode: "Episode") -> Sequence[str]:
        """Reasons that an episode's score may mislead. A result counts the episodes with each.

        Args:
            episode: A finished one.

        Returns:
            Sentences in which `{episodes}` stands for words such as `3 of 64 episodes`.
        """
        return ()

    def chance_score(self) -> float | None:
        """A mean score at or below which play is about as good as random, if that is known."""
        return None

    def human_normalised(self, score: float) -> float | None:
        """Put a score on the scale where random play is 0 and a human is 1.

        Args:
            score: In raw points.

        Returns:
            None where no human's score is published.
        """
        return None

    def episode_facts(self, episode: "Episode") -> Mapping[str, Any]:
        """What a summary lists of an episode, beside its score and length.

        Args:
            episode: A finished one.

        Returns:
            Numbers by name.
        """
        return {}

    def packages(self, backend: str) -> Sequence[str]:
        """The installed packages whose versions a result records.

        Args:
            backend: The one that played.

        Returns:
            Their names, as pip knows them.
        """
        return ()

    def log_fault(self, log: Log, num_steps: int) -> str | None:
        """Check a stored episode's action log, whose form is the family's own.

        Args:
            log: What `Lanes.log` gave.
            num_steps: The episode's length.

        Returns:
            The name of an array that is missing or wrong, if there is one.
        """
        return None

    def log_differences(self, stored: Log, replayed: Log) -> Iterator[tuple[int, str, Any, Any]]:
        """Compare an episode's action log with its replay's, for `verify`.

        Args:
            stored: The result's.
            replayed: The replay's, which may have ended sooner.

        Yields:
            For each thing that differs: the first step, its name, and both values.
        """
        yield from ()

    def readouts(self, episode: "Episode") -> Mapping[str, Sequence[str]]:
        """What a video shows of an episode, beside its score and step.

        Args:
            episode: A finished one.

        Returns:
            For each of up to two labels, a text for the moment before each action.
        """
        return {}

    def replayable(self) -> Self:
        """This environment, or, if its observations need code that was not stored, a blind one."""
        return self

    def moments(self, episode: "Episode", *, screens: bool = False) -> Iterator[Moment]:
        """Replay an episode's actions. It is refused at the first reward that differs.

        Args:
            episode: One that was played in this environment.
            screens: Draw each moment too.

        Yields:
            T + 1 moments: the start, and the state after each action.
        """
        with self.open(1) as lanes:

            def moment(reward: float) -> Moment:
                screen = lanes.render(0) if screens else None
                return Moment(lanes.observations[0].copy(), None, screen, reward)

            lanes.start(0, episode.seed, episode.log or None)
            yield moment(0.0)
            for action, recorded in zip(episode.actions[:, None], episode.rewards, strict=True):
                reward = float(lanes.step(np.zeros(1, np.intp), action).rewards[0])
                require(reward == recorded, DOES_NOT_REPLAY)
                yield moment(reward)

    def picture(self, episode: "Episode", step: int) -> np.ndarray:
        """Draw one moment of an episode.

        Args:
            episode: One that was played in this environment.
            step: The moment is the one before this step's action.

        Returns:
            uint8 [H, W, 3].
        """
        with self.open(1) as lanes:
            lanes.start(0, episode.seed, episode.log or None)
            for action in episode.actions[:step, None]:
                lanes.step(np.zeros(1, np.intp), action)
            return lanes.render(0)

    @staticmethod
    def from_plain(plain: Any) -> "EnvSpec":
        """Rebuild a stored spec. Only jaxrl's own families can be named, so no code is run.

        Args:
            plain: What `settings.to_plain` made of it.

        Returns:
            The spec.
        """
        from jaxrl.envs.naming import stored_spec

        return stored_spec(plain)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Unnamed(EnvSpec):
    """All that is known of an agent that was given only the shape of its input."""

    family: ClassVar[str] = "unnamed"

    id: str = ""
    observation: ArraySpec
    actions: Discrete | Box = Discrete(0)  # noqa: RUF009  # It is frozen.
    max_steps: int = 1

    def open(self, num_lanes: int, *, threads: int = 1, backend: str = "auto") -> Lanes:
        raise InputError("the agent does not say which environment it plays; name one with --env")

    def fingerprint(self) -> str:
        return ""

    def with_options(self, options: Mapping[str, Any]) -> Self:
        require(not options, "options need an environment; name one with --env")
        return self
