"""Other people's loops, on their games and on ours: `python -m benchmarks.integrations [CASE...]`.

Contenders take turns in short rounds, by the clock on the wall, and each may use every core.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from benchmarks.console import Figures, Play, leads, rows, stepper, take_turns
from jaxrl import stats
from jaxrl.atari import xla
from jaxrl.atari.cartridges import cartridge
from jaxrl.integrations import envpool as our_envpool
from jaxrl.terminal import format_table


class Nature(nn.Module):
    """The network of CleanRL's XLA script."""

    num_actions: int

    @nn.compact
    def __call__(self, observations: jax.Array) -> jax.Array:
        x = observations.transpose(0, 2, 3, 1) / 255.0
        for channels, size, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            x = nn.relu(nn.Conv(channels, (size, size), stride, "VALID")(x))
        return nn.Dense(self.num_actions)(nn.relu(nn.Dense(512)(x.reshape(len(x), -1))))


def camel(game: str) -> str:
    return game.title().replace("_", "")


def random_actions(game: str, num_envs: int, steps: int, rounds: int = 5) -> np.ndarray:
    count = len(cartridge(game).minimal_actions)
    return np.random.default_rng(0).integers(count, size=(rounds + 1, steps, num_envs), dtype="i4")


def rollout_steps(num_envs: int) -> int:
    """CleanRL's PPO has 128 steps of 8 games, and PQN 32 steps of many."""
    return max(1024 // num_envs, 32)


def make_pool(envpool: Any, game: str, num_envs: int) -> Any:
    options = {"num_envs": num_envs, "episodic_life": True, "reward_clip": True, "seed": 1}
    return envpool.make(f"{camel(game)}-v5", env_type="gymnasium", **options)


def xla_rollout(envs: Any, *, network: bool, store: bool = True) -> Play:
    """CleanRL's rollout: a scan that counts scores, and stores what PPO needs."""
    handle, _, _, step_env = envs.xla()
    observations, _ = envs.reset()
    policy = Nature(int(envs.action_space.n))
    params = jax.jit(policy.init)(jax.random.key(0), observations) if network else None

    def step_once(params: Any, carry: Any, actions: jax.Array) -> Any:
        handle, observations, scores, key = carry
        if network:
            key, draw = jax.random.split(key)
            actions = jax.random.categorical(draw, jnp.asarray(policy.apply(params, observations)))
        handle, (following, rewards, terminated, truncated, info) = step_env(handle, actions)
        scores = (scores + info["reward"]) * (1 - info["terminated"]) * (1 - truncated)
        stored = (observations, actions, rewards, terminated) if store else None
        return (handle, following, scores, key), stored

    @jax.jit
    def rollout(params: Any, carry: Any, actions: jax.Array) -> Any:
        return jax.lax.scan(functools.partial(step_once, params), carry, actions)

    carry = handle, observations, jnp.zeros(len(observations)), jax.random.key(1)

    def play(actions: np.ndarray) -> None:
        nonlocal carry
        carry, _ = jax.block_until_ready(rollout(params, carry, actions))

    return play


def cleanrl(game: str, num_envs: int, *, network: bool = False) -> Figures:
    """Only the module that makes the games differs."""
    import envpool

    contenders = {
        name: xla_rollout(make_pool(module, game, num_envs), network=network)
        for name, module in (("jaxrl", our_envpool), ("EnvPool", envpool))
    }
    rounds = random_actions(game, num_envs, rollout_steps(num_envs))
    return leads(take_turns(contenders, rounds, time.perf_counter), "jaxrl", "step")


def cleanrl_nature(game: str, num_envs: int) -> Figures:
    return cleanrl(game, num_envs, network=True)


def callback(game: str, num_envs: int) -> Figures:
    """What `xla()` adds to `step` by a GPU's route. The CPU does the device's share too."""
    compiled, plain = (make_pool(our_envpool, game, num_envs) for _ in range(2))
    plain.reset()
    with mock.patch.object(xla, "is_direct", return_value=False):
        rollout = xla_rollout(compiled, network=False, store=False)
    rounds = random_actions(game, num_envs, rollout_steps(num_envs), rounds=9)
    times = take_turns({"xla": rollout, "step": stepper(plain)}, rounds, time.perf_counter)
    added = np.median(times["xla"] - times["step"])
    # Noise can make it negative, so it has no place in a table of geometric means.
    print(f"{game}, {num_envs} games: xla() adds {added:.1f} µs a step")
    return {f"{name}, µs a step": np.median(each) for name, each in times.items()}


def sb3(game: str, num_envs: int) -> Figures:
    """With a stack of four, in the layout that the network takes, and with no stack."""
    import ale_py  # noqa: F401
    from stable_baselines3.common import env_util, vec_env

    from jaxrl.integrations.sb3 import make_atari_env

    def stacked(envs: Any) -> Any:
        return vec_env.VecTransposeImage(vec_env.VecFrameStack(envs, 4))

    arguments = f"{camel(game)}NoFrameskip-v4", num_envs, 1
    pools = {
        "jaxrl": make_atari_env(*arguments, n_stack=4),
        "make_atari_env": stacked(env_util.make_atari_env(*arguments)),
        "SubprocVecEnv": stacked(
            env_util.make_atari_env(
                f"ale_py:{arguments[0]}",
                *arguments[1:],
                vec_env_cls=vec_env.SubprocVecEnv,
                vec_env_kwargs={"start_method": "fork"},
            )
        ),
        "jaxrl under VecFrameStack": stacked(make_atari_env(*arguments)),
    }
    for pool in pools.values():
        pool.reset()
    contenders = {name: stepper(pool) for name, pool in pools.items()}
    rounds = random_actions(game, num_envs, max(256 // num_envs, 1))
    times = take_turns(contenders, rounds, time.perf_counter)
    for pool in pools.values():
        pool.close()
    return leads(times, "jaxrl", "step")


CASES: dict[str, Callable[..., Figures]] = {
    case.__name__: case for case in (sb3, cleanrl, cleanrl_nature, callback)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Of {', '.join(CASES)}.")
    parser.add_argument("--games", nargs="+", help="ROM ids. Default: Atari-5.")
    parser.add_argument("--num-envs", nargs="+", type=int, default=[8, 64])
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    for name in args.cases or CASES:
        for num_envs in args.num_envs:
            case = functools.partial(CASES[name], num_envs=num_envs)
            table = list(rows(case, args.games or stats.suite_games("atari-5")))
            header = [f"{name}, {num_envs} games", "Mean", "Least", "Most"]
            print(format_table(header, table), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
