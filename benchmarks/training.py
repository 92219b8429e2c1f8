"""PPO's steps per second against Stable-Baselines3's: python -m benchmarks.training [GAME...]

Both sides train with the same network, games, rollout, minibatch and epochs, on all cores, and take
turns. Ours also learns 32 truncated heads. Setting up and a first rollout, which compiles, are not
timed. Each way of threading the peer is tried on the first game, and the best goes on to the rest.
"""

import argparse
import contextlib
import dataclasses
import functools
import json
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxrl.cores import usable_cores
from jaxrl.evaluation.benchmark import run_timed
from jaxrl.terminal import format_table
from jaxrl.timing import interleaved_medians
from jaxrl.training.settings import PRESETS, TrainSettings

ATARI_5 = ["BattleZone", "DoubleDunk", "NameThisGame", "Phoenix", "Qbert"]
Iterate = Callable[[], float]  # Collects one rollout, learns, and gives the seconds spent learning.


class Threading(NamedTuple):
    processes: bool  # Whether each game has its own.
    all_cores: bool  # Whether torch has them all, or one.


PEERS = {
    "dummy": Threading(processes=False, all_cores=True),
    "subproc": Threading(processes=True, all_cores=True),
    "subproc-1": Threading(processes=True, all_cores=False),
}


def ours(game: str, settings: TrainSettings, stack: contextlib.ExitStack, skip: int) -> Iterate:
    from jaxrl import load_agent
    from jaxrl.envs import env_spec
    from jaxrl.rollout.execution import Execution
    from jaxrl.training import collector, model
    from jaxrl.training.trainer import Trainer

    env = env_spec(game, protocol=settings.protocol, recipe=settings.recipe)
    agent = model.new_agent(settings, env)
    if settings.start_from is not None:
        agent = model.started_from(load_agent(settings.start_from), agent)
    games = stack.enter_context(collector.open_games(env, settings.num_envs, Execution()))
    trainer = Trainer(agent, settings)
    state = trainer.begin(trainer.init(), games)

    def iterate() -> float:
        nonlocal state
        trainer.watch.lap("waiting")
        before = trainer.watch.seconds["learning"]
        state, _ = trainer.iterate(state)
        return trainer.watch.seconds["learning"] - before

    for _ in range(skip):
        iterate()
    return iterate


def peer(
    game: str, settings: TrainSettings, stack: contextlib.ExitStack, threading: Threading
) -> Iterate:
    import ale_py
    import gymnasium
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common import env_util, torch_layers, vec_env

    gymnasium.register_envs(ale_py)
    games = env_util.make_atari_env(
        f"{game}NoFrameskip-v4",
        settings.num_envs,
        seed=1,
        wrapper_kwargs={"screen_size": settings.recipe.height},
        vec_env_cls=vec_env.SubprocVecEnv if threading.processes else vec_env.DummyVecEnv,
        vec_env_kwargs={"start_method": "fork"} if threading.processes else None,
    )
    stack.callback(games.close)
    trunk = _small_trunk() if settings.encoder == "small" else torch_layers.NatureCNN
    model = PPO(
        "CnnPolicy",
        vec_env.VecFrameStack(games, settings.recipe.stack),
        learning_rate=settings.learning_rate,
        n_steps=settings.rollout_steps,
        batch_size=settings.minibatch_size,
        n_epochs=1,
        clip_range=settings.clip,
        ent_coef=settings.entropy_bonus,
        policy_kwargs={
            "features_extractor_class": trunk,
            "features_extractor_kwargs": {"features_dim": settings.hidden_units},
            "net_arch": [],
        },
        device="cpu",
        seed=1,
    )
    update, seconds = model.train, []
    model.train = lambda: seconds.append(_seconds(update))

    def iterate() -> float:
        torch.set_num_threads(usable_cores() if threading.all_cores else 1)
        model.learn(settings.batch_size, reset_num_timesteps=False)
        return seconds.pop()

    iterate()  # One epoch is enough to warm it up.
    model.n_epochs = settings.policy_epochs
    return iterate


def _small_trunk() -> type:
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class Small(BaseFeaturesExtractor):
        def __init__(self, space: Any, features_dim: int) -> None:
            super().__init__(space, features_dim)
            channels, side, _ = space.shape
            self.layers = nn.Sequential(
                *(nn.Conv2d(channels, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()),
                *(nn.Flatten(), nn.Linear(32 * (side // 8 - 1) ** 2, features_dim)),
                *(nn.LayerNorm(features_dim), nn.ReLU()),
            )

        def forward(self, observations: Any) -> Any:
            return self.layers(observations)

    return Small


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _measure(iterate: Iterate, rollouts: int, batch_size: int) -> dict[str, float]:
    started = time.perf_counter()
    learning = sum(iterate() for _ in range(rollouts))
    seconds = time.perf_counter() - started
    return {"speed": rollouts * batch_size / seconds, "learning": learning / seconds}


def compare(game: str, args: argparse.Namespace) -> dict[str, dict[str, float]]:
    settings = dataclasses.replace(PRESETS[args.preset], start_from=args.start_from)
    measure = functools.partial(functools.partial, _measure, batch_size=settings.batch_size)
    with contextlib.ExitStack() as stack:
        contenders = {  # The peer forks, so it goes before JAX starts.
            name: measure(peer(game, settings, stack, PEERS[name]), 1) for name in args.peers
        }
        contenders["jaxrl"] = measure(ours(game, settings, stack, args.skip), args.rollouts)
        medians = interleaved_medians(contenders, repeats=args.repeats)
    if not args.peers:  # Linux counts in KiB.
        medians["jaxrl"]["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=["Breakout", *ATARI_5])
    parser.add_argument("--preset", choices=["nature", "small"], default="nature")
    parser.add_argument("--start-from", help="A checkpoint of that preset, to time late training.")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--skip", type=int, default=1, help="Our rollouts before any is timed.")
    parser.add_argument("--rollouts", type=int, default=4, help="Ours, for each of the peer's.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="For the first game alone.")
    args = parser.parse_args()
    if args.json:
        return print(json.dumps(compare(args.games[0], args)))
    if not args.peers:
        parser.error("without peers, use --json, which then gives the peak memory too")

    names = "preset", "start_from", "skip", "rollouts", "repeats"
    flags = [f"--{x.replace('_', '-')}={getattr(args, x)}" for x in names if getattr(args, x)]
    rows, ratios, peers = [], {}, args.peers
    for game in args.games:
        found = run_timed("benchmarks.training", game, "--json", *flags, "--peers", *peers)
        speeds = {name: found[name]["speed"] for name in peers}
        peers, speed = [max(speeds, key=speeds.__getitem__)], found["jaxrl"]["speed"]
        ratios[game] = speed / speeds[peers[0]]
        of_peer = ", ".join(f"{each:,.0f} ({name})" for name, each in speeds.items())
        learning = f"{found['jaxrl']['learning']:.0%}"
        rows.append((game, f"{speed:,.0f}", learning, of_peer, f"{ratios[game]:.1f}×"))
    if set(ATARI_5) <= set(ratios):
        mean = statistics.geometric_mean(ratios[game] for game in ATARI_5)
        rows.append(("Atari-5 (geometric mean)", "", "", "", f"{mean:.1f}×"))
    print(format_table(("Game", "Steps/s", "In updates", "Stable-Baselines3", "Ratio"), rows))


if __name__ == "__main__":
    main()
