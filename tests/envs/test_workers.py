"""Lanes that move to worker processes play the same episodes, and leave no process behind."""

import subprocess
import sys
import threading
import time

import cloudpickle
import gymnasium
import psutil
import pytest

from jaxrl.envs import env_spec, gym_workers
from jaxrl.errors import InputError
from tests.envs import homemade
from tests.envs.playing import episode, play


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(gym_workers, "SECONDS_BEFORE_WORKERS", 0)
    monkeypatch.setattr(gym_workers, "LEAST_SECONDS_PER_STEP", 0)
    monkeypatch.setattr(gym_workers, "usable_cores", lambda: 2)
    cloudpickle.register_pickle_by_value(homemade)  # Only pytest can import it.
    yield
    cloudpickle.unregister_pickle_by_value(homemade)


def wait_for_workers(lanes):
    deadline = time.monotonic() + 120
    while not all(worker.has_answered() for worker in lanes.inner._starting):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_episodes_go_on_unchanged_in_workers(eager):
    spec = env_spec(homemade.limited(homemade.Fragile, edge=1e9), frame_stack=2)
    with spec.open(1) as alone:
        expected = [episode(spec, alone, 0, seed)[1:] for seed in range(4)]
        assert not alone.inner.workers and not alone.inner._starting
    with spec.open(4, threads=2) as lanes:
        for lane in range(3):
            lanes.start(lane, lane)
        before = play(spec, lanes, [0, 1, 2], steps=1)
        snapshot = lanes.snapshot(1)
        wait_for_workers(lanes)
        after = play(spec, lanes, [0, 1, 2], first=1)
        assert [a + b for a, b in zip(before, after, strict=True)] == expected[:3]
        assert lanes.inner._homes.tolist() == [0, 1, 0, -1]

        lanes.start(0, 13)
        lanes.start(1, 0)
        with pytest.raises(InputError, match="ValueError: unlucky"):
            play(spec, lanes, [0, 1])
        assert episode(spec, lanes, 3, 3)[1:] == expected[3]
        lanes.restore(3, snapshot, 1)
        lanes.restore(0, lanes.snapshot(3), 1)
        assert play(spec, lanes, [0], first=1) == [expected[1][1:]]

        processes = [worker.process for worker in lanes.inner.workers]
        assert not any("jaxlib" in m.path for m in psutil.Process(processes[0].pid).memory_maps())
        processes[1].kill()
        with pytest.raises(RuntimeError, match="ended, with code -9"):
            lanes.start(1, 0)
    assert [process.poll() is not None for process in processes] == [True, True]


def test_a_short_job_starts_no_worker():
    spec = env_spec("CartPole-v1")
    with spec.open(2, threads=2) as lanes:
        episode(spec, lanes, 0, 0)
        assert not lanes.inner.workers and not lanes.inner._starting


def test_lanes_that_share_the_interpreter_start_a_worker_each(eager):
    spec = env_spec("Pendulum-v1")
    with spec.open(1) as lanes, spec.open(1) as others:
        lanes.start(0, 0)
        others.start(0, 0)
        for _ in range(3):
            assert not lanes.inner._starting
            thread = threading.Thread(target=play, args=(spec, others, [0]), kwargs={"steps": 1})
            thread.start()
            thread.join()
            play(spec, lanes, [0], steps=1)
        assert len(lanes.inner._starting) == 1


@pytest.mark.parametrize("trouble", ["patched", "unpicklable"])
def test_what_a_worker_cannot_copy_stays_here(eager, monkeypatch, trouble):
    lock = threading.Lock() if trouble == "unpicklable" else True
    monkeypatch.setattr("gymnasium.envs.classic_control.pendulum.angle_normalize", lambda x: 0)
    spec = env_spec(lambda: lock and gymnasium.make("Pendulum-v1"), max_steps=4)
    with spec.open(2, threads=2) as lanes:
        first = episode(spec, lanes, 0, 0)
        assert len(lanes.inner._starting) == (2 if trouble == "patched" else 0)
        wait_for_workers(lanes)
        assert episode(spec, lanes, 0, 0) == first
        assert not lanes.inner.workers and not lanes.inner._starting


SCRIPT = """
import time, gymnasium, numpy as np
from jaxrl.envs import env_spec, gym_workers

class Stuck(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        time.sleep(600 * (seed == 99))
        return 0, {}

    def step(self, action):
        time.sleep(0.01)
        return 0, 0.0, False, False, {}

print("the script ran", flush=True)
gymnasium.register("Stuck-v0", "__main__:Stuck")
gym_workers.SECONDS_BEFORE_WORKERS = gym_workers.LEAST_SECONDS_PER_STEP = 0
gym_workers.usable_cores = lambda: 2
lanes = env_spec("Stuck-v0").open(2, threads=2)
lanes.start(0, 0)
while not lanes.inner.workers:
    lanes.step(np.array([0]), np.array([0]))
lanes.inner.workers[0].ask("start", 0, 99)
print(*(worker.process.pid for worker in lanes.inner.workers), flush=True)
time.sleep(600)
"""


def test_workers_need_no_main_guard_and_end_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], **pipes) as parent:
        try:
            assert parent.stdout.readline() == "the script ran\n"
            assert len([int(pid) for pid in parent.stdout.readline().split()]) == 2
        finally:
            parent.kill()
        # The pipe closes only when the workers, which share it, have ended too.
        assert parent.communicate(timeout=120)[0] == ""
