"""Damaged results are refused by name, and mended by resuming. Fuzzing found these kinds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxrl
from jaxrl.audit.store import audited_futures
from jaxrl.data.summary import stored_summary


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/result", tmp_path / "r")


def spoil(path, name, change):
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **{**arrays, name: change(arrays[name])})


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("lives", lambda a: a[:1]),
        ("seed", lambda a: np.nan),
        ("rewards", lambda a: a * np.nan),
        ("actions", lambda a: a + 6),
        ("frame_actions", lambda a: a + 200),
        ("head_values", lambda a: a[:, :2]),
    ],
)
def test_arrays_that_do_not_fit_each_other(folder, name, change):
    spoil(folder / "episode-000000.npz", name, change)

    with pytest.raises(ValueError, match=f"episode-000000.npz has bad {name}"):
        jaxrl.load_result(folder).episodes[0]


def test_futures_that_contradict_their_lengths(folder):
    spoil(next(folder.glob("multiverse/*/000000-*")), "points", lambda a: a[:, :0])

    with pytest.raises(ValueError, match=r"policy\.npz is damaged"):
        audited_futures(jaxrl.load_result(folder), 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda audit: audit["rows"][0].update(rmse="x"), "audit: rows: rmse"),
        (lambda audit: audit["rows"][1].pop("gamma"), "'gamma' is missing"),
        (lambda audit: audit.update(units=[]), "units: expected named settings"),
        (lambda audit: audit.update(ips=np.nan), "damaged result: its audit holds NaN or infinity"),
    ],
)
def test_a_damaged_audit(folder, change, cause):
    summary = json.loads((folder / "summary.json").read_text())
    change(summary["audit"])
    (folder / "summary.json").write_text(json.dumps(summary))

    with pytest.raises(ValueError, match=cause):
        jaxrl.load_result(folder)
    assert stored_summary(folder) is None  # So a resumed run writes a new one.
