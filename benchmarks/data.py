"""Memories, replay buffers and DQN Replay: python -m benchmarks.data [memories] [replay] [dqn]

The process is pinned to one core, as the loops and cpprb use one. Compilation is not timed.
"""

import argparse
import functools
import gzip
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.atari import PROTOCOLS, AtariLanes, Recipe
from jaxrl.data import memories
from jaxrl.data.buffers import BufferState, ReplayBuffer, Sample, Transition
from jaxrl.timing import interleaved_medians

MILLION = 1_000_000
MEAN_EPISODE = 100
RECORDS_PER_WINDOW = 100
BATCH, ROUNDS, FRAME = 64, 2000, (8, 8, 3)


def seconds(contenders: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    def timed(work: Callable[[], object]) -> dict[str, float]:
        start = time.perf_counter()
        work()
        return {"seconds": time.perf_counter() - start}

    timers = {name: functools.partial(timed, work) for name, work in contenders.items()}
    medians = interleaved_medians(timers, repeats=repeats)
    return {name: figures["seconds"] for name, figures in medians.items()}


def random_memory(size: int) -> np.ndarray:
    memory = memories.empty(size, (4, 4, 3))
    memory["a"] = np.arange(size)
    memory["done"] = np.random.default_rng(0).random(size) < 1 / MEAN_EPISODE
    return memory


def loop_index(memory: np.ndarray) -> list[tuple[int, int, int]]:
    episodes, first = [], 0
    for i, record in enumerate(memory):
        if record["done"]:
            episodes.append((first, i, i - first + 1))
            first = i + 1
    return episodes


def loop_windows(memory: np.ndarray, length: int) -> np.ndarray:
    starts = np.random.default_rng(0).integers(0, len(memory), len(memory) // RECORDS_PER_WINDOW)
    windows = np.zeros((len(starts), length), memory.dtype)
    for window, start in zip(windows, starts, strict=True):
        window["env"] = memory[start]["env"]
        for t, record in enumerate(memory[start : start + length]):
            window[t] = record
            if record["done"]:
                break
    return windows


def our_windows(memory: np.ndarray, length: int) -> np.ndarray:
    rng, count = np.random.default_rng(0), len(memory) // RECORDS_PER_WINDOW
    return memories.transition_windows(memory, rng, count=count, length=length).records


def bench_memories(repeats: int) -> None:
    large = random_memory(10 * MILLION)
    memory = large[:MILLION]
    jobs: dict[str, list[Any]] = {"index": [loop_index, memories.episode_index]}
    for length in (15, 50):
        jobs[f"windows of {length}"] = [
            functools.partial(sampler, length=length) for sampler in (loop_windows, our_windows)
        ]
    for name, (loop, ours) in jobs.items():
        assert np.array_equal(loop(memory), ours(memory))
        runs = {"loop": (loop, memory), "ours": (ours, memory), "ours, 10M": (ours, large)}
        took = seconds(
            {key: functools.partial(run, data) for key, (run, data) in runs.items()}, repeats
        )
        print(
            f"{name}: loop {took['loop'] * 1e3:.0f} ms, jaxrl {took['ours'] * 1e3:.1f} ms "
            f"({took['loop'] / took['ours']:.0f}×); ten times the data "
            f"{took['ours, 10M'] * 1e3:.0f} ms ({took['ours, 10M'] / took['ours']:.1f}× as long)"
        )


def bench_replay(repeats: int) -> None:
    """Both buffers are full, with the same priorities, and hand back every field of a batch."""
    import cpprb

    lanes, rng = 1000, np.random.default_rng(0)
    buffer = ReplayBuffer(capacity=MILLION, lanes=lanes, prioritised=True)
    fields = {"obs": {"shape": FRAME, "dtype": np.uint8}, "act": {"dtype": np.int32}}
    peer = cpprb.PrioritizedReplayBuffer(MILLION, fields | {"rew": {}, "done": {}}, next_of="obs")
    state, add = buffer.init(np.zeros(FRAME, np.uint8)), jax.jit(buffer.add, donate_argnums=0)
    frames, zeros = rng.integers(0, 256, (lanes, *FRAME), np.uint8), np.zeros(lanes, np.float32)
    step = Transition(*map(jnp.asarray, (frames, zeros, zeros, frames, zeros, zeros)))
    for priorities in rng.exponential(size=(MILLION // lanes, lanes)).astype(np.float32):
        state = add(state, step, priorities)
        peer.add(
            obs=frames, next_obs=frames, act=zeros, rew=zeros, done=zeros, priorities=priorities
        )
    errors = rng.exponential(size=(ROUNDS, BATCH)).astype(np.float32)

    def learn(carry: tuple[BufferState, jax.Array], errors: Any) -> tuple[Any, Sample]:
        state, (key, draw) = carry[0], jax.random.split(carry[1])
        sample = buffer.sample(state, draw, BATCH)
        return (buffer.update(state, sample.indices, errors), key), sample

    def keep_last(both: tuple[Any, Sample], errors: Any) -> tuple[Any, None]:
        return learn(both[0], errors), None  # Carried, the batch cannot be optimised away.

    carry = state, jax.random.key(0)
    called = jax.jit(learn, donate_argnums=0)
    scanned = jax.jit(
        lambda carry: jax.lax.scan(keep_last, learn(carry, errors[0]), errors[1:])[0],
        donate_argnums=0,
    )

    def in_scan() -> None:
        nonlocal carry
        carry, _ = jax.block_until_ready(scanned(carry))

    def from_python() -> None:
        nonlocal carry
        for row in errors:
            carry, _ = called(carry, row)
        jax.block_until_ready(carry)

    def with_cpprb() -> None:
        for row in errors:
            peer.update_priorities(peer.sample(BATCH)["indexes"], row)

    contenders = {"cpprb": with_cpprb, "jaxrl in scan": in_scan, "jaxrl from Python": from_python}
    for warm_up in contenders.values():
        warm_up()
    for name, took in seconds(contenders, repeats).items():
        print(f"sample {BATCH} and update, {name}: {took / ROUNDS * 1e6:.0f} µs")


_READ = """
import json, re, sys, time
from jaxrl.data.dqn_replay import open_dqn_replay
from jaxrl.data.trajectories import demonstrations
start = time.perf_counter()
samples = demonstrations(open_dqn_replay(sys.argv[1]).trajectories(max_records=50_153))
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([len(samples.frames), seconds, peak]))
"""


def bench_dqn(repeats: int) -> None:
    """A file of the real size and layout, made of one padded stretch of Pong, repeated."""
    period, rng = 1000, np.random.default_rng(0)
    frames, actions = np.zeros((period, 84, 84), np.uint8), np.zeros(period, np.int32)
    with AtariLanes("pong", PROTOCOLS["dopamine"], Recipe(stack=1), 1) as lanes:
        ended = True
        for t in range(3, period):
            if ended:
                lanes.start(0, t)
            frames[t], actions[t] = lanes.observations[0, 0], rng.integers(lanes.num_actions)
            ended = lanes.step(np.zeros(1, int), actions[t : t + 1]).terminated[0]
    terminals = (np.arange(period) == period - 1).astype(np.uint8)
    stretch = {"observation": frames, "action": actions, "terminal": terminals}
    with tempfile.TemporaryDirectory() as folder:
        for field, array in (stretch | {"reward": np.zeros(period, np.float32)}).items():
            header = io.BytesIO()
            about = np.lib.format.header_data_from_array_1_0(array)
            np.lib.format.write_array_header_1_0(
                header, about | {"shape": (MILLION, *array.shape[1:])}
            )
            # Members of a gzip file join into one stream, which saves compressing 7 GB.
            packed = gzip.compress(array.tobytes(), 6) * (MILLION // period)
            path = Path(folder, f"$store$_{field}_ckpt.50.gz")
            path.write_bytes(gzip.compress(header.getvalue()) + packed)
        output = subprocess.check_output([sys.executable, "-c", _READ, folder])
    count, took, peak = json.loads(output)
    print(f"DQN Replay: {count:,} of {MILLION:,} frames in {took:.1f} s, peak {peak / 1e6:.0f} MB")


def main() -> None:
    parts = {"memories": bench_memories, "replay": bench_replay, "dqn": bench_dqn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--all-cores", action="store_true", help="Do not pin the process.")
    args = parser.parse_args()
    if not set(args.parts) <= set(parts):
        parser.error(f"choose parts from {', '.join(parts)}")
    if not args.all_cores:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for name in args.parts or parts:
        parts[name](args.repeats)


if __name__ == "__main__":
    main()
