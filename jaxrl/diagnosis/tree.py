"""Play many continuations of a state, and each distinct step only once.

Routes whose forced actions begin alike share those steps, and part at a clone. Once the agent is
free, a route that reaches a state which another has been in stops, and borrows that one's future.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from jaxrl.diagnosis.controls import Action
from jaxrl.lanes import Lanes
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.tasks import BranchPoint, Task

StateKey = Callable[[Lanes, int], int | None]  # A hash of all of a lane's state, if there is one.
_COMPARE_EVERY = 2  # Steps between looks for an equal state.


class Move(NamedTuple):
    action: Action
    reward: float
    life_lost: bool
    terminated: bool


@dataclasses.dataclass(slots=True, eq=False)
class Leg:
    """The moves from a tree's root, as far as one lane played them."""

    first: int  # The step of the root.
    moves: list[Move]
    joins: "Leg | None" = None  # Its later moves are that leg's.
    pictures: tuple[int, ...] = ()  # The hashes of its last screens, if they were watched.

    def whole(self) -> list[Move]:
        moves, leg = self.moves, self
        while leg.joins:
            leg = leg.joins
            moves = moves + leg.moves[self.first + len(moves) - leg.first :]
        return moves


@dataclasses.dataclass(slots=True, eq=False)
class _Node:
    """A moment that some routes reach by their forced actions."""

    children: dict[Action, "_Node"] = dataclasses.field(default_factory=dict)
    frees: bool = False  # A route's forced actions end here.
    leg: Leg | None = None  # That route's.
    is_final: bool = False  # Play ended here, so `leg` is that of every route through it.

    @property
    def ways(self) -> list[Action | None]:
        """None leaves it to the agent."""
        return [*self.children, None] if self.frees else [*self.children]


@dataclasses.dataclass(frozen=True, eq=False)
class Tree:
    """Routes with one origin, seed and end."""

    origin: BranchPoint
    seed: int
    stop: int
    merges: bool = False  # Whether to look for equal states. It is no use on a seed of its own.
    watched: int = 0  # Hash the screens of this many last steps.
    root: _Node = dataclasses.field(default_factory=_Node)

    def add(self, forced: Sequence[Action]) -> None:
        node = self.root
        for action in forced:
            node = node.children.setdefault(action, _Node())
        node.frees = True

    def leg(self, forced: Sequence[Action]) -> Leg:
        """How a route went, once the tree has been played."""
        node = self.root
        for action in forced:
            if node.is_final:
                break
            node = node.children[action]
        assert node.leg is not None
        return node.leg


@dataclasses.dataclass(slots=True)
class _Runner:
    tree: Tree
    leg: Leg
    node: _Node | None  # None once the agent is free.
    forced: Action | None = None  # The next action.


class Climber:
    """Plays trees on one group of lanes. Several may share `trees` and `seen`, in threads."""

    def __init__(
        self,
        batch: Batch,
        trees: Iterator[Tree],
        seen: dict[Hashable, Leg],
        *,
        state_key: StateKey | None,
        stop_at_penalty: bool,
    ) -> None:
        self._batch, self._trees, self._seen = batch, trees, seen
        self._state_key, self._stop_at_penalty = state_key, stop_at_penalty
        self._action = batch.policy.agent.env.actions.array
        self._runners: dict[int, _Runner] = {}
        self._free = list(range(len(batch.lanes)))[::-1]
        self._waiting: list[tuple[BranchPoint, _Runner]] = []  # The newest goes first.

    def play(self) -> Iterator[int]:
        """Yield how many lanes each step played."""
        while self._fill():
            yield self._step()

    def _fill(self) -> bool:
        while self._free:
            if not self._waiting:
                if (tree := next(self._trees, None)) is None:
                    break
                self._part(tree, tree.origin, tree.root, [], tree.root.ways)
            point, runner = self._waiting.pop()
            lane = self._free.pop()
            self._batch.start(lane, Task(index=0, seed=runner.tree.seed, origin=point))
            self._runners[lane] = runner
        return bool(self._runners)

    def _part(
        self, tree: Tree, point: BranchPoint, node: _Node, moves: list[Move], ways: Sequence[Any]
    ) -> None:
        for way in ways:
            runner = _Runner(tree, Leg(tree.origin.step, [*moves]), node)
            _take(runner, node, way)
            self._waiting.append((point, runner))

    def _step(self) -> int:
        batch, lanes = self._batch, np.array(sorted(self._runners), np.intp)
        runners = [self._runners[lane] for lane in lanes.tolist()]
        is_free = np.array([runner.node is None for runner in runners])
        actions = np.zeros((len(lanes), *self._action.shape), self._action.dtype)
        if batch.policy.first_carry:  # A memory must see the forced steps too.
            actions[:] = batch.decide(lanes).actions
        elif is_free.any():
            actions[is_free] = batch.decide(lanes[is_free]).actions
        for row, runner in enumerate(runners):
            if runner.node is not None:
                actions[row] = runner.forced
                if len(runner.node.children) + runner.node.frees > 1:
                    batch.lanes.expect_snapshot(int(lanes[row]))

        step = batch.act(lanes, actions)
        ended = step.terminated | step.truncated | step.life_lost
        ended |= self._stop_at_penalty & (step.rewards < 0)
        columns = lanes, batch.steps[lanes], ended, actions, *step[:3]
        rows = zip(runners, *(column.tolist() for column in columns), strict=True)
        for runner, lane, now, has_ended, *move in rows:
            runner.leg.moves.append(Move(*move))
            if not self._goes_on(runner, lane, now, has_ended or now >= runner.tree.stop):
                del self._runners[lane]
                self._free.append(lane)
        return len(lanes)

    def _goes_on(self, runner: _Runner, lane: int, now: int, has_ended: bool) -> bool:
        tree, leg, node = runner.tree, runner.leg, runner.node
        if now > tree.stop - tree.watched:
            screen = np.ascontiguousarray(self._batch.lanes.render(lane))
            leg.pictures += (xxhash.xxh3_64_intdigest(screen.data),)
        if has_ended:
            if node is not None:
                node.leg, node.is_final = leg, True
            return False
        if node is not None:
            way, *others = node.ways
            if others:
                self._part(tree, self._batch.branch_point(lane), node, leg.moves, others)
            _take(runner, node, way)
        elif tree.merges and now % _COMPARE_EVERY == 0 and (key := self._key(lane)):
            first_here = self._seen.setdefault((tree.seed, tree.stop, now, key), leg)
            if first_here is not leg:
                leg.joins = first_here
                return False
        return True

    def _key(self, lane: int) -> Hashable | None:
        state = self._state_key and self._state_key(self._batch.lanes, lane)
        if state is None:
            return None
        arrays = self._batch.lanes.observations[lane], *self._batch.policy.get_carry(lane)
        return state, *(xxhash.xxh3_64_intdigest(array.tobytes()) for array in arrays)


def _take(runner: _Runner, node: _Node, way: Action | None) -> None:
    """Set a runner to leave `node`. Its own node is then the one that it will arrive at."""
    if way is None:
        node.leg, runner.node = runner.leg, None
    else:
        runner.forced, runner.node = way, node.children[way]
