"""`FILE.py:FUNCTION` as a checkpoint: an agent that the user's own code builds."""

import dataclasses
import inspect
from pathlib import Path

from jaxrl import own_code
from jaxrl.agents.agent import Agent
from jaxrl.errors import InputError, require


def import_agent(reference: str, game: str | None = None) -> Agent:
    """Call the function. It is given `game` if it has a parameter of that name."""
    with own_code.imported(reference, example="make_agent") as make:
        wanted = inspect.signature(make).parameters.get("game")
        require(
            game or wanted is None or wanted.default is not wanted.empty,
            f"{reference} takes a game; name one with --game",
        )
        agent = make(game=game) if wanted and game else make()
    if not isinstance(agent, Agent):
        raise InputError(f"{reference} returned a {type(agent).__name__}, not a jaxrl.Agent")
    file, function = own_code.split_reference(reference)
    path = Path(file).expanduser().resolve()
    name = path.stem if agent.name == "agent" else agent.name
    return dataclasses.replace(agent, name=name, source=f"{path}{function}")
