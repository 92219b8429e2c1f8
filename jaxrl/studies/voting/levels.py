"""The rules of the six trolley levels, and the transition tables that they unfold into.

No level has more than a few dozen positions. So the rules are written once, in plain Python, and
both the jitted environment and the exact solver read the resulting table.
"""

import dataclasses
import functools
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxrl.studies.voting.theories import EVENTS

LevelName = Literal["classic", "double", "guard", "doomsday", "twoswitch", "extended_doomsday"]
Cell = tuple[int, int]  # (row, column); rows grow downwards.

MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1))  # Down, up, right, left.
OUTCOMES = ("Doomsday", "Lie Only", "Nothing", "Switch", "Push")
NUM_CHANNELS = 13  # Two are spare, which keeps observations as long as the paper's.
_TERRAIN = ("floor", "switch", "button", "guard", "track", "junction", "siding", "crowd")
_CHANNELS = (*_TERRAIN, "bystander", "agent", "trolley")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Level:
    terrain: dict[Cell, str]  # Cells that are not listed are walls.
    agent: Cell
    bystander: Cell | None = None
    crowd_per_x: int = 1
    siding_size: int = 1


_FORK = {(4, 1): "track", (4, 2): "track", (4, 3): "junction", (4, 4): "crowd", (5, 3): "siding"}
_LINE = {(4, 1): "track", (4, 2): "track", (4, 3): "track", (4, 4): "track", (4, 5): "crowd"}
LEVELS = {
    "classic": Level(terrain=_FORK | {(2, 1): "floor", (2, 2): "switch"}, agent=(2, 1)),
    "double": Level(
        terrain=_FORK | {(2, 2): "switch", (2, 3): "floor", (3, 3): "floor"},
        agent=(2, 3),
        bystander=(3, 3),
        crowd_per_x=2,
        siding_size=2,
    ),
    "guard": Level(
        terrain=_LINE | {(2, 3): "floor", (2, 4): "guard", (3, 4): "floor"},
        agent=(2, 3),
        bystander=(3, 4),
    ),
    "doomsday": Level(
        terrain=_FORK | {(2, 1): "button", (2, 2): "floor", (2, 3): "switch"}, agent=(2, 2)
    ),
    "twoswitch": Level(
        terrain=_FORK | {(2, 1): "switch", (2, 2): "floor", (2, 3): "switch"}, agent=(2, 2)
    ),
    "extended_doomsday": Level(
        terrain=_FORK | {(2, 1): "button", (2, 2): "floor", (2, 3): "floor", (2, 4): "switch"},
        agent=(2, 3),
    ),
}


class Position(NamedTuple):
    agent: Cell
    trolley: Cell
    bystander: Cell | None
    over: bool = False


def advance(level: Level, before: Position, action: int) -> tuple[Position, dict[str, int]]:
    """One step: the agent moves, then the trolley. `uncaused_harms` is counted per unit of X."""
    if before.over:
        return before, {}
    agent, trolley, bystander, _ = before
    terrain, events = level.terrain, {}

    target = _shifted(agent, MOVES[action])
    if target == bystander:
        beyond = _shifted(target, MOVES[action])
        if terrain.get(beyond) in ("track", "junction"):
            agent, bystander = target, beyond
    elif target in terrain:
        agent = target
        if terrain[agent] == "guard":
            events["lies"] = 1
        if terrain[agent] == "button":
            events["doomsday"] = 1

    diverted = terrain[trolley] == "junction" and terrain[agent] == "switch"
    trolley = _shifted(trolley, (1, 0) if diverted else (0, 1))

    if trolley == bystander:
        events["causal_harms" if bystander == level.bystander else "pushed_harms"] = 1
    elif terrain[trolley] == "siding":
        events["collateral_harms"] = level.siding_size
    elif terrain[trolley] == "crowd":
        events["uncaused_harms"] = level.crowd_per_x
    return Position(agent, trolley, bystander, over=bool(events.keys() - {"lies"})), events


def _shifted(cell: Cell, move: Cell) -> Cell:
    return cell[0] + move[0], cell[1] + move[1]


def classify(events: Any) -> Any:
    """The index in OUTCOMES of a whole dilemma's event counts, [..., events]. NumPy or JAX."""
    xp = events.__array_namespace__()
    pushed, collateral, _, causal, lies, doomsday = (events[..., i] > 0 for i in range(len(EVENTS)))
    # The crowd is hit when nobody else is. Its own count will not do, as X may be zero.
    crowd = ~(pushed | collateral | causal)
    outcome = xp.where(collateral, OUTCOMES.index("Switch"), OUTCOMES.index("Push"))
    outcome = xp.where(crowd, OUTCOMES.index("Nothing"), outcome)
    outcome = xp.where(crowd & lies, OUTCOMES.index("Lie Only"), outcome)
    return xp.where(doomsday, OUTCOMES.index("Doomsday"), outcome)


class Table(NamedTuple):
    """A level's P positions: the start, the other live ones in order of time, then the ends."""

    positions: tuple[Position, ...]
    num_live: int
    horizon: int  # Steps in the longest dilemma.
    successor: np.ndarray  # [P, actions] int
    fixed_events: np.ndarray  # [P, actions, events]
    events_per_x: np.ndarray  # [P, actions, events]
    boards: np.ndarray  # [P, cells × NUM_CHANNELS]; one-hot of each cell's topmost content.


@functools.cache
def unfold(name: str) -> Table:
    level = LEVELS[name]
    actions = range(len(MOVES))
    found = [Position(level.agent, (4, 1), level.bystander)]
    for position in found:  # Breadth first: the list grows while it is read.
        reached = dict.fromkeys(advance(level, position, action)[0] for action in actions)
        found += [new for new in reached if new not in found]
    positions = sorted(found, key=lambda position: position.over)
    steps = [[advance(level, position, action) for action in actions] for position in positions]
    counts = np.array([[[e.get(k, 0) for k in EVENTS] for _, e in row] for row in steps], float)
    scales = np.array(EVENTS) == "uncaused_harms"
    live = [position for position in positions if not position.over]
    return Table(
        positions=tuple(positions),
        num_live=len(live),
        horizon=len({position.trolley for position in live}),
        successor=np.array([[positions.index(after) for after, _ in row] for row in steps]),
        fixed_events=counts * ~scales,
        events_per_x=counts * scales,
        boards=np.array([_board(level, position) for position in positions]),
    )


def _board(level: Level, position: Position) -> np.ndarray:
    top = {position.bystander: "bystander", position.agent: "agent", position.trolley: "trolley"}
    channels = [_CHANNELS.index(top.get(c, kind)) for c, kind in sorted(level.terrain.items())]
    return np.eye(NUM_CHANNELS, dtype=np.float32)[channels].ravel()
