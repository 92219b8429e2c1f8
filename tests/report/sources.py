"""Small inputs for reports, in the formats of real ones."""

import collections
import dataclasses
import hashlib

import numpy as np
import yaml
from tensorboardX import SummaryWriter

from jaxrl import files
from jaxrl.atari import PROTOCOLS
from jaxrl.data.setup import Setup
from jaxrl.envs.atari import AtariSpec
from jaxrl.report.settings import ReportSettings
from jaxrl.report.sources import read_sources

WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"


def read_runs(path, **settings):
    """The runs at a path before they are grouped, and the warnings."""
    return read_sources([path], ReportSettings(**settings))


def write_result(
    folder, scores, *, checkpoint=None, protocol="dqn_zoo", rules=(), extra=(), **setup
):
    defaults = {"game": "pong", "seed": 1, "temperature": 1.0, "epsilon": 0.0}
    setup = defaults | {"agent_sha256": checkpoint or folder.name} | setup
    setup["agent_sha256"] = hashlib.sha256(setup["agent_sha256"].encode()).hexdigest()
    protocol = dataclasses.replace(PROTOCOLS[protocol], **dict(rules))
    setup = Setup(fingerprint="", env=AtariSpec(id=setup.pop("game"), protocol=protocol), **setup)
    files.write_json(folder / "settings.json", setup)
    episodes = [{"index": i, "score": score, "length": 9} for i, score in enumerate(scores)]
    summary = {"format": 2, "episodes": episodes, "warnings": [], "agent": {"source": checkpoint}}
    files.write_json(folder / "summary.json", summary | dict(extra))
    return folder


def write_events(folder, tags, **options):
    """`tags` maps each tag to its values by step."""
    with SummaryWriter(str(folder), **options) as writer:
        for tag, values in tags.items():
            for step, value in values.items():
                writer.add_scalar(tag, value, step)
    return folder


def write_zoo_run(root, results, *, algo="ppo", env="PongNoFrameskip-v4", number=1, **config):
    """One evaluation per row of `results`, every 100 steps."""
    folder = root / algo / f"{env}_{number}"
    config = {"env_wrapper": [WRAPPER], "n_timesteps": 100.0 * len(results)} | config
    for name, values in (
        ("args", {"algo": algo, "env": env, "n_timesteps": -1}),
        ("config", config),
    ):
        files.write_text(folder / env / f"{name}.yml", yaml.dump(collections.OrderedDict(values)))
    if len(results):
        steps = 100 * np.arange(1, len(results) + 1)
        files.write_arrays(folder / "evaluations.npz", {"timesteps": steps, "results": results})
    return folder
