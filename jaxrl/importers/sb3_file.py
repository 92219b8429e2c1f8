"""What a Stable-Baselines3 zip stores: weights, settings, and traces of its last steps.

Beside each pickled setting, `data` holds readable copies of its attributes. Where those will not
do, the pickle is read as plain data, so nothing in it is run.
"""

import base64
import contextlib
import datetime
import functools
import io
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxrl.data.inert_pickle import as_array, read_pickle
from jaxrl.envs import Box, Discrete
from jaxrl.errors import InputError, require
from jaxrl.importers.foreign import Weights, read_setting
from jaxrl.importers.torch_file import TorchFile, is_tensor

Members = Mapping[str, Callable[[], bytes]]

_MAX_DATA_BYTES, _MAX_DATA_VALUES = 2**28, 1_000_000
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError)
_UNCHANGED_IN_A_STACK = 0.9  # The share of lit pixels that stay the same over a few steps.


class Release(NamedTuple):
    version: tuple[int, int]
    date: str


# The last release that ended the return at a time limit, and the first that bootstrapped there.
_ON_POLICY_RELEASES = Release((1, 3), "2021-10-23"), Release((1, 4), "2022-01-18")
_OFF_POLICY_RELEASES = Release((1, 0), "2021-03-15"), Release((1, 1), "2021-07-01")


class TrainingEpisode(NamedTuple):
    """As a `Monitor` recorded it."""

    score: float
    length: int
    seconds: float  # Since the monitor began.


def recognises(members: Members) -> bool:
    return _root(members) is not None


def _root(members: Members) -> str | None:
    """A model that was unzipped and zipped again sits in a folder of the archive."""
    names = (name for name in members if name.rpartition("/")[2] == "policy.pth")
    roots = [name.removesuffix("policy.pth") for name in names]
    roots = [root for root in roots if f"{root}data" in members]
    require(len(roots) <= 1, f"it holds {len(roots)} Stable-Baselines3 models, not one")
    return roots[0] if roots else None


def class_name(text: Any) -> str:
    """The dotted name in `<class 'a.B'>`."""
    return str(text)[:200].removeprefix("<class '").removesuffix("'>")


class Sb3File:
    def __init__(self, members: Members) -> None:
        root = _root(members) or ""
        self._members = {name.removeprefix(root): read for name, read in members.items()}
        self.data = _read_data(self._members["data"]())
        file = TorchFile(self._members["policy.pth"]())
        self.weights = Weights(file.state_dict(file.content))

    def section(self, name: str) -> dict[str, Any]:
        section = self.data.get(name) or {}
        require(isinstance(section, dict), f"its {name} is damaged")
        return section

    def setting(self, name: str, default: Any) -> Any:
        return read_setting(self.data, name, default)

    def _unpickled(self, name: str) -> Any:
        return read_pickle(io.BytesIO(base64.b64decode(self.data[name][":serialized:"])))

    @functools.cached_property
    def algorithm(self) -> str:
        parts = {name.partition(".")[0] for name in self.weights}
        if "actor" in parts:
            if "top_quantiles_to_drop_per_net" in self.data:
                return "TQC"
            if "ent_coef" in self.data:
                return "SAC"
            return "TD3" if "critic.qf1.0.weight" in self.weights else "DDPG"
        if "action_net.weight" not in self.weights:
            return "QR-DQN" if "quantile_net" in parts else "DQN"
        if "lstm_actor" in parts:
            return "RecurrentPPO"
        return (
            "PPO" if "clip_range" in self.data else "TRPO" if "cg_damping" in self.data else "A2C"
        )

    @property
    def is_on_policy(self) -> bool:
        return self.algorithm in ("PPO", "RecurrentPPO", "A2C", "TRPO")

    @functools.cached_property
    def observation_shape(self) -> tuple[int, ...] | None:
        """None if the observations are not one array, such as a Dict or a Discrete."""
        space = self.section("observation_space")
        shape = space.get("_shape", space.get("shape"))
        if not shape or "nvec" in space:
            return None
        is_shape = isinstance(shape, list) and all(type(n) is int and n > 0 for n in shape)
        require(is_shape, f"its observations have the shape {str(shape)[:40]}")
        return tuple(shape)

    @property
    def observation_dtype(self) -> str:
        return str(self.section("observation_space").get("dtype", "uint8"))[:20]

    @property
    def has_picture_in_dict(self) -> bool:
        parts = self.section("observation_space").get("spaces", "")
        return bool(re.search(r"\(\d+, \d+, \d+\), uint8", str(parts)))

    def bounds(self, space: str) -> tuple[np.ndarray, np.ndarray] | None:
        """The `low` and `high` of `observation_space` or `action_space`, if it has them."""
        with contextlib.suppress(*_UNREADABLE):
            state = self._unpickled(space).state
            return as_array(state["low"]), as_array(state["high"])
        return None

    @functools.cached_property
    def actions(self) -> Discrete | Box:
        space = self.section("action_space")
        count, kind = str(space.get("n")), class_name(space.get(":type:")).rpartition(".")[2]
        if re.fullmatch(r"[1-9][0-9]{0,3}", count) and kind != "MultiBinary":
            return Discrete(int(count))
        if bounds := self.bounds("action_space"):
            return Box.between(*bounds)
        raise InputError(f"its action space is {kind}; only Discrete and Box are supported")

    @property
    def entropy_coefficient(self) -> float:
        """SAC's and TQC's α, as it was at the end. Other critics have none in their targets."""
        if self.algorithm not in ("SAC", "TQC"):
            return 0.0
        for name in self._members.keys() & {"pytorch_variables.pth", "tensors.pth"}:
            file = TorchFile(self._members[name]())
            saved = file.content.get("log_ent_coef") if isinstance(file.content, dict) else None
            if is_tensor(saved):
                return float(np.exp(file.array(saved), dtype=float).item())
        with contextlib.suppress(ValueError, TypeError):
            return float(self.data["ent_coef"])
        raise InputError("it lacks pytorch_variables.pth, which holds its entropy coefficient")

    @property
    def noise_steps(self) -> int:
        """For how many steps gSDE held its noise. It drew anew for each rollout, at the least."""
        rollout: float = math.inf
        if self.is_on_policy:
            rollout = self.setting("n_steps", 2048)
        elif isinstance(self.data.get("train_freq"), int):
            rollout = self.data["train_freq"]
        else:
            with contextlib.suppress(*_UNREADABLE):
                count, unit = self._unpickled("train_freq").args
                rollout = int(count) if "step" in str(unit.args[-1]).lower() else math.inf
        periods = (rollout, self.setting("sde_sample_freq", -1), 2**31)
        return int(min(period for period in periods if period > 0))

    @functools.cached_property
    def _version(self) -> str:
        return self._members.get("_stable_baselines3_version", bytes)()[:40].decode("latin1")

    def is_older_than(self, release: Release) -> bool:
        """A file that was saved again by a later release still has its starting time."""
        numbers = re.match(r"(\d+)\.(\d+)", self._version)
        if numbers and (int(numbers[1]), int(numbers[2])) < release.version:
            return True
        started = self.data.get("start_time")  # In seconds then, and in nanoseconds now.
        date = datetime.datetime.fromisoformat(f"{release.date}T00Z").timestamp()
        return isinstance(started, int | float) and 0 < started < date

    @property
    def bootstrapped(self) -> bool | None:
        """Whether training went on past a time limit, or None for a version between releases."""
        before, after = _ON_POLICY_RELEASES if self.is_on_policy else _OFF_POLICY_RELEASES
        if self.section("replay_buffer_kwargs").get("handle_timeout_termination") is False:
            return False
        if not self.is_older_than(after):
            return True
        is_before = re.match(r"{}\.{}(\.0)?\s*$".format(*before.version), self._version)
        return False if is_before or self.is_older_than(before) else None

    def _observations(self, name: str) -> np.ndarray | None:
        with contextlib.suppress(*_UNREADABLE):
            saved = self._unpickled(name)
            if isinstance(saved, dict):
                return np.hstack(
                    [as_array(part).reshape(self._num_envs, -1) for part in saved.values()]
                )
            array = as_array(saved)
            return array if array.ndim and array.size else None
        return None

    @property
    def _num_envs(self) -> int:
        return self.setting("n_envs", 1)

    @functools.cached_property
    def last_seen(self) -> np.ndarray | None:
        """The latest observations [environments, ...] that the network was given, if it trained."""
        return self._observations("_last_obs")

    @functools.cached_property
    def last_raw(self) -> np.ndarray | None:
        """Under `VecNormalize`, unscaled observations: on-policy the first, off-policy the latest.

        Without it, an on-policy model has none, and an off-policy one has the step before.
        """
        return self._observations("_last_original_obs")

    @functools.cached_property
    def normalised_observations(self) -> bool | None:
        """Whether `VecNormalize` scaled its observations, or None if the file does not show."""
        seen, raw = self.last_seen, self.last_raw
        if seen is not None and seen.dtype.kind != "f":
            return False
        if seen is None or raw is None:
            # It changes the space of pictures to floats, and before release 1.7 only the pictures.
            floats = seen is not None and self.observation_dtype == "uint8"
            if floats or (raw is not None and raw.dtype.name == "uint8" != self.observation_dtype):
                return True
            return False if seen is not None and self.is_on_policy else None
        if np.array_equal(seen, raw):
            return False
        if seen.dtype != raw.dtype:
            return True
        low, high = self.bounds("observation_space") or (-np.inf, np.inf)
        with contextlib.suppress(ValueError):
            if ((seen < low) | (seen > high)).any() and ((raw >= low) & (raw <= high)).all():
                return True
        return None

    @property
    def had_vec_normalize(self) -> bool:
        """Whether the file shows that it did, if only for rewards."""
        if self.normalised_observations:
            return True
        if self.data.get("_last_original_obs") is None:
            return False
        if self.is_on_policy or not self.data.get("num_timesteps"):
            return True
        seen, raw = self.last_seen, self.last_raw
        if seen is None or raw is None:
            return False
        # Otherwise, two steps in a row are equal only if nothing moves.
        is_moving = seen.dtype.kind == "f" or (
            seen.ndim == 4 and (seen[:, 1:] != seen[:, :-1]).any()
        )
        return seen.shape != raw.shape or bool(is_moving and np.array_equal(seen, raw))

    @property
    def needs_statistics(self) -> bool:
        """`VecNormalize` scales observations by default, so it did unless the file shows not."""
        return self.had_vec_normalize and self.normalised_observations is not False

    @property
    def saw_grey_frames(self) -> bool:
        """Whether the channels are nearly equal, as stacked frames are and red and blue are not."""
        last = self.last_raw if self.normalised_observations else self.last_seen
        if last is None or last.ndim != 4:
            return False
        lit, equal = last.any(axis=1), (last == last[:, :1]).all(axis=1)
        return bool(lit.any() and equal[lit].mean() > _UNCHANGED_IN_A_STACK)

    @functools.cached_property
    def last_episodes(self) -> list[TrainingEpisode]:
        """The episodes that ended training, a hundred at most by default."""
        with contextlib.suppress(*_UNREADABLE, OverflowError):
            rows = [
                [as_array(episode[key]).item() for key in "rlt"]
                for episode in self._unpickled("ep_info_buffer").items
            ]
            return [TrainingEpisode(score, int(length), time) for score, length, time in rows]
        return []


def _read_data(text: bytes) -> dict[str, Any]:
    values = sum(map(text.count, (b",", b"[", b"{")))
    require(len(text) <= _MAX_DATA_BYTES and values <= _MAX_DATA_VALUES, "its data is too large")
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"its data is not valid JSON ({str(error)[:80]})") from None
    require(isinstance(data, dict), "its data is not a JSON object")
    return data
