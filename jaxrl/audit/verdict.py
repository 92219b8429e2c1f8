"""Say in words whether a critic overestimates."""

from jaxrl.audit.truth import NEGLIGIBLE
from jaxrl.data.audit_summary import Row, Verdict
from jaxrl.stats.sample import t_critical

_SMALL = 0.05  # Of the true value.


def verdict(row: Row, episodes: int) -> Verdict:
    """`episodes` is how many the row's states come from.

    Rare long games make the truth skewed, and a 95% interval then lies wholly above it 6% of the
    time. So a bias is claimed only if its 99% interval is clear of zero, and of the small part of
    the return that the futures leave out.
    """
    if row.bias is None or row.predicted is None or row.true is None:
        return Verdict(finding="unknown", text=_why_unknown(row))
    means = f"it predicts {_number(row.predicted)} on average, where {_number(row.true)} follows"
    if episodes < 2:
        return Verdict(finding="unknown", text=f"One episode allows no verdict: {means}.")
    half = 0.0 if row.bias_ci95 is None else (row.bias_ci95[1] - row.bias_ci95[0]) / 2
    half *= t_critical(episodes - 1, 0.99) / t_critical(episodes - 1)
    low, high, size = row.bias - half, row.bias + half, abs(row.true)
    interval = f"99% interval {_number(low)} to {_number(high)}"
    left_out = NEGLIGIBLE * max(size, abs(row.predicted)) * 1.1
    is_small = max(abs(low), abs(high)) <= _SMALL * size
    if low <= left_out and high >= -left_out:
        start = "The critic is nearly unbiased" if is_small else "No bias is shown"
        text = f"{start}: {means} (bias {_number(row.bias)}, {interval})."
        return Verdict(finding="no clear bias", text=text, bias_ci99=(low, high))
    finding = "overestimates" if row.bias > 0 else "underestimates"
    share = f", or {abs(row.bias) / size:.1%}" if size > half else ""
    start = "The critic is nearly unbiased, though it" if is_small else "The critic"
    amount = f"{_number(abs(row.bias))}{share}"
    text = f"{start} {finding} by {amount}: {means} (the bias has the {interval})."
    return Verdict(finding=finding, text=text, bias_ci99=(low, high))  # type: ignore[arg-type]


def _why_unknown(row: Row) -> str:
    if not row.states:
        return "A cap cut off every future that the critic predicts, so there is no verdict."
    order = (
        ""
        if row.rank_correlation is None
        else f" Its rank correlation with the truth is {row.rank_correlation:.2f}."
    )
    return (
        "The critic's units are not known, so no bias is given; if you know them, give "
        f"--reward-scale.{order}"
    )


def _number(value: float) -> str:
    return (
        f"{value:,.0f}"
        if abs(value) >= 1000
        else f"{value:z.3g}"
        if abs(value) >= 1e-3
        else f"{value:z.4f}"
    )
