"""From names and globs to checkpoints, and the folders that their results go in."""

import dataclasses
import fnmatch
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxrl import own_code
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import require
from jaxrl.evaluation.sweep.settings import MAX_CELLS, Sweep
from jaxrl.importers import hub
from jaxrl.importers.load import bundled_agents, find_checkpoint

GAME = "{game}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    checkpoint: str  # As `load_agent` takes it.
    label: str = ""  # The relative folder of its results.
    game: str | None = None  # What it is told to play; None leaves that to the checkpoint.
    problem: str | None = None  # Why it cannot be evaluated, if that is known already.
    nameless: bool = False  # Its pattern has a {game}, and no game's name stands there.
    adapts: bool = False  # It is built for whichever game it is given.

    def environments(self, sweep: Sweep) -> tuple[str | None, ...]:
        """What it is told to play, in turn. None leaves that to the checkpoint."""
        if sweep.environments:
            return sweep.environments
        return (sweep.wanted_games or (None,)) if self.adapts else (self.game,)


def find_entries(sweep: Sweep) -> list[Entry]:
    """Each checkpoint once, in the order of the patterns and then of the names."""
    require(sweep.checkpoints, "name at least one checkpoint, or a glob such as 'runs/*/*.zip'")
    require(
        sweep.wanted_games or sweep.environments or "random" not in sweep.checkpoints,
        "the random agent needs games to play; give --games, --suite or --env",
    )
    output = Path(os.path.abspath(os.path.expanduser(sweep.output)))
    found: dict[tuple[str, str | None], Entry] = {}
    variants = sweep.cells_per_game()
    for pattern in sweep.checkpoints:
        for entry in _matches(pattern, sweep.folder, output):
            found.setdefault((os.path.realpath(entry.checkpoint), entry.game), entry)
            require(
                len(found) * variants <= MAX_CELLS, f"a sweep takes {MAX_CELLS:,} cells at most"
            )
    entries = list(found.values())
    require(not all(entry.problem for entry in entries), str(entries[0].problem))
    owners: dict[tuple[str, str | None], Entry] = {}
    for entry in (entry for entry in entries if entry.label):
        owner = owners.setdefault((entry.label, entry.game), entry)
        require(
            owner is entry,
            f"{owner.checkpoint} and {entry.checkpoint} would share the result folder "
            f"{entry.label}; rename one",
        )
    return entries


def _matches(pattern: str, folder: str, output: Path) -> Iterator[Entry]:
    if pattern == "random" or pattern in bundled_agents():
        yield Entry(checkpoint=pattern, label=pattern, adapts=pattern == "random")
        return
    if pattern.startswith(hub.PREFIX):
        label = re.sub(r"[.:\\]", "_", pattern.removeprefix(hub.PREFIX).strip("/"))
        yield Entry(checkpoint=pattern, label=f"hf/{label}")
        return
    spelled, function = own_code.split_reference(os.path.expanduser(pattern))
    # A name that exists is taken as it is, even if it holds brackets or a placeholder.
    if os.path.exists(os.path.join(folder, spelled)):
        spelled, names = glob.escape(spelled).replace("{", "[{]"), [spelled]
    else:
        spelled, names = _expand(spelled, folder)
    games = {
        name: _placeholder_game(spelled, name)
        for name in names
        if not Path(os.path.abspath(os.path.join(folder, name))).is_relative_to(output)
    }
    if not any(game or GAME not in spelled for game in games.values()):
        inside = f" outside the output folder, {output}; choose another --output"
        problem = f"no checkpoint matches {Path(folder, pattern)}"
        yield Entry(checkpoint=pattern, problem=problem + inside * bool(names and not games))
        return
    for name in games:
        path = Path(folder, name)
        if GAME in spelled and not games[name]:
            yield Entry(checkpoint=str(path), nameless=True)
            continue
        try:
            path = find_checkpoint(path)
        except (ValueError, OSError) as error:
            yield Entry(checkpoint=str(path), problem=str(error))
            continue
        yield Entry(
            checkpoint=f"{path}{function}",
            label=_label(f"{path}{function}", output),
            game=games[name],
            adapts=bool(function) and not games[name],
        )


def _expand(pattern: str, folder: str) -> tuple[str, list[str]]:
    """The glob that `pattern` stands for, and its matches. Brackets in a real name are literal."""
    for spelled in dict.fromkeys((pattern, pattern.replace("\\", "/"))):
        cuts = [cut for cut, char in enumerate(spelled) if char == "/"]
        known = max((c for c in cuts if os.path.isdir(Path(folder, spelled[:c]))), default=0)
        start, rest = glob.escape(spelled[:known]), spelled[known:]
        for attempt in dict.fromkeys((start + rest.replace("[", "[[]"), start + rest)):
            if names := glob.glob(attempt.replace(GAME, "*"), root_dir=folder, recursive=True):
                return attempt, sorted(names)
    return pattern, []


def _placeholder_game(pattern: str, name: str) -> str | None:
    """The game that can stand for the first `{game}`."""
    if GAME not in pattern:
        return None
    before, _, after = pattern.replace("**/", "*").partition(GAME)
    after = after.replace(GAME, "*")
    for start, end, game in AtariSpec.find_names(name):
        if fnmatch.fnmatch(name[:start], before) and fnmatch.fnmatch(name[end:], after):
            return game
    return None


def _label(checkpoint: str, output: Path) -> str:
    """The checkpoint's path from the folder that it shares with the output.

    That depends on no other checkpoint, and survives moving the project, so a sweep can resume.
    Dots go, or a later glob would take these folders for checkpoints, and `report` would skip some.
    """
    parts = Path(os.path.abspath(checkpoint)).parts
    shared = next(n for n in reversed(range(len(parts))) if parts[:n] == output.parts[:n])
    return "/".join(re.sub(r"[.:\\/]", "_", part) for part in parts[shared:])
