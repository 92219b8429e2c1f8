"""Which wrappers an Atari agent had, from the episodes that a monitor recorded in its training.

Lengths add up to the model's steps if the monitor lay outside the frame skip, and to four times as
many if beneath it. The first games are nearly random, so random play shows how long a step was.
"""

import contextlib
import math
import re
from pathlib import Path
from typing import Literal

import numpy as np

from jaxrl import files
from jaxrl.envs import env_spec
from jaxrl.errors import InputError
from jaxrl.importers.env_ids import monitor_files
from jaxrl.importers.sb3_file import Sb3File, TrainingEpisode

Reading = Literal["both_skip", "wrapper_skips", "gymnasium_wrappers"]

_ROW = re.compile(r"(?m)^(-?\d+(?:\.\d+)?),(\d{1,9}),(\d+(?:\.\d+)?)(?:,|$)")
_MAX_BYTES, _BUFFER_SIZE = 2**26, 100
_FIRST_GAMES, _RANDOM_GAMES, _MAX_RANDOM_STEPS = 10, 5, 5000


def reading(file: Sb3File, folder: Path, game: str) -> Reading | None:
    """None unless the episodes rule out the other readings."""
    episodes = _episodes(file, folder)
    if not episodes:
        return None
    first = episodes[:_FIRST_GAMES]
    random_length, best_random_score = _random_play(game)
    frames = 4 * random_length / max(np.median([episode.length for episode in first]), 1)
    lengths = [episode.length for episode in episodes]
    recorded, steps = sum(lengths), file.setting("num_timesteps", 0)
    unfinished = 2 * max(lengths) * file.setting("n_envs", 1)
    if 2 <= frames < 8:
        if recorded > 2 * steps:
            return "both_skip"
        if steps - unfinished <= recorded <= steps and recorded + unfinished < 4 * steps:
            return "gymnasium_wrappers"
    is_unskilled = np.median([episode.score for episode in first]) <= best_random_score
    return "wrapper_skips" if 0.5 <= frames < 2 and recorded > 2 * steps and is_unskilled else None


def _episodes(file: Sb3File, folder: Path) -> list[TrainingEpisode]:
    """Every episode up to the saving of the model, in order, or none if some are missing."""
    kept, paths = file.last_episodes, monitor_files(folder)
    if 0 < len(kept) < _BUFFER_SIZE:
        return kept
    if len(paths) != file.setting("n_envs", 1) and any(path.name[0].isdigit() for path in paths):
        return []
    episodes = []
    for path in paths:
        with contextlib.suppress(InputError):
            rows = _ROW.findall(files.read_text(path, max_bytes=_MAX_BYTES))
            episodes += [TrainingEpisode(float(r), int(n), float(t)) for r, n, t in rows]
    saved_at = max((episode.seconds for episode in kept), default=math.inf)
    return sorted((e for e in episodes if e.seconds <= saved_at), key=lambda e: e.seconds)


def _random_play(game: str) -> tuple[float, float]:
    """The median length in steps of four frames, which may be infinite, and the best score."""
    lengths, scores = np.full(_RANDOM_GAMES, np.inf), np.zeros(_RANDOM_GAMES)
    rng, playing = np.random.default_rng(0), np.arange(_RANDOM_GAMES)
    with env_spec(game, protocol="ale-v5", recipe="ram").open(_RANDOM_GAMES) as lanes:
        for lane in range(_RANDOM_GAMES):
            lanes.start(lane, lane)
        for count in range(1, _MAX_RANDOM_STEPS):
            step = lanes.step(playing, rng.integers(0, lanes.num_actions, len(playing)))
            scores[playing] += step.rewards
            lengths[playing[step.terminated]] = count
            if not len(playing := playing[~step.terminated]):
                break
    return float(np.median(lengths)), float(scores.max())
