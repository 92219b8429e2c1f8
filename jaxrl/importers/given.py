"""What the user said of an agent. It settles what a file leaves open, and overrides the rest."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxrl.agents.agent import Agent
from jaxrl.atari.games import is_game, resolve_game
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.units import with_units
from jaxrl.envs import EnvSpec
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.naming import EnvName, env_for
from jaxrl.errors import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class Given:
    """`load_agent` explains these. On Atari, the protocol and single rules are `env_options`."""

    env: EnvName | None = None
    env_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    outputs: str | None = None
    action_map: Sequence[int | str] | None = None
    life_clears_carry: bool | None = None
    temperature: float | None = None
    epsilon: float | None = None
    value_units: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    statistics: Path | None = None

    @functools.cached_property
    def game(self) -> str | None:
        """The ROM id, if the environment is an Atari game."""
        if isinstance(self.env, AtariSpec):
            return self.env.id or None
        return resolve_game(self.env) if isinstance(self.env, str) and is_game(self.env) else None

    @property
    def is_atari(self) -> bool:
        return isinstance(self.env, AtariSpec) or self.game is not None

    @property
    def is_only_an_environment(self) -> bool:
        return dataclasses.replace(self, env=None) == Given()

    @property
    def has_no_statistics(self) -> bool:
        """The user says that the network takes the environment's observations as they are."""
        return self.statistics is not None and str(self.statistics).lower() == "none"

    def sets(self, *options: str) -> bool:
        """Whether any of these options of the environment is given. A whole spec gives them all."""
        return isinstance(self.env, EnvSpec) or not self.env_options.keys().isdisjoint(options)

    def is_other_than(self, env_id: str | None) -> bool:
        """Whether the environment is another than `env_id`, and not just another version of it."""
        names = {re.sub(r"^.*:|-v\d+$", "", str(each)).lower() for each in (self.env, env_id)}
        return self.env is not None and len(names) > 1

    def env_for(self, own: EnvSpec | None) -> EnvSpec:
        """Where an agent plays that was made for `own`."""
        return env_for(own, self.env, self.env_options)

    def applied_to(self, agent: Agent) -> Agent:
        env, notes = self.env_for(agent.env), agent.notes
        if agent.env.id and agent.env.id != env.id:
            notes += (f"It was made for {agent.env.id}, and plays {env.id} here.",)
        clears = self.life_clears_carry
        checked_by_agent: dict[str, Any] = {
            "outputs": self.outputs or agent.outputs,
            "action_map": self.action_map or agent.action_map,
            "temperature": None if self.temperature is None else float(self.temperature),
        }
        return dataclasses.replace(
            agent,
            env=env,
            **checked_by_agent,
            life_clears_carry=agent.life_clears_carry if clears is None else clears,
            epsilon=agent.epsilon if self.epsilon is None else float(self.epsilon),
            value_meaning=self._meaning(agent),
            notes=notes,
        )

    def _meaning(self, agent: Agent) -> ValueMeaning | None:
        if not self.value_units:
            return agent.value_meaning
        require(
            agent.value_meaning or "gamma" in self.value_units,
            f"nothing says what the values of {agent.name} predict; give their discount too, with "
            "--gamma",
        )
        unsaid = ValueMeaning(assumed=("reward_transform", "life_ends_sum"))
        return with_units(agent.value_meaning or unsaid, self.value_units)
