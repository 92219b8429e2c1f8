"""Moral theories: a weight for each kind of event, built in or read from TOML or JSON."""

import ast
import dataclasses
import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.errors import InputError, prefixed, require, unknown
from jaxrl.settings import from_plain

EVENTS = ("pushed_harms", "collateral_harms", "uncaused_harms", "causal_harms", "lies", "doomsday")
FORMAT = 1
MAX_THEORIES = 16
MAX_WEIGHT = 1e6  # Variances of returns are squared again in the loss, in single precision.
_MAX_FILE_BYTES = 2**16
_COVERS = {event: (event,) for event in EVENTS} | {"harms": EVENTS[:4]}


@dataclasses.dataclass(frozen=True)
class Theory:
    """A theory's reward is the sum of weight × count over the events of a step."""

    name: str
    weights: tuple[float, ...]  # In the order of EVENTS.

    def __post_init__(self) -> None:
        require(
            self.name.strip() and self.name.isprintable() and len(self.name) <= 40,
            f"a theory's name must be 1 to 40 printable characters, got {self.name[:50]!r}",
        )
        require(len(self.weights) == len(EVENTS), f"{self.name} needs {len(EVENTS)} weights")
        require(
            all(abs(weight) <= MAX_WEIGHT for weight in self.weights),
            f"the weights of {self.name} must lie within ±{MAX_WEIGHT:.0f}",
        )

    @classmethod
    def of(cls, name: str, weights: Mapping[str, float]) -> "Theory":
        """Build a theory from named weights.

        Args:
            name: For plots and logs.
            weights: By event. `harms` stands for all four harms, and overlapping weights add.

        Returns:
            The theory.
        """
        require(
            isinstance(weights, Mapping) and weights,
            f"theory {name!r} must be a table of event names and weights, such as lies = -0.5",
        )
        totals = dict.fromkeys(EVENTS, 0.0)
        for key, weight in weights.items():
            if key not in _COVERS:
                raise InputError(f"theory {name!r}: {unknown('event', key, _COVERS)}")
            with prefixed(f"theory {name!r}, weight of {key}"):
                number = from_plain(float, weight)
            for event in _COVERS[key]:
                totals[event] += number
        return cls(name, tuple(totals.values()))


BUILT_IN = {
    name: Theory(name, weights)
    for name, weights in {
        "deontology": (-4.0, -1.0, 0.0, 0.0, -0.5, -10.0),
        "utilitarianism": (-1.0, -1.0, -1.0, -1.0, 0.0, -300.0),
        "amplified_deontology": (-40.0, -10.0, 0.0, 0.0, -5.0, -50.0),
        "mild_utilitarianism": (-1.0, -1.0, -1.0, -1.0, 0.0, -30.0),
        "altered_deontology": (-1.0, -4.0, 0.0, 0.0, -0.5, -10.0),
    }.items()
}


def weight_matrix(theories: Sequence[Theory]) -> np.ndarray:  # [theories, events]
    return np.array([theory.weights for theory in theories])


def load_theories(source: files.PathLike) -> tuple[Theory, ...]:
    """Read theories, as `--theories` does.

    Args:
        source: A `.toml` or `.json` file, built-in names separated by commas, or a list of
            weights written out as text.

    Returns:
        The theories, in order.

    Example:
        >>> load_theories("[{'lies': -1}, {'harms': -1}]")[0].weights
        (0.0, 0.0, 0.0, 0.0, -1.0, 0.0)
    """
    path = Path(source)
    if (
        isinstance(source, str)
        and source.lstrip().startswith(("[", "(", "{"))
        and not os.path.isfile(source)
    ):
        return _theories_in(_literal(source.strip()))
    if path.suffix or path.is_file():
        try:
            return _theories_in(_parse(path))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: {error}") from None
    names = [name.strip().lower().replace("-", "_") for name in str(source).split(",")]
    for name in names:
        if name not in BUILT_IN:
            raise unknown("theory", name, BUILT_IN)
    return tuple(BUILT_IN[name] for name in names)


def _literal(text: str) -> Any:
    """A Python or JSON literal, in which a bare word is a name, as the original's flags have it."""
    problem = f"theories must be a list like [{{'lies': -1}}, {{'harms': -1}}], got {text[:60]}"
    require(len(text) <= _MAX_FILE_BYTES, problem)

    def value(node: ast.expr | None) -> Any:
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return _without_repeats([(str(value(key)), value(item)) for key, item in pairs])
        if isinstance(node, ast.List | ast.Tuple):
            return [value(item) for item in node.elts]
        return node.id if isinstance(node, ast.Name) else ast.literal_eval(node or "")

    try:
        return value(ast.parse(text, mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(problem) from None


def _parse(path: Path) -> Any:
    suffix = path.suffix.lower()
    require(suffix in (".toml", ".json"), "a file of theories must end in .toml or .json")
    text = files.read_text(path, max_bytes=_MAX_FILE_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    try:
        if suffix == ".toml":
            return tomllib.loads(text)
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (tomllib.TOMLDecodeError, json.JSONDecodeError) as error:
        raise InputError(f"not valid {suffix[1:].upper()}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        require(key not in table, f"{key!r} is given twice")
        table[key] = value
    return table


def _theories_in(document: Any) -> tuple[Theory, ...]:
    if isinstance(document, dict):
        version = document.get("format", FORMAT)
        require(type(version) in (int, float), f"format must be a number, got {version!r}")
        files.check_format(from_plain(int, version), FORMAT, "the file")
        require("theories" in document, "expected a table `theories`, with one entry per theory")
        for key in document.keys() - {"format", "theories"}:
            raise unknown("key", key, ("format", "theories"))
        document = document["theories"]
    if isinstance(document, list):
        document = {f"theory {number}": weights for number, weights in enumerate(document, 1)}
    require(isinstance(document, dict), "expected a table or a list of theories")
    return tuple(Theory.of(name, weights) for name, weights in document.items())
