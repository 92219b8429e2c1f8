"""Every kind of critic, as one function of the audited states and some actions."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.heads import ActionValues
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import Box, EnvSpec
from jaxrl.errors import InputError, require
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.networks import float32_on
from jaxrl.settings import check_settings

_TRIAL_BATCH = 3


@dataclasses.dataclass(frozen=True)
class Critic:
    """Your own critic, to give to `audit_values`. It is called only at the audited states.

    Attributes:
        function: It takes a NumPy batch of observations, and for Q(s, a) the actions too, as the
            environment gets them. It returns [B] values in any library's arrays; or, from
            observations alone, [B, A] for each discrete action. Twins return a tuple of those.
        meaning: What it predicts. The default is the agent's `value_meaning`.
        last_axis: What a further last axis holds: the `members` of an ensemble, `quantiles` that
            are equally likely, or the chances of `atoms`.
        atoms: The returns that those chances are of.
        combine: Whether the agent learns from the `minimum` of several members, or their `mean`.

    Example:
        >>> meaning = jaxrl.ValueMeaning(gamma=0.99, entropy_bonus=0.2)
        >>> Critic(lambda observations, actions: observations[:, 0], meaning).takes_actions
        True
    """

    function: Callable[..., Any]
    meaning: ValueMeaning | None = None
    last_axis: Literal[None, "members", "quantiles", "atoms"] = None
    atoms: Sequence[float] = ()
    combine: Literal["minimum", "mean"] = "minimum"

    def __post_init__(self) -> None:
        require(callable(self.function), f"a critic is a function, not {self.function!r}")
        check_settings(self)
        require(
            (self.last_axis == "atoms") == (len(self.atoms) > 0),
            "give last_axis='atoms' and the atoms together",
        )

    def __call__(self, *inputs: Any) -> Any:
        """Call the function."""
        return self.function(*inputs)

    @property
    def takes_actions(self) -> bool:
        """Whether the function has a second argument that needs a value."""
        parameters = inspect.signature(self.function).parameters.values()
        needed = [p for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        require(
            len(needed) in (1, 2) and all(p.kind != p.VAR_POSITIONAL for p in needed),
            "a critic is a function of (observations) or (observations, actions); wrap a module, "
            "or a function that takes weights, in one",
        )
        return len(needed) == 2


class Seen(NamedTuple):
    """What an agent has before it at B states."""

    observations: np.ndarray  # [B, ...]; float64 has become float32.
    carry: Any
    keys: np.ndarray  # [B, 2] uint32


class Reader(NamedTuple):
    """A critic that is read at the audited states, and not as the episodes are played."""

    of_actions: bool  # It predicts Q(s, a), and not V(s).
    predict: Callable[[Seen, np.ndarray], ActionValues]  # In NumPy arrays.


def own_reader(agent: Agent) -> Reader | None:
    """The agent's critic of state and action, or else its value, if it has either."""
    if hasattr(agent.network, "critic") and agent.action_map is None:
        critic = jax.jit(lambda *inputs: agent.network.apply(*inputs, method="critic"))
        return Reader(True, lambda seen, a: _run(agent, critic, agent.params, seen.observations, a))
    if not agent.checked.has_value:
        return None
    of_actions = agent.checked.outputs == "q"
    apply = agent.apply if agent.on_host else jax.jit(agent.apply)

    def predict(seen: Seen, actions: np.ndarray) -> ActionValues:
        prediction, _ = _run(agent, apply, agent.params, *seen)
        value = (
            prediction.logits[np.arange(len(actions)), actions] if of_actions else prediction.value
        )
        return ActionValues(value, value[:, None, None], np.ones((len(value), 1, 1)))

    return Reader(of_actions, predict)


def _run(agent: Agent, function: Callable[..., Any], *inputs: Any) -> Any:
    with float32_on(Execution().find_device(prefer_cpu=agent.on_host)):
        return jax.tree.map(np.asarray, function(*inputs))


def users_reader(critic: Critic, env: EnvSpec) -> Reader:
    """It is tried at once, so that a mistake costs no play."""
    takes_actions, further = critic.takes_actions, int(critic.last_axis is not None)
    dtype = np.dtype(env.observation.dtype)
    blank = np.zeros((_TRIAL_BATCH, *env.observation.shape), "f" if dtype.kind == "f" else dtype)
    no_actions = np.zeros((_TRIAL_BATCH, *env.actions.array.shape), env.actions.array.dtype)
    shape = _members(critic, blank, no_actions).shape[2:]
    core = shape[: len(shape) - further]
    by_action = (
        not takes_actions and not isinstance(env.actions, Box) and core == (env.actions.size,)
    )
    require(
        len(shape) >= further and (by_action or core in ((), (1,))),
        f"the critic gave the shape {[_TRIAL_BATCH, *shape]} for {_TRIAL_BATCH} observations; it "
        "must give one value for each, or one for each discrete action. Name any further axis, as "
        "in jaxrl.Critic(function, last_axis='quantiles')",
    )

    def predict(seen: Seen, actions: np.ndarray) -> ActionValues:
        count, outputs = len(actions), _members(critic, seen.observations, actions)
        if by_action:
            outputs = outputs[np.arange(count), :, actions]
        require(np.isfinite(outputs).all(), "the critic gave NaN or infinite values")
        outcomes = outputs.reshape(
            count, -1, 1 if critic.last_axis in (None, "members") else shape[-1]
        )
        chances = np.full(outcomes.shape, 1 / outcomes.shape[-1])
        if critic.last_axis == "atoms":
            require(
                shape[-1] == len(critic.atoms)
                and outcomes.min() >= 0
                and np.allclose(outcomes.sum(axis=-1), 1, atol=0.01),
                f"the critic must give a chance for each of its {len(critic.atoms)} atoms, and "
                "they must sum to 1",
            )
            outcomes, chances = np.broadcast_to(critic.atoms, outcomes.shape), outcomes
        means = (outcomes * chances).sum(axis=-1)
        value = means.min(axis=1) if critic.combine == "minimum" else means.mean(axis=1)
        return ActionValues(value, outcomes, chances)

    return Reader(takes_actions or by_action, predict)


def _members(critic: Critic, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The function's outputs, as [B, parts of its tuple, ...]."""
    inputs = (
        (observations.copy(), actions.copy()) if critic.takes_actions else (observations.copy(),)
    )
    try:
        output = critic.function(*inputs)
        parts = output if isinstance(output, tuple) else (output,)
        # A torch tensor gives no array while it has a gradient, or is on a GPU.
        parts = tuple(part.detach().cpu() if hasattr(part, "detach") else part for part in parts)
        stacked = np.stack([np.asarray(part, np.float64) for part in parts], axis=1)
    except InputError:
        raise
    except Exception as error:  # It is anyone's code, failing in any way.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        shapes = " and ".join(str(list(each.shape)) for each in inputs)
        raise InputError(f"the critic failed on NumPy arrays of shape {shapes}: {cause}") from error
    require(
        len(stacked) == len(observations),
        f"the critic gave {len(stacked)} rows for {len(observations)} observations",
    )
    return stacked
