"""Stratified bootstrap intervals against rliable: python -m benchmarks.stats

Both sides compute 95% percentile intervals of the median, IQM, mean and optimality gap from the
same table. Imports are not timed. Each uses one core.
"""

import argparse
import functools
import time
from collections.abc import Callable

import numpy as np
from rliable import library, metrics

from jaxrl import stats
from jaxrl.timing import interleaved_medians

Method = Callable[[np.ndarray, int], np.ndarray]  # Gives [2, 4]: low and high ends.


def ours(scores: np.ndarray, resamples: int) -> np.ndarray:
    found = stats.aggregates(scores, resampled="runs", resamples=resamples)
    return np.transpose([estimate.ci95 or () for estimate in found.values()])


def rliable(scores: np.ndarray, resamples: int) -> np.ndarray:
    functions = (
        metrics.aggregate_median,
        metrics.aggregate_iqm,
        metrics.aggregate_mean,
        metrics.aggregate_optimality_gap,
    )
    _, ends = library.get_interval_estimates(
        {"agent": scores}, lambda x: np.array([f(x) for f in functions]), reps=resamples
    )
    return ends["agent"]


def measure(method: Method, scores: np.ndarray, resamples: int) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    ends = method(scores, resamples)
    seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    return seconds | {f"end {i}": end for i, end in enumerate(ends.ravel())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--games", type=int, default=26)
    parser.add_argument("--resamples", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    print("| Runs × games | jaxrl | rliable | Speed-up | In CPU time | Largest endpoint gap |")
    print("|---|---|---|---|---|---|")
    for runs in args.runs:
        scores = rng.lognormal(rng.normal(-1, 1, args.games), 0.5, (runs, args.games))
        contenders = {
            method.__name__: functools.partial(measure, method, scores, args.resamples)
            for method in (ours, rliable)
        }
        a, b = interleaved_medians(contenders, repeats=args.repeats).values()
        gap = max(abs(a[key] - b[key]) for key in a if key.startswith("end"))
        print(
            f"| {runs} × {args.games} | {a['wall']:.3f} s | {b['wall']:.1f} s "
            f"| {b['wall'] / a['wall']:.0f}× | {b['cpu'] / a['cpu']:.0f}× | {gap:.4f} |"
        )


if __name__ == "__main__":
    main()
