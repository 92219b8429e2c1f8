"""Networks that are Nature encoders with linear heads, run on towers that reuse their patches."""

import jax
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Nature
from jaxrl.agents.networks.heads import PolicyAndValue, QNetwork
from jaxrl.rollout.patches import Tower


def supports(agent: Agent) -> bool:
    network = agent.network
    if type(network) is PolicyAndValue:
        hidden = network.shared_units or network.policy_units or network.value_units
        plain = not hidden and network.value_encoder in (None, network.encoder)
    else:
        plain = type(network) is ActorCritic or (
            type(network) is QNetwork and not network.hidden_units
        )
    return (
        plain
        and type(network.encoder) is Nature
        and all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(agent.params))
    )


class IncrementalNetwork:
    """What `agent.apply` gives, for an agent that `supports` accepts."""

    def __init__(self, agent: Agent) -> None:
        network, params = agent.network, jax.device_get(agent.params)
        self._network, weights = network, params["params"]
        # The policy's encoder with the heads beside it, and then the critic's if it has its own.
        if isinstance(network, ActorCritic):
            heads = ["policy", "value", "horizons"] if network.num_horizons else ["policy", "value"]
            owners = [weights["policy_net"]]
            if network.dual:
                owners.append(weights["value_net"])
            self._parts = [(owner["encoder"], [owner[name] for name in heads]) for owner in owners]
        elif isinstance(network, QNetwork):
            self._parts = [(weights["encoder"], [weights["q"]])]
        else:
            encoders = [weights["encoder"]]
            if network.value_encoder is not None and "value_encoder" in weights:
                encoders.append(weights["value_encoder"])
            self._parts = [(each, [weights["policy"], weights["value"]]) for each in encoders]
        normalised = getattr(network, "normalise", False)
        self._statistics = [params["statistics"][name] for name in ("mean", "var") if normalised]
        self._towers: dict[tuple[int, int], Tower] = {}

    @np.errstate(all="ignore")  # As in JAX. The caller reports logits that are not finite.
    def __call__(
        self, observations: np.ndarray, lanes: np.ndarray, *, values: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits of rows `lanes`, and their value and heads side by side if wanted."""
        network, actions = self._network, self._network.num_actions
        outputs = self._run(0, observations, lanes)
        if isinstance(network, QNetwork):
            q = _expected(outputs, network.atoms) if network.atoms else outputs
            outputs = np.column_stack([q, q.max(axis=1)])
        logits = outputs[:, :actions]
        if not values:
            return logits, outputs[:, :0]
        if len(self._parts) > 1:
            outputs = self._run(1, observations, lanes)
        if isinstance(network, ActorCritic) and network.value_is_last_head:
            outputs[:, actions] = outputs[:, -1]
        return logits, outputs[:, actions:]

    def _run(self, part: int, observations: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        key = part, len(observations)
        if key not in self._towers:
            (encoder, heads), shape = self._parts[part], observations.shape
            self._towers[key] = Tower(encoder, heads, shape, self._scale, self._statistics)
        return self._towers[key](observations, lanes)

    def _scale(self, pixels: np.ndarray, *statistics: np.ndarray) -> np.ndarray:
        network = self._network
        if not isinstance(network, ActorCritic):
            return pixels / np.float32(network.pixel_divisor)
        x = network.scale(pixels)
        return network.standardise(x, statistics[0], statistics[1], np) if statistics else x


def _expected(logits: np.ndarray, atoms: tuple[float, ...]) -> np.ndarray:
    """Each action's mean return, from the logits [B, actions × atoms] of its distribution."""
    logits = logits.reshape(len(logits), -1, len(atoms))
    weights = np.exp(logits - logits.max(axis=2, keepdims=True))
    return (weights * np.array(atoms, np.float32)).sum(axis=2) / weights.sum(axis=2)
