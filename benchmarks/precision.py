"""What bfloat16 does to actions and scores: python -m benchmarks.precision [AGENT...]

Both precisions play the same episodes with the same draws, so they agree until an action differs.
"""

import argparse

import numpy as np

import jaxrl
from jaxrl.stats import paired_comparison


def compare(name: str, samples: int) -> str:
    agent = jaxrl.load_agent(name)
    full, half = (
        jaxrl.evaluate_agent(agent, samples=samples, precision=precision, values=False)
        for precision in ("float32", "bfloat16")
    )
    parted = shared_steps = 0
    for first, second in zip(full.episodes, half.episodes, strict=True):
        length = min(first.length, second.length)
        differing = np.flatnonzero(first.actions[:length] != second.actions[:length])
        parted += bool(len(differing))
        shared_steps += differing[0] + 1 if len(differing) else length
    change = paired_comparison(half.scores, full.scores).difference
    low, high = change.ci95 or (np.nan, np.nan)
    return (
        f"| {name} | {parted} in {shared_steps:,} | {samples - parted} of {samples} "
        f"| {full.scores.mean():.2f} | {change.value:+.2f} [{low:+.2f}, {high:+.2f}] |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=["demo-pong", "demo-breakout"])
    parser.add_argument("--samples", type=int, default=64)
    args = parser.parse_args()
    print("| Agent | Actions changed | Episodes unchanged | float32 score | Change, 95% interval |")
    print("|---|---|---|---|---|")
    for name in args.agents:
        print(compare(name, args.samples), flush=True)


if __name__ == "__main__":
    main()
