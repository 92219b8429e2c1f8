"""Where each setting comes from: the user, the folder that is being resumed, or else the agent."""

import dataclasses
from typing import Any, NamedTuple

from jaxrl.agents.agent import Agent
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.setup import Setup, crc32
from jaxrl.envs import EnvSpec
from jaxrl.envs.atari import AtariSpec, ProtocolNames
from jaxrl.envs.naming import env_for, env_spec
from jaxrl.envs.spec import Unnamed
from jaxrl.errors import require
from jaxrl.evaluation.settings import DEFAULT_SEED, EvaluationSettings
from jaxrl.settings import to_plain, with_unstored


class Place(NamedTuple):
    env: EnvSpec
    protocol: ProtocolNames
    was_capped: bool  # The user has cut episodes shorter than the environment does.


@dataclasses.dataclass(frozen=True)
class Sources:
    agent: Agent
    given: EvaluationSettings
    stored: Setup | None

    @property
    def own_settings_crc32(self) -> int:
        agent = self.agent
        action_rule = agent.outputs, agent._temperature, agent.epsilon
        return crc32(to_plain([agent.env, *action_rule, agent.value_meaning]))

    @property
    def kept(self) -> Setup | None:
        """The folder's settings, if the agent's own yield to them.

        What the user has written into an agent was given as much as a flag is. So they yield only
        if they are what its file says, or what they were when the folder was begun.
        """
        if self.stored is None or self.given.agent_from_file or self.agent.as_loaded:
            return self.stored
        return self.stored if self.stored.own_settings_crc32 == self.own_settings_crc32 else None

    @property
    def seed(self) -> int:
        return int(_first(self.given.seed, self.stored.seed if self.stored else DEFAULT_SEED))

    @property
    def precision(self) -> str:
        return _first(self.given.precision, self.stored.precision if self.stored else "float32")

    @property
    def records_values(self) -> bool:
        return _first(self.given.values, not self.stored or self.stored.value_meaning is not None)

    @property
    def temperature(self) -> float | None:
        """None leaves it to the agent, which may have none until its outputs are understood."""
        kept = self.kept
        return _first(self.given.temperature, kept.temperature if kept else None)

    @property
    def epsilon(self) -> float:
        return float(_first(self.given.epsilon, (self.kept or self.agent).epsilon))

    @property
    def value_meaning(self) -> ValueMeaning | None:
        own, kept = self.agent.value_meaning, self.kept
        if kept is None or kept.value_meaning is None:
            return own
        return dataclasses.replace(kept.value_meaning, assumed=own.assumed if own else ())

    def place(self) -> Place:
        given, named = self.given, self._named_env()
        before = self._resumed_env(named)
        missing = "game it plays; name one with --game"
        if isinstance(before, Unnamed):
            missing = "environment it plays; name one with --env"
        require(
            before.id and not isinstance(before, Unnamed),
            f"{self.agent.name} does not say which {missing}",
        )
        # An environment that was made from its name has its options already.
        has_options = before == named and named is not self.agent.env and given.game is None
        env = before if has_options else env_spec(before, **given.env_options)
        env = env if given.max_steps is None else env.capped(given.max_steps)
        names = ProtocolNames.of(env, given.env_options.get("protocol"), before, named)
        uncapped = named if named.id == env.id else before
        return Place(env, names, was_capped=env.max_steps < uncapped.max_steps)

    def _named_env(self) -> EnvSpec:
        own, given = self.agent.env, self.given
        if given.game is not None:
            return env_for(own, AtariSpec.named(given.game, {}).id, {})
        if given.env is None or given.env == own.id:
            return own
        return env_for(own, given.env, given.env_options)

    def _resumed_env(self, named: EnvSpec) -> EnvSpec:
        """The folder's environment, unless the user has named another or given a whole spec."""
        given, kept, env = self.given, self.kept, named
        is_named = given.env is not None or given.game is not None
        if kept and not isinstance(given.env, EnvSpec) and (kept.env.id == env.id or not is_named):
            env = with_unstored(kept.env, env)
        if self.stored and isinstance(env, AtariSpec):
            env = env.counted_like(self.stored.env)
        return env


def _first(given: Any, otherwise: Any) -> Any:
    return otherwise if given is None else given
