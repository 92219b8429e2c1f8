"""The multiverse on disk: one file for each state and first action, so that audits resume."""

import dataclasses
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxrl import files
from jaxrl.audit.truth import Futures
from jaxrl.settings import require

FORMAT = 1


class State(NamedTuple):
    episode: int
    step: int


@dataclasses.dataclass(frozen=True)
class FutureStore:
    """Futures of other sizes go in other folders, so no audit overwrites another's work."""

    result_folder: Path
    branches: int
    branch_steps: int

    @property
    def folder(self) -> Path:
        return self.result_folder / "multiverse" / f"{self.branches}x{self.branch_steps}"

    def _path(self, state: State, action: int | None) -> Path:
        first = "policy" if action is None else f"action{action:02d}"
        return self.folder / f"{state.episode:06d}-{state.step:06d}-{first}.npz"

    def write(self, state: State, action: int | None, futures: Futures) -> None:
        files.write_arrays(
            self._path(state, action), {"format": FORMAT, **vars(futures)}, compress=True
        )

    def read(self, state: State, action: int | None = None) -> Futures:
        """The futures that begin with `action`, or with the agent's own choice."""
        path = self._path(state, action)
        arrays = files.read_arrays(path)
        files.check_format(arrays.pop("format", np.zeros(())).tolist(), FORMAT, path)
        found = {name: (a.dtype.kind, a.ndim, a.shape[:1]) for name, a in arrays.items()}
        rows = (self.branches,)
        wanted = {"points": ("f", 2, rows), "lengths": ("i", 1, rows), "ended": ("b", 1, rows)}
        require(found == wanted, f"{path} is damaged")
        return Futures(**arrays)

    def has(self, state: State, action: int | None) -> bool:
        try:
            self.read(state, action)
        except (FileNotFoundError, ValueError):
            return False
        return True

    def of_episode(self, episode: int) -> dict[int, Futures]:
        """The agent's own futures, by step."""
        names = (path.name for path in self.folder.glob(f"{episode:06d}-*-policy.npz"))
        steps = sorted(int(m[1]) for name in names if (m := re.match(r"\d+-(\d+)-", name)))
        return {step: self.read(State(episode, step)) for step in steps}


def largest_store(result_folder: Path) -> FutureStore | None:
    """Of the multiverses stored with a result, the one with the most and longest branches."""
    names = (path.name for path in result_folder.glob("multiverse/*"))
    sizes = [(int(m[1]), int(m[2])) for name in names if (m := re.fullmatch(r"(\d+)x(\d+)", name))]
    return FutureStore(result_folder, *max(sizes)) if sizes else None
