"""When two names are one environment. Versions are merged only where the user says so."""

import collections
import dataclasses
from collections.abc import Iterable

from jaxrl.envs.procgen import TIME_LIMITS as PROCGEN_GAMES
from jaxrl.media.words import listing
from jaxrl.report.games import atari_game, control_ids, split_version
from jaxrl.report.runs import Run
from jaxrl.report.settings import ReportSettings

PROCGEN = "procgen:"


def with_common_names(runs: list[Run], settings: ReportSettings) -> list[Run]:
    """Give each environment one name. `maze` is Procgen's only if something here says Procgen."""
    names = {run.game for run in runs}
    common = {name: control_ids().get(name.lower(), name) for name in names}
    if any("procgen" in name.lower() for name in (*names, settings.normalise)):
        common |= {name: game for name in names if (game := _procgen_game(name))}
    if any(name != game for name, game in common.items()):
        runs = [dataclasses.replace(run, game=common[run.game]) for run in runs]
    return without_versions(runs) if settings.merge_versions else runs


def _procgen_game(name: str) -> str | None:
    bare = split_version(name.lower())[0].replace("procgen", "").strip(":-_/ ")
    return PROCGEN + bare if bare in PROCGEN_GAMES else None


def without_versions(runs: list[Run]) -> list[Run]:
    """Make a version part of a run's rules, so that it still keeps runs from being pooled."""
    merged = []
    for run in runs:
        name, version = split_version(run.game)
        if version and not atari_game(name):  # Gymnasium's Blackjack is not Atari's.
            protocol = (run.protocol or {}) | {"id": version}
            run = dataclasses.replace(run, game=name, protocol=protocol)
        merged.append(run)
    return merged


def full_id(run: Run) -> str:
    """Its game, with any version that `without_versions` took off."""
    version = (run.protocol or {}).get("id")
    return f"{run.game}-{version}" if version and not atari_game(run.game) else run.game


def version_warnings(games: Iterable[str]) -> list[str]:
    versions = collections.defaultdict(list)
    for game in sorted(set(games)):
        versions[split_version(game)[0]].append(game)
    several = [" and ".join(ids) for ids in versions.values() if len(ids) > 1]
    if not several:
        return []
    return [
        f"Versions count as different environments: {listing(several, 4)}. --merge-versions sets "
        "them side by side."
    ]
