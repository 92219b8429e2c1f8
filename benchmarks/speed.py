"""jaxrl against its peers, side by side in one run: python -m benchmarks.speed [CASE...]

Every contender is a new process with the same seeded weights. The peers are slow, so each runs
once, and jaxrl runs before and after it. Its figure is the median of those runs.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxrl.evaluation import benchmark
from jaxrl.evaluation.benchmark import speed
from jaxrl.rollout.execution import usable_cores
from jaxrl.stats import suite_games
from jaxrl.terminal import format_table

Row = tuple[str, str, str, str]  # The case, jaxrl's figure, the peer's, and their ratio.
_ATARI5_STEPS = 250  # Of each episode. Few end sooner, so the plain loop wastes no lanes.


def compared(case: str, ours: float, peer: float) -> Row:
    return case, f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.2f}×"


def median(runs: list[dict[str, float]], figure: str) -> float:
    return statistics.median(run[figure] for run in runs)


def peer_speed(name: str, *args: object) -> dict[str, float]:
    return speed(benchmark.run_timed(f"benchmarks.peers.{name}", *args))


def best_sb3_setting(checkpoint: Path, samples: int) -> str:
    """Try each way of running Stable-Baselines3 for a few seconds, and each size's best in full.

    A short trial flatters many environments, which start slowly and idle at the end.
    """
    cores, found = usable_cores(), {}

    def run(setting: str, *limit: str) -> dict[str, float]:
        return peer_speed("sb3", checkpoint, samples, setting, *limit)

    for envs in (8, 16, 32, 64):
        ways = (f"{envs},dummy,{cores}", f"{envs},subproc,1", f"{envs},subproc,{cores}")
        setting = max(ways, key=lambda way: run(way, "--seconds=3")["ips_playing"])
        found[setting] = run(setting)["ips_from_start"]
        print(f"Stable-Baselines3 with {setting}: {found[setting]:,.0f} IPS", file=sys.stderr)
    return max(found, key=found.__getitem__)


def pong(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    agent, samples = benchmark.write_seeded_agent(folder / "pong", "pong"), args.samples
    setting = best_sb3_setting(agent, samples) if args.sb3 == "search" else args.sb3

    def ours(*flags: object) -> dict[str, float]:
        return speed(benchmark.evaluate_timed(agent, "--samples", samples, *flags))

    # Short runs first, so that every contender finds its files cached and its modules compiled.
    ours("--max-frames", 1)
    peer_speed("sb3", agent, 1, "1,dummy,1", "--seconds=0.1")
    peer_speed("plain_loop", agent, 1, "--steps=1")
    runs, sb3 = [ours()], peer_speed("sb3", agent, samples, setting)
    runs, plain = [*runs, ours()], peer_speed("plain_loop", agent, samples)
    bare = [benchmark.bare_emulator_ips("pong", usable_cores(), seconds=3)]
    runs.append(ours())
    bare.append(benchmark.bare_emulator_ips("pong", usable_cores(), seconds=3))

    whole, playing = median(runs, "ips_from_start"), median(runs, "ips_playing")
    case = f"{samples} episodes of Pong from process start, against"
    yield compared(f"{case} Stable-Baselines3 ({setting})", whole, sb3["ips_from_start"])
    yield compared(f"{case} the plain EnvPool + JAX loop", whole, plain["ips_from_start"])
    yield compared("Pong while playing, against the plain loop", playing, plain["ips_playing"])
    yield compared("Pong while playing, against bare ale-py", playing, statistics.fmean(bare))


def atari5(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    ours, plain = [], []
    for game in suite_games("atari-5"):
        agent = benchmark.write_seeded_agent(folder / game, game)
        flags = agent, "--samples", args.samples, "--max-frames", _ATARI5_STEPS
        before = benchmark.evaluate_timed(*flags)["ips"]
        limits = f"--game={game}", f"--steps={_ATARI5_STEPS}"
        plain.append(peer_speed("plain_loop", agent, args.samples, *limits)["ips_playing"])
        ours.append(statistics.median([before, benchmark.evaluate_timed(*flags)["ips"]]))
        yield compared(f"{game} while playing, against the plain loop", ours[-1], plain[-1])
    means = map(statistics.geometric_mean, (ours, plain))
    yield compared("Atari-5 while playing, against the plain loop (geometric mean)", *means)


def evaluator(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    agent = benchmark.write_seeded_agent(folder / "pong", "pong")
    extra = benchmark.run_timed("benchmarks.speed", "--time-evaluator", agent)["seconds"]
    yield (
        "A further Evaluator call of 32 episodes, beyond its play",
        f"{1e3 * extra:.0f} ms",
        "",
        "",
    )


def time_evaluator(checkpoint: str) -> None:
    """Each call has new weights, as in a training loop."""
    import jax

    import jaxrl

    agent, extra = jaxrl.load_agent(checkpoint), []
    score = jaxrl.Evaluator(agent, samples=32)
    for call in range(4):
        params = jax.tree.map(lambda leaf, step=call: leaf * (1 + step / 100), agent.params)
        params, started = jax.block_until_ready(jax.device_put(params)), time.perf_counter()
        playing = score(params).summary["seconds"]["playing"]
        extra.append(time.perf_counter() - started - playing)
    print(json.dumps({"seconds": statistics.median(extra[1:])}))


CASES: dict[str, Callable[[Path, argparse.Namespace], Iterator[Row]]] = {
    case.__name__: case for case in (pong, atari5, evaluator)
}


def cache_bytecode(folder: Path) -> None:
    """Imports count, so let child processes keep bytecode, as they do in a normal installation."""
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(folder / "bytecode"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--samples", type=int, default=64)
    parser.add_argument(
        "--sb3",
        default=f"32,dummy,{usable_cores()}",
        help="Its environments, vector class and threads, or `search` to try twelve settings.",
    )
    parser.add_argument("--time-evaluator", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.time_evaluator:
        return time_evaluator(args.time_evaluator)
    if wrong := set(args.cases) - set(CASES):
        parser.error(f"unknown case {wrong.pop()}; choose from {', '.join(CASES)}")

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        cache_bytecode(Path(folder))
        for case in args.cases:
            for row in CASES[case](Path(folder), args):
                print(*row, sep=" | ", file=sys.stderr, flush=True)
                rows.append(row)
    print(format_table(("Case", "jaxrl, steps/s", "Peer, steps/s", "Ratio"), rows, markdown=True))


if __name__ == "__main__":
    main()
