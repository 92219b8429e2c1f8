"""The one loop of every resumable training run. A learner supplies only its step.

    with files.claim_folder(output, settings) as folder:
        run = Run(folder, learner.init(key))  # This loads the saved state, if there is one.
        run.train(advance, step=int(run.state.steps), total=steps, label="Training")

The driver saves `state.npz`, keeps the log, calls back at milestones and shows progress. On Ctrl-C
or SIGTERM it finishes the step, saves, and only then passes the signal on. If a step depends on
its state alone, a resumed run has the same weights and log as an unbroken one.
"""

import bisect
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import jax

from jaxrl import interrupts
from jaxrl.progress import Progress
from jaxrl.training.logs import LOG_NAME, RunLog
from jaxrl.training.state import load_state, save_state, sync

STATE_NAME = "state.npz"
SECONDS_BETWEEN_SAVES = 30.0

State = TypeVar("State")


class Advanced(NamedTuple):
    """What one step of training gives back."""

    state: Any
    step: int  # How far the run has come, in the units of its total.
    scalars: Mapping[str, Any] = {}  # One row of the log, unless it is empty.
    status: str = ""  # Shown beside the progress bar.
    notes: Mapping[str, Any] = {}  # Changes to the run's notes.


class Run(Generic[State]):
    """A run's state, and the loop that advances it.

    Args:
        folder: Where the state and the log go.
        state: A new state, which is any pytree of arrays and numbers. A saved one replaces it.
        free_field: As for `load_state`.

    Attributes:
        state: The state after the last whole step.
        notes: JSON values that are saved with the state. A new run has none.
        resumed: Whether a saved state was loaded.
        log: The run's log, while it trains.
    """

    log: RunLog

    def __init__(self, folder: Path, state: State, *, free_field: str | None = None) -> None:
        self.folder, self.state, self.resumed = folder, state, (folder / STATE_NAME).exists()
        self.notes: dict[str, Any] = {}
        if self.resumed:
            self.state, self.notes = load_state(folder / STATE_NAME, state, free_field=free_field)

    def train(
        self,
        advance: Callable[[State, int], Advanced],
        *,
        step: int,
        total: int,
        label: str = "Training",
        progress: bool = False,
        milestones: Sequence[int] = (),
        on_milestone: Callable[[State, int], object] | None = None,
        on_save: Callable[[State], object] | None = None,
        events: str = "",
    ) -> State:
        """Advance from `step`, which is where the state stands, until `total` is reached.

        Args:
            advance: Takes the state and its step, and trains for at most a few seconds. It may
                donate the state to `jit`. If it raises instead, the last state is saved.
            label, progress: The progress bar's name, and whether to show it.
            milestones: Steps in increasing order. The end of the run is always one too.
            on_milestone: Called with the first state at or past each milestone. It is called
                again on resuming if it was interrupted, which `notes["milestone_due"]` records.
            on_save: Called after each save, to write further files.
            events: The subfolder for TensorBoard's files.

        Returns:
            The last state, which has been saved.
        """
        self._on_save, self._saved_at = on_save, time.monotonic()
        rows = self.notes.get("log_rows")
        with (
            RunLog(self.folder, name=events, resume_step=step, resume_rows=rows) as self.log,
            Progress(label, total, done=step, show=progress) as bar,
        ):
            while step < total or self.notes.get("milestone_due"):
                if not self.notes.get("milestone_due"):
                    later = bisect.bisect_right(milestones, step)
                    until = min([total, *milestones[later : later + 1]])
                    step = self._advance(advance, step, until, bar)
                if on_milestone and self.notes.get("milestone_due"):
                    on_milestone(self.state, step)
                self.notes["milestone_due"] = False
                with interrupts.deferred():
                    self._save()
        return self.state

    def _advance(
        self, advance: Callable[[State, int], Advanced], step: int, until: int, bar: Progress
    ) -> int:
        """Train up to the next milestone, or until a signal or an error, and save."""
        with interrupts.deferred() as signals:
            try:
                while step < until and not signals:
                    done = advance(self.state, step)
                    if done.scalars:
                        self.log.scalars(done.step, done.scalars)
                    notes = {**self.notes, **done.notes, "milestone_due": done.step >= until}
                    self.state, self.notes, step = done.state, notes, done.step
                    bar.update(step, done.status)
                    if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
                        self._save()
            except OSError:
                raise  # The disk has failed us, and the last save is whole.
            except BaseException:
                leaves = jax.tree.leaves(self.state)
                if not any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in leaves):
                    self._save()
                raise
            self._save()
        return step

    def _save(self) -> None:
        sync(self.folder / LOG_NAME)  # The state counts its rows.
        save_state(self.folder / STATE_NAME, self.state, self.notes | {"log_rows": self.log.rows})
        if self._on_save:
            self._on_save(self.state)
        self._saved_at = time.monotonic()
