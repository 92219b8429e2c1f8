"""`jaxrl check CHECKPOINT`."""

import argparse
import json
import re
import textwrap
from typing import TYPE_CHECKING

from jaxrl.cli import flags
from jaxrl.cli.agent_flags import agent_from
from jaxrl.cli.parser import typed
from jaxrl.terminal import format_table

if TYPE_CHECKING:
    from jaxrl.evaluation.checking.findings import Check, Comparison, Tried


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="Anything that `evaluate` takes.")
    add("--samples", type=typed(int), metavar="N", help="Episodes for each reading. Default: 8.")
    add("--picture", metavar="FILE", help="Where to show what it sees. Default: NAME-check.png.")
    add("--json", action="store_true", help="Print only the findings, as JSON.")
    flags.add_play(parser)
    parser.epilog = "Without --max-steps, episodes end after 1,000 steps, or 4,000 Atari frames."


def run(args: argparse.Namespace) -> None:
    from jaxrl.evaluation.checking.run import DEFAULT_SAMPLES, run_check
    from jaxrl.evaluation.settings import EvaluationSettings

    execution, agent = flags.machine_from(args), agent_from(args, args.checkpoint)
    keywords = flags.play_keywords(args, agent)
    samples = DEFAULT_SAMPLES if args.samples is None else args.samples
    settings = EvaluationSettings.of(samples=samples, **keywords)
    picture = args.picture or re.sub(r"[^\w.-]+", "-", agent.name).strip(".-") + "-check.png"
    check = run_check(agent, settings, execution, picture=picture, progress=True)
    if args.json:
        print(json.dumps(check.summary))
    else:
        _print(check)


def _print(check: "Check") -> None:
    print(f"{check.agent} on {check.env}")
    rows = [(name.capitalize(), words) for name, words in check.settings.items()]
    print(format_table(None, [*rows, ("What it sees", str(check.picture))], left=(0, 1), indent=2))
    lists = {"Read": check.read, "Assumed": check.assumed, "Warnings": check.warnings}
    for heading, sentences in lists.items():
        if sentences:
            print(f"\n{heading}")
        for sentence in sentences:
            print(textwrap.fill(sentence, 100, initial_indent="  - ", subsequent_indent="    "))

    print(f"\nThe same {check.samples} episodes, of up to {check.max_steps:,} steps")
    table = [["as given", "", f"{check.mean:,.1f}", "", "", ""]]
    table += [[each.kind, each.description, *_figures(each.first)] for each in check.readings]
    if check.random_mean is not None:
        table.append(["random play", "", f"{check.random_mean:,.1f}", "", "", ""])
    header = "reading", "", "score", "change", "95% interval", ""
    print(format_table(header, table, left=(0, 1, 5), indent=2))
    print()
    for suspect in check.suspects:
        print(textwrap.fill(_suspicion(suspect, first=suspect is check.suspects[0]), 100))
        print(f"    {suspect.setting}")
    if not check.suspects:
        print(textwrap.fill(_without_suspects(check), 100))


def _figures(comparison: "Comparison") -> list[str]:
    low, high = comparison.difference_ci95
    effect = "" if comparison.effect == "unclear" else comparison.effect
    change = f"{comparison.difference:+z,.1f}"
    return [f"{comparison.mean:,.1f}", change, f"{low:+z,.1f} to {high:+z,.1f}", effect]


def _suspicion(suspect: "Tried", *, first: bool) -> str:
    again = suspect.on_new_seeds
    assert again is not None
    opening = f"The {suspect.kind} is probably wrong." if first else "It may also be the {}."
    return (
        f"{opening.format(suspect.kind)} With {suspect.description} it scores far more: on new "
        f"seeds, {again.mean:,.1f} against {again.mean - again.difference:,.1f}. If it was trained "
        "so, give:"
    )


def _without_suspects(check: "Check") -> str:
    if check.beats_random is False:
        return (
            "It does not clearly beat random play, and no single change mends that. It may be "
            "untrained, misread in several ways at once, or slow to score: look at the picture, "
            "and try a larger --max-steps."
        )
    for each in check.readings:
        if each.on_new_seeds and each.on_new_seeds.difference > 0:
            return (
                f"With {each.description} it seemed far better, but new seeds did not confirm "
                "that. To settle it, raise --samples or --max-steps."
            )
    return "No other reading scores far more, so these episodes show no mistake."
