"""A result's folder while it is being filled: which episodes it has, and storing the others."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxrl.data.episode import Episode
from jaxrl.data.episode_files import EpisodeReader, EpisodeWriter, ForeignEpisodeError
from jaxrl.data.summary import Speed, Summary, still_true, stored_summary
from jaxrl.evaluation.plan import Plan
from jaxrl.evaluation.summary import Row, describe, summarise


class Tally:
    """It keeps one short row for each episode. The caller has claimed the folder."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.rows: dict[int, Row] = {}
        self.earlier = stored_summary(folder)
        self._damaged: list[Path] = []
        self._writer = EpisodeWriter(folder, plan.setup)
        reader, env = EpisodeReader(folder, plan.setup), plan.setup.env
        for path in reader.paths(plan.samples):
            try:
                episodes = reader.read_file(path, extending=True)
            except ForeignEpisodeError:
                raise
            except ValueError:
                self._damaged.append(path)
                continue
            self.rows |= {e.index: describe(e, env) for e in episodes if e.index < plan.samples}
        for path in self._damaged:
            path.unlink()  # Its episodes may be played again into a pack of another name.
        # A CPU's last bits are not a GPU's.
        on_cpu = {row.device for row in self.rows.values()} == {"cpu"}
        self.plan = dataclasses.replace(plan, prefer_cpu=on_cpu)

    def missing(self) -> Sequence[int]:
        """Never a list: there may be a million."""
        if not self.rows:
            return range(self.plan.samples)
        return np.delete(np.arange(self.plan.samples), list(self.rows))  # type: ignore[return-value]

    def store(self, episode: Episode) -> None:
        self._writer.add(episode)
        self.rows[episode.index] = describe(episode, self.plan.setup.env)

    def flush(self) -> None:
        self._writer.flush()

    def summary(self, speed: Speed) -> Summary:
        """It keeps what other commands added to the earlier one, as far as that still holds."""
        rows = [self.rows[index] for index in range(self.plan.samples)]
        summary = summarise(self.plan, rows, [path.name for path in self._damaged])
        if self.earlier is None:
            return dataclasses.replace(summary, speed=speed)
        additions = still_true(self.earlier, summary.scores.episodes)
        return dataclasses.replace(summary, speed=speed, additions=additions)
