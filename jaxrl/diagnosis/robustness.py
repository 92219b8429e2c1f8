"""The score under other rules, on the same episodes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from jaxrl import stats
from jaxrl.data.diagnosis_summary import RobustnessRow
from jaxrl.data.result import Result
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.significance import holm, p_positive
from jaxrl.diagnosis.variants import Variant, play_variants
from jaxrl.envs import Box
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.progress import Progress

LEVEL = 0.025  # The chance that any rule which changes nothing is called clearly lower.
_EPSILONS = (0.0, 0.05, 0.2)
_NOISES, _DELAYS = (0.0, 0.05, 0.2), (0, 1, 2)  # In each input's standard deviations, and steps.


class Played(NamedTuple):
    rule: str
    value: float
    scores: np.ndarray
    truncated: int = 0
    own: bool = False


def _values(plan: Plan) -> dict[str, Sequence[float]]:
    """For each rule, the agent's own value, and then the others to try."""
    env, own = plan.setup.env, plan.setup.epsilon
    values = dict(env.variations())
    if not isinstance(env.actions, Box) or env.actions.is_bounded:
        values["epsilon"] = [own, *(epsilon for epsilon in _EPSILONS if epsilon != own)]
    if env.family != "atari":
        if np.dtype(env.observation.dtype).kind == "f":
            values["sensor_noise"] = _NOISES
        values["delay"] = _DELAYS
    return values


def variations(plan: Plan) -> Iterator[tuple[str, float]]:
    """Each rule and value to try, apart from the agent's own."""
    return ((rule, value) for rule, values in _values(plan).items() for value in values[1:])


def measure_robustness(
    result: Result, plan: Plan, player: Brancher, *, samples: int, progress: bool
) -> list[RobustnessRow]:
    """One row for each rule and value."""

    def of_result(rule: str, value: float, played: Result) -> Played:
        cut = sum(bool(row.truncated) for row in played.parts.scores.episodes[:samples])
        return Played(rule, value, played.scores[:samples], cut, own=played is result)

    sensed, rows = _with_worse_sensors(plan, player, samples), []
    with Progress("other rules", len([*variations(plan)]), show=progress) as bar:
        for rule, (own, *others) in _values(plan).items():
            rows.append(of_result(rule, own, result))
            for value in others:
                bar.update(sum(not row.own for row in rows), f"{rule} {value:g}")
                if (rule, value) in sensed:
                    rows.append(sensed[rule, value])
                    continue
                folder = result.folder / "robustness" / f"{rule}-{value}"
                varied = _varied(plan, rule, value, samples)
                with evaluated(varied, player.engine, folder, progress=False) as played:
                    rows.append(of_result(rule, value, played))
    distinct = np.array(plan.episodes_to_play(range(samples)))
    return describe(rows, result.scores[:samples], distinct)


def describe(
    rows: Sequence[Played], own_scores: np.ndarray, distinct: Any = ...
) -> list[RobustnessRow]:
    """With Holm's correction for the number of rules. The test uses the `distinct` episodes."""
    others = [row for row in rows if not row.own]
    lower = iter(holm([p_positive((own_scores - row.scores)[distinct]) for row in others], LEVEL))
    described = []
    for rule, value, scores, truncated, own in rows:
        score, paired = stats.sample_mean(scores), stats.sample_mean(scores - own_scores)
        row = RobustnessRow(
            rule=rule,
            value=value,
            own=own,
            scores=scores.tolist(),
            mean=score.mean,
            ci95=score.ci95 if np.ptp(scores) else None,
            difference=paired.mean,
            difference_ci95=paired.ci95 if np.ptp(scores - own_scores) else None,
            truncated=truncated,
        )
        described.append(row if own else msgspec.structs.replace(row, lower=next(lower)))
    return described


def _varied(plan: Plan, rule: str, value: float, samples: int) -> Plan:
    is_epsilon = rule == "epsilon"
    settings = EvaluationSettings(
        samples=samples,
        seed=plan.setup.seed,
        values=plan.setup.value_meaning is not None,  # The network is compiled for that.
        backend=plan.backend,
        precision=plan.setup.precision,
        epsilon=value if is_epsilon else None,
        env_options={} if is_epsilon else {rule: value},
    )
    return plan_evaluation(plan.agent, settings)


def _with_worse_sensors(
    plan: Plan, player: Brancher, samples: int
) -> dict[tuple[str, float], Played]:
    """These change what the agent sees, and no setting of the environment, so none is stored."""
    values, tasks = _values(plan), [*map(plan.task, range(samples))]
    variants = {
        ("delay", steps): Variant(delay=int(steps)) for steps in values.get("delay", ())[1:]
    }
    if "sensor_noise" in values:

        def watch(batch: Any, lanes: np.ndarray, tasks: Any) -> tuple[dict[str, np.ndarray], int]:
            return {"seen": batch.lanes.observations[lanes]}, 0

        (records,) = play_variants(player, [(Variant(), tasks)], watch=lambda: watch)
        spread = np.concatenate([record.watched["seen"] for record in records]).std(axis=0)
        variants |= {("sensor_noise", size): Variant(noise=size * spread) for size in _NOISES[1:]}
    played = play_variants(player, [(variant, tasks) for variant in variants.values()])
    return {
        key: Played(*key, np.array([e.score for e, _ in job]), sum(e.truncated for e, _ in job))
        for key, job in zip(variants, played, strict=True)
    }
