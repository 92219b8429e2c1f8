"""The loop for a JAX network in a JAX environment. It plays tasks as `Loop` does, but compiled.

The host keeps a queue of tasks, with those in progress first. One compiled call plays many steps
from it, and the host then cuts the record into episodes and tops the queue up.
"""

from jaxrl.rollout.fused.loop import FusedLoop

__all__ = ["FusedLoop"]
