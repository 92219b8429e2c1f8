"""Atari behind Gymnasium's vector interface, with cloning."""

import dataclasses
import secrets
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxrl.atari.lanes import AtariLanes, choose_backend
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import Recipe
from jaxrl.atari.rules import resolve_rules
from jaxrl.cores import usable_cores
from jaxrl.errors import require, unknown

Info = dict[str, Any]
Seeds = int | Sequence[int | None] | None


@dataclasses.dataclass(frozen=True)
class Clone:
    """Every game of a `VectorEnv` at one moment. It can be pickled, and restored many times."""

    snapshots: tuple[Any, ...]
    seeds: tuple[int, ...]  # Of the episodes in play.
    game_ended: np.ndarray  # [N] bool
    life_ended: np.ndarray  # [N] bool
    steps: np.ndarray | int = 0  # [N], of the games in play. Release 0.2.0 stored none.


class Outcome(NamedTuple):
    """Of one step, for each of the N games."""

    points: np.ndarray
    game_over: np.ndarray
    terminated: np.ndarray  # The game is over, or with `episodic_life` a life was lost.
    truncated: np.ndarray


class VectorEnv(gymnasium.vector.VectorEnv):
    """Copies of a game that, by default, reset on the step after they end, as EnvPool's do.

    That step ignores its action and pays 0. Every `info` has `reward` (the raw points), `lives`,
    `terminated` (the game is over, not just a life) and `elapsed_step` (of the whole game).

    Args:
        game: Any common spelling of its name.
        num_envs: How many copies.
        protocol: The rules, or their name in `PROTOCOLS`.
        recipe: What the agent sees, or its name in `RECIPES`.
        seed: Copy `i` plays the episodes of seeds `seed + i`, `seed + i + num_envs` and so on.
            With None, the seed is random.
        episodic_life: Also report a lost life as `terminated`. The game goes on, after the
            protocol's no-ops and FIRE if it presses FIRE.
        reward_clip: Give each reward's sign.
        threads: How many threads share a step. The default is one for each core.
        backend: As in `AtariLanes`.
        autoreset_mode: One of Gymnasium's `AutoresetMode`, or its value.
        render_mode: `rgb_array`, or None.

    Example:
        >>> envs = VectorEnv("Pong", num_envs=4)
        >>> observations, info = envs.reset(seed=1)
        >>> saved = envs.clone()
        >>> observations, rewards, terminated, truncated, info = envs.step([2, 2, 3, 3])
        >>> envs.restore(saved).shape
        (4, 4, 84, 84)
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": 15,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        game: str,
        num_envs: int = 1,
        *,
        protocol: str | Protocol = "envpool",
        recipe: str | Recipe = "envpool",
        seed: int | None = 0,
        episodic_life: bool = False,
        reward_clip: bool = False,
        threads: int | None = None,
        backend: str = "auto",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        modes = {mode.value: mode for mode in AutoresetMode}
        if (mode := getattr(autoreset_mode, "value", autoreset_mode)) not in modes:
            raise unknown("autoreset_mode", str(mode), modes)
        require(render_mode in (None, "rgb_array"), f"render_mode is rgb_array, not {render_mode}")
        self.rules = resolve_rules(game, protocol, recipe, episodic_life=episodic_life)
        backend = choose_backend(backend, *self.rules)
        self._lanes = AtariLanes(
            *self.rules,
            num_envs,
            backend=backend,
            keep_screens=1 if render_mode and backend != "native" else 0,
            threads=usable_cores() if threads is None else threads,
        )
        self.num_envs, self.render_mode, self.autoreset_mode = num_envs, render_mode, modes[mode]
        self.episodic_life, self.reward_clip = episodic_life, reward_clip
        first_seeds = self._one_each(secrets.randbits(31) if seed is None else seed)
        self._seeds = [first - num_envs for first in first_seeds]
        self._game_ended, self._life_ended = np.zeros((2, num_envs), bool)
        self._steps = np.zeros(num_envs, np.int32)
        self._was_reset = False
        self._wait_for_compiled_code: Callable[[], None] = lambda: None

        self.metadata = self.metadata | {  # type: ignore[misc]
            "render_fps": round(60 / self.rules.protocol.frame_skip),
            "autoreset_mode": self.autoreset_mode,
        }
        self.single_action_space = gymnasium.spaces.Discrete(self._lanes.num_actions)
        self.single_observation_space = gymnasium.spaces.Box(
            0, 255, self.rules.recipe.observation_shape, np.uint8
        )
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        """Start every game anew.

        Args:
            seed: As in the constructor, or one for each copy. With none, the next episodes start.
            options: `reset_mask`, bool [N], resets only some copies. One that has just lost a life
                under `episodic_life` then goes on with its game, unless it is given a seed.

        Returns:
            The observations, uint8 [N, C, H, W], and the info.
        """
        self._wait_for_compiled_code()
        require(not self.closed, "these environments are closed")
        others = dict(options or {})
        mask = others.pop("reset_mask", None)
        require(not others, f"the only option of reset is reset_mask, got {others}")
        seeds = self._one_each(seed)
        chosen = np.ones(self.num_envs, bool) if mask is None else np.array(mask)
        require(
            chosen.dtype == bool and chosen.shape == (self.num_envs,),
            f"reset_mask must be {self.num_envs} booleans, got {chosen.dtype} {list(chosen.shape)}",
        )
        require(self._was_reset or chosen.all(), "the first reset must be of every copy")
        if isinstance(seed, int) and seed >= 0:
            self._np_random, self._np_random_seed = gymnasium.utils.seeding.np_random(seed)
        for lane in np.flatnonzero(chosen).tolist():
            if seeds[lane] is not None:
                self._seeds[lane] = seeds[lane] - self.num_envs
            if mask is None or seeds[lane] is not None or not self._life_ended[lane]:
                self._game_ended[lane] = True
        self._begin(chosen)
        self._was_reset = True
        nothing = np.zeros(self.num_envs)
        return self._lanes.observations.copy(), self._info(nothing, nothing.astype(bool), chosen)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Play one action in each copy.

        Args:
            actions: [N] integers.

        Returns:
            Observations [N, C, H, W], rewards [N], terminated [N], truncated [N] and the info.
        """
        self._wait_for_compiled_code()
        observations = np.empty_like(self._lanes.observations)
        points, game_over, terminated, truncated = self._play(np.asarray(actions), observations)
        info = self._info(points, game_over, np.ones(self.num_envs, bool))
        if (
            self.autoreset_mode is AutoresetMode.SAME_STEP
            and (ended := terminated | truncated).any()
        ):
            final = np.full(self.num_envs, None)
            for lane in np.flatnonzero(ended):
                final[lane] = observations[lane].copy()
            final_info = self._info(points, game_over, ended)
            self._begin(ended, observations)
            info = self._info(points, game_over, np.ones(self.num_envs, bool))
            info |= {"final_obs": final, "_final_obs": ended}
            info |= {"final_info": final_info, "_final_info": ended.copy()}
        rewards = (np.sign(points) if self.reward_clip else points).astype(np.float32)
        return observations, rewards, terminated, truncated, info

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        """These games inside `jit` and `scan`, as EnvPool's `xla` has them.

        The games stay on the host, and only actions and new frames cross to and from the device.
        Call `reset` outside compiled code, before the first step.

        Returns:
            A handle, `recv`, `send` and `step`. `step(handle, actions)` gives the next handle and
            the five results of this class's `step`. It is `recv(send(handle, actions))`.

        Example:
            >>> import jax
            >>> envs = VectorEnv("Pong", num_envs=4)
            >>> handle, recv, send, step = envs.xla()
            >>> observations, info = envs.reset()
            >>> handle, (observations, *_) = jax.lax.scan(step, handle, np.ones((10, 4), int))
            >>> observations.shape
            (10, 4, 4, 84, 84)
        """
        import jax

        from jaxrl.atari.xla import Link

        require(
            self.autoreset_mode is AutoresetMode.NEXT_STEP,
            "xla() resets on the next step, as EnvPool does, so leave autoreset_mode out",
        )
        self._wait_for_compiled_code = jax.effects_barrier
        return Link(self).functions()

    def render(self) -> tuple[np.ndarray, ...] | None:
        """Each game's latest screen, RGB uint8 [H, 160, 3], or None with no `render_mode`."""
        if self.render_mode is None:
            return None
        self._wait_for_compiled_code()
        require(self._was_reset, "call reset before render")
        return tuple(self._lanes.render(lane) for lane in range(self.num_envs))

    def close_extras(self, **_: Any) -> None:
        self._wait_for_compiled_code()
        self._lanes.close()

    def clone(self) -> Clone:
        """All the games as they stand, for `restore`."""
        self._wait_for_compiled_code()
        require(self._was_reset, "call reset before clone")
        snapshots = tuple(self._lanes.snapshot(lane) for lane in range(self.num_envs))
        counts = self._game_ended.copy(), self._life_ended.copy(), self._steps.copy()
        return Clone(snapshots, tuple(self._seeds), *counts)

    def restore(self, saved: Clone, *, seed: Seeds = None) -> np.ndarray:
        """Go back to a clone.

        Args:
            saved: From `clone`, here or on a `VectorEnv` with the same settings.
            seed: For other no-ops and sticky frames to come. With none, the same ones come again.

        Returns:
            The observations of that moment, uint8 [N, C, H, W].
        """
        self._wait_for_compiled_code()
        require(
            isinstance(saved, Clone) and len(saved.seeds) == self.num_envs,
            f"this is not a clone of {self.num_envs} games",
        )
        pairs = zip(self._one_each(seed), saved.seeds, strict=True)
        seeds = [own if given is None else given for given, own in pairs]
        for lane, snapshot in enumerate(saved.snapshots):
            self._lanes.restore(lane, snapshot, seeds[lane])
        self._seeds, self._was_reset, self._steps[:] = seeds, True, saved.steps
        self._game_ended, self._life_ended = saved.game_ended.copy(), saved.life_ended.copy()
        return self._lanes.observations.copy()

    def _play(self, actions: np.ndarray, copies: np.ndarray | None = None) -> Outcome:
        """Step the games in play, and begin again those that ended in the step before."""
        require(self._was_reset, "call reset before step")
        require(not self.closed, "these environments are closed")
        require(
            actions.shape == (self.num_envs,),
            f"give {self.num_envs} actions, got shape {list(actions.shape)}",
        )
        waiting = self._game_ended | self._life_ended
        (playing,) = (~waiting).nonzero()
        any_waiting = len(playing) < self.num_envs
        require(
            not any_waiting or self.autoreset_mode is not AutoresetMode.DISABLED,
            "some copies have ended: call reset with options={'reset_mask': ended}",
        )
        step = self._lanes._step_into(copies, playing, actions[playing])
        self._steps += ~waiting
        points, life_lost, over, truncated = step
        if any_waiting:
            self._begin(waiting, copies)
            points = np.zeros(self.num_envs)
            life_lost, over, truncated = np.zeros((3, self.num_envs), bool)
            points[playing], life_lost[playing], over[playing], truncated[playing] = step
        self._game_ended, self._life_ended = over | truncated, life_lost & self.episodic_life
        return Outcome(points, over, over | self._life_ended, truncated)

    def _begin(self, chosen: np.ndarray, copies: np.ndarray | None = None) -> None:
        """The next episode of these copies: a new game, or the same one after a lost life."""
        for lane in chosen.nonzero()[0].tolist():
            if self._game_ended[lane]:
                self._seeds[lane] += self.num_envs
                self._lanes.start(lane, self._seeds[lane])
                self._steps[lane] = 0
            self._game_ended[lane] = self._life_ended[lane] = False
            if copies is not None:
                copies[lane] = self._lanes.observations[lane]

    def _one_each(self, seed: Seeds) -> list[Any]:
        seeds = np.asarray(seed, object)
        require(seeds.shape in ((), (self.num_envs,)), f"give one seed, or {self.num_envs}")
        require(
            all(isinstance(n, int | np.integer | None) for n in seeds.flat),
            f"seeds are integers, got {seed!r}",
        )
        if seed is not None and not seeds.ndim:
            return [int(seeds.item()) + lane for lane in range(self.num_envs)]
        return [None if n is None else int(n) for n in np.broadcast_to(seeds, self.num_envs)]

    def _info(self, points: np.ndarray, game_over: np.ndarray, chosen: np.ndarray) -> Info:
        values = {
            "reward": points.astype(np.float32),
            "lives": self._lanes._lives(),
            "terminated": game_over,
            "elapsed_step": self._steps.copy(),
        }
        # Gymnasium pairs each key with a mask of the copies that have it.
        return values | {f"_{key}": chosen.copy() for key in values}
