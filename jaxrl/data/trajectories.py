"""Episodes as transitions, whatever they were read from."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from jaxrl.data.episode import Episode
from jaxrl.data.result import Result
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import require
from jaxrl.shapes import check_shapes

__all__ = ["NOT_IN_SET", "NO_FRAME", "Demonstrations", "Trajectory", "demonstrations", "replayed"]

NO_FRAME = -1  # In `executed_actions`: the step was over by then.
NOT_IN_SET = -2  # In `executed_actions`: the console held NOOP, in a game that has none.
_VARIANCE_FRAMES = 100_000


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Trajectory:
    """T steps of one episode. What the source did not record is None."""

    observations: np.ndarray  # [T + 1, ...]; only T if the final one was not recorded.
    actions: np.ndarray  # [T] int32, or [T, D] float32; as chosen.
    rewards: np.ndarray | None  # [T] float64
    terminated: bool  # The game is over.
    truncated: bool  # A cap, or the end of the recording, cut it short.
    life_lost: np.ndarray | None = None  # [T] bool; a life was lost and the game went on.
    # [T, frame skip] int8: what the console got on each frame, which sticky actions can change.
    executed_actions: np.ndarray | None = None
    channels_first: bool = True  # Atari's pictures are [C, H, W]. Others are as they came.

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"Trajectory({len(self)} steps, terminated={self.terminated})"

    def closed(self) -> Self:
        """With T + 1 observations, as other formats need.

        A missing final one is black after game over, where no learner looks at it. Otherwise the
        last step is dropped, since learners would bootstrap from a made-up frame.
        """
        if len(self.observations) > len(self):
            return self
        if self.terminated:
            black = np.zeros_like(self.observations[:1])
            return dataclasses.replace(self, observations=np.vstack([self.observations, black]))
        names = ("actions", "rewards", "life_lost", "executed_actions")
        shorter = {name: a[:-1] for name in names if (a := getattr(self, name)) is not None}
        return dataclasses.replace(self, **shorter)


def replayed(episodes: Result | Iterable[Episode], recipe: Any = None) -> Iterator[Trajectory]:
    """Rebuild stored episodes from their action logs, one at a time. It needs no weights.

    Args:
        episodes: A result, or some of its episodes.
        recipe: On Atari, another `Recipe` for the observations, or its name.

    Yields:
        One trajectory per episode.
    """
    for episode in episodes.episodes if isinstance(episodes, Result) else episodes:
        rewards = np.empty(episode.length + 1)
        env = episode.setup.env if episode.setup else None
        atari = env if isinstance(env, AtariSpec) else None
        for t, moment in enumerate(episode.moments(recipe)):
            if t == 0:
                first = moment.observation
                observations = np.empty((len(rewards), *first.shape), first.dtype)
            observations[t], rewards[t] = moment.observation, moment.reward
        require(
            np.array_equal(rewards[1:], episode.rewards),
            f"episode {episode.index} is damaged: its actions do not earn its stored rewards",
        )
        yield Trajectory(
            observations=observations,
            actions=episode.actions,
            rewards=episode.rewards,
            terminated=not episode.truncated,
            truncated=episode.truncated,
            life_lost=episode.life_lost if atari else None,
            executed_actions=_executed(episode, atari) if atari else None,
            channels_first=bool(atari),
        )


def _executed(episode: Episode, env: AtariSpec) -> np.ndarray:
    """The frames of each step's own action; those that restart a life are the protocol's."""
    protocol, log = env.protocol, episode.log
    index_of = np.full(256, NOT_IN_SET, np.int8)
    codes = protocol.action_codes(env.id)
    index_of[list(codes)] = range(len(codes))
    played = log["step_frames"]
    # The log opens with no-ops and FIRE, so count back from its end.
    first = len(log["frame_actions"]) - played.sum() + np.cumsum(played) - played
    offsets = np.arange(protocol.max_frame_skip or protocol.frame_skip)
    own = offsets < np.minimum(played, log["step_skips"])[:, None]
    frames = log["frame_actions"].take(first[:, None] + offsets, mode="clip")
    return np.where(own, index_of[frames], np.int8(NO_FRAME))


class Demonstrations(NamedTuple):
    """One sample per decision, for imitation. Each frame is stored once."""

    frames: np.ndarray  # uint8 [M, H, W]
    actions: np.ndarray  # [M] int32; chosen on seeing the frame.
    previous_actions: np.ndarray  # [M] int32; 0 at the start of a trajectory.
    steps: np.ndarray  # [M] int32; how many samples of its trajectory come before.

    def stacks(self, size: int, samples: np.ndarray | None = None) -> np.ndarray:
        """Build frame stacks, oldest first. A trajectory's first frame repeats as needed.

        Args:
            size: Frames in each stack.
            samples: [B] indices. The default is all of them.

        Returns:
            uint8 [B, size, H, W].
        """
        require(size >= 1, f"a stack holds at least one frame, got {size}")
        samples = np.arange(len(self.frames)) if samples is None else np.asarray(samples)
        check_shapes(samples=(samples, "B"))
        back = np.minimum(np.arange(size)[::-1], self.steps[samples, None])
        return self.frames[samples[:, None] - back]

    def pixel_variance(self) -> float:
        """The variance of all pixels / 255 in the first 100,000 frames."""
        frames = self.frames[:_VARIANCE_FRAMES]
        require(frames.size, "there are no frames to take the variance of")
        total = squares = 0
        for start in range(0, len(frames), 64):
            pixels = frames[start : start + 64].astype(np.uint16)
            total += int(pixels.sum(dtype=np.uint64))
            squares += int((pixels * pixels).sum(dtype=np.uint64))
        return (squares * frames.size - total**2) / (255 * frames.size) ** 2


def demonstrations(trajectories: Iterable[Trajectory]) -> Demonstrations:
    """Join trajectories into samples for imitation.

    Args:
        trajectories: Their observations are single grey frames, [T, 1, H, W].

    Returns:
        One sample per action.
    """
    # A bytearray grows in place, where concatenating would hold every frame twice.
    pixels, shape, columns = bytearray(), None, [np.zeros((3, 0), np.int32)]
    for trajectory in trajectories:
        frames, actions = trajectory.observations[: len(trajectory)], trajectory.actions
        shape = shape or frames.shape[2:]
        require(
            frames.shape[1:] == (1, *shape),
            f"demonstrations are single frames of shape {(1, *shape)}, got {frames.shape[1:]}",
        )
        pixels += np.ascontiguousarray(frames, np.uint8).data
        previous = np.append(0, actions)[:-1]
        columns.append(np.array([actions, previous, np.arange(len(actions))], np.int32))
    table = np.hstack(columns)
    frames = np.frombuffer(pixels, np.uint8).reshape(table.shape[1], *shape or (0, 0))
    return Demonstrations(frames, *table)
