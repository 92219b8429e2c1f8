"""`evaluate_agent` on pgx's MinAtar, against a bare `vmap` and `scan` loop that keeps only scores.

    python -m benchmarks.minatar [--games breakout ...] [--steps N] [--repeats N]

Both play the same convolutional actor-critic, with random weights, so episodes are short. jaxrl is
timed over the whole call: it plays every episode to its end, records every step's probabilities,
value and hash, and writes its result. The bare loop restarts ended games and stops in mid-episode,
so no lane is ever idle, and it is credited with the better of two batch sizes. Neither time
includes compiling.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import pgx
from pgx.experimental import auto_reset

import jaxrl
from jaxrl.envs import env_spec
from jaxrl.terminal import format_table
from jaxrl.timing import interleaved_medians

GAMES = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
_BARE_LANES = (256, 1024)
_BARE_STEPS = 2**18  # It has no fixed costs, so a short run gives its speed.
_TRIAL_EPISODES, _MIN_EPISODES = 64, 512


class Network(nn.Module):
    """The network of the MinAtar paper (Young and Tian, 2019)."""

    num_actions: int

    @nn.compact
    def __call__(self, observations: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = nn.relu(nn.Conv(16, (3, 3), padding="VALID")(observations.astype(jnp.float32)))
        x = nn.relu(nn.Dense(128)(x.reshape(len(x), -1)))
        return nn.Dense(self.num_actions)(x), nn.Dense(1)(x)


def bare_loop(game: str, agent: jaxrl.Agent, lanes: int) -> Callable[[], int]:
    """A compiled function that plays some steps, and returns their number."""
    env, length = pgx.make(f"minatar-{game}"), _BARE_STEPS // lanes

    def play(params: Any, key: jax.Array) -> jax.Array:
        def step(states: Any, key: jax.Array) -> tuple[Any, jax.Array]:
            for_actions, for_games = jax.random.split(key)
            logits, _ = agent.network.apply(params, states.observation)
            actions = jax.random.categorical(for_actions, logits)
            keys = jax.random.split(for_games, lanes)
            states = jax.vmap(auto_reset(env.step, env.init))(states, actions, keys)
            return states, states.rewards.sum()

        states = jax.vmap(env.init)(jax.random.split(key, lanes))
        return jax.lax.scan(step, states, jax.random.split(key, length))[1].sum()

    key = jax.random.key(0)
    compiled = jax.jit(play).lower(agent.params, key).compile()

    def run() -> int:
        compiled(agent.params, key).block_until_ready()
        return lanes * length

    return run


def make_agent(game: str) -> jaxrl.Agent:
    env = env_spec(f"pgx:minatar-{game}")
    network = Network(env.actions.size)
    params = jax.jit(network.init)(jax.random.key(0), jnp.zeros((1, *env.observation.shape)))
    meaning = jaxrl.ValueMeaning(gamma=0.99)
    return jaxrl.Agent(
        network=network, params=params, env=env, value_meaning=meaning, outputs="logits"
    )


def timed(play: Callable[[], int]) -> dict[str, float]:
    started, cpu_started = time.perf_counter(), time.process_time()
    steps = play()
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    return {"ips": steps / seconds, "per_cpu": steps / cpu_seconds}


def measure(game: str, steps: int, repeats: int) -> tuple[str, ...]:
    agent = make_agent(game)
    length = jaxrl.evaluate_agent(agent, samples=_TRIAL_EPISODES).lengths.mean()  # It compiles.
    samples = max(round(steps / length), _MIN_EPISODES)
    players = {f"bare, {n} lanes": bare_loop(game, agent, n) for n in _BARE_LANES}
    players["jaxrl"] = lambda: jaxrl.evaluate_agent(agent, samples=samples).summary["steps"]
    contenders = {name: functools.partial(timed, play) for name, play in players.items()}
    figures = interleaved_medians(contenders, repeats=repeats)
    ours = figures.pop("jaxrl")
    bare = {name: max(each[name] for each in figures.values()) for name in ours}
    return (
        *(game, f"{samples:,}", f"{length:,.0f}", f"{bare['ips']:,.0f}", f"{ours['ips']:,.0f}"),
        *(f"{ours[name] / bare[name]:.2f}" for name in ("ips", "per_cpu")),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", choices=GAMES, default=GAMES)
    parser.add_argument(
        "--steps", type=int, default=500_000, help="Roughly, for each run of jaxrl."
    )
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    header = (
        "Game",
        "Episodes",
        "Length",
        "Bare steps/s",
        "jaxrl steps/s",
        "Ratio",
        "Per CPU second",
    )
    rows = [measure(game, args.steps, args.repeats) for game in args.games]
    print(format_table(header, rows, markdown=True))


if __name__ == "__main__":
    main()
