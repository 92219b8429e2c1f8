"""Read a Stable-Baselines3 run: `evaluations.npz`, `*monitor.csv`, and the settings beside them."""

import contextlib
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl import files
from jaxrl.atari.protocol import PROTOCOLS
from jaxrl.errors import InputError, require
from jaxrl.importers import monitor_evidence, sb3_file, torch_file
from jaxrl.importers.zoo_settings import ZooSettings, find_settings
from jaxrl.media.words import clean_name, counted, listing
from jaxrl.report import spreadsheet
from jaxrl.report.games import atari_game, atari_version, game_in_names
from jaxrl.report.runs import MAX_SCORE, NOT_RECORDED, Curve
from jaxrl.report.settings import ReportSettings
from jaxrl.report.tidy import LAST_EPISODES, Reading, tidy
from jaxrl.settings import to_plain

EVALUATIONS, MONITOR = "evaluations.npz", "monitor.csv"
_HUMAN_FRAME_CAP = 108_000


def read_zoo_run(folder: Path, settings: ReportSettings, name: str = EVALUATIONS) -> Reading:
    """The evaluations in the file `name`, or else the training episodes."""
    zoo, parts = find_settings(folder) or ZooSettings({}, {}, {}), folder.resolve().parts
    paths = [path for path in sorted(folder.glob(f"*{MONITOR}")) if path.is_file()]
    monitors = list(map(_read_monitor, paths))
    # The files of one run's environments differ only in a number, which is not a seed.
    kinds = {
        (re.sub(r"(?i)(?<!seed)(?<!seed[-_=])(?<!\d)\d+", "", path.name), str(header.get("env_id")))
        for path, (header, log) in zip(paths, monitors, strict=True)
        if len(log)
    }
    if len(kinds) > 1:
        require(
            (folder / name).is_file(),
            f"its files {listing((path.name for path in paths), 3)} are not one run's "
            "environments; give each run a folder",
        )
        monitors = []
    parts += (Path(name).stem,) * (name != EVALUATIONS)
    named = [zoo.args.get("env"), *(header.get("env_id") for header, _ in monitors)]
    env = next((each for each in named if isinstance(each, str) and each not in ("", "None")), "")
    if env:
        game, version = atari_game(env) or clean_name(env), atari_version(env)
        phrase = "the game is named in its files"
    else:
        game, version, phrase = game_in_names(parts, settings.game)
        env = f"-{version}"

    algorithm = clean_name(str(zoo.args.get("algo") or ""))
    in_path = algorithm.lower() in "/".join(parts[-2:]).lower()
    facts: dict[str, Any] = {
        "origin": parts if in_path else (*parts, algorithm),
        "protocol": _protocol(env, zoo),
        "settings": zoo.config | ({"algo": algorithm} if algorithm else {}),
        "planned_steps": zoo.planned_steps,
    }
    logs = [log for _, log in monitors if len(log)]
    skip = _wrapper_skip(zoo) if zoo.config or not logs else _likely_skip(folder, game, version)
    if facts["protocol"] and not version.startswith("ram"):
        version = ""  # The rules say all that it does.
    played = _training_curve(logs, zoo.config.get("n_envs"), skip) if logs else None

    if not (folder / name).is_file():
        if played is None:
            raise InputError("it has no evaluations, and its monitor files list no episodes")
        count = counted(min(len(played.rows), LAST_EPISODES), "training episode")
        facts["warnings"] = (f"it has no {EVALUATIONS}, so its score is that of its last {count}",)
        steps, episode = played.steps, np.arange(len(played.rows))
        return Reading(
            points=tidy(game=game, version=version, step=steps, episode=episode, score=played.rows),
            place=str(folder),
            read_as=f"Stable-Baselines3's monitor files, score in 'r'; {phrase}; a run's score is "
            f"the mean of its last {LAST_EPISODES} training episodes",
            training=True,
            window=LAST_EPISODES,
            lengths=logs[0][:, 1],
            facts=facts,
        )

    steps, results, lengths = _read_evaluations(folder / name)
    last = slice(-settings.last, None)
    if (long := int((lengths[last] > _HUMAN_FRAME_CAP).sum())) and "NoFrameskip" in env:
        facts["warnings"] = (
            f"{long} of its {results[last].size} episodes lasted over the {_HUMAN_FRAME_CAP:,} "
            "frames that the human scores allow",
        )
    step, episode = np.repeat(steps, results.shape[1]), np.arange(results.size)
    return Reading(
        points=tidy(game=game, version=version, step=step, episode=episode, score=results.ravel()),
        place=str(folder),
        read_as=f"Stable-Baselines3's evaluations; {phrase}; a run's score is the mean of its "
        f"last {counted(settings.last, 'evaluation')}",
        window=len(np.unique(steps[last])),
        lengths=lengths.ravel(),
        facts=facts | {"curves": (played,) if played else ()},
    )


def _likely_skip(folder: Path, game: str, version: str) -> int:
    """How many of a monitor's steps make one of the agent's, where no settings say.

    `make_atari_env` puts its monitor beneath the wrapper's skip, whatever the id. A model in the
    folder may show that Gymnasium's wrappers were used, whose monitor lies above it.
    """
    if not version or version.startswith("ram"):
        return 1
    for path in sorted(folder.glob("*.zip"))[-1:] if "NoFrameskip" not in version else ():
        with contextlib.suppress(ValueError, OSError):
            members = torch_file.open_zip(torch_file.read_unpacked(path))
            shown = sb3_file.recognises(members) and monitor_evidence.reading(
                sb3_file.Sb3File(members), folder, game
            )
            if shown == "gymnasium_wrappers":
                return 1
    return 4


def _wrapper_skip(zoo: ZooSettings) -> int:
    wrapper = zoo.wrappers.get("AtariWrapper")
    skip = 1 if wrapper is None else wrapper.get("frame_skip", 4)
    return skip if isinstance(skip, int) and 0 < skip <= 100 else 1


def _protocol(env: str, zoo: ZooSettings) -> dict[str, Any] | None:
    """The rules, as far as the environment's id and the wrapper's options tell them."""
    if "AtariWrapper" not in zoo.wrappers:
        return None
    wrapper, kwargs = zoo.wrappers["AtariWrapper"], zoo.env_kwargs | _evaluation_kwargs(zoo)
    own_skip = 1 if "NoFrameskip" in env else 4 if re.search("Deterministic|-v5", env) else "2-4"
    own_skip, skip = kwargs.get("frameskip", own_skip), _wrapper_skip(zoo)
    sticky = kwargs.get("repeat_action_probability", 0.0 if env.endswith("-v4") else 0.25)
    noops = wrapper.get("noop_max", 30)
    rules = to_plain(PROTOCOLS["sb3"]) | {
        "sticky_probability": wrapper.get("action_repeat_probability") or sticky,
        "min_noops": 1 if noops else 0,
        "max_noops": noops,
        "restart_each_life": wrapper.get("terminal_on_life_loss", True),
        "frame_skip": skip * own_skip if isinstance(own_skip, int) else f"{skip} × {own_skip}",
        # It depends on the version of Gym, which the logs leave out.
        "frame_cap": kwargs.get("max_num_frames_per_episode", NOT_RECORDED),
    }
    return rules | {
        k: kwargs[k] for k in ("full_action_space", "mode", "difficulty") if k in kwargs
    }


def _evaluation_kwargs(zoo: ZooSettings) -> dict[str, Any]:
    kwargs = zoo.args.get("eval_env_kwargs")
    return kwargs if isinstance(kwargs, dict) else {}


def _read_evaluations(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps [N], and scores and lengths [N, episodes]."""
    arrays = files.read_arrays(path, only=("timesteps", "results", "ep_lengths"))
    require({"timesteps", "results"} <= arrays.keys(), f"{path} lacks timesteps or results")
    for name, array in arrays.items():
        require(array.dtype.kind in "iuf", f"{path}: {name} does not hold numbers")
        require((np.abs(array.astype(float)) <= MAX_SCORE).all(), f"{path}: {name} is not finite")
    steps, results = arrays["timesteps"].astype(float), arrays["results"].astype(float)
    require(results.size, f"{path} holds no evaluations")
    require(
        results.ndim in (2, 3) and steps.shape == results.shape[:1],
        f"{path} has timesteps {steps.shape} but results {results.shape}",
    )
    require((np.diff(steps) >= 0).all(), f"{path}: the timesteps do not rise")
    results = results.reshape(len(steps), -1)  # Early releases add an axis of length one.
    lengths = arrays.get("ep_lengths", np.zeros(0))
    return steps, results, lengths if lengths.shape == results.shape else np.zeros(0)


def _read_monitor(path: Path) -> tuple[dict[str, Any], np.ndarray]:
    """The header, and the score and length [episodes, 2] of each training episode."""
    try:
        first, _, body = files.read_text(path, max_bytes=spreadsheet.MAX_BYTES).partition("\n")
        header = json.loads(first[1:]) if first.startswith("#") else None
        if not isinstance(header, dict):
            raise InputError("its first line is not `#` and a JSON object")
        # A run that is still going, or was killed, may have written half of its last line.
        whole, _, last = body.rpartition("\n")
        text = (body if last.count(",") >= 2 else whole).strip() or "r,l"
        log = pd.read_csv(io.StringIO(text), index_col=False)[["r", "l"]].to_numpy(float)
        require((np.abs(log) <= MAX_SCORE).all(), "a score or length is missing or not finite")
        require((log[:, 1] >= 0).all(), "a length is negative")
    except (KeyError, TypeError):
        raise InputError(f"{path} is not a monitor file: it has no columns r and l") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a monitor file: {str(error)[:200]}") from None
    return header, log


def _training_curve(logs: list[np.ndarray], num_envs: Any, frame_skip: int) -> Curve:
    """Each file follows one of the environments that step together, and counts its frames."""
    recorded = isinstance(num_envs, int) and len(logs) <= num_envs <= 2**20
    scale = (num_envs if recorded else len(logs)) / frame_skip
    steps = np.concatenate([np.cumsum(log[:, 1]) * scale for log in logs])
    order = np.argsort(steps, kind="stable")
    scores = np.concatenate([log[:, 0] for log in logs])
    return Curve.of_training(steps[order], scores[order])
