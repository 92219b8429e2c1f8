"""Gymnasium environments such as users write, well or badly."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """A walk with noise in each step. It ends on leaving the line, and remembers its episodes."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, edge=6.0, noisy=True):
        self.edge, self.noisy, self.episodes = edge, noisy, 0

    def noise(self):
        return self.np_random.normal()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.episodes = self.noise(), self.episodes + 1
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space
        self.x += action + self.noisy * self.noise()
        return self.observe(), self.x, abs(self.x) > self.edge, False, {}

    def observe(self):
        return np.float32([self.x, self.episodes])


class OwnGenerator(Walk):
    def reset(self, *, seed=None, options=None):
        self.generator = np.random.RandomState(seed)  # It takes only 32 bits.
        return super().reset()

    def noise(self):
        return self.generator.normal()


class SharedGenerator(Walk):
    """It repeats when it is alone, but not beside another."""

    generators = (np.random.RandomState(),)

    def reset(self, *, seed=None, options=None):
        self.generators[0].seed(seed)
        return super().reset()

    def noise(self):
        return self.generators[0].normal()


class Fragile(Walk):
    def step(self, action):
        if self.np_random_seed == 13:
            raise ValueError("unlucky")
        return super().step(action)


class Goal(Walk):
    observation_space = spaces.Dict(
        {"state": Walk.observation_space, "side": spaces.Discrete(2)},
    )

    def observe(self):
        return {"state": super().observe(), "side": int(self.x > 0)}


class Picture(Walk):
    observation_space = spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(8, 8, 3), dtype=np.uint8)


def limited(kind=Walk, steps=20, **keywords):
    """A function that makes such an environment, with a time limit."""
    return lambda: gymnasium.wrappers.TimeLimit(kind(**keywords), steps)
