"""The score under other rules, on the same episodes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxrl import stats
from jaxrl.data.result import Result
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.progress import Progress
from jaxrl.rollout.engine import Engine
from jaxrl.settings import to_plain

_EPSILONS = (0.0, 0.05, 0.2)


def _values(plan: Plan) -> dict[str, Sequence[float]]:
    """For each rule, the agent's own value, and then the others to try."""
    own = plan.setup.epsilon
    return {**plan.setup.env.variations(), "epsilon": [own, *(e for e in _EPSILONS if e != own)]}


def variations(plan: Plan) -> Iterator[tuple[str, float]]:
    """Each rule and value to try, apart from the agent's own."""
    return ((rule, value) for rule, values in _values(plan).items() for value in values[1:])


def measure_robustness(
    result: Result, plan: Plan, engine: Engine, *, samples: int, progress: bool
) -> list[dict[str, Any]]:
    """One row for each rule and value. Each is an ordinary result under `robustness/`."""
    wanted, own_scores = list(variations(plan)), result.scores[:samples]
    rows: list[dict[str, Any]] = []

    def describe(rule: str, value: float, played: Result) -> dict[str, Any]:
        scores = played.scores[:samples]
        score, paired = stats.sample_mean(scores), stats.paired_comparison(scores, own_scores)
        return {
            "rule": rule,
            "value": value,
            "own": played is result,
            "scores": scores.tolist(),
            "mean": score.mean,
            "ci95": score.ci95 if np.ptp(scores) else None,
            "difference": paired.difference.value,
            "difference_ci95": paired.difference.ci95 if np.ptp(scores - own_scores) else None,
            "truncated": sum(row["truncated"] for row in played.summary["episodes"][:samples]),
        }

    with Progress("other rules", len(wanted), show=progress) as bar:
        for done, (rule, value) in enumerate(wanted):
            bar.update(done, f"{rule} {value}")
            if not any(row["rule"] == rule for row in rows):
                rows.append(describe(rule, _values(plan)[rule][0], result))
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
            varied = plan_evaluation(plan.agent, settings)
            folder = result.folder / "robustness" / f"{rule}-{value}"
            with evaluated(varied, engine, folder, progress=False) as played:
                rows.append(describe(rule, value, played))
    return to_plain(rows)
