"""An expert's demonstrations, checked, and served clean or confounded."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from jaxrl import files
from jaxrl.atari.digits import BITMAP, digits_named, table_as_text
from jaxrl.atari.games import resolve_game
from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.atari.recipe import Recipe
from jaxrl.data.dqn_replay import is_dqn_replay, open_dqn_replay
from jaxrl.data.result import load_result
from jaxrl.data.setup import is_result
from jaxrl.data.summary import SUMMARY
from jaxrl.data.trajectories import Demonstrations, Trajectory, demonstrations, replayed
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.progress import Progress

DEFAULT_STEPS = 50_000
_FRAME = (84, 84)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Dataset:
    """Demonstrations for imitation. Each frame is held once, and digits are drawn as needed."""

    samples: Demonstrations
    game: str
    protocol: Protocol  # The rules that the expert played under, and that its clones will.
    digits: str = BITMAP  # As in `Recipe.action_digits`.
    expert_scores: tuple[float, ...] = ()  # DQN Replay has only clipped rewards, so it gives none.
    name: str = "the dataset"
    warnings: tuple[str, ...] = ()  # Reasons why its clones may score less than they should.

    def __post_init__(self) -> None:
        frames, actions = self.samples.frames, self.samples.actions
        require(len(frames), f"{self.name} is empty: the selection has no demonstration steps")
        require(
            frames.shape[1:] == _FRAME,
            f"{self.name} must have 84×84 frames, got {'×'.join(map(str, frames.shape[1:]))}",
        )
        worst = actions.min() if actions.min() < 0 else actions.max()
        require(
            0 <= worst < self.num_actions,
            f"{self.name} is not of {self.game}: it has action {worst}, "
            f"and that game's are 0 to {self.num_actions - 1}",
        )
        drawable = len(digits_named(self.digits).coverage)
        require(
            drawable >= self.num_actions,
            f"the coverage table has {drawable} actions, and {self.game} has {self.num_actions}",
        )
        self.recipe(1, "confounded")

    def __len__(self) -> int:
        return len(self.samples.actions)

    def __repr__(self) -> str:
        return f"Dataset({self.game}, {len(self):,} steps)"

    @property
    def num_actions(self) -> int:
        """The size of the game's action set."""
        return len(self.protocol.action_codes(self.game))

    @property
    def repeat_rate(self) -> float:
        """The share of steps, after an episode's first, on which the expert repeats its action."""
        return repeat_rate(np.split(self.samples.actions, np.flatnonzero(self.samples.steps == 0)))

    def recipe(self, stack: int, view: str) -> Recipe:
        """The preprocessing under which a playing agent sees what `observations` gives.

        Args:
            stack: Frames in an observation.
            view: `clean`, or `confounded` to draw the previous action.

        Returns:
            The recipe.
        """
        return Recipe(stack=stack, action_digits=self.digits if view == "confounded" else None)

    def observations(self, rows: np.ndarray, recipe: Recipe) -> np.ndarray:
        """Build a batch of observations.

        Args:
            rows: [B] indices.
            recipe: From `recipe`.

        Returns:
            uint8 [B, stack, 84, 84].
        """
        stacks = self.samples.stacks(recipe.stack, rows)
        if recipe.action_digits is None:
            return stacks
        return digits_named(recipe.action_digits).draw(stacks, self.samples.previous_actions[rows])

    def split(self, held_out: float) -> tuple[np.ndarray, np.ndarray]:
        """Hold out the last rows.

        Neighbouring frames are nearly equal, so the cut moves to the nearest start of an episode,
        unless that would halve or double either part.

        Args:
            held_out: The share to hold out.

        Returns:
            The rows to train on, and the rows held out.
        """
        size = len(self)
        require(size >= 2, f"{self.name} has one step, so none can be held out")
        cut = min(max(round(size * (1 - held_out)), 1), size - 1)
        starts = np.flatnonzero(self.samples.steps == 0)
        start = starts[np.abs(starts - cut).argmin()]
        if 0.5 < (size - start) / (size - cut) < 2 and 0.5 < start / cut < 2:
            cut = start
        return np.arange(cut), np.arange(cut, size)

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """All that a run depends on. It does not include where the files were."""
        digest = xxhash.xxh3_128()
        for array in self.samples:
            digest.update(np.ascontiguousarray(array).data)
        described = {"game": self.game, "protocol": self.protocol, "digits": self.digits}
        return {**described, "steps": len(self), "xxh3": digest.hexdigest()}


def repeat_rate(episodes: Iterable[np.ndarray]) -> float:
    """How often an action is the one before it, given each episode's actions."""
    repeats = np.concatenate([actions[1:] == actions[:-1] for actions in episodes])
    return float(repeats.sum() / max(len(repeats), 1))


def load_dataset(
    path: files.PathLike,
    *,
    game: str | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    digits: files.PathLike | None = None,
    progress: bool = False,
) -> Dataset:
    """Read demonstrations from an evaluation's result, or from DQN Replay files.

    Args:
        path: The result's folder, or the folder of DQN Replay files.
        game: Needed for DQN Replay if no folder is named after it. Otherwise it is checked.
        steps: Take the first so many; 50,000 by default. DQN Replay's padding counts.
        episodes: Take the first so many whole episodes instead, or all there are.
        digits: An `.npz` file whose `coverage`, uint8 [actions, 84, 84], replaces our digits.
        progress: Show progress on standard error.

    Returns:
        The demonstrations, with the rules that they were played under.
    """
    require(steps is None or episodes is None, "select demonstrations by steps or by episodes")
    for unit, count in (("steps", steps), ("episodes", episodes)):
        require(count is None or count >= 1, f"an empty dataset was asked for: {count} {unit}")
    steps = None if episodes else steps or DEFAULT_STEPS
    path = Path(path).expanduser()
    require(path.exists(), f"{path} does not exist")
    table = BITMAP if digits is None else _read_digits(digits)

    scores: tuple[float, ...] = ()
    warnings: tuple[str, ...] = ()
    if is_result(path.parent if path.name == SUMMARY else path):
        result = load_result(path)
        env = result.setup.env
        if not isinstance(env, AtariSpec):
            raise InputError(f"{path} is a result on {env.id}, and this study needs an Atari game")
        game, protocol = _game(path, game, env.id), env.protocol
        count = episodes or int(np.searchsorted(result.lengths.cumsum(), steps or 0)) + 1
        scores, total = tuple(result.scores[:count].tolist()), int(result.lengths[:count].sum())
        stored = (result.episodes[index] for index in range(len(scores)))
        trajectories = replayed(stored, Recipe(stack=1))
    else:
        require(
            is_dqn_replay(path),
            f"{path} holds no demonstrations: give the folder that `jaxrl evaluate` wrote, "
            "or one with DQN Replay files",
        )
        replay = open_dqn_replay(path)
        game, protocol = _game(path, game, replay.game), PROTOCOLS["dopamine"]
        warnings = replay.warnings(game)
        total = (
            int(replay.whole_episodes()[0][:episodes].sum()) if episodes else len(replay.actions)
        )
        trajectories = replay.trajectories(max_records=steps, max_episodes=episodes)
    total = min(total, steps or total)
    with Progress("demonstrations", total, show=progress) as bar:
        samples = demonstrations(_first(trajectories, steps, bar))
    return Dataset(
        samples=samples,
        game=game,
        protocol=protocol,
        digits=table,
        expert_scores=scores,
        name=str(path),
        warnings=warnings,
    )


def _game(path: Path, asked: str | None, found: str | None) -> str:
    game = resolve_game(asked) if asked is not None else found
    if game is None:
        raise InputError(f"{path} does not say which game it is of; name one with --game")
    require(found in (None, game), f"{path} holds demonstrations of {found}, not {game}")
    return game


def _first(
    trajectories: Iterable[Trajectory], steps: int | None, bar: Progress
) -> Iterator[Trajectory]:
    done = 0
    for trajectory in trajectories:
        # `demonstrations` takes as many frames as there are actions.
        actions = trajectory.actions[: None if steps is None else steps - done]
        yield dataclasses.replace(trajectory, actions=actions)
        done += len(actions)
        bar.update(done)


def _read_digits(path: files.PathLike) -> str:
    arrays = files.read_arrays(Path(path).expanduser(), only=["coverage"])
    require("coverage" in arrays, f"{path} has no array called coverage")
    return table_as_text(arrays["coverage"])
