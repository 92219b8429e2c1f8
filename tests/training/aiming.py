"""A Gymnasium environment whose best policy and values are known."""

import gymnasium
import numpy as np


class Aiming(gymnasium.Env):
    """It shows 100 ± 1, and pays 1 less the square of a tenth of the miss of 20 ± 5, for ever."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(10.0, 30.0, (1,))

    def __init__(self, pay=1.0, repeats=True):
        self.pay, self.repeats = pay, repeats

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.repeats else None)
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = (float(action[0]) - 20 - 5 * self.side) / 10
        return self._show(), self.pay * (1 - miss**2), False, False, {}

    def _show(self):
        self.side = self.np_random.choice([-1.0, 1.0])
        return np.array([100 + self.side])


def make(pay=1.0, repeats=True):
    return gymnasium.wrappers.TimeLimit(Aiming(pay, repeats), 5)
