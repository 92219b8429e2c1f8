"""The speed of branching and of video: python -m benchmarks.audit

Branching is compared with the plain evaluation that the same process has just finished. With
`--sac CHECKPOINT`, a whole audit on MuJoCo is compared with a loop over Stable-Baselines3.
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

from jaxrl.evaluation import benchmark
from jaxrl.timing import interleaved_medians, peak_memory_bytes


def branching(agent: Path) -> dict[str, float]:
    # Episodes and futures are cut to similar amounts of play; both keep every lane busy.
    flags = "--samples 32 --max_frames 500 --mv_samples 16 --mv_return_samples 16"
    summary = benchmark.evaluate_timed(agent, *flags.split())
    plain, branched = summary["ips"], summary["audit"]["ips"]
    return {"plain": plain, "branching": branched, "ratio": branched / plain}


def against_the_loop(checkpoint: str, states: int, futures: int) -> None:
    """Each side plays its own episodes and futures, in a new process, so their steps differ."""
    sizes = "--samples", 32, "--states", states, "--futures", futures
    ours = benchmark.run_timed("jaxrl", "audit", checkpoint, *sizes, "--seed", 0, "--json")
    audit = ours["audit"]
    ends = audit["branch_steps"], audit["units"]["time_limit"] or 10**9
    loop = benchmark.run_timed(
        "benchmarks.peers.audit_loop", checkpoint, ours["game"], 32, states, futures, *ends
    )
    sides = {
        "jaxrl": (ours["steps"] + audit["steps_played"], ours, audit["rows"][0]["true_points"]),
        "The loop": (loop["steps"], loop, loop["true_points"]),
    }
    speeds = []
    for name, (steps, output, points) in sides.items():
        seconds = output["process_seconds"]
        speeds.append(steps / seconds)
        print(f"{name}: {steps:,} steps in {seconds:.1f} s; a mean return of {points:.1f} points.")
    print(f"From process start, jaxrl plays {speeds[0] / speeds[1]:.1f}× as many steps a second.")


def film(folder: str) -> None:
    """Runs in a process of its own, so that the peak memory is the video's."""
    from jaxrl.audit.video.film import write_video
    from jaxrl.data.result import load_result

    result, started = load_result(folder), time.perf_counter()
    write_video(result, 0, Path(folder, "film.mp4"))
    seconds, frames = time.perf_counter() - started, int(result.lengths[0])
    encoder = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    memory = (peak_memory_bytes() + encoder) / 1e6
    print(json.dumps({"frames": frames, "fps": frames / seconds, "megabytes": memory}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["branching", "video"])
    parser.add_argument("--video-steps", type=int, default=27_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sac", metavar="CHECKPOINT", help="A SAC agent's zip, such as Hopper's.")
    parser.add_argument("--states", type=int, default=100)
    parser.add_argument("--futures", type=int, default=10)
    parser.add_argument("--film", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.film:
        return film(args.film)
    if args.sac:
        return against_the_loop(args.sac, args.states, args.futures)

    with tempfile.TemporaryDirectory() as folder:
        agent, result = Path(folder, "agent.safetensors"), Path(folder, "result")
        if "branching" in args.parts:
            benchmark.write_seeded_agent(agent, "pong")
            found = interleaved_medians({"pong": lambda: branching(agent)}, repeats=args.repeats)
            print(
                "Plain evaluation: {plain:,.0f} IPS. Branching: {branching:,.0f} IPS, "
                "{ratio:.0%} of it.".format(**found["pong"])
            )
        if "video" in args.parts:
            # A greedy agent that is never served the ball plays Breakout until the cap.
            rules = ["--temperature", "0", "--protocol", "dqn_zoo", "--samples", "1", "--envs", "1"]
            idle = _never_serving(agent)
            benchmark.evaluate_timed(idle, result, *rules, "--max_frames", args.video_steps)
            print(
                "Video of {frames:,} frames at 1280×720: {fps:.0f} frames per second, "
                "{megabytes:,.0f} MB with the encoder.".format(
                    **benchmark.run_timed("benchmarks.audit", "--film", result)
                )
            )


def _never_serving(path: Path) -> Path:
    import jaxrl

    agent = jaxrl.load_agent("demo-breakout")
    agent.params["params"]["policy_net"]["policy"]["bias"][1] = -1e3
    jaxrl.save_agent(agent, path)
    return path


if __name__ == "__main__":
    main()
