"""A GPU's or TPU's numbers against the CPU's, and its speed: `make gpu-check`.

It prints a line for each check as it ends, and fails if any did. `--device cpu` tries the script.
"""

import argparse
import dataclasses
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl
from benchmarks.speed import peer_speed
from jaxrl import training
from jaxrl.errors import InputError
from jaxrl.evaluation import benchmark
from jaxrl.rollout.execution import Execution

SHORT: dict[str, Any] = {"samples": 6, "max_steps": 200, "sticky_probability": 0.25}
ACTIONS = np.random.default_rng(0).integers(4, size=(300, 8), dtype=np.int32)


def greatest_gap(agent: Any, device: str, precision: str = "float32", **settings: Any) -> float:
    """Between the device's probabilities and the CPU's, up to the first action that differs."""
    theirs = jaxrl.evaluate_agent(agent, device=device, precision=precision, **settings)
    assert theirs.summary["device"] == Execution(device=device).find_device().platform
    ours, gaps = jaxrl.evaluate_agent(agent, device="cpu", **settings), []
    for one, other in zip(ours.episodes, theirs.episodes, strict=True):
        length = min(one.length, other.length)
        parted = np.flatnonzero(one.actions[:length] != other.actions[:length])
        shared = slice(parted[0] + 1 if len(parted) else length)
        gaps.append(np.abs(one.probabilities[shared] - other.probabilities[shared]).max())
    return float(max(gaps))


def within(gap: float, limit: float, what: str) -> str:
    assert gap <= limit, f"{what} differ by {gap:.1e}, which is over {limit:.0e}"
    return f"{what} differ by {gap:.1e}"


def float32(device: str, folder: Path) -> str:
    gap = greatest_gap(jaxrl.load_agent("demo-breakout"), device, **SHORT)
    return within(gap, 1e-4, "probabilities")


def bfloat16(device: str, folder: Path) -> str:
    gap = greatest_gap(jaxrl.load_agent("demo-breakout"), device, "bfloat16", **SHORT)
    return within(gap, 0.2, "probabilities")


def resuming(device: str, folder: Path) -> str:
    agent, settings = jaxrl.load_agent("demo-breakout"), SHORT | {"device": device}
    whole = jaxrl.evaluate_agent(agent, **settings | {"samples": 40})
    jaxrl.evaluate_agent(agent, output=folder, workers=1, **settings | {"samples": 37})
    resumed = jaxrl.evaluate_agent(agent, output=folder, **settings | {"samples": 40})
    for one, other in zip(whole.episodes, resumed.episodes, strict=True):
        np.testing.assert_array_equal(one.probabilities, other.probabilities)
    return "equal to the last bit"


def jax_environment(device: str, folder: Path) -> str:
    def step(place: jax.Array, action: jax.Array, key: jax.Array) -> Any:
        place = place + action - jax.random.bernoulli(key, 0.4, (1,))
        return place, place, place[0], False

    walk = jaxrl.envs.from_functions(lambda key: (jnp.zeros(1),) * 2, step, actions=2, max_steps=50)
    weights = np.array([[0.1, -0.1]], np.float32)
    agent = jaxrl.Agent.from_function(lambda w, x: x @ w, weights, env=walk, outputs="logits")
    return within(greatest_gap(agent, device, samples=16), 1e-4, "probabilities")


def pure_games(device: str, folder: Path) -> str:
    env = jaxrl.atari.make("Breakout", auto_reset=True)

    def play(seeds: jax.Array) -> Any:
        states = jax.vmap(env.reset)(seeds)
        states, _ = jax.lax.scan(lambda s, a: (jax.vmap(env.step)(s, a), None), states, ACTIONS)
        return jax.tree.leaves(states)

    places = (Execution(device=name).find_device() for name in (device, "cpu"))
    states = (jax.jit(play)(jax.device_put(np.arange(8), place)) for place in places)
    np.testing.assert_equal(*map(jax.device_get, states))
    return "equal states"


def xla(device: str, folder: Path) -> str:
    compiled, plain = (jaxrl.atari.VectorEnv("Breakout", 8, episodic_life=True) for _ in range(2))
    compiled.reset(), plain.reset()
    with jax.default_device(Execution(device=device).find_device()):
        handle, _, _, step = compiled.xla()
        observations = np.asarray(jax.lax.scan(step, handle, ACTIONS)[1][0])
    np.testing.assert_array_equal(observations, [plain.step(each)[0] for each in ACTIONS])
    return "equal observations"


def evaluation_in_jit(device: str, folder: Path) -> str:
    agent = jaxrl.load_agent("demo-breakout")
    evaluator = jaxrl.Evaluator(agent, device=device, **SHORT)
    params = jax.device_put(agent.params, Execution(device=device).find_device())
    wanted = jaxrl.evaluate_agent(agent, device="cpu", **SHORT).scores
    np.testing.assert_array_equal(jax.jit(evaluator)(params).scores, wanted)
    return "equal scores"


def ppo(device: str, folder: Path) -> str:
    """One update, so that both devices learn from the same rollout."""
    protocol = dataclasses.replace(jaxrl.atari.PROTOCOLS["dopamine"], step_cap=100)
    settings = training.TrainSettings(
        steps=256, num_envs=8, rollout_steps=32, warmup_steps=50, protocol=protocol
    )

    def weights(name: str, place: str) -> np.ndarray:
        options: Any = {"device": place, "precision": "float32", "samples": 1}
        agent = training.train("Breakout", folder / name, settings, **options).agent
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(agent.params)])

    first, again, on_cpu = weights("a", device), weights("b", device), weights("c", "cpu")
    np.testing.assert_array_equal(first, again, err_msg="training does not repeat")
    # Adam moves a weight by about its learning rate, however small the gradient. So a few differ.
    gap = np.abs(first - on_cpu).mean() / settings.learning_rate
    return "it repeats; " + within(gap, 0.1, "in steps of Adam, mean weights")


def speed(device: str, folder: Path) -> str:
    """Of a Nature network on Pong, while playing."""
    agent, episodes, steps = benchmark.write_seeded_agent(folder / "pong", "pong"), 256, 100
    figures = {}
    for name, flags in {
        "jaxrl": ("--device", device),
        "in bfloat16": ("--device", device, "--precision", "bfloat16"),
        "on the CPU": ("--device", "cpu"),
    }.items():
        run = benchmark.evaluate_timed(agent, "--samples", episodes, "--max-steps", steps, *flags)
        figures[name] = benchmark.speed(run)["ips_playing"]
    plain = peer_speed("plain_loop", agent, episodes, f"--steps={steps}")
    figures["the plain EnvPool + JAX loop"] = plain["ips_playing"]
    return "steps a second: " + "; ".join(f"{name} {ips:,.0f}" for name, ips in figures.items())


CHECKS: dict[str, Callable[[str, Path], str]] = {
    check.__name__: check
    for check in (
        *(float32, bfloat16, resuming, jax_environment, ppo, speed),
        *(pure_games, xla, evaluation_in_jit),
    )
}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"Of {', '.join(CHECKS)}.")
    parser.add_argument("--device", help="Default: JAX's first GPU or TPU.")
    args = parser.parse_args(argv)
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Timed runs are other processes.
    device = args.device or ("tpu" if jax.default_backend() == "tpu" else "gpu")
    try:
        kind = Execution(device=device).find_device().device_kind
    except InputError as error:
        parser.error(str(error))
    print(f"{kind}, JAX {jax.__version__}, {Execution().cores} cores", flush=True)
    failed = False
    for name in args.checks or CHECKS:
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = f"ok: {CHECKS[name](device, Path(folder))}"
            except Exception:  # The others still run, since a machine may be borrowed briefly.
                failed, outcome = True, f"FAILED\n{traceback.format_exc()}"
        print(f"{name} ({time.perf_counter() - started:.0f} s) {outcome}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
