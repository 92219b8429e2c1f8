"""The CPU kernel against XLA, on pictures of random play: python -m benchmarks.kernel [GAME...]

Figures are microseconds of CPU time per step of one lane, on one core, with untrained weights.
"""

import argparse
import dataclasses
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxrl import native
from jaxrl.agents.networks import Network
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Impala, Nature
from jaxrl.agents.networks.recurrent import ConvGru
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.lanes import aligned_zeros
from jaxrl.rollout.reuse import with_reuse

NETWORKS = {
    "Nature": ActorCritic(Nature(512), 6),
    "Impala": ActorCritic(Impala(), 6),
    "GRU": ConvGru(6),
}
GAMES = ["Pong", "Qbert", "Phoenix", "NameThisGame", "DoubleDunk", "BattleZone"]
WARM_UP_STEPS = 100  # Many games stand still at first.


def random_play(game: str, num_lanes: int, num_steps: int, side: int = 84) -> list[np.ndarray]:
    recipe = dataclasses.replace(RECIPES["envpool"], height=side, width=side)
    rng, every, pictures = np.random.default_rng(0), np.arange(num_lanes), []
    with AtariLanes(game, PROTOCOLS["envpool"], recipe, num_lanes) as lanes:
        finished = every
        for step in range(WARM_UP_STEPS + num_steps):
            for lane in finished:
                lanes.start(int(lane), int(rng.integers(2**31)))
            outcome = lanes.step(every, rng.integers(lanes.num_actions, size=num_lanes))
            finished = every[outcome.terminated | outcome.truncated]
            if step >= WARM_UP_STEPS:
                pictures.append(lanes.observations.copy())
    return pictures


def microseconds(step: Callable[[np.ndarray], Any], pictures: Sequence[np.ndarray]) -> float:
    """The median, which leaves out the step that compiles and fills the cache."""
    seconds, observations = [], aligned_zeros(pictures[0].shape)
    for each in pictures:
        observations[:] = each  # An emulator leaves them in the CPU's caches too.
        start = time.process_time()
        jax.block_until_ready(step(observations))
        seconds.append(time.process_time() - start)
    return 1e6 * float(np.median(seconds)) / len(observations)


def compare(network: Network, pictures: Sequence[np.ndarray]) -> list[float]:
    """XLA, then the kernel on each instruction set."""
    rng, num_lanes = np.random.default_rng(0), len(pictures[0])
    carry, active = network.initial_carry(num_lanes), np.ones(num_lanes, bool)
    params = jax.tree.map(
        lambda x: (
            jax.device_put(rng.normal(0, np.prod(x.shape[:-1]) ** -0.5, x.shape).astype("f"))
            * (x.ndim > 1)
        ),
        jax.eval_shape(network.init, jax.random.key(0), pictures[0], carry),
    )
    whole = jax.jit(network.apply)
    found = [microseconds(lambda x: whole(params, x, carry), pictures[:7])]

    reusing = with_reuse(network.apply, params, pictures[0], carry)
    weights, cache = reusing.prepare(params), reusing.new_cache()
    apply = jax.jit(reusing.apply, donate_argnums=1)

    def step(observations: np.ndarray) -> Any:
        nonlocal cache, carry
        (prediction, carry), cache = apply(weights, cache, active, observations, carry)
        return prediction

    for isa in native.extension().supported_isas():
        native.extension().set_isa(isa)
        found.append(microseconds(step, pictures))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=GAMES)
    parser.add_argument("--networks", nargs="+", default=list(NETWORKS), choices=list(NETWORKS))
    parser.add_argument("--lanes", type=int, default=32)
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    if native.absence():
        parser.error(str(native.absence()))
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    columns = ["Network", "Game", "XLA", *native.extension().supported_isas()]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    played = {game: random_play(game, args.lanes, args.steps) for game in args.games}
    for name in args.networks:
        for game, pictures in played.items():
            figures = (f"{each:,.0f}" for each in compare(NETWORKS[name], pictures))
            print("|", " | ".join([name, game, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
