"""Playing a torch module through JAX, where that gives the same outputs."""

import dataclasses

import jax
import numpy as np
import xxhash

from jaxrl.agents.agent import Agent
from jaxrl.agents.examination import agree, answers
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.trials import fixed_observations, real_observations
from jaxrl.errors import InputError

_TOLERANCE = 1e-5


def in_jax_if_possible(agent: Agent) -> Agent:
    """The agent to play with: one that gives the same outputs sooner, or else `agent` itself.

    A translation is compared with the original again whenever the weights have changed.
    """
    if not isinstance(agent.network, HostNetwork) or agent.params or agent.checked.runner.alone:
        return agent
    checked, translation = agent.checked, agent.network.translation()
    if translation is None:
        return agent
    params = translation.params()
    digest = tuple(xxhash.xxh3_64_intdigest(leaf) for leaf in params.values())
    if digest not in checked.translated:
        twin = dataclasses.replace(
            agent, network=translation, params=params, outputs=checked.outputs, bounds=agent.bounds
        )
        checked.translated = {digest: twin if _is_faithful(twin, agent) else None}
    return checked.translated[digest] or agent


def _is_faithful(twin: Agent, original: Agent) -> bool:
    with jax.default_matmul_precision("highest"), original.network.briefly():
        try:
            twin.checked.runner.trace()
        except InputError:  # It does something that has no mirror.
            return False
        noise = fixed_observations(twin.env.observation, 2)
        observations = np.concatenate([noise, real_observations(twin.env).astype(noise.dtype)])
        got, want = (answers(each.checked.runner, observations) for each in (twin, original))
    return agree(got, want, _TOLERANCE)
