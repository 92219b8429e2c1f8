"""The Pong case, then one change at a time: python -m benchmarks.variations [NAME...]"""

import argparse
import functools
import tempfile
from pathlib import Path

from jaxrl.evaluation import benchmark
from jaxrl.timing import interleaved_medians

# The agent (a seeded kind, or a bundled name) and the flags of each case.
CASES = {
    "pong": ("nature", ""),
    "trained-breakout": ("demo-breakout", ""),
    "dual-tvf": ("dual-tvf", "--audit"),
    "impala": ("impala", ""),
    "one-core": ("nature", "--workers 1"),
    "640-episodes": ("nature", "--samples 640"),
    "bfloat16": ("nature", "--precision bfloat16"),
    "envpool": ("nature", "--backend envpool"),
    "split": ("nature", "--split"),
}


def measure(agent: object, flags: str) -> dict[str, float]:
    summary = benchmark.evaluate_timed(agent, *flags.split())
    seconds = summary["seconds"]
    # The summary's clock misses the interpreter's start and exit; both are charged to the start.
    first = summary["process_seconds"] - seconds["total"] + seconds["to_first_step"]
    return {**benchmark.speed(summary), "first": first, "memory": summary["peak_worker_bytes"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contenders = {}
        for name in args.names:
            kind, flags = CASES[name]
            agent: object = kind
            if not kind.startswith("demo-"):
                agent = benchmark.write_seeded_agent(Path(folder, kind), "pong", kind)  # type: ignore[arg-type]
            contenders[name] = functools.partial(measure, agent, flags)
        found = interleaved_medians(contenders, repeats=args.repeats)
    print("| Case | Steps | IPS from start | IPS playing | First step | Peak memory per worker |")
    print("|---|---|---|---|---|---|")
    for name, row in found.items():
        print(
            f"| {name} | {row['steps']:,.0f} | {row['ips_from_start']:,.0f} "
            f"| {row['ips_playing']:,.0f} | {row['first']:.1f} s | {row['memory'] / 1e6:.0f} MB |"
        )


if __name__ == "__main__":
    main()
