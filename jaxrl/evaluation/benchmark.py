"""Measuring speed from process start. `jaxrl benchmark` and `benchmarks/` both use this."""

import concurrent.futures
import dataclasses
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaxrl.envs import env_spec
from jaxrl.errors import InputError

Kind = Literal["nature", "dual-tvf", "impala", "recurrent"]


def write_seeded_agent(path: Path, game: str, kind: Kind = "nature") -> Path:
    """An untrained agent with the same weights every time. `nature` has 512 hidden units."""
    import jax

    from jaxrl.agents.agent import Agent
    from jaxrl.agents.checkpoint import save_agent
    from jaxrl.agents.networks.actor_critic import ActorCritic
    from jaxrl.agents.networks.encoders import Impala, Nature
    from jaxrl.agents.networks.recurrent import ConvGru
    from jaxrl.data.meaning import ValueMeaning
    from jaxrl.returns import spaced_horizons

    env, dual = env_spec(game, protocol="envpool", recipe="envpool"), kind == "dual-tvf"
    horizons = tuple(spaced_horizons(128, 30_000)[0].tolist()) if dual else ()
    encoder = Impala() if kind == "impala" else Nature(512)
    actions = env.actions.size
    network: Any = ActorCritic(encoder, actions, len(horizons), dual=dual)
    if kind == "recurrent":
        network = ConvGru(actions)
    observations = np.zeros((1, *env.observation.shape), np.uint8)
    rng = np.random.default_rng(0)

    def draw(shape: Any) -> np.ndarray:
        scale = np.prod(shape.shape[:-1]) ** -0.5 if shape.ndim > 1 else 0.0
        return rng.normal(0, scale, shape.shape).astype(np.float32)

    shapes = jax.eval_shape(network.init, jax.random.key(0), observations, network.initial_carry(1))
    params = jax.tree.map(draw, shapes)
    agent = Agent(network=network, params=params, name=f"seeded-{kind}", env=env)
    meaning = ValueMeaning(horizons=horizons, reward_transform="sign")
    save_agent(dataclasses.replace(agent, value_meaning=meaning), path)
    return path


def run_timed(module: str, *args: object, python: str = sys.executable) -> dict[str, Any]:
    """Run `python -m module`, which prints JSON, and add the seconds from its start to its exit."""
    started = time.perf_counter()
    ran = subprocess.run([python, "-m", module, *map(str, args)], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if ran.returncode:
        cause = (ran.stderr.strip().splitlines() or [f"exit code {ran.returncode}"])[-1]
        raise (InputError if ran.returncode == 2 else RuntimeError)(cause.removeprefix("error: "))
    return {**json.loads(ran.stdout.splitlines()[-1]), "process_seconds": seconds}


def speed(output: dict[str, Any]) -> dict[str, float]:
    """The comparable figures in what an evaluator printed under `run_timed`."""
    steps, seconds = output.get("steps_played", output["steps"]), output["process_seconds"]
    return {
        "steps": steps,
        "seconds": seconds,
        "ips_playing": output["ips"] or 0.0,
        "ips_from_start": steps / seconds,
    }


def evaluate_timed(*args: object) -> dict[str, Any]:
    """The summary of `python -m jaxrl.evaluate ARGS`, with its seconds from process start."""
    return run_timed("jaxrl.evaluate", *args, "--json")


def bare_emulator_ips(game: str, processes: int, seconds: float = 4.0) -> float:
    with concurrent.futures.ThreadPoolExecutor(processes) as pool:
        runs = [pool.submit(run_timed, "jaxrl.atari.bare", game, seconds) for _ in range(processes)]
    return sum(run.result()["ips"] for run in runs)
