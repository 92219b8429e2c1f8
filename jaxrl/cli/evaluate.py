"""`python -m jaxrl.evaluate [eval|video|video_nt] CHECKPOINT [OUTPUT]`"""

import argparse
import json
import re
import sys
from pathlib import Path

from jaxrl.cli import flags
from jaxrl.cli.parser import typed
from jaxrl.errors import InputError, require, unknown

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
    whole, number = typed(int), typed(float)
    add = parser.add_argument
    add("--samples", type=whole, metavar="N", help="Episodes. Default: 64, or 1 for a video.")
    add(
        "--eval-horizons",
        default="debug",
        metavar="WHICH",
        help="debug (1, 3, 10, ... 30000; the default), last, full, heads, or a list: 1,10,100.",
    )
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

    add = parser.add_argument_group("value audit and video").add_argument
    add("--audit", action="store_true", help="Audit even a dual agent with no OUTPUT.")
    add(
        "--mv-return-samples",
        type=whole,
        metavar="M",
        default=0,
        help="Futures to play from each audited state. Default: 0, which uses realised returns.",
    )
    add("--mv-samples", type=whole, metavar="N", default=100, help="States to audit. Default: 100.")
    add(
        "--mv-states",
        default="",
        metavar="WHICH,...",
        help="Further states, reported apart: failures, drops (in the value) or EPISODE:STEP.",
    )
    add("--blunders", action="store_true", help="Try every action at those states too.")
    add(
        "--rediscount",
        type=typed(tuple[float, ...]),
        metavar="GAMMA,...",
        default=(),
        help="Also convert the truncated heads to these discounts.",
    )
    add("--episode", type=whole, metavar="N", help="Film only this episode.")
    add("--steps", metavar="START:STOP", help="Film only these steps. Either end may be left out.")
    add("--exact-name", action="store_true", help="Leave the score out of the video's name.")
    add("--fps", type=number, metavar="X", default=30.0, help="Steps per second of video.")
    flags.add_play(parser)


def _read_words(words: list[str]) -> tuple[str | None, str, Path | None]:
    mode = words.pop(0) if words[0] in MODES else None
    if mode is None and len(words) == 3:
        raise unknown("mode", words[0], MODES)
    require(1 <= len(words) <= 2, "expected [eval|video|video_nt] CHECKPOINT [OUTPUT]")
    require(all(words), "CHECKPOINT and OUTPUT cannot be empty")
    if mode in (None, "eval") and words[1:]:
        flags.check_output_folder(words[1], words[0])
    return mode, words[0], Path(words[1]).expanduser() if words[1:] else None


def _read_steps(text: str) -> slice:
    match = re.fullmatch(r"\s*(\d{0,9})\s*:\s*(\d{0,9})\s*", text)
    if not match:
        raise InputError(f"--steps is START:STOP, such as 200:350 or 200:; got {text!r}")
    start, stop = int(match[1] or 0), int(match[2]) if match[2] else None
    require(stop is None or start < stop, f"--steps {text} holds no step; STOP is not included")
    return slice(start, stop)


def run(args: argparse.Namespace) -> None:
    from jaxrl.cli.printing import print_summary
    from jaxrl.cli.request import Request, run_request
    from jaxrl.data.setup import is_result

    mode, checkpoint, output = _read_words(args.words)
    request = Request(
        checkpoint=checkpoint,
        output=output,
        mode=mode,
        samples=args.samples,
        episode=args.episode,
        fps=args.fps,
        steps=None if args.steps is None else _read_steps(args.steps),
        exact_name=args.exact_name,
        audit=args.audit,
        args=args,
        auditing=_pick(args, "mv_return_samples mv_samples mv_states blunders rediscount"),
    )
    result, written = run_request(request, flags.machine_from(args))
    if args.json:
        print(json.dumps(result.summary))
    elif not is_result(checkpoint):  # Filming a stored result finds nothing new.
        print_summary(result, verbose=args.verbose)
    for path in written:
        print(f"Wrote {path}", file=sys.stderr if args.json else sys.stdout)


def _pick(args: argparse.Namespace, names: str) -> dict[str, object]:
    return {name: getattr(args, name) for name in names.split()}
