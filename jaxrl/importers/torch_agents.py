"""Which agent a torch file holds. Its weights decide, wherever in the file they are."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from jaxrl.agents.agent import Agent
from jaxrl.data.inert_pickle import Inert
from jaxrl.errors import require
from jaxrl.importers import a3c, acktr, cleanrl, cleanrl_control, foreign, templates, tvf
from jaxrl.importers.foreign import UnknownNetwork
from jaxrl.importers.given import Given
from jaxrl.importers.torch_file import MAX_TENSORS, TOO_MANY, TorchFile, is_tensor

_MAX_DEPTH, _MAX_ENTRIES = 3, 64  # Of the dicts and lists that wrap a state dict.
_NOT_THE_AGENT = ("optim", "target", "tgt", "scheduler")
_SETTINGS = ("args", "config", "cfg", "hparams", "hyper_parameters", "hyperparameters")

Keys = tuple[str | int, ...]


def import_agent(file: TorchFile, path: Path, given: Given) -> Agent:
    found = dict(_networks(file.content))
    require(found, "it is a torch file, but holds no state dict; save model.state_dict()")
    keys, state = next(iter(found.items()))
    place = "".join(f"[{key!r}]" for key in keys)
    if isinstance(state, Inert):
        if acktr.recognises(state):
            return _dated(acktr.import_agent(file, state, path, given), file, given)
        cause = (
            f"it is a torch file that holds a whole {state.name[:80]}, and jaxrl runs no code "
            "from a checkpoint"
        )
        scripted = state.name.startswith("__torch__")
        raise templates.for_whole_module(cause, path, given, place, scripted=scripted)
    require(
        not any("features_extractor." in str(n) or "mlp_extractor." in str(n) for n in state),
        "it is only the weights of a Stable-Baselines3 model; give the zip that model.save() wrote",
    )
    weights = file.state_dict(state)
    if tvf.recognises(weights):
        return tvf.import_agent(file, weights, path, given)
    try:
        if cleanrl_control.recognises(weights):
            others = [file.state_dict(each) for each in list(found.values())[1:]]
            return cleanrl_control.import_torch(weights, others, path, given)
        if len(found) > 1:
            places = " and ".join(str(each[-1])[:40] for each in found if each)
            raise UnknownNetwork(f"it holds several networks, under {places}")
        if a3c.recognises(weights):
            return a3c.import_agent(weights, path, given)
        if not cleanrl.recognises(weights):
            raise UnknownNetwork("it is a torch file of a network that jaxrl does not know")
        agent = cleanrl.import_torch(weights, _settings(file.content), path, given)
        with foreign.reading_a_network():
            agent.check()
    except UnknownNetwork as error:
        shapes = {name: array.shape for name, array in weights.items()}
        # Torch's safe loader refuses the objects, such as a Namespace, that often lie beside it.
        source = templates.torch_load(path, place, runs_code=_holds_objects(file.content))
        raise templates.for_torch(error, shapes, path, given, source) from None
    return _dated(agent, file, given)


def _dated(agent: Agent, file: TorchFile, given: Given) -> Agent:
    return foreign.from_atari_py_era(agent, given.game) if file.is_from_before_torch_1_6 else agent


def _entries(value: Any) -> Collection[tuple[Any, Any]]:
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    return value.items() if isinstance(value, dict) else ()


def _holds_objects(content: Any) -> bool:
    waiting, seen = [content], set[int]()
    while waiting:
        value = waiting.pop()
        if isinstance(value, Inert) and not is_tensor(value):
            return True
        if id(value) not in seen:  # A pickle may hold itself.
            seen.add(id(value))
            waiting += [inner for _, inner in _entries(value)]
    return False


def _networks(content: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Each state dict or whole module, with the keys that lead to it. Targets are left out."""
    if isinstance(content, Inert):
        is_module = isinstance(content.state, dict) and "_modules" in content.state
        if is_module or not (keys or is_tensor(content)):
            yield keys, content
        return
    size = len(content) if isinstance(content, dict | list | tuple) else 0
    require(keys or size <= MAX_TENSORS, TOO_MANY)
    if isinstance(content, dict) and any(
        "weight" in str(name) and is_tensor(value) for name, value in content.items()
    ):
        yield keys, content
    elif len(keys) < _MAX_DEPTH and size <= _MAX_ENTRIES:
        for key, value in _entries(content):
            if not any(word in str(key).lower() for word in _NOT_THE_AGENT):
                yield from _networks(value, (*keys, key))


def _settings(content: Any) -> dict[str, Any]:
    """The script's arguments, whether saved as a dict, a Namespace or a dataclass."""
    is_dict = isinstance(content, dict)
    for saved in map(content.get, _SETTINGS) if is_dict else content:
        saved = saved.state if isinstance(saved, Inert) else saved
        if isinstance(saved, dict) and (is_dict or "env_id" in saved):
            return saved
    return content if is_dict else {}
