"""Decide what tells the rows of one agent and game apart: runs, episodes or training steps.

A heading alone does not say. `episodes` may number episodes or count them, and `steps` may be the
length of an episode or the time in training. So the values decide, and where they cannot, the
table is refused.
"""

import numpy as np
import pandas as pd

from jaxrl.errors import InputError, require
from jaxrl.media.words import listing
from jaxrl.report import headings, logs, pooling, tags
from jaxrl.report.layout import Layout
from jaxrl.report.spreadsheet import Sheet
from jaxrl.report.tidy import rows_of_each

_LONGEST_EPISODE = 108_000  # In frames, under the usual cap.
_TOO_MANY_FOR_CHANCE = 10  # So many lengths do not come in rising order.
_MAY_BE_LENGTHS = ("step", "timestep", "frame")


def settle_repeats(
    points: pd.DataFrame,
    rows: np.ndarray,
    sheet: Sheet,
    layout: Layout,
    is_log: bool,
    warnings: list[str],
) -> bool:
    """Give `points` its final run, step and episode columns, and note the changes in `layout`.

    Args:
        points: One row for each score, with a column for each role that the table has.
        rows: The row of `sheet` that each point is from.
        is_log: Whether the table is one game's log, whose headings are a tool's tags.
        warnings: Gains any assumption that was made.

    Returns:
        Whether the points are single training episodes.
    """

    def heading(role: str) -> str:
        """Empty unless the role was only inferred from a column's heading."""
        inferred = role in layout.keys and role not in layout.named
        return sheet.headings[layout.keys[role][0]] if inferred else ""

    def demote(role: str, kind: str) -> None:
        layout.beside[layout.keys.pop(role)[0]] = kind
        del points[role]

    for column in (i for i in layout.unknown if headings.names_quantities(sheet.headings[i])):
        kinds, name = pd.unique(sheet.cells[rows, column]), sheet.headings[column]
        require(
            len(kinds) == 1,
            f"its column {name!r} says that its values are of several kinds ({listing(kinds, 4)}); "
            f"keep only the rows of scores, or say --columns agent={name} or ignore={name}",
        )
    for role in ("episode", "run"):
        if headings.is_plural(heading(role)) and _is_count(points, role, heading(role)):
            demote(role, "count")
    if "episode" in points and is_log and not headings.MEANS.isdisjoint(headings.words(layout.tag)):
        demote("episode", "count")
    if heading("step") and not is_log and _are_lengths(points, heading("step")):
        demote("step", "length")

    pooling.check_runs_are_alike(points, rows, sheet, layout)
    if "step" in points and is_log and logs.is_last_evaluation(layout.tag, points):
        points["episode"] = points.pop("step")
        layout.keys["episode"] = layout.keys.pop("step")
        layout.named.add("episode")
    if "episode" in points:
        if "step" not in points and heading("episode"):
            _refuse_learning(points, rows, sheet, layout)
        points["episode"] = pd.factorize(points["episode"])[0]
    if "step" in points:
        return _mark_training_episodes(points, sheet, layout, is_log)
    if not {"run", "episode"} & set(points):
        if rows_of_each(points).size().max() > 1:
            _check_rows_are_runs(sheet, layout)
            warnings.append(
                "it has no run column, so rows of one agent and game count as training runs "
                "(--columns episode=row makes them episodes)"
            )
        points["run"] = np.arange(len(points))
    return False


def _is_count(points: pd.DataFrame, role: str, heading: str) -> bool:
    """A column of plural name numbers its rows only if they need it, and it tells them apart."""
    others = [other for other in ("run", "step", "episode") if other != role]
    if role == "episode" and "step" in points and rows_of_each(points, "run").size().max() > 1:
        numbers = pd.to_numeric(points[role], errors="coerce")
        if (numbers.groupby(rows_of_each(points, "run").ngroup()).diff().dropna() == 1).all():
            return False
    groups = rows_of_each(points, *others)
    if groups.size().max() == 1 or rows_of_each(points, role, *others).size().max() > 1:
        return True
    numbers = pd.to_numeric(points[role], errors="coerce").groupby(groups.ngroup())
    require(
        role == "run" or ((numbers.max() - numbers.min() + 1) == numbers.size()).all(),
        f"its column {heading!r} could number episodes or count them; say --columns episode=NAME, "
        "or run=row",
    )
    return False


def _are_lengths(points: pd.DataFrame, heading: str) -> bool:
    name = "".join(headings.words(heading)).removesuffix("s")
    steps, runs = points["step"], rows_of_each(points, "run")
    sizes, rises = runs.size(), runs["step"].diff().dropna()
    if name == "iteration":
        require(
            sizes.max() == 1 or sizes.max() >= _TOO_MANY_FOR_CHANCE or "run" in points,
            f"its column {heading!r} could hold training steps or runs; say --columns step=NAME, "
            "or run=NAME",
        )
    if name not in _MAY_BE_LENGTHS or steps.max() > _LONGEST_EPISODE:
        return False
    if "episode" in points:
        if rows_of_each(points, "run", "episode").size().max() > 1:
            return False  # The episodes are numbered afresh at each step.
        if not (rises >= 0).all():
            order = pd.to_numeric(points["episode"], errors="coerce").argsort(kind="stable")
            rises = rows_of_each(points.iloc[order], "run")["step"].diff().dropna()
        if not (rises >= 0).all() or not rises.any():
            return True
        in_order = (rises > 0).sum() >= _TOO_MANY_FOR_CHANCE
        if in_order or rows_of_each(points, "run", "step").size().min() > 1:
            return False
    elif not (steps % 500).any():
        return False
    elif not headings.is_plural(heading):
        shared = len(sizes) > 1 and steps.nunique() == sizes.max()
        if shared or (rises >= 0).mean() > 0.9 or (rises <= 0).all():
            return False
    elif sizes.max() == 1:
        return True
    elif (rises > 0).all() and (
        len(rises) >= _TOO_MANY_FOR_CHANCE or (len(sizes) > 1 and steps.nunique() == sizes.max())
    ):
        return False
    raise InputError(
        f"its column {heading!r} could hold training steps or the lengths of episodes; say "
        f"--columns step={heading}, or ignore={heading}"
    )


def _refuse_learning(points: pd.DataFrame, rows: np.ndarray, sheet: Sheet, layout: Layout) -> None:
    """The mean of a whole training log is no agent's score."""
    runs, heading = rows_of_each(points, "run"), sheet.headings[layout.keys["episode"][0]]
    run, place = runs.ngroup(), (runs.cumcount() + 0.5) / runs["score"].transform("size")
    first, last = (
        points["score"][part].groupby(run[part]).agg(["mean", "sem", "size"])
        for part in (place < 1 / 3, place > 2 / 3)
    )
    signs = [
        f"its {name!r} changes"
        for i, name in enumerate(sheet.headings)
        if layout.beside.get(i) == "setting" or "loss" in headings.words(name)
        if pd.Series(sheet.cells[rows, i]).groupby(run).nunique().max() > 1
    ]
    risen = last["mean"] - first["mean"] > 6 * np.hypot(first["sem"], last["sem"])
    if (risen & (last["size"].reindex(risen.index) >= 10)).any():
        signs.append("its scores rise")
    require(
        not signs,
        f"{''.join(signs[-1:])} from episode to episode, as in training; say --columns "
        f"step={heading} for a training log, or episode={heading} for an evaluation",
    )


def _mark_training_episodes(
    points: pd.DataFrame, sheet: Sheet, layout: Layout, is_log: bool
) -> bool:
    step = "".join(sheet.headings[i] for i in layout.keys.get("step", ()))
    if tags.meaning(layout.tag).point in ("mean", "last evaluation"):
        single = False
    elif "episode" in points:
        unique = rows_of_each(points, "run", "episode").size().max() == 1
        at_each_step = rows_of_each(points, "run", "step").size()
        single = (
            unique
            and at_each_step.min() == 1
            and len(at_each_step) > rows_of_each(points, "run").ngroups
        )
    else:
        counts_episodes = (headings.role(step) or "-")[0] == "episode"
        single = counts_episodes or (is_log and logs.are_episodes(layout.tag, points))
    if single:
        ratios = (points["step"] / rows_of_each(points, "run")["step"].shift()).dropna()
        require(
            not 0 < (ratios < 0.5).sum() <= (ratios < 1).sum() < 0.1 * len(ratios),
            "its steps start again, so it holds several runs; name their column with --columns "
            "run=NAME, or give each run a file",
        )
        points["episode"] = np.arange(len(points))
    return bool(single)


def _check_rows_are_runs(sheet: Sheet, layout: Layout) -> None:
    kinds, has_states = set(layout.beside.values()), "state" in map(str.lower, sheet.headings)
    require(
        "length" not in kinds or kinds & {"spread", "count"} or has_states,
        "an agent has several rows for one game, with lengths, so they may be episodes or runs; "
        "say --columns episode=row or --columns run=row",
    )
