"""Gymnasium's six robots, with their observations and rewards computed for many at once.

The order and the precision of each operation are Gymnasium's, so the results have the same bits.
The weights and ranges are read from one of its environments, so its keywords apply.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

Fields = Mapping[str, np.ndarray]  # MjData's fields by name, each with a leading axis of B.


class Outcome(NamedTuple):
    observations: np.ndarray  # [B, O]
    rewards: np.ndarray  # [B]
    terminated: np.ndarray  # [B]


class Robot:
    """HalfCheetah, and what the others share with it."""

    num_hidden = 1  # The first positions, which say where it is, are left out of observations.
    derived: tuple[str, ...] = ()  # The fields that it reads, beside `qpos` and `qvel`.
    needs_contact_forces = False  # If so, `cfrc_ext` is among the fields.

    def __init__(self, env: Any, version: int) -> None:
        self.env, self.is_v4, self._dt = env, version == 4, env.dt
        self._first = self.num_hidden if env._exclude_current_positions_from_observation else 0

    def outcome(self, x_before: np.ndarray, data: Fields, actions: np.ndarray) -> Outcome:
        env, healthy = self.env, self.is_healthy(data)
        rewards = getattr(env, "_forward_reward_weight", 1) * ((self.x(data) - x_before) / self._dt)
        terminated = np.zeros(len(actions), bool)
        if healthy is not None:
            if env._terminate_when_unhealthy:
                terminated = ~healthy
            # Version 4 pays for health even on the step that falls.
            paid = healthy | terminated if self.is_v4 else healthy
            rewards = rewards + paid * env._healthy_reward
        parts = [part.reshape(len(actions), -1) for part in self.seen(data)]
        return Outcome(np.hstack(parts), rewards - self.cost(data, actions), terminated)

    def x(self, data: Fields) -> np.ndarray:
        """How far forward it is."""
        return data["qpos"][:, 0]

    def is_healthy(self, data: Fields) -> np.ndarray | None:
        return None

    def cost(self, data: Fields, actions: np.ndarray) -> np.ndarray:
        return self.env._ctrl_cost_weight * _sum_of_squares(actions)

    def seen(self, data: Fields) -> list[np.ndarray]:
        return [data["qpos"][:, self._first :], data["qvel"]]


class Swimmer(Robot):
    num_hidden = 2


class Walker2d(Robot):
    def is_healthy(self, data: Fields) -> np.ndarray:
        height, angle = data["qpos"][:, 1], data["qpos"][:, 2]
        env = self.env
        return _within(height, env._healthy_z_range) & _within(angle, env._healthy_angle_range)

    def seen(self, data: Fields) -> list[np.ndarray]:
        positions, velocities = super().seen(data)
        return [positions, velocities.clip(-10, 10)]


class Hopper(Walker2d):
    def is_healthy(self, data: Fields) -> np.ndarray:
        state = np.hstack([data["qpos"][:, 2:], data["qvel"]])
        return super().is_healthy(data) & _within(state, self.env._healthy_state_range).all(axis=1)


class Ant(Robot):
    num_hidden = 2
    derived = ("xpos",)

    def __init__(self, env: Any, version: int) -> None:
        super().__init__(env, version)
        self.needs_contact_forces = not self.is_v4 or env._use_contact_forces
        self._body = env.model.body("torso" if self.is_v4 else env._main_body).id

    def x(self, data: Fields) -> np.ndarray:
        return data["xpos"][:, self._body, 0]

    def is_healthy(self, data: Fields) -> np.ndarray:
        (low, high), height = self.env._healthy_z_range, data["qpos"][:, 2]
        is_finite = np.isfinite(np.hstack([data["qpos"], data["qvel"]])).all(axis=1)
        return is_finite & (low <= height) & (height <= high)

    def cost(self, data: Fields, actions: np.ndarray) -> np.ndarray:
        cost = super().cost(data, actions)
        if self.needs_contact_forces:
            return cost + self.env._contact_cost_weight * _sum_of_squares(self._forces(data))
        return cost

    def seen(self, data: Fields) -> list[np.ndarray]:
        parts = super().seen(data)
        if self.is_v4 and self.needs_contact_forces:
            parts.append(self._forces(data))
        elif not self.is_v4 and self.env._include_cfrc_ext_in_observation:
            parts.append(self._forces(data)[:, 1:])
        return parts

    def _forces(self, data: Fields) -> np.ndarray:
        return data["cfrc_ext"].clip(*self.env._contact_force_range)


class Humanoid(Robot):
    num_hidden = 2
    derived = ("xipos", "cinert", "cvel", "qfrc_actuator")
    needs_contact_forces = True

    def x(self, data: Fields) -> np.ndarray:
        masses = self.env.model.body_mass
        return np.einsum("b,nbj->nj", masses, data["xipos"])[:, 0] / masses.sum()

    def is_healthy(self, data: Fields) -> np.ndarray:
        return _within(data["qpos"][:, 2], self.env._healthy_z_range)

    def cost(self, data: Fields, actions: np.ndarray) -> np.ndarray:
        env, cost = self.env, super().cost(data, actions.astype(np.float64))
        if self.is_v4:
            return cost
        contact_cost = env._contact_cost_weight * _sum_of_squares(data["cfrc_ext"])
        return cost + contact_cost.clip(*env._contact_cost_range)

    def seen(self, data: Fields) -> list[np.ndarray]:
        parts = super().seen(data)
        # Version 5 drops the entries that are always zero: the world's, and the root joint's.
        for name, zeros in {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}.items():
            if self.is_v4:
                parts.append(data[name])
            elif getattr(self.env, f"_include_{name}_in_observation") is True:
                parts.append(data[name][:, zeros:])
        return parts


_KINDS = {
    "half_cheetah": Robot,
    "swimmer": Swimmer,
    "walker2d": Walker2d,
    "hopper": Hopper,
    "ant": Ant,
    "humanoid": Humanoid,
}
ROBOTS = {f"{name}_v{number}": kind for name, kind in _KINDS.items() for number in (4, 5)}


def _within(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    low, high = bounds
    return (low < values) & (values < high)


def _sum_of_squares(values: np.ndarray) -> np.ndarray:
    return np.square(values).reshape(len(values), -1).sum(axis=1)
