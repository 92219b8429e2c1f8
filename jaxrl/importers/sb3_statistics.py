"""`VecNormalize`'s statistics, which Stable-Baselines3 saves apart from the model."""

import dataclasses
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from jaxrl.data.inert_pickle import Inert, as_array, called, read_pickle
from jaxrl.errors import InputError, prefixed, require
from jaxrl.importers.foreign import Findings
from jaxrl.importers.given import Given
from jaxrl.importers.sb3_file import Sb3File
from jaxrl.importers.torch_file import MAX_BYTES, TOO_LARGE
from jaxrl.importers.zoo_settings import ZooSettings

# How far, in standard deviations, statistics may have moved since a checkpoint of their own run.
_MAX_DRIFT = 1.5


@dataclasses.dataclass(frozen=True)
class Normaliser:
    """An input is clip((observation - mean) × scale)."""

    mean: np.ndarray  # Of the observation's shape, or flat for a Dict.
    variance: np.ndarray
    epsilon: float
    clip: float

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size), epsilon=0.0, clip=math.inf)

    def hiding(self, inputs: slice) -> Self:
        """One that gives zeros for these inputs."""
        variance = self.variance.copy()
        variance[inputs] = math.inf
        return dataclasses.replace(self, variance=variance)

    @property
    def scale(self) -> np.ndarray:
        return 1 / np.sqrt(self.variance + self.epsilon)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.clip((observations - self.mean) * self.scale, -self.clip, self.clip)

    def for_inputs(self, shape: tuple[int, ...]) -> tuple[dict[str, np.ndarray], int]:
        """A flat `mean` and `scale` for a network's inputs, and how many frames those hold."""
        own, (frames, spare) = self.mean.shape, divmod(math.prod(shape), max(self.mean.size, 1))
        is_channels_last = len(own) == 3 and own[1:] != shape[1:]
        require(
            not spare and (not is_channels_last or own[:2] == shape[1:]),
            f"its statistics have the shape {list(own)}, which does not fit observations of "
            f"{list(shape)}; name the right file with --statistics",
        )
        statistics = {"mean": self.mean, "scale": self.scale}
        for name, array in statistics.items():
            array = np.moveaxis(array, -1, 0) if is_channels_last else array
            statistics[name] = np.tile(array.ravel(), frames).astype(np.float32)
        return statistics, frames


class Normalisation(NamedTuple):
    """What training did to observations and rewards. The default is nothing."""

    observations: Normaliser | None = None
    reward_scale: float | None = 1.0  # None if it is not known.
    max_scaled_reward: float | None = None


def infer(
    file: Sb3File, path: Path, zoo: ZooSettings | None, given: Given, findings: Findings
) -> Normalisation:
    named = given.statistics
    observations: bool | None
    rewards: bool | None
    if zoo and zoo.config:
        observations, rewards = zoo.normalises("norm_obs"), zoo.normalises("norm_reward")
        was_used, is_sure = observations or rewards, True
    else:
        observations, rewards = file.normalised_observations, None
        was_used = file.had_vec_normalize
        is_sure = was_used or (file.is_on_policy and file.last_seen is not None)
    if not named and is_sure and not was_used:
        return Normalisation()
    if given.has_no_statistics:
        return Normalisation(reward_scale=None if was_used else 1.0)
    source = named or _find(path, zoo)
    if source is None:
        require(
            not (was_used if observations is None else observations),
            "it was trained on observations that VecNormalize scaled, and those statistics are "
            "missing; put the file that VecNormalize.save wrote beside it, or give it with "
            "--statistics FILE. If it scaled only rewards, give --statistics none",
        )
        if observations is None:
            findings.assume(
                "Nothing shows that VecNormalize scaled its observations, so they are raw."
            )
        return Normalisation(reward_scale=None if was_used else 1.0)

    with prefixed(source):
        state = _read(source)
        found = from_state(state, rewards)
        is_its_own = _fits(found.observations, file)
    if not (named or was_used or is_its_own):
        findings.note(f"{source.name} is passed over, as it does not fit what the model last saw.")
        return Normalisation()
    require(
        named or is_its_own is not False,
        f"{source} does not fit the last observations in the model, so it seems to be of another "
        "run; name the right file, or insist on this one, with --statistics",
    )
    require(
        found.observations or not observations,
        f"its observations were normalised, but {source} holds no statistics of them",
    )
    findings.note(f"VecNormalize's statistics are from {source.name}.")
    return found


def _find(path: Path, zoo: ZooSettings | None) -> Path | None:
    folders = [path.parent, *([zoo.folder] if zoo and zoo.folder else [])]
    found = sorted({each for folder in folders for each in folder.glob("*.pkl") if _is_one(each)})
    # `CheckpointCallback` saves `NAME_100_steps.zip` with `NAME_vecnormalize_100_steps.pkl`.
    own = [each for each in found if _without_its_kind(each.stem) == _without_its_kind(path.stem)]
    final = [each for each in found if not each.stem.endswith("_steps")]
    chosen = own or final or found
    require(
        len(chosen) <= 1,
        f"{' and '.join(each.name for each in chosen[:2])} could each be its VecNormalize "
        "statistics; name the right file with --statistics",
    )
    return chosen[0] if chosen else None


def _is_one(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"VecNormalize" in file.read(200)


def _without_its_kind(stem: str) -> str:
    return re.sub(r"vec_?normali[sz]e|[\W_]", "", stem.lower())


def _read(path: Path) -> Mapping[str, Any]:
    require(path.is_file(), "it does not exist")
    require(path.stat().st_size <= MAX_BYTES, TOO_LARGE)
    with path.open("rb") as file:
        saved = read_pickle(file)
    require(
        called(saved) == "VecNormalize" and isinstance(saved.state, dict),
        "it is not a file that VecNormalize.save wrote",
    )
    return saved.state


def from_state(state: Mapping[str, Any], scaled_rewards: bool | None) -> Normalisation:
    """`state` is a `VecNormalize`'s attributes. `scaled_rewards` is what other settings say."""
    try:
        epsilon, observations = float(state["epsilon"]), None
        if state["norm_obs"]:
            mean, variance = (_moment(state, name) for name in ("mean", "var"))
            observations = Normaliser(mean, variance, epsilon, float(state["clip_obs"]))
            require(mean.shape == variance.shape and (variance >= 0).all(), "bad variances")
        if scaled_rewards is None and (state["norm_reward"] or state["training"]):
            # People turn both off to evaluate, and then save it again.
            scaled_rewards = bool(state["norm_reward"])
        if not scaled_rewards:
            return Normalisation(observations, None if scaled_rewards is None else 1.0)
        scale = float(1 / np.sqrt(_array(state["ret_rms"], "var").item() + epsilon))
        bound = float(state["clip_reward"])
        return Normalisation(observations, scale, bound if bound < np.inf else None)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"its statistics cannot be read ({str(error)[:100]})") from None


def _moment(state: Mapping[str, Any], name: str) -> np.ndarray:
    if not isinstance(state["obs_rms"], dict):
        return _array(state["obs_rms"], name)
    keys = list(state["obs_spaces"])
    require(set(keys) == state["obs_rms"].keys(), "only some parts of a Dict are normalised")
    return np.concatenate([_array(state["obs_rms"][key], name).ravel() for key in keys])


def _array(moments: Any, name: str) -> np.ndarray:
    """From a `RunningMeanStd`, or from the record of one in a pickle."""
    is_pickled = isinstance(moments, Inert)
    return np.asarray(
        as_array(moments.state[name]) if is_pickled else getattr(moments, name), float
    )


def _fits(normaliser: Normaliser | None, file: Sb3File) -> bool | None:
    """Whether it turns the model's last raw observations into those it saw, if that can be told."""
    seen, raw = file.last_seen, file.last_raw
    if normaliser is None or seen is None or raw is None:
        return True if not file.had_vec_normalize and seen is None else None
    if raw.shape[1:] != normaliser.mean.shape:
        return False if raw.ndim == 2 else None
    if file.is_on_policy or seen.shape != raw.shape:
        return None
    error, unscaled = (np.sqrt(np.mean((x - seen) ** 2)) for x in (normaliser(raw), raw))
    return bool(error < (_MAX_DRIFT if file.had_vec_normalize else min(_MAX_DRIFT, unscaled)))
