"""One rule for names: a run's path, less its game, seed, time and UUID, is its agent."""

import collections
import dataclasses
import functools
import itertools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrl.atari.games import NamedGame, game_spans, split_suffix
from jaxrl.media.words import clean_name, listing
from jaxrl.report import headings
from jaxrl.report.games import atari_version
from jaxrl.report.runs import Run

Parts = tuple[str, ...]

_GAME, _TIME, _GAP = "\0", "\1", "\2"  # These stand where something was taken out.
_DAY = r"[-_.]?(0[1-9]|1[0-2])[-_.]?[0-3]\d"
_CLOCK = r"[012]\d[-_:.]?[0-5]\d([-_:.]?\d\d([-_.]\d{3,6})?)?"
# What tells one launch from the next: a UUID, Ray's trial id, or a time.
LAUNCH = re.compile(
    r"(?<![0-9a-z])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{5}_0\d{4}(_\d+)?)"
    r"(?![0-9a-z])"
    # Ray puts random letters straight after the time.
    rf"|(?<!\d)(20[1-4]\d{_DAY}[-_T ]*{_CLOCK}([a-z0-9]\w{{5,7}}$|Z|(?!\d))"
    rf"|(20[1-4]\d{_DAY}|[12]\d{_DAY}[-_]{_CLOCK}|[012]\d[-:][0-5]\d[-:][0-5]\d)(?!\d)"
    r"|1[3-9]\d{8}(\.\d+|\d{3})?(?!\d))"
    r"|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\d\d_\d\d-\d\d-\d\d"
)
_EXTENSION = re.compile(r"\.(safetensors|zip|pt|pth|cleanrl_model)(\.gz)?$")
_SEED = re.compile(
    r"(?i:(?<![a-z])(seed|run|trial)[-_= ]?\d+)"
    # A number with no word of its own before it, and a time after it.
    rf"|(?:(?<=/)|(?<=__)|(?<={_GAME}[-_]))\d+(?=[-_/]+{_TIME})"
)
_NUMBER = re.compile(r"(?<=[-_ /])(?<!\de-)\d{1,9}(?![^-_ /])")
_FILLER = re.compile(
    r"(checkpoints?|milestones|(rl_)?models?|agent|weights|results?|eval|logs?|runs?|summary)$"
)


class Stripped(NamedTuple):
    text: str  # With a mark in place of each thing that was taken out.
    version: str  # Of the Atari environment id that was taken out, if there was one.
    had_seed: bool


def strip(parts: Parts, game: str) -> Stripped:
    """Take the game, the seed and the time out of a path."""
    marked = [_mark(part, game) for part in parts]
    text, seeds = _SEED.subn(_GAP, "".join(f"/{part}" for part, _ in marked))
    return Stripped(text, next((each for _, each in reversed(marked) if each), ""), seeds > 0)


@functools.lru_cache(maxsize=4096)
def _mark(part: str, game: str) -> tuple[str, str]:
    part, version = LAUNCH.sub(_TIME, _EXTENSION.sub("", part[:255])), ""
    while spans := [(start, end) for start, end, found in game_spans(part) if found == game]:
        start, end = spans[0]
        spelling, after = part[start:end], part[end:]
        if NamedGame(game, spelling).is_environment_id:  # rl-zoo and Ray number runs after it.
            version, after = atari_version(spelling), re.sub(r"^_\d+(?![^-_])", "", after)
        else:  # In `pong_v2`, the version is the agent's.
            after = split_suffix(spelling)[1] + after
        part = part[:start] + _GAME + after
    # Any other task has only its own name, whose words may be turned round: `Breakout-MinAtar`.
    words = re.split("[-_ /]", re.sub(r"^\w+:", "", game))
    letters = "|".join("[-_ /]?".join(map(re.escape, "".join(w))) for w in (words, words[::-1]))
    suffix = r"([-_]v\d+)?((?<=v\d)_\d+(?![^-_]))?"  # Only an id is followed by a run's number.
    part = re.sub(rf"(?i)(?<![a-z])({letters}){suffix}(?![a-z])", _GAME, part)
    return re.sub(rf"(?i)(?<![a-z])(env(_id)?=|game=|atari[-_])+{_GAME}", _GAME, part), version


def remainder(text: str) -> Parts:
    """The parts that are left of a stripped path, with the gaps closed."""
    marks = _GAME + _TIME + _GAP
    closed = re.sub(rf"([-_., ]?)[-_., ]*[{marks}][-_., {marks}]*", r"\1", text)
    return tuple(filter(None, (part.strip("-_., \\") for part in closed.split("/"))))


def agents_of_runs(names: np.ndarray, games: np.ndarray) -> np.ndarray:
    """A table's names. One with a time or a UUID is a run's, and is read as a path would be."""
    agents = names.copy()
    launched = [name for name in pd.unique(names) if LAUNCH.search(name)]
    for row in np.flatnonzero(pd.Series(names).isin(launched)):
        agents[row] = "/".join(remainder(strip((names[row],), games[row]).text)) or names[row]
    return agents


def name_agents(runs: list[Run], numbered: str) -> tuple[list[Run], list[str]]:
    """Give each run that has no agent the name that its path leaves. Also gives warnings."""
    unnamed = [run for run in runs if not run.agent]
    levels = zip(*(run.origin for run in unnamed), strict=False)
    shared = len(list(itertools.takewhile(lambda parts: len(set(parts)) == 1, levels)))
    # A folder that holds every run is the same for all, even if it is named after one game.
    above = strip(unnamed[0].origin[:shared], unnamed[0].game).text if unnamed else ""
    below = {run: strip(run.origin[shared:], run.game) for run in unnamed}
    stripped = {run: each._replace(text=above + each.text) for run, each in below.items()}
    paths, doubtful = _without_numbered_seeds(stripped, numbered)
    names = _shortest_names(set(paths.values()), taken={run.agent for run in runs})
    named = []
    for run in runs:
        if run in paths:
            # An evaluation's protocol says how it was played, and its path how it was trained.
            version = stripped[run].version if run.folder else ""
            settings = run.settings | ({"trained on": version} if version else {})
            run = dataclasses.replace(run, agent=names[paths[run]], settings=settings)
        named.append(run)
    if not doubtful or numbered != "auto":
        return named, []
    return named, [
        f"{listing(dict.fromkeys(names[paths[run]] for run in doubtful))} count as separate "
        "agents. If their numbers are seeds, say --numbered runs."
    ]


def _without_numbered_seeds(
    stripped: dict[Run, Stripped], numbered: str
) -> tuple[dict[Run, Parts], list[Run]]:
    """What is left of each path, and the runs with a number that may yet be a seed.

    A bare number, as in `ppo-0`, is a seed if the paths that are otherwise the same count up by
    one in it. A path has one seed, and `ppo-64` beside `ppo-128` has none.
    """
    numbers, values = {}, collections.defaultdict(set)
    for run, (text, _, _) in stripped.items():
        # The number in a checkpoint's own name may be its step.
        end = text.rfind("/") if run.episode_ids and numbered != "runs" else len(text)
        numbers[run] = [
            (match, remainder(f"{text[: match.start()]}#{text[match.end() :]}"))
            for match in _NUMBER.finditer(text, 0, end)
            if not headings.is_setting(re.split("[^A-Za-z]", text[: match.start() - 1])[-1])
        ]
        for match, template in numbers[run]:
            values[template].add(int(match[0]))
    paths, doubtful = {}, []
    for run, (text, _, has_seed) in stripped.items():
        for match, template in reversed(numbers[run]):
            found = values[template]
            if len(found) == 1:
                is_seed = min(found) <= 1
            elif has_seed:
                continue
            else:
                counts_up = max(found) - min(found) == len(found) - 1
                is_seed = numbered == "runs" or (counts_up and numbered == "auto")
                has_seed = True  # Only the last number that varies may be the seed.
                if not is_seed:
                    doubtful.append(run)
            if is_seed:
                text = text[: match.start()] + _GAP + text[match.end() :]
        paths[run] = remainder(text)
    return paths, doubtful


def _shortest_names(paths: set[Parts], taken: set[str]) -> dict[Parts, str]:
    """Name each path by the fewest last parts that tell it from the others."""
    telling = {path: [part for part in path if not _FILLER.match(part)] for path in paths}
    names: dict[Parts, str] = {}
    for parts in (telling, {path: list(path) for path in paths}):
        for length in range(1, max(map(len, paths), default=0) + 1):
            tails = {path: clean_name("/".join(parts[path][-length:])) for path in paths}
            uses = collections.Counter(tails.values())
            for path, tail in tails.items():
                is_word = re.search(r"[^\W\d]", tail)
                if path not in names and uses[tail] == 1 and is_word and tail not in taken:
                    names[path] = tail
                    taken.add(tail)
    unnamed = sorted(paths - names.keys())
    return names | {path: f"agent {number}" for number, path in enumerate(unnamed, 1)}
