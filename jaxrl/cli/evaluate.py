"""`python -m jaxrl.evaluate [eval|video|video_nt] CHECKPOINT [OUTPUT]`"""

import argparse
from pathlib import Path

from jaxrl.audit.settings import AuditSettings
from jaxrl.cli import flags
from jaxrl.cli.parser import typed
from jaxrl.errors import require, unknown

MODES = ("eval", "video", "video_nt")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [eval|video|video_nt] CHECKPOINT [OUTPUT] [flags]"
    parser.epilog = "Flags take hyphens or underscores."
    parser.add_argument(
        "words",
        nargs="+",
        metavar="CHECKPOINT [OUTPUT]",
        help="CHECKPOINT is a file, a run folder, a bundled agent such as demo-pong, random "
        "or FILE.py:FUNCTION. OUTPUT is a folder to store, resume or extend the result in. `eval` "
        "also writes the original script's two files. `video` films an episode, or one of a stored "
        "result, to OUTPUT (.mp4 or .gif); `video_nt` does so with the time channel zeroed.",
    )
    whole, add = typed(int), parser.add_argument
    add("--samples", type=whole, metavar="N", help="Episodes. Default: 64, or 1 for a video.")
    add("--json", action="store_true", help="Print only the summary, as JSON.")
    add(
        "--verbose",
        type=typed(bool),
        nargs="?",
        const=True,
        default=False,
        metavar="BOOL",
        help="Show the time per phase.",
    )
    flags.add_play(parser)

    group = parser.add_argument_group("the original script's spellings of `audit` and `video`")
    add = group.add_argument
    add("--audit", action="store_true", help="Audit even where that costs more play.")
    flags.add_horizons(group, "--eval-horizons")
    add("--mv-return-samples", type=whole, metavar="M", help="Futures from each audited state.")
    add("--mv-samples", type=whole, metavar="N", help="States to audit. Default: 100.")
    add(
        "--mv-states",
        default="",
        metavar="WHICH,...",
        help="Further states, reported apart: failures, drops (in the value) or EPISODE:STEP.",
    )
    add("--blunders", action="store_true", help="Try every action at those states too.")
    add("--episode", type=whole, metavar="N", help="Film only this episode.")
    add("--exact-name", action="store_true", help="Leave the score out of the video's name.")
    flags.add_filming(group)


def _read_words(words: list[str]) -> tuple[str | None, str, str | None]:
    mode = words.pop(0) if words[0] in MODES else None
    if mode is None and len(words) == 3:
        raise unknown("mode", words[0], MODES)
    require(1 <= len(words) <= 2, "expected [eval|video|video_nt] CHECKPOINT [OUTPUT]")
    require(all(words), "CHECKPOINT and OUTPUT cannot be empty")
    return mode, words[0], words[1] if words[1:] else None


def run(args: argparse.Namespace) -> None:
    from jaxrl.cli.printing import print_outcome
    from jaxrl.cli.request import Film, Request, run_request

    mode, subject, output = _read_words(args.words)
    films = mode in ("video", "video_nt")
    require(films or args.episode is None, "--episode is for video and video_nt")
    require(films or args.steps == slice(None), "--steps is for video and video_nt")
    require(films or not args.exact_name, "--exact-name is for video and video_nt")
    require(
        not args.exact_name or args.episode is not None or args.samples in (None, 1),
        "--exact-name names one video; choose it with --episode",
    )
    audit = AuditSettings(
        states=args.mv_samples,
        futures=args.mv_return_samples or None,
        chosen=args.mv_states,
        blunders=args.blunders,
        rediscount=args.rediscount,
    )
    branches = bool(audit.futures or audit.chosen or audit.blunders)
    film = Film(
        path=Path(output).expanduser() if output else None,
        episode=args.episode,
        fps=args.fps,
        steps=args.steps,
        exact_name=args.exact_name,
        hide_time=mode == "video_nt",
    )
    request = Request(
        args=args,
        subject=subject,
        output=None if films else flags.output_folder(output, subject),
        samples=args.samples,
        default_samples=max(args.episode or 0, 0) + 1 if films else 64,
        audit=audit if branches or args.audit or (audit.rediscount and not films) else None,
        film=film if films else None,
        legacy_files=mode == "eval",
    )
    if request.stored:
        require(
            films,
            f"{subject} is a stored result, not a checkpoint; use `jaxrl audit`, `jaxrl video` or "
            "`jaxrl report`, or give it as OUTPUT to extend it",
        )
        require(not request.audit, "new futures need the agent: use `jaxrl video --futures`")
    outcome = run_request(request)
    print_outcome(outcome, as_json=args.json, verbose=args.verbose, with_summary=not request.stored)
