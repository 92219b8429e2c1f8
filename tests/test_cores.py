import concurrent.futures

import numpy as np
import pytest

from jaxrl.atari import AtariLanes
from jaxrl.cores import quotas
from tests.console.twins import needs_native


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/job/task", {"job/cpu.max": "300 100", "job/task/cpu.max": "max 100"}, [3]),
        ("2:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "4", "cpu/a/cpu.cfs_period_us": "1"}, [4]),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_quotas_of_containers_and_jobs_are_found(tmp_path, membership, files, cores):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert quotas(tmp_path / "membership", tmp_path) == cores


def play(threads):
    lanes = AtariLanes("Breakout", "dopamine", "ram", 6, threads=threads)
    for lane in range(6):
        lanes.start(lane, lane)
    for actions in np.random.default_rng(0).integers(4, size=(60, 6)):
        lanes.step(np.arange(6), actions)
    return lanes.observations.tobytes()


@needs_native
def test_several_callers_share_the_pool_while_claims_come_and_go():
    with concurrent.futures.ThreadPoolExecutor(4) as callers:
        assert set(callers.map(play, [4] * 8)) == {play(1)}
