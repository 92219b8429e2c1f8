"""What trainers add to an environment's observations, and the count of steps that it needs."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from jaxrl.envs.spaces import ArraySpec
from jaxrl.errors import require
from jaxrl.lanes import Lanes, Step, aligned_zeros
from jaxrl.settings import check_settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Features:
    """Additions to each observation, which are made in this order."""

    zeros: int = setting(0, "Append this many zeros.", least=0, most=10_000)
    time_feature: Literal["none", "remaining", "elapsed"] = setting(
        "none", "Append 1 - t / time_scale, as rl-zoo does, or t / time_scale."
    )
    time_scale: int | None = setting(None, "By default, the environment's time limit.", least=1)
    frame_stack: int = setting(1, "Join this many observations, oldest first.", least=1, most=256)
    stack_fill: tuple[float, ...] = setting(
        (), "The observation that stands for those before the first. By default, zeros."
    )

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def num_appended(self) -> int:
        return self.zeros + (self.time_feature != "none")

    def frame(self, raw: ArraySpec) -> ArraySpec:
        """An observation before it is stacked."""
        if not self.num_appended:
            return raw
        require(
            len(raw.shape) == 1 and np.dtype(raw.dtype).kind == "f",
            f"zeros and time_feature need a vector of floats, not {raw.dtype} {list(raw.shape)}",
        )
        return ArraySpec((raw.shape[0] + self.num_appended,), raw.dtype)

    def observation(self, raw: ArraySpec) -> ArraySpec:
        shape = list(self.frame(raw).shape)
        require(
            not self.stack_fill or shape == [len(self.stack_fill)],
            f"stack_fill has {len(self.stack_fill)} numbers, for observations of shape {shape}",
        )
        shape[_stack_axis(raw)] *= self.frame_stack
        return ArraySpec(tuple(shape), raw.dtype)

    def names(self, raw: Sequence[str]) -> list[str]:
        frame = [*raw, *(f"zero {number}" for number in range(self.zeros))]
        if self.time_feature != "none":
            frame.append(f"time {self.time_feature}")
        ages = range(self.frame_stack - 1, 0, -1)
        return [f"{name} at t-{age}" for age in ages for name in frame] + frame


def _stack_axis(raw: ArraySpec) -> int:
    """As in Stable-Baselines3: the last, unless a picture has its channels first."""
    is_picture = raw.dtype == "uint8" and len(raw.shape) == 3
    return 0 if is_picture and np.argmin(raw.shape) == 0 else len(raw.shape) - 1


class FeatureLanes(Lanes):
    """Lanes whose observations have `Features`, and whose episodes end at `max_steps`."""

    def __init__(
        self, inner: Lanes, features: Features, *, time_limit: int, max_steps: int
    ) -> None:
        self.inner, self._features, self._max_steps = inner, features, max_steps
        self._time_scale = features.time_scale or time_limit
        self.num_actions = inner.num_actions
        raw = ArraySpec(inner.observations.shape[1:], inner.observations.dtype.name)
        whole = features.observation(raw)
        self._is_raw = whole == raw
        self.observations = inner.observations
        if not self._is_raw:
            self.observations = aligned_zeros((len(inner), *whole.shape), whole.dtype)
        self._axis = 1 + _stack_axis(raw)
        self._steps = np.zeros(len(inner), np.int64)

    def start(self, lane: int, seed: int, log: Any = None) -> None:
        self.inner.start(lane, seed)
        self._steps[lane] = 0
        if not self._is_raw:
            self.observations[lane] = (
                np.tile(self._features.stack_fill, self._features.frame_stack)
                if self._features.stack_fill
                else 0
            )
            self._observe(np.array([lane]))

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        step = self.inner.step(lanes, actions)
        self._steps[lanes] = steps = self._steps[lanes] + 1
        if not self._is_raw:
            self._observe(lanes)
        truncated = (step.truncated | (steps >= self._max_steps)) & ~step.terminated
        return Step(step.rewards, step.life_lost, step.terminated, truncated)

    def snapshot(self, lane: int) -> dict[str, np.ndarray]:
        own = {"steps": np.array(self._steps[lane])}
        if not self._is_raw:
            own["with_features"] = self.observations[lane].copy()
        return self.inner.snapshot(lane) | own

    def restore(self, lane: int, snapshot: Any, seed: int) -> None:
        self.inner.restore(lane, snapshot, seed)
        self._steps[lane] = snapshot["steps"]
        if not self._is_raw:
            self.observations[lane] = snapshot["with_features"]

    def render(self, lane: int) -> np.ndarray:
        return self.inner.render(lane)

    def close(self) -> None:
        self.inner.close()

    def _observe(self, lanes: np.ndarray) -> None:
        features, frames = self._features, self.inner.observations[lanes]
        if features.num_appended:
            appended = np.zeros((len(lanes), features.num_appended), frames.dtype)
            if features.time_feature != "none":
                # Past the limit the clock stops, since training showed the agent no later time.
                elapsed = np.minimum(self._steps[lanes] / self._time_scale, 1.0)
                appended[:, -1] = elapsed if features.time_feature == "elapsed" else 1 - elapsed
            frames = np.concatenate([frames, appended], axis=1)
        if features.frame_stack > 1:
            _, kept = np.split(self.observations[lanes], [frames.shape[self._axis]], self._axis)
            frames = np.concatenate([kept, frames], self._axis)
        self.observations[lanes] = frames
