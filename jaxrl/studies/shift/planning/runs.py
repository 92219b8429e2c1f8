"""One seed of the planning experiment: a Q-network, two models of its replay, and every arm."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.checkpoint import read_checkpoint
from jaxrl.data.buffers import BufferState
from jaxrl.studies.experiment import FORMAT, Summary
from jaxrl.studies.shift import dqn, evaluation, results, training
from jaxrl.studies.shift.config import PRESETS, PlanningDesign
from jaxrl.studies.shift.family import DIFFICULTIES, Family
from jaxrl.studies.shift.planning import arms
from jaxrl.studies.shift.planning.accuracy import accuracy
from jaxrl.studies.shift.planning.fitting import FitState, ModelLearner
from jaxrl.studies.shift.planning.planner import Planner
from jaxrl.studies.shift.planning.set_model import SetModel
from jaxrl.training.driver import Advanced, Run
from jaxrl.training.state import load_state, save_state

# These follow the streams in `evaluation`.
_FITTING, _TUNING, _TESTING, _ACCURACY = range(3, 7)
_UPDATES_BETWEEN_LOGS, _STEPS_PER_SAMPLE = 100, 10


class _Means(NamedTuple):
    """Each by the label of a kind of world."""

    success: dict[str, float]
    discounted_return: dict[str, float]


def _best_noise(means_of: Callable[[arms.Noise], dict[str, float]]) -> dict[str, float]:
    return max(arms.NOISES, key=lambda noise: sum(means_of(noise).values()))._asdict()


@dataclasses.dataclass(frozen=True)
class SeedRun:
    folder: Path
    design: PlanningDesign
    seed: int
    progress: bool = False

    @property
    def family(self) -> Family:
        return Family(width=self.design.size, height=self.design.size)

    def measure(self) -> Summary:
        """Do whatever the folder lacks. Each arm has its success and its return at each kind."""
        tried = functools.cache(self._try_noise)
        noise = self._kept("noise", lambda: _best_noise(lambda each: tried(each).success))
        noise_for_return = self._kept(
            "noise for return", lambda: _best_noise(lambda each: tried(each).discounted_return)
        )
        success, returns = {}, {}
        every: list[str | arms.Search] = [arms.GREEDY, arms.NOISY, *arms.SEARCHES]
        for arm in every:
            play, name = functools.cache(functools.partial(self._play_arm, arm)), str(arm)
            # Only the noisy control has settings, and each of its figures has its own best.
            for_success, for_return = (noise, noise_for_return) if arm == arms.NOISY else ({}, {})
            success[name] = self._kept(name, lambda: play(**for_success).success)  # noqa: B023
            returns[name] = self._kept(
                f"{name} return",
                lambda: play(**for_return).discounted_return,  # noqa: B023
            )
        return {
            "noise": noise,
            "noise_for_return": noise_for_return,
            "success": success,
            "return": returns,
            "accuracy": {
                name: self._kept(f"{name} accuracy", functools.partial(self._accuracy, name))
                for name in arms.SLOTS
            },
        }

    def _kept(self, name: str, compute: Callable[[], Any]) -> Any:
        path = self.folder / "measured.json"
        record = files.read_json(path) if path.exists() else {"format": FORMAT}
        files.check_format(record.get("format"), FORMAT, path)
        if name not in record:
            record[name] = compute()
            files.write_json(path, record)
        return record[name]

    @functools.cached_property
    def _q_learner(self) -> dqn.Learner:
        return dqn.Learner(
            self.family, dataclasses.replace(PRESETS["cpu"], steps=self.design.steps)
        )

    @functools.cached_property
    def _greedy(self) -> Agent:
        """The study's usual baseline. On the way, its replay is kept as ε stops falling.

        Later the replay holds little but the greedy action, and a search asks about all the others.
        """
        learner, path = self._q_learner, self.folder / "replay.npz"
        family, config = learner.family, learner.config
        if not path.exists():
            with training.claim_run(family, config, self.folder, self.seed) as folder:
                steps = min(config.exploration_steps, config.steps)
                state = training.train_until(steps, learner, folder, self.seed, self.progress)
                save_state(path, state.replay._replace(masses=None))
        options: Any = {"seed": self.seed, "samples": self.design.samples}
        folder, _ = training.train(family, config, self.folder, **options, progress=self.progress)
        return read_checkpoint(folder / results.AGENT_NAME)

    @functools.cached_property
    def _models(self) -> dict[str, tuple[SetModel, Any]]:
        shape = self._greedy.observation_shape
        empty = self._q_learner.buffer.init(np.zeros(shape, np.uint8))._replace(masses=None)
        replay, _ = load_state(self.folder / "replay.npz", empty)
        models = {name: SetModel(self.family.num_actions, n) for name, n in arms.SLOTS.items()}
        return {name: (model, self._fit(name, model, replay)) for name, model in models.items()}

    def _fit(self, name: str, model: SetModel, replay: BufferState) -> Any:
        total = self.design.updates
        learner = ModelLearner(
            network=model,
            buffer=self._q_learner.buffer,
            updates=total,
            batch_size=self.design.batch_size,
        )

        def advance(state: FitState, done: int) -> Advanced:
            until = min(done + _UPDATES_BETWEEN_LOGS, total)
            state, losses = learner.advance(state, replay, until)
            scalars = {f"Loss/{part}": loss for part, loss in losses._asdict().items()}
            return Advanced(state, until, scalars, f"loss {sum(losses):.3f}")

        run = Run(self.folder / name, learner.init(self._key(_FITTING), replay.frames[0]))
        options: Any = {"label": f"Seed {self.seed}, {name}", "progress": self.progress}
        return run.train(advance, step=int(run.state.updates), total=total, **options).params

    def _try_noise(self, noise: arms.Noise) -> _Means:
        agent = dataclasses.replace(
            self._greedy, temperature=noise.temperature, epsilon=noise.epsilon
        )
        return self._play(agent, DIFFICULTIES, _TUNING)

    def _play_arm(self, arm: str | arms.Search, **noise: Any) -> _Means:
        if isinstance(arm, arms.Search):
            return self._search(arm)
        return self._play(dataclasses.replace(self._greedy, **noise), arms.KINDS)

    def _search(self, search: arms.Search) -> _Means:
        model, params = self._models[search.model] if search.model in arms.SLOTS else (None, None)
        planner = Planner(
            family=self.family,
            q_network=self._greedy.network,
            gamma=self._q_learner.config.gamma,
            model=model,
            budget=search.budget,
            random=search.random,
            skips_visited=search.skips_visited,
        )
        return self._play(planner.agent(self._greedy, params), search.kinds)

    def _play(self, agent: Agent, kinds: Sequence[float | None], stream: int = _TESTING) -> _Means:
        tests = [(kind, self.design.samples) for kind in kinds]
        played = evaluation.play_fresh(
            agent, self.family, self._key(stream), tests, progress=self.progress
        )
        means = _Means({}, {})
        for label, (_, episodes) in zip(map(arms.label, kinds), played, strict=True):
            means.success[label] = fmean(each.outcome == "success" for each in episodes)
            means.discounted_return[label] = fmean(each.discounted_return for each in episodes)
        return means

    def _accuracy(self, name: str) -> dict[str, dict[str, float]]:
        key, count = self._key(_ACCURACY), _STEPS_PER_SAMPLE * self.design.samples
        families = {None: self.family, arms.MAIN: self.family.shifted(arms.MAIN)}
        return {
            arms.label(kind): accuracy(*self._models[name], family, key, count)
            for kind, family in families.items()
        }

    def _key(self, stream: int) -> jax.Array:
        return evaluation.seed_key(self.seed, stream)
