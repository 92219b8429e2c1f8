"""In place of `import envpool`, write `from jaxrl.integrations import envpool`."""

import dataclasses
import types
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from jaxrl.atari import PROTOCOLS, RECIPES
from jaxrl.atari.vector import Info, VectorEnv
from jaxrl.errors import require
from jaxrl.settings import from_plain, to_plain

__all__ = ["Pool", "make", "make_gymnasium"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """EnvPool's options for Atari, with its defaults."""

    num_envs: int = 1
    batch_size: int = 0
    num_threads: int = 0
    thread_affinity_offset: int = -1  # Our threads are not pinned to cores.
    seed: int = 42
    max_episode_steps: int = 27_000
    stack_num: int = 4
    frame_skip: int = 4
    noop_max: int = 30
    episodic_life: bool = False
    reward_clip: bool = False
    use_fire_reset: bool = True
    img_height: int = 84
    img_width: int = 84
    mode: int = -1
    difficulty: int = -1
    full_action_space: bool = False
    repeat_action_probability: float = 0.0
    use_inter_area_resize: bool = True
    gray_scale: bool = True
    render_mode: str | None = None

    def __post_init__(self) -> None:
        require(
            self.batch_size in (0, self.num_envs),
            "every game takes part in every step, so batch_size must equal num_envs",
        )
        require(self.use_inter_area_resize, "use_inter_area_resize=False is not supported")
        require(
            self.use_fire_reset or not self.episodic_life,
            "episodic_life with use_fire_reset=False is not supported",
        )


class Pool(VectorEnv, gymnasium.Env):  # type: ignore[misc]
    """What `make` gives: a `VectorEnv` whose spaces are of one game, as EnvPool's are."""

    def __init__(self, task_id: str, config: Config) -> None:
        protocol = dataclasses.replace(
            PROTOCOLS["envpool"],
            step_cap=config.max_episode_steps,
            frame_skip=config.frame_skip,
            max_noops=config.noop_max,
            fire="frame" if config.use_fire_reset else "never",
            mode=None if config.mode == -1 else config.mode,
            difficulty=None if config.difficulty == -1 else config.difficulty,
            full_action_space=config.full_action_space,
            sticky_probability=config.repeat_action_probability,
        )
        recipe = dataclasses.replace(
            RECIPES["envpool"],
            stack=config.stack_num,
            height=config.img_height,
            width=config.img_width,
            colour="ale_grey" if config.gray_scale else "rgb",
        )
        super().__init__(
            task_id,
            config.num_envs,
            protocol=protocol,
            recipe=recipe,
            seed=config.seed,
            episodic_life=config.episodic_life,
            reward_clip=config.reward_clip,
            threads=config.num_threads or None,
            render_mode=config.render_mode,
        )
        self.action_space = self.single_action_space
        self.observation_space = self.single_observation_space
        self.config, self.is_vector_env = dataclasses.asdict(config), True
        self.spec: Any = types.SimpleNamespace(id=task_id, config=config)
        self._sent: np.ndarray | None = None

    def __len__(self) -> int:
        return self.num_envs

    def step(self, actions: Any, env_id: Sequence[int] | None = None) -> Any:
        """`send`, and then `recv`.

        Args:
            actions: [N] integers.
            env_id: The game that each is for. It must name them all.

        Returns:
            Observations [N, C, H, W], rewards [N], terminated [N], truncated [N] and the info.
        """
        self.send(actions, env_id)
        return self.recv()

    def async_reset(self) -> None:
        """Have the next `recv` start every game anew."""
        self._wait_for_compiled_code()
        self._records["game_ended"], self._was_reset = True, True
        self._sent = np.zeros(self.num_envs, int)

    def send(self, action: Any, env_id: Sequence[int] | None = None) -> None:
        """Choose the actions that `recv` will play.

        Args:
            action: [N] integers.
            env_id: The game that each is for. It must name them all.
        """
        action = np.array(action)
        if env_id is not None:
            require(
                action.shape == (self.num_envs,) and sorted(env_id) == list(range(self.num_envs)),
                "every game takes part in every step, so env_id must name each once",
            )
            action = action[np.argsort(env_id)]
        self._sent = action

    def recv(self) -> Any:
        """Play the actions that were sent, and give what `step` gives."""
        require(self._sent is not None, "call send or async_reset before recv")
        actions, self._sent = self._sent, None
        return super().step(actions)

    def _info(self, chosen: np.ndarray | None = None) -> Info:
        info = {key: values for key, values in super()._info().items() if key[0] != "_"}
        env_id = np.arange(self.num_envs, dtype=np.int32)
        return info | {"terminated": info["terminated"].astype(np.int32), "env_id": env_id}


def make(task_id: str, env_type: str, **options: Any) -> Pool:
    """As `envpool.make`, for Atari.

    Args:
        task_id: Such as `Pong-v5`.
        env_type: `gymnasium`, or `gym`, which has meant the same since EnvPool 1.
        **options: EnvPool's, such as `num_envs`, `seed`, `episodic_life` and `reward_clip`.

    Returns:
        The games, with `reset`, `step`, `send`, `recv` and `xla`.

    Example:
        >>> envs = make("Pong-v5", env_type="gym", num_envs=2, episodic_life=True)
        >>> envs.reset()[0].shape, envs.action_space
        ((2, 4, 84, 84), Discrete(6))
    """
    require(env_type in ("gym", "gymnasium"), f"env_type must be gymnasium or gym, got {env_type}")
    return Pool(task_id, from_plain(Config, to_plain(options)))


def make_gymnasium(task_id: str, **options: Any) -> Pool:
    """As `envpool.make_gymnasium`, for Atari.

    Args:
        task_id: Such as `Pong-v5`.
        **options: As in `make`.

    Returns:
        The games.

    Example:
        >>> len(make_gymnasium("Pong-v5", num_envs=2))
        2
    """
    return make(task_id, "gymnasium", **options)
