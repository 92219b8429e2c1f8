"""`FILE.py:FUNCTION`: an agent built by the user's own code, which they have asked us to run."""

import dataclasses
import importlib.util
import re
import sys
import traceback
from pathlib import Path

import cloudpickle

from jaxrl.agents.agent import Agent
from jaxrl.settings import require

_REFERENCE = re.compile(r"(.+\.py)(?::(\w*))?")


def is_reference(name: str) -> bool:
    return bool(_REFERENCE.fullmatch(name))


def import_agent(reference: str) -> Agent:
    match = _REFERENCE.fullmatch(reference)
    assert match is not None
    path, function = Path(match[1]).expanduser().resolve(), match[2]
    require(path.is_file(), f"{match[1]} does not exist")
    require(function, f"name the function that builds the agent, as in {match[1]}:make_agent")
    spec = importlib.util.spec_from_file_location(f"jaxrl_user_{path.stem.replace('.', '_')}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # It may import its neighbours, here and in workers.
    try:
        spec.loader.exec_module(module)
        make = getattr(module, function, None)
        agent = make() if callable(make) else None
    except Exception as error:  # Their code may fail in any way.
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{reference} failed{where}: {type(error).__name__}: {error}") from error
    require(callable(make), f"{match[1]} has no function {function}")
    if not isinstance(agent, Agent):
        raise ValueError(f"{reference} returned a {type(agent).__name__}, not a jaxrl.Agent")
    cloudpickle.register_pickle_by_value(module)  # Workers cannot import it by this name.
    return dataclasses.replace(agent, name=path.stem) if agent.name == "agent" else agent
