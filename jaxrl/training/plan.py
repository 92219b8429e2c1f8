"""What a run is to do: what its user gave, and for the rest its folder's settings or a preset's."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.data import format_1
from jaxrl.envs import EnvSpec, env_spec
from jaxrl.envs.atari import AtariSpec
from jaxrl.envs.naming import EnvName
from jaxrl.errors import prefixed, require
from jaxrl.settings import check_settings, from_plain, setting, to_plain
from jaxrl.training.settings import PRESETS, TrainSettings

FORMAT = 2
SETTINGS_NAME, SCHEDULE_NAME = "settings.json", "schedule.json"
MILESTONES = (100_000, 200_000, 500_000, 1_000_000, 2_000_000, *range(5_000_000, 10**9, 5_000_000))
_ATARI_FIELDS = ("protocol", "recipe")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scoring:
    """When a checkpoint is kept and scored. Like the number of steps, it may change on resuming."""

    samples: int = setting(20, "Episodes that score each milestone.", least=0, most=10**6)
    milestones: tuple[int, ...] = MILESTONES

    def __post_init__(self) -> None:
        check_settings(self)
        require(all(step >= 1 for step in self.milestones), "milestones must be at least 1 step")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """A whole run. On Atari, the protocol and recipe in `settings` are those of `env`."""

    env: EnvSpec | None  # None for the caller's own lanes.
    settings: TrainSettings
    scoring: Scoring = Scoring()  # It is frozen.
    predates: tuple[str, ...] = ()  # The settings that its folder is too old to hold.

    def fixed(self) -> dict[str, Any]:
        """What `settings.json` holds, and a resumed run must share."""
        fingerprint = self.env.fingerprint() if self.env else ""
        learning = {k: v for k, v in vars(self.settings).items() if k not in _ATARI_FIELDS}
        del learning["steps"]
        return {"format": FORMAT, "env": self.env, "fingerprint": fingerprint, **learning}

    def schedule(self) -> dict[str, Any]:
        """What `schedule.json` holds."""
        return {"format": FORMAT, "steps": self.settings.steps, **vars(self.scoring)}


def plan_run(
    env: EnvName | None,
    output: files.PathLike,
    base: TrainSettings | str | None = None,
    *,
    changes: Mapping[str, Any] = {},
    env_options: Mapping[str, Any] = {},
    scoring: Mapping[str, Any] = {},
) -> Plan:
    """Settle every setting. Claiming the folder then refuses those that contradict it.

    Args:
        env: Where to train, or None for the caller's own lanes.
        output: The run's folder, which may be new.
        base: Whole settings, which all count as given; or a preset's name, which only a new folder
            takes its settings from.
        changes: Fields of `TrainSettings` that were given.
        env_options: The environment's options that were given.
        scoring: Fields of `Scoring` that were given.
    """
    stored = read_plan(Path(output))
    spec = None if env is None else env_spec(env, **env_options)
    is_atari = isinstance(spec, AtariSpec)
    if isinstance(base, TrainSettings):
        too_new = (
            {name: getattr(stored.settings, name) for name in stored.predates} if stored else {}
        )
        settings = dataclasses.replace(base, **too_new)
        if is_atari and not isinstance(env, EnvSpec):
            env_options = {"protocol": base.protocol, "recipe": base.recipe, **env_options}
    elif stored:
        settings = stored.settings
        if base is not None:
            distances = _distances(settings, is_atari, ignoring=[*changes, *stored.predates])
            nearest = min(distances, key=distances.__getitem__)
            require(
                distances[base] == distances[nearest],
                f"{output} was made with other settings (its preset is {nearest}, not {base}); "
                "leave out --preset, or choose another folder",
            )
    else:
        settings = PRESETS[base or ("small" if is_atari or spec is None else "control")]
    settings = dataclasses.replace(settings, **changes)

    if spec is not None and stored and stored.env and not isinstance(env, EnvSpec):
        spec = _as_stored(spec, stored.env, env_options)
    elif isinstance(spec, AtariSpec) and not isinstance(env, EnvSpec):
        own = AtariSpec(id=spec.id, protocol=settings.protocol, recipe=settings.recipe)
        spec = own.with_options(env_options)
    if isinstance(spec, AtariSpec):
        settings = dataclasses.replace(settings, protocol=spec.protocol, recipe=spec.recipe)
    scored = dataclasses.replace(stored.scoring if stored else Scoring(), **scoring)
    return Plan(env=spec, settings=settings, scoring=scored)


def read_plan(folder: Path) -> Plan | None:
    """What the run in this folder was last asked to do, or None if there is no run."""
    path = folder / SETTINGS_NAME
    if not path.is_file():
        return None
    written = files.read_json(path)
    require(
        "rollout_steps" in written,
        f"{folder} already holds something other than a training run; choose a new or empty folder",
    )
    files.check_format(written.get("format"), FORMAT, path)
    with prefixed(str(path)):
        fields = upgraded(written)
        env = from_plain(EnvSpec | None, fields.pop("env", None))
        del fields["format"]
        fields.pop("fingerprint", None)
        settings = from_plain(TrainSettings, fields)
    if isinstance(env, AtariSpec):
        settings = dataclasses.replace(settings, protocol=env.protocol, recipe=env.recipe)

    schedule: dict[str, Any] = {}
    if (path := folder / SCHEDULE_NAME).is_file():
        schedule = files.read_json(path)
        files.check_format(schedule.pop("format", None), FORMAT, path)
    with prefixed(str(path)):
        usual = PRESETS[nearest_preset(settings, isinstance(env, AtariSpec))].steps
        steps = from_plain(int, schedule.pop("steps", usual))
        return Plan(
            env=env,
            settings=dataclasses.replace(settings, steps=steps),
            scoring=from_plain(Scoring, schedule),
            predates=("scale_heads",) if written["format"] == 1 else (),
        )


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """A `settings.json` in today's format. A format 1 run goes on as it began, with plain heads."""
    if stored.get("format") != 1:
        return dict(stored)
    added = {"scale_heads": False, "bootstrap_time_limits": False, "activation": "relu"}
    own_lanes = {} if stored.get("game") else {"env": None}
    return format_1.upgraded(stored) | added | own_lanes


def nearest_preset(settings: TrainSettings, is_atari: bool) -> str:
    distances = _distances(settings, is_atari, ignoring=[])
    return min(distances, key=distances.__getitem__)


def _distances(settings: TrainSettings, is_atari: bool, *, ignoring: list[str]) -> dict[str, int]:
    """In how many settings each preset differs."""
    skipped = {"steps", *ignoring, *(() if is_atari else _ATARI_FIELDS)}
    plain = {name: value for name, value in to_plain(settings).items() if name not in skipped}
    return {
        name: sum(value != theirs[key] for key, value in plain.items())
        for name, theirs in to_plain(dict(PRESETS)).items()
    }


def _as_stored(named: Any, stored: Any, options: Mapping[str, Any]) -> EnvSpec:
    """The folder's environment with these options, and with any code that no file holds."""
    if (named.family, named.id) != (stored.family, stored.id):
        return named
    code = (f.name for f in dataclasses.fields(named) if not f.metadata.get("stored", True))
    own = dataclasses.replace(stored, **{name: getattr(named, name) for name in code})
    return env_spec(own, **options)
