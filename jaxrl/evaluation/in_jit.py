"""Evaluation as a function of weights, for `jit`, `scan` and `vmap`.

Compiled code calls back to the ordinary evaluator. That plays on the CPU, since an accelerator can
start nothing while it waits for a callback.
"""

import contextlib
import dataclasses
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.callback import batched_primitive, lower_callback
from jaxrl.data.result import Result
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.policy import NotFiniteError


class Scores(NamedTuple):
    """What an `Evaluator` gives inside `jit` or `vmap`, or for stacked weights.

    Attributes:
        scores: float32 [..., samples]. NaN where the weights or their outputs are not finite.
        lengths: int32 [..., samples].
    """

    scores: jax.Array
    lengths: jax.Array

    @property
    def mean(self) -> jax.Array:
        """The mean score of each set of weights, float32 [...]."""
        return self.scores.mean(-1)


def stacked_axes(params: Any, one_set: Any) -> int:
    """How many leading axes every array of `params` has beyond those of `one_set`."""
    if jax.tree.structure(params) != jax.tree.structure(one_set):  # type: ignore[operator]
        return 0
    pairs = zip(*map(jax.tree.leaves, (params, one_set)), strict=True)
    shapes = [(np.shape(given), np.shape(usual)) for given, usual in pairs]
    leading = shapes[0][0][: len(shapes[0][0]) - len(shapes[0][1])] if shapes else ()
    return len(leading) if all(given == leading + usual for given, usual in shapes) else 0


def is_traced(params: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(params))


@dataclasses.dataclass(eq=False)
class Scorer:
    play: Callable[[Any, Engine], Result]
    execution: Execution
    samples: int

    def __post_init__(self) -> None:
        execution = dataclasses.replace(self.execution, device="cpu", split=False)
        execution.find_device()
        if jax.local_device_count("cpu") > 1:
            # Their callbacks can fill XLA's threads, so only the callback's own may compute.
            execution = dataclasses.replace(execution, max_groups=1)
        self._engine, self._lock = Engine(execution), threading.Lock()

    def __call__(self, params: Any, one_set: Any) -> Scores:
        function = self._scores
        for _ in range(stacked_axes(params, one_set)):
            function = jax.vmap(function)
        return function(params)

    def _scores(self, params: Any) -> Scores:
        leaves, tree = jax.tree.flatten(jax.lax.stop_gradient(params))
        results = tuple(jax.ShapeDtypeStruct((self.samples,), kind) for kind in ("f4", "i4"))
        return Scores(*_score(map(jnp.asarray, leaves), results, scorer=self, tree=tree))

    def on_host(self, tree: Any, batch: tuple[int, ...], leaves: Any) -> list[np.ndarray]:
        scores = np.full((*batch, self.samples), np.nan, np.float32)
        lengths = np.zeros(scores.shape, np.int32)
        with self._lock:
            for index in np.ndindex(batch):
                weights = [np.array(leaf[index]) for leaf in leaves]
                # One run that has diverged must not stop the others.
                if all(np.isfinite(each).all() for each in weights):
                    with contextlib.suppress(NotFiniteError):
                        result = self.play(jax.tree.unflatten(tree, weights), self._engine)
                        scores[index], lengths[index] = result.scores, result.lengths
        return [scores, lengths]


def _lower(context: Any, *leaves: Any, scorer: Scorer, tree: Any) -> Any:
    batch = context.avals_out[0].shape[:-1]
    return lower_callback(context, lambda *arrays: scorer.on_host(tree, batch, arrays), *leaves)


_score = batched_primitive("jaxrl_score", _lower)
