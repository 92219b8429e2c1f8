"""The experiments' summaries as text."""

from jaxrl.studies.experiment import Summary, over_seeds, with_interval
from jaxrl.terminal import format_table


def scores(summary: Summary) -> str:
    design = summary["design"]
    rows = [
        (
            row["game"].title(),
            row["variant"],
            with_interval(row["score"], ".1f"),
            ", ".join(f"{score:.1f}" for score in row["score"]["values"]),
            with_interval(row["gain"], "+.1f") if "gain" in row else "",
        )
        for row in summary["rows"]
    ]
    header = "Game", "Value", "Score", "Each seed", "Less plain"
    table = format_table(header, rows, left=(0, 1), markdown=True)
    return (
        f"{table}\n\n{over_seeds(design['seeds'])}. Each agent learned for {design['steps']:,} "
        f"steps, and played {design['samples']} games with sticky actions."
    )


def rediscounting(summary: Summary) -> str:
    design, rows = summary["design"], []
    for row in summary["rows"]:
        heads, value = row["heads"], row.get("value")
        rows.append(
            (
                row["discount"],
                f"{sum(row['true']) / len(row['true']):.2f}",
                f"{row['spread']:.2f}",
                f"{heads['rmse']:.3f}",
                f"{value['rmse']:.3f}" if value else "",
                with_interval(row["excess"], "+.3f") if value else "",
                with_interval(heads["bias"], "+.2f"),
                with_interval(value["bias"], "+.2f") if value else "",
            )
        )
    header = (
        *("Discount", "True value", "Its spread", "RMSE, heads", "RMSE, value"),
        *("MSE, heads less value", "Bias, heads", "Bias, value"),
    )
    return (
        f"{format_table(header, rows, markdown=True)}\n\n"
        f"{over_seeds(design['seeds'])}. The intervals also count the choice of states.\n"
        f"Each value learned from {design['steps']:,} steps. The truth is the mean of "
        f"{design['mv_return_samples']} futures from each of {design['mv_samples']:,} states, "
        "in the rewards that the policy was trained on, before any scaling."
    )
