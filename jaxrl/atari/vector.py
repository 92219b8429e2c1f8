"""Atari behind Gymnasium's vector interface, with cloning."""

import dataclasses
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxrl.atari.lanes import AtariLanes, choose_backend
from jaxrl.atari.native_lanes import NativeLanes
from jaxrl.atari.protocol import Protocol
from jaxrl.atari.recipe import Recipe
from jaxrl.atari.records import RECORD, advance, begin
from jaxrl.atari.rules import resolve_rules
from jaxrl.cores import usable_cores
from jaxrl.errors import InputError, require, unknown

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

    metadata = {  # noqa: RUF012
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
        self._records = np.zeros(num_envs, RECORD)
        self._seed_next_games(self._one_each(secrets.randbits(31) if seed is None else seed))
        inner = self._lanes._lanes
        self._native: Any = None
        if isinstance(inner, NativeLanes):
            self._native = inner.vector(self._records, bool(episodic_life))
        self._was_reset = False
        self._wait_for_compiled_code: Callable[[], None] = lambda: None

        self.metadata = self.metadata | {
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
        seeds = [each if is_chosen else None for each, is_chosen in zip(seeds, chosen, strict=True)]
        self._seed_next_games(seeds)
        goes_on = [mask is not None and each is None for each in seeds] & self._records[
            "life_ended"
        ]
        self._records["game_ended"] |= chosen & (goes_on == 0)
        self._records[["points", "game_over"]] = 0
        begin(self._lanes, self._records, chosen)
        self._was_reset = True
        return self._lanes.observations.copy(), self._info(chosen)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Play one action in each copy.

        Args:
            actions: [N] integers.

        Returns:
            Observations [N, C, H, W], rewards [N], terminated [N], truncated [N] and the info.
        """
        self._wait_for_compiled_code()
        observations = np.empty_like(self._lanes.observations)
        self._play(np.asarray(actions), observations)
        records, final = self._records, {}
        terminated, truncated = records["terminated"] != 0, records["truncated"] != 0
        if (
            self.autoreset_mode is AutoresetMode.SAME_STEP
            and (ended := terminated | truncated).any()
        ):
            last = np.full(self.num_envs, None)
            for lane in np.flatnonzero(ended):
                last[lane] = observations[lane].copy()
            final = {"final_obs": last, "final_info": self._info(ended)}
            final |= {f"_{key}": ended.copy() for key in final}
            begin(self._lanes, records, ended)
            observations[ended] = self._lanes.observations[ended]
        points = records["points"].astype(np.float32)
        rewards = np.sign(points) if self.reward_clip else points
        return observations, rewards, terminated, truncated, self._info() | final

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

        from jaxrl.atari.xla import interface

        require(
            self.autoreset_mode is AutoresetMode.NEXT_STEP,
            "xla() resets on the next step, as EnvPool does, so leave autoreset_mode out",
        )
        self._wait_for_compiled_code = jax.effects_barrier
        return interface(self)

    def render(self) -> tuple[np.ndarray, ...] | None:
        """Each game's latest screen, RGB uint8 [H, 160, 3], or None with no `render_mode`."""
        if self.render_mode is None:
            return None
        self._wait_for_compiled_code()
        require(self._was_reset, "call reset before render")
        return tuple(self._lanes.render(lane) for lane in range(self.num_envs))

    def close_extras(self) -> None:
        """Give up the threads. `close` calls this."""
        self._wait_for_compiled_code()
        self._lanes.close()
        self._native = None

    def clone(self) -> Clone:
        """All the games as they stand, for `restore`."""
        self._wait_for_compiled_code()
        require(self._was_reset, "call reset before clone")
        snapshots = tuple(self._lanes.snapshot(lane) for lane in range(self.num_envs))
        records = self._records
        ended = records["game_ended"] != 0, records["life_ended"] != 0
        return Clone(snapshots, tuple(records["seed"].tolist()), *ended, records["steps"].copy())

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
        records, self._was_reset = self._records, True
        records["seed"], records["steps"] = [each % 2**64 for each in seeds], saved.steps
        records["game_ended"], records["life_ended"] = saved.game_ended, saved.life_ended
        records["lives"] = self._lanes._lives()
        return self._lanes.observations.copy()

    def _play(self, actions: np.ndarray, copies: np.ndarray | None = None) -> None:
        """Step the games in play, and begin again those that ended in the step before."""
        require(self._was_reset, "call reset before step")
        require(not self.closed, "these environments are closed")
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise InputError(
                f"give {self.num_envs} actions, as integers; "
                f"got {actions.dtype} {list(actions.shape)}"
            )
        if self.autoreset_mode is AutoresetMode.DISABLED:
            require(
                not (self._records["game_ended"] | self._records["life_ended"]).any(),
                "some copies have ended: call reset with options={'reset_mask': ended}",
            )
        if self._native is None:
            advance(self._lanes, self._records, actions, bool(self.episodic_life))
            if copies is not None:
                copies[:] = self._lanes.observations
            return
        try:
            self._native.step(actions.astype(np.int64), copies)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _seed_next_games(self, seeds: list[Any]) -> None:
        for lane, seed in enumerate(seeds):
            if seed is not None:
                self._records["seed"][lane] = (seed - self.num_envs) % 2**64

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

    def _info(self, chosen: np.ndarray | None = None) -> Info:
        records = self._records
        values = {
            "reward": records["points"].astype(np.float32),
            "lives": records["lives"].copy(),
            "terminated": records["game_over"] != 0,
            "elapsed_step": records["steps"].copy(),
        }
        # Gymnasium pairs each key with a mask of the copies that have it.
        mask = np.ones(self.num_envs, bool) if chosen is None else chosen
        return values | {f"_{key}": mask.copy() for key in values}
