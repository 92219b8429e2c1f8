"""MuJoCo against Stable-Baselines3, and memory: python -m benchmarks.control [CASE...]

Every contender is a new process that loads the same file. Hopper and Walker2d are played by
rl-zoo's trained agents, and HalfCheetah, whose episodes never end early, by an untrained one.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import cache_bytecode
from jaxrl.cores import usable_cores
from jaxrl.evaluation import benchmark
from jaxrl.terminal import format_table

_REFERENCES = Path(os.environ.get("JAXRL_REFERENCE_DATA", "../shared/data")) / "control"
_DEFAULT = "1,dummy,default"
_UNTRAINED = (
    "import stable_baselines3 as s, sys; s.PPO('MlpPolicy', sys.argv[1], seed=0).save(sys.argv[2])"
)
# A Python function, which stands for a user's own environment.
_OWN_ENV = "import gymnasium\ndef make():\n    return gymnasium.make('BipedalWalker-v3')\n"


class Task(NamedTuple):
    algorithm: str
    checkpoint: Path
    env: str


def report(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> None:
    print(format_table(header, rows, markdown=True), end="\n\n", flush=True)


def tasks(folder: Path, args: argparse.Namespace) -> list[Task]:
    found = [
        Task("SAC", args.hopper, "Hopper-v4"),
        Task("PPO", args.walker, "Walker2d-v4"),
        Task("PPO", folder / "untrained.zip", "HalfCheetah-v4"),
    ]
    chosen = [task for task in found if task.env.startswith(args.only)]
    if found[-1] in chosen:
        command = [sys.executable, "-c", _UNTRAINED, found[-1].env, str(found[-1].checkpoint)]
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
    return chosen


def peer(task: Task, samples: int, setting: str) -> dict[str, float]:
    output = benchmark.run_timed("benchmarks.peers.sb3_control", *task, samples, setting)
    figures = benchmark.speed(output)
    print(task.env, setting, figures, f"mean {output['mean']:.0f}", file=sys.stderr, flush=True)
    return figures


def ours(task: Task, samples: int, *more_flags: object) -> dict[str, float]:
    flags = "--env", task.env, "--samples", samples, "--seed", 0
    output = benchmark.evaluate_timed(task.checkpoint, *flags, *more_flags)
    figures = benchmark.speed(output)
    print(task.env, "jaxrl", figures, f"mean {output['mean']:.0f}", file=sys.stderr, flush=True)
    return figures


def mujoco(folder: Path, args: argparse.Namespace) -> None:
    """Steps per second from process start, since chaos gives each side other episode lengths."""
    cores, rows, ratios = usable_cores(), [], []
    searched = [f"{envs},dummy,{threads}" for envs in (10, 20, 50) for threads in {1, cores}]
    searched += [f"{envs},subproc,1" for envs in (4, 10, 20)]
    for task in tasks(folder, args):
        # So that each contender finds its files cached and its code compiled.
        ours(task, args.samples, "--max-steps", 1)
        runs = [ours(task, args.samples)]
        settings = searched if args.sb3 == ["search"] else args.sb3
        tried = {way: peer(task, args.samples, way)["ips_from_start"] for way in settings}
        runs.append(ours(task, args.samples))
        default = peer(task, args.samples, _DEFAULT)["ips_from_start"]
        runs.append(ours(task, args.samples))
        best = max(tried, key=tried.__getitem__)
        speed = statistics.median(run["ips_from_start"] for run in runs)
        ratios.append((speed / tried[best], speed / default))
        figures = f"{speed:,.0f}", f"{tried[best]:,.0f} ({best})", f"{default:,.0f}"
        rows.append((task.env, *figures, *(f"{ratio:.2f}×" for ratio in ratios[-1])))
    means = (f"{statistics.fmean(column):.2f}×" for column in zip(*ratios, strict=True))
    header = "Steps/s", "jaxrl", "SB3's best", "SB3's default", "Over best", "Over default"
    report(header, [*rows, ("Mean", "", "", "", *means)])


def workers(folder: Path, args: argparse.Namespace) -> None:
    """An environment in Python, on one core and on all."""
    (folder / "own.py").write_text(_OWN_ENV)
    flags = "random", "--env", f"{folder / 'own.py'}:make", "--samples", args.samples, "--workers"
    rows = []
    for cores in (1, usable_cores()):
        found = benchmark.speed(benchmark.evaluate_timed(*flags, cores))
        rows.append((str(cores), f"{found['seconds']:.1f}", f"{found['ips_from_start']:,.0f}"))
    report(("Cores", "Seconds", "Steps/s on BipedalWalker"), rows)


def memory(folder: Path, args: argparse.Namespace) -> None:
    """The peak resident memory of a stored evaluation, at some episodes and at ten times that."""
    rows = []
    cases = {
        "Hopper-v4": (args.hopper, args.samples),
        "CartPole-v1": ("random", 100 * args.samples),
    }
    for env, (agent, fewer) in cases.items():
        for samples in (fewer, 10 * fewer):
            output = folder / f"{env}-{samples}"
            command = "-m", "jaxrl.evaluate", agent, output, "--env", env, "--samples", samples
            child = subprocess.Popen(
                [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            if child.returncode:
                raise SystemExit(f"evaluating {env} failed")
            megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            num_files = sum(path.is_file() for path in output.rglob("*"))
            rows.append((env, f"{samples:,}", f"{megabytes:,.0f}", f"{num_files:,}"))
    report(("Environment", "Episodes", "Peak MB", "Files"), rows)


CASES: dict[str, Callable[[Path, argparse.Namespace], None]] = {
    case.__name__: case for case in (mujoco, workers, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--only", default="", help="One of the three robots, such as Hopper.")
    parser.add_argument("--hopper", type=Path, default=_REFERENCES / "sac_hopper/Hopper-v3.zip")
    parser.add_argument("--walker", type=Path, default=_REFERENCES / "ppo_walker2d/Walker2d-v3.zip")
    parser.add_argument(
        "--sb3",
        nargs="+",
        default=["search"],
        help="Its environments, vector class and threads, as in 20,dummy,1. By default, nine ways.",
    )
    args = parser.parse_args()
    if wrong := set(args.cases) - set(CASES):
        parser.error(f"unknown case {wrong.pop()}; choose from {', '.join(CASES)}")
    if not (args.hopper.is_file() and args.walker.is_file()):
        parser.error(
            "give rl-trained-agents' SAC Hopper-v3 as --hopper, and PPO Walker2d-v3 as --walker"
        )
    with tempfile.TemporaryDirectory() as folder:
        cache_bytecode(Path(folder))
        for case in args.cases:
            CASES[case](Path(folder), args)


if __name__ == "__main__":
    main()
