"""An agent: a network, its weights, and all it needs to know to play and be judged."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import jax
import numpy as np

from jaxrl import files
from jaxrl.agents.actions import Bounds, check_action_rule, mapped_actions
from jaxrl.agents.checked import Checked
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.jax_networks import Function, ModuleMode, NnxNetwork, is_nnx
from jaxrl.agents.networks import title
from jaxrl.agents.outputs import logits_or_q
from jaxrl.agents.prediction import Outputs, Prediction
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import EnvSpec
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.naming import EnvName, env_from_keywords
from jaxrl.errors import require, unknown

# Settings that the check of the network completes. A field such as `_notes` holds what was given,
# so that `dataclasses.replace` passes on only that, and a property gives the whole.
_COMPLETED = ("needs_keys", "temperature", "bounds", "notes")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False, init=False)
class Agent:
    """A network with its preprocessing, rules and action rule.

    Give a Flax module as `network`, or use `from_torch`, `from_function` or `from_onnx`. Change a
    setting with `dataclasses.replace(agent, temperature=0)`.

    Args:
        network: A Flax linen or NNX module. It takes a batch of observations, which on Atari is
            uint8 [B, C, H, W]. It returns an array (see `outputs`), (that array, value) or a
            `Prediction`. A recurrent one has a method `initial_carry(batch_size)`, takes the carry
            as a second argument, and returns (that output, the new carry).
        params: What a linen module's `init` returns. An NNX module needs none.
        name: What results call it.
        env: Where it plays: anything that `jaxrl.envs.env_spec` takes, such as `Hopper-v5`. On
            Atari, give the next three instead.
        game: Any common spelling, such as `Pong` or `ALE/Pong-v5`.
        protocol: The rules that it plays under unless told otherwise: a `Protocol` or its name.
        recipe: The pixels that it was trained on: a `Recipe` or its name.
        input_shape: One observation's shape, for an agent with no environment of its own.
        channels_last: Give the network observations as [B, H, W, C].
        divide_by: Give it float32 pixels divided by this, such as 255, in place of uint8 ones.
        scales_twice: It was really trained on pixels that the network then divides again.
        needs_keys: The network is random, as NoisyNet and IQN are. It gets a key that depends
            only on the episode and the step. Only a function needs to be told.
        module_mode: Whether a torch or NNX module plays in `eval` or `train` mode. It must be
            given for a module that is in training mode, if the mode changes its outputs.
        life_clears_carry: A lost life puts the carry back to its start. By default it does if
            the protocol has `restart_each_life`, or the values have `life_ends_sum`.
        outputs: What the network's first array holds: `logits`, `probabilities`, `q`, the `action`
            itself, or a `gaussian`, which is a mean and then a log deviation. It must be given if
            the outputs could mean two things.
        action_map: The action that each output stands for, by name or number, if the outputs
            are not the environment's actions in order.
        temperature: Divides the logits before sampling, and 0 is greedy. For continuous actions
            it multiplies the spread. The default is 0 for Q-values and in Gymnasium, or else 1.
        epsilon: The chance of a uniformly random action.
        bounds: How a continuous action is brought within its bounds: `clip`; `stretch`, which
            maps -1 to 1 onto them; `tanh`, which squashes and then stretches; or `ignore`.
        value_meaning: What its values predict. Without it, they are not recorded or audited.
        source: The file that it was loaded from.
        notes: What was read or inferred about it, for the user to check.
        assumed: What its file did not say, and what was taken in its place.
        warnings: Reasons to doubt its scores, which every result repeats.

    Example:
        >>> import jax.numpy as jnp
        >>> def idle(params, pixels):
        ...     return jnp.zeros((len(pixels), 6)).at[:, 0].set(params)
        >>> agent = Agent.from_function(idle, 9.0, game="Pong", recipe="envpool", outputs="q")
        >>> agent.num_actions, agent.temperature
        (6, 0.0)
    """

    network: Any
    params: Any = None
    name: str = "agent"

    env: EnvSpec
    channels_last: bool = False
    divide_by: float | None = None
    scales_twice: bool = False
    module_mode: ModuleMode | None = None
    life_clears_carry: bool = False

    outputs: Outputs | None = None
    action_map: tuple[int | str, ...] | None = None
    epsilon: float = 0.0
    value_meaning: ValueMeaning | None = None
    source: str | None = None
    assumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Its settings are its file's, untouched, so they yield to a folder that is being resumed.
    as_loaded: bool = dataclasses.field(default=False, init=False)

    _needs_keys: bool = False
    _temperature: float | None = None
    _bounds: Bounds = "clip"
    _notes: tuple[str, ...] = ()

    # The four keywords after `env` are not fields, so `replace` passes only those that change.
    def __init__(
        self,
        *,
        network: Any,
        env: EnvName | None = None,
        game: str | None = None,
        protocol: Any = None,
        recipe: Any = None,
        input_shape: tuple[int, ...] | None = None,
        **settings: Any,
    ) -> None:
        fields = [field.name for field in dataclasses.fields(self) if field.init]
        known = [name.lstrip("_") for name in fields]
        for name in settings.keys() - {*known, *fields}:
            raise unknown("setting of an agent", name, [*known, "game", "protocol", "recipe"])
        for name in settings.keys() & _COMPLETED:
            if (value := settings.pop(name)) is not None:
                settings[f"_{name}"] = value
        env = env_from_keywords(env, game, protocol, recipe, input_shape)
        vars(self).update(settings, network=network, env=env)
        for name, kind in ("outputs", Outputs), ("module_mode", ModuleMode), ("_bounds", Bounds):
            if getattr(self, name) not in (None, *get_args(kind)):
                raise unknown(f"value of {name.lstrip('_')}", getattr(self, name), get_args(kind))
        check_action_rule(self._temperature or 0.0, self.epsilon)
        require(
            self.divide_by is None or 0 < self.divide_by < math.inf,
            f"divide_by must be positive, got {self.divide_by}",
        )
        if settings.get("life_clears_carry") is None:
            restarts = self.protocol and self.protocol.restart_each_life
            ends_sum = self.value_meaning and self.value_meaning.life_ends_sum
            vars(self)["life_clears_carry"] = bool(restarts or ends_sum)
        if self.action_map is not None:
            require(np.ndim(self.action_map) == 1, "action_map must be a list of actions")
            vars(self)["action_map"] = tuple(np.asarray(self.action_map, object).tolist())
        vars(self).update(_as_it_is_now(network, self.params, self.module_mode))

    @classmethod
    def from_function(
        cls,
        apply_fn: Callable[..., Any],
        params: Any = None,
        *,
        initial_carry: Callable[[int], Any] | None = None,
        **settings: Any,
    ) -> "Agent":
        """An agent from a JAX function, such as a Haiku or Equinox network's.

        Args:
            apply_fn: `apply_fn(params, observations)` returns an array, (array, value) or a
                `Prediction`. A recurrent one also takes the carry, and returns (that output, the
                new carry). With `needs_keys=True`, its last argument is a random key.
            params: Any pytree of arrays.
            initial_carry: Gives the carry at an episode's start, as [B, ...] arrays, for a given B.
            **settings: Any other arguments of `Agent`, such as `env` and `outputs`.

        Returns:
            The agent.
        """
        require(callable(apply_fn), f"apply_fn must be a function, not {title(apply_fn)}")
        return cls(network=Function(apply_fn, initial_carry), params=params, **settings)

    @classmethod
    def from_torch(
        cls,
        module: Any,
        *,
        forward: Callable[..., Any] | None = None,
        initial_carry: Callable[[int], Any] | None = None,
        translate: bool = True,
        **settings: Any,
    ) -> "Agent":
        """An agent from a PyTorch module, which runs on whichever device it is on.

        Each evaluation plays the module as it then is, and leaves the module's own mode alone.

        Args:
            module: It takes a tensor of observations and returns a tensor, (tensor, value) or a
                `Prediction`. A recurrent one also takes the carry, and returns (that output, the
                new carry). A Stable-Baselines3 policy will do as it is.
            forward: Call `forward(module, observations)`, with any carry, in place of the module.
            initial_carry: Gives the carry's tensors at an episode's start, for a batch size. The
                default is the module's method of this name, if it has one.
            translate: Play a plain convolutional module on the CPU through JAX, which is several
                times faster, if that gives the same outputs. Otherwise torch runs it.
            **settings: Any other arguments of `Agent`, such as `game`, `recipe` and `divide_by`.

        Returns:
            The agent.
        """
        from jaxrl.agents.torch_network import TorchNetwork

        network = TorchNetwork(module, forward, initial_carry, translate=translate)
        agent = cls(network=network, **settings)
        agent.check()
        return agent

    @classmethod
    def from_onnx(cls, path: files.PathLike, **settings: Any) -> "Agent":
        """An agent from an ONNX file. It needs the `onnx` extra.

        Args:
            path: A model whose first input is the observations, and whose outputs are an array
                and perhaps the value. Further inputs are a carry, which starts at zero and is
                renewed by the last outputs, in the same order.
            **settings: Any other arguments of `Agent`. `divide_by` is needed for a model that
                takes pixels as floats, unless it begins by dividing them by 255.

        Returns:
            The agent.
        """
        from jaxrl.agents.onnx_network import OnnxNetwork

        agent = cls(network=OnnxNetwork(path), **settings)
        require(
            agent.network.takes_raw_pixels
            or agent.divide_by
            or agent.env.observation.dtype != "uint8",
            "the model takes floats, and does not show their range; give divide_by=255 if it was "
            "trained on floats from 0 to 1, or divide_by=1 for floats from 0 to 255",
        )
        agent.check()
        return agent

    @classmethod
    def from_sb3(cls, model: Any, env: Any = None, **settings: Any) -> "Agent":
        """An agent from a live Stable-Baselines3 model. It follows the model's training.

        Args:
            model: Such as `PPO(...)`, `SAC(...)` or sb3-contrib's `RecurrentPPO(...)`.
            env: The vector or Gymnasium environment that it trains in, whose wrappers and
                statistics are read; or an id, or a function that makes it. The default is the
                model's own.
            **settings: Any other arguments of `Agent`, such as `temperature`. Also `env_options`
                and `statistics`, as for `load_agent`, and `source`, the zip that it came from.

        Returns:
            The agent.
        """
        from jaxrl.importers.sb3_live import from_sb3

        return from_sb3(model, env, **settings)

    def __repr__(self) -> str:
        return f"Agent({self.name!r}, game={self.game!r}, {title(self.network)})"

    def __getstate__(self) -> dict[str, Any]:
        """Traces cannot be pickled, so whatever was cached is left behind."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def apply(
        self, params: Any, observations: Any, carry: Any, keys: Any = None
    ) -> tuple[Prediction, Any]:
        """Run the network. A JAX network's is pure, so it works under `jit`, `vmap` and `grad`.

        Args:
            params: The agent's `params`, or others of the same structure.
            observations: [B, ...], as the environment gives them.
            carry: From `initial_carry`, or from the previous step.
            keys: uint32 [B, 2], each row's random key, if the agent `needs_keys`. Default: zeros.

        Returns:
            The prediction, with a logit for each of the environment's actions, and the new carry.
        """
        if self.params is None and jax.tree.leaves(params):  # It can only be tried with these.
            return dataclasses.replace(self, params=params).apply(params, observations, carry, keys)
        return self.checked.apply(params, observations, carry, keys)

    def initial_carry(self, batch_size: int) -> Any:
        """The carry at an episode's start.

        Args:
            batch_size: B, the number of episodes.

        Returns:
            A pytree of [B, ...] arrays. It is `()` for a network with no memory.
        """
        make = getattr(self.network, "initial_carry", None)
        return make(batch_size) if make else ()

    def check(self) -> None:
        """Refuse a network that would not play rightly, such as one whose weights are NaN."""
        self.checked.require_sound()

    @functools.cached_property
    def checked(self) -> Checked:
        """The network as it was when this agent first used it. A copy of the agent looks anew."""
        return Checked(
            self, keys=self._needs_keys, temperature=self._temperature, bounds=self._bounds
        )

    if TYPE_CHECKING:  # So that `dataclasses.replace` is known to take them.
        needs_keys: bool = False
        temperature: float = 1.0
        bounds: Bounds = "clip"
        notes: tuple[str, ...] = ()
    else:

        @property
        def needs_keys(self) -> bool:
            """Whether the network draws random numbers, and so is given keys."""
            return self.checked.runner.keys

        @property
        def temperature(self) -> float:
            """The temperature that it plays at. There is none until its outputs are understood."""
            if self._temperature is not None:
                return self._temperature
            if self.checked.temperature is None:
                raise logits_or_q(self.name)
            return self.checked.temperature

        @property
        def bounds(self) -> Bounds:
            """How a continuous action is brought within its bounds."""
            return self.checked.bounds

        @property
        def notes(self) -> tuple[str, ...]:
            """What was read or inferred about it, with what the check of its network found."""
            return tuple(dict.fromkeys((*self._notes, *self.checked.notes)))

    @functools.cached_property
    def playable(self) -> np.ndarray | None:
        """With an `action_map`, which of the environment's actions it has an output for: [A]."""
        if self.action_map is None:
            return None
        return np.isin(np.arange(self.env.actions.size), mapped_actions(self.action_map, self.env))

    @property
    def game(self) -> str | None:
        """Its environment's id, which on Atari is the ROM's, if it names one."""
        return self.env.id or None

    @property
    def protocol(self) -> Any:
        """Its `Protocol`, on Atari."""
        return self.env.protocol if isinstance(self.env, AtariSpec) else None

    @property
    def recipe(self) -> Any:
        """Its `Recipe`, on Atari."""
        return self.env.recipe if isinstance(self.env, AtariSpec) else None

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """The shape of one observation. On Atari, channels come first."""
        return self.env.observation.shape

    @property
    def num_actions(self) -> int:
        """How many logits the network gives, or the size of a continuous action."""
        return self.checked.num_actions

    @property
    def is_recurrent(self) -> bool:
        """Whether the network has a carry."""
        return bool(jax.tree.leaves(self.initial_carry(1)))

    @property
    def gives_values(self) -> bool:
        """Whether its predictions hold a value whose meaning is known."""
        return self.value_meaning is not None and self.checked.has_value

    @property
    def on_host(self) -> bool:
        """Whether `apply` should be called uncompiled, on NumPy arrays: torch, ONNX, callbacks."""
        return self.checked.runner.on_host

    @property
    def sha256(self) -> str:
        """Identifies the weights as they are now, whichever file they came from."""
        return dataclasses.replace(self).checked.sha256

    @property
    def network_sha256(self) -> str:
        """Identifies what is now done with the weights, and any that `params` does not hold."""
        return dataclasses.replace(self).checked.network_sha256


def _as_it_is_now(network: Any, params: Any, mode: ModuleMode | None) -> dict[str, Any]:
    """The fields that follow a torch or NNX module, whose owner may have changed it."""
    if isinstance(network, NnxNetwork):
        network, params = network.module, None if params is network.weights else params
    if is_nnx(network):
        network = NnxNetwork(network, mode)
        return {
            "network": network,
            "params": params or network.weights,
            "module_mode": network.mode,
        }
    if hasattr(network, "as_now"):
        network = network.as_now(mode)
        return {"network": network, "module_mode": network.mode}
    is_torch = hasattr(network, "state_dict")  # Its modules have another kind of `apply`.
    require(
        isinstance(network, HostNetwork) or (hasattr(network, "apply") and not is_torch),
        f"network must be a Flax module, not {title(network)}; "
        "see Agent.from_torch, Agent.from_function and Agent.from_onnx",
    )
    return {}
