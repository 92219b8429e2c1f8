"""Compile the fused steps, with the network in the form that suits the device."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.envs.pure_simulator import Simulator, take
from jaxrl.rollout.fused.steps import Progress, Queue, play_steps
from jaxrl.rollout.jaxprs import rewrite
from jaxrl.rollout.networks import float32_on, forward_function
from jaxrl.rollout.policy import Outputs
from jaxrl.rollout.reuse import ReusingNetwork, with_reuse
from jaxrl.rollout.tasks import Detail
from jaxrl.rollout.tuning import compiler_options, tuned

CPU_BATCH = 32  # Of a network in XLA. It is fixed, as the games' is, but idle lanes cost less.
_MAX_PROGRAMS = 8
_programs: dict[Hashable, "_Program"] = {}  # The most recently used is last.
_programs_lock = threading.Lock()


class Form(NamedTuple):
    """What a program is compiled for, beside the agent and the shape of its queue."""

    simulator: Simulator
    num_lanes: int
    detail: Detail
    precision: str
    device: Any


def queue_player(agent: Agent, form: Form, example: Queue) -> Callable[[Queue], Progress]:
    """A function that plays queues like `example`, for one thread.

    Weights and the cap on steps are arguments of the program, so changing them compiles nothing.
    """
    with float32_on(form.device), _programs_lock:
        params = jax.device_put(agent.params, form.device)
        leaves, tree = jax.tree.flatten(params)
        network = agent.checked.computation, tree, tuple(map(jax.typeof, leaves))
        rule = agent.temperature, agent.epsilon, agent.bounds, agent.action_map
        key = form, example.forced.shape, network, rule
        _programs[key] = program = _programs.pop(key, None) or _Program(
            agent, form, params, example
        )
        if len(_programs) > _MAX_PROGRAMS:
            del _programs[next(iter(_programs))]
        weights, cache = program.first_arguments(params)

    def play(queue: Queue) -> Progress:
        nonlocal cache
        progress, cache = program.function(weights, cache, queue)
        return progress

    return play


class _Program:
    def __init__(self, agent: Agent, form: Form, params: Any, queue: Queue) -> None:
        forward = forward_function(agent, form.detail in ("values", "logits"), jnp)
        forward = jax.jit(tuned(forward, bfloat16=form.precision == "bfloat16"))
        on_cpu, lanes = form.device.platform == "cpu", take(queue.jobs, slice(form.num_lanes))
        self._reusing = None
        if on_cpu and form.precision == "float32":
            keys = np.zeros((form.num_lanes, 2), np.uint32) if agent.needs_keys else None
            self._reusing = _in_kernel(forward, params, lanes.games.observation, lanes.carry, keys)
        size = min(CPU_BATCH, form.num_lanes) if on_cpu else form.num_lanes
        in_blocks = functools.partial(_in_blocks, forward, size)
        function = functools.partial(
            play_steps,
            agent=agent,
            predict=self._reusing.apply if self._reusing else in_blocks,
            simulator=form.simulator,
            detail=form.detail,
            num_lanes=form.num_lanes,
        )
        arguments = *self.first_arguments(params), queue
        with jax.enable_x64(True):
            lowered = jax.jit(function, donate_argnums=1).lower(*arguments)
            self.function = lowered.compile(compiler_options(form.device))

    def first_arguments(self, params: Any) -> tuple[Any, Any]:
        """The weights as the program takes them, and an empty cache for the kernel."""
        if self._reusing is None:
            return params, ()
        return self._reusing.prepare(params), self._reusing.new_cache()


def _in_kernel(forward: Callable[..., Outputs], params: Any, *inputs: Any) -> ReusingNetwork | None:
    """The kernel's form, if it takes every product. Any other would be done for idle lanes too."""
    reusing, left_to_xla = with_reuse(forward, params, *inputs), set[str]()
    if not reusing.uses_kernel:
        return None
    noting = rewrite(reusing.apply, lambda equation, _: left_to_xla.add(equation.primitive.name))
    playing = np.ones(len(inputs[0]), bool)
    jax.eval_shape(noting, reusing.prepare(params), reusing.new_cache(), playing, *inputs)
    return None if left_to_xla & {"dot_general", "conv_general_dilated"} else reusing


def _in_blocks(
    forward: Callable[..., Outputs], size: int, params: Any, cache: Any, playing: Any, *inputs: Any
) -> tuple[Outputs, Any]:
    """Run the network on `size` lanes at a time, as far as the last lane that is playing."""
    if size == len(playing):
        return forward(params, *inputs), cache

    def of_block(number: Any) -> Outputs:
        rows = functools.partial(jax.lax.dynamic_slice_in_dim, start_index=number * size)
        return forward(params, *jax.tree.map(lambda array: rows(array, slice_size=size), inputs))

    def add_block(number: Any, outputs: Outputs) -> Outputs:
        write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=number * size)
        return jax.tree.map(functools.partial(write, axis=0), outputs, of_block(number))

    shapes = jax.eval_shape(of_block, 0)
    blank = jax.tree.map(lambda x: jnp.zeros((len(playing), *x.shape[1:]), x.dtype), shapes)
    last = jnp.max(playing * jnp.arange(len(playing)))
    return jax.lax.fori_loop(0, last // size + 1, add_block, blank), cache
