"""Lanes that live in emulator processes and fill shared memory, for the accelerator design."""

import contextlib
import mmap
import os
import pickle
import tempfile
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from jaxrl.lanes import Lanes, Log, Step
from jaxrl.rollout.children import Child, channel_to_parent, portable


class RemoteLanes(Lanes):
    """`num_lanes` lanes dealt over processes that never import JAX (unless the game does).

    Lane i is in process i mod P, so that the first lanes, which fill first, are spread evenly.
    """

    def __init__(self, make_lanes: Callable[[int], Lanes], num_lanes: int, processes: int) -> None:
        count = min(processes, num_lanes)
        self._children = [Child(__name__) for _ in range(count)]
        self._unanswered = [0] * count
        try:
            for rank, child in enumerate(self._children):
                child.send((cloudpickle.dumps(make_lanes), rank, count, num_lanes))
                self._unanswered[rank] += 1
            self.num_actions, shape, dtype = self._answer(0)
            self._shared = self._share((num_lanes, *shape), dtype)
        except BaseException:
            self.close()
            raise

    def _share(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        handle, path = tempfile.mkstemp(dir="/dev/shm" if os.path.isdir("/dev/shm") else None)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(
                    np.zeros(shape, dtype).data
                )  # Fails now, not later, if there is no room.
            for rank in range(len(self._children)):
                self._ask(rank, "attach", path)
            self._settle()
            return _map(path, shape, dtype)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)

    @property
    def observations(self) -> np.ndarray:  # type: ignore[override]
        self._settle()
        return self._shared

    def start(self, lane: int, seed: int, log: Log | None = None) -> None:
        self._ask_lane(lane, "start", seed, log)

    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        self._ask_lane(lane, "restore", snapshot, seed)

    def expect_snapshot(self, lane: int) -> None:
        self._ask_lane(lane, "expect_snapshot")

    def snapshot(self, lane: int) -> Any:
        return self._answer(self._ask_lane(lane, "snapshot"))

    def log(self, lane: int) -> Log:
        return self._answer(self._ask_lane(lane, "log"))

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        return self.begin_step(lanes, actions)()

    def begin_step(self, lanes: np.ndarray, actions: np.ndarray) -> Callable[[], Step]:
        local, ranks = np.divmod(lanes, len(self._children))
        rows = {int(rank): np.flatnonzero(ranks == rank) for rank in np.unique(ranks)}
        for rank, chosen in rows.items():
            self._ask(rank, "step", local[chosen], np.asarray(actions)[chosen])

        def wait() -> Step:
            order = np.argsort(np.concatenate(list(rows.values())))
            parts = zip(*(self._answer(rank) for rank in rows), strict=True)
            return Step(*(np.concatenate(part)[order] for part in parts))

        return wait

    def close(self) -> None:
        for child in self._children:
            child.kill()

    def _ask_lane(self, lane: int, method: str, *args: Any) -> int:
        local, rank = divmod(lane, len(self._children))
        self._ask(rank, method, local, *args)
        return rank

    def _ask(self, rank: int, method: str, *args: Any) -> None:
        """Send a call without waiting for it, so that all processes work at once."""
        self._children[rank].send((method, args))
        self._unanswered[rank] += 1

    def _answer(self, rank: int) -> Any:
        """Wait for all of a process's calls, and give the last one's result."""
        answer = None
        while self._unanswered[rank]:
            self._unanswered[rank] -= 1
            try:
                answer = self._children[rank].receive()
            except EOFError:
                raise self._children[rank].obituary() from None
            if isinstance(answer, Exception):
                raise answer
        return answer

    def _settle(self) -> None:
        for rank in range(len(self._children)):
            self._answer(rank)


def _map(path: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype).reshape(shape)


def _serve() -> None:
    parent = channel_to_parent()
    try:
        make_lanes, rank, count, total = parent.receive()
        lanes: Lanes = pickle.loads(make_lanes)(len(range(rank, total, count)))
        shape, dtype = lanes.observations.shape[1:], lanes.observations.dtype
        parent.send((lanes.num_actions, shape, dtype))
        _, (path,) = parent.receive()
        shared = _map(path, (total, *shape), dtype)[rank::count]
        parent.send(None)
        while True:
            method, args = parent.receive()
            try:
                answer = getattr(lanes, method)(*args)
                shared[args[0]] = lanes.observations[args[0]]
            except ValueError as error:
                answer = portable(error)
            parent.send(answer)
    except EOFError:
        os._exit(0)
    except Exception as error:
        parent.send(portable(error))


if __name__ == "__main__":
    _serve()
