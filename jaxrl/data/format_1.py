"""Format 1 of checkpoints, results and training runs, which knew no environment but Atari."""

from typing import Any

_ATARI_KEYS = ("game", "rom_sha256", "protocol", "recipe", "input_shape")


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's header or a folder's settings, as format 2 has them. Nothing is rewritten."""
    if stored.get("format") != 1 or "game" not in stored:
        return stored
    env: dict[str, Any] = {"family": "atari", "id": stored["game"] or ""}
    if stored.get("input_shape") is not None:
        observation = {"shape": stored["input_shape"], "dtype": "uint8"}
        env |= {"family": "unnamed", "observation": observation}
    else:
        env |= {"recipe": stored.get("recipe")}
        if isinstance(protocol := stored.get("protocol"), dict):
            # Episodes were played as their folder says. An agent has no stake in wrong scores.
            is_agent = "network" in stored
            corrected = is_agent or protocol.get("correct_score_wraps", False)
            env["protocol"] = protocol | {"correct_score_wraps": corrected}
        elif protocol is not None:
            env["protocol"] = protocol  # It is refused as it is checked.
    fingerprint = {"fingerprint": stored["rom_sha256"]} if "rom_sha256" in stored else {}
    kept = {name: value for name, value in stored.items() if name not in _ATARI_KEYS}
    return kept | {"format": 2, "env": env} | fingerprint


def as_checksummed(chosen: dict[str, Any], fingerprint: str) -> dict[str, Any]:
    """A result's settings that are not at their defaults, as format 1's episodes checksum them."""
    env = chosen["env"]
    protocol = dict(env.get("protocol", {}))
    if protocol.pop("correct_score_wraps", True):  # Its default was false.
        protocol["correct_score_wraps"] = 1.0
    kept = {name: value for name, value in chosen.items() if name not in ("env", "fingerprint")}
    atari = {"game": env.get("id"), "protocol": protocol, "recipe": env.get("recipe")}
    return kept | atari | {"rom_sha256": fingerprint}
