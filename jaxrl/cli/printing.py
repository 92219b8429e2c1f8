"""An evaluation's summary and audit, for the terminal."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jaxrl.stats.sample import t_critical
from jaxrl.terminal import format_table

if TYPE_CHECKING:
    from jaxrl.data.result import Result

PLUS_MINUS = "± is half of the 95% Student-t interval over episodes."
_WALL_CLOCK = ("total", "to_first_step", "playing", "storing")
_KINDS = {"min_error": "minimum error", "dcyc": "don't count your chickens"}
_CHOSEN = {
    "failures": "States before failures",
    "drops": "States before the value's steepest falls",
    "named": "Named states",
}
_WORST_SHOWN = 5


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
        _print_audit(audit, setup.env.action_names)
    for warning in [*result.warnings, *(audit["warnings"] if audit else ())]:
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
    print_table(("phase", "seconds", "share"), rows)
    if peak_memory_bytes:
        print(f"  Peak memory: {peak_memory_bytes / 1e6:,.0f} MB")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(format_table(header, rows, indent=2))


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"


def _interval(interval: Sequence[float] | None) -> str:
    return " to ".join(map(_number, interval)) if interval else "–"


def _print_audit(audit: dict[str, Any], names: Sequence[str]) -> None:
    units = audit["units"]
    if audit["method"] == "multiverse":
        truth = (
            f"{audit['branches']} futures from each of {audit['states']:,} states, for up to "
            f"{audit['branch_steps']:,} steps"
        )
    else:
        truth = "the return that followed each step"
    noise = "without" if audit["noise_removed"] else "including"
    intro = (
        f"Value audit against {truth}. Training units: reward transform "
        f"{units['reward_transform']}, scale {units['reward_scale']:.4g}"
        f"{', to the end of a life' if units['life_ends_sum'] else ''}. RMSE is {noise} the luck "
        f"of the futures. A discount below {audit['negligible_discount']:g} counts as zero."
    )
    if assumed := units.get("assumed"):
        listed = ", ".join("--" + name.replace("_", "-") for name in assumed)
        intro += f" Nothing says what these were in training, so they are assumed: {listed}."
    print("\n" + textwrap.fill(intro, 100))
    _print_figures(audit, names)
    for group in audit.get("chosen", ()):
        print(f"\n{_CHOSEN.get(group['name'], group['name'])}: {len(group['states']):,}")
        if group["states"]:
            _print_figures(group, names)


def _print_figures(figures: dict[str, Any], names: Sequence[str]) -> None:
    header = ("horizon", "γ", "states", "predicted", "true", "(points)", "bias", "95% interval")
    print_table((*header, "RMSE", "explained"), [_audit_row(row) for row in figures["rows"]])
    if "blunders" in figures:
        _print_blunders(figures["blunders"], names)


def _audit_row(row: dict[str, Any]) -> list[str]:
    label = "value" if row["horizon"] is None else f"{row['horizon']:,}"
    if row["kind"] not in ("head", "value"):
        label += f" {_KINDS.get(row['kind'], row['kind'])}"
    return [
        *(label, f"{row['gamma']:g}", f"{row['states']:,}"),
        *(_number(row[name]) for name in ("predicted", "true", "true_points", "bias")),
        *(_interval(row["bias_ci95"]), _number(row["rmse"]), _number(row["explained_variance"])),
    ]


def _print_blunders(blunders: dict[str, Any], names: Sequence[str]) -> None:
    if not blunders["states"]:
        print("\nBlunders: a cap cut off the futures of every state, so none can be judged.")
        return
    print(
        f"\nMean regret over {blunders['states']:,} states: {_number(blunders['regret'])} "
        f"({_number(blunders['regret_points'])} points); 95% interval "
        f"{_interval(blunders['regret_ci95'])}"
    )
    rows = [
        (
            *(str(moment["episode"]), f"{moment['step']:,}"),
            *(names[moment[which]] for which in ("chosen", "best")),
            *(_number(moment["regret"]), _interval(moment["regret_ci95"])),
        )
        for moment in blunders["moments"][:_WORST_SHOWN]
        if moment["apparent_regret"] > 0
    ]
    if rows:
        print_table(("episode", "step", "chose", "best", "regret", "95% interval"), rows)
