"""What a user meant by a flag or command that does not exist: a typo, or another tool's name."""

import argparse
import difflib
import re
from collections.abc import Collection, Sequence

# Each row is one idea. Someone who types any of its names is offered the first that the command
# has, as a flag or as an argument without one.
_SAME_IDEA = [
    row.split()
    for row in (
        "samples episodes episode-count eval-episodes test-episodes rollouts",
        "max-frames steps timesteps total-timesteps total-steps max-steps max-len frames",
        "learning-rate lr step-size",
        "output folder out o output-dir outdir save-to save-dir save-path logdir log-dir dir",
        "checkpoint run model agent ckpt load-from model-path weights",
        "game env env-id environment rom",
        "workers jobs j processes threads cpus cores",
        "envs lanes",
        "sticky-probability sticky sticky-actions repeat-action-probability",
        "max-noops noops noop-max",
        "gamma discount",
        "epsilon eps",
        "device gpu cuda cpu tpu",
    )
]
_GREEDY = ("deterministic", "greedy", "argmax")
_COMMANDS = {
    "eval": "evaluate",
    "test": "evaluate",
    "score": "evaluate",
    **dict.fromkeys(("video", "film", "render", "play", "enjoy"), "video"),
    "video_nt": "video --hide-time",
    "voting": "vote",
    "plot": "report",
    "help": "--help",
    "version": "--version",
}


def unknown_flag(flag: str, actions: Sequence[argparse.Action]) -> str:
    """The message for a flag that is not among a parser's actions."""
    flags = [each.lstrip("-") for action in actions for each in action.option_strings]
    bare = " ".join(str(a.metavar or a.dest) for a in actions if not a.option_strings).lower()
    name = flag.lstrip("-–—").lower().replace("_", "-")
    stem = re.sub(r"^(n|num|number-of)-", "", name)
    for same in (name, *next((row for row in _SAME_IDEA if stem in row), [stem])):
        if same in flags:
            return f"unknown flag {flag}; did you mean --{same}?"
        if same in re.findall(r"\w+", bare):
            return f"unknown flag {flag}; give {same.upper()} as an argument, without a flag"
    if name in _GREEDY and "temperature" in flags:
        return f"unknown flag {flag}; did you mean --temperature 0?"
    if _COMMANDS.get(name) == "video" and "fps" in flags and "protocol" in flags:
        return f"unknown flag {flag}; did you mean 'jaxrl video'?"
    near = _nearest(name, flags)
    return f"unknown flag {flag}" + (f"; did you mean --{near}?" if near else "")


def unknown_command(word: str, commands: Collection[str]) -> str:
    """The message for a word that is not among `commands`."""
    meant = _COMMANDS.get(word.lower(), "")
    if not (meant.startswith("-") or meant.partition(" ")[0] in commands):
        meant = _nearest(word.lower(), commands)
    hint = f"did you mean '{meant}'?" if meant else f"choose from {', '.join(commands)}"
    return f"unknown command {word!r}; {hint}"


def _nearest(name: str, known: Collection[str]) -> str:
    longer = [each for each in known if len(name) > 2 and each.startswith(name)]
    return next(iter(longer or difflib.get_close_matches(name, known, n=1, cutoff=0.7)), "")
