"""What `jaxrl check` finds, and what checking a network costs: python -m benchmarks.check

`mistakes` runs the command on demo-pong with each of five wrong settings, and with none. `cost`
times every check of a network within a 64-episode evaluation, and a further call of an `Evaluator`.
"""

import argparse
import dataclasses
import functools
import json
import statistics
import tempfile
import time
from typing import Any

import jaxrl
from jaxrl.evaluation.benchmark import run_timed
from jaxrl.terminal import format_table

KINDS = ("bundled", "function", "torch")


def planted(**changes: Any) -> Any:
    return dataclasses.replace(jaxrl.load_agent("demo-pong"), **changes)


def with_recipe(**changes: Any) -> Any:
    return planted(recipe=dataclasses.replace(planted().recipe, **changes))


def action_rule() -> Any:
    return planted(temperature=20)  # As flat as Q-values are when sampled.


def pixel_scale() -> Any:
    return planted(divide_by=255, scales_twice=True)


def channel_order() -> Any:
    return with_recipe(newest_first=True)


def recipe() -> Any:
    return with_recipe(rows=(34, 194))


def frame_skip() -> Any:
    return planted(env=planted().env.with_options({"frame_skip": 16, "inner_frame_skip": 4}))


def mistakes() -> None:
    rows = []
    for make in action_rule, pixel_scale, channel_order, recipe, frame_skip, planted:
        with tempfile.TemporaryDirectory() as folder:
            flags = "--json", "--picture", f"{folder}/sees.png"
            found = run_timed("jaxrl", "check", f"{__file__}:{make.__name__}", *flags)
        mistake = "none" if make is planted else make.__name__.replace("_", " ")
        named = ", ".join(suspect["kind"] for suspect in found["suspects"]) or "none"
        rows.append([mistake, named, f"{found['process_seconds']:.1f}"])
    print(format_table(["Planted", "Named", "Seconds"], rows, left=(0, 1), markdown=True))


def agent_of(kind: str) -> Any:
    """demo-pong, the same as someone's own function, or an untrained Nature network in torch."""
    if kind == "torch":
        from torch import manual_seed, nn

        manual_seed(0)
        convs = nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)
        layers = [layer for conv in convs for layer in (conv, nn.ReLU())]
        module = nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU())
        settings = {"game": "Pong", "recipe": "envpool", "divide_by": 255, "outputs": "logits"}
        return jaxrl.Agent.from_torch(module.append(nn.Linear(512, 6)), **settings)
    demo = planted()
    if kind == "bundled":
        return demo

    def policy(params: Any, pixels: Any) -> Any:
        return demo.network.apply(params, pixels, ())[0].logits

    return jaxrl.Agent.from_function(policy, demo.params, env=demo.env, outputs="logits")


def evaluate(kind: str) -> None:
    """Print the seconds that the checks took in one evaluation."""
    from jaxrl.agents import checked, translating

    spent, depth = 0.0, 0

    def timed(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal spent, depth
            started, depth = time.perf_counter(), depth + 1
            try:
                return function(*args, **kwargs)
            finally:
                depth -= 1
                spent += 0 if depth else time.perf_counter() - started

        return call

    checked.Checked.__init__ = timed(checked.Checked.__init__)  # type: ignore[method-assign]
    checked.Checked.require_sound = timed(checked.Checked.require_sound)  # type: ignore[method-assign]
    translating._is_faithful = timed(translating._is_faithful)
    jaxrl.evaluate_agent(agent_of(kind), samples=64)
    print(json.dumps({"checks": spent}))


def further_call(kind: str, **settings: Any) -> float:
    """The median seconds of a call with new weights, less those of its play."""
    import jax

    agent, seconds = agent_of(kind), []
    evaluator = jaxrl.Evaluator(agent, **settings)
    for number in range(4):
        params = jax.tree.map(lambda leaf, gain=1 + number / 1000: leaf * gain, agent.params)
        if kind == "torch":
            next(agent.network._original.parameters()).data *= 1.001
        started = time.perf_counter()
        result = evaluator(params)
        seconds.append(time.perf_counter() - started - result.summary["seconds"]["playing"])
    return statistics.median(seconds[1:])


def cost() -> None:
    rows = []
    for kind in KINDS:
        found = run_timed("benchmarks.check", "--evaluate", kind)
        checks, whole = found["checks"], found["process_seconds"]
        figures = f"{whole:.1f}", f"{checks:.2f}", f"{checks / whole:.1%}"
        calls = further_call(kind, samples=8), further_call(kind, samples=64, max_steps=50)
        rows.append([kind, *figures, *(f"{1000 * seconds:.0f}" for seconds in calls)])
    header = ["Agent", "Evaluation (s)", "Checks (s)", "Share"]
    header += ["Further call, 8 games (ms)", "64 games of 50 steps (ms)"]
    print(format_table(header, rows, markdown=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("mistakes", "cost"))
    parser.add_argument("--evaluate", choices=KINDS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.evaluate:
        evaluate(args.evaluate)
        return
    if args.part != "cost":
        mistakes()
    if args.part != "mistakes":
        cost()


if __name__ == "__main__":
    main()
