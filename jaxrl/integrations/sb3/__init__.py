"""For Stable-Baselines3: a quicker `make_atari_env`, and evaluation while it learns."""

from jaxrl.integrations.sb3.callback import EvalCallback
from jaxrl.integrations.sb3.vec_env import make_atari_env

__all__ = ["EvalCallback", "make_atari_env"]
