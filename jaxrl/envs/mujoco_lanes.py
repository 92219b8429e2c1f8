"""MuJoCo's quick path: one call steps the physics of every lane, and a clone is a row's copy."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from jaxrl.envs.gym_games import RobotGame, Snapshot
from jaxrl.envs.mujoco_model import LEFT_OVER
from jaxrl.envs.mujoco_robots import ROBOTS
from jaxrl.lanes import Lanes, Step, aligned_zeros

if TYPE_CHECKING:
    from jaxrl.envs.gym import GymSpec

_CHECKED_STEPS = 4


class RobotLanes(Lanes):
    """Gymnasium's own environment makes each start and draws each picture. Snapshots suit both."""

    def __init__(self, spec: "GymSpec", num_lanes: int, threads: int) -> None:
        raw, self.num_actions = spec.raw_observation, spec.actions.size
        self.observations = aligned_zeros((num_lanes, *raw.shape), raw.dtype)
        self._game = RobotGame(spec, np.zeros(raw.shape))
        env = self._game.env
        self._robot = ROBOTS[spec.simulator](env, int(spec.simulator[-1]))
        self._model, self._frame_skip = env.model, env.frame_skip
        # Contact forces are computed after a step, from all that it left in an MjData.
        self._batch = Batch(env.model, num_lanes, threads, self._robot.needs_contact_forces)
        self._scratch = mujoco.MjData(env.model)
        self._controls = self._batch.ctrl
        names = ("qpos", "qvel", *self._robot.derived)
        self._fields = {name: self._batch.bind(name) for name in names}
        # The batch's own copies cannot be written, as a start or a clone must.
        self._left_over = {name: np.zeros((num_lanes, env.model.nbody, 3)) for name in LEFT_OVER}
        self._x = np.zeros(num_lanes)
        self._closing = contextlib.ExitStack()
        self._closing.callback(self._game.close)
        self._closing.enter_context(_TIMERS.paused())

    def equals_gymnasium(self) -> bool:
        """Try a few steps, in case a later Gymnasium has changed the robot."""
        lane, rng = np.zeros(1, np.intp), np.random.default_rng(0)
        self.start(0, 0)
        for action in rng.uniform(-1, 1, (_CHECKED_STEPS, self.num_actions)).astype(np.float32):
            step, (reward, terminated, _) = self.step(lane, action[None]), self._game.step(action)
            is_same = (step.rewards[0], step.terminated[0]) == (reward, terminated)
            if not (is_same and np.array_equal(self.observations[0], self._game.observation)):
                return False
        return True

    def start(self, lane: int, seed: int, log: Any = None) -> None:
        self._game.start(int(seed))
        self.restore(lane, self._game.snapshot(), seed)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        actions = np.ascontiguousarray(actions, np.float32)
        self._controls[lanes] = actions
        self._batch.step(np.sort(lanes), self._frame_skip)
        data = {name: field[lanes] for name, field in self._fields.items()}
        if self._robot.needs_contact_forces:
            data["cfrc_ext"] = np.stack([self._contact_forces(lane) for lane in lanes.tolist()])
        outcome = self._robot.outcome(self._x[lanes], data, actions)
        self.observations[lanes], self._x[lanes] = outcome.observations, self._robot.x(data)
        for name, kept in self._left_over.items():
            if name in data:
                kept[lanes] = data[name]
        never = np.zeros(len(lanes), bool)
        return Step(outcome.rewards, never, outcome.terminated, never)

    def snapshot(self, lane: int) -> Snapshot:
        rows = {"state": self._batch.state, "observation": self.observations, **self._left_over}
        return {name: array[lane].copy() for name, array in rows.items()}

    def restore(self, lane: int, snapshot: Snapshot, seed: int) -> None:
        rows = {"state": self._batch.state, "observation": self.observations, **self._left_over}
        for name, array in rows.items():
            array[lane] = snapshot[name]
        self._x[lane] = self._robot.x(
            {name: array[[lane]] for name, array in (self._fields | self._left_over).items()}
        )[0]

    def render(self, lane: int) -> np.ndarray:
        self._game.restore(self.snapshot(lane), 0)
        return self._game.render()

    def close(self) -> None:
        self._closing.close()

    def _contact_forces(self, lane: int) -> np.ndarray:
        self._batch.get_data(lane, self._scratch)
        mujoco.mj_rnePostConstraint(self._model, self._scratch)
        return self._scratch.cfrc_ext.copy()


class _Timers:
    """MuJoCo's Python package times each stage of each step, which is a seventh of a robot's cost.

    Its `set_mjcb_time(None)` puts that clock back, so the C library's variable is cleared here.
    """

    def __init__(self) -> None:
        self._clock = ctypes.c_void_p.in_dll(ctypes.CDLL(mujoco._functions.__file__), "mjcb_time")
        self._lock, self._num_pausing = threading.Lock(), 0
        self._saved: int | None = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._num_pausing += 1
            self._saved, self._clock.value = self._clock.value or self._saved, None
        try:
            yield
        finally:
            with self._lock:
                self._num_pausing -= 1
                if not self._num_pausing:
                    self._clock.value = self._saved


_TIMERS = _Timers()
