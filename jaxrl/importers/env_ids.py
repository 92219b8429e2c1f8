"""Which environment a file was trained in, from its path and the files beside it."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.atari.games import is_game, names_in_path
from jaxrl.envs import EnvSpec, env_spec
from jaxrl.errors import InputError, require
from jaxrl.importers.foreign import Findings
from jaxrl.importers.given import Given

_MAX_HEADER_BYTES, _MAX_CARD_BYTES = 2**16, 2**20
_IN_A_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*-v\d+")
_PLAIN_ID = re.compile(r"([\w-]+/)?[\w-]+")


def monitor_files(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.glob("*monitor.csv")))


def ids_nearby(folder: Path) -> Iterator[tuple[str, str]]:
    """Each id in a monitor file's header or a Hub model card's tags, with that file's name."""
    for path in monitor_files(folder):
        with path.open("rb") as file:
            # The header is JSON, but no longer once a spreadsheet has saved it.
            if stored := re.search(rb'env_id"+: *"+([\w/:-]+)', file.read(_MAX_HEADER_BYTES)):
                yield stored[1].decode(), path.name
    if (card := folder / "README.md").is_file():
        with contextlib.suppress(InputError):
            text = files.read_text(card, max_bytes=_MAX_CARD_BYTES)
            metadata = text.partition("\n---")[0] if text.startswith("---") else ""
            yield from ((tag, card.name) for tag in re.findall(r"(?m)^ *- (\S+-v\d+)$", metadata))


def gymnasium_id(path: Path, given: Given, findings: Findings) -> str | None:
    """The id of one of Gymnasium's registered environments, from the nearest place to name one."""
    name, *folders = names_in_path(path)
    places = [
        [(found, "the file's name") for found in _IN_A_NAME.findall(name)],
        list(ids_nearby(path.parent)),
        *([(found, "the file's path") for found in _IN_A_NAME.findall(f)] for f in folders),
    ]
    for place in places:
        if any(is_game(found) for found, _ in place):
            return None
        known = {found: source for found, source in place if _is_registered(found)}
        if len(known) > 1:
            require(given.env, f"it could be of {' or '.join(known)}; say which with --env")
            return None
        for found, source in known.items():
            findings.note(f"Its environment, {found}, is from {source}.")
            return found
    return None


def _is_registered(env_id: str) -> bool:
    from jaxrl.envs import gym_registry  # Gymnasium is slow to import.

    with contextlib.suppress(InputError):
        return bool(_PLAIN_ID.fullmatch(env_id) and gym_registry.find(env_id))
    return False


def spec_to_play(own_id: str | None, given: Given, options: dict[str, Any]) -> EnvSpec:
    """The environment that the user named, or else the file's, with `options` and the user's."""
    if isinstance(given.env, EnvSpec):
        return given.env_for(None)
    if given.env is not None:
        return env_spec(given.env, **{**options, **given.env_options})
    if own_id is None:
        raise InputError("nothing names its environment; give it, as in --env CartPole-v1")
    # A name with a colon would import a module or run a file, which only a user may ask for.
    require(_PLAIN_ID.fullmatch(own_id), f"its environment is {own_id[:100]}; name it with --env")
    try:
        return env_spec(own_id, **{**options, **given.env_options})
    except InputError as error:
        raise InputError(f"{error}. To play it in another environment, give --env") from None


def environment_of(path: Path, stored_id: str | None, given: Given, findings: Findings) -> EnvSpec:
    """Where an agent plays that had no wrappers, and does not play Atari."""
    own_id = stored_id or gymnasium_id(path, given, findings)
    require(not given.is_atari, "it is no Atari agent; name its environment with --env")
    env = spec_to_play(own_id, given, {})
    findings.note(*moved(own_id, env))
    return env


def moved(own_id: str | None, env: EnvSpec) -> tuple[str, ...]:
    """A note, if the user chose another environment than the agent's own."""
    ids = (env.id.lower(), getattr(env, "retired_id", "").lower())
    if own_id is None or own_id.lower() in ids:
        return ()
    return (f"It was made for {own_id}, and plays {env.id} here.",)
