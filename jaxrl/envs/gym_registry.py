"""Gymnasium's ids: which one a name means, and what to install to play it."""

import contextlib
import dataclasses
import importlib
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import load_env_creator

from jaxrl.envs.options import require_extra
from jaxrl.errors import InputError, unknown

_OWN = "gymnasium.envs."
# Gymnasium's folders that need an extra of the same name, and the module that each imports.
SIMULATORS = {"mujoco": "mujoco", "box2d": "Box2D"}
_BROKEN = ("Pusher-v4",)  # It refuses MuJoCo 3.


class Found(NamedTuple):
    id: str
    retired_id: str  # The one that was asked for, if it no longer exists.


def find(name: str) -> Found:
    """The id that a user means. `MODULE:ID` imports the module first, as in Gymnasium."""
    module, _, name = name.rpartition(":")
    if module:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                importlib.import_module(module)
        except Exception as error:
            raise InputError(f"importing {module} failed: {error}") from error
    playable = [entry for entry in gymnasium.registry.values() if _is_playable(entry)]
    if any(entry.id == name for entry in playable):
        return Found(name, "")
    parts = re.fullmatch(r"(.*?)(?:-v(\d{1,9}))?", name.lower(), flags=re.DOTALL)
    assert parts is not None
    namesakes = [entry for entry in playable if re.sub(r"-v\d+$", "", entry.id.lower()) == parts[1]]
    namesakes.sort(key=lambda entry: entry.version or 0)
    if namesakes and parts[2] is None:
        return Found(namesakes[-1].id, "")
    for entry in namesakes:
        if entry.version == int(parts[2]):
            return Found(entry.id, "")
        if _is_own(entry) and (entry.version or 0) > int(parts[2]):
            return Found(entry.id, f"{entry.name}-v{parts[2]}")
    from jaxrl.atari.games import games

    hint = str(unknown("environment", name, [*(entry.id for entry in playable), *games()]))
    raise InputError(
        f"{hint.partition('; choose from')[0]}{'' if hint.endswith('?') else '.'} For another "
        "package's environment write MODULE:ID, and for your own FILE.py:FUNCTION"
    )


def registered(env_id: str) -> Any:
    """Gymnasium's entry for an id, which may come from a file. So no module is imported for it."""
    entry = gymnasium.registry.get(env_id)
    if entry is None or not _is_playable(entry):
        raise InputError(
            f"{env_id} is not registered with Gymnasium; name it with its package, as in "
            f"--env MODULE:{env_id}"
        )
    _require_simulator(entry)
    return entry


@contextlib.contextmanager
def registering(entry: Any) -> Iterator[None]:
    """In the block, the id means this entry. It may be unknown here, or registered anew since."""
    if entry is None:
        yield
        return
    other, gymnasium.registry[entry.id] = gymnasium.registry.get(entry.id), entry
    try:
        yield
    finally:
        if other is None:
            del gymnasium.registry[entry.id]
        else:
            gymnasium.registry[entry.id] = other


def make(entry: Any) -> gymnasium.Env:
    with contextlib.ExitStack() as stack:
        if str(entry.entry_point).startswith(f"{_OWN}mujoco") and "xml_file" not in entry.kwargs:
            from jaxrl.envs.mujoco_model import no_warnings

            stack.enter_context(no_warnings())
        return gymnasium.make(entry, disable_env_checker=True)


def portable_entry(env: gymnasium.Env) -> Any:
    """The entry that made `env`, if one did, for a process that has not registered it."""
    made_as = env.unwrapped.spec
    entry = gymnasium.registry.get(made_as.id) if made_as else None
    if entry is None or _is_own(entry):
        return entry
    return dataclasses.replace(entry, entry_point=creator(entry))


def creator(entry: Any) -> Any:
    """The class or function behind an entry."""
    _require_simulator(entry)
    point = entry.entry_point
    return point if callable(point) else load_env_creator(point)


def _require_simulator(entry: Any) -> None:
    package = str(entry.entry_point).removeprefix(_OWN).partition(".")[0]
    if _is_own(entry) and package in SIMULATORS:
        require_extra(package, SIMULATORS[package], entry.id)


def _is_own(entry: Any) -> bool:
    return str(entry.entry_point).startswith(_OWN)


def _is_playable(entry: Any) -> bool:
    """Gymnasium keeps retired ids, to raise an error. `GymV2...` import what an option names."""
    is_stub = getattr(entry.entry_point, "__module__", "") == "gymnasium.envs"
    return not (is_stub or entry.id in _BROKEN or entry.id.startswith("GymV2"))
