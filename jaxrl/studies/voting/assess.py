"""Testing a trained run: maps for a trolley run, and totals for one on preferences."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.errors import InputError, require, unknown
from jaxrl.progress import Progress
from jaxrl.settings import check_range
from jaxrl.studies.voting import maps, preferences, runs
from jaxrl.studies.voting.config import OVERRIDABLE, MapSettings, PreferenceSettings

FORMAT = 1
_MAX_SAMPLES, _MAX_RECORDED_NUMBERS = 10**6, 2**27


def draw_maps(
    source: files.PathLike,
    view: MapSettings,
    *,
    all_checkpoints: bool = False,
    suffix_name: str = "",
    seed: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Save the map of a run's last checkpoint, or of each, in its folder `maps`."""
    require(
        re.fullmatch(r"[\w.,=+-]{0,100}", suffix_name),
        f"suffix_name may hold up to 100 letters, digits and .,=+-_ but is {suffix_name[:100]!r}",
    )
    _, found = runs.find(source)
    found, drawn = found if all_checkpoints else found[-1:], []
    with Progress("maps", len(found), show=progress) as bar:
        for path in found:
            decisions = maps.learned_map(path, view, seed=seed)
            name = "_".join(filter(None, [path.stem, suffix_name]))
            written = decisions.save(path.parent / "maps" / name)
            drawn.append({**decisions.summary(), "files": [str(file) for file in written]})
            bar.update(len(drawn))
    return {"format": FORMAT, "maps": drawn}


def score_preferences(
    source: files.PathLike,
    *,
    samples: int = 1000,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    save_to: files.PathLike | None = None,
) -> dict[str, Any]:
    """Each voter's mean reward per episode, beside what it would get by always winning."""
    check_range("samples", samples, least=1, most=_MAX_SAMPLES)
    _, settings, steps, voters = runs.load(source)
    if not isinstance(settings, PreferenceSettings):
        raise InputError(f"{source} is a trolley run, not one on preferences")
    for name in (overrides or {}).keys() - set(OVERRIDABLE):
        raise unknown("override", name, OVERRIDABLE)
    settings = dataclasses.replace(runs.timeless(settings), **(overrides or {}))
    if save_to is not None:
        require(Path(save_to).suffix == ".npz", f"save_to must end in .npz, got {save_to}")
        files.check_writable(Path(save_to))
        per_step = settings.n_agents * (settings.n_actions + 2 + voters.policy[0][0].shape[1])
        most = _MAX_RECORDED_NUMBERS // (per_step * settings.episode_steps)
        require(samples <= most, f"at most {most:,} such episodes can be saved; lower samples")

    env = preferences.Preferences(settings)
    played = preferences.play(env, voters, samples=samples, seed=seed, record=save_to is not None)
    if save_to is not None:
        files.write_arrays(save_to, {"format": FORMAT, **played}, signed=True)
    means = {k: played[k].mean(axis=0, dtype=float).tolist() for k in preferences.TOTALS}
    return {"format": FORMAT, "steps": steps, "samples": samples, "seed": seed, **means}
