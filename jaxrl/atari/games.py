"""Which games there are, how people spell them, and where their ROMs are."""

import contextlib
import functools
import hashlib
import importlib.util
import re
from pathlib import Path
from typing import Any, NamedTuple

from jaxrl.errors import InputError, require, unknown

ACTION_NAMES = (
    *("NOOP", "FIRE", "UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT"),
    *("UPFIRE", "RIGHTFIRE", "LEFTFIRE", "DOWNFIRE"),
    *("UPRIGHTFIRE", "UPLEFTFIRE", "DOWNRIGHTFIRE", "DOWNLEFTFIRE"),
)
NOOP, FIRE = 0, 1

# ale-py ships these two-player ROMs, but exits the process if asked to load one.
_UNPLAYABLE = {"combat", "joust", "maze_craze", "warlords"}
_SUFFIX = re.compile(r"([-_]ram)?([-_]?(noframeskip|deterministic))?([-_]v\d+)?$", re.IGNORECASE)
_NUMBERED = re.compile(r"[-_. ]\d+$")
_MAX_GAME_LETTERS = 48
_ALIASES = {"montezumasrevenge": "montezuma_revenge", "upanddown": "up_n_down"}
_ENVIRONMENT_ID = re.compile(r"(noframeskip|deterministic)([-_]v[04])?$|-v[04]$|[-_]v5$", re.I)
_HUB_CACHE = re.compile(r"models--.+?--(.+)")
# atari-py, which Gym used until September 2021, had other ROMs of these games.
_TALLER_IN_ATARI_PY = {
    *("amidar", "assault", "bank_heist", "centipede", "double_dunk", "gopher", "skiing", "tennis"),
    *("tutankham", "video_pinball", "wizard_of_wor"),
}
_OTHER_IN_ATARI_PY = {"demon_attack", "road_runner"}
_ROM_SIZES = {2048, 4096, 8192, 10240, 10495, 12288, 16384, 32768}


@functools.cache
def _rom_folder() -> Path:
    # Importing ale_py pulls in Gymnasium, which a list of names does not need.
    spec = importlib.util.find_spec("ale_py")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "roms"


@functools.cache
def games() -> tuple[str, ...]:
    """The ROM id of every playable game, such as `ms_pacman`."""
    return tuple(sorted({rom.stem for rom in _rom_folder().glob("*.bin")} - _UNPLAYABLE))


def _squash(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def split_suffix(name: str) -> tuple[str, str]:
    """Split `ALE/MsPacman-v5` into `MsPacman` and `-v5`."""
    bare = re.sub(r"^(ale_py:)?ALE[/_-]", "", name.strip(), flags=re.IGNORECASE)
    match = _SUFFIX.search(bare)
    assert match is not None  # Every part of the pattern is optional.
    return bare[: match.start()], match.group()


@functools.cache
def _spellings() -> dict[str, str]:
    return {_squash(game): game for game in games()} | _ALIASES


def _spelled(name: str) -> str | None:
    return _spellings().get(_squash(split_suffix(name)[0]))


def is_game(name: str) -> bool:
    """Whether `name` is meant as an Atari game. `Blackjack-v1` is one of Gymnasium's own."""
    if re.match(r"(ale_py:)?ALE/", name, flags=re.IGNORECASE) or "noframeskip" in name.lower():
        return True
    return len(name) <= 100 and bool(_spelled(name)) and not re.search(r"-v[1-3]$", name)


def game_spans(text: str) -> list[tuple[int, int, str]]:
    """Start, end and ROM id of each run of whole words in `text` that spells a game, best first.

    `pong` is not in `sponge`, but is in `PongDQN`. The longest is best, unless it ends in a number
    of its own: `Pitfall_2` is more likely Pitfall's second run than Pitfall II.
    """

    def is_edge(cut: int) -> bool:
        pair = text[max(cut - 1, 0) : cut + 1]
        return len(pair) < 2 or not (pair.isalpha() and (pair[1].islower() or pair.isupper()))

    edges = [cut for cut in range(len(text) + 1) if is_edge(cut)]
    spans = [
        (start, end, game)
        for first, start in enumerate(edges)
        for end in edges[first + 1 : first + 1 + _MAX_GAME_LETTERS]
        if text[start].isalnum() and text[end - 1].isalnum() and "/" not in text[start:end]
        if end - start <= _MAX_GAME_LETTERS and (game := _spelled(text[start:end]))
    ]
    return sorted(spans, key=lambda s: (bool(_NUMBERED.search(text[s[0] : s[1]])), s[0] - s[1]))


@functools.lru_cache(maxsize=1024)
def resolve_game(name: str) -> str:
    """Find a game from any common spelling.

    Args:
        name: Such as `MsPacman` or `ALE/MsPacman-v5`. A Gym suffix is ignored.

    Returns:
        Its ROM id, such as `ms_pacman`.
    """
    require(len(name) <= 100, f"unknown game {name[:40]!r}...")
    if game := _spelled(name):
        return game
    error = unknown("game", split_suffix(name)[0] or name, games())
    if "did you mean" in str(error):
        raise error
    raise InputError(f"unknown game {name!r}; jaxrl.atari.games() lists the {len(games())} known")


def rom_path(game: str) -> Path:
    require(game in games(), f"{game!r} is not a ROM id")
    return _rom_folder() / f"{game}.bin"


def rom_hash(game: str) -> str:
    return hashlib.sha256(rom_path(game).read_bytes()).hexdigest()


def load_emulator(game: str) -> Any:
    """A fresh ALE with no randomness or frame skipping of its own. Takes about 75 ms."""
    import ale_py

    rom = rom_path(game)
    require(rom.stat().st_size in _ROM_SIZES, f"{rom} is damaged; reinstall ale-py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    emulator = ale_py.ALEInterface()
    emulator.setInt("random_seed", 0)
    emulator.setFloat("repeat_action_probability", 0.0)
    emulator.loadROM(str(rom))
    return emulator


class NamedGame(NamedTuple):
    game: str  # The ROM id.
    spelling: str  # As it was written, such as `ALE-Pong-v5`.

    @property
    def is_environment_id(self) -> bool:
        """Whether the spelling also shows the rules. `pong_v2` is only someone's second try."""
        return bool(_ENVIRONMENT_ID.search(self.spelling))


class UnclearGame(InputError):
    """A name could mean several games, so the user has to say which."""


def games_in_name(name: str) -> list[NamedGame]:
    """Each game among the words of `name`. `MsPacman` is not also `Pacman`, nor `et_al` E.T."""
    name, found, taken = name[:255], [], set[int]()
    for start, end, game in game_spans(name):
        if taken.isdisjoint(range(start, end)) and not re.match(r"(?i)et\W?_?al", name[start:]):
            found.append(NamedGame(game, name[start:end]))
            taken.update(range(start, end))
    return found


def game_in_name(name: str) -> NamedGame | None:
    """The one game that `name` means. If there are two, it raises `UnclearGame`."""
    found = games_in_name(name)
    found = [each for each in found if each.is_environment_id] or found
    if len(meanings := sorted({each.game for each in found})) > 1:
        raise UnclearGame(f"{name} could mean {' or '.join(meanings)}; say which with --game")
    return found[0] if found else None


def _repositories(path: Path) -> list[str]:
    """The Hugging Face cache keeps a repository's files in `models--OWNER--NAME/snapshots/ID`."""
    cached = (_HUB_CACHE.fullmatch(p.parent.name) for p in path.parents if p.name == "snapshots")
    return [match[1] for match in cached if match]


def names_in_path(path: Path) -> list[str]:
    """The names that may hold a file's environment: its own, and then its nearest folders'."""
    path = path.absolute()
    return [path.stem, *_repositories(path), *(folder.name for folder in path.parents[:2])]


def game_in_path(path: Path) -> NamedGame | None:
    """The game that a file or one of its two nearest folders is named after, if any.

    A folder counts only if it holds an environment id or is called nothing else, since
    `my_tennis_project` may hold any game.
    """
    path = path.absolute()
    found = [game_in_name(name) for name in (path.stem, *_repositories(path))]
    for folder in path.parents[:2]:
        with contextlib.suppress(UnclearGame):
            named = game_in_name(folder.name)
            if named and (named.is_environment_id or _spelled(folder.name)):
                found.append(named)
    nearest, *others = [*filter(None, found), None]
    ids = (each for each in (nearest, *others) if each and each.is_environment_id)
    return next((each for each in ids if nearest and each.game == nearest.game), nearest)


def atari_py_warnings(game: str | None, subject: str) -> tuple[str, ...]:
    """A warning if `game` had another ROM in atari-py. `subject` says what dates from then."""
    if game not in _TALLER_IN_ATARI_PY | _OTHER_IN_ATARI_PY:
        return ()
    rows = ", with a screen of 250 rows" * (game in _TALLER_IN_ATARI_PY)
    return (
        f"{subject} dates from when Gym used atari-py, which had another ROM of {game}{rows}. "
        "Today's ROM looks different, so scores on it may be far lower than published ones.",
    )
