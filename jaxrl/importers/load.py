"""Whatever a user names as CHECKPOINT, as an `Agent`. Files are recognised by content."""

import contextlib
import dataclasses
import itertools
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from jaxrl import agents, files, own_code
from jaxrl.agents.agent import Agent
from jaxrl.agents.checkpoint import read_checkpoint
from jaxrl.agents.networks.uniform import Uniform
from jaxrl.atari.games import resolve_game
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import RECIPES
from jaxrl.envs import Box
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.naming import EnvName
from jaxrl.errors import InputError, require
from jaxrl.importers import (
    cleanrl,
    flax_file,
    hub,
    onnx_file,
    own_agent,
    sb3_file,
    templates,
    torch_agents,
    torch_file,
)
from jaxrl.importers.foreign import UnknownNetwork
from jaxrl.importers.given import Given

_LEAST_BARE_COUNT = 10_000  # A smaller number with no word beside it may be a seed.
_BUNDLED = Path(agents.__file__).parent / "bundled"
# Within a run folder: the first pattern that matches wins, and then the highest number.
_IN_RUN_FOLDERS = (
    *("agent.safetensors", "checkpoint*.safetensors", "*.safetensors"),
    *("checkpoint-*-params.pt*", "model.*.tar"),
    *("*-v[0-9].zip", "best_model.zip", "*_steps.zip", "*.cleanrl_model", "*.zip"),
    *("*.onnx", "*.pt", "*.pth"),
)


def bundled_agents() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.safetensors"))}


def load_agent(
    path: files.PathLike,
    game: str | None = None,
    *,
    env: EnvName | None = None,
    env_options: Mapping[str, Any] | None = None,
    protocol: Protocol | str | None = None,
    outputs: str | None = None,
    action_map: Sequence[int | str] | None = None,
    life_clears_carry: bool | None = None,
    temperature: float | None = None,
    epsilon: float | None = None,
    value_units: Mapping[str, Any] | None = None,
    statistics: files.PathLike | None = None,
) -> Agent:
    """Load an agent. No code is run from any file but a `FILE.py`.

    Each setting is needed only where the source leaves it open, and otherwise overrides it.

    Args:
        path: A checkpoint file, a run folder, `hf://OWNER/REPO`, `FILE.py:FUNCTION`, a bundled
            agent such as `demo-pong`, or `random`.
        game: An Atari game.
        env: Any environment, as `jaxrl.envs.env_spec` takes it, such as `Hopper-v5`.
        env_options: Its settings, such as `{"g": 9.81}`, or on Atari `{"frame_skip": 4}`.
        protocol: Atari's rules: a `Protocol` or its name.
        outputs: What the network returns: `logits`, `q`, `probabilities`, `action` or `gaussian`.
        action_map: The action that each of its outputs stands for, by name or number.
        life_clears_carry: Whether a recurrent network's memory is cleared at each lost life.
        temperature: 0 is greedy, and 1 samples from the policy.
        epsilon: The chance of a uniformly random action.
        value_units: Fields of its `ValueMeaning`, such as `{"gamma": 0.999}`.
        statistics: The file that Stable-Baselines3's `VecNormalize` saved, if it is not beside
            the model, or `none`.

    Returns:
        The agent. Its `notes` say what was read, and `assumed` what no file said.

    Example:
        >>> import jaxrl
        >>> jaxrl.load_agent("demo-pong").game
        'pong'
    """
    require(game is None or env is None, "--game and --env both name the environment; give one")
    if game is not None and not re.search(r"-v\d+$|:", game):
        resolve_game(game)  # A misspelt game is refused as one, and not as a Gymnasium id.
    given = Given(
        env=env if game is None else game,
        env_options={**({} if protocol is None else {"protocol": protocol}), **(env_options or {})},
        outputs=outputs,
        action_map=action_map,
        life_clears_carry=life_clears_carry,
        temperature=temperature,
        epsilon=epsilon,
        value_units=value_units or {},
        statistics=None if statistics is None else Path(statistics).expanduser(),
    )
    agent = given.applied_to(_load(str(path), given))
    try:
        agent.check()
    except ValueError as error:
        raise InputError(f"cannot load {path}: {error}") from error
    as_loaded = given.is_only_an_environment and not own_code.is_reference(str(path))
    object.__setattr__(agent, "as_loaded", as_loaded)  # Any `replace` would clear it.
    return agent


def _load(name: str, given: Given) -> Agent:
    if name == "random":
        return _random_agent(given)
    if name.startswith(hub.PREFIX):
        download = hub.download(name, _IN_RUN_FOLDERS)
        file = find_checkpoint(download.path)
        return dataclasses.replace(_read(file, given), source=download.address(file))
    if own_code.is_reference(name):
        return own_agent.import_agent(name, given)
    if name in bundled_agents():
        return dataclasses.replace(read_checkpoint(bundled_agents()[name]), name=name, source=None)
    file = find_checkpoint(Path(name).expanduser())
    return dataclasses.replace(_read(file, given), source=str(file.absolute()))


def _random_agent(given: Given) -> Agent:
    require(given.env, "the random agent needs --game or --env, such as --game Pong")
    env = given.env_for(AtariSpec(recipe=RECIPES["ram"]) if given.game else None)
    network, epsilon = Uniform(env.actions.size), 0.0
    if isinstance(env.actions, Box):
        require(env.actions.is_bounded, f"{env.id} has unbounded actions, so none are uniform")
        epsilon = 1.0
    return Agent(
        network=network, params={}, name="random", env=env, temperature=1.0, epsilon=epsilon
    )


def find_checkpoint(path: Path) -> Path:
    """`path` itself, or a run folder's latest checkpoint."""
    require(
        path.exists(),
        f"{path} does not exist; CHECKPOINT is a file, a run folder, hf://OWNER/REPO, "
        "FILE.py:FUNCTION, or one of " + ", ".join([*bundled_agents(), "random"]),
    )
    if not path.is_dir():
        return path
    for pattern in _IN_RUN_FOLDERS:
        if found := [file for file in path.glob(pattern) if not file.name.startswith(".")]:
            return _latest(found)
    raise InputError(
        f"{path} is a folder with no checkpoint in it that jaxrl knows; if it holds an agent, "
        f"name its file, or, {templates.OWN_CODE}"
    )


def _latest(checkpoints: list[Path]) -> Path:
    """Checkpoints of one run differ only in a count of their progress, and a seed is not one."""
    if len(checkpoints) == 1:
        return checkpoints[0]
    names = [re.split(r"(\d+)", file.name) for file in checkpoints]  # Numbers are at odd places.
    columns = itertools.zip_longest(*names)
    place, *others = [n for n, column in enumerate(columns) if len(set(column)) > 1]
    if not others and place % 2 and _counts_progress(names, place):
        return max(zip(checkpoints, names, strict=True), key=lambda pair: int(pair[1][place]))[0]
    first, *_, last = sorted(checkpoints)
    raise InputError(
        f"{first.parent} holds several agents, such as {first.name} and {last.name}; name one "
        "file, or score them all with jaxrl sweep"
    )


def _counts_progress(names: list[list[str]], place: int) -> bool:
    before, after = names[0][place - 1].lower(), names[0][place + 1].lower()
    if re.search(r"(seed|run|trial|(?<![a-z])[sv])[\W_]*$", before):
        return False
    words = r"step|frame|epoch|iter|update|episode|checkpoint|ckpt"
    if re.match(rf"[\W_]*({words})|[km](?![a-z])|\.tar", after) or re.search(rf"({words})", before):
        return True
    return max(int(name[place]) for name in names) >= _LEAST_BARE_COUNT


def _read(path: Path, given: Given) -> Agent:
    require(path.is_file(), f"{path} is not a regular file")
    with path.open("rb") as file:
        start = file.read(9)
    require(start, f"{path} is empty")
    if start[4:] == b"\0\0\0\0{":  # A safetensors file: its header's length, then JSON.
        _refuse_bare_weights(path, given)
        return read_checkpoint(path)
    try:
        # Damage can overflow a cast or garble a pickled string. It is refused, so it need not warn.
        quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
        with quiet, np.errstate(all="ignore"):
            if onnx_file.is_onnx(start):
                require(path.stat().st_size <= torch_file.MAX_BYTES, torch_file.TOO_LARGE)
                return onnx_file.import_agent(path, given)
            return _import(torch_file.read_unpacked(path), path, given)
    except ValueError as error:
        refusal = InputError(f"cannot load {path}: {error}")
        refusal.__notes__ = getattr(error, "__notes__", [])
        raise refusal from None


def _refuse_bare_weights(path: Path, given: Given) -> None:
    """Other tools' safetensors files hold weights, and nothing about what to do with them."""
    with contextlib.suppress(safetensors.SafetensorError):  # `read_checkpoint` reports damage.
        with safetensors.safe_open(path, "numpy") as file:
            if "jaxrl" in (file.metadata() or {}):
                return
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        cause = f"cannot load {path}: it is a safetensors file, but not a jaxrl checkpoint"
        weights = f"safetensors.torch.load_file({str(path)!r})"
        raise templates.for_torch(cause, shapes, path, given, weights)


def _import(data: bytes, path: Path, given: Given) -> Agent:
    require(not data.startswith(b"version https://git-lfs"), "it is a Git LFS pointer; pull it")
    if torch_file.is_torch(data):
        return torch_agents.import_agent(torch_file.TorchFile(data), path, given)
    if data.startswith(b"PK"):
        members = torch_file.open_zip(data)
        if sb3_file.recognises(members):
            from jaxrl.importers import sb3  # It needs YAML, which is slow to import.

            return sb3.import_agent(sb3_file.Sb3File(members), path, given)
        cause = "it is a zip archive, but not a Stable-Baselines3 model"
        cause = "it is of Stable Baselines 2, not 3" if "parameter_list" in members else cause
        raise InputError(f"{cause}; {templates.OWN_CODE}")
    if flax_file.is_flax(data):
        return _import_flax(flax_file.read_flax(data), path, given)
    raise InputError(f"it is not a checkpoint of a kind that jaxrl knows; {templates.OWN_CODE}")


def _import_flax(content: dict[str, Any], path: Path, given: Given) -> Agent:
    try:
        return cleanrl.import_flax(content, path, given)
    except UnknownNetwork as error:
        shapes = {name: array.shape for name, array in cleanrl.flatten(content)}
        raise templates.for_flax(error, shapes, path, given) from None
