"""The multiverse on disk: one file for each state and first action, so that audits resume."""

import dataclasses
import functools
import re
from pathlib import Path

import numpy as np

from jaxrl import files
from jaxrl.audit.truth import Futures
from jaxrl.data.result import Result
from jaxrl.errors import require
from jaxrl.rollout.tasks import State

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class FutureStore:
    """Futures of other sizes go in other folders, so no audit overwrites another's work.

    More futures, or longer ones, begin with exactly those that a smaller audit would play. So a
    store also reads the folders of larger audits.
    """

    root: Path  # Within the result's folder. Futures that are played in another way have another.
    branches: int
    branch_steps: int

    @property
    def folder(self) -> Path:
        return self.root / f"{self.branches}x{self.branch_steps}"

    def _path(self, state: State, action: int | None) -> Path:
        first = "policy" if action is None else f"action{action:02d}"
        return self.folder / f"{state.episode:06d}-{state.step:06d}-{first}.npz"

    def write(self, state: State, action: int | None, futures: Futures) -> None:
        arrays = {name: array for name, array in vars(futures).items() if array is not None}
        files.write_arrays(self._path(state, action), {"format": FORMAT, **arrays}, compress=True)

    def read(self, state: State, action: int | None = None) -> Futures:
        """The futures that begin with `action`, or with the agent's own choice."""
        stores = (self, *self._larger)
        holder = next((store for store in stores if store._path(state, action).exists()), self)
        futures = holder._read_own(state, action)
        rows, steps = slice(self.branches), self.branch_steps
        lengths = np.minimum(futures.lengths[rows], steps)
        ended = futures.ended[rows] & (futures.lengths[rows] <= steps)
        kept = rows, slice(lengths.max())
        log_probs = None if futures.log_probs is None else futures.log_probs[kept]
        return Futures(futures.points[kept], lengths, ended, log_probs)

    @functools.cached_property
    def _larger(self) -> list["FutureStore"]:
        names = (re.fullmatch(r"(\d+)x(\d+)", path.name) for path in self.folder.parent.glob("*x*"))
        return [
            FutureStore(self.root, branches, steps)
            for branches, steps in sorted((int(name[1]), int(name[2])) for name in names if name)
            if branches >= self.branches and steps >= self.branch_steps
        ]

    def _read_own(self, state: State, action: int | None) -> Futures:
        path = self._path(state, action)
        arrays = files.read_arrays(path)
        files.check_format(arrays.pop("format", np.zeros(())).tolist(), FORMAT, path)
        found = {name: (a.dtype.kind, a.ndim, a.shape[:1]) for name, a in arrays.items()}
        rows = (self.branches,)
        wanted = {"points": ("f", 2, rows), "lengths": ("i", 1, rows), "ended": ("b", 1, rows)}
        wanted |= {"log_probs": wanted["points"]} if "log_probs" in found else {}
        require(found == wanted, f"{path} is damaged")
        points, lengths = arrays["points"], arrays["lengths"]
        fits = lengths.min() > 0 and lengths.max() == points.shape[1] <= self.branch_steps
        log_probs = arrays.get("log_probs", points)
        fits = fits and log_probs.shape == points.shape
        require(fits and np.isfinite([points, log_probs]).all(), f"{path} is damaged")
        return Futures(**arrays)

    def has(self, state: State, action: int | None) -> bool:
        try:
            self.read(state, action)
        except (FileNotFoundError, ValueError):
            return False
        return True


def audited_futures(result: Result, episode: int, *, chosen: bool = False) -> dict[int, Futures]:
    """By step, the agent's own futures that the result's audit played from one episode.

    They are those of its even sample, and with `chosen`, of the states from `mv_states` too.
    """
    audit = result.parts.additions.audit
    if audit is None or audit.branch_steps is None:
        return {}
    groups = (audit.chosen or ()) if chosen else ()
    listed = [*(audit.audited_states or ()), *(state for group in groups for state in group.states)]
    require(
        re.fullmatch(r"multiverse(-\w+)?", audit.futures_folder),
        f"{result.folder} is a damaged result: its audit names no folder of futures",
    )
    store = FutureStore(result.folder / audit.futures_folder, audit.branches, audit.branch_steps)
    return {step: store.read(State(index, step)) for index, step in listed if index == episode}
