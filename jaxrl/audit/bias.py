"""One figure for how far a result's value predictions are from the truth."""

from typing import Any

from jaxrl.audit.compare import against_realised, lead_row
from jaxrl.audit.targets import has_trained_heads, list_targets
from jaxrl.audit.truth import earliest_cut
from jaxrl.data.audit_summary import Row
from jaxrl.data.result import Result


def value_bias(result: Result) -> dict[str, Any] | None:
    """The mean of predicted less true value, from the result's multiverse or its realised returns.

    The prediction is what the agent learns from, or else its longest truncated head. Nothing is
    played.

    Returns:
        `bias` in training units, its `ci95` over episodes, which may be None, and the means of
        `predicted` and `true`. None if the result holds nothing that its values can be judged by.
    """
    audit = result.parts.additions.audit
    is_grown = audit and audit.method == "multiverse"
    row = audit.rows[lead_row(audit.rows)] if audit and is_grown else _realised(result)
    if row is None or row.bias is None:
        return None
    return {"bias": row.bias, "ci95": row.bias_ci95, "predicted": row.predicted, "true": row.true}


def _realised(result: Result) -> Row | None:
    setup, agent, meaning = result.setup, result.parts.played.agent, result.setup.value_meaning
    if meaning is None or ("value" in meaning.untrained and not has_trained_heads(meaning)):
        return None
    is_other_policy = agent.learned_temperature not in (None, setup.temperature) or setup.epsilon
    audit = result.parts.additions.audit
    if is_other_policy or meaning.entropy_bonus or (audit and not audit.units.known):
        return None
    target = list_targets(meaning, "last", (), spreads=False)[-1]
    cut = earliest_cut(result.parts.scores.episodes, meaning)
    return against_realised([target], meaning, result.episodes, result.lengths.sum(), cut).rows[0]
