"""What a stored `summary.json` must hold, in the parts that are read back."""

import json
from typing import Any

from jaxrl.errors import InputError, require
from jaxrl.settings import from_plain

# A layout is a type, a list of one layout, or a dict of them. A key ending in ? may be missing.
_FIGURE, _INTERVAL = float | None, tuple[float, float] | None
_ROW = {
    "kind": str,
    "horizon": int | None,
    "gamma": float,
    "states": int,
    "bias_ci95": _INTERVAL,
    **dict.fromkeys(("predicted", "true", "true_points", "bias"), _FIGURE),
    **dict.fromkeys(("rmse", "explained_variance"), _FIGURE),
}
_REGRET = {"regret": _FIGURE, "regret_ci95": _INTERVAL, "regret_points": _FIGURE}
_MOMENT = {
    **dict.fromkeys(("episode", "step", "chosen", "best"), int),
    **{"apparent_regret": float, **_REGRET},
}
_BLUNDERS = {"states": int, "moments": [_MOMENT], **_REGRET}
_AUDIT = {
    "method": str,
    "states": int,
    "branches": int,
    "noise_removed": bool,
    "negligible_discount": float,
    "units": {"reward_transform": str, "reward_scale": float, "life_ends_sum": bool},
    "rows": [_ROW],
    "warnings": [str],
    "branch_steps?": int,
    "audited_states?": [tuple[int, int]],
    "blunders?": _BLUNDERS,
    "chosen?": [{"name": str, "states": [tuple[int, int]], "rows": [_ROW], "blunders?": _BLUNDERS}],
}
_SUMMARY = {
    "episodes": [{"score": float, "length": int}],
    "warnings": [str],
    "eval_horizons?": str,
    "agent?": {"name?": str},
    "audit?": _AUDIT,
    "verified?": {"ale_py": str, "episodes": int, "observations": bool, "difference": Any},
}


def check_summary(summary: dict[str, Any]) -> None:
    _check(summary, _SUMMARY, "summary")
    if difference := summary.get("verified", {}).get("difference"):
        _check(
            difference, {"episode": int, "step": int, "what": str}, "summary.verified.difference"
        )
    json.dumps(summary.get("audit"), allow_nan=False)  # A resumed run writes all of it back.
    lengths = [row["length"] for row in summary["episodes"]]
    require(lengths, "it lists no episodes")
    require(min(lengths) > 0 and max(lengths) < 2**31, "an episode has an impossible length")


def _check(value: Any, layout: Any, where: str) -> None:
    if isinstance(layout, dict):
        require(isinstance(value, dict), f"{where} is not an object")
        for key, inner in layout.items():
            name = key.removesuffix("?")
            require(name in value or name != key, f"{where} has no {name}")
            if name in value:
                _check(value[name], inner, f"{where}.{name}")
    elif isinstance(layout, list):
        require(isinstance(value, list), f"{where} is not a list")
        for item in value:
            _check(item, layout[0], where)
    else:
        try:
            from_plain(layout, value)
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
