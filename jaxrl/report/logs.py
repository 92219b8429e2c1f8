"""Read scalars that were logged against steps: TensorBoard's, and Weights & Biases' charts."""

import collections
import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import pandas as pd

from jaxrl.errors import InputError, require
from jaxrl.media.words import clean_name, listing
from jaxrl.report import headings
from jaxrl.report.games import game_in_names
from jaxrl.report.settings import ReportSettings
from jaxrl.report.tidy import EPISODE_RULE, Reading, tidy

EVENTS, PROGRESS = "tfevents", "progress.csv"
_CLEANRL = re.compile(r"(?:run-)?(.+?)__(.+)__(\d+__\d{9,})")  # ENV__SCRIPT__SEED__TIME
_DOWNLOAD = re.compile(r"run[-_](.*)[-_,]tag[-_](.+)")
_RUN_NUMBER = re.compile(r"(?i)(?<![a-z])run[-_ ]?\d+$|(?<=[a-z])_\d{1,3}$|(?<=-v\d)_\d{1,3}$")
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
        headings.is_score(tag) or headings.is_score(tag.replace("_", "/", 1)),
        f"it is a download of {tag!r}, which is not a score",
    )
    return tag


def run_origin(parts: tuple[str, ...]) -> tuple[str, ...]:
    """The path of a log without what only numbers its run or names its content."""
    if parts[-1] == "progress" or headings.is_score(parts[-1]):
        parts = parts[:-1]
    for i in reversed(range(len(parts))):
        if named := _CLEANRL.match(parts[i][:255]):
            return (*parts[:i], named[2])
    return (*parts[:-2], *(_RUN_NUMBER.sub("", part) for part in parts[-2:]))


def is_length(tag: str) -> bool:
    """Whether a tag is like `charts/episodic_length` or `rollout/ep_len_mean`."""
    return bool(re.search(r"(?i)\bep(isod(e|ic))?[_/ ]len", tag))


def are_episodes(tag: str, points: pd.DataFrame) -> bool:
    """Whether each point is one training episode. Those are whole, and end at irregular steps."""
    if headings.is_mean(tag) or headings.is_evaluation(tag):
        return False
    irregular = points["step"].diff().nunique() > max(len(points) // 100, 5)
    return headings.is_of_episodes(tag) or (irregular and not (points["score"] % 1).any())


def _reading(
    points: pd.DataFrame,
    origin: tuple[str, ...],
    tag: str,
    kind: str,
    settings: ReportSettings,
    **fields: Any,
) -> Reading:
    """One run's `step` and `score`, whose game and agent are in `origin`."""
    game, phrase = game_in_names(origin, settings.game)
    points, episodes = points[np.isfinite(points["score"])], are_episodes(tag, points)
    if not episodes:
        points = points.drop_duplicates("step", keep="last")
    named = _CLEANRL.match(origin[-1][:255])
    table = tidy(
        game=clean_name(game),
        run=named[3] if named else 0,
        step=points["step"].to_numpy(float),
        episode=np.arange(len(points)) if episodes else -1,
        score=points["score"].to_numpy(),
    )
    rule = EPISODE_RULE if episodes else "the last step gives a run's score"
    return Reading(
        points=table,
        read_as=f"{kind}, score in {clean_name(tag)!r}; {phrase}; {rule}",
        training=episodes or headings.is_training(tag),
        facts={"origin": run_origin(origin), "settings": {"tag": tag}},
        **fields,
    )


def from_chart(
    points: pd.DataFrame, path: Path, tag: str, step: str, settings: ReportSettings
) -> list[Reading]:
    """A reading for each run of a chart. `points` has the columns `log`, `step` and `score`."""
    kind = f"a Weights & Biases chart with a column for each run, step in {clean_name(step)!r}"
    return [
        _reading(
            run,
            (*file_origin(path), name),
            tag,
            kind,
            settings,
            place=f"{path}, {name}",
            left_out=("the __MIN and __MAX columns, and any other tag",),
            # Their `Step` counts calls to `wandb.log`.
            unit="logging steps" if step in ("Step", "_step") else "steps",
        )
        for name, run in points.groupby("log", sort=False)
    ]


def read_events(folder: Path, settings: ReportSettings) -> Reading:
    """The run in a folder of TensorBoard event files."""
    named = [name for role, name in settings.named_columns if role == "score"]
    scalars, tags = _scalars(folder, named)
    tag = next((name for name in named if name in scalars), None) or headings.choose_score(
        list(scalars)
    )
    if tag is None:
        raise InputError(
            f"none of its tags is a score ({listing(tags) or 'it has none'}); name one with "
            "--columns score=TAG"
        )
    lengths = [np.array(scalars[name][1:200:2]) for name in scalars if is_length(name)]
    others = listing(sorted(clean_name(name) for name in tags if name != tag), 4)
    return _reading(
        pd.DataFrame(np.reshape(scalars[tag], (-1, 2)), columns=["step", "score"]),
        folder.resolve().parts,
        tag,
        "TensorBoard logs",
        settings,
        place=str(folder),
        left_out=(f"the tags {others}",) * bool(others),
        lengths=lengths[0] if lengths else None,
    )


def _scalars(folder: Path, named: list[str]) -> tuple[dict[str, list[float]], list[str]]:
    """Step, value, step, value... of each tag that may be a score or a length; and all the tags."""
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event, SessionLog

    scalars: dict[str, list[float]] = collections.defaultdict(list)
    wanted: dict[str, bool] = {}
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
                    wanted[tag] = tag in named or headings.is_score(tag) or is_length(tag)
                if wanted[tag] and (number := value.simple_value or _number(value)) is not None:
                    scalars[tag] += event.step, number
            if not values and event.session_log.status == SessionLog.START:
                for logged in scalars.values():  # A resumed run plays these steps again.
                    while logged and logged[-2] >= event.step:
                        del logged[-2:]
                earlier = {tag: min(size, len(scalars[tag])) for tag, size in earlier.items()}
        for tag, size in earlier.items():
            _drop_replayed(scalars[tag], size, path)
    return {tag: logged for tag, logged in scalars.items() if logged}, list(wanted)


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
