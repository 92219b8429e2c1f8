"""An audit, for the terminal."""

import textwrap
from collections.abc import Sequence

from jaxrl.audit import first_actions
from jaxrl.data.audit_summary import AuditSummary, Blunders, Figures, Interval, Ranking, Row, Spread
from jaxrl.envs import EnvSpec
from jaxrl.terminal import format_table

_KINDS = {"min_error": "minimum error", "dcyc": "don't count your chickens"}
_CHOSEN = {
    "failures": "States before failures",
    "drops": "States before the value's steepest falls",
    "named": "Named states",
}
_WORST_SHOWN = 5


def print_audit(audit: AuditSummary, env: EnvSpec) -> None:
    names = first_actions.names(env) if audit.blunders else ()
    _paragraph(_method(audit))
    _print_figures(audit, names)
    for group in audit.chosen or ():
        print(f"\n{_CHOSEN.get(group.name, group.name)}: {len(group.states):,}")
        if group.states:
            _print_figures(group, names)
    if audit.verdict:
        _paragraph(audit.verdict.text)


def _method(audit: AuditSummary) -> str:
    units, truth = audit.units, "the return that followed each step"
    if audit.method == "multiverse":
        truth = (
            f"{audit.branches} futures from each of {audit.states:,} states, for up to "
            f"{audit.branch_steps:,} steps"
        )
        if audit.policy:
            truth += f", at temperature {audit.policy.temperature:g} and ε {audit.policy.epsilon:g}"
    terms = [f"reward transform {units.reward_transform}"]
    terms.append(f"scale {units.reward_scale:.4g}" if units.known else "scale unknown")
    if units.entropy_bonus:
        terms.append(f"entropy bonus {units.entropy_bonus:.4g}")
    if units.life_ends_sum:
        terms.append("to the end of a life")
    terms.append(f"up to step {units.time_limit:,}" if units.time_limit else "with no time limit")
    noise = "without" if audit.noise_removed else "including"
    text = (
        f"Value audit against {truth}. Training units: {', '.join(terms)}. RMSE is {noise} the "
        f"luck of the futures. A discount below {audit.negligible_discount:g} counts as zero."
    )
    if units.assumed:
        listed = ", ".join("--" + name.replace("_", "-") for name in units.assumed)
        text += f" These were assumed, since nothing says what training used: {listed}."
    return text


def _print_figures(figures: Figures, names: Sequence[str]) -> None:
    header = ("predicts", "γ", "states", "predicted", "true", "(points)", "bias", "95% interval")
    _table((*header, "RMSE", "explained", "rank corr."), list(map(_row, figures.rows)))
    if figures.spread:
        _print_spread(figures.spread)
    if figures.ranking:
        _print_ranking(figures.ranking)
    if figures.blunders:
        _print_blunders(figures.blunders, names)


def _row(row: Row) -> list[str]:
    label = "Q" if row.kind == "q" else "value" if row.horizon is None else f"{row.horizon:,} steps"
    if row.kind not in ("head", "value", "q"):
        label += f", {_KINDS.get(row.kind, row.kind)}"
    if row.member:
        label += f" {row.member}"
    return [
        *(label, f"{row.gamma:g}", f"{row.states:,}"),
        *map(_number, (row.predicted, row.true, row.true_points, row.bias)),
        _interval(row.bias_ci95),
        *map(_number, (row.rmse, row.explained_variance, row.rank_correlation)),
    ]


def _print_spread(spread: Spread) -> None:
    shown = [each for each in spread.coverage if each.level in (0.5, 0.9)]
    covers = " and ".join(f"{each.covered:.0%}" for each in shown)
    _paragraph(
        f"Spread: its central 50% and 90% intervals hold {covers} of the returns. It predicts a "
        f"deviation of {_number(spread.predicted_std)}, and the futures have "
        f"{_number(spread.true_std)}. CRPS is {_number(spread.crps)} "
        f"({_interval(spread.crps_ci95)}); its mean alone would get "
        f"{_number(spread.crps_of_mean)}, and the truth {_number(spread.least_crps)}."
    )


def _print_ranking(ranking: Ranking) -> None:
    _paragraph(
        f"Ranking: the action with the highest Q is the best at {ranking.best_first:.0%} of "
        f"{ranking.states:,} states, where chance gives {ranking.best_by_chance:.0%}. Its regret "
        f"is {_number(ranking.regret)} ({_interval(ranking.regret_ci95)})."
    )
    rows = [
        (each.name, f"{each.pairs:,}", _number(each.bias), _interval(each.bias_ci95))
        for each in (ranking.chosen, ranking.others, *ranking.by_action)
        if each.pairs and each.name != first_actions.OWN
    ]
    _table(("action", "tried", "bias", "95% interval"), rows)


def _print_blunders(blunders: Blunders, names: Sequence[str]) -> None:
    if not blunders.states:
        print("\nBlunders: a cap cut off the futures of every state, so none can be judged.")
        return
    print(
        f"\nMean regret over {blunders.states:,} states: {_number(blunders.regret)} "
        f"({_number(blunders.regret_points)} points); 95% interval "
        f"{_interval(blunders.regret_ci95)}"
    )
    rows = [
        (
            *(str(moment.episode), f"{moment.step:,}", names[moment.chosen], names[moment.best]),
            *(_number(moment.regret), _interval(moment.regret_ci95)),
        )
        for moment in blunders.moments[:_WORST_SHOWN]
        if moment.apparent_regret > 0
    ]
    if rows:
        _table(("episode", "step", "chose", "best", "regret", "95% interval"), rows)


def _paragraph(text: str) -> None:
    print("\n" + textwrap.fill(text, 100))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(format_table(header, rows, indent=2))


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:z,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 3}f}"


def _interval(interval: Interval) -> str:
    return " to ".join(map(_number, interval)) if interval else "–"
