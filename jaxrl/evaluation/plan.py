"""What an evaluation will play, checked before anything is played."""

import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.uniform import Uniform
from jaxrl.data.result import expand_horizons
from jaxrl.data.setup import Setup, is_result, read_setup
from jaxrl.data.summary import held_episodes
from jaxrl.envs import Discrete, EnvSpec
from jaxrl.envs.atari import AtariSpec, ProtocolNames, suffix_notice
from jaxrl.envs.spec import Unnamed
from jaxrl.errors import require
from jaxrl.evaluation.precedence import Sources
from jaxrl.evaluation.settings import DEFAULT_SAMPLES, EvaluationSettings
from jaxrl.lanes import Lanes
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.player import Player
from jaxrl.rollout.tasks import Detail, Task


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
    """The plan for a new result, or for going on with the one in `output`."""
    folder = None if output is None else Path(output).expanduser()
    stored = read_setup(folder) if folder and is_result(folder) else None
    sources = Sources(agent, settings, stored)
    env, protocol, was_capped = sources.place()
    backend = env.choose_backend(settings.backend)
    agent = dataclasses.replace(
        _fit_actions(agent, env),
        env=env,
        temperature=sources.temperature,  # type: ignore[arg-type]  # None keeps its own.
        epsilon=sources.epsilon,
        value_meaning=sources.value_meaning,
    )
    _check_fit(agent)
    expand_horizons(str(settings.eval_horizons), agent.value_meaning)
    recorded = agent.value_meaning if sources.records_values and agent.gives_values else None
    setup = Setup(
        env=env,
        fingerprint=env.fingerprint(),
        seed=sources.seed,
        agent_sha256=agent.checked.sha256,
        network_sha256=agent.checked.network_sha256,
        state_sha256="" if stored and not stored.state_sha256 else agent.checked.state_sha256,
        life_clears_carry=agent.life_clears_carry and agent.is_recurrent,
        temperature=float(agent.temperature),
        epsilon=agent.epsilon,
        precision=sources.precision,
        value_meaning=recorded and dataclasses.replace(recorded, assumed=()),
        own_settings_crc32=sources.own_settings_crc32,
    )
    return Plan(
        agent=agent,
        setup=setup,
        samples=int(settings.samples or held_episodes(folder) or DEFAULT_SAMPLES),
        backend=backend,
        eval_horizons=str(settings.eval_horizons),
        protocol=protocol,
        was_capped=was_capped,
        warnings=(
            *agent.warnings,
            *suffix_notice(settings.game or settings.env, protocol.name),
            *env.notices(settings.backend),
        ),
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
