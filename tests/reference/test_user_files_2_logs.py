"""Other libraries' logs give the values that their folder states."""

import json

import pytest

from jaxrl.report import make_report
from tests import references
from tests.report.sources import read_runs

EXPECTED = references.ROOT / "user-files-2" / "expected.json"
CASES = json.loads(EXPECTED.read_text("utf-8")) if EXPECTED.is_file() else {}


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("logs/")] or [None])
def test_logs(name):
    folder = references.folder("user-files-2")
    case, path = CASES[name], folder / name
    if case["kind"] != "means":
        with pytest.raises(ValueError, match="--check-scores false"):
            make_report(path)
        return

    scores = make_report(path, resamples=100).summary["scores"]

    found = {}
    for row in scores:
        found.setdefault("*" if "*" in case["means"] else row["agent"], {})[row["game"]] = row[
            "mean"
        ]
    assert found == {agent: pytest.approx(own, abs=0.006) for agent, own in case["means"].items()}
    assert {row["runs"] for row in scores} == {case["runs"]}


@pytest.mark.parametrize(
    ("name", "skip"),
    [("user-files/agents/boxing_run", 4), ("user-files-2/agents/gymnasium_wrappers", 1)],
)
def test_a_monitor_of_v5_counts_the_agents_steps(name, skip):
    top, _, rest = name.partition("/")
    folder = references.folder(top) / rest
    rows = (folder / "0.monitor.csv").read_text().splitlines()[2:]

    (run,), _ = read_runs(folder)

    assert run.curves[0].steps[-1] == sum(int(row.split(",")[1]) for row in rows) / skip
