"""An agent: a network, its weights, and all it needs to know to play and be judged."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args

import jax
import numpy as np

from jaxrl import files
from jaxrl.agents import fingerprints, traces
from jaxrl.agents.actions import Bounds, check_action_rule, mapped_actions
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.jax_networks import Function, NnxNetwork, apply_with_keys, is_nnx
from jaxrl.agents.networks import is_ours, title
from jaxrl.agents.prediction import Outputs, Prediction, as_prediction, split_carry
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import Box, EnvSpec
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.naming import EnvName, env_from_keywords
from jaxrl.errors import InputError, require, unknown

_TRIAL_BATCH = 2
_SCALED_TWICE = (
    "The pixels are scaled twice, by divide_by and then by the network itself. Unless it was "
    "trained so, leave divide_by out."
)
ModuleMode = Literal["eval", "train"]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False, init=False)
class Agent:
    """A network with its preprocessing, rules and action rule.

    Give a Flax module as `network`, or use `from_torch`, `from_function` or `from_onnx`. Change a
    setting with `dataclasses.replace(agent, temperature=0)`.

    Args:
        network: A Flax linen or NNX module. It takes uint8 observations [B, C, H, W] and returns
            logits [B, A], (logits, value) or a `Prediction`. A recurrent one has a method
            `initial_carry(batch_size)`, takes the carry as a second argument, and returns (that
            output, the new carry).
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
        needs_keys: The network is random, as NoisyNet and IQN are. It gets a key that depends
            only on the episode and the step. NNX and torch modules set this themselves.
        module_mode: Whether a torch or NNX module plays in `eval` or `train` mode.
        life_clears_carry: A lost life puts the carry back to its start. By default it does if
            the protocol has `restart_each_life`, or the values have `life_ends_sum`.
        outputs: What the network's first array holds: `logits`, `probabilities` or `q` for
            discrete actions, and `action` or `gaussian` for continuous ones.
        action_map: The action that each output stands for, by name or number, if the outputs
            are not the environment's actions in order.
        temperature: Divides the logits before sampling, and 0 is greedy. For continuous actions
            it multiplies the spread. The default is 0 for Q-values and in Gymnasium, or else 1.
        epsilon: The chance of a uniformly random action.
        bounds: How a continuous action is brought within its bounds: `clip`; `tanh`, which is then
            stretched onto them; or `ignore`.
        value_meaning: What its values predict. Without it, they are not recorded or audited.
        source: The file that it was loaded from.
        notes: What was read or inferred about it, for the user to check.
        assumed: What its file did not say, and what was taken in its place.
        warnings: Reasons to doubt its scores, which every result repeats.

    Example:
        >>> import jax.numpy as jnp, jaxrl
        >>> def idle(params, pixels):
        ...     return jnp.zeros((len(pixels), 6)).at[:, 0].set(params)
        >>> jaxrl.Agent.from_function(idle, 9.0, game="Pong", recipe="envpool").num_actions
        6
    """

    network: Any
    params: Any = None
    name: str = "agent"

    env: EnvSpec
    channels_last: bool = False
    divide_by: float | None = None
    needs_keys: bool = False
    module_mode: ModuleMode | None = None
    life_clears_carry: bool = False

    outputs: Outputs | None = None
    action_map: tuple[int | str, ...] | None = None
    _temperature: float | None = None  # None leaves it to follow `outputs` and `env`.
    epsilon: float = 0.0
    bounds: Bounds = "clip"
    value_meaning: ValueMeaning | None = None
    source: str | None = None
    notes: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    # The five keywords after `env` are not fields, so `replace` passes only those that change.
    def __init__(
        self,
        *,
        network: Any,
        env: EnvName | None = None,
        game: str | None = None,
        protocol: Any = None,
        recipe: Any = None,
        input_shape: tuple[int, ...] | None = None,
        temperature: float | None = None,
        **settings: Any,
    ) -> None:
        known = [field.name for field in dataclasses.fields(self)]
        for name in settings.keys() - known:
            raise unknown("setting of an agent", name, [*known, "game", "protocol", "recipe"])
        env = env_from_keywords(env, game, protocol, recipe, input_shape)
        vars(self).update(settings, network=network, env=env)
        settle = functools.partial(object.__setattr__, self)
        if temperature is not None:
            settle("_temperature", temperature)
        if settings.get("life_clears_carry") is None:
            restarts = self.protocol and self.protocol.restart_each_life
            ends_sum = self.value_meaning and self.value_meaning.life_ends_sum
            settle("life_clears_carry", bool(restarts or ends_sum))
        if self.action_map is not None:
            settle("action_map", tuple(np.asarray(self.action_map, object).tolist()))
        for name, kind in ("outputs", Outputs), ("module_mode", ModuleMode):
            if getattr(self, name) not in (None, *get_args(kind)):
                raise unknown(f"value of {name}", getattr(self, name), get_args(kind))
        check_action_rule(self._temperature or 0.0, self.epsilon)
        require(
            self.divide_by is None or 0 < self.divide_by < math.inf,
            f"divide_by must be positive, got {self.divide_by}",
        )
        if is_nnx(self.network):
            settle("network", NnxNetwork(self.network))
            settle("params", self.params or self.network.weights)
            settle("needs_keys", self.network.has_random_streams)
        is_torch = hasattr(self.network, "state_dict")  # Its modules have another kind of `apply`.
        require(
            isinstance(self.network, HostNetwork)
            or (hasattr(self.network, "apply") and not is_torch),
            f"network must be a Flax module, not {title(self.network)}; "
            "see Agent.from_torch, Agent.from_function and Agent.from_onnx",
        )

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
            apply_fn: `apply_fn(params, observations)` returns logits [B, A], (logits, value) or a
                `Prediction`. A recurrent one also takes the carry, and returns (that output, the
                new carry). With `needs_keys=True`, its last argument is a random key.
            params: Any pytree of arrays.
            initial_carry: Gives the carry at an episode's start, as [B, ...] arrays, for a given B.
            **settings: Any other arguments of `Agent`, such as `game` and `recipe`.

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

        The agent shares the module's weights, and so follows its training. It plays in evaluation
        mode, and leaves the module's own mode alone.

        Args:
            module: It takes a tensor [B, C, H, W] and returns logits, (logits, value) or a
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
        return cls(network=network, **settings)._examined()

    @classmethod
    def from_onnx(cls, path: files.PathLike, **settings: Any) -> "Agent":
        """An agent from an ONNX file. It needs the `onnx` extra.

        Args:
            path: A model whose first input is the observations, and whose outputs are the logits
                and perhaps the value. Further inputs are a carry, which starts at zero and is
                renewed by the last outputs, in the same order.
            **settings: Any other arguments of `Agent`. `divide_by` is needed for a model that
                takes floats, unless it begins by dividing them by 255.

        Returns:
            The agent.
        """
        from jaxrl.agents.onnx_network import OnnxNetwork

        network = OnnxNetwork(path)
        require(
            network.takes_raw_pixels or settings.get("divide_by"),
            "the model takes floats, and does not show their range; give divide_by=255 if it was "
            "trained on floats from 0 to 1, or divide_by=1 for floats from 0 to 255",
        )
        return cls(network=network, **settings)._examined()

    def _examined(self) -> "Agent":
        with self._blaming_the_network():
            notes = self.network.examine(self._as_input(self._fixed_observations(3)))
        random = self.needs_keys or self.network.draws_random_numbers
        warnings = tuple(self.warnings)
        if self.network.divides_by_255 and self.divide_by not in (None, 1):
            warnings += (_SCALED_TWICE,)
        return dataclasses.replace(
            self, notes=(*self.notes, *notes), warnings=warnings, needs_keys=random
        )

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
            observations: uint8 [B, C, H, W].
            carry: From `initial_carry`, or from the previous step.
            keys: uint32 [B, 2], each row's random key, if the agent `needs_keys`. Default: zeros.

        Returns:
            The prediction and the new carry.
        """
        if self.needs_keys and keys is None:
            keys = np.zeros((len(observations), 2), np.uint32)
        arguments = params, observations, carry, keys if self.needs_keys else None
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments))
        if traced or not self.on_host:
            return self._apply_in_jax(*arguments)
        with self._blaming_the_network():
            outputs = self._apply_on_host(*arguments)
            found, wanted = (
                [leaf.shape[1:] for leaf in jax.tree.leaves(each)]
                for each in (outputs, self._shapes)
            )
            require(found == wanted, f"its outputs changed shape, from {wanted} to {found}")
        return outputs

    def _as_input(self, observations: Any) -> Any:
        if observations.dtype == np.float64:
            observations = observations.astype(np.float32)
        if self.channels_last:
            observations = observations.transpose(0, *range(2, observations.ndim), 1)
        if self.divide_by is None:
            return observations
        return observations.astype(np.float32) / np.float32(self.divide_by)

    def _apply_in_jax(
        self, params: Any, observations: Any, carry: Any, keys: Any
    ) -> tuple[Prediction, Any]:
        require(
            not isinstance(self.network, HostNetwork),
            f"{self.name} is not a JAX network, so it cannot run under jit, vmap or grad",
        )
        has_carry = getattr(self.network, "initial_carry", None) is not None
        inputs = (self._as_input(observations), carry)[: 1 + has_carry]
        if keys is None:
            output = self.network.apply(params, *inputs)
        else:
            output = apply_with_keys(self.network, params, inputs, keys)
        if has_carry:
            output, carry = split_carry(output)
        return self._read(as_prediction(output), jax.numpy), carry

    def _read(self, prediction: Prediction, numpy: Any) -> Prediction:
        if self.action_map is None:
            return prediction
        targets = mapped_actions(self.action_map, self.env)
        require(
            prediction.logits.shape[1:] == (len(targets),),
            f"action_map has {len(targets)} actions, for {prediction.logits.shape[-1]} outputs",
        )
        sources = np.zeros(self.env.actions.size, int)
        sources[targets] = np.arange(len(targets))
        logits = numpy.where(self.playable, prediction.logits[:, sources], -np.inf)
        return prediction._replace(logits=logits)

    def _apply_on_host(
        self, params: Any, observations: Any, carry: Any, keys: Any
    ) -> tuple[Prediction, Any]:
        if isinstance(self.network, HostNetwork):
            require(not params, "it holds its own weights, so load new ones into it, not as params")
            prediction, carry = self.network(self._as_input(np.asarray(observations)), carry, keys)
            return self._read(prediction, np), carry
        # Each size of batch is traced and compiled anew, so there are only a few.
        count = len(observations)
        rows = np.resize(np.arange(count), 1 << (count - 1).bit_length())
        if len(rows) not in self._traces:
            self._traces[len(rows)] = self._trace(len(rows))
        traced, shapes = self._traces[len(rows)]
        padded = [np.asarray(leaf)[rows] for leaf in jax.tree.leaves((observations, carry, keys))]
        outputs = traces.run_with_callbacks(traced, [*jax.tree.leaves(params), *padded])
        unpadded = [np.asarray(leaf)[:count] for leaf in outputs]
        return jax.tree.unflatten(jax.tree.structure(shapes), unpadded)

    def initial_carry(self, batch_size: int) -> Any:
        """The carry at an episode's start.

        Args:
            batch_size: B, the number of episodes.

        Returns:
            A pytree of [B, ...] arrays. It is `()` for a network with no memory.
        """
        make = getattr(self.network, "initial_carry", None)
        return make(batch_size) if make else ()

    @property
    def temperature(self) -> float:
        """The temperature that it plays at."""
        if self._temperature is not None:
            return self._temperature
        return 0.0 if self.outputs == "q" or self.env.acts_greedily else 1.0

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
        if isinstance(self.env.actions, Box):
            return self.env.actions.size
        return self._shapes[0].logits.shape[1]

    @property
    def is_recurrent(self) -> bool:
        """Whether the network has a carry."""
        return bool(jax.tree.leaves(self._shapes[1]))

    @functools.cached_property
    def on_host(self) -> bool:
        """Whether `apply` should be called uncompiled, on NumPy arrays: torch, ONNX, callbacks."""
        if isinstance(self.network, HostNetwork) or is_ours(self.network):
            return isinstance(self.network, HostNetwork)
        return traces.has_callbacks(self._traces[_TRIAL_BATCH][0].jaxpr)

    def _fixed_observations(self, batch_size: int) -> np.ndarray:
        pixels = fingerprints.fixed_pixels((batch_size, *self.observation_shape))
        dtype = np.dtype(self.env.observation.dtype)
        if dtype.kind == "f":
            return pixels.astype(np.float32) / 128 - 1
        return pixels if dtype == np.uint8 else (pixels % 2).astype(dtype)

    def _fixed_arguments(self, batch_size: int) -> tuple[Any, ...]:
        keys = np.zeros((batch_size, 2), np.uint32) if self.needs_keys else None
        observations = self._fixed_observations(batch_size)
        return self.params, observations, self.initial_carry(batch_size), keys

    def _trace(self, batch_size: int) -> tuple[Any, tuple[Prediction, Any]]:
        """The computation and its output shapes, as they are now."""
        with self._blaming_the_network("the network and its weights do not fit"):
            untraced = functools.partial(self._apply_in_jax)  # JAX would remember the method's.
            return jax.make_jaxpr(untraced, return_shape=True)(*self._fixed_arguments(batch_size))

    @functools.cached_property
    def _traces(self) -> dict[int, tuple[Any, tuple[Prediction, Any]]]:
        return {_TRIAL_BATCH: self._trace(_TRIAL_BATCH)}

    @functools.cached_property
    def _shapes(self) -> tuple[Prediction, Any]:
        if not isinstance(self.network, HostNetwork):
            return self._traces[_TRIAL_BATCH][1]
        with self._blaming_the_network():
            return self._apply_on_host(*self._fixed_arguments(_TRIAL_BATCH))

    @contextlib.contextmanager
    def _blaming_the_network(self, fault: str = "the network failed on") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            named = str(error).startswith(f"{self.name}: ")
            raise InputError(str(error) if named else f"{self.name}: {error}") from error
        except jax.errors.TracerArrayConversionError as error:
            raise InputError(
                f"{self.name}: the network uses NumPy on its inputs; use jax.numpy, or put that "
                "part in a jax.pure_callback"
            ) from error
        except Exception as error:  # The network may be anyone's code, failing in any way.
            cause = f"{type(error).__name__}: {error}".split("(https:")[0].splitlines()[0]
            shape = self._as_input(self._fixed_observations(1)).shape[1:]
            raise InputError(
                f"{self.name}: {fault} observations of shape {shape}: {cause[:300]}"
            ) from error

    def _weights(self) -> list[tuple[str, np.ndarray]]:
        on_host = isinstance(self.network, HostNetwork)
        return fingerprints.named_leaves(self.network.weights() if on_host else self.params)

    def check(self) -> None:
        """Refuse weights that are not finite, or outputs that contradict the description."""
        (logits, value, heads), carry = self._shapes
        for where, leaf in self._weights():
            require(np.isfinite(leaf).all(), f"{self.name} has NaN or infinite weights in {where}")
        require(
            len(logits.shape) == 2 and logits.shape[0] == _TRIAL_BATCH,
            f"{self.name}: logits must be [batch, actions], but a batch of {_TRIAL_BATCH} gave "
            f"the shape {logits.shape}",
        )
        first, later = (
            [np.shape(leaf) for leaf in jax.tree.leaves(each)]
            for each in (self.initial_carry(_TRIAL_BATCH), carry)
        )
        require(
            first == later and all(shape[:1] == (_TRIAL_BATCH,) for shape in first),
            f"{self.name}: a carry must keep its shapes, with the batch first, but for a batch of "
            f"{_TRIAL_BATCH} it begins as {first} and comes back as {later}",
        )
        if self.value_meaning is not None:
            require(
                value is not None and value.shape == (_TRIAL_BATCH,),
                f"{self.name} has a value_meaning, so its network must return a value [batch]",
            )
            found, wanted = 0 if heads is None else heads.shape[-1], self.value_meaning.horizons
            require(
                found == len(wanted),
                f"{self.name} has {found} truncated value heads for {len(wanted)} horizons",
            )

    @property
    def sha256(self) -> str:
        """Identifies the weights, whichever file they came from."""
        if weights := self._weights():
            return fingerprints.hash_weights(weights)
        if isinstance(self.network, Function | NnxNetwork | HostNetwork):
            return self.network_sha256  # Whatever weights it has are inside it.
        return fingerprints.hash_computation(type(self.network).__name__)

    @property
    def network_sha256(self) -> str:
        """Identifies what is done with the weights, and any weights that `params` does not hold.

        Our own networks are known by their settings, which hold from release to release. Anyone
        else's code may have been edited, so it is known by the computation that it performs.
        Nothing can look inside a callback, so that is known by its outputs on fixed inputs.
        """
        inputs = self.channels_last, self.divide_by and float(self.divide_by), self.needs_keys
        if isinstance(self.network, HostNetwork):
            with self._blaming_the_network():
                inner = self.network.fingerprint(self._as_input(self._fixed_observations(1)))
            return fingerprints.hash_computation(f"{inner} {inputs}")
        if is_ours(self.network) and not any(inputs):
            return fingerprints.hash_computation(fingerprints.module_settings(self.network))
        traced, _ = self._trace(_TRIAL_BATCH)
        arrays = [*traced.consts, *traces.nested_constants(traced)]
        if self.on_host:
            params, observations, carry, keys = self._fixed_arguments(8)
            for _ in range(2):  # The second step shows the weights that act on the carry.
                prediction, carry = self.apply(params, observations, carry, keys)
                arrays += jax.tree.leaves(prediction)
        return fingerprints.hash_computation(str(traced), arrays)


def in_jax_if_possible(agent: Agent) -> Agent:
    """The agent to play with: one that gives the same outputs sooner, or else `agent` itself."""
    if not isinstance(agent.network, HostNetwork) or agent.params or agent.needs_keys:
        return agent
    translation = agent.network.translation(agent._as_input(agent._fixed_observations(3)))
    if translation is None:
        return agent
    return dataclasses.replace(agent, network=translation, params=translation.params())
