"""Pure JAX games behind `Lanes`, for loops that take one step at a time."""

from typing import Any

import numpy as np

from jaxrl.envs.pure_simulator import Games, Simulator, put, take
from jaxrl.lanes import Lanes, Log, Step


class JaxLanes(Lanes):
    """The games are rows of NumPy arrays, and a snapshot is a dict of one row's."""

    def __init__(self, simulator: Simulator, num_lanes: int, max_steps: int) -> None:
        self.simulator, self.max_steps = simulator, max_steps
        self.num_actions = simulator.actions.size
        self._rows = simulator.blank(num_lanes)
        self._starting: dict[int, int] = {}  # Each lane's seed.

    @property
    def _games(self) -> Games:
        """Lanes start together, when next looked at, since one call costs as much as a batch."""
        if self._starting:
            put(
                self._rows, list(self._starting), self.simulator.started([*self._starting.values()])
            )
            self._starting.clear()
        return self._rows

    @property
    def observations(self) -> np.ndarray:  # type: ignore[override]
        return self._games.observation

    @property
    def legal(self) -> np.ndarray | None:  # type: ignore[override]
        return self._games.legal

    def __len__(self) -> int:
        return len(self._rows.steps)

    def start(self, lane: int, seed: int, log: Log | None = None) -> None:
        self._starting[int(lane)] = seed

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        games, rewards, action = self._games, np.zeros(len(lanes)), self.simulator.actions.array
        playing = ~(games.terminated | games.truncated)[lanes]
        if playing.any():
            rows, actions = lanes[playing], np.asarray(actions, action.dtype)[playing]
            after, rewards[playing] = self.simulator.stepped(
                take(games, rows), actions, self.max_steps
            )
            self.simulator.check_rewards(rewards)
            put(games, rows, after)
        life_lost = np.zeros(len(lanes), bool)
        return Step(rewards, life_lost, games.terminated[lanes], games.truncated[lanes])

    def snapshot(self, lane: int) -> dict[str, np.ndarray]:
        return self.simulator.snapshot(take(self._games, lane))

    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        put(self._rows, lane, self.simulator.restored(snapshot, seed))
        self._starting.pop(int(lane), None)

    def render(self, lane: int) -> np.ndarray:
        from jaxrl.envs import pure_pictures  # OpenCV is slow to import.

        game, render = take(self._games, lane), self.simulator.functions.render
        if render is None:
            return pure_pictures.of_observation(game.observation)
        return pure_pictures.checked(render(self.simulator.state_of(game.state)))
