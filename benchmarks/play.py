"""Play against another copy of jaxrl: python -m benchmarks.play FOLDER [GAME...]

FOLDER holds that copy's `jaxrl` package, with its extension built. Each copy has a process, and the
two take turns at the same episodes with the same untrained weights, on all cores.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import jaxrl
from jaxrl.agents.networks.encoders import Impala
from jaxrl.atari import AtariLanes
from jaxrl.timing import interleaved_medians

ATARI_5 = ["BattleZone", "DoubleDunk", "NameThisGame", "Phoenix", "Qbert"]


class Nature(nn.Module):
    activation: Any = nn.relu
    has_norms: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def finish(x: jax.Array) -> jax.Array:
            return self.activation(nn.LayerNorm()(x) if self.has_norms else x)

        x = jnp.moveaxis(x, 1, -1)
        for features, side, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            x = finish(nn.Conv(features, (side, side), stride, "VALID")(x))
        return finish(nn.Dense(512)(x.reshape(len(x), -1)))


TRUNKS = {
    "impala": Impala(),
    "layer-norm": Nature(has_norms=True),
    "gelu": Nature(nn.gelu),
    "leaky-relu": Nature(nn.leaky_relu),
    "nature": Nature(),
}


@functools.lru_cache(maxsize=1)
def evaluator_for(trunk: str, game: str, steps: int) -> tuple[Any, Any]:
    with AtariLanes(game, "envpool", "envpool", 1) as lanes:
        heads = nn.Dense(1 + lanes.num_actions), lambda y: (y[:, 1:], y[:, 0])
    network = nn.Sequential([lambda x: x / 255, TRUNKS[trunk], *heads])
    rng = np.random.default_rng(0)

    def draw(path: Any, array: Any) -> np.ndarray:
        spread = np.prod(array.shape[:-1]) ** -0.5 if array.ndim > 1 else 0.0
        return rng.normal(path[-1].key == "scale", spread, array.shape).astype(np.float32)

    shapes = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, 4, 84, 84), np.uint8))
    params = jax.tree.map_with_path(draw, shapes)
    rules = {"game": game, "protocol": "envpool", "recipe": "envpool"}
    agent = jaxrl.Agent.from_function(network.apply, params, **rules)
    return jaxrl.Evaluator(agent, max_steps=steps), params


def serve() -> None:
    for line in sys.stdin:
        evaluator, params = evaluator_for(*json.loads(line))
        started = time.perf_counter()
        steps = int(evaluator(params).lengths.sum())
        print(steps / (time.perf_counter() - started), flush=True)


def ask(process: Any, *case: object) -> dict[str, float]:
    print(json.dumps(case), file=process.stdin, flush=True)
    return {"speed": float(process.stdout.readline())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("games", nargs="*", default=ATARI_5)
    parser.add_argument("--trunks", nargs="+", choices=TRUNKS, default=list(TRUNKS))
    parser.add_argument("--steps", type=int, default=250, help="Of each of 64 episodes.")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if not (args.folder / "jaxrl").is_dir():
        parser.error(f"{args.folder} holds no jaxrl package")

    with contextlib.ExitStack() as stack:
        options: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = {
            name: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-P", __file__, "--serve"],
                    env=os.environ | {"PYTHONPATH": str(folder)},
                    **options,
                )
            )
            for name, folder in (("this", Path(jaxrl.__file__).parents[1]), ("other", args.folder))
        }
        print("| Trunk | Game | Steps/s | The other copy's | Ratio |\n" + "|---" * 5 + "|")
        for trunk in args.trunks:
            ratios = []
            for game in args.games:
                contenders = {
                    name: functools.partial(ask, process, trunk, game, args.steps)
                    for name, process in processes.items()
                }
                found = interleaved_medians(contenders, repeats=args.repeats)
                this, other = found["this"]["speed"], found["other"]["speed"]
                ratios.append(this / other)
                print(f"| {trunk} | {game} | {this:,.0f} | {other:,.0f} | {ratios[-1]:.2f}× |")
            print(f"| {trunk} | Geometric mean | | | {statistics.geometric_mean(ratios):.2f}× |")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
