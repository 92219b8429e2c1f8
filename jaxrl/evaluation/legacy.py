"""The original script's `X.eval.gz` and `X.summary.dat`, for its users' scripts.

They are pickles, so we write them and never read them.
"""

import gzip
import io
import pickle
import socket
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl import files, returns
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.data.result import Result

# In protocol 3, pickles can be spliced into a list, so one episode is in memory at a time.
_PROTOCOL = 3


class _AnyNumpyPickler(pickle.Pickler):
    """NumPy 2 pickles name modules that NumPy 1, which those scripts run on, does not have."""

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, np.ndarray):
            return NotImplemented
        if obj.dtype.hasobject:
            return np.ndarray, (obj.shape, "O"), None, None, iter(enumerate(obj))
        return np.ndarray, (obj.shape, obj.dtype.str, bytearray(obj.tobytes()))


def legacy_paths(output: Path) -> tuple[Path, Path]:
    stem = output.absolute().with_suffix("")
    return Path(f"{stem}.eval.gz"), Path(f"{stem}.summary.dat")


def write_legacy_files(
    result: Result,
    output: Path,
    return_samples: Callable[[int], Mapping[int, np.ndarray]] = lambda index: {},
) -> None:
    """`return_samples(episode index)` gives the multiverse's returns, [M, steps], by step."""
    episodes_path, summary_path = legacy_paths(output)
    with (
        files.atomic_path(episodes_path) as temporary,
        temporary.open("wb") as file,
        gzip.GzipFile(f"{episodes_path.stem}.{files.SIGNATURE}", "wb", 1, file) as stream,
    ):
        stream.write(pickle.PROTO + bytes([_PROTOCOL]) + pickle.EMPTY_LIST)
        for episode in result.episodes:
            entry = _entry(episode, result.setup.value_meaning, return_samples(episode.index))
            buffer = io.BytesIO()
            _AnyNumpyPickler(buffer, _PROTOCOL).dump(entry)
            stream.write(buffer.getbuffer()[2:-1])
            stream.write(pickle.APPEND)
        stream.write(pickle.STOP)
    rows = result.parts.scores.episodes
    summary = {
        "episode_lengths": [row.length for row in rows],
        "episode_scores": [row.score for row in rows],
        "noops": [row.noops or 0 for row in rows],
        "hostname": socket.gethostname(),
    }
    with files.atomic_path(summary_path) as temporary:
        # A pickle's reader stops at its end, and never sees what follows.
        temporary.write_bytes(pickle.dumps(summary, _PROTOCOL) + files.SIGNATURE.encode())


def _entry(
    episode: Episode, meaning: ValueMeaning | None, samples: Mapping[int, np.ndarray]
) -> dict[str, Any]:
    meaning, steps = meaning or ValueMeaning(), np.arange(episode.length)
    by_step = np.full(episode.length, None, object)
    for step, sample in samples.items():
        by_step[step] = sample
    no_values = np.full(episode.length, np.nan, np.float32)
    entry = {
        "times": steps.astype(np.float64),
        "model_values": no_values if episode.values is None else episode.values,
        "rewards": meaning.transform(episode.rewards),
        "raw_rewards": episode.rewards,
        "mv_return_sample": by_step,
        "prev_state_hash": episode.state_hashes.view(np.int64),
        "is_running": (steps < episode.length - 1) | episode.truncated,
        "actions": episode.actions,
        "probs": episode.probabilities,
        "noops": episode.noops,
        "reward_scale": meaning.reward_scale,
    }
    if episode.head_values is None:
        return entry
    at, horizons = np.array(episode.eval_horizons, np.int32), np.array(meaning.horizons)
    entry |= {"horizons": at, "values": episode.values_at()}
    if meaning.needs_rediscounting:
        with warnings.catch_warnings(action="ignore"):  # The audit gives that warning, once.
            curves = returns.rediscount(
                episode.head_values, horizons, old_gamma=meaning.head_gamma, new_gamma=meaning.gamma
            )
        entry["tvf_discounted_values"] = entry["values"]
        entry["values"] = returns.interpolate(curves, horizons, at).astype(np.float32)
        if meaning.value_is_last_head:
            entry["model_values"] = curves[:, -1].astype(np.float32)
    return entry
