"""Several new values of one frozen policy, all learned from the very same play."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.rollout.execution import Execution
from jaxrl.training import model
from jaxrl.training.collector import Collector, open_games
from jaxrl.training.driver import Advanced, Run
from jaxrl.training.learner import Learner, LearnerState
from jaxrl.training.settings import TrainSettings


class Critic:
    """A value network with new weights, which sees pixels as the policy does.

    Args:
        policy: The frozen agent.
        settings: Of a dual agent, of which only the value network is trained.
        scale: Multiplies rewards while it learns. Its values are given back without it.
    """

    def __init__(self, policy: Agent, settings: TrainSettings, scale: float) -> None:
        agent = model.new_agent(settings, policy.env)
        self.scale, self.learner = scale, Learner(agent.network, settings, values_only=True)
        params = {**agent.params, "statistics": policy.params["statistics"]}
        self.start = self.learner.init(params, jax.random.key(settings.seed))

    def values(self, state: LearnerState, observations: np.ndarray) -> np.ndarray:  # [B, K]
        return np.asarray(self.learner.values(state.params, observations[None])[0]) / self.scale


class _State(NamedTuple):
    critics: dict[str, LearnerState]
    steps: int = 0
    games: Mapping[str, np.ndarray] = {}


def fit(
    policy: Agent,
    critics: Mapping[str, Critic],
    settings: TrainSettings,
    folder: Path,
    *,
    progress: bool = False,
) -> dict[str, LearnerState]:
    """Play `settings.steps` steps, training every critic on each rollout. It resumes."""
    assert policy.value_meaning
    to_rewards = policy.value_meaning.transform
    first = _State({name: critic.start for name, critic in critics.items()})
    run = Run(folder, first, free_field="games")
    with open_games(policy.env, settings.num_envs, Execution()) as games:
        collector = Collector(policy, games, settings, Execution())
        if not collector.restore(run.state.games):
            collector.warm_up(run.state.steps)

        @jax.default_matmul_precision("highest")
        def advance(state: _State, steps: int) -> Advanced:
            played = collector.collect()
            last = np.concatenate([group.observations for group in games])
            seen = jax.device_put(np.concatenate([played.observations, last[None]]))
            played = played._replace(observations=seen[:-1])
            rate, learned, scalars = settings.learning_rate * (1 - steps / settings.steps), {}, {}
            for name, critic in critics.items():
                old = state.critics[name]
                rollout = played._replace(
                    rewards=(critic.scale * to_rewards(played.rewards)).astype(np.float32),
                    values=critic.learner.values(old.params, seen),
                )
                learned[name], metrics = critic.learner.update(old, jax.device_put(rollout), rate)
                scalars[f"Loss/{name}"] = metrics["Loss/value"]
            steps += settings.batch_size
            return Advanced(_State(learned, steps, collector.save()), steps, scalars)

        options: Any = {"label": f"Fitting values, seed {settings.seed}", "progress": progress}
        return run.train(advance, step=run.state.steps, total=settings.steps, **options).critics
