"""Run every notebook, with its `parameters` cell made small."""

import ast
from pathlib import Path

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pytest
from IPython import display

from tests.compiling import quick_compilation  # noqa: F401

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SMALL = {
    "auditing": {"samples": 2, "max_steps": 200, "states": 4, "futures": 4, "horizons": [1, 30]},
    "evaluating": {"samples": 2, "max_steps": 100},
    "imitation": {"samples": 2, "max_steps": 100, "epochs": 1, "seeds": [1]},
    "jitted-functions": {"max_steps": 40},
    "multiverse": {"moment": 20, "futures": 4, "steps": 10},
    "own-critic": {"samples": 4, "states": 8, "futures": 4},
    "pqn": {"num_envs": 4, "num_steps": 8, "updates": 2, "rounds": 2, "max_steps": 20},
    "shift": {"steps": 640, "size": 4, "samples": 8},
    "truncated-values": {"lanes": 2, "steps": 100, "updates": 5, "samples": 1},
    "voting": {"steps": 3200, "cells": 10},
}


def made_small(path):
    notebook, small = nbformat.read(path, as_version=4), SMALL[path.stem]
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    names = {node.id for node in ast.walk(ast.parse(cell.source)) if isinstance(node, ast.Name)}
    assert names >= small.keys()
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in small.items())
    return notebook


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_its_cells_run_and_draw(path, tmp_path, monkeypatch):
    """In this process, which spares each notebook the imports and the full compilation."""
    shown, names = [], {"__name__": "__main__"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(display, "display", lambda *things: shown.extend(things))
    monkeypatch.setattr(plt, "show", plt.figure)  # As in a notebook, the next plot is a new one.
    plt.close("all")

    for cell in made_small(path).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)

    figures = [plt.figure(number) for number in plt.get_fignums()]
    plt.close("all")
    images = [thing.data for thing in shown if isinstance(thing, display.Image)]
    assert any(data.startswith(b"\x89PNG") for data in images) or any(
        axes.has_data() for figure in figures for axes in figure.axes
    )


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_draws_in_a_real_kernel(path, tmp_path):
    notebook = made_small(path)
    # The other tests ask for a backend that shows nothing.
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%matplotlib inline"))

    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
