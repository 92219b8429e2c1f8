"""Play tasks on groups of lanes, with one thread for each group."""

import collections
import dataclasses
import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from jaxrl.agents.agent import Agent
from jaxrl.envs.pure_lanes import JaxLanes
from jaxrl.lanes import Lanes
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.fused import FusedLoop
from jaxrl.rollout.loop import Loop
from jaxrl.rollout.networks import MIN_BATCH, Networks
from jaxrl.rollout.tasks import Detail, Played, Task
from jaxrl.timing import Stopwatch

MakeLanes = Callable[..., Lanes]  # Called as `make_lanes(num_lanes, threads=n)`.
_Stream = Generator[list[Played], None, None]

_SECONDS_BETWEEN_REPORTS = 0.25
_LANES_TO_STEP = 32  # For each worker, in `batches`.
_MAX_WAITING = 16  # Play pauses if the caller leaves the finished tasks of this many steps unread.


class _Opened(NamedTuple):
    """What each group of lanes was opened with."""

    make_lanes: MakeLanes | None = None
    size: int = MIN_BATCH
    threads: int = 0


@dataclasses.dataclass
class Meter:
    """How much one call of `Engine.play` has done, and where its time went."""

    loops: Sequence[Loop | FusedLoop] = ()
    setup_seconds: float = 0.0  # Opening lanes, compiling, and loading the weights.
    first_step_at: float | None = None  # On the `time.perf_counter` clock.
    last_step_at: float = 0.0

    @property
    def steps(self) -> int:
        return sum(loop.steps_played for loop in self.loops)

    @property
    def playing_seconds(self) -> float:
        return max(self.last_step_at - self.first_step_at, 0.0) if self.first_step_at else 0.0

    @property
    def ips(self) -> float | None:
        """Agent steps per second, from the first step to the latest."""
        return self.steps / self.playing_seconds if self.playing_seconds else None

    @property
    def phases(self) -> dict[str, float]:
        """Seconds per phase, averaged over the groups."""
        totals = collections.defaultdict(float, setup=self.setup_seconds)
        for loop in self.loops:
            for phase, seconds in loop.clock.seconds.items():
                totals[phase] += seconds / len(self.loops)
        return dict(totals)


class Engine:
    """A context manager that keeps lanes and compiled networks from one `play` to the next."""

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.prefer_cpu = False  # Set it to keep the device `auto` on the CPU.
        self.meter = Meter()
        self.started_at = time.perf_counter()
        self._networks = Networks()
        self._groups: list[Lanes] = []
        self._running = in_threads([])
        self._opened = _Opened()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._running.close()
        while self._groups:
            self._groups.pop().close()

    def play(
        self,
        agent: Agent,
        make_lanes: MakeLanes,
        tasks: Iterable[Task],
        *,
        count: int,
        detail: Detail,
        precision: str = "float32",
        on_steps: Callable[[], None] = lambda: None,
    ) -> Iterator[Played]:
        """Play `count` tasks, yielding them as they finish.

        `tasks` is read only as lanes come free, and by the threads that play. `on_steps` is called
        in the caller's thread, a few times a second.
        """
        meter, started = Meter(), time.perf_counter()
        self.meter = meter
        self._running.close()  # The caller may have left the last call unfinished.
        if not count:
            return
        meter.loops = self.prepare(agent, make_lanes, count, detail, precision)
        remaining, lock = iter(tasks), threading.Lock()

        def next_task() -> Task | None:
            with lock:
                return next(remaining, None)

        def steps(loop: Loop | FusedLoop) -> _Stream:
            for finished in loop.play(next_task):
                meter.last_step_at = time.perf_counter()
                yield finished

        meter.first_step_at = reported_at = time.perf_counter()
        meter.setup_seconds = meter.first_step_at - started
        streams = [steps(loop) for loop in meter.loops]
        self._running = streams[0] if len(streams) == 1 else in_threads(streams)
        for finished in self._running:
            yield from finished
            if time.perf_counter() - reported_at > _SECONDS_BETWEEN_REPORTS:
                on_steps()
                reported_at = time.perf_counter()

    def batches(self, agent: Agent, make_lanes: MakeLanes, precision: str) -> list[Batch]:
        """Every group of lanes, for a caller that steps them itself. They give no values."""
        self._running.close()
        count = (self.execution.envs or _LANES_TO_STEP) * self.execution.cores
        loops = self.prepare(agent, make_lanes, count, "rewards", precision, fuse=False)
        return [loop.batch for loop in loops if isinstance(loop, Loop)]

    def prepare(
        self,
        agent: Agent,
        make_lanes: MakeLanes,
        count: int,
        detail: Detail,
        precision: str,
        *,
        fuse: bool = True,
    ) -> Sequence[Loop | FusedLoop]:
        """Open and compile whatever `count` tasks need, and share them evenly among the groups."""
        execution = self.execution
        device = execution.find_device(prefer_cpu=self.prefer_cpu or agent.on_host)
        # Sizes never shrink, since each is a compilation.
        layout = execution.layout(device, count, agent.env.lanes_per_worker, self._opened.size)
        num_groups, active = layout.groups, layout.active
        wanted = _Opened(make_lanes, max(layout.size, MIN_BATCH), layout.threads)
        if wanted != self._opened:
            self.close()
            self._opened = wanted
        while len(self._groups) < num_groups:
            self._groups.append(make_lanes(wanted.size, threads=wanted.threads))

        groups = self._groups[:num_groups]
        if fuse and isinstance(groups[0], JaxLanes) and not agent.on_host:
            return [
                FusedLoop(
                    agent,
                    groups[0],
                    detail,
                    device=device,
                    precision=precision,
                    max_active=active,
                    max_queued=math.ceil(count / num_groups),
                )
                for _ in groups
            ]
        policies = self._networks.policies(
            agent,
            groups[0].observations,
            num_groups,
            device=device,
            values=detail in ("values", "logits"),
            precision=precision,
            split=execution.is_split(device),
            new_planes=groups[0].new_planes,
        )
        return [
            Loop(Batch(lanes, policy, Stopwatch()), detail, max_active=active)
            for lanes, policy in zip(groups, policies, strict=True)
        ]


def in_threads(streams: Sequence[_Stream]) -> _Stream:
    """Run each stream in a thread, and yield what they finish, or [] a few times a second.

    However this ends (an error in a thread, Ctrl-C, or the caller leaving), every thread has
    stopped by then.
    """
    outbox: queue.Queue[Any] = queue.Queue(_MAX_WAITING)
    stop = threading.Event()

    def run(stream: _Stream) -> None:
        try:
            for finished in stream:
                if finished:
                    outbox.put(finished)
                if stop.is_set():
                    return
            outbox.put(None)
        except BaseException as error:
            outbox.put(error)

    threads = [threading.Thread(target=run, args=(stream,), daemon=True) for stream in streams]
    running = len(threads)
    try:
        for thread in threads:
            thread.start()
        while running:
            try:
                message = outbox.get(timeout=_SECONDS_BETWEEN_REPORTS)
            except queue.Empty:
                message = []
            if isinstance(message, BaseException):
                raise message
            running -= message is None
            yield message or []
    finally:
        stop.set()
        for thread in threads:
            while thread.is_alive():
                while not outbox.empty():  # A thread may be waiting for room.
                    outbox.get()
                thread.join(0.01)
