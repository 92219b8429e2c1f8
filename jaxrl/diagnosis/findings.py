"""A diagnosis in plain sentences, for the terminal and the page alike."""

import collections
import statistics
from collections.abc import Iterator
from typing import Any

from jaxrl.atari.games import ACTION_NAMES
from jaxrl.atari.protocol import Protocol
from jaxrl.diagnosis.avoiding import SAFE_STEPS
from jaxrl.diagnosis.survival import Survival, deciding
from jaxrl.media.pages import Cell, Table
from jaxrl.media.words import counted
from jaxrl.settings import from_plain

Row = dict[str, Any]

KINDS = {"life": "life lost", "game": "game lost", "point": "point conceded"}
CAUSES = {"luck": "bad luck", "habit": "bad habit", "unclear": "unclear", None: "–"}
_FORESIGHT = {"in_time": "in time", "too_late": "too late", "never": "no", None: "–"}
RULES = {
    "sticky_probability": "sticky probability",
    "epsilon": "random action probability",
    "mode": "mode",
    "difficulty": "difficulty",
}


def findings(summary: Row) -> list[str]:
    sentences = [*_failures(summary), *_robustness(summary["diagnosis"]["robustness"])]
    return [sentence[0].upper() + sentence[1:] for sentence in sentences]


def _failures(summary: Row) -> Iterator[str]:
    failures, about = summary["failures"], summary["diagnosis"]
    games = counted(len(summary["episodes"]), "game")
    played = f"in {games}, with a mean score of {summary['mean']:,.1f}, the agent"
    if not failures:
        if about["stakes"]["lives"]:
            yield f"{played} never failed: it lost no life and had no penalty."
        elif about["stakes"]["penalties"]:
            yield f"{played} never failed: this game has no lives, and gave it no penalty."
        else:
            yield (
                f"{played} had no failures to study: this game has no lives, and its penalty at "
                "nearly every step is a clock."
            )
        return
    points = sum(row["kind"] == "point" for row in failures)
    lives = len(failures) - points
    losses = [f"lost {lives:,} {'life' if lives == 1 else 'lives'}"] * bool(lives)
    losses += [f"conceded {counted(points, 'point')}"] * bool(points)
    yield f"{played} {' and '.join(losses)}."

    warnings = [row["step"] - row["last_chance"] for row in failures if row["rescue"]]
    if warnings:
        yield (
            f"a short change of actions would have avoided {len(warnings):,} of {len(failures):,}. "
            f"The last chance came a median of {counted(statistics.median_low(warnings), 'step')} "
            "before the game counted the failure."
        )
    cut_off = sum(row["cut_off"] for row in failures)
    if unsolved := len(failures) - len(warnings) - cut_off:
        yield f"no rescue was found for {unsolved:,}, which does not prove that there is none."
    if cut_off:
        yield f"{cut_off:,} came within {SAFE_STEPS} steps of a cap, too late to show a rescue."

    causes = collections.Counter(row["cause"] for row in failures)
    if about["deterministic"]:
        yield "nothing is random under these rules, so each failure is a habit and would recur."
    elif cut_off < len(failures):
        meanings = {
            "luck": "{count} {were} bad luck: the agent mostly survives.",
            "habit": "{count} {were} bad habit: it mostly fails again.",
            "unclear": "{count} could go either way.",
        }
        replayed = "each was played again from shortly before, with new randomness."
        yield " ".join([replayed, *_counts(meanings, causes)])

    if failures[0]["value_drop"] is None:
        yield "it has no trained values, so whether it saw failures coming cannot be told."
    elif warnings:
        saw = collections.Counter(row["saw_it_coming"] for row in failures if row["rescue"])
        meanings = {
            "in_time": "in time to act before {count}",
            "too_late": "too late before {count}",
            "never": "not at all before {count}",
        }
        *first, last = _counts(meanings, saw)
        listed = f"{', '.join(first)}, and {last}" if first else last
        yield f"of the avoidable failures, its value fell {listed}."


def _counts(phrases: dict[str, str], counts: collections.Counter[str]) -> list[str]:
    """The phrases of those kinds that occurred."""
    return [
        phrase.format(count=f"{counts[kind]:,}", were="was" if counts[kind] == 1 else "were")
        for kind, phrase in phrases.items()
        if counts[kind]
    ]


def _robustness(rows: list[Row]) -> Iterator[str]:
    others = [row for row in rows if not row["own"]]
    if not others:
        return
    own, episodes = rows[0]["mean"], len(rows[0]["scores"])
    if episodes == 1:
        yield "one episode under each of the other rules is too few to compare scores."
        return
    # Without an interval, every episode changed by the same amount.
    worse = [row for row in others if (row["difference_ci95"] or [row["difference"]])[-1] < 0]
    tried = f"{len(others)} other sets of rules, on the same {episodes} episodes"
    if not worse:
        yield f"its score was not clearly lower under any of {tried}."
        return
    worst = min(worse, key=lambda row: row["mean"])
    yield (
        f"its score was clearly lower under {len(worse)} of {tried}. It fell most with "
        f"{RULES[worst['rule']]} {worst['value']:g}, from {own:,.1f} to {worst['mean']:,.1f}."
    )


def verdict_survival(row: Row) -> Survival | None:
    survival = [from_plain(Survival, each) for each in row["survival"]]
    return deciding(survival) if survival else None


def worst_first(failures: list[Row]) -> list[Row]:
    """Avoidable failures come first, and of those, the ones that the agent would repeat most.

    A search that ran out of budget may have missed a later chance, so it makes a poorer example.
    """

    def rank(row: Row) -> tuple[bool, bool, float, float]:
        survival = verdict_survival(row)
        share = survival.survived / survival.futures if survival else 1.0
        return not row["rescue"], not row["exhaustive"], share, -(row["value_drop"] or 0.0)

    return sorted(failures, key=rank)


def action_names(summary: Row) -> list[str]:
    codes = from_plain(Protocol, summary["protocol"]).action_codes(summary["game"])
    return [ACTION_NAMES[code] for code in codes]


def change(row: Row, names: list[str]) -> str:
    """What would have avoided a failure, such as `LEFT for 2 steps`."""
    if not row["rescue"]:
        return "too near the cap" if row["cut_off"] else "no rescue found"
    return f"{names[row['rescue'][0]]} for {counted(row['hold'], 'step')}"


def failure_table(summary: Row, failures: list[Row]) -> Table:
    names, rows = action_names(summary), []
    for row in failures:
        survival = verdict_survival(row)
        cells = (
            *(str(row["episode"]), f"{row['step']:,}", KINDS[row["kind"]]),
            "–" if row["last_chance"] is None else f"{row['last_chance']:,}",
            change(row, names),
            f"{survival.survived} of {survival.futures}" if survival else "–",
            *(CAUSES[row["cause"]], _FORESIGHT[row["saw_it_coming"]]),
        )
        rows.append(list(map(Cell, cells)))
    header = ["Episode", "Step", "Failure", "Last chance", "Rescue", "Survived", "Cause"]
    return Table("", "", [*header, "Saw it coming"], rows, labels=len(header) + 1)
