"""What an evaluation will play, checked before anything is played."""

import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.uniform import Uniform
from jaxrl.data.result import expand_horizons
from jaxrl.data.setup import Setup, crc32, is_result, read_setup
from jaxrl.data.summary import held_episodes
from jaxrl.envs import Discrete, EnvSpec
from jaxrl.envs.atari import AtariSpec, ProtocolNames, suffix_notice
from jaxrl.envs.naming import env_for, env_spec
from jaxrl.envs.spec import Unnamed
from jaxrl.errors import require
from jaxrl.evaluation.settings import DEFAULT_SAMPLES, DEFAULT_SEED, EvaluationSettings
from jaxrl.lanes import Lanes
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.player import Player
from jaxrl.rollout.tasks import Detail, Task
from jaxrl.settings import to_plain, with_unstored


@dataclasses.dataclass(frozen=True)
class LanesMaker:
    """Opens lanes. Two of these are equal if their lanes are alike, so an engine can keep them."""

    env: EnvSpec
    backend: str = "auto"

    def __call__(self, num_lanes: int, *, threads: int = 1) -> Lanes:
        return self.env.open(num_lanes, threads=threads, backend=self.backend)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    agent: Agent  # With the environment and the action rule that it will play under.
    setup: Setup
    samples: int
    backend: str
    eval_horizons: str
    protocol: ProtocolNames
    warnings: tuple[str, ...]
    was_capped: bool  # The user has cut episodes shorter than the environment does.
    prefer_cpu: bool = False  # The device `auto` stays on the CPU, as the stored episodes did.

    def task(self, index: int) -> Task:
        return Task(index=int(index), seed=self.setup.env.episode_seed(self.setup.seed, int(index)))

    @property
    def is_deterministic(self) -> bool:
        """Whether, once an episode has started, no luck and no draw can affect play."""
        agent, env = self.agent, self.setup.env
        return not (agent.temperature or agent.epsilon or agent.needs_keys or env.has_luck)

    @property
    def detail(self) -> Detail:
        return "values" if self.setup.value_meaning else "policy"

    @property
    def make_lanes(self) -> LanesMaker:
        return LanesMaker(self.setup.env, self.backend)

    @property
    def cloning_lanes(self) -> LanesMaker:
        """Opens lanes to branch on. EnvPool's Atari cannot clone, so another backend stands in."""
        env = self.setup.env
        require(env.repeats, f"{env.id} does not repeat from its seed, so it cannot be cloned")
        stand_in = self.backend == "envpool"
        return LanesMaker(env, env.choose_backend("auto") if stand_in else self.backend)

    def player(self, engine: Engine) -> Player:
        """The agent on lanes that can be cloned."""
        lanes, precision = self.cloning_lanes, self.setup.precision
        return Player(agent=self.agent, make_lanes=lanes, engine=engine, precision=precision)

    def duplicate_key(self, index: int) -> Hashable:
        """If play is deterministic, episodes with one key are identical."""
        return self.setup.env.duplicate_key(self.task(index).seed)

    def episodes_to_play(self, indices: Sequence[int]) -> Sequence[int]:
        """`indices`, less those that are provably identical to an earlier one."""
        num_starts = self.setup.env.num_starts
        if num_starts is None or not self.is_deterministic:
            return indices
        first_by_key: dict[Hashable, int] = {}
        for index in map(int, indices):
            first_by_key.setdefault(self.duplicate_key(index), index)
            if len(first_by_key) == num_starts:
                break
        return list(first_by_key.values())


def plan_evaluation(
    agent: Agent, settings: EvaluationSettings, *, output: files.PathLike | None = None
) -> Plan:
    """Settle each setting. It comes from the user, or the folder `output`, or else the agent."""
    folder = None if output is None else Path(output).expanduser()
    stored = read_setup(folder) if folder and is_result(folder) else None
    action_rule = agent.outputs, agent._temperature, agent.epsilon
    own_crc32 = crc32(to_plain([agent.env, *action_rule, agent.value_meaning]))
    # What the user wrote into an agent was given as much as a flag is, so it does not yield.
    from_file = settings.agent_from_file or agent.as_loaded
    kept = stored if stored and (from_file or stored.own_settings_crc32 == own_crc32) else None

    named = _named_env(agent, settings)
    before = _resumed_env(named, settings, kept)
    if stored and isinstance(before, AtariSpec):
        before = before.counted_like(stored.env)
    _require_id(before, agent.name)
    # An environment that was made from its name has its options already.
    has_options = before == named and named is not agent.env and settings.game is None
    env = before if has_options else env_spec(before, **settings.env_options)
    env = env if settings.max_steps is None else env.capped(settings.max_steps)
    backend = env.choose_backend(settings.backend)

    meaning = agent.value_meaning
    if kept and kept.value_meaning:
        meaning = dataclasses.replace(
            kept.value_meaning, assumed=meaning.assumed if meaning else ()
        )
    temperature = _first(settings.temperature, kept and kept.temperature)
    if (
        kept
        and kept.own_settings_crc32 != own_crc32
        and agent.outputs
        and agent._temperature is None
    ):
        temperature = settings.temperature  # Outputs that are newly given say how to play.
    changes: dict[str, Any] = {} if temperature is None else {"temperature": float(temperature)}
    agent = dataclasses.replace(
        _fit_actions(agent, env),
        env=env,
        epsilon=float(_first(settings.epsilon, (kept or agent).epsilon)),
        value_meaning=meaning,
        **changes,
    )
    _check_fit(agent)
    expand_horizons(str(settings.eval_horizons), meaning)
    values = _first(settings.values, not stored or stored.value_meaning is not None)
    recorded = meaning if values and agent.gives_values else None
    setup = Setup(
        env=env,
        fingerprint=env.fingerprint(),
        seed=int(_first(settings.seed, stored.seed if stored else DEFAULT_SEED)),
        agent_sha256=agent.checked.sha256,
        network_sha256=agent.checked.network_sha256,
        state_sha256="" if stored and not stored.state_sha256 else agent.checked.state_sha256,
        life_clears_carry=agent.life_clears_carry and agent.is_recurrent,
        temperature=float(agent.temperature),
        epsilon=agent.epsilon,
        precision=_first(settings.precision, stored.precision if stored else "float32"),
        value_meaning=recorded and dataclasses.replace(recorded, assumed=()),
        own_settings_crc32=own_crc32,
    )
    names = ProtocolNames.of(env, before, settings.env_options.get("protocol"))
    return Plan(
        agent=agent,
        setup=setup,
        samples=int(settings.samples or held_episodes(folder) or DEFAULT_SAMPLES),
        backend=backend,
        eval_horizons=str(settings.eval_horizons),
        protocol=names,
        was_capped=env.max_steps < (named if named.id == env.id else before).max_steps,
        warnings=(
            *agent.warnings,
            *suffix_notice(settings.game or settings.env, names.name),
            *env.notices(settings.backend),
        ),
    )


def _first(given: Any, otherwise: Any) -> Any:
    return otherwise if given is None else given


def _named_env(agent: Agent, settings: EvaluationSettings) -> EnvSpec:
    if settings.game is not None:
        return env_for(agent.env, AtariSpec.named(settings.game, {}).id, {})
    if settings.env is None or settings.env == agent.env.id:
        return agent.env
    return env_for(agent.env, settings.env, settings.env_options)


def _resumed_env(named: EnvSpec, settings: EvaluationSettings, kept: Setup | None) -> EnvSpec:
    """The folder's environment, unless the user has named another or given a whole spec."""
    if kept is None or isinstance(settings.env, EnvSpec):
        return named
    is_given = settings.env is not None or settings.game is not None
    return named if is_given and kept.env.id != named.id else with_unstored(kept.env, named)


def _require_id(env: EnvSpec, name: str) -> None:
    if isinstance(env, AtariSpec):
        require(env.id, f"{name} does not say which game it plays; name one with --game")
    require(
        not isinstance(env, Unnamed),
        f"{name} does not say which environment it plays; name one with --env",
    )


def _fit_actions(agent: Agent, env: EnvSpec) -> Agent:
    """Refuse an environment of another shape than the agent's own. The random agent suits any."""
    if isinstance(agent.network, Uniform) and isinstance(env.actions, Discrete):
        return dataclasses.replace(agent, env=env, network=Uniform(env.actions.size))
    own = agent.env
    if not isinstance(own, Unnamed) and own.id != env.id:
        made_for = f"{agent.name} was made for {own.id or 'Atari'}"
        require(
            own.observation.shape == env.observation.shape,
            f"{made_for}, with observations of shape {own.observation.shape}, and {env.id} has "
            f"{env.observation.shape}",
        )
        require(
            own.actions.array == env.actions.array,
            f"{made_for}, with {own.actions}, and {env.id} has {env.actions}",
        )
    return agent


def _check_fit(agent: Agent) -> None:
    agent.check()
    env, count = agent.env, agent.num_actions
    require(
        count == env.actions.size,
        f"{agent.name} has {count} actions, but {env.id} has {env.actions.size}"
        + (env.advice_on_actions(count) if isinstance(env, AtariSpec) else ""),
    )
    if not isinstance(env.actions, Discrete):
        require(agent.temperature >= 0, "continuous actions take a temperature of 0 or more")
        require(
            env.actions.is_bounded or not (agent.epsilon or agent.bounds == "tanh"),
            f"the actions of {env.id} have no bounds, which epsilon and tanh need",
        )
