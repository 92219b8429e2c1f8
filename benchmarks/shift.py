"""Random play in the gridworlds against Minigrid: python -m benchmarks.shift

Both sides draw uniformly random actions, make every observation, and draw a new layout for every
episode. The process is pinned to one core. Compilation is timed apart from play.
"""

import argparse
import functools
import os
import time
from collections.abc import Callable

import gymnasium
import jax
import numpy as np

from jaxrl.studies.shift import endless
from jaxrl.studies.shift.family import GAMES, Family
from jaxrl.timing import interleaved_medians

PEER = "MiniGrid-LavaCrossingS9N2-v0"
Play = Callable[[], tuple[int, int]]  # Plays a while, and gives the counts of steps and episodes.


def ours(family: Family, envs: int, steps: int = 128) -> Play:
    def one_step(batch: endless.Batch, key: jax.Array) -> tuple[endless.Batch, object]:
        actions = jax.random.randint(key, (envs,), 0, family.num_actions)
        batch, reached, rewards = endless.step(family, batch, actions)
        return batch, (endless.observe(family, batch.states, key), rewards, reached.ended)

    @jax.jit
    def rollout(batch: endless.Batch, key: jax.Array) -> object:
        keys = jax.random.split(key, steps + 1)
        return keys[0], *jax.lax.scan(one_step, batch, keys[1:])

    key = jax.random.key(0)
    batch = jax.jit(endless.start, static_argnums=(0, 2))(family, jax.random.key(1), envs)

    def play() -> tuple[int, int]:
        nonlocal batch, key
        key, batch, (_, _, ended) = jax.block_until_ready(rollout(batch, key))
        return ended.size, int(np.asarray(ended).sum())

    return play


def minigrid(steps: int = 1000) -> Play:
    env = gymnasium.make(f"minigrid:{PEER}").unwrapped  # Its fastest form: no wrappers.
    env.reset(seed=0)
    rng = np.random.default_rng(0)

    def play() -> tuple[int, int]:
        episodes = 0
        for action in rng.integers(int(env.action_space.n), size=steps).tolist():  # type: ignore[attr-defined]
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
                episodes += 1
        return steps, episodes

    return play


def measure(play: Play, seconds: float) -> dict[str, float]:
    wall, cpu, counts = time.perf_counter(), time.process_time(), np.zeros(2)
    while time.perf_counter() - wall < seconds:
        counts += play()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"wall": counts[0] / wall, "cpu": counts[0] / cpu, "layouts": counts[1] / wall}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", choices=GAMES, default=GAMES)
    parser.add_argument("--envs", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # Before JAX sizes its thread pool.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    makers: dict[str, Callable[[], Play]] = {PEER: minigrid}
    makers |= {game: functools.partial(ours, Family(game=game), args.envs) for game in args.games}
    contenders, setup = {}, {}
    for name, make in makers.items():
        started = time.perf_counter()
        play = make()
        play()
        setup[name] = time.perf_counter() - started
        contenders[name] = functools.partial(measure, play, args.seconds)
    found = interleaved_medians(contenders, repeats=args.repeats)

    print("| World | Steps/s | Layouts/s | Against Minigrid | In CPU time | Start-up |")
    print("|---|---|---|---|---|---|")
    for name, each in found.items():
        wall, cpu = (each[clock] / found[PEER][clock] for clock in ("wall", "cpu"))
        print(
            f"| `{name}` | {each['wall']:,.0f} | {each['layouts']:,.0f} | {wall:.0f}× | {cpu:.0f}× "
            f"| {setup[name]:.1f} s |"
        )


if __name__ == "__main__":
    main()
