"""An agent's network as it was at one moment: examined, ready to call, and known by its hashes."""

import copy
import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxrl.agents import fingerprints
from jaxrl.agents.actions import Bounds
from jaxrl.agents.examination import examine, require_rows
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.jax_networks import Function, NnxNetwork
from jaxrl.agents.networks import is_ours
from jaxrl.agents.outputs import reading_of
from jaxrl.agents.prediction import Prediction
from jaxrl.agents.runner import TRIAL_BATCH
from jaxrl.envs import Box
from jaxrl.errors import require

if TYPE_CHECKING:
    from jaxrl.agents.agent import Agent

_NOT_PLAYED = "critic_only"  # A collection of our networks' weights that only an audit reads.


class Checked:
    def __init__(
        self, agent: "Agent", *, keys: bool, temperature: float | None, bounds: Bounds
    ) -> None:
        """The keywords are the agent's settings as they were given."""
        agent = copy.copy(agent)  # A cycle of references would keep old weights on a device.
        examination = examine(agent, keys=keys)
        self.runner, self.notes = examination.runner, examination.notes
        with self.runner.blaming():
            self.reading = reading_of(examination)
        self.outputs = self.reading.outputs
        if self.outputs == "probabilities" and agent.outputs is None:
            self.notes += ("Its outputs sum to 1, so they are taken as probabilities, not logits.",)
        self._agent, self._network = agent, agent.network
        self.bounds: Bounds = "tanh" if self.runner.form == "squashed" else bounds
        self.temperature = temperature  # It stays None while the outputs are not understood.
        if temperature is None and self.outputs is not None:
            self.temperature = 0.0 if self.outputs == "q" or agent.env.acts_greedily else 1.0
        # The latest weights' digest, and the agent in JAX that was found equal for them, if any.
        self.translated: dict[Hashable, Agent | None] = {}

    def apply(
        self, params: Any, observations: Any, carry: Any, keys: Any
    ) -> tuple[Prediction, Any]:
        prediction, carry = self.runner(params, observations, carry, keys)
        numpy = np if isinstance(prediction.logits, np.ndarray) else jax.numpy
        return self.reading(prediction, numpy), carry

    @property
    def num_actions(self) -> int:
        if isinstance(self._agent.env.actions, Box):
            return self._agent.env.actions.size
        return self.reading.num_actions or self.runner.shapes.prediction.logits.shape[1]

    @property
    def has_value(self) -> bool:
        return self.outputs == "q" or self.runner.shapes.prediction.value is not None

    def weights(self) -> list[tuple[str, np.ndarray]]:
        on_host = isinstance(self._network, HostNetwork)
        return fingerprints.named_leaves(self._network.weights() if on_host else self._agent.params)

    def require_sound(self) -> None:
        """Refuse weights that are not finite, or values that contradict their description."""
        name, meaning = self._agent.name, self._agent.value_meaning
        require_rows(self.runner)
        for where, leaf in self.weights():
            require(np.isfinite(leaf).all(), f"{name} has NaN or infinite weights in {where}")
        _, value, heads = self.runner.shapes.prediction
        if meaning is None or (not self.has_value and hasattr(self._network, "critic")):
            return
        require(
            self.outputs == "q" or (value is not None and value.shape == (TRIAL_BATCH,)),
            f"{name} has a value_meaning, so its network must return a value [batch]",
        )
        found, wanted = 0 if heads is None else heads.shape[-1], len(meaning.horizons)
        require(found == wanted, f"{name} has {found} truncated value heads for {wanted} horizons")

    @property
    def sha256(self) -> str:
        """Of the weights."""
        weights = self.weights()
        if is_ours(self._network):
            weights = [pair for pair in weights if not pair[0].startswith(f"{_NOT_PLAYED}/")]
        if weights:
            return fingerprints.hash_weights(weights)
        if isinstance(self._network, Function | NnxNetwork | HostNetwork):
            return self._raw_sha256  # Whatever weights it has are inside it.
        return fingerprints.hash_computation(type(self._network).__name__)

    @property
    def network_sha256(self) -> str:
        """Of what is done with them. A reading counts only where it changes what is played."""
        reading, changes = self.reading, []
        # Torch and ONNX networks that give probabilities have always been read so.
        in_jax = not isinstance(self._network, HostNetwork)
        if in_jax and reading.outputs == "probabilities" and self.temperature:
            changes.append("probabilities")
        if reading.targets:
            changes.append(f"actions {reading.targets}")
        if isinstance(self._agent.env.actions, Box):
            changes.append(f"bounds {self.bounds}")
        if not changes:
            return self._raw_sha256
        return fingerprints.hash_computation(f"{self._raw_sha256} {changes}")

    @property
    def state_sha256(self) -> str:
        """Of the initial carry and the user's own preprocessing, or empty with neither."""
        arrays = jax.tree.leaves(self._agent.initial_carry(1))
        preprocessing = self._agent.recipe and self._agent.recipe.preprocess
        pictures = preprocessing.of_every_colour() if hasattr(preprocessing, "function") else ""
        return fingerprints.hash_computation(pictures, arrays) if arrays or pictures else ""

    @property
    def computation(self) -> Hashable:
        """It is equal for two agents if one's compiled `apply` will do for the other."""
        return self._raw_sha256, self.runner.keys, self.reading

    @functools.cached_property
    def _raw_sha256(self) -> str:
        """Our own networks are known by their settings, which hold from release to release.

        Anyone else's code may have been edited, so it is known by the computation that it performs.
        Nothing can look inside a callback, so that is known by its outputs on fixed inputs.
        """
        agent, network, runner = self._agent, self._network, self.runner
        if isinstance(network, HostNetwork):
            with runner.blaming():
                inner = network.fingerprint(runner.fixed_inputs(1))
            inputs = agent.channels_last, agent.divide_by and float(agent.divide_by), runner.keys
            return fingerprints.hash_computation(f"{inner} {inputs}")
        if is_ours(network) and not (agent.channels_last or agent.divide_by):
            return fingerprints.hash_computation(fingerprints.module_settings(network))
        outputs = []
        if runner.on_host:
            params, observations, carry, keys = runner.fixed_arguments(8)
            for _ in range(2):  # The second step shows the weights that act on the carry.
                prediction, carry = runner(params, observations, carry, keys)
                outputs += jax.tree.leaves(prediction)
        return runner.trace().sha256(outputs)
