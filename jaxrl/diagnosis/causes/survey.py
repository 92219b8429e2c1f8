"""Play the episodes that causes are sought in, and find the threats that the agent survived.

Beside an ordinary moment, every failure stands out for a reason that says nothing, such as a
falling ball. So failures are compared with threats: moments at which a clone that held a random
action failed, and the agent did not.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jaxrl.agents.actions import uniform_draws
from jaxrl.audit.failures import Failure
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.branches import Brancher, bare_episode
from jaxrl.diagnosis.causes.inputs import Inputs
from jaxrl.diagnosis.variants import (
    Record,
    Variant,
    copy_to_spares,
    is_cloned_by_replay,
    play_variants,
)
from jaxrl.envs import atari_insides
from jaxrl.evaluation.plan import Plan
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.tasks import Task

PATIENCE = 1000  # An episode is cut after this many steps with no reward and no lost life.
FEWEST_EPISODES = 4
_PROBE_EVERY, _PROBE_STEPS, _MOST_PROBES = 16, 48, 5000
_PROBES_BY_REPLAY = 8  # In an episode, where each must replay it.
_ENOUGH_SAFE_EPISODES = 8  # After these, too few failures are to be expected for any condition.
_SAME_THREAT = 8  # Steps.
# What differs in a clone after this many steps, this often, is the player's own doing.
_CONTROL_STEPS, _CONTROLLED_BYTE, _CONTROLLED_CELL = 4, 0.15, 0.3
_ATARI_LAG, _LAGS = 10, (3, 40)
_SAMPLES, _SAMPLE_BYTES = 3000, 10**8
_RECENT = (0, 4, 8)  # Steps before an event's moment at which to look for movement.
_PROBE_LUCK = np.uint64(0x7123A7)
WHEN = ("step", "steps since the last failure", "failures so far", "score", "points won")


class Sample(NamedTuple):
    episode: int
    step: int
    observation: np.ndarray
    carry: list[np.ndarray]


class _Probe(NamedTuple):
    step: int
    played: Episode
    seen: dict[str, np.ndarray] | None  # After `_CONTROL_STEPS`, if it lasted.


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    """N failures and threats, each described by the real episode some steps earlier."""

    episodes: np.ndarray  # [N]
    steps: np.ndarray  # [N]
    failed: np.ndarray  # [N] bool
    values: np.ndarray  # [N, F]; the columns are `WHEN`, and then RAM or the observation.
    moved: np.ndarray  # [N, rows, columns] bool; where something has just moved, in a picture.

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.failed)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Survey:
    episodes: dict[int, Episode]  # No two are alike, unless there would be too few.
    failures: list[Failure]
    inputs: Inputs
    samples: list[Sample]
    events: Events
    features: list[str]  # The names of the events' values.
    controlled_features: np.ndarray  # [F] bool
    controlled_cells: np.ndarray  # [rows, columns] bool
    lag: int

    @property
    def finding(self) -> list[int]:
        """The episodes in which causes are sought."""
        return list(self.episodes)[::2]

    @property
    def confirming(self) -> list[int]:
        return list(self.episodes)[1::2]

    def is_counted(self, feature: int) -> bool:
        """Whether a feature takes only whole numbers."""
        return not (self.events.values[:, feature] % 1).any()

    def events_of(self, episodes: Sequence[int]) -> Events:
        return self.events[np.isin(self.events.episodes, episodes)]


def distinct_tasks(plan: Plan, count: int, first: int = 0) -> list[Task]:
    """Up to `count` of the plan's episodes from `first` on, less any that repeat an earlier one."""
    indices = [i for i in plan.episodes_to_play(range(first + 4 * count)) if i >= first]
    return [*map(plan.task, indices[:count])]


def take_survey(plan: Plan, player: Brancher, count: int, earlier: Sequence[Episode]) -> Survey:
    """The `earlier` episodes show how long play lasts, and whether threats are worth finding."""
    usual_length = np.mean([episode.length for episode in earlier])
    has_failed = any(player.stakes.failures(episode) for episode in earlier)
    tasks = distinct_tasks(plan, count)
    if len(tasks) < FEWEST_EPISODES:  # These are all that there are, so copies mislead no test.
        tasks = [*map(plan.task, range(min(count, 2 * FEWEST_EPISODES)))]
    inputs, total = Inputs.of(plan.setup.env), len(tasks) * usual_length
    every = max(_PROBE_EVERY, math.ceil(total / _MOST_PROBES))
    if is_cloned_by_replay(player):
        every = max(every, math.ceil(usual_length / _PROBES_BY_REPLAY))
    if not player.stakes.can_fail or (len(earlier) >= _ENOUGH_SAFE_EPISODES and not has_failed):
        every = 0
    size = player.batches()[0].lanes.observations[0].nbytes
    sample_every = math.ceil(total / min(_SAMPLES, _SAMPLE_BYTES / size)) | 1
    samples: list[Sample] = []
    probes: dict[int, list[_Probe]] = {task.index: [] for task in tasks}

    def watcher() -> _Watcher:
        return _Watcher(player, inputs, every, sample_every, samples, probes)

    (records,) = play_variants(player, [(Variant(), tasks)], patience=PATIENCE, watch=watcher)
    by_course = {
        record.episode.actions.tobytes() + record.watched["values"][-1].tobytes(): record
        for record in records[::-1]
    }
    if len(by_course) >= FEWEST_EPISODES:  # A copy would confirm whatever its original suggested.
        records = sorted(by_course.values(), key=lambda record: record.episode.index)
    episodes = {record.episode.index: record.episode for record in records}
    failures = {index: player.stakes.failures(episode) for index, episode in episodes.items()}
    doomed = {i: [*_doomed(player, episodes[i], probes[i])] for i in episodes}
    lag = _ATARI_LAG
    if not player.can_wait and (waits := [end - start for i in doomed for start, end in doomed[i]]):
        lag = int(np.clip(np.median(waits), *_LAGS))
    parts = [_events(r, failures[r.episode.index], doomed[r.episode.index], lag) for r in records]
    names = [f"RAM byte {address}" for address in range(128)] if player.can_wait else inputs.names
    controlled_values, controlled_cells = _controlled(records, probes)
    return Survey(
        episodes=episodes,
        failures=[failure for found in failures.values() for failure in found],
        inputs=inputs,
        samples=sorted((s for s in samples if s.episode in episodes), key=lambda s: s[:2]),
        events=Events(*map(np.concatenate, zip(*parts, strict=True))),
        features=[*WHEN, *names],
        # An agent controls most of an observation's own entries, and they are still of interest.
        controlled_features=np.append([False] * len(WHEN), controlled_values & player.can_wait),
        controlled_cells=controlled_cells,
        lag=lag,
    )


class _Watcher:
    """Describes each step of some episodes, and probes them. It is a `variants.Watch`."""

    def __init__(
        self,
        player: Brancher,
        inputs: Inputs,
        probe_every: int,
        sample_every: int,
        samples: list[Sample],
        probes: dict[int, list[_Probe]],
    ) -> None:
        self._player, self._inputs, self._samples, self._probes = player, inputs, samples, probes
        self._probe_every, self._sample_every = probe_every, sample_every
        self._choices = np.array(player.controls.choices, player.agent.env.actions.array.dtype)
        self._before: np.ndarray | None = None  # Each lane's observation when last described.

    def __call__(
        self, batch: Batch, lanes: np.ndarray, tasks: Sequence[Task]
    ) -> tuple[dict[str, np.ndarray], int]:
        now, cloned_steps = int(batch.steps[lanes[0]]), 0
        for lane in lanes.tolist():
            if (now + tasks[lane].index) % self._sample_every == 0:
                seen = batch.lanes.observations[lane].copy(), batch.policy.get_carry(lane)
                self._samples.append(Sample(tasks[lane].index, now, *seen))
        if self._probe_every and now % self._probe_every == 0:
            for lane, probe in zip(lanes.tolist(), self._probe(batch, lanes, now), strict=True):
                self._probes[tasks[lane].index].append(probe)
                cloned_steps += probe.played.length
        return self._describe(batch, lanes), cloned_steps

    def _describe(self, batch: Batch, lanes: np.ndarray) -> dict[str, np.ndarray]:
        inputs, observations = self._inputs, batch.lanes.observations[lanes]
        values, moved = np.zeros((len(lanes), 0), np.float32), np.zeros((len(lanes), 0, 0), bool)
        if inputs.is_picture:
            if self._before is None:
                self._before = batch.lanes.observations.copy()
            moved = inputs.differing(observations, self._before[lanes])
            self._before[lanes] = observations
        if self._player.can_wait:
            values = atari_insides.ram(batch.lanes, lanes)
        elif not inputs.is_picture:
            values = inputs.planes(observations)[:, -1, 0, inputs.columns[:-1]].astype(np.float32)
        return {"values": values, "moved": moved}

    def _probe(self, batch: Batch, lanes: np.ndarray, now: int) -> Iterator[_Probe]:
        seeds, count = batch.seeds[lanes], len(lanes)
        draws = uniform_draws(seeds ^ _PROBE_LUCK, np.full(count, now, np.uint64))
        actions = self._choices[(draws * len(self._choices)).astype(int)]
        spares, rows = copy_to_spares(batch, lanes, seeds), np.arange(count)
        rewards, life_lost = np.zeros((count, _PROBE_STEPS)), np.zeros((count, _PROBE_STEPS), bool)
        lengths, terminated = np.zeros(count, int), np.zeros(count, bool)
        seen: dict[Any, dict[str, np.ndarray]] = {}
        for t in range(_PROBE_STEPS):
            if not len(rows):
                break
            if t in (_CONTROL_STEPS - 1, _CONTROL_STEPS):  # The first shows what then moves.
                described = self._describe(batch, spares[rows]).items()
                if t == _CONTROL_STEPS:
                    seen = {row: {k: v[i] for k, v in described} for i, row in enumerate(rows)}
            step = batch.lanes.step(spares[rows], actions[rows])
            rewards[rows, t], life_lost[rows, t] = step.rewards, step.life_lost
            lengths[rows], terminated[rows] = t + 1, step.terminated
            ended = step.terminated | step.truncated | step.life_lost
            rows = rows[~(ended | (self._player.stakes.penalties & (step.rewards < 0)))]
        for row, length in enumerate(lengths):
            played = bare_episode(
                index=0,
                seed=0,
                actions=actions[row : row + 1].repeat(length, axis=0),
                rewards=rewards[row, :length],
                life_lost=life_lost[row, :length],
                truncated=not terminated[row],
            )
            yield _Probe(now, played, seen.get(row))


def _doomed(player: Brancher, episode: Episode, probes: list[_Probe]) -> Iterator[tuple[int, int]]:
    """For each probe that failed, the step at which it began and the one at which it failed."""
    for start, played, _ in probes:
        if (failed := player.stakes.failed(played, episode, start)).any():
            yield start, start + int(failed.argmax())


def _events(
    record: Record, failures: list[Failure], doomed: list[tuple[int, int]], lag: int
) -> tuple[np.ndarray, ...]:
    episode, failed_at = record.episode, np.array([failure.step for failure in failures], int)
    threats: list[int] = []
    for start, end in sorted(doomed, key=lambda span: span[1]):
        also_failed = ((start <= failed_at) & (failed_at <= end + _SAME_THREAT)).any()
        is_known = bool(threats) and end - threats[-1] <= _SAME_THREAT
        # Near a cap, it is not known whether the agent would have survived.
        if not (also_failed or is_known) and end + _SAME_THREAT < episode.length:
            threats.append(end)
    steps = np.array([*failed_at, *threats], int)
    at = np.maximum(steps - lag, 0)
    so_far = np.searchsorted(failed_at, at)
    since = at - np.append(0, failed_at + 1)[so_far]
    score, won = (np.append(0, r.cumsum())[at] for r in (episode.rewards, episode.rewards.clip(0)))
    values = np.column_stack([at, since, so_far, score, won, record.watched["values"][at]])
    moved = np.any([record.watched["moved"][np.maximum(at - back, 0)] for back in _RECENT], axis=0)
    failed = np.arange(len(steps)) < len(failures)
    return np.full(len(steps), episode.index), steps, failed, values.astype(np.float64), moved


def _controlled(
    records: Sequence[Record], probes: dict[int, list[_Probe]]
) -> tuple[np.ndarray, np.ndarray]:
    """Which values and which cells often differ between an episode and its probes."""
    first = records[0].watched
    values, count = np.zeros(first["values"].shape[1:]), 0
    differing, moving = np.zeros((2, *first["moved"].shape[1:]))
    for episode, real in records:
        for start, _, seen in probes[episode.index]:
            if seen and (step := start + _CONTROL_STEPS) < episode.length:
                values += seen["values"] != real["values"][step]
                differing += seen["moved"] != real["moved"][step]
                moving += seen["moved"] | real["moved"][step]
                count += 1
    return values > _CONTROLLED_BYTE * count, differing > _CONTROLLED_CELL * moving
