"""One run: train a method, save its checkpoints, and measure it. Finished stages are kept."""

import dataclasses
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.checkpoint import read_checkpoint, save_agent
from jaxrl.evaluation.plan import plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.settings import to_plain
from jaxrl.studies.imitation.config import (
    METHODS,
    PLAYED_VIEWS,
    PRESETS,
    VIEWS,
    Arm,
    Config,
    check_runs,
    choice,
)
from jaxrl.studies.imitation.dataset import Dataset
from jaxrl.studies.imitation.methods import Learner
from jaxrl.studies.imitation.probing import accuracy, probe
from jaxrl.training.driver import STATE_NAME

FORMAT = 1
SUMMARY, CHECKPOINT, _TRAINING = "summary.json", "agent.safetensors", "training.json"


@dataclasses.dataclass(frozen=True)
class Bench:
    """What the runs of one command have in common."""

    dataset: Dataset
    config: Config
    play_on: str  # clean, confounded, both, or same as in training.
    samples: int
    engine: Engine
    progress: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "play_on", choice("view", self.play_on, PLAYED_VIEWS))
        self.dataset.split(self.config.held_out)

    def settings(self, **more: Any) -> dict[str, Any]:
        """What must not change when an output folder is resumed."""
        return {"format": FORMAT, **more, "dataset": self.dataset.identity, **vars(self.config)}

    def run(self, arm: Arm, seed: int, output: Path, autoencoders: Path) -> dict[str, Any]:
        """Do whatever `output` lacks, and give its summary."""
        described = {"method": arm.method, "trained_on": arm.view, "seed": seed}
        with files.claim_folder(output, self.settings(**described)) as folder:
            if not all((folder / name).exists() for name in (CHECKPOINT, _TRAINING)):
                self._learn(arm, seed, folder, autoencoders)
            agent, training = read_checkpoint(folder / CHECKPOINT), folder / _TRAINING
            record = files.read_json(training)
            files.check_format(record.get("format"), FORMAT, training)
            held_out = self.dataset.split(self.config.held_out)[1]
            views = {"same": [arm.view], "both": VIEWS}.get(self.play_on, [self.play_on])
            played = {}
            for view in views:
                player = self._seeing(agent, view)
                played[view] = {
                    "accuracy": accuracy(player, self.dataset, held_out),
                    **self.score(player, seed, folder / f"played-{view}"),
                }
            summary = {
                "format": FORMAT,
                "game": self.dataset.game,
                **described,
                "repeat_rate": self.dataset.repeat_rate,
                "probe": probe(agent, self.dataset, held_out),
                "played": played,
                "training": record.get("stages"),
            }
            files.write_json(folder / SUMMARY, summary)
        return to_plain(summary)

    def score(self, agent: Agent, seed: int, folder: Path) -> dict[str, Any]:
        """Play under the expert's rules, and store an ordinary result."""
        rules = self.dataset.protocol
        settings = EvaluationSettings.of(samples=self.samples, seed=seed, protocol=rules)
        plan = plan_evaluation(agent, settings, output=folder)
        with evaluated(plan, self.engine, folder, progress=self.progress) as result:
            kept = {name: result.summary[name] for name in ("mean", "ci95", "warnings")}
            kept["warnings"] = [*self.dataset.warnings, *kept["warnings"]]
            return {**kept, "scores": result.scores.tolist()}

    def _learn(self, arm: Arm, seed: int, folder: Path, autoencoders: Path) -> None:
        agent, stages = Learner(
            dataset=self.dataset,
            config=self.config,
            arm=arm,
            seed=seed,
            folder=folder,
            autoencoders=autoencoders,
            engine=self.engine,
            progress=self.progress,
        ).learn()
        (other,) = set(VIEWS) - {arm.view}
        save_agent(self._seeing(agent, other), folder / f"plays-{other}.safetensors")
        files.write_json(folder / _TRAINING, {"format": FORMAT, "stages": stages})
        save_agent(agent, folder / CHECKPOINT)
        (folder / STATE_NAME).unlink(missing_ok=True)

    def _seeing(self, agent: Agent, view: str) -> Agent:
        recipe = self.dataset.recipe(self.config.stack, view)
        name = agent.name if recipe == agent.recipe else f"{agent.name}-plays-{view}"
        return dataclasses.replace(agent, recipe=recipe, name=name)  # type: ignore[call-arg]


def train(
    dataset: Dataset,
    output: files.PathLike,
    *,
    method: str = "bc",
    train_on: str = "confounded",
    play_on: str = "same",
    config: Config = PRESETS["cpu"],
    seed: int = 1,
    samples: int = 20,
    workers: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Clone the expert by one method, then score and probe the clone. Calling again resumes.

    Args:
        dataset: From `load_dataset`.
        output: The run's folder.
        method: One of `METHODS`.
        train_on: `clean` frames, or `confounded` ones, which show the previous action.
        play_on: What to score on: `clean`, `confounded`, `both`, or the `same` as in training.
        config: One of `PRESETS`, perhaps changed with `dataclasses.replace`.
        seed: Decides the training and the episodes.
        samples: Episodes to score a run on.
        workers: Cores to play them on. The default is all of them.
        progress: Show progress on standard error.

    Returns:
        The contents of the run's `summary.json`.
    """
    arm = Arm(choice("method", method, METHODS), choice("view", train_on, VIEWS))
    check_runs([seed], samples)
    folder = Path(output).expanduser()
    with Engine(Execution(workers=workers)) as engine:
        bench = Bench(dataset, config, play_on, samples, engine, progress)
        return bench.run(arm, seed, folder, folder)
