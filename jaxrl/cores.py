"""How many cores there are to use."""

import contextlib
import math
import os
from pathlib import Path


def usable_cores() -> int:
    """The cores that this process may run on, within the quota of any container or job."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def quotas(membership: Path, root: Path) -> list[int]:
    """In whole cores, for each of Linux's control groups that holds this process and has one."""
    groups = {Path("/")}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups |= {Path(name), *Path(name).parents}
    found = []
    for group in groups:
        inside = group.relative_to("/")
        version_2 = [root / inside / "cpu.max"]
        version_1 = [root / "cpu" / inside / f"cpu.cfs_{part}_us" for part in ("quota", "period")]
        for files in (version_2, version_1):
            with contextlib.suppress(OSError, ValueError):  # No quota is "max" or -1.
                quota, period = (int(word) for file in files for word in file.read_text().split())
                if quota > 0:
                    found.append(math.ceil(quota / period))
    return found
