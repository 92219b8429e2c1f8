"""`compare`: score two agents under one set of rules, and find where one of them is safer."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jaxrl import files, stats
from jaxrl.agents.agent import Agent
from jaxrl.audit.failures import Rule, Stakes
from jaxrl.data.diagnosis_summary import ComparisonSummary
from jaxrl.data.result import Result, TemporaryFolder
from jaxrl.data.summary import SUMMARY
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes.search import default_trials
from jaxrl.diagnosis.causes.survey import take_survey
from jaxrl.diagnosis.comparing.handing_over import under_rules, with_every_action
from jaxrl.diagnosis.comparing.relay import Contender, Handovers, hand_over, lead
from jaxrl.diagnosis.comparing.settings import ComparisonSettings
from jaxrl.diagnosis.run import load_for
from jaxrl.errors import require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.media.words import clean_name, counted
from jaxrl.progress import Progress
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.settings import to_plain

PAGE, FORMAT = "comparison.html", 1
PLACES = ("first", "second")
_LEVEL = 0.0125  # For each agent's failures, so that the two claims share a 95% interval's 2.5%.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. `print` it for the findings."""

    folder: Path
    first: Result
    second: Result
    parts: ComparisonSummary
    _owner: TemporaryFolder | None = None

    def __repr__(self) -> str:
        score, *others = self.parts.findings
        return "\n".join([score, *(row.text for row in self.parts.conditions), *others])

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds, and `--json` prints."""
        return {"format": FORMAT, "comparison": to_plain(self.parts)}

    @property
    def page(self) -> Path:
        """The self-contained HTML page."""
        return self.folder / PAGE


def compare(
    first: Agent | files.PathLike,
    second: Agent | files.PathLike,
    output: files.PathLike | None = None,
    *,
    samples: int = ComparisonSettings.samples,
    failure: Rule = ComparisonSettings.failure,
    futures: int = ComparisonSettings.futures,
    clips: int = ComparisonSettings.clips,
    device: str = Execution.device,
    workers: int | None = None,
    envs: int | None = None,
    progress: bool = False,
    **evaluation: Any,
) -> Comparison:
    """Find how two agents' scores differ, and the conditions in which one of them is safer.

    Args:
        first: An agent or its checkpoint. Its rules are those that both play under.
        second: Another, for the same environment. It keeps its own observations and action rule.
        output: A folder for both results, the page and its figures. Without one, a temporary
            folder lasts as long as the comparison does.
        samples: Episodes for each.
        failure: What counts as one, as in `diagnose`.
        futures: Each agent's futures from each failure. With 0, only scores are compared.
        clips: The most clips to film.
        device: Where the networks run, as in `evaluate_agent`.
        workers: How many cores to use. It changes no finding.
        envs: Games per worker.
        progress: Show progress on standard error.
        evaluation: `seed`, `env`, `protocol`, `max_steps`, `epsilon` and the other settings of
            `evaluate_agent`. They apply to both.

    Returns:
        The comparison, with its `summary`, its `page`, and the results `first` and `second`.
    """
    settings = ComparisonSettings(samples=samples, failure=failure, futures=futures, clips=clips)
    execution = Execution(device=device, workers=workers, envs=envs)
    agents = [a if isinstance(a, Agent) else load_for(a, evaluation) for a in (first, second)]
    owner = TemporaryFolder() if output is None else None
    folder = owner.path if owner else Path(output or ".").expanduser()
    plans, notices = _plans(agents, EvaluationSettings.of(samples=samples, **evaluation), folder)
    with contextlib.ExitStack() as stack:
        stack.enter_context(files.claim_folder(folder, {"format": FORMAT}, name="comparison.json"))
        engines = [stack.enter_context(Engine(execution)) for _ in plans]
        results = [
            stack.enter_context(evaluated(plan, engine, folder / place, progress=progress))
            for plan, engine, place in zip(plans, engines, PLACES, strict=True)
        ]
        names, handovers = _names(plans), []
        if futures and plans[0].setup.env.repeats:
            handovers = _hand_over(plans, results, engines, names, settings, progress)
        summary = _summarise(plans[0], results, names, handovers, notices)
        summary = _illustrate(
            summary, handovers, folder, plans[0].setup.env.title, clips, figures=owner is None
        )
        results = [dataclasses.replace(result, _owner=owner) for result in results]
        comparison = Comparison(folder.absolute(), results[0], results[1], summary, owner)
        files.write_json(folder / SUMMARY, comparison.summary)
    return comparison


def _plans(
    agents: Sequence[Agent], settings: EvaluationSettings, folder: Path
) -> tuple[list[Plan], list[str]]:
    """Each agent's plan, and a warning if the second has to leave its own rules."""
    first, second = agents
    if first.protocol and second.protocol and second.protocol.full_action_space and first.game:
        first = with_every_action(first)
    leading = plan_evaluation(first, settings, output=folder / PLACES[0])
    env = leading.setup.env
    shared = dataclasses.replace(
        settings,
        seed=leading.setup.seed,
        env=None,
        game=None,
        env_options={},
        max_steps=None,
        agent_from_file=False,
    )
    following = plan_evaluation(under_rules(second, env), shared, output=folder / PLACES[1])
    require(
        under_rules(following.agent, env).env == following.setup.env,
        f"{folder / PLACES[1]} was played under other rules; choose another folder",
    )
    notices = []
    if agents[0].game and second.game and agents[0].env.rules != second.env.rules:
        notices.append(
            f"{second.name} has rules of its own ({second.env.rules}), and plays here under others "
            f"({env.rules}). The first agent's rules are the default, so try both orders."
        )
    return [leading, following], notices


def _names(plans: Sequence[Plan]) -> tuple[str, str]:
    """Two checkpoints of one run often have one name."""
    first, second = (clean_name(plan.agent.name) for plan in plans)
    return (f"{first} (first)", f"{second} (second)") if first == second else (first, second)


def _hand_over(
    plans: Sequence[Plan],
    results: Sequence[Result],
    engines: Sequence[Engine],
    names: Sequence[str],
    settings: ComparisonSettings,
    progress: bool,
) -> list[Handovers]:
    episodes = itertools.chain(*(result.episodes for result in results))
    stakes = Stakes.of(episodes, plans[0].setup.env, settings.failure)
    if not stakes.can_fail:
        return []
    contenders = [
        Contender(place, name, Brancher.of(plan, engine, stakes))  # type: ignore[arg-type]
        for place, name, plan, engine in zip(PLACES, names, plans, engines, strict=True)
    ]
    handovers: list[Handovers] = []
    with Progress("taking over", len(plans), show=progress) as bar:
        for plan, result, own, other in zip(
            plans, results, contenders, contenders[::-1], strict=True
        ):
            own.player.on_steps = lambda: bar.update(len(handovers) + 0.5)
            count = settings.samples
            if count >= ComparisonSettings.samples:  # Short episodes have few failures each.
                count = max(count, default_trials(result.lengths))
            survey = take_survey(plan, own.player, count, result.episodes)
            handovers.append(hand_over(survey, own, other, settings.futures))
    return handovers


def _summarise(
    plan: Plan,
    results: Sequence[Result],
    names: tuple[str, str],
    handovers: Sequence[Handovers],
    notices: list[str],
) -> ComparisonSummary:
    first, second = (stats.sample_mean(result.scores) for result in results)
    pairs = np.column_stack([result.scores for result in results])
    difference = stats.sample_mean(pairs[:, 0] - pairs[:, 1])
    low, high = difference.ci95 or (-np.inf, np.inf)
    verdict = (
        f"{names[high < 0]} scores more" if low > 0 or high < 0 else "Neither clearly scores more"
    )
    score = (
        f"{verdict}: {names[0]} gets {first.mean:z,.1f} and {names[1]} {second.mean:z,.1f}, a "
        f"difference of {difference.mean:+z,.1f} (95% interval {low:z,.1f} to {high:z,.1f})."
    )
    warnings = [
        f"{name}: {text}" for name, r in zip(names, results, strict=True) for text in r.warnings
    ]
    return ComparisonSummary(
        names=names,
        game=plan.setup.env.id,
        rules=plan.setup.env.rules,
        seed=plan.setup.seed,
        episodes=len(pairs),
        means=(first.mean, second.mean),
        means_ci95=(first.ci95, second.ci95),
        difference=difference.mean,
        difference_ci95=difference.ci95,
        findings=[score, *map(_in_words, handovers)],
        relays={each.own.place: each.relay() for each in handovers},
        conditions=[],
        warnings=[*notices, *warnings],
    )


def _in_words(handovers: Handovers) -> str:
    relay, own, other = handovers.relay(), handovers.own.name, handovers.other.name
    if not relay.failures:
        return f"{own} had no failure to hand over."
    verdict = "clearly more" if handovers.p_value() < _LEVEL else "not clearly more"
    steps, failures = counted(lead(handovers.survey), "step"), counted(relay.failures, "failure")
    return (
        f"From {steps} before {failures} of {own}, {other} survives {relay.other_survival:.0%} of "
        f"the time. That is {verdict} than the {relay.own_survival:.0%} of {own} itself."
    )


def _illustrate(
    summary: ComparisonSummary,
    handovers: Sequence[Handovers],
    folder: Path,
    title: str,
    clips: int,
    *,
    figures: bool,
) -> ComparisonSummary:
    """Find and film the conditions, write the page, and return the summary with them."""
    from jaxrl.diagnosis.comparing import page
    from jaxrl.diagnosis.exhibits import Exhibit, Studio
    from jaxrl.diagnosis.illustrating import remove_numbered, write_figures

    remove_numbered(folder, "condition")
    rows: list[Any] = []
    notices: list[str] = []
    of_conditions, of_relays = [], []
    for each, text in zip(handovers, summary.findings[1:], strict=True):
        with Studio(each.own.player.agent.env, folder, most=clips) as studio:
            for row, scene, pointer in each.safer():
                chart = page.relay_chart(
                    each.other.name, {"there": row.inside, "elsewhere": row.outside}
                )
                exhibit = studio.exhibit(f"condition-{len(rows) + 1}", [chart], scene, pointer)
                rows.append(
                    msgspec.structs.replace(row, clip=exhibit.clip and f"clips/{exhibit.clip.name}")
                )
                of_conditions.append(exhibit)
            name, everywhere = f"failures-of-{each.own.place}", np.ones(len(each.rows), bool)
            charts = (
                [page.relay_chart(each.other.name, {"all": each.relay()})] if len(each.rows) else []
            )
            is_safer = each.p_value() < _LEVEL
            of_relays.append(
                (
                    text,
                    studio.exhibit(name, charts, each.scene(everywhere))
                    if is_safer
                    else Exhibit(name, charts),
                )
            )
            clips, notices = studio.clips_left, notices or studio.notices
    summary = msgspec.structs.replace(
        summary, conditions=rows, warnings=[*summary.warnings, *notices]
    )
    if figures:
        write_figures(
            folder,
            [
                Exhibit("score", page.score_charts(summary)),
                *of_conditions,
                *(e for _, e in of_relays),
            ],
        )
    files.write_text(folder / PAGE, page.as_page(summary, title, of_conditions, of_relays))
    return summary
