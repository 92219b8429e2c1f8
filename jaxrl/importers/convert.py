"""Saving any agent that we can load in our own format."""

from pathlib import Path

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.checkpoint import save_agent
from jaxrl.errors import require

_SUFFIX = ".safetensors"


def save_converted(agent: Agent, output: files.PathLike | None, *, overwrite: bool) -> Path:
    """The new file. `output` may be a folder, and is by default the current one."""
    path = Path(output or ".").expanduser()
    if path.is_dir() or str(output).endswith("/"):
        path /= Path(agent.source or agent.name).stem + _SUFFIX
    elif path.suffix != _SUFFIX:
        path = path.with_name(path.name + _SUFFIX)
    if path.exists():
        same = agent.source and Path(agent.source).resolve() == path.resolve()
        require(not same, f"{path} is the checkpoint itself; choose another OUTPUT")
        require(overwrite, f"{path} already exists; add --overwrite to replace it")
    save_agent(agent, path)
    return path
