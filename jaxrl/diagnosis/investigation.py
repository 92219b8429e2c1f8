"""Find out all that can be known of each failure, in any game, and keep it so as to resume."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jaxrl import files
from jaxrl.audit.failures import Failure, has_trained_value, surprises
from jaxrl.data.diagnosis_summary import FORMAT, FailureRow, Survival
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.diagnosis import foresight
from jaxrl.diagnosis.avoiding import SAFE_STEPS
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.rescue import NEAR, Rescue, Search, run_searches
from jaxrl.diagnosis.survival import (
    LEADS,
    Trial,
    find_random_actions,
    measure_survival,
    try_rescues,
    verdict,
)
from jaxrl.progress import Progress
from jaxrl.rollout.tasks import State
from jaxrl.settings import from_plain
from jaxrl.timing import Stopwatch

_FAILURES_AT_ONCE = 48  # Enough to fill the lanes. Memory grows with it.
_KEEP_NEAR, _KEEP_FAR = 6, 32  # Steps between the clones that are kept. The rest are replayed.
_MOST_TRIALS = 4  # Of one failure's changes, this many are tried on new seeds.
_USUAL_WARNING = 20  # Without a rescue, the turning point is put this long before the failure.
# For estimates: the share of its budget that a search plays, and the steps on new seeds.
_USUAL_SHARE, _USUAL_FUTURE, _USUAL_TRIALS = 0.1, 30, 2000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    """What the clones showed of one failure. In format 1, no rescue has had its trial."""

    format: int = FORMAT
    rescue: Rescue | None = None
    trial: Trial | None = None  # The rescue's.
    latest_change: int | None = None  # The last step at which any change avoided it, fluke or not.
    exhaustive: bool = False
    cut_off: bool = False  # A cap came too soon after it for any rescue to be shown.
    survival: tuple[Survival, ...] = ()
    random_action: int | None = None

    @property
    def is_finished(self) -> bool:
        return self.format == FORMAT and (self.cut_off or bool(self.survival))

    def turning_point(self, failure: Failure) -> int:
        if self.rescue:
            return self.rescue.step
        if self.latest_change is not None and failure.step - self.latest_change <= NEAR:
            return self.latest_change
        return max(failure.step - _USUAL_WARNING, failure.earliest)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Investigation:
    episodes: Sequence[Episode]
    player: Brancher
    folder: Path
    look_back: int
    budget: int  # Steps of play for each failure's search.
    futures: int
    cap: int | None = 2**31  # The steps at which episodes are cut off. None if they just end there.
    clock: Stopwatch = dataclasses.field(default_factory=Stopwatch)

    def stored(self, failures: Sequence[Failure]) -> dict[Failure, Finding]:
        """What an earlier run with these settings found. A damaged file is worked out again."""
        found = {}
        for failure in failures:
            try:
                finding = from_plain(Finding, files.read_json(self._path(failure)))
            except (FileNotFoundError, ValueError):
                continue
            if 1 <= finding.format <= FORMAT:
                found[failure] = finding
        return found

    def steps_left(self, failures: Sequence[Failure], findings: Mapping[Failure, Finding]) -> float:
        """An estimate of the play still to come."""
        searches = sum(failure not in findings for failure in failures)
        unfinished = sum(not findings.get(f, Finding()).is_finished for f in failures)
        futures = 2 * self.futures * _USUAL_FUTURE + _USUAL_TRIALS
        return searches * _USUAL_SHARE * self.budget + unfinished * futures * (
            not self.player.deterministic
        )

    def run(self, failures: Sequence[Failure], *, progress: bool = False) -> dict[Failure, Finding]:
        findings = self.stored(failures)
        left = [f for f in failures if not findings.get(f, Finding()).is_finished]
        before, expected = self.player.steps_played, self.steps_left(left, findings)
        with Progress("failures", 1, show=progress) as bar:

            def show() -> None:
                played = self.player.steps_played - before
                total = max(expected, played + self.steps_left(left, findings) / 2, 1)
                bar.update(played / total, f"{played:,} steps")

            self.player.on_steps = show
            for first in range(0, len(left), _FAILURES_AT_ONCE):
                for failure, finding in self._study(
                    left[first : first + _FAILURES_AT_ONCE], findings
                ):
                    findings[failure] = finding
                    files.write_json(self._path(failure), finding)
        self.player.on_steps = lambda: None
        return {failure: findings[failure] for failure in failures}

    def _study(
        self, failures: Sequence[Failure], findings: Mapping[Failure, Finding]
    ) -> Iterator[tuple[Failure, Finding]]:
        """Yield each failure's finding whenever it grows. The caller adds it to `findings`."""
        episodes = {index: self.episodes[index] for index in {f.episode for f in failures}}
        farthest = self.look_back + max(LEADS)
        distances = [*range(_KEEP_NEAR, NEAR + _KEEP_NEAR, _KEEP_NEAR), farthest]
        distances += range(_KEEP_FAR, farthest, _KEEP_FAR)
        kept = (State(f.episode, max(f.step - d, f.earliest)) for f in failures for d in distances)
        self.player.study(episodes, kept)

        searches = []
        for failure in failures:
            episode, earlier = episodes[failure.episode], findings.get(failure)
            if earlier and earlier.format == FORMAT:
                continue
            end = episode.length if episode.truncated else self.cap
            if self.cap and end and failure.step + SAFE_STEPS >= end:
                yield failure, Finding(cut_off=True)
                continue
            searches.append(Search(failure, episode, look_back=self.look_back, budget=self.budget))
            if earlier:
                searches[-1].resume(earlier.rescue, exhaustive=earlier.exhaustive)
        yield from self._rescues(searches)

        turns = {f: findings[f].turning_point(f) for f in failures if not findings[f].cut_off}
        measured = measure_survival(turns, self.player, futures=self.futures)
        self.clock.lap("searches")
        random_actions = find_random_actions(turns, self.player)
        self.clock.lap("trials")
        for failure, survival in measured.items():
            more: Any = {"survival": survival, "random_action": random_actions.get(failure)}
            yield failure, dataclasses.replace(findings[failure], **more)

    def _rescues(self, searches: Sequence[Search]) -> Iterator[tuple[Failure, Finding]]:
        """Search, try what is found on new seeds, and search on from those that do not gain."""
        latest: dict[Failure, int] = {}
        for number in range(1, _MOST_TRIALS + 1):
            run_searches(searches, self.player)
            self.clock.lap("searches" if number == 1 else "trials")
            rescues = {search.failure: search.rescue for search in searches if search.rescue}
            latest = {failure: rescue.step for failure, rescue in rescues.items()} | latest
            trials, rejected = try_rescues(rescues, self.player), []
            self.clock.lap("trials")
            for search in searches:
                failure, trial = search.failure, trials.get(search.failure)
                finding = Finding(latest_change=latest.get(failure), exhaustive=search.exhaustive)
                if trial and trial.gains:
                    yield failure, dataclasses.replace(finding, rescue=search.rescue, trial=trial)
                elif trial and number < _MOST_TRIALS:
                    search.reject()
                    rejected.append(search)
                else:
                    yield failure, finding
            searches = rejected

    def _path(self, failure: Failure) -> Path:
        settings = f"{self.look_back}x{self.budget}x{self.futures}"
        return self.folder / settings / f"{failure.episode:06d}-{failure.step:06d}.json"


def describe_failures(
    findings: Mapping[Failure, Finding], episodes: Sequence[Episode], meaning: ValueMeaning | None
) -> list[FailureRow]:
    """The summary's `failures`."""
    if not findings:
        return []
    meaning = meaning if has_trained_value(meaning) else None
    steps, openings = 0, []
    for episode in episodes:
        steps += episode.length
        if meaning and episode.values is not None:
            both = np.column_stack([episode.values, surprises(episode, meaning)])
            openings.append(both[: foresight.OPENING_STEPS].copy())
    usual = foresight.usual_opening(openings)

    rows = []
    for index, failures in itertools.groupby(findings, lambda failure: failure.episode):
        episode = episodes[index]
        for failure in failures:
            row = _describe(failure, findings[failure], len(findings) / steps)
            if meaning and episode.values is not None:
                errors, turn = surprises(episode, meaning), findings[failure].turning_point(failure)
                values, news = foresight.beyond_the_usual(episode.values, errors, usual)
                fall = foresight.value_fall(values, news, failure, turn, noise=errors.std())
                saw = foresight.foresight(fall, row.last_chance)
                row = msgspec.structs.replace(
                    row, value_fell=fall.step, value_drop=fall.size, saw_it_coming=saw
                )
            rows.append(row)
    return rows


def _describe(failure: Failure, finding: Finding, failures_per_step: float) -> FailureRow:
    rescue, trial, survival = finding.rescue, finding.trial, finding.survival
    return FailureRow(
        episode=failure.episode,
        step=failure.step,
        kind=failure.kind,
        last_chance=rescue.step if rescue else None,
        rescue=np.array(rescue.actions).tolist() if rescue else None,
        hold=rescue.hold if rescue else None,
        exhaustive=finding.exhaustive,
        cut_off=finding.cut_off,
        survival=list(survival),
        cause=verdict(survival, failure, failures_per_step) if survival else None,
        value_fell=None,
        value_drop=None,
        saw_it_coming=None,
        survival_with_rescue=trial.survived / trial.seeds if trial else None,
        survival_without=trial.survived_otherwise / trial.seeds if trial else None,
        rescue_trials=trial.seeds if trial else None,
        fluke=rescue is None and finding.latest_change is not None,
        random_action=finding.random_action,
    )
