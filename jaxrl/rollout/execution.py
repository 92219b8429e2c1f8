"""Where to play: on which device, with how many cores, and in how many groups of lanes."""

import dataclasses
import math
import re
from typing import Any, NamedTuple

from jaxrl.cores import usable_cores
from jaxrl.errors import require

_DEVICE = re.compile(r"auto|(cpu|gpu|cuda|tpu)(?::(\d{1,3}))?")
_MAX_WORKERS = _MAX_LANES = 1024
# A group on an accelerator has the lanes of this many workers, however many cores there are.
_WORKERS_PER_DEVICE_GROUP = 4


class Layout(NamedTuple):
    """How some tasks are shared among groups of lanes."""

    groups: int
    size: int  # The lanes of each group, which is the batch that its network is compiled for.
    active: int  # How many of them play at once.
    threads: int  # For each group's environments.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution:
    """How the work is spread. None of these settings changes an episode."""

    device: str = "auto"  # auto, or cpu, gpu or tpu with an optional `:N`.
    workers: int | None = None  # Cores to use: all by default. 0 is the same as 1.
    envs: int | None = None  # Lanes per worker.
    split: bool = False  # Use the accelerator's two groups even on a CPU.
    # Each group runs a little Python at every step, and one thread at a time can do that. Past
    # this many, further cores go to each group's emulators.
    max_groups: int = 8

    def __post_init__(self) -> None:
        require(
            _DEVICE.fullmatch(self.device.lower()),
            f"device must be auto, cpu, gpu or tpu (or gpu:1 and so on), got {self.device!r}",
        )
        require(
            self.workers is None or 0 <= self.workers <= _MAX_WORKERS,
            f"workers must be from 1 to {_MAX_WORKERS}, got {self.workers}",
        )
        require(
            self.envs is None or 1 <= self.envs <= _MAX_LANES,
            f"envs must be from 1 to {_MAX_LANES}, got {self.envs}",
        )

    @property
    def platform(self) -> str:
        """auto, cpu, gpu or tpu."""
        return self.device.lower().partition(":")[0].replace("cuda", "gpu")

    @property
    def cores(self) -> int:
        return usable_cores() if self.workers is None else max(self.workers, 1)

    def is_split(self, device: Any) -> bool:
        """Whether two groups take turns, so that one emulates while the other is on the device."""
        return self.split or device.platform != "cpu"

    def num_groups(self, device: Any) -> int:
        return 2 if self.is_split(device) else min(self.cores, self.max_groups)

    def layout(self, device: Any, tasks: int, usual_envs: int, least_size: int) -> Layout:
        """For this many tasks, of a family whose default `envs` is `usual_envs`."""
        most_groups = self.num_groups(device)
        groups = min(most_groups, tasks)
        size = math.ceil((self.envs or usual_envs) * self.cores / most_groups)
        if self.is_split(device):
            # An accelerator picks its kernels by the batch size, and they round differently. So a
            # resumed run, with fewer episodes left and maybe other cores, must get the same size.
            if self.envs is None:
                size = usual_envs * (1 if device.platform == "cpu" else _WORKERS_PER_DEVICE_GROUP)
            # The groups take turns, so each can use every core.
            return Layout(groups, size, min(size, math.ceil(tasks / groups)), self.cores)
        active = min(size, math.ceil(tasks / groups))
        # Each size is a compilation, so sizes are powers of two.
        size = min(max(least_size, 1 << (active - 1).bit_length()), size)
        return Layout(groups, size, active, math.ceil(self.cores / most_groups))

    def find_device(self, *, prefer_cpu: bool = False) -> Any:
        """The JAX device. `auto` takes a GPU or TPU if JAX has one, unless `prefer_cpu` is set."""
        import jax

        platform, number = self.platform, int(self.device.partition(":")[2] or 0)
        if platform == "auto":
            default = "cpu" if prefer_cpu and _devices("cpu") else jax.default_backend()
            platform = default if default in ("gpu", "tpu") else "cpu"
        devices = _devices(platform)
        require(devices or platform != "cpu", "JAX may not use the CPU: add cpu to JAX_PLATFORMS")
        extra = {"gpu": "cuda"}.get(platform, platform)
        require(
            devices, f"JAX finds no {platform.upper()} here; it needs one, and the {extra} extra"
        )
        require(number < len(devices), f"there is no {platform}:{number}; JAX finds {len(devices)}")
        return devices[number]


def _devices(platform: str) -> list[Any]:
    import jax

    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:
        return []
