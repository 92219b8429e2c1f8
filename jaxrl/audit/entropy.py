"""The log chance of each action in a future, which a soft critic's sum includes."""

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.distributions import Gaussian
from jaxrl.data.episode import Episode
from jaxrl.envs import Discrete
from jaxrl.errors import require
from jaxrl.rollout.batch import choose


def log_probs(agent: Agent, future: Episode, first_step: int) -> np.ndarray:  # [T]
    """log π(a | s) at each step. A tanh counts; the stretch from ±1 onto the bounds does not."""
    steps, space = np.arange(future.length), agent.env.actions
    if isinstance(space, Discrete):
        with np.errstate(divide="ignore"):  # A forced action may have had no chance.
            return np.log(future.probabilities[steps, future.actions].astype(np.float64))
    outputs, size = future.logits, space.size
    assert outputs is not None
    require(
        outputs.shape[1] > size and agent.temperature > 0,
        "a soft critic's sum needs a policy that samples, and this one is deterministic",
    )
    # A tanh cannot be undone, so the samples are drawn again from the same seed.
    seeds, numbers = np.full(len(steps), future.seed, np.uint64), (first_step + steps).astype("u8")
    samples = choose(agent, outputs, outputs[:, :0], None, seeds, numbers).samples
    log_std = outputs[:, size : 2 * size] + np.log(agent.temperature)
    policy = Gaussian(outputs[:, :size].astype(np.float64), log_std, agent.bounds == "tanh")
    return np.asarray(policy.log_prob(samples.astype(np.float64)))
