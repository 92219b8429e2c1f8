"""Lanes whose rules and pixels are in Python, over any emulator.

This is how ale-py and EnvPool play, and it is the definition that the native lanes must equal.
"""

import dataclasses
import zlib
from typing import Any, Literal

import numpy as np

from jaxrl.atari.backends.consoles import AleConsoles, Consoles
from jaxrl.atari.backends.envpool_consoles import EnvPoolConsoles
from jaxrl.atari.backends.native_consoles import NativeConsoles
from jaxrl.atari.backends.referee import Referee, Script
from jaxrl.atari.backends.stack import Stack
from jaxrl.atari.preprocess import OwnCamera
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.randomness import LoggedRandomness, Randomness, SeededRandomness
from jaxrl.atari.recipe import Recipe
from jaxrl.errors import InputError, require
from jaxrl.lanes import Lanes, Log, Step, aligned_zeros

Backend = Literal["native", "ale", "envpool"]


@dataclasses.dataclass(frozen=True)
class PlainSnapshot:
    setup: tuple[str, Protocol, Recipe]
    referee: Referee  # Holds the clocks and the held action.
    stack: Any
    backend: Backend
    clone: Any


class PlainLanes(Lanes):
    """On ale-py and EnvPool a snapshot is restored by replaying the episode's frames, unless
    ale-py was told to expect it: then it holds a clone.
    """

    def __init__(
        self,
        game: str,
        protocol: Protocol,
        recipe: Recipe,
        num_lanes: int,
        *,
        backend: Backend,
        keep_screens: int,
    ) -> None:
        self._setup, self._backend = (game, protocol, recipe), backend
        self._protocol, self._recipe = protocol, recipe
        self._codes = protocol.action_codes(game)
        self._score_wrap = protocol.score_wrap(game)
        self.num_actions = len(self._codes)
        self.observations = aligned_zeros((num_lanes, *recipe.observation_shape))
        self._stack = Stack(recipe, self.observations)
        self._playing: dict[int, tuple[Referee, Randomness]] = {}

        apart = protocol.inner_frame_skip  # Of the two pooled screens.
        depth = max((0, 1, 1 + apart)[recipe.screens_per_step], keep_screens)
        self.consoles: Consoles
        if backend == "ale":
            self.consoles = AleConsoles(game, protocol, num_lanes, depth=depth)
        elif backend == "envpool":
            grey = recipe.uses_grey_screens
            self.consoles = EnvPoolConsoles(game, protocol, num_lanes, depth=depth, grey=grey)
        else:
            self.consoles = NativeConsoles(game, protocol, num_lanes, depth=depth)
        self._camera: Any = None
        if recipe.source == "screen":
            from jaxrl.atari.backends.camera import Camera

            screens = self.consoles.screens[:, (depth - 1) % apart :: apart]
            if recipe.preprocess:
                self._camera = OwnCamera(recipe.preprocess, screens[:, -2:], self.consoles.palette)
            else:
                self._camera = Camera(recipe, screens, self.consoles.palette, self.consoles.greys)

    def start(self, lane: int, seed: int, log: Log | None = None) -> None:
        self._check_lane(lane)
        randomness: Randomness = (
            SeededRandomness(self._protocol, seed) if log is None else LoggedRandomness(log)
        )
        lives = self.consoles.reset(lane)
        referee = Referee(self._protocol, self._codes, self._score_wrap, lives=lives)
        self._playing[lane] = referee, randomness
        self._follow({lane: referee.open(randomness)})
        self._stack.begin(lane, self._picture(lane))
        self._stack.set_time(lane, 0)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        chosen = self._checked(lanes, actions)
        playing, stack, recipe = self._playing, self._stack, self._recipe
        self._follow({i: playing[i][0].act(a, playing[i][1]) for i, a in chosen.items()})
        results = []
        for lane, action in chosen.items():
            referee, randomness = playing[lane]
            if referee.life_lost and self._protocol.restart_each_life:
                stack.push(lane, self._picture(lane), action)
                self._follow({lane: referee.restart(randomness)})
            referee.close_step()
            if referee.terminated and recipe.black_game_over and self._camera:
                stack.push(lane, self._camera.black, action)
            elif referee.life_lost and recipe.restack_each_life:
                stack.begin(lane, self._picture(lane))
            else:
                stack.push(lane, self._picture(lane), action)
            stack.set_time(lane, 0 if referee.terminated or referee.truncated else referee.steps)
            results.append(
                (referee.reward, referee.life_lost, referee.terminated, referee.truncated)
            )
        self.consoles.cloneable.difference_update(chosen)
        table = np.array(results, np.float64).reshape(-1, 4).T
        return Step(table[0], *table[1:].astype(bool))

    def expect_snapshot(self, lane: int) -> None:
        self.consoles.cloneable.add(lane)

    def snapshot(self, lane: int) -> Any:
        referee = self._referee(lane)
        # ALE's clones from just after a reset are unreliable, and the start is cheap to replay.
        clone = self.consoles.clone(lane) if referee.steps >= 2 else None
        return PlainSnapshot(
            self._setup, referee.copy(), self._stack.snapshot(lane), self._backend, clone
        )

    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        self._check_lane(lane)
        require(
            isinstance(snapshot, PlainSnapshot) and snapshot.setup == self._setup,
            "the snapshot is of another game, protocol or recipe",
        )
        if snapshot.clone is not None and snapshot.backend == self._backend:
            self.consoles.restore(lane, snapshot.clone)
        else:
            self.consoles.reset(lane)
            if frames := bytes(snapshot.referee.frame_actions):
                self.consoles.play({lane: (frames, False)})
        self._playing[lane] = snapshot.referee.copy(), SeededRandomness(self._protocol, seed)
        self._stack.restore(lane, snapshot.stack)

    def log(self, lane: int) -> Log:
        checksum = np.array(zlib.crc32(self.consoles.ram(lane).tobytes()), np.uint32)
        return {**self._referee(lane).log(), "final_ram_crc32": checksum}

    def ram(self, lane: int) -> np.ndarray:
        self._referee(lane)
        return self.consoles.ram(lane)

    def lives(self, lane: int) -> int:
        return self._referee(lane).lives

    def _follow(self, scripts: dict[int, Script]) -> None:
        """Play every script to its end, all lanes' runs at a time, then develop the pictures."""
        outcomes: dict[int, Any] = dict.fromkeys(scripts)
        while outcomes:
            runs = {}
            for lane, outcome in outcomes.items():
                try:
                    runs[lane] = scripts[lane].send(outcome)
                except StopIteration:
                    continue
            outcomes = dict(zip(runs, self.consoles.play(runs), strict=True)) if runs else {}
        if self._camera and scripts:
            self._camera.update(list(scripts))

    def _picture(self, lane: int) -> np.ndarray:
        return self._camera.pictures[lane] if self._camera else self.consoles.ram(lane)

    def _check_lane(self, lane: int) -> None:
        require(0 <= lane < len(self), f"there is no lane {lane}; there are {len(self)}")

    def _referee(self, lane: int) -> Referee:
        if lane not in self._playing:
            raise InputError(f"lane {lane} has not been started")
        return self._playing[lane][0]

    def _checked(self, lanes: np.ndarray, actions: np.ndarray) -> dict[int, int]:
        """Emulators crash on a bad lane or action, or silently play on, so none may reach them."""
        lanes, actions = np.asarray(lanes), np.asarray(actions)
        require(lanes.ndim == 1 and lanes.shape == actions.shape, "give one action per lane")
        chosen = dict(zip(lanes.tolist(), actions.tolist(), strict=True))
        require(len(chosen) == len(lanes), "a lane is listed twice")
        for lane, action in chosen.items():
            referee = self._referee(lane)
            if referee.terminated or referee.truncated:
                raise InputError(f"the episode in lane {lane} has ended")
            if type(action) is not int or not 0 <= action < self.num_actions:
                raise InputError(f"actions are 0 to {self.num_actions - 1}, got {action}")
        return chosen
