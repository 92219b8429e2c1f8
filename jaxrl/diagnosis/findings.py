"""A diagnosis in plain sentences, for the terminal and the page alike."""

import collections
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from jaxrl.audit.failures import Stakes
from jaxrl.data.diagnosis_summary import Cause, FailureRow, RobustnessRow, Survival
from jaxrl.diagnosis.avoiding import SAFE_STEPS
from jaxrl.diagnosis.causes.found import amount
from jaxrl.diagnosis.controls import Controls
from jaxrl.diagnosis.scenes import loss
from jaxrl.diagnosis.survival import deciding
from jaxrl.media.pages import Cell, Table
from jaxrl.media.words import counted

VERDICTS = {"luck": "bad luck", "habit": "bad habit", "unclear": "unclear", None: "–"}
_FORESIGHT = {"in_time": "in time", "too_late": "too late", "never": "no", None: "–"}
_UNTESTED = " New seeds change nothing here, so a change far back may only put the failure off."
WHERE_NOT_WHY = "A condition says where an agent fails, not why."


def rule_name(rule: str) -> str:
    return "random action probability" if rule == "epsilon" else rule.replace("_", " ")


def cost(cause: Cause) -> str:
    """What a cause costs, how many failures are like it, and what it rests on."""
    evidence, parts = cause.evidence, []
    like_it = f"{evidence.failures_like_it:,} of {counted(evidence.failures, 'failure')}"
    if evidence.cost_points is not None:
        parts.append(f"Costs {amount(evidence.cost_points)} points an episode.")
    elif evidence.cost_failures:
        parts.append(f"Costs {evidence.cost_failures:.2g} extra failures an episode.")
    if cause.kind == "stall":
        parts.append(f"It stalled {counted(evidence.failures, 'time')} for {evidence.steps} steps.")
    elif evidence.failures and evidence.cost_points is not None:
        parts.append(f"Accounts for about {like_it}.")
    elif evidence.failures:
        parts.append(f"{like_it} are like it.")
    found_on = counted(evidence.found_on, "episode")
    return " ".join(
        [*parts, f"Found on {found_on}, and confirmed on {evidence.confirmed_on} more."]
    )


def findings(
    failures: Sequence[FailureRow],
    robustness: Sequence[RobustnessRow],
    scores: Sequence[float],
    stakes: Stakes,
    *,
    deterministic: bool,
) -> list[str]:
    """All but the causes."""
    episodes, mean = counted(len(scores), "episode"), statistics.fmean(scores)
    played = f"in {episodes}, with a mean score of {mean:z,.1f}, the agent"
    sentences = [f"{played} {_losses(failures, stakes, any(scores))}."]
    if failures:
        sentences += [
            *_rescues(failures, deterministic),
            *_verdicts(failures, deterministic),
            *_foresight(failures),
        ]
    return [
        sentence[0].upper() + sentence[1:] for sentence in (*sentences, *_robustness(robustness))
    ]


def _losses(failures: Sequence[FailureRow], stakes: Stakes, has_scored: bool) -> str:
    counts = collections.Counter(row.kind for row in failures)
    lives = counts["life"] + counts["game"]
    phrases = (
        (lives, f"lost {lives:,} {'life' if lives == 1 else 'lives'}"),
        (counts["point"], f"conceded {counted(counts['point'], 'point')}"),
        (counts["end"], f"ended {counts['end']:,} of them in a {stakes.name}"),
        (counts["return"], f"lost much of its usual return {counted(counts['return'], 'time')}"),
    )
    if failures:
        return " and ".join(phrase for count, phrase in phrases if count)
    if not stakes.can_fail:
        return "had no failures to study, since nothing here counts as one; --failure sets a rule"
    if not has_scored:
        return "won nothing and lost nothing, so there is no failure to study"
    if stakes.window:
        return "never fell far below its usual return"
    if stakes.ending != "never":
        return f"never ended in a {stakes.name}"
    return (
        "lost no life and had no penalty"
        if stakes.lives
        else "had no penalty, in a game without lives"
    )


def _rescues(failures: Sequence[FailureRow], deterministic: bool) -> Iterator[str]:
    rescued = [row for row in failures if row.rescue]
    if rescued:
        warning = statistics.median_low(row.step - (row.last_chance or 0) for row in rescued)
        yield (
            f"a short change of actions rescues {len(rescued):,} of {len(failures):,}. The last "
            f"chance came a median of {counted(warning, 'step')} before the failure."
        ) + (_UNTESTED if deterministic else _on_new_seeds(rescued))
    flukes, cut_off = sum(row.fluke for row in failures), sum(row.cut_off for row in failures)
    if flukes:
        yield f"{flukes:,} could be avoided on the episode's own seed, but not clearly on new ones."
    if unsolved := len(failures) - len(rescued) - flukes - cut_off:
        yield f"no rescue was found for {unsolved:,}, which does not prove that there is none."
    if cut_off:
        yield f"{cut_off:,} came within {SAFE_STEPS} steps of a cap, too late to show a rescue."


def _on_new_seeds(rescued: Sequence[FailureRow]) -> str:
    helped = statistics.fmean(row.survival_with_rescue or 0 for row in rescued)
    alone = statistics.fmean(row.survival_without or 0 for row in rescued)
    return f" On new seeds, {helped:.0%} survive with the change, and {alone:.0%} without."


def _verdicts(failures: Sequence[FailureRow], deterministic: bool) -> Iterator[str]:
    if count := sum(row.random_action is not None for row in failures):
        yield f"{count:,} followed from one of its own random actions (ε)."
    if deterministic:
        yield "nothing is random under these rules, so each failure is a habit and would recur."
    elif any(row.cause for row in failures):
        meanings = {
            "habit": "{count} {were} bad habit: it fails there far more often than usual.",
            "luck": "{count} {were} bad luck: it mostly survives.",
            "unclear": "{count} could be either.",
        }
        replayed = "each was played again from shortly before, with new randomness."
        yield " ".join(
            [replayed, *_counts(meanings, collections.Counter(row.cause for row in failures))]
        )


def _foresight(failures: Sequence[FailureRow]) -> Iterator[str]:
    saw = collections.Counter(row.saw_it_coming for row in failures if row.rescue)
    if failures[0].value_drop is None:
        yield "it records no state values, so whether it saw failures coming cannot be told."
    elif saw:
        meanings = {
            "in_time": "in time to act before {count}",
            "too_late": "too late before {count}",
            "never": "not at all before {count}",
        }
        *first, last = _counts(meanings, saw)
        listed = f"{', '.join(first)}, and {last}" if first else last
        yield f"of the rescued failures, its value fell {listed}."


def _counts(phrases: dict[str, str], counts: collections.Counter[Any]) -> list[str]:
    """The phrases of those kinds that occurred."""
    return [
        phrase.format(count=f"{counts[kind]:,}", were="was" if counts[kind] == 1 else "were")
        for kind, phrase in phrases.items()
        if counts[kind]
    ]


def _robustness(rows: Sequence[RobustnessRow]) -> Iterator[str]:
    others = [row for row in rows if not row.own]
    if not others:
        return
    own, episodes = rows[0].mean, len(rows[0].scores)
    if episodes == 1:
        yield "one episode under each of the other rules is too few to compare scores."
        return
    tried = f"{len(others)} other sets of rules, on the same {episodes} episodes"
    if not (worse := [row for row in others if row.lower]):
        yield f"its score was not clearly lower under any of {tried}."
        return
    worst = min(worse, key=lambda row: row.mean)
    yield (
        f"its score was clearly lower under {len(worse)} of {tried}. It fell most with "
        f"{rule_name(worst.rule)} {worst.value:g}, from {own:z,.1f} to {worst.mean:z,.1f}."
    )


def verdict_survival(row: FailureRow) -> Survival | None:
    return deciding(row.survival) if row.survival else None


def worst_first(failures: Sequence[FailureRow]) -> list[FailureRow]:
    """Rescued failures come first, and of those, the ones that the agent would repeat most.

    A search that ran out of budget may have missed a later chance, so it makes a poorer example.
    One at the step of an earlier one, as in episodes that open alike, goes last.
    """

    def rank(row: FailureRow) -> tuple[bool, bool, float, float]:
        survival = verdict_survival(row)
        share = survival.survived / survival.futures if survival else 1.0
        return not row.rescue, not row.exhaustive, share, -(row.value_drop or 0.0)

    ranked = sorted(failures, key=rank)
    first_at = {row.step: row.episode for row in reversed(ranked)}
    return sorted(ranked, key=lambda row: first_at[row.step] != row.episode)


def change(row: FailureRow, controls: Controls) -> str:
    """What would have avoided a failure, such as `LEFT for 2 steps`."""
    if row.rescue:
        return controls.describe(row.rescue[: row.hold])
    return "too near the cap" if row.cut_off else "only a fluke" if row.fluke else "none found"


def failure_table(failures: Sequence[FailureRow], controls: Controls, stakes: Stakes) -> Table:
    rows = []
    for row in failures:
        verdict = VERDICTS[row.cause]
        if row.random_action is not None:
            verdict = f"ε-action at {row.random_action:,}"
        shares = row.survival_with_rescue, row.survival_without
        cells = (
            *(str(row.episode), f"{row.step:,}", loss(row.kind, stakes)),
            "–" if row.last_chance is None else f"{row.last_chance:,}",
            change(row, controls),
            *("–" if share is None else f"{share:.0%}" for share in shares),
            *(verdict, _FORESIGHT[row.saw_it_coming]),
        )
        rows.append(list(map(Cell, cells)))
    header = ["Episode", "Step", "Failure", "Last chance", "Rescue", "Survives with", "Without"]
    return Table("", "", [*header, "Verdict", "Saw it coming"], rows, labels=len(header) + 2)
