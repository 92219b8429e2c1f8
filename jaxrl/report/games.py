"""Games as people name them in tables and paths, and as papers print them."""

import collections
import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxrl import stats
from jaxrl.atari.games import games, games_in_name, is_game, resolve_game, split_suffix
from jaxrl.envs.procgen import TIME_LIMITS as PROCGEN_GAMES
from jaxrl.errors import require
from jaxrl.stats.baselines import baselines
from jaxrl.stats.scores import random_and_human

MAX_OTHER_GAMES = 200
_TITLES = {
    "atlantis2": "Atlantis II",
    "et": "E.T.",
    "hero": "H.E.R.O.",
    "jamesbond": "James Bond",
    "kung_fu_master": "Kung-Fu Master",
    "montezuma_revenge": "Montezuma's Revenge",
    "mr_do": "Mr. Do!",
    "ms_pacman": "Ms. Pac-Man",
    "pacman": "Pac-Man",
    "pitfall2": "Pitfall II",
    "qbert": "Q*bert",
    "riverraid": "River Raid",
    "tic_tac_toe_3d": "3D Tic-Tac-Toe",
    "up_n_down": "Up'n Down",
    "wizard_of_wor": "Wizard of Wor",
    "yars_revenge": "Yars' Revenge",
}
_VERSION = re.compile(r"[-_]v\d+$")
_GYMNASIUM_ID = re.compile(r"[A-Za-z][A-Za-z\d]*(-[A-Za-z\d]+)*-v\d+")
# The lowest and highest scores. The other standard games give none below zero.
_MOST_POINTS = 1e8  # The highest world record is 89 million, in Video Pinball.
_RANGES = {
    **dict.fromkeys(("pitfall", "private_eye"), (-_MOST_POINTS, _MOST_POINTS)),
    **dict.fromkeys(("boxing", "double_dunk", "ice_hockey"), (-100, 100)),
    **{"bowling": (0, 300), "breakout": (0, 864), "fishing_derby": (-105, 105)},
    **{"freeway": (0, 99), "pong": (-21, 21), "skiing": (-_MOST_POINTS, 0)},
    **{"surround": (-10, 10), "tennis": (-24, 24)},
    **{"Acrobot-v1": (-500, 0), "CartPole-v1": (0, 500), "MountainCar-v0": (-200, 0)},
}


def title(game: str) -> str:
    """The usual name for a ROM id, such as `Ms. Pac-Man`. Another task keeps its name."""
    return _TITLES.get(game, game.replace("_", " ").title()) if game in games() else game


def score_range(game: str) -> tuple[float, float]:
    """Bounds on what one episode can score under the usual rules, as far as we know them."""
    if game in _RANGES:
        return _RANGES[game]
    return (0, _MOST_POINTS) if random_and_human(game) else (-math.inf, math.inf)


def split_version(game: str) -> tuple[str, str]:
    """Split `Hopper-v4` into `Hopper` and `v4`."""
    name = _VERSION.sub("", game)
    return name, game[len(name) + 1 :]


@functools.cache
def control_ids() -> dict[str, str]:
    """The Gymnasium ids that some baseline has, by their names in lower case."""
    ids = (game for each in baselines().values() for game in each.scores)
    return {game.lower(): game for game in ids if _VERSION.search(game)}


def is_known(game: str) -> bool:
    """Whether it is a game of Atari, MinAtar or Procgen, or some version of a control task."""
    tasks = (split_version(each)[0] for each in control_ids())
    is_task = split_version(game.lower())[0] in tasks
    return is_task or game in games() or game.startswith(("procgen:", "minatar-"))


def atari_version(name: str) -> str:
    """What an Atari id says besides its game, such as `NoFrameskip-v4`, in one spelling."""
    suffix = split_suffix(name)[1].lower() if atari_game(name) else ""
    words = re.findall(r"ram|noframeskip|deterministic|v\d+", suffix)
    return "-".join(words).replace("noframeskip", "NoFrameskip").replace("det", "Det")


@functools.lru_cache(maxsize=4096)
def atari_game(name: str) -> str | None:
    """The ROM id for any spelling, or None."""
    if not re.search("[A-Za-z]", name) or re.search(r"[±%#σ]|\+/?-", name):  # As in `Pong ±`.
        return None
    name = re.sub(r"^atari(100k)?[-_/ ]", "", name, flags=re.IGNORECASE)
    try:
        return resolve_game(name) if is_game(name) else None
    except ValueError:
        return None


@functools.cache
def _first_words() -> dict[str, str]:
    begun = collections.defaultdict(set)
    for game in stats.suite_games("atari-57"):
        words = game.split("_")
        for start in (title(game).lower().split()[0], words[0], "".join(words[:2])):
            begun[re.sub(r"\W", "", start)].add(game)
    return {start: found.pop() for start, found in begun.items() if len(found) == 1}


def atari_games(names: Iterable[str]) -> dict[str, str]:
    """The ROM id of each of a table's names that has one.

    A first word such as `Bank` counts where it begins only one of the 57 games, and most of the
    names are then games. Among other tasks, it is just another task.
    """
    whole, cut, others = {}, {}, 0
    for name in dict.fromkeys(names):
        if game := atari_game(name):
            whole[name] = game
        elif game := _first_words().get(re.sub(r"[-_ .'’*]", "", name.lower())):
            cut[name] = game
        else:
            others += 1  # Looking an unknown name up is slow, so they are counted as they come.
            require(others <= MAX_OTHER_GAMES, f"it names more than {MAX_OTHER_GAMES} games")
    return whole | cut if len(whole) + len(cut) > others else whole


class Found(NamedTuple):
    game: str
    version: str  # See `atari_version`.
    phrase: str = "the game is named in the path"


def game_in_names(names: Sequence[str], given: str | None) -> Found:
    """The game of a source whose content does not name one.

    An environment's id is believed over `given`, and `given` over a word that happens to be a game.

    Args:
        names: The parts of its path, ending with the file's name or the run's.
        given: The game that `--game` names, if any.
    """
    nearest = [re.sub(r"_\d+(_[0-9a-f-]{36})?$", "", name[:255]) for name in names[::-1][:4]]
    spelled = [(name, found) for name in nearest if (found := _games_in(name))]
    # `Fast-v2` may be an environment or an agent, so a game that we know comes first.
    spelled.sort(key=lambda each: not any(map(is_known, each[1])))
    name, found = spelled[0] if spelled else ("", {})
    if given and not any(map(_VERSION.search, found.values())):
        but = f", although the path has {name!r}" if found and given not in found else ""
        return Found(given, "", f"the game is from --game{but}")
    require(found, "neither its content nor its path names the game; give it with --game")
    require(len(found) == 1, f"{name!r} names {' and '.join(found)}; choose one with --game")
    (game,) = found
    versions = (atari_version(each[game]) for _, each in spelled if game in each)
    return Found(game, next(filter(None, versions), ""))


@functools.lru_cache(maxsize=4096)
def _games_in(name: str) -> dict[str, str]:
    """Each game that a name spells, with its spelling. `MsPacman` does not also spell `Pacman`."""
    if game := atari_game(name):
        return {game: name}
    found = {game: spelling for game, spelling in games_in_name(name) if atari_game(spelling)}
    if "minatar" in name.lower():
        return {f"minatar-{game}": spelling for game, spelling in found.items()}
    words = re.split(r"[\W_]+", name.lower())
    procgen = {f"procgen:{word}": word for word in words if word in PROCGEN_GAMES}
    if procgen and ("procgen" in words or len(words) == 1):
        return procgen
    # Gymnasium's ids begin with a capital, so `ppo-Hopper-v4` holds one and `ppo-v2` does not.
    matches = (re.search("(?<![^-])[A-Z][a-z].*", each[0]) for each in _GYMNASIUM_ID.finditer(name))
    ids = [match[0] for match in matches if match]
    first, is_cleanrl, _ = name.partition("__")
    if is_cleanrl and _VERSION.search(first):
        ids = [first]
    return found or {each: each for each in ids}
