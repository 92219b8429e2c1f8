"""One Gymnasium environment that can be cloned, and lanes of them in this process."""

import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from jaxrl.envs import gym_drawing, gym_spaces
from jaxrl.envs.gym_making import Failing, layers, make
from jaxrl.errors import require
from jaxrl.lanes import Lanes, Step, aligned_zeros
from jaxrl.seeds import derive_seed

if TYPE_CHECKING:
    from jaxrl.envs.gym import GymSpec

Snapshot = dict[str, np.ndarray]
# Seeds from here to twice this are kept for evaluations whose seed is not 0. Many environments
# take no more than 31 bits.
OTHER_SEEDS = 2**30


def reset_seed(seed: int) -> int:
    return int(seed if seed < OTHER_SEEDS else OTHER_SEEDS + seed % OTHER_SEEDS)


class Game:
    """It writes its observations to `observation`, and is cloned by replaying its actions."""

    def __init__(self, spec: "GymSpec", observation: np.ndarray) -> None:
        self._spec, self.observation = spec, observation
        self._env: Any = None
        self._seeds: list[tuple[int, int]] = []  # Each seed, after the step at which it took over.
        self._actions: list[Any] = []

    @property
    def env(self) -> Any:
        if self._env is None:
            self._env = self._make()
            self._read = gym_spaces.observation_reader(self._env.observation_space)
            self._write = gym_spaces.action_writer(self._env.action_space)
        return self._env

    def start(self, seed: int) -> None:
        if not self._spec.reuse:
            self.close()
        self._seeds, self._actions = [(0, seed)], []
        observation, _ = self.env.reset(seed=reset_seed(seed))
        first = self._read(observation)
        require(
            (first.shape or (1,)) == self.observation.shape,
            f"{self._spec.id} gave an observation of shape {first.shape}, but its "
            f"observation_space says {self.observation.shape}",
        )
        self.observation[:] = first

    def step(self, action: Any) -> tuple[float, bool, bool]:
        """The reward, and whether the episode was terminated or truncated."""
        self._actions.append(action)
        observation, reward, terminated, truncated, _ = self._env.step(self._write(action))
        self.observation[:] = self._read(observation)
        if isinstance(reward, np.ndarray):
            reward = reward.item()
        return reward, bool(terminated), bool(truncated)

    def snapshot(self) -> Snapshot:
        action = self._spec.actions.array
        return {
            "seeds": np.array(self._seeds, np.uint64),
            "actions": np.array(self._actions, action.dtype).reshape(-1, *action.shape),
            "observation": self.observation.copy(),
        }

    def restore(self, snapshot: Snapshot, seed: int) -> None:
        (_, first_seed), *later = snapshot["seeds"].tolist()
        self.start(first_seed)
        actions = np.asarray(snapshot["actions"])
        for step, next_seed in [*later, (len(actions), seed)]:
            for action in actions[len(self._actions) : step]:
                self.step(action)
            if next_seed != self._seeds[-1][1]:
                self._change_luck(next_seed)
        require(
            np.array_equal(self.observation, snapshot["observation"], equal_nan=True),
            f"{self._spec.id} does not repeat from its seed, so its states cannot be cloned; "
            "draw all its randomness from self.np_random",
        )

    def render(self) -> np.ndarray:
        return gym_drawing.draw(self._env, self._spec.id)

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            gym_drawing.stop_drawing(env)
            env.close()

    def _make(self) -> Any:
        return make(self._spec)

    def _change_luck(self, seed: int) -> None:
        """Generators are changed in place, since other objects may hold them too."""
        step = len(self._actions)
        self._seeds.append((step, seed))
        for number, generator in enumerate(_generators(self._env)):
            fresh = derive_seed(seed, step, number)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(fresh).state
            else:
                generator.seed(fresh % 2**32)


def _generators(env: gymnasium.Env) -> Iterator[Any]:
    for layer in layers(env):
        for value in vars(layer).values():
            if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
                yield value


class CopiedGame(Game):
    """A simulator that has no luck and no wrappers, and whose state is known and is copied."""

    def step(self, action: Any) -> tuple[float, bool, bool]:
        self.observation[:], reward, terminated, _, _ = self._env.step(self._write(action))
        return reward, terminated, False

    def snapshot(self) -> Snapshot:
        return self._get_state() | {"observation": self.observation.copy()}

    def restore(self, snapshot: Snapshot, seed: int) -> None:
        self._set_state(snapshot)
        self.observation[:] = snapshot["observation"]

    def _make(self) -> Any:
        return make(self._spec).unwrapped

    def _get_state(self) -> Snapshot:
        return {"state": np.array(self._env.state)}

    def _set_state(self, snapshot: Snapshot) -> None:
        self.env.reset(seed=0)  # It clears CartPole's note that it has ended.
        self._env.state = np.array(snapshot["state"])


class RobotGame(CopiedGame):
    def _get_state(self) -> Snapshot:
        from jaxrl.envs.mujoco_model import get_state

        return get_state(self._env.model, self._env.data)

    def _set_state(self, snapshot: Snapshot) -> None:
        from jaxrl.envs.mujoco_model import set_state

        set_state(self.env.model, self.env.data, snapshot)

    def render(self) -> np.ndarray:
        from jaxrl.envs import mujoco_model

        env, state = self.env, self._get_state()
        if env.mujoco_renderer.viewer is None:
            mujoco_model.aim_camera(env, plain=gym_drawing.opengl_backend() == "osmesa")
        mujoco_model.place_bodies(env.model, env.data)
        picture = super().render()
        self._set_state(state)
        return picture


class GameLanes(Lanes):
    """Games that are stepped in turn. Each makes its environment when it is first needed."""

    def __init__(self, spec: "GymSpec", num_lanes: int) -> None:
        raw, self.num_actions = spec.raw_observation, spec.actions.size
        self.observations = aligned_zeros((num_lanes, *raw.shape), raw.dtype)
        kind = Game
        if not spec.wrapped and spec.facts.package == "mujoco":
            kind = RobotGame
        elif not spec.wrapped and spec.facts.package == "classic_control":
            kind = CopiedGame
        self._failing = Failing(f"playing {spec.id}")
        self.games = [kind(spec, row) for row in self.observations]

    def start(self, lane: int, seed: int, log: Any = None) -> None:
        with self._failing:
            self.games[lane].start(int(seed))

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        pairs = zip(lanes.tolist(), np.array(actions), strict=True)  # Games keep their actions.
        with self._failing:
            rows = [self.games[lane].step(action) for lane, action in pairs]
            rewards, terminated, truncated = np.array(rows, np.float64).reshape(-1, 3).T
        return Step(rewards, np.zeros(len(rows), bool), terminated > 0, truncated > 0)

    def snapshot(self, lane: int) -> Snapshot:
        return self.games[lane].snapshot()

    def restore(self, lane: int, snapshot: Snapshot, seed: int) -> None:
        with self._failing:
            self.games[lane].restore(snapshot, int(seed))

    def render(self, lane: int) -> np.ndarray:
        with self._failing:
            return self.games[lane].render()

    def close(self) -> None:
        for game in self.games:
            game.close()
