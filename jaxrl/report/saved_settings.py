"""The settings that a library saves beside its log. Those that differ set runs apart."""

import dataclasses
import re
from pathlib import Path

import pandas as pd

from jaxrl import files
from jaxrl.report import logs, names
from jaxrl.report.runs import Run

SAMPLE_FACTORY = ".summary"  # The one hidden folder that holds logs.
_SETTINGS_FILES = ("params.json", "config.json")  # Of RLlib and d3rlpy, and of Sample Factory.
# Settings that say which run it is, or where it ran and logged, and not how it learned.
_NO_SETTING = re.compile(
    r"(?i)seed|(^|[._])(dir|path|name|experiment|(run|trial)_id|device|cuda|track)$|^(git|cli|hf)_"
    r"|wandb|video|upload|save_|command_line|callbacks"
)


def without(run: Run, ignored: set[str]) -> Run:
    """A run less the settings that the user has said to ignore, which are in lower case."""
    kept = {key: value for key, value in run.settings.items() if key.lower() not in ignored}
    return dataclasses.replace(run, settings=kept) if len(kept) < len(run.settings) else run


def added(run: Run, place: Path) -> Run:
    """A run with the settings of its log at `place`, less their games, seeds and times."""
    if not (logs.is_log_file(place) or (place.is_dir() and "tag" in run.settings)):
        return run
    folder = place if place.is_dir() else place.parent
    folder = folder.parents[1] if folder.parent.name == SAMPLE_FACTORY else folder
    found = dict(run.settings)
    for path in filter(Path.is_file, (folder / name for name in _SETTINGS_FILES)):
        found |= pd.json_normalize(files.read_json(path)).iloc[0].to_dict()
    kept = {key: value for key, value in found.items() if not _NO_SETTING.search(key)}
    for key, value in kept.items():
        if key != "tag" and re.search("[A-Za-z]{2}", text := re.sub(r" at 0x\w+", "", str(value))):
            stripped = names.strip((text,), run.game)
            kept[key] = "/".join(filter(None, (*names.remainder(stripped.text), stripped.version)))
    return dataclasses.replace(run, settings=kept)
