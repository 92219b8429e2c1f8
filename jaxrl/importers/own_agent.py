"""`FILE.py:FUNCTION` as a checkpoint: an agent that the user's own code builds."""

import dataclasses
import inspect
from pathlib import Path

from jaxrl import own_code
from jaxrl.agents.agent import Agent
from jaxrl.errors import InputError, require
from jaxrl.importers.given import Given


def import_agent(reference: str, given: Given) -> Agent:
    """Call the function. It is given the `game` or `env` if it has a parameter of that name."""
    with own_code.imported(reference, example="make_agent") as make:
        parameters, keywords = inspect.signature(make).parameters, {}
        for name, value in (("game", given.game), ("env", given.env)):
            if name in parameters and value is not None:
                keywords[name] = value
            elif name in parameters:
                optional = parameters[name].default is not inspect.Parameter.empty
                noun = "a game" if name == "game" else "an environment"
                require(optional, f"{reference} takes {noun}; name one with --{name}")
        agent = make(**keywords)
    if not isinstance(agent, Agent):
        raise InputError(f"{reference} returned a {type(agent).__name__}, not a jaxrl.Agent")
    file, function = own_code.split_reference(reference)
    path = Path(file).expanduser().resolve()
    name = path.stem if agent.name == "agent" else agent.name
    return dataclasses.replace(agent, name=name, source=f"{path}{function}")
