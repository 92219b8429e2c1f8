"""Deal a sweep's shards to a pool, and store what comes back. Only this process writes."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.errors import InputError, prefixed, require
from jaxrl.evaluation.summary import notes_on
from jaxrl.evaluation.sweep.cells import Cell, Outcome, plan_cells
from jaxrl.evaluation.sweep.entries import GAME, Entry, find_entries
from jaxrl.evaluation.sweep.local import LocalPool
from jaxrl.evaluation.sweep.settings import FORMAT, TABLE, Sweep
from jaxrl.evaluation.sweep.shards import Delivery, Pool, Shard, shard_size
from jaxrl.progress import Progress
from jaxrl.rollout.execution import Execution
from jaxrl.settings import to_plain

SETTINGS = "sweep.json"
_ATTEMPTS = 3  # Of a shard whose worker died.


def run_sweep(
    sweep: Sweep,
    machine: Execution | None = None,
    *,
    ray: str | None = None,
    progress: bool = False,
    on_cell: Callable[[Outcome], None] = lambda row: None,
) -> dict[str, Any]:
    """Play what the sweep's folder lacks, and return the table that is also left in `cells.json`.

    `ray` is an address, or `local`. `on_cell` is told of each cell as it ends, well or not.
    """
    started_at, machine = time.perf_counter(), machine or Execution()
    record = Path(sweep.output).expanduser() / SETTINGS
    with prefixed(record):
        sweep = sweep.resuming(files.read_json(record) if record.is_file() else {})
    found = find_entries(sweep)
    entries = [entry for entry in found if not entry.nameless]
    with (
        contextlib.closing(_pool(machine, ray)) as pool,
        files.claim_folder(Path(sweep.output).expanduser(), sweep.fixed, name=SETTINGS) as root,
    ):
        dealer = _Dealer(sweep, entries, root, pool, on_cell, progress)
        dealer.run()
        rows, seconds = dealer.rows, time.perf_counter() - started_at
        played = [row for row in rows if row.status != "skipped"]
        require(played, f"no checkpoint plays any of these games: {_some(sweep.wanted_games)}")
        table = {
            "format": FORMAT,
            "output": str(root),
            "cells": rows,
            "warnings": _warnings(sweep, played, found),
            "steps_played": dealer.steps,
            "seconds": round(seconds, 4),
        }
        files.write_json(root / TABLE, table)
    return to_plain(table)


def _pool(machine: Execution, address: str | None) -> Pool:
    if address is None:
        return LocalPool(machine)
    from jaxrl.evaluation.sweep.cluster import RayPool

    return RayPool(address, machine)


def _some(names: Any) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _warnings(sweep: Sweep, rows: list[Outcome], entries: list[Entry]) -> list[str]:
    covered = {row.game for row in rows if row.status == "done"}
    missing = [game for game in sweep.wanted_games if game not in covered]
    warnings = []
    if missing:
        share = f"{len(missing)} of {len(sweep.wanted_games)}"
        warnings.append(f"No result for {share} games: {_some(missing)}.")
    if nameless := [entry.checkpoint for entry in entries if entry.nameless]:
        warnings.append(f"Left out, since no game's name stands for {GAME}: {_some(nameless)}.")
    return warnings


class _Dealer:
    """Loads checkpoints only as players need work, so memory does not grow with the sweep."""

    def __init__(
        self,
        sweep: Sweep,
        entries: list[Entry],
        root: Path,
        pool: Pool,
        on_cell: Callable[[Outcome], None],
        show: bool,
    ) -> None:
        self._sweep, self._entries, self._root, self._pool = sweep, entries, root, pool
        self._on_cell, self._show = on_cell, show
        self.rows: list[Outcome] = []
        self.steps = 0
        self._open: list[Cell] = []
        self._running: dict[Shard, Cell] = {}
        self._noted: set[str] = set()
        # Episodes, if every checkpoint loads and is wanted and none is stored. Revised on the way.
        self._per_game = sweep.cells_per_game() * sweep.samples
        games = sum(len(entry.environments(sweep)) for entry in entries)
        self._total = games * self._per_game
        self._dealt = self._played = 0

    def run(self) -> None:
        shards, scale = self._shards(), self._total
        try:
            with Progress("sweep", scale, show=self._show) as bar:
                while True:
                    while len(self._running) < self._pool.players and (dealt := next(shards, None)):
                        self._submit(*dealt)
                    if not self._running:
                        return
                    if delivery := self._pool.receive():
                        self._take(delivery)
                    share = self._played / max(self._total, 1)
                    bar.update(scale * share, f"{self._played:,} episodes played")
        finally:
            for cell in self._open:
                cell.close()

    def _shards(self) -> Iterator[tuple[Shard, Cell]]:
        for cell in self._cells():
            while cell.undealt:
                size = shard_size(
                    len(cell.undealt),
                    remaining=self._total - self._dealt,
                    total=self._total,
                    players=self._pool.players,
                    lanes=cell.plan.setup.env.lanes_per_worker,
                )
                indices = tuple(cell.undealt[:size])
                del cell.undealt[:size]
                self._dealt += size
                yield Shard(cell.plan, indices), cell

    def _cells(self) -> Iterator[Cell]:
        """The cells that have something left to play."""
        sweep = self._sweep
        for entry in self._entries:
            counted = set()
            for row, plan in plan_cells(entry, sweep):
                self.rows.append(row)
                if row.protocol and row.game not in counted:  # Now its modes are known.
                    counted.add(row.game)
                    self._total += sweep.cells_per_game(row.game) * sweep.samples - self._per_game
                self._total -= sweep.samples if row.protocol else self._per_game
                try:
                    cell = Cell(row, plan, self._root) if plan else None
                except ValueError as error:
                    cell = None
                    row.fail(error)
                if cell is None:
                    self._on_cell(row)
                    continue
                self._open.append(cell)
                self._total += len(cell.undealt)
                self._tell_notes(cell)
                if cell.undealt:
                    yield cell
                else:
                    self._finish(cell)

    def _tell_notes(self, cell: Cell) -> None:
        for note in notes_on(cell.plan.agent):
            if self._show and note not in self._noted:
                self._noted.add(note)
                print(f"{cell.row.checkpoint}: {note}", file=sys.stderr)

    def _submit(self, shard: Shard, cell: Cell) -> None:
        cell.shards += 1
        self._running[shard] = cell
        self._pool.submit(shard)

    def _take(self, delivery: Delivery) -> None:
        shard, cell = delivery.shard, self._running[delivery.shard]
        for episode in delivery.episodes:
            cell.store(episode)
            self._played += 1
            self.steps += episode.length
        if not delivery.last:
            return
        del self._running[shard]
        cell.shards -= 1
        if lacking := tuple(filter(cell.lacks, shard.indices)):
            error = delivery.error or RuntimeError("a worker left out some episodes")
            hopeless = isinstance(error, InputError) or cell.row.status == "failed"
            if not hopeless and shard.attempt < _ATTEMPTS:
                again = dataclasses.replace(shard, indices=lacking, attempt=shard.attempt + 1)
                self._submit(again, cell)
            else:
                cell.row.fail(error)
                self._total -= len(lacking) + len(cell.undealt)
                self._dealt -= len(lacking)
                cell.undealt.clear()
        if not cell.shards and not cell.undealt:
            self._finish(cell)

    def _finish(self, cell: Cell) -> None:
        cell.finish()
        self._open.remove(cell)
        self._on_cell(cell.row)
