"""Procgen's games, played by EnvPool.

EnvPool can neither clone a game nor choose its next level. So each episode gets a pool of its own,
which holds one level and takes a millisecond to make, and a clone is the level and the actions.
"""

from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from jaxrl.envs.options import require_extra
from jaxrl.envs.procgen import LOOKS, SIDE, TIME_LIMITS
from jaxrl.errors import InputError
from jaxrl.lanes import Lanes, Step, aligned_zeros

if TYPE_CHECKING:
    from jaxrl.envs.procgen import ProcgenSpec

_CONVERSIONS = {"yuv": cv2.COLOR_RGB2YUV, "hsv": cv2.COLOR_RGB2HSV, "bw": cv2.COLOR_RGB2GRAY}
_MARK = 4  # The side of an action's mark, in pixels.
_ENLARGEMENT = 6
_ONLY_GAME = np.zeros(1, np.int32)


def require_envpool() -> None:
    require_extra("procgen", "envpool", "Procgen")


def _envpool() -> Any:
    require_envpool()
    import envpool.procgen

    try:
        _ = envpool.procgen.ProcgenEnvSpec
    except ImportError:
        raise InputError(
            "Procgen needs the system's Qt 5: apt install libqt5gui5, or dnf install qt5-qtbase-gui"
        ) from None
    return envpool


class ProcgenLanes(Lanes):
    """Each pool has a thread, so the games of one step are played at once."""

    def __init__(self, spec: "ProcgenSpec", num_lanes: int) -> None:
        self._spec, self._envpool, self.num_actions = spec, _envpool(), spec.actions.size
        self.observations = aligned_zeros((num_lanes, *spec.observation.shape))
        self._pictures = np.zeros((num_lanes, SIDE, SIDE, 3), np.uint8)
        self._pools: dict[int, Any] = {}
        self._levels: dict[int, int] = {}
        self._actions: dict[int, list[int]] = {}

    def start(self, lane: int, seed: int, log: Any = None) -> None:
        self._begin(lane, self._spec.level(int(seed)))
        self._observe(lane)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        step = Step(np.zeros(len(lanes)), *np.zeros((3, len(lanes)), bool))
        for lane, action in zip(lanes.tolist(), actions.tolist(), strict=True):
            self._send(lane, action)
        for row, lane in enumerate(lanes.tolist()):
            step.rewards[row], has_ended = self._receive(lane)
            self._observe(lane)
            steps = len(self._actions[lane])
            step.terminated[row] = has_ended and steps < TIME_LIMITS[self._spec.game]
            is_over = has_ended or steps >= self._spec.max_steps
            step.truncated[row] = is_over and not step.terminated[row]
        return step

    def snapshot(self, lane: int) -> dict[str, np.ndarray]:
        actions = np.array(self._actions[lane], np.int32)
        return {"level": np.array(self._levels[lane]), "actions": actions}

    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        self._begin(lane, int(snapshot["level"]))
        for action in snapshot["actions"].tolist():
            self._send(lane, action)
            self._receive(lane)
        self._observe(lane)

    def render(self, lane: int) -> np.ndarray:
        return self._pictures[lane].repeat(_ENLARGEMENT, axis=0).repeat(_ENLARGEMENT, axis=1)

    def close(self) -> None:
        self._pools.clear()

    def _begin(self, lane: int, level: int) -> None:
        spec = self._spec
        self._pools[lane] = pool = self._envpool.make_gymnasium(
            f"{spec.game.capitalize()}{spec.difficulty.capitalize()}-v0",
            num_envs=1,
            start_level=level,
            num_levels=1,
            channel_first=False,
            **{name: getattr(spec, name) for name in LOOKS},
        )
        self._levels[lane], self._actions[lane] = level, []
        self._pictures[lane] = pool.reset()[0][0]

    def _send(self, lane: int, action: int) -> None:
        self._actions[lane].append(action)
        self._pools[lane].send(np.array([action], np.int32), _ONLY_GAME)

    def _receive(self, lane: int) -> tuple[float, bool]:
        """The reward, and whether the game has ended."""
        pictures, rewards, terminated, truncated, _ = self._pools[lane].recv()
        has_ended = bool(terminated[0] or truncated[0])
        if not has_ended:  # Or else the picture is already of the next game.
            self._pictures[lane] = pictures[0]
        return rewards[0], has_ended

    def _observe(self, lane: int) -> None:
        spec, picture, actions = self._spec, self._pictures[lane], self._actions[lane]
        if spec.colour != "rgb":
            picture = cv2.cvtColor(picture, _CONVERSIONS[spec.colour]).reshape(SIDE, SIDE, -1)
        observation = self.observations[lane]
        observation[: picture.shape[2]] = picture.transpose(2, 0, 1)
        if spec.time_channel:
            observation[-1] = int(min(len(actions) / spec.time_channel, 1) * 255)
        if spec.action_mark and actions:
            top = _MARK * actions[-1]
            observation[:, top : top + _MARK, :_MARK] = 255
