"""Evaluation during Stable-Baselines3's `learn`."""

import math
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from jaxrl.agents.agent import Agent
from jaxrl.audit.run import audit_values
from jaxrl.data.result import Result
from jaxrl.errors import require
from jaxrl.evaluation.run import evaluate_agent


class EvalCallback(BaseCallback):
    """Scores the model on whole games, in raw points, and measures the bias of its values.

    It logs `eval/mean_reward`, `eval/mean_ep_length` and, for a model that predicts values,
    `eval/value_bias` and `eval/explained_variance`. Every evaluation plays the same seeds. Its
    `result` is the latest one, and its `best_mean_reward` the highest so far.

    Args:
        eval_freq: Evaluate after this many calls of the environments' `step`.
        n_eval_episodes: Episodes in each evaluation.
        best_model_save_path: A folder for `best_model.zip`, with any `vecnormalize.pkl`.
        **settings: Any other settings of `jaxrl.evaluate_agent`, such as `protocol`.

    Example:
        >>> callback = EvalCallback(eval_freq=25_000, best_model_save_path="runs/best")
    """

    def __init__(
        self,
        *,
        eval_freq: int = 10_000,
        n_eval_episodes: int = 16,
        best_model_save_path: str | Path | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        require(eval_freq >= 1, f"eval_freq must be at least 1, got {eval_freq}")
        require("output" not in settings, "a folder holds one set of weights, so give no output")
        self.eval_freq, self.best_model_save_path = eval_freq, best_model_save_path
        self.best_mean_reward = -math.inf
        self.result: Result | None = None
        self._settings: dict[str, Any] = {"samples": n_eval_episodes} | settings

    def _on_training_start(self) -> None:
        Agent.from_sb3(self.model)  # A model that cannot be played is refused before it trains.

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq:
            return True
        agent = Agent.from_sb3(self.model)  # Anew, since the scale of its rewards may have moved.
        if agent.value_meaning is None:
            self.result = evaluate_agent(agent, **self._settings)
        else:
            audit = audit_values(agent, **self._settings)
            self.result, row = audit.result, audit.summary["rows"][0]
            for name, key in (("value_bias", "bias"), ("explained_variance",) * 2):
                if row[key] is not None:
                    self.logger.record(f"eval/{name}", row[key])
        self.logger.record("eval/mean_reward", self.result.mean)
        self.logger.record("eval/mean_ep_length", float(self.result.lengths.mean()))
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
        if self.result.mean > self.best_mean_reward:
            self.best_mean_reward = self.result.mean
            if self.best_model_save_path is not None:
                self._save(Path(self.best_model_save_path))
        return True

    def _save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        savers = {
            "best_model.zip": self.model,
            "vecnormalize.pkl": self.model.get_vec_normalize_env(),
        }
        for name, saver in savers.items():
            if saver is not None:
                saver.save(folder / f"{name}.part")  # The last best outlives a failed write.
                (folder / f"{name}.part").replace(folder / name)
