"""Lay a report's numbers out as tables of plain text, which each format then escapes."""

import dataclasses
import math
from typing import Any

from jaxrl.media.pages import EARLY, Cell, Table
from jaxrl.media.words import clean_name, counted, listing, printable
from jaxrl.report.games import title
from jaxrl.report.runs import NOT_RECORDED, Run

METRICS = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}
TRUNCATED, OTHER_RULES = "§", "‡"
OTHER_RULES_NOTE = "A baseline whose rules differ from the others', or are not fully known."
_AUDIT_ROWS, _CHECKPOINT_ROWS = 40, 60
_AUDIT_COLUMNS = {
    "kind": "Prediction",
    "horizon": "Horizon",
    "gamma": "γ",
    "states": "States",
    "predicted": "Predicted",
    "true": "True",
    "bias": "Bias",
    "rmse": "RMSE",
    "explained_variance": "Explained variance",
}


def make_tables(summary: dict[str, Any]) -> dict[str, Table]:
    """The tables that have any rows, by key."""
    tables = {
        "aggregates": _aggregates(summary),
        "by_protocol": _by_protocol(summary),
        "scores": _scores(summary),
        "baselines": _baselines(summary["baselines"]),
        "checkpoints": _checkpoints(summary),
        "comparisons": _comparisons(summary),
        "paired": _paired(summary),
        "protocols": _protocols(summary),
    }
    return {key: table for key, table in tables.items() if table.rows}


def source_lines(summary: dict[str, Any]) -> list[str]:
    """How each path was read, for the user to check."""
    lines = []
    for source in summary["sources"]:
        agents, games = source["agents"], [title(game) for game in source["games"]]
        left_out = "; ".join(source["left_out"][:6]) + "; and more" * (len(source["left_out"]) > 6)
        lines.append(
            f"Read {source['path']} as {source['read_as']}. It gave "
            f"{counted(len(agents), 'agent')} ({listing(agents, 4)}), "
            f"{counted(len(games), 'game')} ({listing(games, 3)}) and "
            f"{counted(source['runs'], 'run')}." + (left_out and f" Left out: {left_out}.")
        )
    return list(map(printable, lines))


def shown_metrics(summary: dict[str, Any]) -> dict[str, str]:
    """Over a single game, the IQM and the median add nothing to the mean."""
    several = any(len(agent["games"]) > 1 for agent in summary["agents"])
    return METRICS if several else {"mean": METRICS["mean"]}


def scale_label(summary: dict[str, Any]) -> str:
    """Such as `Human-normalised score`."""
    label = summary["scale"]["label"]
    return label[0].upper() + label[1:]


def number(value: float, places: int) -> str:
    return f"{round(value, places) + 0.0:,.{places}f}"  # Adding zero turns -0.0 into 0.0.


def _places(size: float, least: int) -> int:
    """Enough decimals for three significant digits."""
    return min(max(2 - math.floor(math.log10(abs(size) or 1)), least), 6)


def _estimate(estimate: dict[str, Any] | None, places: int = 3) -> Cell:
    if estimate is None:
        return Cell("-")
    ends = ", ".join(number(end, places) for end in estimate["ci95"] or ())
    return Cell(number(estimate["value"], places), ends and f"[{ends}]")


def _mean(row: dict[str, Any], places: int) -> Cell:
    """As in `evaluate` and `sweep`, scores that are all alike give no interval."""
    low, high = row["ci95"] or (0, 0)
    half = f"± {number(high - row['mean'], places)}" if high > low else ""
    return Cell(number(row["mean"], places), half)


def _best(values: dict[str, float], summary: dict[str, Any]) -> set[str]:
    """Of these agents, those with the highest value. One method alone has no rival to beat."""
    methods = {row["method"] for row in summary["scores"] if row["agent"] in values}
    highest = max(values.values()) if len(methods) > 1 else None
    return {name for name, value in values.items() if value == highest}


def _marks(summary: dict[str, Any]) -> dict[str, str]:
    """The marks on each agent's aggregates."""
    stopped = {(row["agent"], row["game"]) for row in summary["scores"] if row["stopped_early"]}
    return {
        agent["name"]: EARLY * any((agent["name"], game) in stopped for game in agent["games"])
        + TRUNCATED * agent["truncated"]
        + OTHER_RULES * agent["other_rules"]
        for agent in summary["agents"]
    }


def _explained(rows: list[list[Cell]]) -> str:
    marks = "".join(cell.mark for row in rows for cell in row)
    notes = {
        EARLY: "Includes a run that stopped early.",
        TRUNCATED: "Includes truncated games, which a cap cut off before their end.",
        OTHER_RULES: OTHER_RULES_NOTE,
    }
    return "".join(f" {mark} {note}" for mark, note in notes.items() if mark in marks)


def _aggregates(summary: dict[str, Any]) -> Table:
    agents = [agent for agent in summary["agents"] if agent["aggregates"]]
    settings, metrics, marks = summary["settings"], shown_metrics(summary), _marks(summary)
    has_five = any(agent["atari5_estimate"] for agent in agents)
    comparable = len({tuple(agent["games"]) for agent in agents}) == 1
    places = _places(max((abs(a["aggregates"]["iqm"]["value"]) for a in agents), default=1), 3)
    rows = [
        [
            Cell(agent["name"], mark=marks[agent["name"]]),
            *map(Cell, (agent["resampled"] or "nothing", str(len(agent["games"])))),
        ]
        for agent in agents
    ]
    for metric in metrics:
        sign = -1 if metric == "optimality_gap" else 1
        values = {agent["name"]: sign * agent["aggregates"][metric]["value"] for agent in agents}
        best = _best(values, summary) if comparable else set()
        for row, agent in zip(rows, agents, strict=True):
            cell = _estimate(agent["aggregates"][metric], places)
            row.append(dataclasses.replace(cell, best=agent["name"] in best))
    for row, agent in zip(rows, agents, strict=True):
        row += [_estimate(agent["atari5_estimate"])] * has_five

    caption = scale_label(summary)
    if len(metrics) > 1:
        caption += " across games"
    elif comparable:
        caption += f" on {title(agents[0]['games'][0])}"
    if any(agent["resampled"] for agent in agents):
        caption += (
            f", with 95% stratified bootstrap intervals ({settings['resamples']:,} resamples)"
        )
    caption += ". A lower optimality gap is better." if len(metrics) > 1 else "."
    if has_five:
        caption += " Atari-5 estimates the 57-game median, with a further error of about 10%."
    caption += _explained(rows)
    if len(summary["protocols"]) > 1:
        caption += " The scores come from different protocols."
    header = ["Agent", "Resampled", "Games", *metrics.values(), *["Atari-5"] * has_five]
    return Table("Aggregates", caption, header, rows, labels=2)


def _name_without_protocol(score: dict[str, Any]) -> str:
    return f"{score['method']} [{score['variant']}]" if score["variant"] else score["method"]


def _is_crossed(summary: dict[str, Any]) -> bool:
    """Whether there are several agents, and some were scored under several protocols."""
    places = [(_name_without_protocol(row), row["game"]) for row in summary["scores"]]
    return len({name for name, _ in places}) > 1 and len(set(places)) < len(places)


def _grid(cells: dict[tuple[tuple[str, ...], str], Cell]) -> tuple[list[str], list[list[Cell]]]:
    """The columns and the rows of cells that are keyed by a row's labels and a column."""
    columns = list(dict.fromkeys(column for _, column in cells))
    return columns, [
        [*map(Cell, labels), *(cells.get((labels, column), Cell("-")) for column in columns)]
        for labels in dict.fromkeys(labels for labels, _ in cells)
    ]


def _by_protocol(summary: dict[str, Any]) -> Table:
    """Agents × protocols, across games."""
    agents = [agent for agent in summary["agents"] if len(agent["games"]) > 1]
    if not (_is_crossed(summary) and len({tuple(agent["games"]) for agent in agents}) == 1):
        return Table("", "", [], [])
    places: dict[str, set[tuple[str, str]]] = {agent["name"]: set() for agent in agents}
    for row in (row for row in summary["scores"] if row["game"] in agents[0]["games"]):
        places[row["agent"]].add((_name_without_protocol(row), row["protocol"]))
    place = {name: min(own) if len(own) == 1 else (name, "mixed") for name, own in places.items()}
    iqm, marks = {a["name"]: a["aggregates"]["iqm"] for a in agents}, _marks(summary)
    best = set()
    for protocol in {protocol for _, protocol in place.values()}:
        best |= _best({n: iqm[n]["value"] for n in iqm if place[n][1] == protocol}, summary)
    columns, rows = _grid(
        {
            ((label,), protocol): dataclasses.replace(
                _estimate(iqm[name]), mark=marks[name], best=name in best
            )
            for name, (label, protocol) in place.items()
        }
    )
    caption = (
        f"IQM of the {summary['scale']['label']} under each protocol, with the "
        f"intervals of the aggregates.{_explained(rows)}"
    )
    return Table("Agents by protocol", caption, ["Agent", *columns], rows)


def _scores(summary: dict[str, Any]) -> Table:
    scores, crossed = sorted(summary["scores"], key=lambda row: row["game"]), _is_crossed(summary)
    units = {row["resampled"] for row in scores} - {None}
    games: dict[str, list[dict[str, Any]]] = {}
    for row in scores:
        games.setdefault(row["game"], []).append(row)
    agents = [agent["name"] for agent in summary["agents"]]
    cells: dict[tuple[tuple[str, ...], str], Cell] = {}
    for game, own in games.items():
        places, best = _places(max(abs(row["mean"]) for row in own), 1), set()
        for protocol in {row["protocol"] for row in own} if crossed else [None]:
            rivals = (row for row in own if protocol in (None, row["protocol"]))
            best |= _best({row["agent"]: row["mean"] for row in rivals}, summary)
        for row in own:
            mark = "*" * (len(units) > 1 and row["resampled"] == "episodes")
            mark += EARLY * row["stopped_early"] + TRUNCATED * row["truncated"]
            mark += OTHER_RULES * row["other_rules"]
            cell = dataclasses.replace(_mean(row, places), mark=mark, best=row["agent"] in best)
            if crossed:
                cells[(title(game), _name_without_protocol(row)), row["protocol"]] = cell
            else:
                cells[(title(game),), row["agent"]] = cell

    if crossed:
        labels = ["Game", "Agent"]
    else:  # The longer list runs down the page.
        labels, grid = ["Game"], [(title(game), agent) for game in games for agent in agents]
        cells = {((game,), agent): cells.get(((game,), agent), Cell("-")) for game, agent in grid}
        if len(agents) > len(games):
            labels = ["Agent"]
            cells = {((agent,), game): cell for ((game,), agent), cell in cells.items()}
    columns, rows = _grid(cells)

    caption = "Mean raw score" + " under each protocol" * crossed
    if units:
        over = "training runs" if "runs" in units else "the episodes of one training run"
        caption += f", ± half of the 95% Student-t interval over {over}"
    caption += ". * Over the episodes of one training run." if len(units) > 1 else "."
    caption += _explained(rows)
    if len(summary["protocols"]) > 1 and not crossed:
        caption += " The scores come from different protocols."
    return Table("Scores", caption, [*labels, *columns], rows, labels=len(labels))


def _checkpoints(summary: dict[str, Any]) -> Table:
    """Score and value bias against steps. Many checkpoints are left to the figures."""
    curves = [curve for curve in summary["curves"] if curve["checkpoints"]]
    has_bias, rows = any(curve["value_bias"] for curve in curves), []
    for curve in curves:
        names = [Cell(curve["agent"]), Cell(title(curve["game"])), Cell(curve["resampled"])]
        places = _places(max(abs(point["mean"]) for point in curve["scores"]), 1)
        biases = {point["step"]: _mean(point, 3) for point in curve["value_bias"]}
        for point in curve["scores"]:
            step = Cell(f"{point['step']:,.0f}", curve["unit"] * (curve["unit"] != "steps"))
            bias = [biases.get(point["step"], Cell("-"))] * has_bias
            rows.append([*names, step, _mean(point, places), *bias])
    caption = "Mean raw score during training, ± half of the 95% Student-t interval."
    caption += " Value bias is prediction minus return, in training units." * has_bias
    header = ["Agent", "Game", "Interval over", "Step", "Score", *["Value bias"] * has_bias]
    return Table("Checkpoints", caption, header, rows * (len(rows) <= _CHECKPOINT_ROWS), labels=3)


def _comparisons(summary: dict[str, Any]) -> Table:
    rows = []
    for row in summary["comparisons"]:
        chance = row["probability_of_improvement"]
        second = Cell(row["second"], mark="" if row["same_protocol"] else OTHER_RULES)
        names = [Cell(row["first"]), second, Cell(chance["resampled"] or "nothing")]
        rows.append([*names, Cell(str(row["games"])), _estimate(chance)])
    caption = (
        "The chance that X outscores Y on a game that both played, with a tie counting half, and "
        "its 95% bootstrap interval. It compares whatever was resampled: runs or single episodes."
    )
    if any(row[1].mark for row in rows):
        caption += f" {OTHER_RULES} Not known to share a protocol."
    header = ["X", "Y", "Resampled", "Games", "P(X > Y)"]
    return Table("Probability of improvement", caption, header, rows, labels=3)


def _paired(summary: dict[str, Any]) -> Table:
    rows = [
        [
            *map(Cell, (title(row["game"]), row["first"], row["second"])),
            _estimate(row["difference"], _places(row["difference"]["value"], 1)),
            *(Cell(str(row[key])) for key in ("wins", "ties", "losses")),
        ]
        for row in summary["paired"]
    ]
    caption = (
        "X's score minus Y's on the same episodes (one protocol and seed), with a 95% Student-t "
        "interval over episodes."
    )
    header = ["Game", "X", "Y", "Difference", "Wins", "Ties", "Losses"]
    return Table("Paired comparison", caption, header, rows, labels=3)


def _protocols(summary: dict[str, Any]) -> Table:
    differences = summary["protocol_differences"]
    marked = {agent["name"] for agent in summary["agents"] if agent["other_rules"]}
    rows = [
        [
            Cell(entry["name"]),
            Cell(", ".join(name + OTHER_RULES * (name in marked) for name in entry["agents"])),
            *(Cell(values.get(entry["name"], "not recorded")) for values in differences.values()),
        ]
        for entry in summary["protocols"]
        if entry["rules"] or len(summary["protocols"]) > 1
    ]
    caption = f"The scores come from {counted(len(rows), 'protocol')}."
    caption += " The rules that differ are listed." if differences else ""
    return Table("Protocols", caption, ["Protocol", "Agents", *differences], rows, labels=2)


def _baselines(baselines: list[dict[str, Any]]) -> Table:
    """How each baseline's scores were earned, and how its rules differ."""
    rows, sources = [], dict[str, None]()
    causes, notes = dict[str, list[str]](), dict[str, list[str]]()
    for each in baselines:
        name, differs = each["agent"], each["differs_in"]
        fewest, most = each["runs"]
        runs = f"{fewest}-{most}" if fewest < most else str(most)
        facts = (each[key] for key in ("algorithm", "rules", "budget", "checkpoint", "episodes"))
        marked = Cell(name, mark=OTHER_RULES if differs else "")
        rows.append([marked, *map(Cell, (*facts, each["citation"], str(each["games"]), runs))])
        known = [rule for rule in differs if rule != NOT_RECORDED]
        if known:
            causes.setdefault(f"differing in {', '.join(known)}", []).append(name)
        if known != differs:
            causes.setdefault("whose rules, or the others', are not all recorded", []).append(name)
        if each["note"]:
            notes.setdefault(each["note"], []).append(name)
        sources[each["source"]] = None
    caption = "How the published scores were earned. One score for a game may be a mean of runs."
    for cause, names in causes.items():
        caption += f" {OTHER_RULES} {', '.join(names)}, {cause}."
    caption += "".join(f" {', '.join(names)}: {note}" for note, names in notes.items())
    caption += f" The scores are from {'; '.join(sources)}."
    header = ["Baseline", "Algorithm", "Rules", "Budget", "Checkpoint", "Episodes", "Citation"]
    return Table("Baselines", caption, [*header, "Games", "Scores a game"], rows, labels=7)


def audit_table(run: Run) -> Table:
    """The rows of a result's value audit."""
    audit = run.audit

    def text(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if 0.999 < value < 1 else f"{value:.4g}"  # Discounts near 1.
        return "-" if value is None else clean_name(str(value))

    def cell(row: dict[str, Any], key: str) -> Cell:
        ends = row.get(f"{key}_ci95")
        detail = f"[{', '.join(map(text, ends[:2]))}]" if isinstance(ends, list) else ""
        if key == "kind" and row.get("member"):
            detail = text(row["member"])
        return Cell(
            "∞" if key == "horizon" and row.get(key) is None else text(row.get(key)), detail
        )

    truth = "the return that followed"
    if audit["method"] == "multiverse":
        truth = f"the mean of {audit['branches']} futures from the same state"
    caption = f"Predicted values against {truth}, in training units. Bias has a 95% interval."
    records = audit["rows"]
    if len(records) > _AUDIT_ROWS:
        records = records[:: -math.ceil(len(records) / _AUDIT_ROWS)][::-1]
        caption += " The result's summary.json has further horizons."
    rows = [[cell(row, key) for key in _AUDIT_COLUMNS] for row in records]
    return Table(
        f"Value audit of {run.agent} on {title(run.game)}",
        caption,
        list(_AUDIT_COLUMNS.values()),
        rows,
    )
