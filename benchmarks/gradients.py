"""Each way to find a minibatch's gradient: python -m benchmarks.gradients [GAME...]

Figures are microseconds of CPU time per sample, with untrained weights, on random play or noise.
They include a quarter of the work that is done once a rollout, as with four epochs. The gradients
differ by more than rounding if that puts some ReLU's input on the other side of zero.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.kernel import random_play
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Nature
from jaxrl.agents.networks.small import Small
from jaxrl.training import gradients

NETWORKS = {
    "nature": ActorCritic(Nature(), 6),
    "small": ActorCritic(Small(), 6, normalise=True),
}
FORMS = {
    "convolutions": gradients.Plain,
    "products": gradients.OnBlocks,
    "ours": gradients.OnDistinctPatches,
}
STEPS, GAMES, MINIBATCH, EPOCHS = 128, 8, 256, 4


def least_seconds(work: Callable[[], Any], repeats: int) -> float:
    seconds = []
    for _ in range(1 + repeats):
        started = time.process_time()
        jax.block_until_ready(work())
        seconds.append(time.process_time() - started)
    return min(seconds)


def measurer(form: gradients.Plain, params: Any, repeats: int) -> Callable[[Any], tuple[Any, Any]]:
    """A function from a rollout to its time per sample, and its gradient."""
    rows = np.random.default_rng(0).permutation(STEPS * GAMES)[:MINIBATCH].astype(np.int32)

    @functools.partial(jax.jit, static_argnums=0)
    def gradient(form: gradients.Plain, params: Any, arranged: jax.Array, rows: jax.Array) -> Any:
        def loss(weights: Any, rows: jax.Array) -> jax.Array:
            batch = jax.lax.collapse(arranged, 0, 2)[rows]
            prediction, _ = form.network.apply({**params, "params": weights}, batch)
            return jnp.mean((prediction.logits - 1) ** 2) + jnp.mean(prediction.value**2)

        return form.mean(lambda rows: jax.grad(loss)(params["params"], rows), rows)

    def measure(pictures: jax.Array) -> tuple[float, Any]:
        chosen = form.suited_to(pictures)
        arranged = chosen.arrange(params, pictures)
        once = least_seconds(lambda: form.suited_to(pictures).arrange(params, pictures), repeats)
        each = least_seconds(lambda: gradient(chosen, *arranged, rows), repeats)
        seconds = once / (STEPS * GAMES * EPOCHS) + each / MINIBATCH
        return 1e6 * seconds, gradient(chosen, *arranged, rows)

    return measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=["Breakout", "Phoenix", "BattleZone", "noise"])
    parser.add_argument("--network", choices=NETWORKS, default="nature")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    network, side = NETWORKS[args.network], 84 if args.network == "nature" else 48
    params = jax.jit(network.init)(jax.random.key(0), np.zeros((1, 4, side, side), np.uint8))
    measures = [measurer(FORMS[name](network), params, args.repeats) for name in args.forms]

    columns = ["Pictures", *args.forms, "Largest difference"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for game in args.games:
        if game == "noise":
            shape = STEPS, GAMES, 4, side, side
            pictures = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        else:
            pictures = np.stack(random_play(game, GAMES, STEPS, side))
        times, found = zip(*(each(jax.device_put(pictures)) for each in measures), strict=True)
        # Between the first form's gradient and the last's, as a share of each array's norm.
        differences = jax.tree.map(
            lambda a, b: np.linalg.norm(a - b) / np.linalg.norm(a), found[0], found[-1]
        )
        figures = [*(f"{each:,.0f}" for each in times), f"{max(jax.tree.leaves(differences)):.0e}"]
        print("|", " | ".join([game, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
