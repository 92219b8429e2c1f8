"""For Stable-Baselines3: a quicker `make_atari_env`."""

from jaxrl.integrations.sb3.vec_env import AtariVecEnv, make_atari_env

__all__ = ["AtariVecEnv", "make_atari_env"]
