"""What an audit will compare, so that like is set against like. It is checked before any play."""

import dataclasses

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.audit import blunders
from jaxrl.audit.critics import Critic, Reader, own_reader, users_reader
from jaxrl.audit.settings import DEFAULT_FUTURES, FUTURES_FOR_MOMENTS, AuditSettings
from jaxrl.audit.states import Wanted, parse_states
from jaxrl.audit.targets import ValueTarget, lead_target, list_targets
from jaxrl.audit.truth import FOREVER
from jaxrl.data.audit_summary import Policy
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.setup import crc32
from jaxrl.data.units import with_units
from jaxrl.envs import EnvSpec
from jaxrl.errors import InputError, require
from jaxrl.evaluation.plan import Plan
from jaxrl.evaluation.summary import has_spread, learned_temperature

_LONGEST_FUTURE = 100_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditPlan:
    settings: AuditSettings
    meaning: ValueMeaning
    targets: list[ValueTarget]
    reader: Reader | None  # None for values that were recorded in play.
    branches: int  # 0 for no multiverse.
    chosen: list[Wanted]
    branch_steps: int
    agent: Agent  # With the action rule and the environment of the futures.
    folder: str  # Futures that were played in another way are kept apart.

    @property
    def of_actions(self) -> bool:
        return bool(self.reader and self.reader.of_actions)

    @property
    def policy(self) -> Policy:
        return Policy(temperature=self.agent.temperature, epsilon=self.agent.epsilon)

    @property
    def knows_units(self) -> bool:
        return "reward_scale" not in self.meaning.assumed


def is_realisable(plan: Plan) -> bool:
    """Whether the returns that follow in the plan's episodes are what its values predict."""
    meaning = plan.setup.value_meaning
    return bool(meaning and not meaning.entropy_bonus and _learned(plan.agent) == _scored(plan))


def plan_audit(plan: Plan, settings: AuditSettings) -> AuditPlan:
    agent, env = plan.agent, plan.setup.env
    critic = settings.critic
    critic = critic if critic is None or isinstance(critic, Critic) else Critic(critic)
    meaning = _meaning(agent, critic, settings)
    policy = _learned(agent) if settings.policy == "learned" else _scored(plan)
    chosen = parse_states(settings.chosen, plan.samples)
    is_recorded = critic is None and plan.setup.value_meaning is not None

    obstacle = None
    if not is_recorded or meaning.entropy_bonus:
        obstacle = "this critic is read only at cloned states"
    elif policy != _scored(plan):
        obstacle = (
            f"its values are of play at temperature {policy.temperature:g} and epsilon 0; score it "
            f"so, with --temperature {policy.temperature:g} --epsilon 0"
        )
    branches = _count_futures(settings, obstacle, env, meaning, has_chosen=bool(chosen))

    reader = users_reader(critic, env) if critic else own_reader(agent)
    if reader is None:
        raise InputError(
            f"{agent.name} predicts no values; give a critic of your own with --critic"
        )
    if is_recorded and not (branches and reader.of_actions):
        reader = None
    rediscount = np.ravel(settings.rediscount).tolist()
    if reader is None:
        targets = list_targets(meaning, plan.eval_horizons, rediscount, spreads=branches > 1)
    else:
        require(not rediscount, "rediscounting needs truncated heads that were recorded in play")
        own_head = critic is None and not reader.of_actions
        target = ValueTarget("q" if reader.of_actions else "value", FOREVER, meaning.gamma)
        targets = [lead_target(meaning) if own_head else target]
    require(
        "drops" not in chosen or plan.setup.value_meaning,
        "drops are found in the values that were recorded in play, and this critic has none",
    )

    # Where training bootstrapped at the time limit, its sums go on beyond it.
    longest = max(target.steps_needed for target in targets)
    runs_on = env.ends_at_limit and (meaning.time_limit or FOREVER) > env.max_steps
    runs_on = runs_on and bool(branches) and longest <= _LONGEST_FUTURE
    branch_steps = longest if runs_on else min(longest, env.max_steps + 1)
    futures_env = env.lengthened(_LONGEST_FUTURE) if runs_on else env
    how = {
        "policy": policy != _scored(plan) and [policy.temperature, policy.epsilon],
        "runs_on": runs_on,
        "forced": bool(reader and reader.of_actions),
        "soft": bool(meaning.entropy_bonus),
        "ends": _ends(meaning) != _ends(plan.setup.value_meaning) and _ends(meaning),
    }
    return AuditPlan(
        settings=settings,
        meaning=meaning,
        targets=targets,
        reader=reader,
        branches=branches,
        chosen=chosen,
        branch_steps=branch_steps,
        agent=_playing(agent, futures_env, policy) if branches else agent,
        folder=f"multiverse-{crc32(how):08x}" if any(how.values()) else "multiverse",
    )


def _meaning(agent: Agent, critic: Critic | None, settings: AuditSettings) -> ValueMeaning:
    known = critic.meaning if critic and critic.meaning else agent.value_meaning
    if known is None and "gamma" not in settings.value_units:
        raise InputError(
            "nothing says what the critic predicts; give its discount with --gamma, or "
            "jaxrl.Critic(function, jaxrl.ValueMeaning(gamma=...))"
            if critic
            else f"{agent.name} predicts no values (it has no value_meaning), so there is nothing "
            "to audit; give a critic of your own with --critic"
        )
    meaning = with_units(known or ValueMeaning(), settings.value_units)
    return (
        dataclasses.replace(meaning, horizons=(), value_is_last_head=False) if critic else meaning
    )


def _count_futures(
    settings: AuditSettings,
    obstacle: str | None,  # Why realised returns would not be the critic's truth.
    env: EnvSpec,
    meaning: ValueMeaning,
    *,
    has_chosen: bool,
) -> int:
    futures = settings.futures
    if not futures and (settings.blunders or has_chosen):
        futures = FUTURES_FOR_MOMENTS
    elif futures is None:
        hidden_by_limit = env.ends_at_limit and meaning.time_limit is None
        is_wanted = obstacle or hidden_by_limit or settings.branches_by_default
        futures = DEFAULT_FUTURES if env.repeats and is_wanted else 0
    require(
        env.repeats or not futures,
        f"{env.id} does not repeat from its seed, so it cannot be cloned; audit it against "
        "realised returns, with --futures 0",
    )
    require(futures or not obstacle, f"realised returns would not do, since {obstacle}")
    require(
        not settings.blunders or futures >= blunders.MIN_BRANCHES,
        f"blunders need at least {blunders.MIN_BRANCHES} futures from each state, got {futures}",
    )
    return futures


def _scored(plan: Plan) -> Policy:
    """A policy that has no spread plays alike at any temperature."""
    temperature = plan.setup.temperature if has_spread(plan.agent) else 0.0
    return Policy(temperature=temperature, epsilon=plan.setup.epsilon)


def _learned(agent: Agent) -> Policy:
    return Policy(temperature=learned_temperature(agent), epsilon=0.0)


def _ends(meaning: ValueMeaning | None) -> list[object] | None:
    return [meaning.life_ends_sum, meaning.time_limit] if meaning else None


def _playing(agent: Agent, env: EnvSpec, policy: Policy) -> Agent:
    if env is agent.env and (agent.temperature, agent.epsilon) == (
        policy.temperature,
        policy.epsilon,
    ):
        return agent
    return dataclasses.replace(
        agent, env=env, temperature=policy.temperature, epsilon=policy.epsilon
    )
