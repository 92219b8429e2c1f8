"""Python environments on every core: lanes that move to worker processes once that repays.

A worker is a new interpreter, not a fork, since JAX hangs in a forked child. Nor does it run the
user's script again, as `multiprocessing` would.
"""

import contextlib
import multiprocessing.connection
import os
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from jaxrl.cores import usable_cores
from jaxrl.envs.gym_games import GameLanes, Snapshot
from jaxrl.envs.gym_trial import play_trial
from jaxrl.errors import InputError
from jaxrl.lanes import Lanes, Step

if TYPE_CHECKING:
    from jaxrl.envs.gym import GymSpec

SECONDS_BEFORE_WORKERS = 0.5  # About what one takes to start, so a short job never pays for it.
LEAST_SECONDS_PER_STEP = 250e-6  # For all lanes together. A message and its answer cost a third.
_SECONDS_TO_CLOSE = 5
_HERE = -1
_SERVE = "import sys; sys.path[:] = sys.argv[2:]; import jaxrl.envs.gym_workers as w; w.serve()"


class SpreadLanes(Lanes):
    """They begin in this process, and play on while the workers start."""

    _last_thread: int | None = None  # To have stepped any lanes of this class.

    def __init__(self, spec: "GymSpec", num_lanes: int, threads: int) -> None:
        self._spec, self._threads = spec, min(threads, num_lanes)
        self._local = GameLanes(spec, num_lanes)
        self.observations, self.num_actions = self._local.observations, self._local.num_actions
        self.workers: list[Worker] = []
        self._starting: list[Worker] = []
        self._has_tried = usable_cores() == 1
        self._homes = np.full(num_lanes, _HERE)  # Each lane's worker.
        self._seeds: dict[int, int] = {}  # Of each lane that has started.
        self._seconds = 0.0  # Spent in the environments, or waiting there for the interpreter.
        self._cpu_seconds, self._num_steps, self._num_shared = 0.0, 0, 0

    def start(self, lane: int, seed: int, log: Any = None) -> None:
        self._begin(lane, seed, "start", seed)

    def restore(self, lane: int, snapshot: Snapshot, seed: int) -> None:
        self._begin(lane, seed, "restore", snapshot, seed)

    def snapshot(self, lane: int) -> Snapshot:
        return self._call(lane, "snapshot")

    def render(self, lane: int) -> np.ndarray:
        return self._call(lane, "render")

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        if not self.workers:
            self._consider_workers()
        if not self.workers:
            with self._timed():
                return self._local.step(lanes, actions)
        homes = self._homes[lanes]
        shares = {home: homes == home for home in sorted(set(homes.tolist()))}
        for home, share in shares.items():
            if home != _HERE:
                self.workers[home].ask("step", lanes[share], actions[share])
        whole = Step(np.zeros(len(lanes)), *np.zeros((3, len(lanes)), bool))
        for home, share in shares.items():
            if home == _HERE:
                part = self._local.step(lanes[share], actions[share])
            else:
                part, self.observations[lanes[share]] = self.workers[home].answer()
            for array, values in zip(whole, part, strict=True):
                array[share] = values
        return whole

    def close(self) -> None:
        workers, self.workers, self._starting = self.workers + self._starting, [], []
        for worker in workers:
            worker.close()
        self._local.close()

    def _begin(self, lane: int, seed: int, method: str, *args: Any) -> None:
        if self.workers:
            self._local.games[lane].close()
            self._homes[lane] = lane % len(self.workers)
        self._seeds[lane] = seed
        with self._timed():
            self._call(lane, method, *args)

    def _call(self, lane: int, method: str, *args: Any) -> Any:
        if self._homes[lane] == _HERE:
            return getattr(self._local, method)(lane, *args)
        worker = self.workers[self._homes[lane]]
        worker.ask(method, lane, *args)
        result, self.observations[lane] = worker.answer()
        return result

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        began, cpu_began = time.perf_counter(), time.thread_time()
        yield
        self._seconds += time.perf_counter() - began
        self._cpu_seconds += time.thread_time() - cpu_began

    def _consider_workers(self) -> None:
        if self._starting and all(worker.has_answered() for worker in self._starting):
            self._move_to_workers()
        last, SpreadLanes._last_thread = SpreadLanes._last_thread, threading.get_ident()
        self._num_steps += 1
        self._num_shared += self._num_steps > 1 and last != threading.get_ident()
        # One worker gains nothing, unless other threads are waiting for this interpreter.
        has_use = self._threads > 1 or self._num_shared > 1
        is_costly = self._cpu_seconds >= self._num_steps * LEAST_SECONDS_PER_STEP
        is_due = self._seconds >= SECONDS_BEFORE_WORKERS and not self._has_tried
        if has_use and is_costly and is_due:
            self._has_tried = True
            with contextlib.suppress(Exception):  # What cannot be sent to a worker is played here.
                job = cloudpickle.dumps((self._spec, len(self)))
                for _ in range(self._threads):
                    self._starting.append(Worker(job))

    def _move_to_workers(self) -> None:
        """A worker's trial must equal ours. It would not if the user's script patched a module."""
        with contextlib.suppress(InputError, RuntimeError):  # They could not make the environment.
            if all(worker.answer() == self._spec.trial for worker in self._starting):
                self.workers, self._starting = self._starting, []
        while self._starting:
            self._starting.pop().close()
        # Lanes that cannot be cloned move when their next episodes start.
        if self.workers and self._spec.trial.repeats:
            self._clone_into_workers()

    def _clone_into_workers(self) -> None:
        shares: list[dict[int, Any]] = [{} for _ in self.workers]
        for lane, seed in self._seeds.items():
            shares[lane % len(shares)][lane] = self._local.snapshot(lane), seed
        for worker, share in zip(self.workers, shares, strict=True):
            worker.ask("adopt", share)
        for home, worker in enumerate(self.workers):
            for lane in worker.answer():
                self._homes[lane] = home
                self._local.games[lane].close()


class Worker:
    """A process with lanes of its own. Its first answer is its `Trial` of the environment."""

    def __init__(self, job: bytes) -> None:
        self._connection, theirs = multiprocessing.connection.Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _SERVE, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.PIPE,  # It closes when this process ends, however that happens.
                stdout=2,  # What an environment prints must not mix with `--json`.
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for this process to handle.
            )
        self._connection.send_bytes(job)
        self._num_owed = 1

    def has_answered(self) -> bool:
        return self._connection.poll()

    def ask(self, method: str, *args: Any) -> None:
        while self._num_owed:  # An error elsewhere kept the caller from reading them.
            self._receive()
        with self._alive():
            self._connection.send((method, *args))
        self._num_owed += 1

    def answer(self) -> Any:
        result = self._receive()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(0 if self._num_owed else _SECONDS_TO_CLOSE)
        self.process.kill()
        self.process.communicate()

    def _receive(self) -> Any:
        with self._alive():
            result = self._connection.recv()
        self._num_owed -= 1
        return result

    @contextlib.contextmanager
    def _alive(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            raise RuntimeError(
                f"a process that played the environment ended, with code {self.process.wait()}"
            ) from None


def serve() -> None:
    """A worker's whole life."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    connection = multiprocessing.connection.Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError, ConnectionError), contextlib.ExitStack() as closing:
        job = connection.recv_bytes()
        try:
            spec, num_lanes = cloudpickle.loads(job)
            lanes = closing.enter_context(GameLanes(spec, num_lanes))
            trial = play_trial(spec)
        except Exception as error:
            return connection.send(_sendable(error))
        connection.send(trial)
        while True:
            method, which, *args = connection.recv()
            try:
                if method == "adopt":
                    result: Any = _adopt(lanes, which)
                else:
                    result = getattr(lanes, method)(which, *args), lanes.observations[which]
            except Exception as error:
                result = _sendable(error)
            connection.send(result)


def _adopt(lanes: GameLanes, clones: dict[int, tuple[Snapshot, int]]) -> list[int]:
    """The lanes that were cloned exactly. The others stay where they are."""
    adopted = []
    for lane, (snapshot, seed) in clones.items():
        with contextlib.suppress(InputError):
            lanes.restore(lane, snapshot, seed)
            adopted.append(lane)
    return adopted


def _sendable(error: Exception) -> Exception:
    return error if type(error) is InputError else RuntimeError(traceback.format_exc())


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
