"""An evaluation's summary, for the terminal."""

import json
import sys
import textwrap
from typing import TYPE_CHECKING

from jaxrl.stats.sample import t_critical
from jaxrl.terminal import format_table

if TYPE_CHECKING:
    from jaxrl.cli.request import Outcome
    from jaxrl.data.result import Result

PLUS_MINUS = "± is half of the 95% Student-t interval over episodes."
_WALL_CLOCK = ("total", "to_first_step", "playing", "storing")


def print_outcome(
    outcome: "Outcome", *, as_json: bool, verbose: bool = False, with_summary: bool = True
) -> None:
    aside = sys.stderr if as_json else sys.stdout
    if as_json:
        print(json.dumps(outcome.result.summary))
    elif with_summary:
        print_summary(outcome.result, verbose=verbose)
    for remark in outcome.remarks:
        print(remark, file=aside)
    for path in outcome.written:
        print(f"Wrote {path}", file=aside)


def print_summary(result: "Result", *, verbose: bool) -> None:
    played, scores, speed = result.parts.played, result.parts.scores, result.parts.speed
    verified, audit = result.parts.additions.verified, result.parts.additions.audit
    setup, lengths, count = result.setup, result.lengths, len(scores.episodes)
    assert scores.mean_length is not None and scores.median is not None
    score = mean_with_margin(result.mean, scores.stderr, count)
    length = mean_with_margin(scores.mean_length, scores.stderr_length, count)
    print(f"{played.agent.name} on {setup.env.id}, seed {setup.seed}")
    lines = {
        "Rules": f"{played.rules}; {_action_rule(result)}"
        + ("" if setup.precision == "float32" else "; bfloat16"),
        "Episodes": f"{count:,} ({scores.distinct_episodes:,} distinct)",
        "Score": f"{score}, from {_points(scores.min)} to {_points(scores.max)}",
        "95% interval": _ends(scores.ci95) if scores.ci95 else "none",
        "Median": f"{scores.median:,.2f}"
        + (f", 95% interval {_ends(scores.median_ci95)}" if scores.median_ci95 else ""),
        "Length": f"{length} steps, from {lengths.min():,} to {lengths.max():,}",
    }
    if scores.ale_mean is not None:
        lines["ALE's own sum"] = f"{scores.ale_mean:,.2f}, which drops when the counter wraps"
    if scores.human_normalised is not None:
        lines["Human-normalised"] = f"{scores.human_normalised:.1%}"
        if cut := sum(bool(row.truncated) for row in scores.episodes):
            lines["Human-normalised"] += f" ({cut:,} of {count:,} games were truncated)"
    if speed.steps_played and speed.ips:
        lines["Speed"] = (
            f"{speed.ips:,.0f} IPS while playing; {speed.steps_played:,} steps in "
            f"{speed.seconds['total']:.1f} s"
        )
    if copied := speed.episodes_copied:
        lines["Saved"] = f"{copied:,} episodes were provably identical to others, and not played"
    if verified and not verified.difference:
        checked = min(verified.episodes, count)
        lines["Verified"] = f"{checked:,} of {count:,} episodes on {verified.replayed_on}"
    print(format_table(None, lines.items(), left=(0, 1), indent=2))
    if scores.stderr or scores.stderr_length:
        print(f"  {PLUS_MINUS}")
    if verbose:
        print_phases(speed.seconds, speed.peak_memory_bytes)
    if audit:
        from jaxrl.cli.audit_printing import print_audit

        print_audit(audit, setup.env)
    for warning in [*result.warnings, *(audit.warnings if audit else ())]:
        print(textwrap.fill(f"Warning: {warning}", 100, subsequent_indent="  "))


def _action_rule(result: "Result") -> str:
    setup = result.setup
    rule = f"temperature {setup.temperature:g}, ε {setup.epsilon:g}"
    is_usual = setup.env.acts_greedily and not (setup.temperature or setup.epsilon)
    return f"deterministic actions ({rule})" if is_usual else rule


def _points(score: float | None) -> str:
    return (
        f"{score:,.0f}" if score is None or score % 1 == 0 or abs(score) >= 100 else f"{score:.2f}"
    )


def _ends(interval: tuple[float, float]) -> str:
    return "{:,.2f} to {:,.2f}".format(*interval)


def mean_with_margin(mean: float, stderr: float | None, count: int) -> str:
    """A mean of `count` episodes, such as `19.20 ± 0.40`. Print `PLUS_MINUS` with it."""
    return f"{mean:,.2f} ± {t_critical(count - 1) * stderr:,.2f}" if stderr else f"{mean:,.2f}"


def print_phases(seconds: dict[str, float], peak_memory_bytes: int | None) -> None:
    phases = {name: value for name, value in seconds.items() if name not in _WALL_CLOCK}
    if not phases:
        return
    print(f"\nTime, averaged over the threads (first step after {seconds['to_first_step']:.1f} s)")
    total = sum(phases.values())
    ranked = sorted(phases.items(), key=lambda item: -item[1])
    rows = [(name, f"{value:.2f}", f"{value / total:.0%}") for name, value in ranked]
    print(format_table(("phase", "seconds", "share"), rows, indent=2))
    if peak_memory_bytes:
        print(f"  Peak memory: {peak_memory_bytes / 1e6:,.0f} MB")
