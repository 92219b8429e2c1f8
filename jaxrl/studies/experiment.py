"""What the studies' experiments share: seeds, a folder, intervals, and a table and figure."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.errors import require
from jaxrl.settings import check_range, check_settings, setting, to_plain, with_defaults
from jaxrl.stats.sample import sample_mean

FORMAT = 1
SUMMARY, TABLE, FIGURE = "summary.json", "table.md", "figure.png"
# Seeds can be added. An agent is known by the hash of its weights, wherever its file has moved.
_FREE = ("seeds", "agent")

Summary = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design:
    """An experiment's budget. Seeds can be added to a folder later, and the rest is fixed."""

    seeds: tuple[int, ...] = setting((1, 2, 3), "One run of everything for each.")

    def __post_init__(self) -> None:
        check_settings(self)
        check_seeds(self.seeds, most=2**32 - 1)

    def claim(self, output: files.PathLike, name: str) -> contextlib.AbstractContextManager[Path]:
        fixed = {key: value for key, value in vars(self).items() if key not in _FREE}
        record = {"format": FORMAT, "experiment": name, **fixed}

        def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
            return {k: v for k, v in with_defaults(stored, self).items() if k not in _FREE}

        return files.claim_folder(Path(output).expanduser(), record, upgrade=upgrade)

    def publish(
        self,
        folder: Path,
        findings: Summary,
        tabulate: Callable[[Summary], str],
        plot: Callable[[Summary, Path], None],
    ) -> Summary:
        """Write the summary, and the table and figure that are drawn from it alone."""
        summary = to_plain({"format": FORMAT, "design": self, **findings})
        files.write_json(folder / SUMMARY, summary)
        files.write_text(folder / TABLE, tabulate(summary) + "\n")
        plot(summary, folder / FIGURE)
        return summary


def check_seeds(seeds: Sequence[int], *, most: int) -> None:
    require(len(seeds), "name at least one seed")
    for seed in seeds:
        check_range("seed", seed, least=0, most=most)
    require(len(set(seeds)) == len(seeds), "a seed is listed twice")


def estimate(values: Any, *, share: bool = False) -> Summary:
    """The mean of independent values, its 95% t interval, and the values."""
    mean, _, ci95, _ = sample_mean(values)
    interval = np.clip(ci95, 0, 1) if share and ci95 else ci95
    return to_plain({"mean": mean, "ci95": interval, "values": values})


def difference(first: Summary, second: Summary) -> Summary:
    """The estimate of `first` less `second`, paired seed by seed."""
    return estimate(np.subtract(first["values"], second["values"]))


def with_interval(found: Summary, style: str) -> str:
    """An estimate as `mean [low, high]`, in a `format` style such as `.2f`."""
    text, ci95 = format(found["mean"], style), found["ci95"]
    return f"{text} [{ci95[0]:{style}}, {ci95[1]:{style}}]" if ci95 else text


def over_seeds(seeds: Sequence[int]) -> str:
    """What a table's figures are."""
    return f"Means of {len(seeds)} seeds, with 95% t intervals" if seeds[1:] else "One seed"
