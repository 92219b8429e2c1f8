"""Environments as values: what one is, how to name it, and a module for each family."""

from jaxrl.envs.naming import env_spec
from jaxrl.envs.pure import from_functions
from jaxrl.envs.spaces import ArraySpec, Box, Discrete
from jaxrl.envs.spec import EnvSpec

__all__ = ["ArraySpec", "Box", "Discrete", "EnvSpec", "env_spec", "from_functions"]
