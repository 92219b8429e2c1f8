"""jaxrl imitate {demonstrate,train,compare,probe}"""

import argparse
import dataclasses
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl.cli import flags
from jaxrl.cli.parser import add_commands, add_settings, given_settings, one_of, typed
from jaxrl.settings import to_plain
from jaxrl.studies.imitation import tables
from jaxrl.studies.imitation.config import (
    METHODS,
    PLAYED_VIEWS,
    PRESETS,
    STICKY_PROBABILITY,
    VIEWS,
    Config,
    check_runs,
    parse_arms,
)

if TYPE_CHECKING:
    from jaxrl.studies.imitation.dataset import Dataset


def configure(parser: argparse.ArgumentParser) -> None:
    demonstrate, train, compare, probe = add_commands(
        parser,
        demonstrate="Record a greedy expert, which inertia can make repeat itself.",
        train="Clone an expert by one method, then score and probe the clone.",
        compare="Train, score and probe several methods, with intervals.",
        probe="Change only the drawn action, and see if the choice follows it.",
    )
    probe.add_argument("checkpoint", metavar="CHECKPOINT", help="A run's folder or a checkpoint.")
    for each in (train, compare, probe):
        _add_demonstrations(each)
    _add_expert(demonstrate)
    for each in (demonstrate, train, compare, probe):
        each.add_argument("--json", action="store_true", help="Print the summary as JSON.")

    train.add_argument("--method", default="bc", help="Default: bc.", **one_of(METHODS))
    train.add_argument(
        "--train-on", default="confounded", help="Default: confounded.", **one_of(VIEWS)
    )
    train.add_argument("--seed", type=typed(int), default=1, help="Default: 1.")
    compare.add_argument(
        "--methods",
        type=typed(tuple[str, ...]),
        default=("bc", "oreo", "ccil"),
        metavar="METHOD,...",
        help=f"From {', '.join(METHODS)}, or all. Each is trained clean and confounded, unless "
        "written like oreo:confounded. Default: bc,oreo,ccil.",
    )
    compare.add_argument(
        "--seeds",
        type=typed(tuple[int, ...]),
        default=(1, 2, 3),
        metavar="SEED,...",
        help="One run of each method per seed. Default: 1,2,3.",
    )
    for each in (train, compare):
        _add_training(each)


def _add_expert(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="The expert: anything that `evaluate` takes.")
    add("output", metavar="OUTPUT", help="A new folder, or one to resume.")
    add("--game", help="If the checkpoint does not say.")
    add(
        "--inertia",
        type=typed(float),
        default=0.0,
        metavar="X",
        help="Added to the logit of the expert's last action. Default: 0.",
    )
    add(
        "--demo-steps",
        type=typed(int),
        default=50_000,
        metavar="N",
        help="Play whole episodes until they hold N steps. Default: 50000.",
    )
    add(
        "--sticky-probability",
        type=typed(float),
        default=STICKY_PROBABILITY,
        metavar="X",
        help=f"Makes a greedy expert's games differ. Default: {STICKY_PROBABILITY}.",
    )
    add("--seed", type=typed(int), default=1, help="Default: 1.")


def _add_demonstrations(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "demonstrations",
        metavar="DEMONSTRATIONS",
        help="A folder that `jaxrl evaluate` wrote, or one with DQN Replay files.",
    )
    group = parser.add_argument_group("demonstrations")
    group.add_argument("--game", help="For DQN Replay, if no folder is named after the game.")
    for flag, text in (
        ("--demo-steps", "Use the first N steps. Default: 50000."),
        ("--demo-episodes", "Use the first N whole episodes instead."),
    ):
        group.add_argument(flag, type=typed(int), metavar="N", help=text)
    group.add_argument(
        "--digits",
        metavar="FILE",
        help="An .npz file whose `coverage`, uint8 [actions, 84, 84], replaces our digits.",
    )


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUTPUT", help="A new folder, or one to resume.")
    parser.add_argument(
        "--play-on",
        default="same",
        help="Default: the same as in training.",
        **one_of(PLAYED_VIEWS),
    )
    parser.add_argument(
        "--preset",
        default="cpu",
        help="cpu (the default) takes minutes; paper, an accelerator.",
        **one_of(PRESETS),
    )
    parser.add_argument(
        "--samples", type=typed(int), default=20, help="Episodes to score a run on. Default: 20."
    )
    parser.add_argument(
        "--workers", type=typed(int, least=1), metavar="N", help="Cores to use. Default: all."
    )
    add_settings(parser.add_argument_group("learner"), Config, presets=PRESETS)


def run(args: argparse.Namespace) -> None:
    actions = {"demonstrate": _demonstrate, "train": _train, "compare": _compare, "probe": _probe}
    summary, text = actions[args.command](args)
    print(json.dumps(summary) if args.json else text)


def _demonstrate(args: argparse.Namespace) -> tuple[Any, str]:
    flags.check_output_folder(args.output)
    from jaxrl.importers.load import load_agent
    from jaxrl.studies.imitation.dataset import repeat_rate
    from jaxrl.studies.imitation.experts import demonstrate

    options = {name: getattr(args, name) for name in ("inertia", "sticky_probability", "seed")}
    expert = load_agent(args.checkpoint, args.game)
    result = demonstrate(expert, args.output, steps=args.demo_steps, progress=True, **options)
    _warn(result.warnings)
    found = {name: result.summary[name] for name in ("format", "game", "steps", "mean", "ci95")}
    found["repeat_rate"] = repeat_rate(episode.actions for episode in result.episodes)
    print(f"Saved {args.output}", file=sys.stderr)
    return found, tables.demonstrations(found)


def _dataset(args: argparse.Namespace) -> "Dataset":
    from jaxrl.studies.imitation.dataset import load_dataset

    return load_dataset(
        args.demonstrations,
        game=args.game,
        steps=args.demo_steps,
        episodes=args.demo_episodes,
        digits=args.digits,
        progress=True,
    )


def _options(args: argparse.Namespace) -> dict[str, Any]:
    flags.check_output_folder(args.output)
    config = dataclasses.replace(PRESETS[args.preset], **given_settings(args, Config))
    shared = {name: getattr(args, name) for name in ("play_on", "samples", "workers")}
    return {"config": config, "progress": True, **shared}


def _train(args: argparse.Namespace) -> tuple[Any, str]:
    check_runs([args.seed], args.samples)  # Before the demonstrations, which take a while to load.
    options = _options(args) | {"method": args.method, "train_on": args.train_on, "seed": args.seed}
    dataset = _dataset(args)
    from jaxrl.studies.imitation.runs import CHECKPOINT, train

    summary = train(dataset, args.output, **options)
    for view, played in summary["played"].items():
        _warn(f"played {view}: {warning}" for warning in played["warnings"])
    print(f"Saved {Path(args.output, CHECKPOINT)}", file=sys.stderr)
    return summary, tables.one_line(summary)


def _compare(args: argparse.Namespace) -> tuple[Any, str]:
    parse_arms(args.methods)
    check_runs(args.seeds, args.samples)
    options = _options(args) | {"methods": args.methods, "seeds": args.seeds}
    dataset = _dataset(args)
    from jaxrl.studies.imitation.comparison import compare

    summary = compare(dataset, args.output, **options)
    _warn(summary["warnings"])
    print(f"The table and plot are in {args.output}", file=sys.stderr)
    return summary, tables.comparison(summary)


def _probe(args: argparse.Namespace) -> tuple[Any, str]:
    from jaxrl import own_code
    from jaxrl.atari.games import ACTION_NAMES
    from jaxrl.importers.load import load_agent
    from jaxrl.studies.imitation.probing import probe

    # A checkpoint keeps its own game, so that demonstrations of another one are refused.
    agent = load_agent(
        args.checkpoint, args.game if own_code.is_reference(args.checkpoint) else None
    )
    dataset = _dataset(args)
    found = {"format": 1, "game": dataset.game, **to_plain(probe(agent, dataset))}
    names = [ACTION_NAMES[code] for code in dataset.protocol.action_codes(dataset.game)]
    return found, tables.probe(found, names)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
