"""The speed of a diagnosis of demo-breakout: python -m benchmarks.diagnosis [--against TREE]

`whole` is the default diagnosis, from process start. `searches` is the part that release 0.2.0 also
had: each failure's last chance, and the agent's own futures. TREE is a built copy of that release.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from jaxrl.evaluation.benchmark import run_timed
from jaxrl.timing import interleaved_medians


def whole(agent: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        summary = run_timed("jaxrl", "diagnose", agent, folder, "--json")
        return {
            "seconds": summary["process_seconds"],
            "steps": summary["diagnosis"]["steps_played"],
            "causes": len(summary["diagnosis"]["causes"]),
            "megabytes": Path(folder, "diagnosis.html").stat().st_size / 1e6,
        }


def searches(name: str) -> dict[str, float]:
    import jaxrl
    from jaxrl.audit.failures import Stakes
    from jaxrl.diagnosis.branches import Brancher
    from jaxrl.diagnosis.run import make_investigation
    from jaxrl.diagnosis.settings import BUDGET_PER_ACTION, DEFAULT_SAMPLES, DiagnosisSettings
    from jaxrl.evaluation.plan import plan_evaluation
    from jaxrl.evaluation.run import evaluated
    from jaxrl.evaluation.settings import EvaluationSettings
    from jaxrl.rollout.engine import Engine
    from jaxrl.rollout.execution import Execution

    plan = plan_evaluation(jaxrl.load_agent(name), EvaluationSettings(samples=DEFAULT_SAMPLES))
    settings = DiagnosisSettings(budget=BUDGET_PER_ACTION * plan.agent.num_actions)
    with Engine(Execution()) as engine, evaluated(plan, engine, None, progress=False) as result:
        stakes = Stakes.of(result.episodes, plan.setup.env)
        study = make_investigation(result, Brancher.of(plan, engine, stakes), settings)
        study.run([failure for episode in result.episodes for failure in stakes.failures(episode)])
    return {"seconds": study.clock.seconds["searches"], "trials": study.clock.seconds["trials"]}


def earlier_searches(agent: str, tree: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jaxrl", "diagnose", agent, folder, "--json"]
        ran = subprocess.run(
            [*command, "--robustness", "0", "--clips", "0"],
            cwd=tree,
            env=os.environ | {"PYTHONPATH": str(tree.absolute())},
            capture_output=True,
            check=True,
        )
    return {"seconds": json.loads(ran.stdout)["diagnosis"]["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", nargs="?", default="demo-breakout")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", type=Path, metavar="TREE")
    parser.add_argument("--only", choices=("whole", "searches"))
    args, runs = parser.parse_args(), {}
    if args.only != "searches":
        runs["whole"] = lambda: whole(args.agent)
    if args.only != "whole":
        runs["searches"] = lambda: searches(args.agent)
        if args.against:
            runs["earlier"] = lambda: earlier_searches(args.agent, args.against)
    found = interleaved_medians(runs, repeats=args.repeats)
    lines = {
        "whole": "The whole diagnosis: {seconds:.1f} s, {steps:,.0f} steps of clones, "
        "{causes:.0f} causes and a page of {megabytes:.1f} MB.",
        "searches": "Its searches: {seconds:.1f} s, and {trials:.1f} s more to try the rescues.",
        "earlier": "The earlier release's searches: {seconds:.1f} s.",
    }
    for name, figures in found.items():
        print(lines[name].format(**figures))
    if "earlier" in found:
        print(f"Speed-up: {found['earlier']['seconds'] / found['searches']['seconds']:.2f}×")


if __name__ == "__main__":
    main()
