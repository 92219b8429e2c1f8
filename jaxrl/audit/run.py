"""Audit an evaluation: from its realised returns, or by growing a multiverse."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.audit import blunders as regret
from jaxrl.audit.compare import (
    Comparison,
    against_multiverse,
    against_realised,
    cut_of_futures,
    find_blunders,
)
from jaxrl.audit.multiverse import Multiverse
from jaxrl.audit.states import Wanted, choose_states, find_states, parse_states
from jaxrl.audit.store import FutureStore
from jaxrl.audit.targets import ValueTarget, list_targets
from jaxrl.audit.truth import NEGLIGIBLE, earliest_cut
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.result import Result
from jaxrl.data.summary import write_summary
from jaxrl.errors import InputError, require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.tasks import State
from jaxrl.settings import to_plain

MAX_BRANCHES, MAX_STATES = 4096, 100_000
DEFAULT_BRANCHES = 32


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit_values` found: its summary, and each state's predicted and true returns."""

    result: Result  # The episodes that were audited.
    summary: dict[str, Any]  # What `summary.json` holds under `audit`.
    # [S, len(summary["rows"])] each, in training units; NaN where a horizon was not observed. With
    # a multiverse the rows are `states`; without, they are an even sample of the steps.
    predicted: np.ndarray
    true: np.ndarray
    states: Sequence[State]  # (episode, step)

    def __repr__(self) -> str:
        return f"Audit({self.summary['method']}, {self.summary['states']} states)"


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditPlan:
    meaning: ValueMeaning
    targets: list[ValueTarget]
    branches: int  # 0 for no multiverse.
    states: int
    chosen: list[Wanted]
    blunders: bool
    branch_steps: int


def plan_audit(
    plan: Plan,
    *,
    mv_return_samples: int = 0,
    mv_samples: int = 100,
    mv_states: str | Sequence[str | tuple[int, int]] = (),
    blunders: bool = False,
    rediscount: Sequence[float] = (),
) -> AuditPlan:
    """Check an audit's settings before any episode is played."""
    meaning = plan.setup.value_meaning
    if meaning is None:
        raise InputError(
            f"{plan.agent.name} predicts no values (it has no value_meaning), so there is nothing "
            "to audit"
        )
    chosen = parse_states(mv_states, plan.samples)
    branches = mv_return_samples or DEFAULT_BRANCHES * bool(blunders or chosen)
    require(
        0 <= branches <= MAX_BRANCHES,
        f"mv_return_samples must be from 0 to {MAX_BRANCHES}, got {branches}",
    )
    require(
        1 <= mv_samples <= MAX_STATES, f"mv_samples must be from 1 to 100,000, got {mv_samples}"
    )
    require(
        not blunders or branches >= regret.MIN_BRANCHES,
        f"blunders need mv_return_samples of at least {regret.MIN_BRANCHES}, got {branches}",
    )
    targets = list_targets(
        meaning, plan.eval_horizons, np.ravel(rediscount).tolist(), spreads=branches > 1
    )
    longest = max(target.steps_needed for target in targets)
    return AuditPlan(
        meaning=meaning,
        targets=targets,
        branches=branches,
        states=mv_samples,
        chosen=chosen,
        blunders=blunders,
        branch_steps=min(longest, plan.setup.env.max_steps + 1),
    )


def audit_values(
    agent: Agent,
    *,
    mv_return_samples: int = 0,
    mv_samples: int = 100,
    mv_states: str | Sequence[str | tuple[int, int]] = (),
    blunders: bool = False,
    rediscount: Sequence[float] = (),
    output: files.PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    envs: int | None = None,
    progress: bool = False,
    **evaluation: Any,
) -> Audit:
    """Evaluate `agent`, and measure how true its value predictions are.

    Args:
        agent: One that predicts values.
        mv_return_samples: Futures to play from each audited state. With 0, every step is compared
            with the one future that happened, which costs no extra play.
        mv_samples: How many states to audit, if there is a multiverse.
        mv_states: Further states: "failures" (just before each), "drops" (where the value fell
            most) and (episode, step) pairs. They are reported apart, under `chosen`.
        blunders: Also try every action at those states, and measure the agent's regret.
        rediscount: Further discounts to convert the truncated heads to, and check.
        output: A folder for the result, the futures and the plots. An audit resumes from it.
        device: As for `evaluate_agent`.
        workers: As for `evaluate_agent`.
        envs: As for `evaluate_agent`.
        progress: Show progress on standard error.
        **evaluation: `samples`, `seed`, `eval_horizons` and the other keywords of `evaluate_agent`.

    Returns:
        The audit, which also holds the evaluation's result.
    """
    plan = plan_evaluation(
        agent, EvaluationSettings.of(**{"values": True} | evaluation), output=output
    )
    audit_plan = plan_audit(
        plan,
        mv_return_samples=mv_return_samples,
        mv_samples=mv_samples,
        mv_states=mv_states,
        blunders=blunders,
        rediscount=rediscount,
    )
    engine = Engine(Execution(device=device, workers=workers, envs=envs))
    with engine, evaluated(plan, engine, output, progress=progress) as result:
        return audit_result(
            result, plan, audit_plan, engine, plots=output is not None, progress=progress
        )


def audit_result(
    result: Result, plan: Plan, audit: AuditPlan, engine: Engine, *, plots: bool, progress: bool
) -> Audit:
    """Audit a finished evaluation, and add the findings to its summary."""
    meaning, targets, episodes = audit.meaning, audit.targets, result.episodes
    units = ("reward_transform", "reward_scale", "life_ends_sum", "time_limit")
    summary: dict[str, Any] = {
        "method": "multiverse" if audit.branches else "realised",
        "states": audit.states if audit.branches else result.summary["steps"],
        "branches": audit.branches or 1,
        "noise_removed": audit.branches > 1,
        "negligible_discount": NEGLIGIBLE,
        "units": {name: getattr(meaning, name) for name in units},
    }
    states: list[State] = []
    cut = earliest_cut(result.summary["episodes"], meaning)
    if audit.branches:
        states = choose_states(result.lengths, audit.states, plan.setup.seed)
        groups = find_states(audit.chosen, episodes, meaning)
        store = FutureStore(result.folder, audit.branches, audit.branch_steps)
        firsts = [None, *range(plan.agent.num_actions * audit.blunders)]
        multiverse = Multiverse(
            player=plan.player(engine),
            meaning=meaning,
            episodes=episodes,
            deterministic=plan.is_deterministic,
            known_ips=result.summary.get("ips"),
            progress=progress,
        )
        every_state = dict.fromkeys(itertools.chain(states, *groups.values()))
        work = multiverse.grow(list(itertools.product(every_state, firsts)), store)
        summary |= {"branch_steps": audit.branch_steps, "audited_states": states, **work}

        def judge(states: list[State]) -> tuple[Comparison, dict[str, Any]]:
            seen = min(cut, cut_of_futures(itertools.product(states, firsts), store))
            comparison = against_multiverse(targets, meaning, episodes, states, store, seen)
            figures: dict[str, Any] = {"rows": comparison.rows}
            if audit.blunders:
                # The policy's own objective: the longest horizon under its discount.
                aim = ValueTarget("value", max(target.horizon for target in targets), meaning.gamma)
                figures["blunders"] = find_blunders(aim, meaning, episodes, states, store, seen)
            return comparison, figures

        comparison, figures = judge(states)
        summary |= figures
        # States that were picked for what happened next would bias the even sample's averages.
        for name, group in groups.items():
            figures = {"rows": [], "predicted": [], "true": []}
            if group:
                apart, figures = judge(group)
                for key, table in (("predicted", apart.predicted), ("true", apart.true)):
                    figures[key] = np.ma.masked_invalid(table).tolist()
            summary.setdefault("chosen", []).append({"name": name, "states": group, **figures})
    else:
        comparison = against_realised(targets, meaning, episodes, result.summary["steps"], cut)
    summary |= {
        "rows": comparison.rows,
        "warnings": _warnings(audit, comparison.rows, summary["states"]),
    }
    if plan.agent.value_meaning and plan.agent.value_meaning.assumed:
        summary["units"]["assumed"] = plan.agent.value_meaning.assumed
    summary = to_plain(summary)
    result = dataclasses.replace(result, parts=result.parts.adding(audit=summary))
    if write_summary(result.folder, result.parts) and plots:
        from jaxrl.audit.plots import draw_audit

        draw_audit(result, comparison, summary)
    return Audit(result, summary, comparison.predicted, comparison.true, states)


def _warnings(audit: AuditPlan, rows: list[dict[str, Any]], states: int) -> list[str]:
    old = audit.meaning.head_gamma
    found = [
        f"Rediscounting from {old} up to {target.gamma} amplifies noise in the far heads."
        for target in audit.targets
        if target.kind == "rediscounted" and target.gamma > old
    ]
    if any(row["states"] < states for row in rows):
        found.append(
            "A cap cut some play off, so each horizon leaves out the states that are too near it."
        )
    return found
