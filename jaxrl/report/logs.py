"""Read scalars that were logged against steps: the points of one tag, and TensorBoard's files."""

import collections
import dataclasses
import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
import pandas as pd

from jaxrl.errors import InputError, require
from jaxrl.media.words import clean_name, listing
from jaxrl.report import names, tags
from jaxrl.report.games import game_in_names
from jaxrl.report.runs import Curve
from jaxrl.report.settings import ReportSettings
from jaxrl.report.tidy import EPISODE_RULE, Reading, tidy

EVENTS, PROGRESS = "tfevents", "progress.csv"
_DOWNLOAD = re.compile(r"run[-_](.*)[-_,]tag[-_](.+)")
_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")  # A length, and two checksums.


def file_origin(path: Path) -> tuple[str, ...]:
    """The parts of a file's path, without its extensions or TensorBoard's words for a download."""
    *folders, name = path.resolve().parts
    name = Path(re.sub(r"(?i)\.gz$", "", name)).stem
    return (*folders, download[1] if (download := _DOWNLOAD.fullmatch(name)) else name)


def downloaded_tag(path: Path) -> str | None:
    """The tag in the name that TensorBoard gives a download, which has to be a score."""
    download = _DOWNLOAD.fullmatch(path.stem)
    if download is None:
        return None
    tag = download[2]
    require(
        tags.is_score(tag) or tags.is_score(tag.replace("_", "/", 1)),
        f"it is a download of {tag!r}, which is not a score",
    )
    return tag


def is_log_file(path: Path) -> bool:
    """Whether a file is a table that some library logs its scores to."""
    is_d3rlpy = path.name in tags.BARE_LOGS and path.with_name("params.json").is_file()
    return path.name == PROGRESS or is_d3rlpy


def run_origin(parts: tuple[str, ...]) -> tuple[str, ...]:
    """The path of a log, without a file name that only says what it holds."""
    is_content = f"{parts[-1]}.csv" in (PROGRESS, *tags.BARE_LOGS) or tags.is_score(parts[-1])
    return parts[:-1] if is_content else parts


def named_score(settings: ReportSettings, known: Sequence[str]) -> str | None:
    """The tag that the user chose, if it is among `known`."""
    return next((n for role, n in settings.named_columns if role == "score" and n in known), None)


def are_episodes(tag: str, points: pd.DataFrame) -> bool:
    """Whether each point is one training episode. Those are whole, and end at irregular steps."""
    point = tags.meaning(tag).point
    irregular = points["step"].diff().nunique() > max(len(points) // 100, 5)
    is_whole = not (points["score"] % 1).any()
    return point == "episode" or (point == "unknown" and irregular and is_whole)


def is_last_evaluation(tag: str, points: pd.DataFrame) -> bool:
    """Whether the steps only number the episodes of one evaluation, as 0, 1, 2 and so on."""
    counts = np.array_equal(points["step"], np.arange(len(points)))
    return counts and tags.meaning(tag).point == "last evaluation"


def from_scalars(
    points: pd.DataFrame,
    origin: tuple[str, ...],
    tag: str,
    kind: str,
    settings: ReportSettings,
    *,
    averaged: bool = False,
) -> Reading:
    """One run's `step` and `score`, whose game and agent are in `origin`.

    Args:
        kind: What to call the source.
        averaged: Whether the tool that exported the points may have averaged several into each.
    """
    found, meaning = game_in_names(origin, settings.game), tags.meaning(tag)
    points, episodes = points[np.isfinite(points["score"])], are_episodes(tag, points)
    played = episodes and not averaged
    if is_last_evaluation(tag, points):
        rule = "its points are the episodes of one evaluation, whose mean is a run's score"
        points, played = points.assign(step=np.nan), not averaged
        points = points if played else points.mean().to_frame().T
    elif played:
        rule = EPISODE_RULE
    else:
        rule = "the last step gives a run's score"
        if episodes:
            rule = "a run's score is the mean of its last points, over a tenth of its steps at most"
        points = points.drop_duplicates("step", keep="last")
    table = tidy(
        game=clean_name(found.game),
        version=found.version,
        # A name with a time in it is one run's, even where two sources both hold it.
        run=origin[-1] if names.LAUNCH.search(origin[-1][:255]) and "__" in origin[-1] else 0,
        step=points["step"].to_numpy(float),
        episode=np.arange(len(points)) if played else -1,
        score=points["score"].to_numpy(),
    )
    return Reading(
        points=table,
        place="",
        read_as=f"{kind}, score in {clean_name(tag)!r}; {found.phrase}; {rule}",
        training=episodes or meaning.played_in == "training",
        averaged=episodes and averaged,
        facts={"origin": run_origin(origin), "settings": {"tag": tag}, "clipped": meaning.clipped},
    )


def read_events(folder: Path, settings: ReportSettings) -> Reading:
    """The run in a folder of TensorBoard event files."""
    named = [name for role, name in settings.named_columns if role == "score"]
    scalars, logged, hyperparameters = _scalars(folder, named)
    tag = named_score(settings, list(scalars)) or tags.choose_score(list(scalars))
    if tag is None:
        raise InputError(
            f"none of its tags is a score ({listing(logged) or 'it has none'}); name one with "
            "--columns score=TAG"
        )
    points = pd.DataFrame(np.reshape(scalars[tag], (-1, 2)), columns=["step", "score"])
    reading = from_scalars(points, folder.resolve().parts, tag, "TensorBoard logs", settings)
    facts = reading.facts | {"settings": reading.facts["settings"] | hyperparameters}
    rest = [name for name in scalars if tags.meaning(name).played_in == "training"]
    if is_last_evaluation(tag, points) and (drawn := tags.choose_score(rest)):
        steps, scores = np.reshape(scalars[drawn], (-1, 2)).T
        order = [i for i in np.argsort(steps, kind="stable") if np.isfinite(scores[i])]
        facts["curves"] = (Curve.of_training(steps[order], scores[order]),) if order else ()
    lengths = [np.array(scalars[name][1:200:2]) for name in scalars if tags.is_length(name)]
    others = listing(sorted(clean_name(name) for name in logged if name != tag), 4)
    return dataclasses.replace(
        reading,
        place=str(folder),
        left_out=(f"the tags {others}",) if others else (),
        lengths=lengths[0] if lengths else None,
        facts=facts,
    )


def holds_only_hparams(folder: Path) -> bool:
    """Whether `add_hparams` wrote this folder, inside that of the run which it describes."""
    if not any(folder.parent.glob(f"*{EVENTS}*")):
        return False
    paths = [path for path in folder.glob(f"*{EVENTS}*") if path.is_file()]
    return all(path.stat().st_size < 2**20 and b"_hparams_/" in path.read_bytes() for path in paths)


class _Events(NamedTuple):
    scalars: dict[str, list[float]]  # Step, value, step, value... of likely scores and lengths.
    tags: list[str]  # All of them.
    hyperparameters: dict[str, str]  # As CleanRL logs them.


def _scalars(folder: Path, named: list[str]) -> _Events:
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event, SessionLog

    scalars: dict[str, list[float]] = collections.defaultdict(list)
    wanted: dict[str, bool] = {}
    hyperparameters: dict[str, str] = {}
    for path in sorted(p for p in folder.iterdir() if EVENTS in p.name and p.is_file()):
        earlier = {tag: len(logged) for tag, logged in scalars.items()}
        for record in _records(path):
            try:
                event = Event.FromString(record)
            except DecodeError:
                raise InputError(f"{path.name} is not a TensorBoard event file") from None
            values = event.summary.value[:]  # A list is much quicker to walk.
            for value in values:
                tag = value.tag
                if tag not in wanted:
                    wanted[tag] = tag in named or tags.is_score(tag) or tags.is_length(tag)
                    if tag == "hyperparameters/text_summary":
                        text = b"".join(value.tensor.string_val).decode(errors="replace")
                        hyperparameters = dict(re.findall(r"(?m)^\|(\w+)\|(.*)\|$", text)[1:])
                if wanted[tag] and (number := value.simple_value or _number(value)) is not None:
                    scalars[tag] += event.step, number
            if not values and event.session_log.status == SessionLog.START:
                for logged in scalars.values():  # A resumed run plays these steps again.
                    while logged and logged[-2] >= event.step:
                        del logged[-2:]
                earlier = {tag: min(size, len(scalars[tag])) for tag, size in earlier.items()}
        for tag, size in earlier.items():
            _drop_replayed(scalars[tag], size, path)
    kept = {tag: logged for tag, logged in scalars.items() if logged}
    return _Events(kept, list(wanted), hyperparameters)


def _drop_replayed(logged: list[float], size: int, path: Path) -> None:
    """Where the values after the first `size` go back in steps, the run was resumed from there."""
    if 0 < size < len(logged) and logged[size] <= logged[size - 2]:
        kept = int(np.argmax(np.array(logged[:size:2]) >= logged[size]))
        require(
            kept > size // 40,  # Another run's first episode may be longer than a few of these.
            f"its steps start again in {path.name}, so it holds several runs; give each a folder",
        )
        del logged[2 * kept : size]


def _number(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return value.simple_value
    tensor = value.tensor  # As TensorFlow 2 writes scalars. Types 1 and 2 are float and double.
    numbers = tensor.float_val or tensor.double_val
    if not numbers and (tensor.dtype, len(tensor.tensor_content)) in ((1, 4), (2, 8)):
        numbers = struct.unpack("<f" if tensor.dtype == 1 else "<d", tensor.tensor_content)
    return numbers[0] if len(numbers) == 1 else None


def _records(path: Path) -> Iterator[bytes]:
    """The records of a TFRecord file. A run that is still going may have written half of one."""
    checksum, head, tail = google_crc32c.value, _HEADER.unpack_from, _FOOTER.unpack_from
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start, total = 0, len(data)
        while (body := start + _HEADER.size) <= total:
            size, check = head(data, start)
            end = body + size
            if end + _FOOTER.size > total and _masked(checksum(data[start : start + 8])) == check:
                return
            if end + _FOOTER.size > total or (
                _masked(checksum(record := data[body:end])) != tail(data, end)[0]
            ):
                raise InputError(f"{path.name} is damaged at byte {start:,}")
            yield record
            start = end + _FOOTER.size


def _masked(crc: int) -> int:
    """A checksum as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
