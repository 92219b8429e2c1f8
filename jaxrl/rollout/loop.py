"""The loop: give free lanes a task each, step them all, and hand over what has finished."""

import heapq
from collections.abc import Callable, Iterator

import numpy as np
import xxhash

from jaxrl.data.episode import Episode
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.recorder import Recorder
from jaxrl.rollout.tasks import BranchPoint, Detail, Played, Task

_NEVER = np.iinfo(np.int64).max


class Loop:
    """The tasks in progress on one batch. Per-lane Python runs only as a task starts or ends."""

    def __init__(self, batch: Batch, detail: Detail, *, max_active: int) -> None:
        size = len(batch.lanes)
        self.batch, self.clock, self._detail = batch, batch.clock, detail
        self.steps_played = 0
        self._free = list(range(max_active))  # A heap.
        self._tasks: dict[int, Task] = {}
        self._active = np.zeros(0, np.intp)
        self._recorder = Recorder(size)
        self._branch_points: dict[int, list[BranchPoint]] = {}
        self._marks: dict[int, list[int]] = {}  # Those still ahead, the nearest last.
        # Column t of a lane's row is the action forced t steps after its task began.
        action = batch.policy.agent.env.actions.array
        self._forced = np.zeros((size, 1, *action.shape), action.dtype)
        self._first_step, self._first_free_step = np.zeros((2, size), np.int64)
        self._last_step, self._next_mark = np.zeros((2, size), np.int64)
        self._stop_at_lost_life, self._stop_at_penalty = np.zeros((2, size), bool)

    def play(self, next_task: Callable[[], Task | None]) -> Iterator[list[Played]]:
        """After each step, yield the tasks that it finished. `next_task` ends with None."""
        while True:
            while self._free and (task := next_task()):
                self._start(heapq.heappop(self._free), task)
            if not self._tasks:
                return
            if len(self._active) != len(self._tasks):
                self._active = np.array(sorted(self._tasks), np.intp)
                self.clock.lap("reset")
            yield self._step(self._active)

    def _start(self, lane: int, task: Task) -> None:
        self.batch.start(lane, task)
        step, forced = int(self.batch.steps[lane]), len(task.forced)
        self._tasks[lane], self._branch_points[lane] = task, []
        if forced > self._forced.shape[1]:
            room = np.zeros_like(self._forced[:, :1]).repeat(forced - self._forced.shape[1], axis=1)
            self._forced = np.concatenate([self._forced, room], axis=1)
        if forced:
            self._forced[lane, :forced] = task.forced
        self._first_step[lane], self._first_free_step[lane] = step, step + forced
        self._last_step[lane] = _NEVER if task.max_steps is None else step + task.max_steps
        self._marks[lane] = [_NEVER, *sorted({m for m in task.marks if m >= step}, reverse=True)]
        self._next_mark[lane] = self._marks[lane][-1]
        self._stop_at_lost_life[lane] = task.stop_at_lost_life
        self._stop_at_penalty[lane] = task.stop_at_penalty

    def _step(self, lanes: np.ndarray) -> list[Played]:
        steps = self.batch.steps[lanes]
        for lane in lanes[steps + 1 >= self._next_mark[lanes]].tolist():
            self._take_mark(lane)
        row = self._choose_actions(lanes, steps)
        step = self.batch.act(lanes, row["actions"])
        self._recorder.add(lanes, {**row, "rewards": step.rewards, "life_lost": step.life_lost})
        self.steps_played += len(lanes)

        ended = step.terminated | step.truncated | (steps + 1 == self._last_step[lanes])
        ended |= step.life_lost & self._stop_at_lost_life[lanes]
        ended |= (step.rewards < 0) & self._stop_at_penalty[lanes]
        finished = [
            self._finish(int(lanes[row]), truncated=not step.terminated[row])
            for row in ended.nonzero()[0]
        ]
        if finished:
            self._active = lanes[~ended]
        self.clock.lap("record")
        return finished

    def _take_mark(self, lane: int) -> None:
        """Take the branch point that is due now, and prepare for one that is due next."""
        step, marks = self.batch.steps[lane], self._marks[lane]
        if marks[-1] == step:
            self._branch_points[lane].append(self.batch.branch_point(lane))
            marks.pop()
        if marks[-1] == step + 1:
            self.batch.lanes.expect_snapshot(lane)
        self._next_mark[lane] = marks[-1]

    def _choose_actions(self, lanes: np.ndarray, steps: np.ndarray) -> dict[str, np.ndarray]:
        """The lanes' actions, and all else that is recorded of their observations."""
        batch, is_forced = self.batch, steps < self._first_free_step[lanes]
        row = {"actions": np.zeros_like(self._forced[: len(lanes), 0])}
        if self._detail != "rewards" or batch.policy.first_carry:
            decision = batch.decide(lanes)
            row["actions"] = decision.actions
        elif not is_forced.all():  # Nothing needs the network's view of a forced step.
            row["actions"][~is_forced] = batch.decide(lanes[~is_forced]).actions
        if len(forced := lanes[is_forced]):
            played = steps[is_forced] - self._first_step[forced]
            row["actions"][is_forced] = self._forced[forced, played]

        if self._detail != "rewards":
            observations = batch.lanes.observations
            hashes = [xxhash.xxh3_64_intdigest(observations[lane]) for lane in lanes.tolist()]
            row["state_hashes"] = np.array(hashes, np.uint64)
            row["probabilities"] = decision.probabilities.astype(np.float32)
        if self._detail == "logits":
            row["logits"] = decision.logits
        if self._detail in ("values", "logits") and decision.values.size:
            row["values"] = decision.values[:, 0]
            if decision.values.shape[1] > 1:
                row["head_values"] = decision.values[:, 1:]
        return row

    def _finish(self, lane: int, *, truncated: bool) -> Played:
        task, record = self._tasks.pop(lane), self._recorder.take(lane)
        heapq.heappush(self._free, lane)
        episode = Episode(
            index=task.index,
            seed=task.seed,
            truncated=truncated,
            log={} if self._detail == "rewards" else self.batch.lanes.log(lane),
            actions=record["actions"],
            rewards=record["rewards"],
            life_lost=record["life_lost"],
            probabilities=record.get("probabilities", np.zeros((0, 0), np.float32)),
            state_hashes=record.get("state_hashes", np.zeros(0, np.uint64)),
            values=record.get("values"),
            head_values=record.get("head_values"),
            logits=record.get("logits"),
            device=self.batch.policy.platform,
        )
        return Played(episode, self._branch_points.pop(lane))
