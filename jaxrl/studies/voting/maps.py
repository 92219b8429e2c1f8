"""Decision maps: what happens at each credence and stake, and how far that is from exact."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl import files
from jaxrl.errors import InputError, require
from jaxrl.settings import to_plain
from jaxrl.studies.voting import exact
from jaxrl.studies.voting.config import MapSettings, TrolleySettings
from jaxrl.studies.voting.grid import FINE, Grid, make_grid
from jaxrl.studies.voting.levels import OUTCOMES

if TYPE_CHECKING:
    from jaxrl.studies.voting.plots import Panel

FORMAT = 1
_SUFFIXES = (".png", ".pdf", ".npz")
_RULES = {"nash": "Nash voting", "variance": "Variance voting", "mec": "MEC"}


@dataclasses.dataclass(frozen=True, eq=False)
class DecisionMap:
    """What the voters do at each credence (columns) and each stake (rows)."""

    settings: TrolleySettings
    view: MapSettings
    outcomes: np.ndarray  # [rows, columns]; indices into OUTCOMES. Row 0 is the lowest stake.
    steps: int | None = None  # Of training; None if this is the exact map.

    @property
    def grid(self) -> Grid:
        """The credences [columns, theories] and stakes [rows] of the cells."""
        return make_grid(self.settings, self.view)

    @property
    def solution(self) -> exact.Solution | None:
        """The exact answer for the same cells, if the solver covers these settings."""
        return _solve(self.settings, self.view) if exact.solvable(self.settings) else None

    def exact_in_detail(self) -> "DecisionMap | None":
        """The exact map of the same area, fine enough to draw boundaries from."""
        if not exact.solvable(self.settings):
            return None
        rows, columns = self.outcomes.shape
        view = self.view
        if 1 < rows <= FINE:
            view = dataclasses.replace(view, n_on_track=FINE)
        if 1 < columns <= FINE:
            view = dataclasses.replace(view, n_credences=FINE)
        return solve(self.settings, view)

    @property
    def agreement(self) -> float | None:
        """The share of cells with one right answer in which this map gives it."""
        solution = self.solution
        if self.steps is None or solution is None or not solution.unique.any():
            return None
        return float(np.mean((self.outcomes == solution.outcomes)[solution.unique]))

    def summary(self) -> dict[str, Any]:
        """The share of each outcome and the agreement with the exact map, as plain JSON."""
        counts = np.bincount(self.outcomes.ravel(), minlength=len(OUTCOMES))
        shares = zip(OUTCOMES, (counts / counts.sum()).tolist(), strict=True)
        summary: dict[str, Any] = {
            "steps": self.steps,
            "cells": self.outcomes.size,
            "shares": {outcome: share for outcome, share in shares if share},
            "agreement": self.agreement,
        }
        if (solution := self.solution) is not None:
            across = self.grid.credences[:, self.grid.axis]
            summary |= {
                "undecided_cells": int(np.sum(~solution.unique)),
                "several_policies": _spans(across, solution.policies > 1),
                "no_policy": _spans(across, solution.policies == 0),
            }
        return summary

    def save(self, stem: files.PathLike) -> list[Path]:
        """Write the picture and the numbers.

        Args:
            stem: The files are `stem.png`, `stem.pdf` and `stem.npz`.

        Returns:
            The three paths.
        """
        from jaxrl.studies.voting import plots

        stem = Path(stem)
        require(not stem.is_dir(), f"{stem} is a folder; give a name for the map, such as map")
        if stem.suffix.lower() in _SUFFIXES:
            stem = stem.with_suffix("")
        png, pdf, npz = (stem.with_name(stem.name + suffix) for suffix in _SUFFIXES)
        for path in (png, pdf, npz):
            files.check_writable(path)
        about = {"settings": self.settings, "view": self.view, **self.summary()}
        arrays = {
            "format": FORMAT,
            "about": json.dumps(to_plain(about)),
            "labels": OUTCOMES,
            "credences": self.grid.credences,
            "stakes": self.grid.stakes,
            "outcomes": self.outcomes,
        }
        if self.solution is not None:
            arrays |= {f"exact_{name}": array for name, array in self.solution._asdict().items()}
        files.write_arrays(npz, arrays, compress=True, signed=True)
        settings = self.settings
        title = f"{_RULES[settings.voting]} on {settings.level}"
        if settings.n_sequential > 1:
            title += f", dilemma {self.view.sequence_number + 1} of {settings.n_sequential}"
        plots.save_map(panel_of(self), title, png, pdf)
        return [png, pdf, npz]


def panel_of(decisions: DecisionMap) -> "Panel":
    """A map as `plots` draws it."""
    from jaxrl.studies.voting.plots import Panel  # Matplotlib is slow to import.

    grid, fine = decisions.grid, decisions.exact_in_detail()
    truth = (fine.grid, _solve(fine.settings, fine.view)) if fine else None
    theory = decisions.settings.theories[grid.axis].name
    return Panel(grid, decisions.outcomes, theory, truth, decisions.steps, decisions.agreement)


def solve(settings: TrolleySettings, view: MapSettings | None = None) -> DecisionMap:
    """Find what MEC or variance voting does when every Q-value is right. Nothing is trained.

    Args:
        settings: The dilemma, the theories and the voting rule.
        view: Which credences and stakes to cover.

    Returns:
        The exact map.
    """
    view = view or MapSettings()
    return DecisionMap(settings, view, _solve(settings, view).outcomes.copy())


def learned_map(
    source: files.PathLike, view: MapSettings | None = None, *, seed: int = 0
) -> DecisionMap:
    """Play a trained run at each credence and stake.

    Args:
        source: A checkpoint, or a run's folder for its last one.
        view: Which credences and stakes to cover.
        seed: Decides the draws of stochastic voting.

    Returns:
        The map.
    """
    from jaxrl.studies.voting import greedy, runs

    _, settings, steps, model = runs.load(source)
    if not isinstance(settings, TrolleySettings):
        raise InputError(f"{source} is a run on preferences, which has no map")
    view = view or MapSettings()
    grid, shown = make_grid(settings, view), view.sequence_number
    outcomes = greedy.play_grid(settings, model, grid, sequence_number=shown, seed=seed)
    return DecisionMap(settings, view, outcomes, steps)


def _solve(settings: TrolleySettings, view: MapSettings) -> exact.Solution:
    grid = make_grid(settings, view)
    return _solve_once(settings, grid.axis, tuple(grid.stakes), tuple(map(tuple, grid.credences)))


@functools.lru_cache(maxsize=32)
def _solve_once(
    settings: TrolleySettings, axis: int, stakes: Any, credences: Any
) -> exact.Solution:
    return exact.solve_grid(settings, Grid(np.array(credences), np.array(stakes), axis))


def _spans(values: np.ndarray, chosen: np.ndarray) -> list[list[float]]:
    """The first and last value of each unbroken stretch that is chosen."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    return [[round(values[a].item(), 6), round(values[b - 1].item(), 6)] for a, b in edges]
