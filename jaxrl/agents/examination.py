"""The one check of a network, of any kind: how it has to be called, and what would go wrong."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.errors
import jax
import numpy as np

from jaxrl.agents import fingerprints, traces
from jaxrl.agents.host import HostNetwork
from jaxrl.agents.jax_networks import NnxNetwork
from jaxrl.agents.networks import is_ours
from jaxrl.agents.prediction import Prediction
from jaxrl.agents.runner import TRIAL_BATCH, Answer, Runner, rows_of
from jaxrl.agents.scaling import PIXEL_DIVISOR, input_divisor
from jaxrl.agents.trials import unlike_observations
from jaxrl.errors import InputError, require

if TYPE_CHECKING:
    from jaxrl.agents.agent import Agent

_IN_HASTE: dict[str, Any] = {"xla_backend_optimization_level": 0}
if jax.__version_info__[:2] == (0, 10):  # Four times quicker still, but XLA may drop these options.
    _IN_HASTE |= {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}
_NOT_REPEATABLE = (
    "it gave two answers to one observation, so its episodes could not be repeated; keep any "
    "memory in a carry, and draw any noise from a key (needs_keys=True) or torch's own generator"
)


class Examination(NamedTuple):
    runner: Runner  # It calls the network as it has to be called.
    sample: Prediction | None  # Its outputs for a few observations. Our own networks need none.
    notes: tuple[str, ...] = ()


def examine(agent: "Agent", *, keys: bool) -> Examination:
    """Try the agent's network as it is now. `keys` is whether the user said that it needs them."""
    runner = Runner(agent, keys=keys)
    on_host = isinstance(agent.network, HostNetwork)
    briefly = agent.network.briefly() if on_host else contextlib.nullcontext()
    with jax.core.eval_context(), briefly, runner.blaming():  # The caller may be inside `jit`.
        if getattr(agent.network, "is_examined", False) or traces.is_being_traced(agent.params):
            return Examination(runner, None)
        if is_ours(agent.network):
            _require_one_scaling(runner)
            return Examination(runner, None)
        runner = _working(runner)
        _require_one_scaling(runner)
        observations = unlike_observations(agent.env.observation)
        sample = _repeatable_answer(runner, observations)
        if not runner.alone and _mixes_rows(runner, observations, sample):
            runner = _one_at_a_time(runner)
            sample = answers(runner, observations)
        return Examination(runner, sample.prediction, _notes(runner))


def _working(runner: Runner) -> Runner:
    """The first way of calling the network that works."""
    agent, network = runner.agent, runner.network
    if isinstance(network, HostNetwork):
        inputs = runner.fixed_inputs(network.batch_size or 1)
        runner = Runner(agent, keys=network.draws_random_numbers(inputs) or runner.keys)
        network.examine(runner.as_input(unlike_observations(agent.env.observation)))
    elif isinstance(network, NnxNetwork) and network.has_random_streams:
        runner = Runner(agent, keys=True)
    try:
        require_rows(runner)
    except InputError as error:
        wants_a_key = isinstance(error.__cause__, flax.errors.InvalidRngError)
        runner = Runner(agent, keys=runner.keys or wants_a_key, alone=True)
        try:
            require_rows(runner)
        except InputError:
            raise error from error.__cause__
    return runner


def require_rows(runner: Runner) -> None:
    """Refuse outputs or a carry that do not have one row for each observation."""
    name, (prediction, carry) = runner.agent.name, runner.shapes
    for part, array in prediction._asdict().items():
        if array is not None:
            require(
                array.shape[:1] == (TRIAL_BATCH,),
                f"{name}: it returned {part} of shape {array.shape} for a batch of {TRIAL_BATCH}",
            )
    first, later = (
        [np.shape(leaf) for leaf in jax.tree.leaves(each)]
        for each in (runner.agent.initial_carry(TRIAL_BATCH), carry)
    )
    require(
        first == later and all(shape[:1] == (TRIAL_BATCH,) for shape in first),
        f"{name}: a carry must keep its shapes, with the batch first, but for a batch of "
        f"{TRIAL_BATCH} it begins as {first} and comes back as {later}",
    )


def _require_one_scaling(runner: Runner) -> None:
    agent, network = runner.agent, runner.network
    if not agent.divide_by or agent.divide_by < PIXEL_DIVISOR or agent.scales_twice:
        return
    if isinstance(network, HostNetwork):
        own = network.input_divisor(runner.fixed_inputs(1))
    else:
        computation = runner.trace().computation
        pixels = computation.jaxpr.invars[len(jax.tree.leaves(agent.params))]
        own = input_divisor(traces.operations(computation), pixels) / agent.divide_by
    require(
        own < PIXEL_DIVISOR,
        f"its pixels would be scaled twice: by divide_by={agent.divide_by:g}, and then by the "
        f"network, which divides them by {own:.4g}. Give divide_by=1, or scales_twice=True if it "
        "was really trained so",
    )


def _repeatable_answer(runner: Runner, observations: np.ndarray) -> Answer:
    sample, first = answers(runner, observations), slice(TRIAL_BATCH)
    if runner.on_host:
        again = answers(runner, observations[first])
        require(agree(again, rows_of(sample, first)), _NOT_REPEATABLE)
        return sample
    digest = runner.trace().sha256()
    known = fingerprints.remembered(digest)
    if "repeats" not in known:
        # What Python draws or counts while JAX traces is fixed in the trace, so it takes two.
        again_traced = Runner(runner.agent, keys=runner.keys, alone=runner.alone).trace()
        require(again_traced.sha256() == digest, _NOT_REPEATABLE)
        known["repeats"] = True
    return sample


def _mixes_rows(runner: Runner, observations: np.ndarray, together: Answer) -> bool:
    """Whether the first or last observation has another answer in other company."""
    alone = runner.on_host and not getattr(runner.network, "batch_size", None)
    for row in 0, len(observations) - 1:
        rows = [row] * (1 if alone else TRIAL_BATCH)  # Another size would be compiled anew.
        if not agree(answers(runner, observations[rows]), rows_of(together, rows)):
            return True
    return False


def _one_at_a_time(runner: Runner) -> Runner:
    size = getattr(runner.network, "batch_size", None) if runner.on_host else None
    require(not size, f"it mixes the rows of its batch of {size}; export it for a batch of 1")
    runner = Runner(runner.agent, keys=False, alone=True)
    require_rows(runner)
    return runner


def _notes(runner: Runner) -> tuple[str, ...]:
    is_random = runner.keys
    if not isinstance(runner.network, HostNetwork):
        is_random = traces.draws_random_numbers(runner.trace().computation.jaxpr)
    if runner.keys and is_random:
        return ("It draws random numbers, which are seeded by the episode and the step.",)
    notes = []
    if runner.alone and not runner.keys:
        notes.append(
            "Its network mixes the rows of a batch, or takes only one, so it is given one "
            "observation at a time. That is slower."
        )
    if is_random:
        notes.append(
            "It draws random numbers from a key of its own. For a new key at each step, give "
            "needs_keys=True."
        )
    return tuple(notes)


def answers(runner: Runner, observations: np.ndarray) -> Answer:
    """The answer to each observation, as NumPy arrays. With a carry, it is seen twice."""
    call, parts = runner if runner.on_host else _compiled(runner), []
    for start in range(0, len(observations), TRIAL_BATCH):
        batch = observations[start : start + TRIAL_BATCH]
        keys = np.zeros((len(batch), 2), np.uint32) if runner.keys else None
        carry = runner.agent.initial_carry(len(batch))
        answer = call(runner.agent.params, batch, carry, keys)
        if jax.tree.leaves(carry):
            carry = jax.tree.map(lambda new, old: new.astype(old.dtype), answer.carry, carry)
            answer = call(runner.agent.params, batch, carry, keys)
        parts.append(jax.tree.map(fingerprints.as_numpy, answer))
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)


def _compiled(runner: Runner) -> Callable[..., Answer]:
    """It runs only a few times, so it is compiled in haste. New weights reuse it."""
    trace = runner.trace()
    computation, shapes = trace.computation, trace.shapes
    known = fingerprints.remembered(trace.sha256(constants=False))
    if "compiled" not in known:
        evaluate = functools.partial(jax.core.eval_jaxpr, computation.jaxpr)
        known["compiled"] = jax.jit(evaluate, compiler_options=_IN_HASTE)

    def call(*arguments: Any) -> Answer:
        outputs = known["compiled"](computation.consts, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return call


def agree(first: Any, second: Any, tolerance: float = 1e-4) -> bool:
    """Whether two trees of arrays differ by no more than sums taken in another order would."""
    for ours, theirs in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        found, wanted = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        allowed = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        if found.shape != wanted.shape or not np.allclose(found, wanted, 0, allowed, True):
            return False
    return True
