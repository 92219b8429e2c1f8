"""The Pong case, then one change at a time: python -m benchmarks.variations [NAME...]"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import cache_bytecode
from jaxrl.evaluation import benchmark
from jaxrl.terminal import format_table
from jaxrl.timing import interleaved_medians

# The agent (a seeded kind, or a bundled name) and the flags of each case.
CASES = {
    "pong": ("nature", ""),
    "output": ("nature", "OUTPUT"),
    "pong-again": ("nature", ""),  # Its distance from the first row is the noise.
    "trained-breakout": ("demo-breakout", ""),
    "dual-tvf": ("dual-tvf", "--audit"),
    "impala": ("impala", "--max-frames 100"),
    "recurrent": ("recurrent", "--max-frames 400"),
    "one-core": ("nature", "--workers 1"),
    "640-episodes": ("nature", "--samples 640"),
    "bfloat16": ("nature", "--precision bfloat16 --max-frames 250"),
    "ale": ("nature", "--backend ale --max-frames 250"),
    "envpool": ("nature", "--backend envpool --max-frames 100"),
    "split": ("nature", "--split --max-frames 250"),
}
_WRITE_AGENT = """
import pathlib, sys
from jaxrl.evaluation.benchmark import write_seeded_agent
write_seeded_agent(pathlib.Path(sys.argv[1]), "pong", sys.argv[2])
"""


def measure(agent: object, flags: str, python: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as output:
        words = [output if word == "OUTPUT" else word for word in flags.split()]
        summary = benchmark.run_timed("jaxrl.evaluate", agent, *words, "--json", python=python)
    seconds = summary["seconds"]
    # The summary's clock misses the interpreter's start and exit; both are charged to the start.
    first = summary["process_seconds"] - seconds["total"] + seconds["to_first_step"]
    (memory,) = (summary[key] for key in summary if key.startswith("peak_"))  # In any release.
    return {**benchmark.speed(summary), "first": first, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--against", metavar="PYTHON", help="One that has another release installed."
    )
    args = parser.parse_args()
    pythons = {"": sys.executable}
    if args.against:
        os.environ["PYTHONSAFEPATH"] = "1"  # Or it would import this checkout.
        ask = [args.against, "-c", "import jaxrl; print(jaxrl.__version__, end='')"]
        pythons[f", in release {subprocess.check_output(ask, text=True)}"] = args.against
    with tempfile.TemporaryDirectory() as folder:
        cache_bytecode(Path(folder))
        contenders = {}
        for name in args.names:
            agent, flags = CASES[name]
            if not agent.startswith("demo-"):
                # An older release cannot read a newer one's files, so it writes them for both.
                kind, agent = agent, str(Path(folder, agent))
                writer = args.against or sys.executable
                subprocess.run([writer, "-c", _WRITE_AGENT, agent, kind], check=True)
            for label, python in pythons.items():
                contenders[name + label] = functools.partial(measure, agent, flags, python)
        for python in pythons.values():
            measure("demo-pong", "OUTPUT --max-frames 1", python)  # Caches files and bytecode.
        found = interleaved_medians(contenders, repeats=args.repeats)
    header = "Case", "Steps", "IPS from start", "IPS playing", "First step", "Peak memory"
    rows = [
        (
            name,
            *(f"{row[figure]:,.0f}" for figure in ("steps", "ips_from_start", "ips_playing")),
            *(f"{row['first']:.1f} s", f"{row['memory'] / 1e6:.0f} MB"),
        )
        for name, row in found.items()
    ]
    print(format_table(header, rows, markdown=True))


if __name__ == "__main__":
    main()
