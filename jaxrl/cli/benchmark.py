"""`python -m jaxrl benchmark [CHECKPOINT]`"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from jaxrl.atari.games import resolve_game
from jaxrl.cli import flags
from jaxrl.cli.parser import typed


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", nargs="?", help="Default: a seeded Nature network with 512 units.")
    add("--game", help="Default: the checkpoint's own, or Pong.")
    add("--samples", type=typed(int), metavar="N", default=64, help="Episodes. Default: 64.")
    add("--max-frames", type=typed(int), metavar="N", help="Cut episodes off after N agent steps.")
    add("--precision", choices=("float32", "bfloat16"), default="float32")
    add("--json", action="store_true", help="Print only the figures, as JSON.")
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> None:
    from jaxrl.cli.printing import print_phases
    from jaxrl.evaluation import benchmark

    processes = flags.machine_from(args).cores
    names = ("game", "samples", "max_frames", "precision", "device", "workers", "envs", "backend")
    passed = [f"--{n}={getattr(args, n)}" for n in names if getattr(args, n) is not None]
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = args.checkpoint or benchmark.write_seeded_agent(
            Path(folder, "agent.safetensors"), resolve_game(args.game or "Pong")
        )
        print(f"Timing {args.samples} episodes in a new process...", file=sys.stderr)
        summary = benchmark.evaluate_timed(checkpoint, *passed, *["--split"] * args.split)
    figures = benchmark.speed(summary)
    ceiling = benchmark.bare_emulator_ips(summary["game"], processes)
    if args.json:
        details = {"phases": summary["seconds"], "peak_memory_bytes": summary["peak_memory_bytes"]}
        print(json.dumps({"game": summary["game"], **figures, "ips_bare": ceiling, **details}))
        return
    print(
        f"{summary['agent']['name']} on {summary['game']}: {figures['steps']:,} steps in "
        f"{figures['seconds']:.1f} s\n"
        f"  {figures['ips_from_start']:>8,.0f} IPS from process start\n"
        f"  {figures['ips_playing']:>8,.0f} IPS while playing\n"
        f"  {ceiling:>8,.0f} IPS for the bare emulator (four frames a step, no pixels or network); "
        f"playing reaches {figures['ips_playing'] / ceiling:.0%} of it"
    )
    print_phases(summary["seconds"], summary["peak_memory_bytes"])
