"""Demonstrations that are quick to learn: a bright square's place gives the action."""

import gzip

import numpy as np

from jaxrl.atari.protocol import Protocol
from jaxrl.data.trajectories import Trajectory, demonstrations
from jaxrl.studies.imitation.config import Config
from jaxrl.studies.imitation.dataset import Dataset

ACTIONS = np.array([0, 2, 5], np.int32)  # Not 0 to n, on which the original's CRLR fails.
SHORT_GAMES = Protocol(step_cap=8)
# Tests share these sizes, and so their compilations.
SETTINGS = {
    **{"network": "patches", "epochs": 2, "pretrain_epochs": 8, "batch_size": 16},
    **{"learning_rate": 3e-3, "held_out": 0.25, "num_codes": 16, "num_masks": 2},
    **{"search_episodes": 2, "crlr_rounds": 2, "crlr_steps": 2},
}
CONFIG = Config(**SETTINGS)


def episodes(count=4, length=32, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        places = rng.integers(3, size=length)
        frames = np.full((length, 1, 84, 84), 60, np.uint8)
        for frame, place, jitter in zip(frames, places, rng.integers(3, size=length), strict=True):
            frame[0, 10 + jitter : 34 + jitter, 28 * place + 2 : 28 * place + 26] = 220
        yield Trajectory(
            observations=frames,
            actions=ACTIONS[places],
            rewards=None,
            terminated=True,
            truncated=False,
        )


def dataset(trajectories=None, **changes):
    samples = demonstrations(episodes() if trajectories is None else trajectories)
    return Dataset(**{"samples": samples, "game": "pong", "protocol": SHORT_GAMES, **changes})


def write_dqn_replay(folder, trajectories):
    fields = {"observation": [], "action": [], "terminal": []}
    for each in trajectories:
        frames = each.observations[:, 0]
        fields["observation"] += [np.zeros_like(frames[:3]), frames]
        fields["action"] += [np.zeros(3, np.int32), each.actions]
        fields["terminal"] += [np.zeros(len(each) + 2, np.uint8), np.ones(1, np.uint8)]
    folder.mkdir(parents=True)
    for name, parts in fields.items():
        with gzip.open(folder / f"$store$_{name}_ckpt.50.gz", "wb", 1) as file:
            np.save(file, np.concatenate(parts))
    return folder
