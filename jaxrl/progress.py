"""Progress on standard error: a live bar on a terminal, and occasional lines in a log."""

import sys
import time
from typing import Any, Self

_SECONDS_BETWEEN_LINES = 15.0


class Progress:
    """Use as a context manager, and call `update` as often as is convenient."""

    def __init__(self, label: str, total: int, *, done: float = 0, show: bool = True) -> None:
        self._label, self._total, self._first, self._show = label, total, done, show
        self._started = self._printed = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self._show and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(bar_width=24),
                progress.TextColumn("{task.fields[status]}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                refresh_per_second=4,
            )
            self._task = self._bar.add_task(self._label, total=self._total, status="starting")
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def update(self, done: float, note: str = "") -> None:
        """`done` counts from 0 to the total, and may include a share for unfinished work."""
        now = time.monotonic()
        if self._bar is not None:
            self._bar.update(self._task, completed=done, status=self._status(done, note, now))
        elif self._show and now - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = now
            print(f"{self._label}: {self._status(done, note, now)}", file=sys.stderr, flush=True)

    def _status(self, done: float, note: str, now: float) -> str:
        parts = [f"{done / max(self._total, 1):.0%}", note]
        if done > self._first:
            left = (now - self._started) * (self._total - done) / (done - self._first)
            parts.append(f"{duration(left)} left")
        return ", ".join(filter(None, parts))


def duration(seconds: float) -> str:
    """A rough length of time for people, such as `45 s` or `1 h 20 min`."""
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
