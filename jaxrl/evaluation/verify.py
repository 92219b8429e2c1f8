"""Check a result by playing its actions again on the plain simulator, which needs no agent."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import itertools
import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import xxhash

from jaxrl.data.episode import Episode
from jaxrl.data.episode_files import EpisodeReader
from jaxrl.data.result import Result
from jaxrl.data.setup import claim_result
from jaxrl.data.summary import (
    SUMMARY,
    Difference,
    EpisodeRow,
    Verified,
    read_summary,
    write_summary,
)
from jaxrl.errors import require
from jaxrl.lanes import Lanes
from jaxrl.progress import Progress
from jaxrl.rollout.execution import Execution
from jaxrl.settings import check_range

_STEPS_PER_JOB = 5000  # Fewer are replayed sooner than a process starts.


class _Mismatch(NamedTuple):
    step: int
    name: str
    stored: Any
    replayed: Any


def verify_result(
    result: Result, *, samples: int | None = None, workers: int | None = 1, progress: bool = False
) -> Verified:
    """Replay the first `samples` episodes, or all, and stop at the first difference.

    More than one worker starts processes, so the calling script needs a `__main__` guard.
    """
    env, mean = result.setup.env, result.parts.scores.mean
    check_range("samples", samples, least=1, most=len(result.scores))
    require(env.repeats, f"{env.id} does not repeat from its seed, so it cannot be verified")
    result.setup.check_fingerprint()
    require(
        mean is not None and np.isclose(mean, result.mean),
        f"{result.folder} is a damaged result: its mean is not that of its episodes",
    )
    versions = {name: importlib.metadata.version(name) for name in env.packages(env.plain_backend)}
    simulator = ", ".join(f"{name} {version}" for name, version in versions.items()) or env.id
    rows = result.parts.scores.episodes[:samples]
    ends = result.lengths[:samples].cumsum()
    cuts = [0, *(np.flatnonzero(np.diff(ends // _STEPS_PER_JOB)) + 1).tolist(), len(rows)]
    jobs = [(start, rows[start:stop]) for start, stop in itertools.pairwise(cuts)]
    processes = min(Execution(workers=workers).cores, len(jobs), ends[-1] // _STEPS_PER_JOB)
    reader = EpisodeReader(result.folder, result.setup)
    check = functools.partial(_check, cloudpickle.dumps(reader))  # It may hold the user's code.
    matched, difference = 0, None
    with _mapping(processes) as each, Progress("verify", ends[-1], show=progress) as bar:
        for (start, listed), difference in zip(jobs, each(check, jobs), strict=False):
            matched = difference.episode if difference else start + len(listed)
            if difference:
                break
            bar.update(ends[matched - 1], f"{matched:,}/{len(rows):,} episodes")
    return Verified(
        simulator=simulator,
        ale_py=versions.get("ale-py"),
        episodes=matched,
        steps=int(result.lengths[:matched].sum()),
        observations=env.replayable() == env,
        difference=difference,
    )


def record_verification(result: Result, record: Verified) -> None:
    """Put the record in the folder's summary, unless one there says more."""
    with claim_result(result.folder, result.setup):
        summary = read_summary(result.folder)  # Another run may have extended it.
        earlier = summary.additions.verified
        if record.difference or not earlier or _reach(record) >= _reach(earlier):
            write_summary(result.folder, summary.adding(verified=record))


def _reach(record: Verified) -> int:
    return record.episodes + bool(record.difference)


@contextlib.contextmanager
def _mapping(processes: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """An ordered map. Simulators hold the GIL, so only processes can spread them over cores."""
    if processes <= 1:
        yield map
        return
    leave_ctrl_c_to_parent = (signal.SIGINT, signal.SIG_IGN)
    context = multiprocessing.get_context("spawn")
    with context.Pool(processes, signal.signal, leave_ctrl_c_to_parent) as pool:
        yield pool.imap


def _check(dumped_reader: bytes, job: tuple[int, Sequence[EpisodeRow]]) -> Difference | None:
    reader: EpisodeReader = pickle.loads(dumped_reader)
    env, (start, rows) = reader.setup.env, job
    where, replayable = next(iter(env.packages(env.plain_backend)), env.id), env.replayable()
    with replayable.open(1, backend=env.plain_backend) as lanes:
        for index, row in enumerate(rows, start):
            stored = reader.read(index)
            replayed, ending = _play_again(stored, lanes)
            found = [
                *(_first("the observation's hash", stored, replayed, "state_hashes")),
                *(_Mismatch(*each) for each in env.log_differences(stored.log, replayed.log)),
                *_mismatches(stored, replayed, ending),
            ]
            if replayable != env:
                found = [each for each in found if each.name != "the observation's hash"]
            last = replayed.length - 1
            if found:
                step, name, ours, theirs = min(found, key=lambda each: each.step)
                what = f"{name} is {_text(ours)} in the result, and {_text(theirs)} on {where}"
                return Difference(index, min(step, last), what)
            for name in ("score", "length"):
                if (listed := getattr(row, name)) != (value := getattr(replayed, name)):
                    what = (
                        f"the {name} is {listed:,.10g} in {SUMMARY}, and {value:,.10g} on {where}"
                    )
                    return Difference(index, last, what)
    return None


def _play_again(stored: Episode, lanes: Lanes) -> tuple[Episode, str]:
    """The replay, and how it ended. Luck is drawn from the seed afresh, so the log's is checked."""
    lanes.start(0, stored.seed)
    hashes, steps, ending = [], [], "still going"
    for action in stored.actions[:, None]:
        hashes.append(xxhash.xxh3_64_intdigest(lanes.observations[0]))
        steps.append(step := lanes.step(np.zeros(1, int), action))
        if step.terminated[0] or step.truncated[0]:
            ending = _ending(truncated=not step.terminated[0])
            break
    replayed = dataclasses.replace(
        stored,
        actions=stored.actions[: len(steps)],
        rewards=np.concatenate([step.rewards for step in steps]),
        life_lost=np.concatenate([step.life_lost for step in steps]),
        state_hashes=np.array(hashes, np.uint64),
        log=lanes.log(0),
    )
    return replayed, ending


def _ending(*, truncated: bool) -> str:
    return "cut off by a cap" if truncated else "game over"


def _mismatches(stored: Episode, replayed: Episode, ending: str) -> Iterator[_Mismatch]:
    yield from _first("the reward", stored, replayed, "rewards")
    yield from _first("life_lost", stored, replayed, "life_lost")
    is_whole = stored.length == replayed.length
    ours = _ending(truncated=stored.truncated) if is_whole else "still going"
    if ours != ending:
        yield _Mismatch(replayed.length - 1, "the episode", ours, ending)


def _first(name: str, stored: Episode, replayed: Episode, array: str) -> Iterator[_Mismatch]:
    ours, theirs = getattr(stored, array)[: replayed.length], getattr(replayed, array)
    for step in np.flatnonzero(ours != theirs)[:1].tolist():
        yield _Mismatch(step, name, ours[step], theirs[step])


def _text(value: Any) -> str:
    if isinstance(value, np.uint32 | np.uint64):
        return f"{value:0{2 * value.itemsize}x}"
    return f"{value:,.17g}" if isinstance(value, float) else str(value)
