"""Published agents' scores, with what is known of how each was earned."""

import dataclasses
import functools
import tomllib
import types
from collections.abc import Mapping
from typing import Any

from jaxrl.stats.scores import TABLES, random_and_human, suite_games, table_rows

UNKNOWN = "unknown"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Baseline:
    """One entry of `tables/baselines.toml`."""

    name: str
    algorithm: str
    papers: list[str]
    source: str  # Where our copy of the scores is from.
    budget: str = UNKNOWN
    checkpoint: str = UNKNOWN  # `best` or `final`; `none` for what was not trained.
    episodes: str = UNKNOWN  # Those that a score is the mean of.
    protocol: str | None = None  # The name of its Atari rules.
    rules: dict[str, Any] = dataclasses.field(default_factory=dict)  # Departures from those.
    control: bool = False  # It played Gymnasium's environments, as their ids define them.
    note: str = ""

    @property
    def scores(self) -> Mapping[str, list[float]]:
        """By ROM id or Gymnasium id: each run's score, or one published mean."""
        return _scores()[self.name]

    @property
    def citation(self) -> str:
        """Such as `Hessel et al. 2018 (arXiv:1710.02298)`."""
        cited = []
        for paper in (_papers()[key] for key in self.papers):
            others = " et al." if paper["author"].endswith("others") else ""
            where = f" (arXiv:{paper['eprint']})" if "eprint" in paper else ""
            cited.append(f"{paper['author'].partition(',')[0]}{others} {paper['year']}{where}")
        return "; ".join(cited)


def _toml(name: str) -> dict[str, Any]:
    return tomllib.loads((TABLES / f"{name}.toml").read_text(encoding="utf-8"))


@functools.cache
def _papers() -> dict[str, dict[str, Any]]:
    return _toml("papers")


@functools.cache
def baselines() -> Mapping[str, Baseline]:
    """Every built-in baseline, by name."""
    entries = _toml("baselines").items()
    return types.MappingProxyType({name: Baseline(name=name, **each) for name, each in entries})


@functools.cache
def _scores() -> dict[str, dict[str, list[float]]]:
    found: dict[str, dict[str, list[float]]] = {"random": {}, "human": {}}
    for game in suite_games("atari-57"):
        for name, score in zip(("random", "human"), random_and_human(game) or (), strict=True):
            found[name][game] = [score]
    found["random"] |= {row["game"]: [float(row["random"])] for row in table_rows("random")}
    for row in table_rows("baselines"):
        runs = found.setdefault(row["baseline"], {}).setdefault(row["game"], [])
        runs.append(float(row["score"]))
    return found


def bibtex(key: str) -> str | None:
    """A paper's entry, or None if we do not know where it can be found."""
    fields = dict(_papers()[key])
    if fields.keys().isdisjoint(("eprint", "journal", "url")):
        return None
    fields["title"] = f"{{{fields['title']}}}"  # The braces keep its capitals.
    if "eprint" in fields:
        fields |= {"archivePrefix": "arXiv", "note": f"arXiv:{fields['eprint']}"}
    body = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
    return f"@{'article' if 'journal' in fields else 'misc'}{{{key},\n{body}}}\n"
