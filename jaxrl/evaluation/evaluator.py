"""Scoring one network many times over, as a training loop does."""

import dataclasses
import time
from typing import Any

import jax
import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.data.result import Result
from jaxrl.errors import require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution


class Evaluator:
    """Scores new weights without compiling again. Build it once, before the training loop.

    Every call plays the same seeds, so a change in score comes from the weights and not from luck.
    It gives the result that `evaluate_agent` would.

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
        self._plan = plan = plan_evaluation(agent, self._settings)
        self._layout = _layout(agent.params)
        self._engine = Engine(Execution(device=device, workers=workers, envs=envs))
        count = len(plan.episodes_to_play(range(samples)))
        self._engine.prepare(plan.agent, plan.make_lanes, count, plan.detail, plan.setup.precision)

    def __call__(self, params: Any = None, *, output: files.PathLike | None = None) -> Result:
        """Play the episodes with these weights.

        Args:
            params: Shaped like the agent's own, on any device. A torch or NNX agent needs none,
                since it follows its module's training.
            output: A folder to store the result in. Each set of weights needs its own.

        Returns:
            The scores, the summary and the episodes.
        """
        self._engine.started_at = time.perf_counter()
        params = self._agent.params if params is None else params
        in_params = jax.tree.leaves(params) and not self._plan.agent.on_host
        if output is None and in_params and _layout(params) == self._layout:
            plan = _with_params(self._plan, params)
        else:
            agent = dataclasses.replace(self._agent, params=params)
            plan = plan_evaluation(agent, self._settings, output=output)
            if plan.setup.network_sha256 != self._plan.setup.network_sha256:
                # Weights outside `params` have changed, and the old ones were compiled in.
                self._engine.close()
                self._engine, self._plan = Engine(self._engine.execution), plan
        with evaluated(plan, self._engine, output, progress=self._progress) as result:
            return result


def _layout(params: Any) -> Any:
    leaves, tree = jax.tree.flatten(params)
    return tree, [(np.shape(leaf), getattr(leaf, "dtype", None)) for leaf in leaves]


def _with_params(plan: Plan, params: Any) -> Plan:
    """The plan for weights of the same layout. Planning anew would trace the network again."""
    agent = dataclasses.replace(plan.agent)
    vars(agent).update(vars(plan.agent), params=params)  # With the traces that it has cached.
    agent.check()
    setup = dataclasses.replace(plan.setup, agent_sha256=agent.sha256)
    return dataclasses.replace(plan, agent=agent, setup=setup)
