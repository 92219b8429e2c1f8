"""A cell is one agent on one game under one set of rules. Its folder is an ordinary result."""

import contextlib
import dataclasses
import itertools
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from jaxrl import own_code
from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.data.setup import claim_result
from jaxrl.data.summary import Speed, Summary, write_summary
from jaxrl.errors import require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.evaluation.sweep.entries import GAME, Entry
from jaxrl.evaluation.sweep.settings import OWN, Sweep
from jaxrl.evaluation.tally import Tally
from jaxrl.importers import own_agent
from jaxrl.importers.given import Given
from jaxrl.importers.load import load_agent
from jaxrl.settings import as_text


@dataclasses.dataclass(kw_only=True)
class Outcome:
    """One row of a sweep's table. A checkpoint that is unreadable or unwanted has one in all."""

    checkpoint: str
    status: Literal["unfinished", "done", "failed", "skipped"] = "unfinished"
    game: str | None = None
    env: str | None = None  # As the sweep names it, if it does.
    protocol: str | None = None
    temperature: float | None = None
    varied: dict[str, Any] = dataclasses.field(default_factory=dict)  # Its value from each list.
    folder: str | None = None  # Within the sweep's.
    mean: float | None = None
    stderr: float | None = None
    episodes: int = 0
    episodes_played: int = 0  # By this run; the others were already stored.
    warnings: tuple[str, ...] = ()
    error: str | None = None

    def fail(self, error: Exception | str) -> None:
        named = (
            ""
            if isinstance(error, str | ValueError | OSError | RuntimeError)
            else type(error).__name__ + ": "
        )
        self.status, self.error = "failed", " ".join(f"{named}{error}".split())


def plan_cells(entry: Entry, sweep: Sweep) -> Iterator[tuple[Outcome, Plan | None]]:
    """The entry's cells. One with no plan has failed or been skipped."""
    wanted = sweep.wanted_games
    for env in entry.environments(sweep):
        whole = Outcome(checkpoint=entry.checkpoint, game=env, env=env)
        try:
            require(not entry.problem, str(entry.problem))
            agent = None if wanted and env not in (None, *wanted) else _load(entry, env, sweep)
            variations = sweep.variations(agent.game) if agent else []
        except Exception as error:  # Whatever is wrong with one checkpoint, the rest go on.
            whole.fail(error)
            yield whole, None
            continue
        whole.game = agent.game if agent else env
        insists = agent and not sweep.environments and env not in (None, agent.game)
        if agent is None or insists or (wanted and agent.game not in wanted):
            whole.status = "skipped"
            yield whole, None
            continue
        grid = sweep.protocols, sweep.temperatures, variations
        for protocol, temperature, varied in itertools.product(*grid):
            row = dataclasses.replace(whole, protocol=protocol, varied=varied)
            try:
                plan = _plan(row, entry, agent, sweep, env, temperature)
            except Exception as error:
                row.fail(error)
                plan = None
            yield row, plan


def _options(sweep: Sweep, protocol: str | None, varied: dict[str, Any]) -> dict[str, Any]:
    named = {} if protocol == OWN else {"protocol": protocol}
    return named | {name: varied.get(name, value) for name, value in sweep.options.items()}


def _load(entry: Entry, env: str | None, sweep: Sweep) -> Agent:
    """A file may need to be told its rules or its temperature. Each cell then sets its own."""
    wanted, protocol = sweep.wanted_games, OWN if OWN in sweep.protocols else sweep.protocols[0]
    told: dict[str, Any] = {
        "env_options": _options(sweep, protocol, sweep.variations()[0]),
        "temperature": None if None in sweep.temperatures else sweep.temperatures[0],
    }
    if entry.adapts and wanted and own_code.is_reference(entry.checkpoint):
        agent = own_agent.import_agent(entry.checkpoint, Given(env=env))  # It may keep its game.
        return agent if agent.game else dataclasses.replace(agent, game=env)  # type: ignore[call-arg]
    agent = load_agent(entry.checkpoint, env=env, **told)
    if agent.game is None:
        require(
            len(wanted) == 1,
            f"{entry.checkpoint} does not say which game it plays; give one game with --games or "
            f"--env, or put {GAME} in the pattern",
        )
        agent = load_agent(entry.checkpoint, wanted[0], **told)
    return agent


def _plan(
    row: Outcome,
    entry: Entry,
    agent: Agent,
    sweep: Sweep,
    env: str | None,
    temperature: float | None,
) -> Plan:
    variant = str(row.protocol)
    if temperature is not None:
        variant += f"-t{temperature!r}".removesuffix(".0")
    for name, value in row.varied.items():
        variant += f"-{name}={as_text(value).removesuffix('.0')}"
    variant, place = (re.sub(r"[^-+=.\w]", "_", text) for text in (variant, str(agent.game)))
    folder = f"{variant}/{entry.label}/{place}"
    row.temperature = agent.temperature if temperature is None else temperature
    settings = EvaluationSettings(
        samples=sweep.samples,
        seed=sweep.seed,
        env=env if env and own_code.is_reference(env) else agent.game,
        env_options=_options(sweep, row.protocol, row.varied),
        max_steps=sweep.max_steps,
        temperature=temperature,
        epsilon=row.varied.get("epsilon", sweep.epsilon),
        values=sweep.values,
        backend=sweep.backend,
        precision=sweep.precision,
        agent_from_file=not own_code.is_reference(entry.checkpoint),
    )
    plan = plan_evaluation(agent, settings, output=Path(sweep.output, folder))
    row.folder, row.temperature = folder, plan.setup.temperature
    return plan


class Cell:
    """A cell's folder, which is locked from here until `close`."""

    def __init__(self, row: Outcome, plan: Plan, root: Path) -> None:
        self.row = row
        self.shards = 0  # Dealt, and not yet back.
        self._started_at, self._steps = time.perf_counter(), 0
        with contextlib.ExitStack() as stack:
            self._folder = stack.enter_context(claim_result(root / str(row.folder), plan.setup))
            self._tally = Tally(plan, self._folder)
            stack.callback(self._tally.flush)
            self.close = stack.pop_all().close
        self.plan = self._tally.plan
        self.undealt = list(map(int, self._tally.missing()))

    def lacks(self, index: int) -> bool:
        return index not in self._tally.rows

    def store(self, episode: Episode) -> None:
        self._tally.store(episode)
        self._steps += episode.length
        self.row.episodes_played += 1

    def finish(self) -> None:
        self._tally.flush()
        self.row.episodes = len(self._tally.rows)
        if self.row.status != "failed":
            summary = self._earlier_summary() or self._new_summary()
            self.row.mean, self.row.stderr = summary.scores.mean, summary.scores.stderr
            self.row.status, self.row.warnings = "done", tuple(summary.warnings)
        self.close()

    def _earlier_summary(self) -> Summary | None:
        """A cell that was already finished keeps its summary."""
        summary, source = self._tally.earlier, self.plan.agent.source
        if (
            not summary
            or self.row.episodes_played
            or len(summary.scores.episodes) != self.row.episodes
        ):
            return None
        # Reports group runs by their checkpoints' paths, which change if the project is moved.
        if summary.played.agent.source != source:
            agent = msgspec.structs.replace(summary.played.agent, source=source)
            played = msgspec.structs.replace(summary.played, agent=agent)
            write_summary(self._folder, dataclasses.replace(summary, played=played))
        return summary

    def _new_summary(self) -> Summary:
        # Cells share the workers, so one cell's steps per second would say little.
        seconds = {"total": round(time.perf_counter() - self._started_at, 4)}
        summary = self._tally.summary(Speed(steps_played=self._steps, seconds=seconds))
        write_summary(self._folder, summary)
        return summary
