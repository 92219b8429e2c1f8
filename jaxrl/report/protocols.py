"""Name the rules that scores were earned under, and list how they differ."""

import functools
import json
from collections.abc import Sequence
from typing import Any

from jaxrl.atari.protocol import nearest_protocol
from jaxrl.media.words import clean_name, listing
from jaxrl.report.runs import NOT_RECORDED, Run
from jaxrl.settings import as_text


def value_text(value: Any) -> str:
    return clean_name(as_text(value))


def protocol_name(protocol: dict[str, Any] | None) -> str:
    """The nearest named protocol, and any departures from it."""
    return NOT_RECORDED if protocol is None else _name(json.dumps(protocol))


@functools.lru_cache(maxsize=256)
def _name(encoded: str) -> str:
    protocol = json.loads(encoded)
    if "frame_skip" not in protocol:
        return protocol.get("name", "training episodes")
    name, changed = nearest_protocol(protocol)
    changes = ", ".join(f"{key} {value_text(protocol[key])}" for key in changed)
    return f"{name} ({changes})" if changes else name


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
