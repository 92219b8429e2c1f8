"""Scoring one network many times over, as a training loop does."""

import dataclasses
import functools
import time
from typing import Any

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.data.result import Result
from jaxrl.errors import require
from jaxrl.evaluation.in_jit import Scorer, is_traced, stacked_axes
from jaxrl.evaluation.plan import plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution


class Evaluator:
    """Scores new weights without compiling again. Build it once, before the training loop.

    Every call plays the same seeds, so a change in score comes from the weights and not from luck.
    It gives the result that `evaluate_agent` would: each call looks at the network anew, and
    compiles again only if something other than its weights has changed.

    It can also be called inside `jit`, `scan` and `vmap`, or on weights stacked along leading axes,
    such as those of several seeds. It then plays on the CPU, and gives only arrays.

    Args:
        agent: The network, with any weights of the right shapes, and its game and recipe.
        samples: Episodes per call.
        device: As for `evaluate_agent`.
        workers: Cores to use; all of them by default.
        envs: Games per worker.
        progress: Show progress on standard error.
        **settings: Any other settings of `evaluate_agent`, such as `seed` or `max_steps`.

    Example:
        >>> import jaxrl
        >>> agent = jaxrl.load_agent("demo-pong")
        >>> evaluator = jaxrl.Evaluator(agent, samples=2, max_steps=10)
        >>> evaluator(agent.params).lengths
        array([10, 10])
    """

    def __init__(
        self,
        agent: Agent,
        *,
        samples: int = 64,
        device: str = "auto",
        workers: int | None = None,
        envs: int | None = None,
        progress: bool = False,
        **settings: Any,
    ) -> None:
        require(
            "output" not in settings, "a folder holds one set of weights; give output to a call"
        )
        self._agent, self._settings = agent, EvaluationSettings.of(samples=samples, **settings)
        self._progress = progress
        plan = plan_evaluation(agent, self._settings)
        self._samples = plan.samples
        self._engine = Engine(Execution(device=device, workers=workers, envs=envs))
        count = len(plan.episodes_to_play(range(samples)))
        self._engine.prepare(plan.agent, plan.make_lanes, count, plan.detail, plan.setup.precision)

    def __call__(self, params: Any = None, *, output: files.PathLike | None = None) -> Any:
        """Play the episodes with these weights.

        Args:
            params: Shaped like the agent's own, on any device. A torch or NNX agent needs none,
                since it follows its module's training.
            output: A folder to store the result in. Each set of weights needs its own.

        Returns:
            A `Result`, with the scores, the summary and the episodes. For traced or stacked
            weights, `Scores`, with only `scores`, `lengths` and `mean`.
        """
        if is_traced(params) or stacked_axes(params, self._agent.params):
            require(output is None, "traced or stacked weights cannot be given an output folder")
            return self._scorer(params, self._agent.params)
        return self._play(params, self._engine, output)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._play, self._engine.execution, self._samples)

    def _play(self, params: Any, engine: Engine, output: files.PathLike | None = None) -> Result:
        engine.started_at = time.perf_counter()
        agent = self._agent if params is None else dataclasses.replace(self._agent, params=params)
        plan = plan_evaluation(agent, self._settings, output=output)
        with evaluated(plan, engine, output, progress=self._progress) as result:
            return result
