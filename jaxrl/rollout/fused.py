"""The loop for a JAX network in a JAX environment. It plays tasks as `Loop` does, but compiled.

The host keeps a queue of tasks, with those in progress first. One compiled call plays many steps
from it, and the host then cuts the record into episodes and tops the queue up.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xxhash

from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.envs.pure_lanes import JaxLanes
from jaxrl.envs.pure_simulator import WIDTH, Simulator, put, take
from jaxrl.rollout.fused_steps import IDLE, Jobs, Progress, Queue, play_steps
from jaxrl.rollout.networks import float32_on, forward_function
from jaxrl.rollout.policy import NotFiniteError, first_carry
from jaxrl.rollout.tasks import BranchPoint, Detail, Played, Task
from jaxrl.rollout.tuning import tuned
from jaxrl.timing import Stopwatch

_NEVER = np.iinfo(np.int32).max
_MAX_STEPS_PER_CALL, _MAX_RECORD_BYTES = 64, 2**24
_ROWS_PER_LANE = 4
_MIN_SHARE_PLAYING = 7 / 8  # Of the lanes that began a call. Below it, they are gathered anew.
_CPU_NETWORK_BATCH = 32  # Fixed, as the games' is, but smaller, so that idle lanes cost less.
_MAX_PROGRAMS = 8
_programs: dict[Hashable, Callable[..., Progress]] = {}  # The most recently used is last.

Record = dict[str, np.ndarray]  # Steps of an episode, by the names of `Episode`'s fields.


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
    records: list[Record]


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
        width = WIDTH if device.platform == "cpu" else len(lanes)
        most_steps = _MAX_RECORD_BYTES // (width * self._simulator.blank(1).observation.nbytes)
        steps = min(max(most_steps, 1), _MAX_STEPS_PER_CALL)
        self._sizes = _Sizes(width, steps, _ROWS_PER_LANE * width)
        self._max_active = min(max_active, width)
        self._max_queued = min(max_queued, self._sizes.rows)
        self._open: list[_Open] = []  # One for each of the first rows of `_jobs`.
        self._jobs = self._blank_jobs(self._sizes.rows)
        with float32_on(device):
            self._params = jax.device_put(agent.params, device)
        self._program = self._compiled(detail, precision)
        self.clock = Stopwatch()

    def play(self, next_task: Callable[[], Task | None]) -> Iterator[list[Played]]:
        """After each call, yield the tasks that it finished. `next_task` ends with None."""
        tasks, finished = iter(next_task, None), list[Played]()
        while True:
            # Tasks are claimed only as fast as they finish, or other groups could go without.
            wanted = min(self._max_active + 2 * len(finished), self._max_queued)
            self._admit(list(itertools.islice(tasks, max(wanted - len(self._open), 0))))
            if not self._open:
                return
            self._take_marks()
            queue = self._queue()
            self.clock.lap("reset")
            progress = jax.device_get(self._program(self._params, queue))
            self.clock.lap("fused")
            finished = self._read(progress)
            self._keep_unfinished(progress)
            self.clock.lap("record")
            yield finished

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

    def _read(self, progress: Progress) -> list[Played]:
        """Give each task its part of the record. Returns those that have finished."""
        # Lane by lane, so that each task's steps lie together.
        lanes, times = np.nonzero(progress.record["rows"][: progress.num_steps].T != IDLE)
        cells = times * self._sizes.lanes + lanes
        columns = {
            name: array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]).take(cells, 0)
            for name, array in progress.record.items()
        }
        record = self._record(columns)
        self.steps_played += len(cells)

        firsts = np.flatnonzero(np.diff(columns["rows"], prepend=IDLE))
        stops = np.append(firsts[1:], len(cells))
        ends = (columns[name][stops - 1].tolist() for name in ("rows", "ended", "terminated"))
        finished, platform = [], self._device.platform
        unrecorded: Any = {
            "probabilities": np.zeros((0, 0), np.float32),
            "state_hashes": np.zeros(0, np.uint64),
        }
        for first, stop, row, ended, terminated in zip(
            firsts.tolist(), stops.tolist(), *ends, strict=True
        ):
            # Copies, or one episode that is kept would keep the whole call's record.
            each, part = self._open[row], {name: record[name][first:stop].copy() for name in record}
            if not ended:
                each.records.append(part)
                continue
            if each.records:
                parts = *each.records, part
                part = {name: np.concatenate([one[name] for one in parts]) for name in record}
            episode = Episode(
                index=each.task.index,
                seed=each.task.seed,
                truncated=not terminated,
                device=platform,
                **unrecorded | part,
            )
            finished.append(Played(episode, each.branch_points))
        return finished

    def _record(self, columns: dict[str, np.ndarray]) -> Record:
        """The steps as episodes hold them. It refuses numbers that are not finite."""
        name, count = self._agent.name, len(columns["rows"])
        if not np.isfinite(columns["highest_logit"]).all():  # -inf may rule out an action.
            raise NotFiniteError(f"{name} gave NaN or infinite logits")
        self._simulator.check_rewards(columns["rewards"])
        record = {k: columns[k] for k in ("actions", "probabilities", "logits") if k in columns}
        record["rewards"] = columns["rewards"].astype(np.float64)
        record["life_lost"] = np.zeros(count, bool)
        if "observations" in columns:
            seen = columns["observations"].reshape(count, -1)
            as_bytes = seen.view(f"V{seen[0].nbytes}").ravel().tolist()
            record["state_hashes"] = np.fromiter(map(xxhash.xxh3_64_intdigest, as_bytes), np.uint64)
        if (values := columns.get("values")) is not None:
            if not np.isfinite(values).all():
                raise NotFiniteError(f"{name} gave NaN or infinite values")
            record["values"] = values[:, 0]
            if values.shape[1] > 1:
                record["head_values"] = values[:, 1:]
        return record

    def _keep_unfinished(self, progress: Progress) -> None:
        """Move the tasks in progress to the front of the queue, ahead of those that wait."""
        lanes = np.flatnonzero(progress.rows != IDLE)
        put(self._jobs, progress.rows[lanes], take(progress.jobs, lanes))
        rows = np.append(progress.rows[lanes], np.arange(progress.rows_taken, len(self._open)))
        put(self._jobs, slice(len(rows)), take(self._jobs, rows))
        self._open = [self._open[row] for row in rows.tolist()]

    def _compiled(self, detail: Detail, precision: str) -> Callable[..., Progress]:
        """Weights and the cap on steps are arguments, so changing them compiles nothing."""
        agent, sizes, device = self._agent, self._sizes, self._device
        leaves, tree = jax.tree.flatten(self._params)
        network = agent.checked.computation, tree, tuple(map(jax.typeof, leaves))
        rule = agent.temperature, agent.epsilon, agent.bounds, agent.action_map
        key = self._simulator, sizes, network, rule, detail, precision, device
        if (program := _programs.pop(key, None)) is None:
            program = _compile(
                agent, self._simulator, self._params, self._queue(), detail, precision, device
            )
        _programs[key] = program
        if len(_programs) > _MAX_PROGRAMS:
            del _programs[next(iter(_programs))]
        return program


def _compile(
    agent: Agent,
    simulator: Simulator,
    params: Any,
    queue: Queue,
    detail: Detail,
    precision: str,
    device: Any,
) -> Callable[..., Progress]:
    forward = forward_function(agent, detail in ("values", "logits"), jnp)
    num_lanes = len(queue.forced) // _ROWS_PER_LANE
    function = functools.partial(
        play_steps,
        agent=agent,
        forward=jax.jit(tuned(forward, bfloat16=precision == "bfloat16")),
        simulator=simulator,
        detail=detail,
        num_lanes=num_lanes,
        network_batch=_CPU_NETWORK_BATCH if device.platform == "cpu" else num_lanes,
    )
    with float32_on(device), jax.enable_x64(True):
        return jax.jit(function).lower(params, queue).compile()
