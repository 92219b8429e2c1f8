"""The host's side: from tasks to a queue, and from a record to episodes."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.envs.pure_lanes import JaxLanes
from jaxrl.envs.pure_simulator import put, take
from jaxrl.rollout.fused.programs import Form, queue_player
from jaxrl.rollout.fused.record import Record
from jaxrl.rollout.fused.steps import IDLE, Jobs, Progress, Queue
from jaxrl.rollout.policy import first_carry
from jaxrl.rollout.tasks import BranchPoint, Detail, Played, Task
from jaxrl.timing import Stopwatch

_NEVER = np.iinfo(np.int32).max
_MAX_STEPS_PER_CALL, _MAX_RECORD_BYTES = 64, 2**24
_ROWS_PER_LANE = 8
_MIN_SHARE_PLAYING = 7 / 8  # Of the lanes that began a call. Below it, they are gathered anew.


class _Sizes(NamedTuple):
    lanes: int
    steps: int  # In one call.
    rows: int  # Of the queue.


@dataclasses.dataclass(slots=True)
class _Open:
    """A task that has not finished."""

    task: Task
    marks: list[int]  # Those still ahead, the nearest last.
    branch_points: list[BranchPoint]
    stretches: list[np.ndarray]  # Its steps in each call so far.


class FusedLoop:
    """The tasks in progress on one group of lanes. Python runs for each task, but not each step."""

    def __init__(
        self,
        agent: Agent,
        lanes: JaxLanes,
        detail: Detail,
        *,
        device: Any,
        precision: str,
        max_active: int,
        max_queued: int,
    ) -> None:
        self.steps_played = 0
        self._agent, self._simulator, self._max_steps = agent, lanes.simulator, lanes.max_steps
        self._device, self._first_carry = device, first_carry(agent)
        width = self._simulator.width if device.platform == "cpu" else len(lanes)
        most_steps = _MAX_RECORD_BYTES // (width * self._simulator.blank(1).observation.nbytes)
        steps = min(max(most_steps, 1), _MAX_STEPS_PER_CALL)
        self._sizes = _Sizes(width, steps, _ROWS_PER_LANE * width)
        self._max_active = min(max_active, width)
        self._max_queued = min(max_queued, self._sizes.rows)
        self._open: list[_Open] = []  # One for each of the first rows of `_jobs`.
        self._jobs = self._blank_jobs(self._sizes.rows)
        form = Form(self._simulator, width, detail, precision, device)
        self._play_queue = queue_player(agent, form, self._queue())
        with jax.default_device(device):
            self._simulator.started([0])  # This compiles too, and must not count as playing.
        self.clock = Stopwatch()

    def play(self, next_task: Callable[[], Task | None]) -> Iterator[list[Played]]:
        """After each call, yield the tasks that it finished. `next_task` ends with None."""
        tasks = iter(next_task, None)
        running = self._next_call(tasks, 0)
        while running is not None:
            progress, played = jax.device_get(running), self._open
            self.clock.lap("fused")
            self._keep_unfinished(progress)
            # The device goes on while the host reads what it has done.
            running = self._next_call(tasks, len(played) - len(self._open))
            finished = self._read(progress, played)
            self.clock.lap("record")
            yield finished

    def _next_call(self, tasks: Iterator[Task], just_finished: int) -> Progress | None:
        # Tasks are claimed only as fast as they finish, or other groups could go without.
        wanted = min(self._max_active + 2 * just_finished, self._max_queued)
        self._admit(list(itertools.islice(tasks, max(wanted - len(self._open), 0))))
        if not self._open:
            return None
        self._take_marks()
        queue = self._queue()
        self.clock.lap("reset")
        running = self._play_queue(queue)
        self.clock.lap("fused")
        return running

    def _blank_jobs(self, count: int) -> Jobs:
        return Jobs(
            games=self._simulator.blank(count),
            carry=[
                np.repeat(leaf[None], count, 0).astype(jax.dtypes.canonicalize_dtype(leaf.dtype))
                for leaf in self._first_carry
            ],
            first_free_step=np.zeros(count, np.int32),
            last_step=np.full(count, _NEVER, np.int32),
            next_mark=np.full(count, _NEVER, np.int32),
            stop_at_penalty=np.zeros(count, bool),
        )

    def _admit(self, tasks: list[Task]) -> None:
        """Add tasks to the end of the queue, each at its first moment."""
        jobs, first_row = self._blank_jobs(len(tasks)), len(self._open)
        if new := [row for row, task in enumerate(tasks) if task.origin is None]:
            with jax.default_device(self._device):
                put(jobs.games, new, self._simulator.started([tasks[row].seed for row in new]))
        for row, task in enumerate(tasks):
            step, marks = 0, []
            if origin := task.origin:
                step = origin.step
                put(jobs.games, row, self._simulator.restored(origin.snapshot, task.seed))
                put(jobs.carry, row, origin.carry)
            if len(task.forced):
                jobs.first_free_step[row] = step + len(task.forced)
            if task.max_steps is not None:
                jobs.last_step[row] = min(step + task.max_steps, _NEVER)
            if len(task.marks):
                marks = sorted({mark for mark in task.marks if step <= mark < _NEVER}, reverse=True)
                jobs.next_mark[row] = marks[-1] if marks else _NEVER
            if task.stop_at_penalty:
                jobs.stop_at_penalty[row] = True
            self._open.append(_Open(task, marks, [], []))
        put(self._jobs, slice(first_row, len(self._open)), jobs)

    def _take_marks(self) -> None:
        jobs = take(self._jobs, slice(len(self._open)))
        for row in np.flatnonzero(jobs.games.steps == jobs.next_mark).tolist():
            job, each = take(jobs, row), self._open[row]
            snapshot, carry = self._simulator.snapshot(job.games), [*map(np.array, job.carry)]
            each.branch_points.append(BranchPoint(int(each.marks.pop()), snapshot, carry))
            jobs.next_mark[row] = each.marks[-1] if each.marks else _NEVER

    def _queue(self) -> Queue:
        jobs, sizes, count = self._jobs, self._sizes, len(self._open)
        # An idle lane is computed too, and the functions may not expect a game of zeros.
        put(jobs, slice(count, sizes.lanes), take(jobs, 0))
        action = self._simulator.actions.array
        forced = np.zeros((sizes.rows, sizes.steps, *action.shape), action.dtype)
        steps_left = (jobs.first_free_step - jobs.games.steps)[:count]
        for row in np.flatnonzero(steps_left > 0).tolist():
            actions = self._open[row].task.forced[-steps_left[row] :][: sizes.steps]
            forced[row, (jobs.games.steps[row] + np.arange(len(actions))) % sizes.steps] = actions
        min_playing = max(math.ceil(_MIN_SHARE_PLAYING * min(count, self._max_active)), 1)
        numbers = count, self._max_active, min_playing, self._max_steps
        return Queue(jobs, forced, *np.array(numbers, np.int32))

    def _read(self, progress: Progress, played: list[_Open]) -> list[Played]:
        """Give each task its part of the record. Returns those that have finished."""
        record = Record(progress, self._agent.name, self._simulator)
        self.steps_played += record.num_steps
        finished = []
        for row, steps, ended, terminated in record.stretches():
            each = played[row]
            if ended:
                each.stretches.append(steps)
                finished.append((each, terminated))
            else:  # A copy, or a long episode would keep every call's whole record.
                each.stretches.append(steps.copy())
        arrays, platform = (
            record.joined([each.stretches for each, _ in finished]),
            self._device.platform,
        )
        return [
            Played(
                Episode(
                    index=each.task.index,
                    seed=each.task.seed,
                    truncated=not terminated,
                    device=platform,
                    **fields,
                ),
                each.branch_points,
            )
            for (each, terminated), fields in zip(finished, arrays, strict=True)
        ]

    def _keep_unfinished(self, progress: Progress) -> None:
        """Move the tasks in progress to the front of the queue, ahead of those that wait."""
        lanes = np.flatnonzero(progress.rows != IDLE)
        put(self._jobs, progress.rows[lanes], take(progress.jobs, lanes))
        rows = np.append(progress.rows[lanes], np.arange(progress.rows_taken, len(self._open)))
        put(self._jobs, slice(len(rows)), take(self._jobs, rows))
        self._open = [self._open[row] for row in rows.tolist()]
