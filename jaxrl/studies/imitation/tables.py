"""Summaries as text."""

from collections.abc import Sequence

from jaxrl.studies.experiment import Summary, over_seeds, with_interval
from jaxrl.terminal import format_table


def comparison(summary: Summary) -> str:
    rows = [("Method", "Trained on", "Played on", "Held-out accuracy", "Score", "Probe")]
    rows += [
        (
            *(row["method"], row["trained_on"], row["played_on"]),
            with_interval(row["accuracy"], ".3f"),
            with_interval(row["score"], ".1f"),
            with_interval(row["probe"], ".2f"),
        )
        for row in summary["rows"]
    ]
    base, spread = summary["baselines"], over_seeds(summary["seeds"])
    expert = base["expert_score"]
    notes = [
        f"{spread}; each played {summary['samples']} episodes of {summary['game']}.",
        f"Random play scores {with_interval(base['random_score'], '.1f')}"
        + (f", and the expert {with_interval(expert, '.1f')}." if expert else "."),
        f"The expert repeats its action on {base['repeat_rate']:.0%} of steps.",
        f"Repeating the previous action has held-out accuracy {base['repeat_accuracy']:.3f}, "
        f"and the commonest action {base['commonest_accuracy']:.3f}.",
        "The probe is how often the choice follows a changed digit: 1 copies, 0 is blind to it.",
    ]
    return "\n".join([format_table(rows[0], rows[1:], left=range(3), markdown=True), "", *notes])


def confusion(summary: Summary) -> str:
    design, levels = summary["design"], summary["levels"]
    sweep = []
    for level in levels:
        base, (clean, confounded, oreo, *_) = level["baselines"], level["rows"]
        sweep.append(
            (
                f"{level['inertia']:g}",
                f"{base['repeat_rate']:.0%}",
                f"{base['expert_score']['mean']:.1f}",
                *(f"{row['score']['mean']:.1f}" for row in (clean, confounded, oreo)),
                with_interval(level["confusion"], "+.1f"),
                with_interval(oreo["gain"], "+.1f"),
                f"{clean['accuracy']['mean']:.2f} → {confounded['accuracy']['mean']:.2f}",
                with_interval(confounded["probe"], ".2f"),
            )
        )
    swept = (
        *("Inertia", "Repeats", "Expert", "Clean BC", "Confounded BC", "OREO"),
        *("Confounded less clean", "OREO less confounded", "BC's accuracy", "BC's probe"),
    )
    (clearest,) = (level for level in levels if level["inertia"] == summary["clearest"])
    methods = [
        (
            f"{row['method']}, {row['trained_on']}",
            with_interval(row["score"], ".1f"),
            with_interval(row["gain"], "+.1f") if "gain" in row else "",
            with_interval(row["accuracy"], ".3f"),
            with_interval(row["probe"], ".2f"),
        )
        for row in clearest["rows"]
    ]
    warnings = sum(len(level["warnings"]) for level in levels)
    title = f"At inertia {clearest['inertia']:g}"
    compared = title, "Score", "Less confounded BC", "Held-out accuracy", "Probe"
    return "\n\n".join(
        [
            format_table(swept, sweep, markdown=True),
            format_table(compared, methods, markdown=True),
            f"{over_seeds(design['seeds'])}; each played {design['samples']} episodes of Pong. "
            f"Random play scores {clearest['baselines']['random_score']['mean']:.1f}."
            + f" summary.json has warnings about those episodes, {warnings} in all."
            * bool(warnings),
        ]
    )


def demonstrations(found: Summary) -> str:
    return (
        f"In {found['steps']:,} steps of {found['game']}, the expert scored "
        f"{with_interval(found, '.1f')}, and repeated its action on {found['repeat_rate']:.0%}."
    )


def one_line(run: Summary) -> str:
    played = [
        f"played {view}: accuracy {figures['accuracy']:.3f}, score {with_interval(figures, '.1f')}"
        for view, figures in run["played"].items()
    ]
    name = f"{run['method']}:{run['trained_on']} seed {run['seed']}"
    probed = f"probe {run['probe']['follows']:.2f}"
    return "; ".join([name, *played, probed, f"the expert repeats {run['repeat_rate']:.0%}"])


def probe(found: Summary, action_names: Sequence[str]) -> str:
    rows = [("Drawn action", "Followed")]
    for action, share in enumerate(found["follows_by_action"]):
        shown = "always chosen" if share is None else f"{share:.2f}"
        rows.append((f"{action} {action_names[action]}", shown))
    return (
        f"On {found['frames']:,} frames, the choice follows a changed digit "
        f"{found['follows']:.2f} of the time (1 copies, 0 is blind to it).\n"
        f"A wrong digit changes the choice {found['changes']:.2f} of the time.\n\n"
        + format_table(rows[0], rows[1:], markdown=True)
    )
