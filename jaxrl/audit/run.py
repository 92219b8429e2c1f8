"""Audit an evaluation: from its realised returns, or by growing a multiverse."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.audit.compare import Comparison, against_realised
from jaxrl.audit.judging import Judge
from jaxrl.audit.multiverse import Multiverse
from jaxrl.audit.plan import AuditPlan, plan_audit
from jaxrl.audit.settings import DEFAULT_STATES, SPELLINGS, AuditSettings
from jaxrl.audit.states import choose_states, find_states
from jaxrl.audit.store import FutureStore
from jaxrl.audit.truth import NEGLIGIBLE, earliest_cut
from jaxrl.audit.verdict import verdict
from jaxrl.data.audit_summary import AuditSummary, Chosen, Figures, Row, Units
from jaxrl.data.result import Result
from jaxrl.data.summary import write_summary
from jaxrl.errors import require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.tasks import State


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit_values` found: its summary, and each state's predicted and true returns."""

    result: Result  # The episodes that were audited.
    # [S, len(summary["rows"])] each, in training units; NaN where a horizon was not observed. With
    # a multiverse the rows are `states`; without, they are an even sample of the steps.
    predicted: np.ndarray
    true: np.ndarray
    states: Sequence[State]  # (episode, step)
    is_stored: bool  # It is not, if the result's folder holds a larger audit.

    def __repr__(self) -> str:
        return self.summary["verdict"]["text"]

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds under `audit`."""
        return self.result.summary["audit"]


def audit_values(
    agent: Agent,
    *,
    output: files.PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    envs: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> Audit:
    """Evaluate `agent`, and measure how true its value predictions are.

    Args:
        agent: One that predicts values, unless you give a `critic`.
        output: A folder for the result, the futures and the figures. An audit resumes from it.
        device: As for `evaluate_agent`.
        workers: As for `evaluate_agent`.
        envs: As for `evaluate_agent`.
        progress: Show progress on standard error.
        **settings: `states`, `futures`, `critic` and the other attributes of `AuditSettings`;
            `horizons`, for truncated heads; and `samples`, `seed` and the other settings of
            `evaluate_agent`. The original script's `mv_samples`, `mv_return_samples`, `mv_states`
            and `eval_horizons` are `states`, `futures`, `chosen` and `horizons`.

    Returns:
        The audit, which also holds the evaluation's result. `print` it for the verdict.

    Example:
        >>> import jaxrl
        >>> agent = jaxrl.load_agent("demo-pong")
        >>> audit = jaxrl.audit_values(agent, samples=2, max_steps=30, horizons=[1, 5])
        >>> tuple(row["horizon"] for row in audit.summary["rows"])
        (1, 5)
    """
    if settings.get("mv_return_samples") == 0:  # The original script's way to ask for the default.
        del settings["mv_return_samples"]
    for old, new in (SPELLINGS | {"horizons": "eval_horizons"}).items():
        if old in settings:
            require(new not in settings, f"{old} and {new} are one setting; give one of them")
            settings[new] = settings.pop(old)
    own = [field.name for field in dataclasses.fields(AuditSettings) if field.name in settings]
    wanted = AuditSettings(**{name: settings.pop(name) for name in own})
    agent, wanted = without_values_for(wanted, agent)
    plan = plan_evaluation(agent, EvaluationSettings.of(**settings), output=output)
    audit = plan_audit(plan, wanted)
    engine = Engine(Execution(device=device, workers=workers, envs=envs))
    with engine, evaluated(plan, engine, output, progress=progress) as result:
        formats = () if output is None else ("png", "pdf")
        return audit_result(result, plan, audit, engine, formats=formats, progress=progress)


def without_values_for(settings: AuditSettings, agent: Agent) -> tuple[Agent, AuditSettings]:
    """An agent that has a `value_meaning` and no value lends that meaning to the user's critic."""
    meaning = agent.value_meaning
    if settings.critic is None or meaning is None or agent.gives_values:
        return agent, settings
    if hasattr(agent.network, "critic") or getattr(settings.critic, "meaning", None):
        return agent, settings
    units = {field.name: getattr(meaning, field.name) for field in dataclasses.fields(meaning)}
    settings = dataclasses.replace(settings, value_units=units | dict(settings.value_units))
    return dataclasses.replace(agent, value_meaning=None), settings


def audit_result(
    result: Result,
    plan: Plan,
    audit: AuditPlan,
    engine: Engine,
    *,
    formats: Sequence[str],
    progress: bool,
) -> Audit:
    """Audit a finished evaluation. Store and draw it, unless the folder has a larger audit."""
    meaning, total = audit.meaning, int(result.lengths.sum())
    cut = earliest_cut(result.parts.scores.episodes, meaning)
    details: dict[str, Any] = {}
    states: list[State] = []
    if audit.branches:
        count = audit.settings.states or min(DEFAULT_STATES, total)
        states = choose_states(result.lengths, count, plan.setup.seed)
        comparison, figures, details = _branch(result, plan, audit, engine, states, cut, progress)
    else:
        comparison = against_realised(audit.targets, meaning, result.episodes, total, cut)
        figures = Figures(rows=comparison.rows)
    rows = figures.rows if audit.knows_units else list(map(_without_units, figures.rows))
    units = ("reward_transform", "reward_scale", "life_ends_sum", "time_limit", "entropy_bonus")
    summary = AuditSummary(
        name=audit.settings.name or plan.agent.name,
        method="multiverse" if audit.branches else "realised",
        episodes=len(result.scores),
        states=len(states) or total,
        branches=audit.branches or 1,
        noise_removed=audit.branches > 1,
        negligible_discount=NEGLIGIBLE,
        units=Units(
            **{name: getattr(meaning, name) for name in units},
            assumed=list(meaning.assumed),
            known=audit.knows_units,
        ),
        policy=audit.policy,
        verdict=verdict(rows[comparison.lead], comparison.episodes[comparison.lead]),
        warnings=_warnings(audit, rows, len(states) or total),
        **msgspec.structs.asdict(msgspec.structs.replace(figures, rows=rows)),
        **details,
    )
    earlier = result.parts.additions.audit
    result = dataclasses.replace(result, parts=result.parts.adding(audit=summary))
    is_stored = not (earlier and earlier.size > summary.size)
    is_stored = is_stored and write_summary(result.folder, result.parts)
    if is_stored and formats:
        from jaxrl.audit.plots import draw_audit

        draw_audit(result, comparison, summary, formats)
    return Audit(result, comparison.predicted, comparison.true, states, is_stored)


def _branch(
    result: Result,
    plan: Plan,
    audit: AuditPlan,
    engine: Engine,
    states: list[State],
    cut: int,
    progress: bool,
) -> tuple[Comparison, Figures, dict[str, Any]]:
    """What the even sample shows, and the fields of the summary that only a multiverse has."""
    groups = find_states(audit.chosen, result.episodes, plan.setup.value_meaning, plan.setup.env)
    store = FutureStore(result.folder / audit.folder, audit.branches, audit.branch_steps)
    setup = dataclasses.replace(plan.setup, env=audit.agent.env)
    futures = dataclasses.replace(plan, agent=audit.agent, setup=setup)
    growth = Multiverse(
        player=futures.player(engine),
        meaning=audit.meaning,
        episodes=result.episodes,
        reader=audit.reader,
        tries_actions=audit.settings.blunders,
        deterministic=futures.is_deterministic,
        known_ips=result.parts.speed.ips,
        progress=progress,
    ).grow(list({*states, *itertools.chain(*groups.values())}), store)
    runs_on = audit.agent.env.max_steps > plan.setup.env.max_steps
    judge = Judge(audit, result.episodes, growth.visits, store, None if runs_on else cut)

    # States that were picked for what happened next would bias the even sample's averages.
    chosen = []
    for name, group in groups.items():
        apart, found = judge(group) if group else (None, Figures(rows=[]))
        rows = found.rows if audit.knows_units else list(map(_without_units, found.rows))
        tables: dict[str, Any] = {
            key: np.ma.masked_invalid(getattr(apart, key)).tolist() if apart else []
            for key in ("predicted", "true")
        }
        parts = msgspec.structs.asdict(msgspec.structs.replace(found, rows=rows))
        chosen.append(Chosen(name=name, states=list(group), **tables, **parts))
    details = {
        "audited_states": states,
        "branch_steps": audit.branch_steps,
        "futures_folder": audit.folder,
        "steps_played": growth.steps_played,
        "branches_copied": growth.branches_copied,
        "ips": growth.ips,
        "chosen": chosen or None,
    }
    return *judge(states), details


def _without_units(row: Row) -> Row:
    unknown = ("true", "bias", "bias_ci95", "normalised_bias", "rmse", "explained_variance")
    return msgspec.structs.replace(row, **dict.fromkeys(unknown))


def _warnings(audit: AuditPlan, rows: list[Row], states: int) -> list[str]:
    old = audit.meaning.head_gamma
    found = [
        f"Rediscounting from {old} up to {target.gamma} amplifies noise in the far heads."
        for target in audit.targets
        if target.kind == "rediscounted" and target.gamma > old
    ]
    if any(row.states < states for row in rows):
        found.append(
            "A cap cut some play off, so each horizon leaves out the states that are too near it."
        )
    return found
