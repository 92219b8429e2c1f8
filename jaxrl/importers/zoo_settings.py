"""Read rl-zoo's `args.yml` and `config.yml`, whose Python tags are never imported or called."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

import yaml

from jaxrl.errors import InputError, require
from jaxrl.files import PathLike, read_text

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 2**16, 20_000, 32
_STANDARD = "tag:yaml.org,2002:"
_PYTHON = _STANDARD + "python/"
_PLAIN = {_STANDARD + kind for kind in ("null", "bool", "int", "float")}


@dataclasses.dataclass(frozen=True)
class ZooSettings:
    args: dict[str, Any]  # The command line: algo, env, seed, ...
    config: dict[str, Any]  # The hyperparameters, with the command line's overrides applied.
    env_kwargs: dict[str, Any]
    folder: Path | None = None  # Where they lie, with any statistics.
    title: str = "rl-zoo's settings"

    @property
    def env_id(self) -> str | None:
        return str(self.args["env"]) if "env" in self.args else None

    @property
    def frame_stack(self) -> int:
        stacker = self.vector_wrappers.get("VecFrameStack", {})
        depth = self.config.get("frame_stack") or stacker.get("n_stack") or 1
        require(isinstance(depth, int), f"its frame_stack is {str(depth)[:40]!r}")
        return depth

    def normalises(self, part: str) -> bool:
        """`part` is `norm_obs` or `norm_reward`. The setting may be Python source for a dict."""
        normalize = self.config.get("normalize")
        return bool(normalize) and not re.search(rf"{part}\W+False", str(normalize))

    @property
    def planned_steps(self) -> int | None:
        """How long training was meant to last. The command line says -1 to leave it alone."""
        for steps in (self.args.get("n_timesteps"), self.config.get("n_timesteps")):
            if isinstance(steps, int | float) and 0 < steps < 1e18:
                return int(steps)
        return None

    @property
    def wrappers(self) -> dict[str, dict[str, Any]]:
        """The keyword arguments of each environment wrapper, by its class name."""
        return _by_class_name(self.config.get("env_wrapper"))

    @property
    def vector_wrappers(self) -> dict[str, dict[str, Any]]:
        """The same, for the wrappers around the vector environment."""
        return _by_class_name(self.config.get("vec_env_wrapper"))


def _by_class_name(listed: Any) -> dict[str, dict[str, Any]]:
    found = {}
    for entry in listed if isinstance(listed, list) else [listed] if listed else []:
        for name, options in (entry if isinstance(entry, dict) else {str(entry): {}}).items():
            require(
                options is None or isinstance(options, dict),
                f"the arguments of its wrapper {name[:100]} are not names with their values",
            )
            found[name.rpartition(".")[2]] = _mapping(options)
    return found


def find_settings(folder: PathLike) -> ZooSettings | None:
    """The settings of the run in `folder`: in `<EnvId>/` below it, or beside the model (Hub)."""
    folder = Path(folder)
    homes = [folder] if (folder / "args.yml").is_file() else []
    # A folder of runs also has `*/args.yml`, but those name no environment like their folder.
    homes = homes or [
        path.parent
        for path in sorted(folder.glob("*/args.yml"))
        if path.is_file() and _is_named_after_its_environment(path)
    ]
    if not homes:
        return None
    require(len(homes) == 1, f"{folder} holds the settings of {len(homes)} environments")
    args, config, saved_kwargs = (
        read_yaml(path) if path.is_file() else {}
        for path in (homes[0] / f"{name}.yml" for name in ("args", "config", "env_kwargs"))
    )
    config |= _mapping(args.get("hyperparams"))
    env_kwargs = (
        saved_kwargs | _mapping(config.get("env_kwargs")) | _mapping(args.get("env_kwargs"))
    )
    return ZooSettings(args, config, env_kwargs, homes[0])


def _is_named_after_its_environment(path: Path) -> bool:
    return str(read_yaml(path).get("env")).replace("/", "-") == path.parent.name


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def read_yaml(path: PathLike) -> dict[str, Any]:
    """Plain dicts, lists and scalars. A class, function or object becomes its dotted name."""
    try:
        root = yaml.compose(read_text(path, max_bytes=MAX_BYTES), yaml.SafeLoader)
        value = None if root is None else _Builder().build(root, 0)
        require(value is None or isinstance(value, dict), "it does not list names and values")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"{path} is not a readable rl-zoo settings file: {cause}") from None
    return value or {}


class _Builder:
    """Counts values as it expands aliases, so that a small file cannot become a huge one."""

    def __init__(self) -> None:
        self._values = self._characters = 0
        self._scalars = yaml.constructor.SafeConstructor()

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        self._characters += len(node.tag) + len(node.value)
        require(
            self._values <= MAX_VALUES and self._characters <= 32 * MAX_BYTES,
            "its aliases expand to too many values",
        )
        require(depth <= MAX_DEPTH, "it is nested too deeply")
        kind, _, name = node.tag.removeprefix(_PYTHON).partition(":")
        if node.tag.startswith(_PYTHON) and name == "collections.OrderedDict":
            return self._ordered_dict(self._contents(node, depth))
        if node.tag.startswith(_PYTHON) and kind not in ("tuple", "list", "dict", "str"):
            return name or kind
        return self._contents(node, depth)

    def _contents(self, node: yaml.Node, depth: int) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {str(self.build(k, depth + 1)): self.build(v, depth + 1) for k, v in node.value}
        if node.tag not in _PLAIN:
            return node.value
        try:
            value = self._scalars.construct_object(node)
            finite = value is None or math.isfinite(value)
        except (ValueError, LookupError, OverflowError):
            raise InputError(f"{node.value[:40]!r} does not fit its tag") from None
        return value if finite else node.value  # JSON has no NaN or infinity.

    @staticmethod
    def _ordered_dict(arguments: Any) -> dict[str, Any]:
        if isinstance(arguments, dict):  # Written in pickle's longer form.
            return _mapping(arguments.get("dictitems"))
        pairs = arguments[0] if arguments else []
        require(
            isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs),
            "an OrderedDict does not hold pairs",
        )
        return {str(key): value for key, value in pairs}
