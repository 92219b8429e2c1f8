"""What the importers of other tools' agents share."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.encoders import Nature
from jaxrl.agents.networks.recurrent import Lstm
from jaxrl.atari.cartridges import cartridge
from jaxrl.atari.games import ACTION_NAMES, NamedGame, UnclearGame, atari_py_warnings, game_in_path
from jaxrl.data.meaning import ValueMeaning
from jaxrl.errors import InputError, require
from jaxrl.importers.layers import Layer, width
from jaxrl.settings import from_plain


class UnknownNetwork(InputError):
    """The weights are not those of a network that we can build, so the user's own code must."""


@contextlib.contextmanager
def reading_a_network() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnknownNetwork(str(error)) from None


@dataclasses.dataclass
class Findings:
    """What an importer has to say, as the fields of `Agent` with these names."""

    notes: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def note(self, *sentences: str) -> None:
        self.notes += sentences

    def assume(self, sentence: str) -> None:
        self.assumed += (sentence,)


class Weights(dict[str, np.ndarray]):
    """A state dict that notices which tensors were read. Ignoring a layer would be silent error."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        super().__init__(tensors)
        self._read: set[str] = set()

    def __getitem__(self, name: str) -> np.ndarray:
        self._read.add(name)
        return super().__getitem__(name)

    def refuse_unread(self, *, ignore: tuple[str, ...] = ()) -> None:
        extra = [name for name in self if name not in self._read and not name.startswith(ignore)]
        listed = ", ".join(name[:60] for name in extra[:3])
        require(not extra, f"its network has weights that jaxrl does not know: {listed}")


def nature_encoder(layers: Mapping[str, Layer]) -> Nature:
    """The encoder that these parameters are of."""
    first, second, third = (width(layers[f"conv{n}"]) for n in (1, 2, 3))
    return Nature(width(layers["dense"]), (first, second, third))


def lstm_memory(layers: Mapping[str, Layer]) -> Lstm:
    """The memory that these parameters are of."""
    return Lstm(width(layers["gates0"]) // 4, len(layers))


def widths(layers: list[Layer]) -> tuple[int, ...]:
    return tuple(map(width, layers))


def with_unknown_scale(meaning: ValueMeaning) -> ValueMeaning:
    """For a trainer that scaled rewards by a factor which was not saved."""
    return dataclasses.replace(meaning, assumed=(*meaning.assumed, "reward_scale"))


def numbered(name: str, layers: list[Layer]) -> dict[str, Layer]:
    return {f"{name}{number}": layer for number, layer in enumerate(layers)}


def read_setting(settings: Mapping[str, Any], name: str, default: Any) -> Any:
    """A stored setting, which must be of the same type as its default."""
    try:
        return from_plain(type(default), settings.get(name, default))
    except ValueError as error:
        raise InputError(f"its setting {name}: {str(error)[:100]}") from None


def guess_game(path: Path, given: str | None) -> tuple[NamedGame | None, tuple[str, ...]]:
    """The game of a file that does not store one, and a note that says where it came from.

    `given` is the game that the user named, if any, which settles any doubt.
    """
    try:
        named = game_in_path(path)
    except UnclearGame:
        if given is None:
            raise
        named = None
    return named, (f"The game, {named.game}, is from the file's path.",) if named else ()


def from_atari_py_era(agent: Agent, given_game: str | None) -> Agent:
    """The agent, with a warning if its game had another ROM when it was trained."""
    warnings = atari_py_warnings(given_game or agent.game, "This checkpoint")
    return dataclasses.replace(agent, warnings=tuple(dict.fromkeys(agent.warnings + warnings)))


def needs_all_actions(num_actions: int, game: str | None) -> bool:
    """Whether only the full action set can explain a network's number of actions."""
    if game is None or num_actions != len(ACTION_NAMES):
        return False
    return len(cartridge(game).minimal_actions) < num_actions
