"""One way to describe, check, export and film a memory, a result or a DQN Replay folder."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageOps

from jaxrl.data import exports, memories
from jaxrl.data.dqn_replay import DqnReplay, is_dqn_replay, open_dqn_replay
from jaxrl.data.episode import Episode
from jaxrl.data.memories.pictures import MAX_PANELS
from jaxrl.data.result import Result, load_result
from jaxrl.data.setup import is_result
from jaxrl.data.summary import SUMMARY
from jaxrl.data.trajectories import Trajectory, replayed
from jaxrl.envs import Box, EnvSpec
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.files import PathLike
from jaxrl.progress import Progress

INFO_FORMAT = 1
_PANEL = (160, 160)
Source = np.ndarray | Result | DqnReplay


def open_source(path: PathLike, env: str | None = None) -> Source:
    path = Path(path)
    require(path.exists(), f"{path} does not exist")
    if path.name == SUMMARY or is_result(path):
        return load_result(path, env=env)
    require(env is None, f"--env is for a result, and {path} is not one")
    if is_dqn_replay(path):
        return open_dqn_replay(path)
    require(not path.is_dir(), f"{path} is neither a jaxrl result nor a DQN Replay folder")
    return memories.load(path)


def check_output(output: PathLike, inputs: Sequence[PathLike], *, overwrite: bool) -> None:
    """Refuse to replace an input, under any of its names, or anything else unless asked to."""
    output = Path(output)
    if not output.exists():
        return
    for given in map(Path, inputs):
        # One file of a result or of a checkpoint stands for the rest of its folder.
        whole = given.is_file() and (given.name == SUMMARY or is_dqn_replay(given))
        given = given.parent if whole else given
        inside = given.is_dir() and output.resolve().is_relative_to(given.resolve())
        require(
            not (inside or (given.exists() and os.path.samefile(given, output))),
            f"{output} is {'part of ' * inside}an input, which is never overwritten",
        )
    require(not output.is_dir(), f"{output} is a folder that already exists; choose a new name")
    require(overwrite, f"{output} already exists; choose another name, or pass --overwrite")


def describe(source: Source) -> dict[str, Any]:
    """What `jaxrl data info --json` prints. It reads no frames."""
    scores: np.ndarray | None
    shape: tuple[int, ...]
    if isinstance(source, Result):
        kind, lengths, scores = "result", source.lengths, source.scores
        env = source.setup.env
        size, shape, dtype = lengths.sum(), env.observation.shape, env.observation.dtype
        rules = env.protocol.name if isinstance(env, AtariSpec) else env.rules
        extra: dict[str, Any] = {"game": env.id, "protocol": rules}
    elif isinstance(source, DqnReplay):
        kind, (lengths, scores) = "dqn_replay", source.whole_episodes()
        size, shape, dtype = len(source.actions), source.frame_shape, "uint8"
        extra = {"checkpoint": source.checkpoint, "warnings": list(source.warnings())}
    else:
        kind, size, observation = "memory", len(source), source.dtype["s"]
        lengths, scores = memories.episode_index(source)[:, 2], memories.episode_returns(source)
        shape, dtype = observation.shape, observation.base.name
        envs, counts = np.unique(source["env"], return_counts=True)
        extra = {
            "unfinished": int(size - lengths.sum()),
            "transitions_by_env": dict(zip(map(str, envs), counts.tolist(), strict=True)),
            "positions": bool((source["pos"] != memories.UNKNOWN_POSITION).any()),
        }
    return {
        "format": INFO_FORMAT,
        "kind": kind,
        "records": int(size),
        "episodes": len(lengths),
        "observation": {"shape": list(shape), "dtype": dtype},
        "length": _spread(lengths),
        "score": _spread(scores),
        **extra,
    }


def _spread(values: np.ndarray | None) -> dict[str, float] | None:
    if values is None or not len(values) or not np.isfinite(values).all():
        return None
    return {"mean": float(values.mean()), "min": values.min().item(), "max": values.max().item()}


def faults(source: Source, *, progress: bool = False) -> list[str]:
    """Read everything: compare a memory's frames, replay a result, unpack a checkpoint."""
    if isinstance(source, np.ndarray):
        return memories.check(source, progress=progress)
    if isinstance(source, DqnReplay):
        try:
            for _ in _shown(source.trajectories(), "Checking", len(source.actions), progress):
                pass
        except ValueError as error:
            return [str(error)]
        return []
    found, env = [], source.setup.env
    cheapest = "ram" if isinstance(env, AtariSpec) else None
    with Progress("Replaying", len(source.scores), show=progress) as bar:
        for index, score in enumerate(source.scores):
            try:
                episode = source.episodes[index]
                next(replayed([episode], cheapest))
                require(episode.score == score, f"it scored {episode.score:g}, not {score:g}")
            except (ValueError, FileNotFoundError) as error:
                found.append(f"episode {index}: {error}")
            bar.update(index + 1)
    return found


def export(
    source: Source,
    output: PathLike,
    *,
    to: Literal["memory", "minari"],
    samples: int | None = None,
    recipe: str | None = None,
    stack: int = 1,
    env: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> int:
    """Write the first `samples` episodes, or all. Returns how many transitions."""
    require(samples is None or samples >= 1, f"samples must be at least 1, got {samples}")
    if isinstance(source, Result):
        setup, chosen = source.setup, range(len(source.scores))[:samples]
        eyes = _eyes(source, recipe, stack)
        pixels = eyes.recipe if isinstance(eyes, AtariSpec) else None
        trajectories = replayed((source.episodes[index] for index in chosen), pixels)
        total = source.lengths[:samples].sum()
        count: int | Box = eyes.actions if isinstance(eyes.actions, Box) else eyes.actions.size
        about: dict[str, Any] = {"setup": setup, "recipe": pixels}
    elif isinstance(source, DqnReplay):
        require(
            (recipe, stack) == (None, 1),
            "DQN Replay holds finished single frames; recipe and stack apply to results only",
        )
        trajectories = source.trajectories(max_episodes=samples)
        total = source.whole_episodes()[0][:samples].sum() if samples else len(source.actions)
        count = int(source.actions.max(initial=0)) + 1
        about = {"dqn_replay_checkpoint": source.checkpoint}
    else:
        raise InputError(
            "export takes a result or a DQN Replay folder; a memory cannot be exported, since it "
            "does not tell game over from a time-out"
        )
    trajectories = _shown(trajectories, "Exporting", int(total), progress)
    if to == "minari":
        return exports.write_minari(output, trajectories, num_actions=count, about=about)
    return exports.write_memory(output, trajectories, env=env, overwrite=overwrite)


def _eyes(result: Result, recipe: str | None, stack: int) -> EnvSpec:
    env = result.setup.env
    if not isinstance(env, AtariSpec):
        require((recipe, stack) == (None, 1), f"recipe and stack are for Atari, not for {env.id}")
        return env
    if recipe is None and result.parts.played.agent.name == "random":
        recipe = "envpool"  # It looks at nothing, and is given the RAM only because that is cheap.
    return env.seen_as(recipe, stack=stack)


def _shown(
    trajectories: Iterable[Trajectory], label: str, total: int, show: bool
) -> Iterator[Trajectory]:
    done = 0
    with Progress(label, total, show=show) as bar:
        for trajectory in trajectories:
            yield trajectory
            done += len(trajectory)
            bar.update(done)


def film(
    source: Source,
    output: PathLike,
    *,
    episodes: Sequence[int] | None = None,
    max_len: int | None = None,
    **options: Any,
) -> None:
    """Play episodes side by side: by default four, from different environments where possible."""
    from jaxrl.media.video import check_video

    check_video(output, options.get("fps", 1))
    require(max_len is None or max_len >= 1, f"max_len must be at least 1, got {max_len}")
    count = describe(source)["episodes"]
    require(count, "there is no finished episode to show")
    if episodes is None:
        episodes = _variety(source) if isinstance(source, np.ndarray) else range(min(count, 4))
    require(1 <= len(episodes) <= MAX_PANELS, f"a video shows 1 to {MAX_PANELS} episodes")
    for number in episodes:
        require(0 <= number < count, f"there is no episode {number}; they are 0 to {count - 1}")
    clips = dict(_clips(source, set(episodes), max_len))
    memories.write_video(
        output,
        [clips[number][0] for number in episodes],
        titles=[f"episode {number}{clips[number][1]}" for number in episodes],
        until_longest=True,
        **options,
    )


def _variety(memory: np.ndarray) -> list[int]:
    """Four episodes: each environment's first, then each one's second, and so on."""
    envs = memory["env"][memories.episode_index(memory)[:, 0]]
    by_env = [np.flatnonzero(envs == env)[:4].tolist() for env in np.unique(envs)]
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_env))
    return sorted([number for number in in_turn if number is not None][:4])


def _small_screens(episode: Episode, env: EnvSpec) -> Iterator[np.ndarray]:
    if isinstance(env, AtariSpec):
        recipe = env.seen_as("rgb", pool=True, height=105, width=80).recipe
        return (np.moveaxis(moment.observation, 0, -1) for moment in episode.moments(recipe))
    screens = (np.asarray(moment.screen) for moment in episode.moments(screens=True))
    return (np.array(ImageOps.contain(Image.fromarray(screen), _PANEL)) for screen in screens)


def _clips(
    source: Source, numbers: set[int], max_len: int | None
) -> Iterator[tuple[int, tuple[np.ndarray, str]]]:
    """Each episode's number, frames [T, H, W, C] and the rest of its title."""
    if isinstance(source, Result):
        for number in numbers:
            episode = source.episodes[number]
            frames = itertools.islice(_small_screens(episode, source.setup.env), max_len)
            yield number, (np.array(list(frames)), f", score {episode.score:g}")
    elif isinstance(source, DqnReplay):
        for number, trajectory in enumerate(source.trajectories(max_episodes=max(numbers) + 1)):
            if number in numbers:
                yield number, (np.moveaxis(trajectory.observations[:max_len], 1, -1), "")
    else:
        index = memories.episode_index(source)
        for number in numbers:
            records = source[index[number, 0] : index[number, 1] + 1]
            shown = records[:max_len]
            clip = np.concatenate([shown["s"], shown["s_"][-1:]])[:max_len]
            yield number, (clip, f", env {records['env'][0]}, score {records['r'].sum():.4g}")
