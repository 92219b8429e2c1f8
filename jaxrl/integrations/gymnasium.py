"""Importing this gives each game an id, such as `jaxrl/MsPacman-v0`, for `make` and `make_vec`."""

from typing import Any

import gymnasium
import numpy as np

from jaxrl.atari import games
from jaxrl.atari.vector import Info, VectorEnv
from jaxrl.errors import require

__all__ = ["AtariEnv"]


class AtariEnv(gymnasium.Env):
    """One game, with its preprocessing done, as a `gymnasium.Env`.

    Args:
        game: Any common spelling of its name.
        **options: Those of `VectorEnv`, such as `protocol`, `recipe` and `episodic_life`.

    Example:
        >>> env = gymnasium.make("jaxrl/Pong-v0", protocol="dopamine", recipe="dopamine")
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(2)
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, game: str, **options: Any) -> None:
        require("seed" not in options, "give the seed to reset")
        self._envs = VectorEnv(game, 1, autoreset_mode="Disabled", **options)
        self._life_ended = False
        self.rules, self.render_mode = self._envs.rules, self._envs.render_mode
        self.metadata = self.metadata | {"render_fps": self._envs.metadata["render_fps"]}
        self.action_space = self._envs.single_action_space
        self.observation_space = self._envs.single_observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        """Start a game, or under `episodic_life` go on after a lost life if there is no seed.

        Args:
            seed: Gives the episode that it gives in `VectorEnv`, and decides the later ones.
            options: There are none.

        Returns:
            The observation, uint8 [C, H, W], and the info.
        """
        require(not options, f"reset takes no options, got {options}")
        super().reset(seed=seed)
        if seed is None and not self._life_ended:
            seed = int(self.np_random.integers(2**31))
        observations, info = self._envs.reset(seed=[seed], options={"reset_mask": [True]})
        self._life_ended = False
        return observations[0], _first(info)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Play one action.

        Args:
            action: An integer.

        Returns:
            The observation, reward, terminated, truncated and the info.
        """
        observations, rewards, terminated, truncated, info = self._envs.step([action])
        self._life_ended = terminated[0] and not info["terminated"][0] and not truncated[0]
        flags = bool(terminated[0]), bool(truncated[0])
        return observations[0], float(rewards[0]), *flags, _first(info)

    def render(self) -> Any:
        """The latest screen, RGB uint8 [H, 160, 3], or None with no `render_mode`."""
        screens = self._envs.render()
        return None if screens is None else screens[0]

    def close(self) -> None:
        """Release the game."""
        self._envs.close()


def _first(info: Info) -> Info:
    return {key: values[0].item() for key, values in info.items() if not key.startswith("_")}


def _make_vector(game: str, num_envs: int, **options: Any) -> VectorEnv:
    options.setdefault("seed", None)
    return VectorEnv(game, num_envs, **options)


for _game in games():
    gymnasium.register(
        f"jaxrl/{_game.title().replace('_', '')}-v0",
        entry_point=f"{__name__}:AtariEnv",
        vector_entry_point=f"{__name__}:_make_vector",
        kwargs={"game": _game},
    )
