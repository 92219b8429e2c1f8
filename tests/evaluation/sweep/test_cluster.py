"""Sweeps on a real Ray cluster, which these tests start on the loopback address."""

import dataclasses
import secrets
import socket
import subprocess
import sys
import tempfile
import time

import pytest

from jaxrl.evaluation.sweep import cluster
from jaxrl.evaluation.sweep.run import run_sweep
from jaxrl.evaluation.sweep.settings import Sweep
from jaxrl.rollout.execution import Execution
from tests.evaluation.sweep.results import contents
from tests.importers.foreign_files import flax_dqn, write_flax

# It deletes its own source, so no node could play it by reading the driver's files.
VANISHING = """
import pathlib, jaxrl, neighbour

def make():
    for module in (__file__, neighbour.__file__):
        pathlib.Path(module).unlink()
    recipe = jaxrl.atari.RECIPES["ram"]
    return jaxrl.Agent(
        network=neighbour.Net(), params={}, outputs="logits", game="Breakout", recipe=recipe
    )
"""
# While the folder `gate` exists, a worker that reaches this network signs in there and waits.
NEIGHBOUR = """
import os, pathlib, time
import flax.linen as nn

DRIVER, GATE = os.getpid(), pathlib.Path(__file__).with_name("gate")

class Net(nn.Module):
    def __call__(self, x):
        if os.getpid() != DRIVER and GATE.exists():
            (GATE / str(os.getpid())).touch()
            while GATE.exists():
                time.sleep(0.05)
        return x[:, 0, 0, 70:74] / 100
"""


@pytest.fixture
def private_ray(monkeypatch):
    """Keep Ray on loopback, and out of the user's home and their own clusters."""
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # Its socket paths must be short.
        for name, value in {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        ray = pytest.importorskip("ray")
        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"
        yield ray


@pytest.fixture
def two_nodes(private_ray):
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    try:
        with cluster.without_api_server():
            nodes.add_node(
                num_cpus=1, include_dashboard=False, include_log_monitor=False, no_monitor=True
            )
        second = nodes.add_node(num_cpus=1)
        assert nodes.address.startswith("127.0.0.1:")
        yield nodes, second
    finally:
        private_ray.shutdown()
        nodes.shutdown()


def is_alive(pid):
    import psutil  # Flax brings it.

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def sweep_of(folder, output):
    write_flax(folder / "breakout.model", flax_dqn())
    (folder / "mine.py").write_text(VANISHING)
    (folder / "neighbour.py").write_text(NEIGHBOUR)
    return Sweep(
        checkpoints=("breakout.model", "mine.py:make"),
        folder=str(folder),
        output=str(folder / output),
        temperatures=(1, 2),
        samples=4,
        max_steps=40,
        values=True,
    )


def test_two_nodes_give_the_local_result_even_if_one_is_killed(two_nodes, tmp_path, monkeypatch):
    (nodes, second), gate = two_nodes, tmp_path / "gate"
    run_sweep(sweep_of(tmp_path, "local"), Execution(workers=2, envs=3))
    gate.mkdir()
    give_up_at = time.monotonic() + 1200
    receive, done, done_at_kill = cluster.RayPool.receive, [], []

    def receive_or_kill(pool):
        waiting = [int(file.name) for file in gate.glob("*")]
        if len(waiting) == 2 and not done_at_kill:  # Both nodes are within a shard.
            nodes.remove_node(second, allow_graceful=False)
            done_at_kill.append(len(done))
        if not all(map(is_alive, waiting)):  # Only now is that shard surely lost.
            gate.rename(tmp_path / "opened")
        assert time.monotonic() < give_up_at, "the sweep hangs"
        return receive(pool)

    monkeypatch.setattr(cluster.RayPool, "receive", receive_or_kill)

    run_sweep(sweep_of(tmp_path, "ray"), Execution(envs=2), ray=nodes.address, on_cell=done.append)

    assert done_at_kill == [2] and [row.status for row in done] == ["done"] * 4
    on_ray = contents(tmp_path / "ray")
    assert len(on_ray) == 4 * (4 + 2) and on_ray == contents(tmp_path / "local")


@pytest.mark.slow
def test_two_undisturbed_nodes_give_the_local_result(two_nodes, tmp_path):
    for name, address in (("local", None), ("ray", two_nodes[0].address)):
        run_sweep(dataclasses.replace(sweep_of(tmp_path, name), samples=20), ray=address)

    assert contents(tmp_path / "ray") == contents(tmp_path / "local") != {}


@pytest.mark.slow
def test_with_no_address_it_starts_an_instance(private_ray, tmp_path):
    command = [sys.executable, "-m", "jaxrl", "sweep", "random", "--game=Pong", "--samples=2"]
    command += ["--max-frames=9", "--workers=1", "--json", "--ray"]

    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.startswith("{") and ran.stdout.count("\n") == 1
    assert len(list(tmp_path.glob("sweep/own/random/pong/episode-*.npz"))) == 2


def test_a_node_with_other_versions_refuses_to_play():
    versions = cluster._versions() | {"ale-py": "0.1"}

    episodes, error = cluster.play_shard(b"", (0,), None, versions)

    assert not episodes and isinstance(error, ValueError) and "ale-py is" in str(error)


def test_a_wrong_address_is_refused_before_anything_is_written(cli, tmp_path):
    sweep = "sweep", "random", "--game=Pong", "--output", tmp_path / "out", "--ray"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))

        cli(*sweep, f"127.0.0.1:{unused.getsockname()[1]}").refused("cannot reach Ray")
    cli(*sweep, "model.zip").refused("HOST:PORT")
    assert not (tmp_path / "out").exists()
