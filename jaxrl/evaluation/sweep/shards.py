"""A shard is some episodes of one cell. It holds all that a player needs, and no path."""

import dataclasses
import math
import typing
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode
    from jaxrl.evaluation.plan import Plan

# A shard that fills a player's lanes several times wastes little on its last, emptier batches.
_MOST_FILLS = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Shard:
    plan: "Plan"
    indices: tuple[int, ...]
    attempt: int = 1


class Delivery(NamedTuple):
    shard: Shard
    episodes: Sequence["Episode"]
    last: bool  # Nothing more will come of this shard.
    error: Exception | None = None  # An InputError would happen again; another might not.


class Pool(typing.Protocol):
    """Plays shards, somewhere."""

    @property
    def players(self) -> int:
        """How many shards can be played at once, just now."""

    def submit(self, shard: Shard) -> None: ...

    def receive(self) -> Delivery | None:
        """The next delivery, or None if there was none for a second or so."""

    def close(self) -> None: ...


def shard_size(missing: int, *, remaining: int, total: int, players: int, lanes: int = 32) -> int:
    """How many of a cell's `missing` episodes to deal next, of the sweep's `remaining` ones.

    Shards shrink towards the end of the sweep, so that the players finish together.
    """
    smallest = min(lanes // 2, math.ceil(total / players))
    size = min(max(remaining // (2 * players), smallest, 1), _MOST_FILLS * lanes)
    return math.ceil(missing / math.ceil(missing / size))
