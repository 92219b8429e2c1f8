"""A stored evaluation: its settings, its summary and its episodes."""

import dataclasses
import functools
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from jaxrl import files
from jaxrl.data.episode import Episode
from jaxrl.data.episode_files import EpisodeReader
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.setup import SETTINGS, Setup, is_result, read_setup
from jaxrl.data.summary import SUMMARY, Summary, read_summary
from jaxrl.envs.naming import EnvName, env_spec
from jaxrl.errors import InputError, require
from jaxrl.settings import parse_text, with_unstored

_DEBUG_HORIZONS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000)
_MAX_FULL_HORIZONS = 1_000_000


class TemporaryFolder:
    """It is deleted when the last result that uses it is."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="jaxrl-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An evaluation's scores and episodes. Episodes stay on disk until they are asked for.

    A result that has no output folder takes its episodes along when it is pickled or copied.
    """

    folder: Path
    setup: Setup
    parts: Summary
    _owner: TemporaryFolder | None = None

    def __repr__(self) -> str:
        return f"Result({self.setup.env.id}, {len(self.scores)} episodes, mean {self.mean:g})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._owner is None:
            return type(self), (self.folder, self.setup, self.parts)
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        contents = {path.relative_to(self.folder): path.read_bytes() for path in paths}
        return self._unpacked, (contents, self.setup, self.parts)

    @classmethod
    def _unpacked(cls, contents: dict[Path, bytes], setup: Setup, parts: Summary) -> Self:
        owner = TemporaryFolder()
        for name, data in contents.items():
            with files.atomic_path(owner.path / name) as temporary:
                temporary.write_bytes(data)
        return cls(owner.path, setup, parts, owner)

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds, and `--json` prints."""
        return self.parts.as_json()

    @property
    def scores(self) -> np.ndarray:
        """float64 [episodes]: each one's raw points."""
        return np.array([row.score for row in self.parts.scores.episodes], np.float64)

    @property
    def lengths(self) -> np.ndarray:
        """int64 [episodes]: each one's agent steps."""
        return np.array([row.length for row in self.parts.scores.episodes], np.int64)

    @property
    def mean(self) -> float:
        """The mean score."""
        return float(self.scores.mean())

    @property
    def warnings(self) -> list[str]:
        """Sentences that say why the score may mislead."""
        return self.parts.warnings

    @functools.cached_property
    def episodes(self) -> Sequence[Episode]:
        """The episodes in order of index. Each is read from its file when it is used."""
        return _Episodes(self)


class _Episodes(Sequence[Episode]):
    def __init__(self, result: Result) -> None:
        horizons = expand_horizons(result.parts.played.eval_horizons, result.setup.value_meaning)
        self._reader = EpisodeReader(result.folder, result.setup, horizons)
        self._count, self._owner = len(result.parts.scores.episodes), result._owner

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[i] for i in chosen]
        return self._reader.read(chosen)


def expand_horizons(choice: str, meaning: ValueMeaning | None) -> Sequence[int]:
    """The horizons that `--eval_horizons` names: last, debug, full, heads or a list."""
    heads = meaning.horizons if meaning else ()
    longest = heads[-1] if heads else 0
    named: dict[str, Sequence[int]] = {
        "last": heads[-1:],
        "debug": _DEBUG_HORIZONS,
        "full": range(min(-(-longest * 105 // 100), _MAX_FULL_HORIZONS)),
        "heads": heads,
    }
    if choice.lower() in named:
        return named[choice.lower()]
    problem = f"eval_horizons is last, debug, full, heads or a list like 1,10,100; got {choice!r}"
    try:
        listed = parse_text(choice, tuple[int, ...])
    except ValueError:
        raise InputError(problem) from None
    require(listed and all(0 <= h < 2**31 for h in listed), problem)
    return sorted(set(listed))


def load_result(path: files.PathLike, *, env: EnvName | None = None) -> Result:
    """Open a stored evaluation.

    Args:
        path: The folder that an evaluation wrote, or its `summary.json`.
        env: Your own environment, to replay episodes that were played in it. A result holds no
            code.

    Returns:
        The result.
    """
    folder = Path(path)
    folder = folder.parent if folder.name == SUMMARY else folder
    require(folder.exists(), f"{folder} does not exist")
    require(is_result(folder), f"{folder} is not a jaxrl result: it has no {SETTINGS} of one")
    require(
        (folder / SUMMARY).is_file(),
        f"{folder} is an unfinished result; run its command again to finish it",
    )
    setup = read_setup(folder)
    if env is not None:
        live = env_spec(env)
        require(
            live.family == setup.env.family,
            f"{folder} was played in {setup.env.id}, which is not {live.id}",
        )
        setup = dataclasses.replace(setup, env=with_unstored(setup.env, live))
        setup.check_fingerprint()
    return Result(folder, setup, read_summary(folder))
