"""A cell is one agent on one game under one set of rules. Its folder is an ordinary result."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from jaxrl import files, own_code
from jaxrl.agents.agent import Agent
from jaxrl.atari.stored_rules import find_uncorrected
from jaxrl.data.episode import Episode, write_episode
from jaxrl.data.result import SETTINGS, load_result, write_summary
from jaxrl.errors import require
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.run import extending, stored_rows
from jaxrl.evaluation.summary import describe, summarise
from jaxrl.evaluation.sweep.entries import GAME, Entry
from jaxrl.evaluation.sweep.settings import OWN, Sweep
from jaxrl.importers import own_agent
from jaxrl.importers.load import load_agent
from jaxrl.settings import as_text


@dataclasses.dataclass(kw_only=True)
class Outcome:
    """One row of a sweep's table. A checkpoint that is unreadable or unwanted has one in all."""

    checkpoint: str
    status: Literal["unfinished", "done", "failed", "skipped"] = "unfinished"
    game: str | None = None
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


def plan_cells(
    entry: Entry, sweep: Sweep, rules_from: Path | None
) -> Iterator[tuple[Outcome, Plan | None]]:
    """The entry's cells. One with no plan has failed or been skipped.

    `rules_from` is a cell that an earlier release stored. The whole sweep keeps to its rules.
    """
    wanted = sweep.wanted_games
    for game in (wanted or (None,)) if entry.adapts else (entry.game,):
        whole = Outcome(checkpoint=entry.checkpoint, game=game)
        try:
            require(not entry.problem, str(entry.problem))
            agent = None if wanted and game not in (None, *wanted) else _load(entry, game, wanted)
        except Exception as error:  # Whatever is wrong with one checkpoint, the rest go on.
            whole.fail(error)
            yield whole, None
            continue
        whole.game = agent.game if agent else game
        if agent is None or (wanted and agent.game not in wanted) or game not in (None, agent.game):
            whole.status = "skipped"
            yield whole, None
            continue
        grid = sweep.protocols, sweep.temperatures, sweep.variations(agent.game)
        for protocol, temperature, varied in itertools.product(*grid):
            row = dataclasses.replace(whole, varied=varied)
            yield _plan(row, entry, agent, sweep, protocol, temperature, rules_from)


def _load(entry: Entry, game: str | None, wanted: tuple[str, ...]) -> Agent:
    if entry.adapts and game and own_code.is_reference(entry.checkpoint):
        agent = own_agent.import_agent(entry.checkpoint, game)  # It may insist on its own game.
        return agent if agent.game else dataclasses.replace(agent, game=game)
    agent = load_agent(entry.checkpoint, game)
    if agent.game is None:
        require(
            len(wanted) == 1,
            f"{entry.checkpoint} does not say which game it plays; give one game with --games, "
            f"or put {GAME} in the pattern",
        )
        agent = load_agent(entry.checkpoint, wanted[0])
    return agent


def _plan(
    row: Outcome,
    entry: Entry,
    agent: Agent,
    sweep: Sweep,
    protocol: str,
    temperature: float | None,
    rules_from: Path | None,
) -> tuple[Outcome, Plan | None]:
    row.protocol = protocol
    row.temperature = agent.temperature if temperature is None else temperature
    rules: dict[str, Any] = sweep.rules | {"epsilon": sweep.epsilon} | row.varied
    epsilon = rules.pop("epsilon")
    variant = protocol if temperature is None else f"{protocol}-t{temperature!r}".removesuffix(".0")
    for name, value in row.varied.items():
        variant += f"-{name}={as_text(value).removesuffix('.0')}"
    folder = f"{variant}/{entry.label}/{agent.game}"
    own = find_uncorrected(Path(sweep.output).expanduser() / folder) if rules_from else None
    try:
        plan = plan_evaluation(
            agent,
            output=own or rules_from,
            samples=sweep.samples,
            seed=sweep.seed,
            protocol=None if protocol == OWN else protocol,
            rules=rules,
            max_steps=sweep.max_steps,
            temperature=temperature,
            epsilon=epsilon,
            values=sweep.values,
            backend=sweep.backend,
            precision=sweep.precision,
        )
    except Exception as error:
        row.fail(error)
        return row, None
    row.folder = folder
    return row, plan


class Cell:
    """A cell's folder, which is locked from here until `close`."""

    def __init__(self, row: Outcome, plan: Plan, root: Path) -> None:
        self.row, self.plan = row, plan
        self.shards = 0  # Dealt, and not yet back.
        self._started_at, self._steps = time.perf_counter(), 0
        with contextlib.ExitStack() as stack:
            claim = files.claim_folder(root / str(row.folder), plan.setup, name=SETTINGS)
            self._folder = stack.enter_context(claim)
            self._rows, self._damaged = stored_rows(plan, self._folder)
            self.close = stack.pop_all().close
        self.plan = extending(plan, self._rows)
        self.undealt = [index for index in range(plan.samples) if index not in self._rows]

    def lacks(self, index: int) -> bool:
        return index not in self._rows

    def store(self, episode: Episode) -> None:
        write_episode(self._folder, episode)
        self._rows[episode.index] = describe(episode)
        self._steps += episode.length
        self.row.episodes_played += 1

    def finish(self) -> None:
        self.row.episodes = len(self._rows)
        if self.row.status != "failed":
            summary = self._earlier_summary() or self._new_summary()
            self.row.mean, self.row.stderr = summary.get("mean"), summary.get("stderr")
            self.row.status, self.row.warnings = "done", tuple(summary["warnings"])
        self.close()

    def _earlier_summary(self) -> dict[str, Any] | None:
        """A cell that was already finished keeps its summary, with any audit added to it since."""
        try:
            summary = None if self.row.episodes_played else load_result(self._folder).summary
        except ValueError:
            return None
        if not summary or len(summary["episodes"]) != self.plan.samples:
            return None
        # Reports group runs by their checkpoints' paths, which change if the project is moved.
        if summary.setdefault("agent", {}).get("source") != self.plan.agent.source:
            summary["agent"]["source"] = self.plan.agent.source
            write_summary(self._folder, summary)
        return summary

    def _new_summary(self) -> dict[str, Any]:
        summary = summarise(self.plan, [self._rows[index] for index in range(self.plan.samples)])
        summary["warnings"] += [f"{n} was damaged, and was played again." for n in self._damaged]
        # Cells share the workers, so one cell's steps per second would say little.
        seconds = {"total": round(time.perf_counter() - self._started_at, 4)}
        summary |= {"steps_played": self._steps, "ips": None, "seconds": seconds}
        write_summary(self._folder, summary)
        return summary
