"""What a network's outputs mean, and how they become a `Prediction` for the environment."""

import dataclasses
from typing import Any

import numpy as np

from jaxrl.agents.actions import mapped_actions
from jaxrl.agents.examination import Examination
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.networks import is_ours
from jaxrl.agents.prediction import Outputs, Prediction
from jaxrl.envs import Box
from jaxrl.errors import InputError, require

_SMALLEST_PROBABILITY = 1e-30
_SUM_TOLERANCE = 0.01  # Wide enough for bfloat16.


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a network. `outputs` is None if they could be logits or Q-values."""

    outputs: Outputs | None
    num_actions: int | None = None  # Set if the network names one of that many, or has `targets`.
    targets: tuple[int, ...] | None = None  # The environment's action for each of its outputs.

    def __call__(self, prediction: Prediction, numpy: Any) -> Prediction:
        logits = prediction.logits
        if self.outputs == "probabilities":
            logits = numpy.log(numpy.maximum(logits.astype(np.float32), _SMALLEST_PROBABILITY))
        elif self.outputs == "q":
            prediction = prediction._replace(value=logits.max(axis=1))
        elif self.outputs == "action" and self.num_actions:
            choices = np.arange(len(self.targets) if self.targets else self.num_actions)
            logits = numpy.where(logits.reshape(-1, 1) == choices, 0.0, -np.inf)
        if self.targets and self.num_actions:
            sources = np.full(self.num_actions, -1)
            sources[list(self.targets)] = np.arange(len(self.targets))
            logits = numpy.where(sources >= 0, logits[:, sources], -np.inf)
        return prediction._replace(logits=logits)


def reading_of(examination: Examination) -> Reading:
    """Settle what the outputs are, and refuse a description that they contradict."""
    runner, sample, _ = examination
    agent, network, space = runner.agent, runner.network, runner.agent.env.actions
    outputs = agent.outputs
    if outputs is None and (isinstance(network, HostNetwork) or is_ours(network)):
        outputs = getattr(network, "outputs", None)
    targets = None
    if agent.action_map is not None:
        targets = tuple(mapped_actions(agent.action_map, agent.env))
    if isinstance(space, Box):
        require(
            space.is_bounded or agent._bounds != "stretch",
            f"the actions of {agent.env.id} have no bounds to stretch onto",
        )
        if sample is None:
            return Reading(outputs or "gaussian")  # Our own give either, and it is read alike.
        return Reading(_continuous(examination, outputs, space))
    require(outputs != "gaussian", f"outputs='gaussian' is for continuous actions, not {space}")
    if sample is not None:
        outputs = _discrete(sample, outputs, declared=runner.form != "arrays")
    elif outputs is None:
        outputs = "logits"
    if targets and outputs != "action":
        width = runner.shapes.prediction.logits.shape[-1]
        require(
            width == len(targets), f"action_map has {len(targets)} actions, for {width} outputs"
        )
    return Reading(outputs, space.size if targets or outputs == "action" else None, targets)


def _discrete(sample: Prediction, outputs: Outputs | None, *, declared: bool) -> Outputs | None:
    shape = ["batch", *sample.logits.shape[1:]]
    if outputs == "action":
        require(
            shape[1:] in ([], [1]) and (sample.logits % 1 == 0).all(),
            "with outputs='action' it must return a whole number for each observation",
        )
        return outputs
    require(
        len(shape) == 2,
        f"its outputs must be [batch, actions], not [{', '.join(map(str, shape))}]; if it returns "
        "the action itself, give outputs='action'",
    )
    rows = np.asarray(sample.logits, np.float64)
    kept = np.isfinite(rows.max(axis=1))
    rows = rows[kept]
    sum_to_one = bool(kept.any()) and (rows >= 0).all() and _near_one(rows.sum(axis=1))
    is_flat = not np.ptp(rows, axis=1).any()
    # Logits may be one-hot or all equal, but no others sum to 1 by chance.
    surely_probabilities = sum_to_one and not is_flat and not np.isin(rows, (0, 1)).all()
    if outputs is not None:
        require(
            outputs != "probabilities" or sum_to_one,
            "its outputs are not probabilities that sum to 1; give outputs='logits' or outputs='q'",
        )
        require(
            outputs != "logits" or not surely_probabilities,
            "its outputs sum to 1, so they are not logits; give outputs='probabilities'",
        )
        return outputs
    if surely_probabilities or (sum_to_one and not declared):
        return "probabilities"
    if _near_one(np.exp(np.minimum(rows, 1)).sum(axis=1), 1e-4):  # They are log probabilities.
        return "logits"
    if sample.value is None:
        return "logits" if declared else None
    value = sample.value[kept].astype(np.float64)
    is_best = value.shape == (len(rows),) and np.allclose(value, rows.max(axis=1), 1e-5, 0)
    return None if is_best and not is_flat else "logits"


def _near_one(sums: np.ndarray, tolerance: float = _SUM_TOLERANCE) -> bool:
    return np.allclose(sums, 1, rtol=0, atol=tolerance)


def _continuous(examination: Examination, outputs: Outputs | None, box: Box) -> Outputs:
    runner, size = examination.runner, box.size
    prediction = runner.shapes.prediction
    require(
        outputs in (None, "action", "gaussian"),
        f"{runner.agent.env.id} has {box}, so outputs must be 'action' or 'gaussian'",
    )
    widths: dict[tuple[int, ...], Outputs] = {(size,): "action", (2 * size,): "gaussian"}
    if runner.form == "prediction":
        widths[3 * size,] = "gaussian"
    found = widths.get(prediction.logits.shape[1:])
    if found is None or outputs not in (None, found):
        raise InputError(
            f"for {box}, it must return an action [batch, {size}] (outputs='action'), or a mean "
            f"and a log deviation of that shape (outputs='gaussian'), but a batch of "
            f"{len(prediction.logits)} gave the shape {prediction.logits.shape}"
        )
    # Beside a mean, a second array may be a deviation. With one dimension it looks like a value.
    second = prediction.value
    may_be_deviation = second is not None and (second.ndim > 1 or size == 1)
    if outputs is None and runner.form == "arrays" and (found == "gaussian" or may_be_deviation):
        raise InputError(
            "say what it returns: outputs='gaussian' for a mean and then a log deviation, or "
            "outputs='action' for the action and then perhaps a value"
        )
    return found


def logits_or_q(name: str) -> InputError:
    """The refusal of a network whose outputs could be either."""
    return InputError(
        f"{name}: its outputs could be logits, which are sampled, or Q-values, which are played "
        'greedily. Say which: outputs="logits" or outputs="q" in Python, or --outputs logits or '
        "--outputs q on the command line"
    )
