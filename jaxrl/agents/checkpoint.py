"""Our checkpoint: one `.safetensors` file whose header describes the whole agent."""

import dataclasses
import importlib
import json
import pkgutil
import typing
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from jaxrl import files
from jaxrl.agents import networks
from jaxrl.agents.actions import Bounds
from jaxrl.agents.agent import Agent
from jaxrl.agents.prediction import Outputs
from jaxrl.data import format_1
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import EnvSpec
from jaxrl.errors import InputError, require
from jaxrl.settings import from_plain, to_plain

FORMAT = 2
_KEY = "jaxrl"
_MAX_DEPTH = 32
_TENSOR_TYPES = ("F16", "BF16", "F32", "F64", "BOOL", "U8", "I8", "I16", "I32", "U32", "I64")
_PREFIX = networks.__name__ + "."


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Description:
    """The fields of `Agent` that are plain settings."""

    name: str
    env: EnvSpec
    channels_last: bool = False
    divide_by: float | None = None
    needs_keys: bool = False
    life_clears_carry: bool = False
    outputs: Outputs | None = None
    action_map: tuple[int | str, ...] | None = None
    temperature: float
    epsilon: float
    bounds: Bounds = "clip"
    value_meaning: ValueMeaning | None
    notes: tuple[str, ...]
    assumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def save_agent(agent: Agent, path: files.PathLike) -> None:
    """Write an agent to one `.safetensors` file, which `load_agent` reads.

    Args:
        agent: Its network must be one of `jaxrl.agents.networks`, since a checkpoint holds no code.
        path: The file. It is replaced whole or not at all.
    """
    described = {f.name: getattr(agent, f.name) for f in dataclasses.fields(_Description)}
    header = to_plain({"format": FORMAT, "network": _describe(agent.network), **described})
    require(
        not (agent.recipe and agent.recipe.preprocess),
        "a checkpoint holds no code, so it cannot hold a recipe made from a function",
    )
    agent.check()
    flat = traverse_util.flatten_dict(agent.params, sep="/")
    arrays = {name: np.array(leaf, order="C") for name, leaf in flat.items()}
    with files.atomic_path(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}))


def read_checkpoint(path: files.PathLike) -> Agent:
    try:
        with safetensors.safe_open(Path(path), "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            require(text, "it is a safetensors file, but not a jaxrl checkpoint")
            flat = {name: _tensor(file, name) for name in file.keys()}  # noqa: SIM118
        for name in flat:
            parts = name.split("/")
            groups = ("/".join(parts[:end]) for end in range(1, len(parts)))
            require(
                len(parts) <= _MAX_DEPTH and flat.keys().isdisjoint(groups),
                f"its weights {name[:100]} are wrongly nested",
            )
        header = json.loads(text or "")
        require(isinstance(header, dict), "its header is not an object")
        files.check_format(header.get("format"), FORMAT, "it")
        header = format_1.upgraded(header)
        del header["format"]
        network = _build(header.pop("network", None))
        params = traverse_util.unflatten_dict(flat, sep="/")
        return Agent(network=network, params=params, **vars(from_plain(_Description, header)))
    except (safetensors.SafetensorError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot read the checkpoint {path}: {error}") from None


def _tensor(file: Any, name: str) -> np.ndarray:
    kind = file.get_slice(name).get_dtype()
    require(kind in _TENSOR_TYPES, f"its weights {name[:100]} are of the unsupported type {kind}")
    return file.get_tensor(name)


def _fields(cls: type) -> dict[str, Any]:
    """A Flax module's own fields and their types."""
    hints = typing.get_type_hints(cls, localns={"Module": nn.Module, "Scope": Any})
    return {
        f.name: hints[f.name] for f in dataclasses.fields(cls) if f.name not in networks.FLAX_FIELDS
    }


def _describe(module: nn.Module) -> dict[str, Any]:
    cls = type(module)
    require(
        cls.__module__.startswith(_PREFIX),
        f"a checkpoint holds no code, so it cannot hold {networks.title(module)}; "
        "evaluate your own network as FILE.py:FUNCTION",
    )
    fields = {name: getattr(module, name) for name in _fields(cls)}
    return {
        "class": f"{cls.__module__.removeprefix(_PREFIX)}.{cls.__name__}",
        "fields": {k: _describe(v) if isinstance(v, nn.Module) else v for k, v in fields.items()},
    }


def _build(description: Any) -> nn.Module:
    """Build a described module. Only classes defined in our own package can be named."""
    require(
        isinstance(description, dict) and isinstance(description.get("fields"), dict),
        "it does not describe a network",
    )
    file, _, name = str(description.get("class")).partition(".")
    ours = file in {module.name for module in pkgutil.iter_modules(networks.__path__)}
    cls = getattr(importlib.import_module(_PREFIX + file), name, None) if ours else None
    if not (isinstance(cls, type) and cls.__module__ == _PREFIX + file):
        raise InputError(f"unknown network {description.get('class')!r}; upgrade jaxrl")
    require(issubclass(cls, nn.Module), f"{name} is not a network")
    types, fields = _fields(cls), {}
    for field, value in description["fields"].items():
        require(field in types, f"{name} has no setting {field!r}; upgrade jaxrl")
        nested = isinstance(value, dict)
        fields[field] = _build(value) if nested else from_plain(types[field], value)
    return cls(**fields)
