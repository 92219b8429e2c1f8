"""Stable-Baselines3's `VecEnv`, playing what its `AtariWrapper` and `Monitor` would."""

import dataclasses
import secrets
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env import VecEnv

from jaxrl.atari import RECIPES, AtariLanes, resolve_game
from jaxrl.atari.games import NamedGame
from jaxrl.atari.rules import Rules
from jaxrl.cores import usable_cores
from jaxrl.errors import InputError, require
from jaxrl.importers import gym_rules
from jaxrl.settings import from_plain, to_plain

_FIRE = 1  # ALE's code.


class AtariVecEnv(VecEnv):
    """What `make_atari_env` gives. Its `rules` are the game, protocol and recipe that it plays."""

    def __init__(
        self,
        rules: Rules,
        spec: EnvSpec,
        num_envs: int,
        *,
        clip_reward: bool,
        channels_last: bool,
        writers: list[Any],
    ) -> None:
        self.rules, self.render_mode = rules, "rgb_array"
        self.spec, self.n_stack = spec, rules.recipe.stack  # `Agent.from_sb3` reads these.
        self._clip_reward, self._channels_last, self._writers = clip_reward, channels_last, writers
        # The wrappers show the picture in which a life was lost, and keep the points of the steps
        # that follow from the agent. So those steps are played from here, and not in the lanes.
        protocol = dataclasses.replace(rules.protocol, restart_each_life=False)
        recipe = dataclasses.replace(rules.recipe, restack_each_life=False)
        self._lanes = AtariLanes(rules.game, protocol, recipe, num_envs, threads=usable_cores())
        self._next_seeds = secrets.randbits(31) + np.arange(num_envs, dtype=object)
        self._scores, self._ages = np.zeros(num_envs), np.zeros(num_envs, int)
        self._started = time.time()
        depth, height, width = recipe.observation_shape
        shape = (height, width, depth) if channels_last else (depth, height, width)
        observations = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        super().__init__(num_envs, observations, gymnasium.spaces.Discrete(self._lanes.num_actions))
        self.metadata["render_fps"] = round(60 / protocol.frame_skip)

    def reset(self) -> np.ndarray:
        require(not any(self._options), "reset takes no options")
        for lane, seed in enumerate(self._seeds):
            if seed is not None:
                self._next_seeds[lane] = int(seed)
            self._start(lane)
        self._reset_seeds()
        self._ages[:] = 0
        return self._shown(self._lanes.observations.copy())

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        stacks = np.empty_like(self._lanes.observations)
        step = self._lanes._step_into(stacks, np.arange(self.num_envs), self._actions)
        self._scores += step.rewards
        self._ages += 1
        life_ended = step.life_lost & self.rules.protocol.restart_each_life
        game_ended = step.terminated | step.truncated
        dones, shown = game_ended | life_ended, self._shown(stacks)
        cut_off = (step.truncated & ~life_ended).tolist()
        infos: list[dict[str, Any]] = [
            {"lives": lives, "TimeLimit.truncated": cut}
            for lives, cut in zip(self._lanes._lives().tolist(), cut_off, strict=True)
        ]
        if dones.any():
            game_ended[self._start_next_life(np.flatnonzero(life_ended & ~game_ended))] = True
            for lane in np.flatnonzero(dones).tolist():
                infos[lane]["terminal_observation"] = shown[lane].copy()
                if game_ended[lane]:
                    infos[lane]["episode"] = self._record(lane)
                    self._start(lane)
                stacks[lane, :-1], stacks[lane, -1] = 0, self._lanes.observations[lane, -1]
                self._ages[lane] = 0
        rewards = np.sign(step.rewards) if self._clip_reward else step.rewards
        return shown, rewards.astype(np.float32), dones, infos

    def _start(self, lane: int) -> None:
        self._lanes.start(lane, self._next_seeds[lane])
        self._next_seeds[lane] += self.num_envs
        self._scores[lane] = 0

    def _start_next_life(self, lanes: np.ndarray) -> list[int]:
        """As `EpisodicLifeEnv` and `FireResetEnv` reset. Returns the lanes whose games ended."""
        ended: list[int] = []

        def play(chosen: np.ndarray, action: int) -> np.ndarray:
            if ended:
                chosen = np.setdiff1d(chosen, ended)
            if not len(chosen):
                return chosen
            step = self._lanes.step(chosen, np.full(len(chosen), action))
            self._scores[chosen] += step.rewards
            ended.extend(chosen[step.terminated | step.truncated].tolist())
            return chosen[step.life_lost]

        play(lanes, 0)
        if _FIRE in self.rules.protocol.action_codes(self.rules.game):
            for action in (1, 2):
                lost_another = play(lanes, action)
                play(lost_another, 0)
        return ended

    def _shown(self, stacks: np.ndarray) -> np.ndarray:
        """A view, with the pictures from before each lane's last reset blacked out."""
        depth = stacks.shape[1]
        for lane in (self._ages < depth - 1).nonzero()[0].tolist():
            stacks[lane, : depth - 1 - self._ages[lane]] = 0
        return stacks.transpose(0, 2, 3, 1) if self._channels_last else stacks

    def _record(self, lane: int) -> dict[str, float]:
        """`Monitor` sits under the wrappers, so its length counts the emulator's steps."""
        frames = len(self._lanes.log(lane)["frame_actions"])
        episode = {
            "r": float(self._scores[lane]),
            "l": -(-frames // self.rules.protocol.inner_frame_skip),
            "t": round(time.time() - self._started, 6),
        }
        if self._writers:
            self._writers[lane].write_row(episode)
        return episode

    def get_images(self) -> list[np.ndarray]:
        return [self._lanes.render(lane) for lane in range(self.num_envs)]

    def close(self) -> None:
        self._lanes.close()
        for writer in self._writers:
            writer.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise InputError(f"these games are not Python objects, so {attr_name} cannot be set")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError(f"these games are not Python objects, so they have no {method_name}")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def make_atari_env(
    env_id: str,
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | Path | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: type | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    *,
    n_stack: int | None = None,
) -> AtariVecEnv:
    """As Stable-Baselines3's `make_atari_env`, on our console.

    Args:
        env_id: Such as `PongNoFrameskip-v4` or `ALE/Pong-v5`, whose rules it keeps.
        n_envs: How many copies.
        seed: Copy `i` plays the episodes of seeds `seed + i`, `seed + i + n_envs` and so on.
        start_index: The number of the first monitor file.
        monitor_dir: Where to write `Monitor`'s files.
        wrapper_kwargs: For `AtariWrapper`.
        env_kwargs: For ale-py, such as `mode` and `full_action_space`.
        vec_env_cls: Not used, since threads already fill the cores.
        vec_env_kwargs: Not used.
        n_stack: Does the work of `VecFrameStack` and `VecTransposeImage`, which is much quicker.

    Returns:
        The games. Observations are [84, 84, 1], or with `n_stack`, [n_stack, 84, 84].

    Example:
        >>> make_atari_env("PongNoFrameskip-v4", n_envs=2, seed=0, n_stack=4).reset().shape
        (2, 4, 84, 84)
    """
    game = resolve_game(env_id)
    wrapper = from_plain(gym_rules.Wrapper, to_plain(wrapper_kwargs or {}))
    usual = dataclasses.asdict(gym_rules.emulator_of(NamedGame(game, env_id)))
    emulator = from_plain(gym_rules.Emulator, usual | to_plain(env_kwargs or {}))
    require(
        emulator.frameskip is not None,
        f"{env_id} skips frames at random, which is not supported here: use NoFrameskip-v4",
    )
    require(emulator.obs_type == "rgb", f"obs_type must be rgb, got {emulator.obs_type}")
    protocol, _ = gym_rules.wrapped(emulator, wrapper)
    size, stack = wrapper.screen_size, 1 if n_stack is None else n_stack
    recipe = dataclasses.replace(
        RECIPES["sb3"],
        height=size,
        width=size,
        stack=stack,
        pool=wrapper.frame_skip > 1,
        restack_each_life=wrapper.terminal_on_life_loss,
    )
    described = WrapperSpec("AtariWrapper", "", dataclasses.asdict(wrapper))
    writers = []
    if monitor_dir is not None:
        header = {"t_start": time.time(), "env_id": env_id}
        numbers = range(start_index, start_index + n_envs)
        writers = [ResultsWriter(str(Path(monitor_dir, str(n))), header) for n in numbers]
    envs = AtariVecEnv(
        Rules(game, protocol, recipe),
        EnvSpec(env_id, kwargs=to_plain(env_kwargs or {}), additional_wrappers=(described,)),
        n_envs,
        clip_reward=wrapper.clip_reward,
        channels_last=n_stack is None,
        writers=writers,
    )
    envs.seed(seed)
    return envs
