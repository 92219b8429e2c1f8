"""Name the rules that scores were earned under, and list how they differ."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any

from jaxrl.atari.protocol import Protocol, nearest_protocol
from jaxrl.media.words import clean_name, listing
from jaxrl.report.runs import NOT_RECORDED, Run
from jaxrl.settings import as_text

_TRAINING = "training episodes"
_RULES = [
    field.name
    for field in dataclasses.fields(Protocol)
    if field.name not in ("step_cap", "correct_score_wraps")
]


def value_text(value: Any) -> str:
    return clean_name(as_text(value))


def protocol_name(protocol: dict[str, Any] | None) -> str:
    """The nearest named protocol, and any departures from it."""
    return NOT_RECORDED if protocol is None else _name(json.dumps(protocol))


@functools.lru_cache(maxsize=256)
def _name(encoded: str) -> str:
    protocol = json.loads(encoded)
    if "frame_skip" not in protocol:
        words = (
            protocol.get("name"),
            protocol.get("id"),
            _TRAINING if "episodes" in protocol else "",
        )
        return ", ".join(filter(None, words))
    name, changed = nearest_protocol(protocol)
    changes = ", ".join(f"{key} {value_text(protocol[key])}" for key in changed)
    return f"{name} ({changes})" if changes else name


def differing_rules(first: dict[str, Any] | None, second: dict[str, Any] | None) -> list[str]:
    """The Atari rules in which two protocols differ, with `NOT_RECORDED` if any may.

    Logs seldom record the cap, so an unrecorded one is taken to be the same.
    """
    ours, theirs = (_in_frames(protocol or {}) for protocol in (first, second))
    pairs = {
        rule: (ours.get(rule, NOT_RECORDED), theirs.get(rule, NOT_RECORDED)) for rule in _RULES
    }
    differing = [rule for rule, (a, b) in pairs.items() if a != b and NOT_RECORDED not in (a, b)]
    if any(NOT_RECORDED in pair for rule, pair in pairs.items() if rule != "frame_cap"):
        return [*differing, NOT_RECORDED]
    return differing


def _in_frames(rules: dict[str, Any]) -> dict[str, Any]:
    """With both caps as one: 27,000 steps of four frames are 108,000 frames."""
    frames, steps, skip = (rules.get(key) for key in ("frame_cap", "step_cap", "frame_skip"))
    if isinstance(frames, int) and isinstance(steps, int) and isinstance(skip, int):
        return rules | {"frame_cap": min(frames, steps * skip)}
    return rules


def describe_protocols(runs: Sequence[Run]) -> tuple[list[dict], dict[str, dict[str, str]]]:
    """Each protocol with its agents and games; and, per rule that differs, each one's value."""
    found: dict[str, dict[str, Any]] = {}
    for run in runs:
        name = protocol_name(run.protocol)
        entry = found.setdefault(name, {"name": name, "rules": run.protocol, "agents": {}})
        entry["agents"].setdefault(run.agent, {})[run.game] = None
    for entry in found.values():
        entry["agents"] = {agent: list(games) for agent, games in entry["agents"].items()}

    known = {
        name: {"episodes": "evaluation"} | entry["rules"]
        for name, entry in found.items()
        if entry["rules"] is not None
    }
    differences = {}
    for rule in dict.fromkeys(rule for rules in known.values() for rule in rules if rule != "name"):
        values = {name: value_text(rules.get(rule, NOT_RECORDED)) for name, rules in known.items()}
        if len(set(values.values()) - {NOT_RECORDED}) > 1:
            differences[rule] = values
    return list(found.values()), differences


def protocol_warnings(protocols: list[dict], differences: dict[str, dict[str, str]]) -> list[str]:
    if len(protocols) == 1:
        return []
    users = [f"{entry['name']} for {listing(entry['agents'], 3)}" for entry in protocols]
    rules = [
        f"{rule} ({' or '.join(dict.fromkeys(v for v in values.values() if v != NOT_RECORDED))})"
        for rule, values in differences.items()
    ]
    warnings = [
        f"The scores were not all earned under one known protocol: {'; '.join(users)}. "
        + (f"They differ in {', '.join(rules)}." if rules else "They may not be comparable.")
    ]
    for agent in dict.fromkeys(agent for entry in protocols for agent in entry["agents"]):
        own = [
            f"{entry['name']} on {listing(entry['agents'][agent], 3)}"
            for entry in protocols
            if agent in entry["agents"]
        ]
        if len(own) > 1:
            warnings.append(f"The aggregates of {agent} mix protocols: {'; '.join(own)}.")
    return warnings
