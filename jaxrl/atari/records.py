"""What a `VectorEnv` keeps about each game, and how a step changes it on lanes in Python.

It must equal `Record` and `Lanes::advance` in native/episode/lanes.h.
"""

import numpy as np

from jaxrl.atari.lanes import AtariLanes

# Of the latest step. `terminated` is also set by a lost life, under `episodic_life`.
_RESULTS = ("points", "game_over", "terminated", "truncated")
# A game waits for a new episode if it or its life has ended.
_STATUS = ("game_ended", "life_ended", "lives", "steps")
RECORD = np.dtype([("seed", np.uint64), *((name, np.int32) for name in _RESULTS + _STATUS)])


def begin(lanes: AtariLanes, records: np.ndarray, chosen: np.ndarray) -> None:
    """The next episode of some games: a new game, or the same one after a lost life."""
    for lane in np.flatnonzero(chosen).tolist():
        record = records[lane]
        if record["game_ended"]:
            record["seed"] = seed = (int(record["seed"]) + len(records)) % 2**64
            lanes.start(lane, seed)
            record["steps"] = 0
        record["lives"], record["game_ended"], record["life_ended"] = lanes.lives(lane), 0, 0


def advance(
    lanes: AtariLanes, records: np.ndarray, actions: np.ndarray, episodic_life: bool
) -> None:
    """Step the games in play, and begin again those that were waiting."""
    waiting = (records["game_ended"] | records["life_ended"]) != 0
    playing = np.flatnonzero(~waiting)
    step = lanes.step(playing, actions[playing])
    begin(lanes, records, waiting)
    for name in _RESULTS:
        records[name] = 0
    life_ended = step.life_lost & episodic_life
    for name, values in {
        "points": step.rewards,
        "game_over": step.terminated,
        "terminated": step.terminated | life_ended,
        "truncated": step.truncated,
        "game_ended": step.terminated | step.truncated,
        "life_ended": life_ended,
        "lives": [lanes.lives(lane) for lane in playing.tolist()],
        "steps": records["steps"][playing] + 1,
    }.items():
        records[name][playing] = values
