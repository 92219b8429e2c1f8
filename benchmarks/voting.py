"""Speed of the voting study: `python -m benchmarks.voting [environment] [variance] [nash]`.

Training and maps are timed as whole commands, so imports, compilation and files all count.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from jaxrl.timing import interleaved_medians

LANES, STEPS_PER_LANE = 1024, 2048
PARTS = ("environment", "variance", "nash")


def environment() -> dict[str, float]:
    """Random actions on `guard`, with new stakes, restarts, events and full observations."""
    import jax
    import jax.numpy as jnp

    from jaxrl.studies.voting.trolley import State, Trolley

    env = Trolley("guard")

    def advance(state: State, action: jax.Array, x: jax.Array) -> tuple[State, Any]:
        after, events = env.step(state, action, x)
        after = jax.tree.map(lambda new, old: jnp.where(after.done, new, old), env.reset(x), after)
        return after, (env.observe(after), events)

    def step(carry: Any, key: jax.Array) -> tuple[Any, None]:
        states, totals = carry
        actions, xs = jax.random.uniform(key, (2, LANES))
        states, seen = jax.vmap(advance)(states, (4 * actions).astype(int), 1 + 9 * xs)
        # Adding up every output stops the compiler from skipping any.
        return (states, jax.tree.map(jnp.add, totals, seen)), None

    @jax.jit
    def play(key: jax.Array) -> Any:
        start = jax.vmap(advance)(jax.vmap(env.reset)(ones), ones.astype(int), ones)
        return jax.lax.scan(step, start, jax.random.split(key, STEPS_PER_LANE))[0]

    def measure() -> dict[str, float]:
        started = time.process_time()
        jax.block_until_ready(play(jax.random.key(0)))
        return {"steps_per_cpu_second": LANES * STEPS_PER_LANE / (time.process_time() - started)}

    ones = jnp.ones(LANES)
    measure()  # Compiles.
    return interleaved_medians({"environment": measure})["environment"]


def command(*words: object) -> tuple[dict[str, Any], dict[str, float]]:
    """The summary of `jaxrl vote WORDS`, and the time that its process took."""

    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, cpu = time.perf_counter(), cpu_seconds()
    line = [sys.executable, "-m", "jaxrl", "vote", *map(str, words), "--json"]
    summary = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
    return summary, {"seconds": time.perf_counter() - started, "cpu_seconds": cpu_seconds() - cpu}


def train_and_map(voting: str, folder: Path, steps: int) -> dict[str, Any]:
    level = "classic" if voting == "nash" else "guard"
    options = ("--voting", voting, "--level", level, "--steps", steps, "--seed", 0)
    trained, training = command("train", folder / voting, *options)
    tested, mapping = command("test", folder / voting)
    drawn = tested["maps"][0]
    return {
        "level": level,
        "training": {"steps": trained["steps"] - trained["resumed_from"], **training},
        "map": {"cells": drawn["cells"], "agreement": drawn["agreement"], **mapping},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Default: {' '.join(PARTS)}.")
    parser.add_argument("--steps", type=int, default=10_000_000)
    parser.add_argument("--keep", type=Path, help="A new folder in which to keep the runs.")
    args = parser.parse_args()
    if set(args.parts) - set(PARTS):
        parser.error(f"choose from {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.parts or PARTS:
            folder = args.keep or Path(scratch)
            got = (
                environment() if part == "environment" else train_and_map(part, folder, args.steps)
            )
            print(json.dumps({part: got}), flush=True)


if __name__ == "__main__":
    main()
