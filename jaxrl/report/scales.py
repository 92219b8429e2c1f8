"""The scale that puts scores of different games together: what counts as 0 and as 1 on each."""

import dataclasses
import statistics
from collections.abc import Mapping
from typing import Any

from jaxrl.errors import require
from jaxrl.media.words import listing
from jaxrl.report.environments import PROCGEN, full_id
from jaxrl.report.games import atari_game, split_version
from jaxrl.report.runs import Run, grouped
from jaxrl.report.settings import ReportSettings
from jaxrl.stats.baselines import baselines
from jaxrl.stats.scores import normalised, procgen_bounds, random_and_human, random_and_record

Ends = tuple[float, float]
_LABELS = {
    "human": "human-normalised score",
    "record": "record-normalised score",
    "none": "score as given",
    "procgen-easy": "score normalised by Procgen's easy bounds",
    "procgen-hard": "score normalised by Procgen's hard bounds",
    "mixed": "normalised score",
}


@dataclasses.dataclass(frozen=True)
class Scale:
    name: str  # As `--normalise` takes it, or `mixed`.
    ends: Mapping[str, Ends]  # Of the games that have a reference.

    @property
    def label(self) -> str:
        return _LABELS.get(self.name, f"score normalised by {self.name}")

    def __call__(self, game: str, scores: Any) -> Any:
        """`scores` on this scale, or None for a game without a reference."""
        return scores if self.name == "none" else normalised(scores, self.ends.get(game))


def make_scale(runs: list[Run], settings: ReportSettings) -> Scale:
    """The scale that the settings ask for, on the games of these runs."""
    if settings.normalise == "none":
        return Scale("none", {})
    by_game = grouped(runs, lambda run: run.game)
    given, ends, names = _given(by_game, settings), {}, set()
    for game, own in by_game.items():
        name = _usual_scale(own) if settings.normalise == "auto" else settings.normalise
        if found := given.get(game) or _ends(name, own):
            ends[game] = found
            names.add("mixed" if game in given else name)
    if settings.normalise in baselines() and settings.normalise != "human":
        bare = {split_version(game)[0] for game in by_game}
        near = [g for g in baselines()[settings.normalise].scores if split_version(g)[0] in bare]
        hint = f". It has {listing(near)}; to use another version, say --merge-versions"
        require(
            ends,
            f"the baseline {settings.normalise} has no score above random play's on "
            f"{listing(by_game, 3)}{hint if set(near) - by_game.keys() else ''}",
        )
    unused = "human" if settings.normalise == "auto" else settings.normalise
    return Scale("mixed" if len(names) > 1 else next(iter(names), unused), ends)


def _given(games: Mapping[str, Any], settings: ReportSettings) -> dict[str, Ends]:
    known = {game.lower().removeprefix(PROCGEN): game for game in games}
    given = {}
    for name, ends in settings.given_bounds.items():
        game = known.get((atari_game(name) or name).lower().removeprefix(PROCGEN), "")
        require(game, f"--bounds names {name}, but the scores are of {listing(games)}")
        given[game] = ends
    return given


def _difficulties(runs: list[Run]) -> set[str]:
    rules = (run.protocol or {} for run in runs)
    return {each["difficulty"] for each in rules if "difficulty" in each}


def _usual_scale(runs: list[Run]) -> str:
    if runs[0].game.startswith(PROCGEN) and len(found := _difficulties(runs)) == 1:
        return f"procgen-{found.pop()}"
    return "human"


def _ends(name: str, runs: list[Run]) -> Ends | None:
    game = runs[0].game
    if name in ("human", "record"):
        return (random_and_human if name == "human" else random_and_record)(game)
    if name.startswith("procgen-"):
        difficulty = name.removeprefix("procgen-")
        others = _difficulties(runs) - {difficulty} if game.startswith(PROCGEN) else set()
        require(not others, f"{game} was played at {listing(others)}, so {name} does not fit it")
        return procgen_bounds(game.removeprefix(PROCGEN), difficulty)
    scores, random = baselines()[name].scores, baselines()["random"].scores
    # Where versions were merged, the game's name has none.
    ids = [each for each in scores if game in (each, split_version(each)[0])]
    played = next((full_id(run) for run in runs if full_id(run) in ids), next(iter(ids), None))
    if played is None:
        return None
    # Random play was measured on the versions that still run, and stands in for retired ones.
    later = (each for each in random if split_version(each)[0] == split_version(played)[0])
    low = random.get(played) or random.get(next(later, ""))
    high = statistics.fmean(scores[played])
    return (low[0], high) if low and high > low[0] else None
