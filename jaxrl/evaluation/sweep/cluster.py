"""Playing shards as Ray tasks. Agents go out and episodes come back through Ray alone."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import logging
import os
import pickle
import re
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import cloudpickle

import jaxrl
from jaxrl import interrupts
from jaxrl.errors import InputError, require
from jaxrl.evaluation.sweep.shards import Delivery, Shard
from jaxrl.rollout.execution import Execution, usable_cores
from jaxrl.rollout.process import set_up_own_process
from jaxrl.settings import differences

LOCAL = "local"
_ADDRESS = re.compile(r"(?:ray://)?\[?([^\s/\[\]]+?)\]?:(\d{1,5})")
_RETRIES = 8  # Of a shard whose node or Ray worker died.
_SECONDS_BEFORE_HINT = 30


class RayPool:
    """`address` is `local`, `auto`, `HOST:PORT` or `ray://HOST:PORT`.

    If this process is already connected to Ray, that connection is used and left open.
    """

    def __init__(self, address: str, machine: Execution) -> None:
        on_cpu = machine.platform in ("auto", "cpu") and not machine.split
        require(on_cpu, "with --ray, shards play on CPUs; drop --device and --split")
        self._ray, self._connected_here = _connect(address, machine)
        self._machine = machine
        self._task = self._ray.remote(num_cpus=1, max_retries=_RETRIES)(play_shard)
        self._running: dict[Any, Shard] = {}
        self._stored: tuple[Any, Any] = None, None  # The latest plan, and its copy in Ray.
        self._refused: list[Delivery] = []
        self._versions = _versions()
        self._cpus, self._counted_at, self._empty_since = 0, -1e9, time.monotonic()

    @property
    def players(self) -> int:
        """Nodes come and go. With no CPU at all, one pending shard asks an autoscaler for one."""
        now = time.monotonic()
        if now - self._counted_at > 2:
            self._cpus, self._counted_at = int(self._ray.cluster_resources().get("CPU", 0)), now
            if self._cpus:
                self._empty_since = now
            elif now - self._empty_since > _SECONDS_BEFORE_HINT:
                self._empty_since = now
                print("The Ray cluster has no CPU; waiting for a node.", file=sys.stderr)
        return max(min(self._cpus, self._machine.workers or self._cpus), 1)

    def submit(self, shard: Shard) -> None:
        if self._stored[0] is not shard.plan:
            try:
                self._stored = shard.plan, self._ray.put(_dump(shard.plan))
            except ValueError as error:
                self._refused.append(Delivery(shard, [], last=True, error=error))
                return
        task = self._task.remote(self._stored[1], shard.indices, self._machine.envs, self._versions)
        self._running[task] = shard

    def receive(self) -> Delivery | None:
        if self._refused:
            return self._refused.pop()
        ready, _ = self._ray.wait(list(self._running), timeout=1)
        if not ready:
            return None
        shard = self._running.pop(ready[0])
        try:
            episodes, error = self._ray.get(ready[0])
        except self._ray.exceptions.RayError as failure:
            cause = str(failure).strip().splitlines()[-1]
            episodes, error = [], RuntimeError(f"Ray could not run it: {cause}")
        return Delivery(shard, episodes, last=True, error=error)

    def close(self) -> None:
        if self._connected_here:
            self._ray.shutdown()  # That ends our tasks, and a local instance.
        else:
            for task in self._running:
                self._ray.cancel(task, force=True)


def _connect(address: str, machine: Execution) -> tuple[Any, bool]:
    if address == LOCAL:
        # Ray reads these as it is imported. The first keeps the instance on the loopback address.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    elif address != "auto":
        _check_reachable(address)
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install ray") from None
    if ray.is_initialized():
        return ray, False
    # Ray's messages go to standard output, which belongs to the summary.
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        # Ray also takes over SIGTERM, and would exit without a word.
        with contextlib.redirect_stdout(sys.stderr), interrupts.handlers_restored():
            if address == LOCAL:
                cpus = machine.workers or usable_cores()
                with without_api_server():
                    ray.init(LOCAL, num_cpus=cpus, num_gpus=0, include_dashboard=False, **quiet)
            else:
                ray.init(address, **quiet)
    except Exception as error:  # Ray has many kinds, for versions, tokens and time-outs.
        raise InputError(f"cannot use Ray at {address}: {error}") from error
    return ray, True


@contextlib.contextmanager
def without_api_server() -> Iterator[None]:
    """Start a Ray head without its API server, which tasks do not need.

    Even with the dashboard and usage statistics off, that process queries the metadata addresses
    of three cloud providers, and Ray has no option to leave it out.
    """
    from ray._private.node import Node

    with mock.patch.object(Node, "start_api_server"):
        yield


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[2]) > 65535:
        raise InputError(
            f"--ray takes HOST:PORT, ray://HOST:PORT or auto, got {address!r}; "
            "for a local instance, put --ray after the checkpoints"
        )
    try:
        socket.create_connection((match[1], int(match[2])), timeout=10).close()
    except OSError as error:
        raise InputError(f"cannot reach Ray at {address}: {error.strerror or error}") from None


def _versions() -> dict[str, str]:
    """What an episode may depend on. A result records one version of each."""
    installed = {name: importlib.metadata.version(name) for name in ("jaxlib", "flax", "ale-py")}
    return {"jaxrl": jaxrl.__version__, **installed}


def _dump(plan: Any) -> bytes:
    """As bytes, so that a node checks its versions first, and with our pickler, not Ray's copy."""
    import jax

    agent = dataclasses.replace(plan.agent, params=jax.device_get(plan.agent.params))
    try:
        return cloudpickle.dumps(dataclasses.replace(plan, agent=agent))
    except Exception as error:  # A user's network may hold anything.
        raise InputError(f"{agent.name} cannot be sent to a Ray node: {error}") from error


@functools.cache
def _engine(envs: int | None) -> Any:
    """It lasts as long as this Ray worker, so a network is compiled once."""
    execution = Execution(device="cpu", workers=1, envs=envs)
    set_up_own_process(execution)
    from jaxrl.rollout.engine import Engine

    return Engine(execution)


def play_shard(
    dumped_plan: bytes, indices: tuple[int, ...], envs: int | None, versions: dict[str, str]
) -> tuple[list[Any], Exception | None]:
    """On a node: the episodes that were finished, and the error that stopped the rest, if any."""
    episodes: list[Any] = []
    node = f"the Ray node {socket.gethostname()}"
    try:
        changed = "; ".join(differences(_versions(), versions))
        require(not changed, f"{node} has other versions than this machine: its {changed}")
        engine = _engine(envs)
        from jaxrl.evaluation.run import play_episodes

        plan = pickle.loads(dumped_plan)
        env = plan.setup.env
        require(
            env.fingerprint() == plan.setup.fingerprint,
            f"{node} has another {env.id} ROM or simulator",
        )
        episodes.extend(play_episodes(plan, engine, list(indices)))
    except ImportError as error:
        return episodes, InputError(f"{node} lacks a package: {error}")
    except (ValueError, RuntimeError) as error:
        return episodes, (InputError if isinstance(error, InputError) else RuntimeError)(str(error))
    return episodes, None
